"""The x86-64 decoder, against objdump on a real libjvm."""

import random
import re

import pytest

from dbgplugin.arch import by_name
from dbgplugin.model.memory import Memory
from dbgplugin.native.analysis.decoders import x86_64
from dbgplugin.native.analysis.instruction import Flow, Op
from tests.support.tools import jdk, program, run

ARCH = by_name("x86_64")
LINE = re.compile(
    r"^ *([0-9a-f]+):\t([0-9a-f ]+)\t(?:(?:rep\w*|lock|notrack|bnd|cs|ds|data16|addr32|rex\.W) +)*(\S+) *([^#<\n]*)",
    re.M,
)
WIDE = {name: number for number, name in ARCH.register_names.items() if name != "rip"}
NARROW = {f"{name}d" if name[1].isdigit() else f"e{name[1:]}": number for name, number in WIDE.items()}
ONLY_READ = re.compile(r"(cmp(?!xchg)|test|push|call|jmp|bt$|i?div|i?mul|nop|xchg|v?u?comis)")


def decode(code, pc=0x1000):
    padded = code + bytes(8192)
    return x86_64.decode(Memory(ARCH, lambda address, size: padded[address - pc :][:size]), pc)


def check_against_objdump(listing):
    lines = LINE.findall(listing)
    for address, code, mnemonic, operands in lines:
        line = f"{code} {mnemonic} {operands}"
        instruction = decode(bytes.fromhex(code))
        assert instruction.size == len(code.split()), line
        flow = {"call": Flow.CALL, "jmp": Flow.JUMP, "ret": Flow.RETURN}.get(mnemonic)
        trap = Flow.HALT if mnemonic in ("ud2", "hlt", "int3") else Flow.NEXT
        assert instruction.flow is (flow or (Flow.BRANCH if mnemonic[0] == "j" else trap)), line
        if instruction.target is not None:
            assert instruction.target - 0x1000 == int(operands, 16) - int(address, 16), line
        written = {register for op, register, _ in instruction.effects if op is not Op.STORE}
        first = {**WIDE, **NARROW}.get(operands.split(",")[0].strip())
        if first is not None and not ONLY_READ.match(mnemonic):
            assert first in written, line
        if not re.search(r"push|pop|ret|leave|[re]?sp|[re]?bp", f"{mnemonic} {operands}"):
            assert not written & {ARCH.sp, ARCH.fp}, line
    return len(lines)


def objdump(*arguments):
    return run(program("objdump"), "-d", "-M", "intel", "--insn-width=16", *arguments).stdout


def test_libjvm():
    library = jdk(25) / "lib/server/libjvm.so"
    listing = objdump("--start-address=0x800000", "--stop-address=0x818000", library)
    whole_functions = listing.split(">:\n")[2:-1]
    assert check_against_objdump("".join(whole_functions)) > 10_000


def test_vector_code_such_as_the_jvm_generates(tmp_path):
    source = """
        vmovdqu64 zmm17, [rsi+r8*8+64]; vpaddd zmm1{k1}{z}, zmm2, [rbp-4096]; kmovq r9, k2; kmovq k1, rbx
        vpextrq r10, xmm3, 1; vpmovmskb eax, ymm5; vmovq rcx, xmm20; vmovq xmm1, xmm5; movq xmm4, xmm5; vzeroupper
        shlx r11, rdx, rax; rorx rbx, rcx, 5; mulx r12, r13, r14; blsr r8, r9; andn rax, rbx, rcx; crc32 edx, esi
        vpshufd ymm4, ymm5, 3; vcvttsd2si rdi, xmm4; vpternlogq zmm4, zmm5, zmm6, 0x96; aesenc xmm4, xmm5
        vpgatherdd ymm4, [rax+ymm5*4], ymm1; lzcnt rsi, rdi; mov ah, 1; setne ch; pushf; popf; pop QWORD PTR [rax]
    """
    (tmp_path / "v.s").write_text(".intel_syntax noprefix\n" + source)
    run("cc", "-c", "v.s", cwd=tmp_path)
    assert check_against_objdump(objdump(tmp_path / "v.o")) == 27


@pytest.mark.portable
def test_any_bytes_decode_to_something_bounded():
    noise = random.Random(1)
    assert all(1 <= decode(noise.randbytes(15)).size <= 15 for _ in range(5000))
