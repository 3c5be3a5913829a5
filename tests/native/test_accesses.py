"""How instructions touch memory, against capstone and an assembler."""

from itertools import product

import capstone
import pytest

from dbgplugin import arch
from dbgplugin.model.memory import Memory
from dbgplugin.native.analysis.accesses import Access, access_at
from tests.support.tools import run


def test_x86_64():
    engine = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
    engine.detail = True
    sized, wrong = 0, []
    starts = ["", "66", "48", "0f", "660f", "f20f", "f30f", "480f", "c4e1fb", "0f38", "c5fb", "c5fa", "c5f9", "c4e278"]
    for start, opcode, digit in product(starts, range(256), range(8)):
        code = (bytes.fromhex(start) + bytes([opcode, digit << 3 | 3])).ljust(4096, b"\0")  # on [rbx]
        for instruction in engine.disasm(code[:15], 0, 1):
            sizes = [operand.size for operand in instruction.operands if operand.type == capstone.x86.X86_OP_MEM]
            access = access_at(memory_of("x86_64", code), 0) if instruction.modrm_offset and sizes else None
            # capstone gives comiss and comisd a whole vector.
            if access and access.size and "comis" not in instruction.mnemonic:
                sized += 1
                is_first = instruction.operands[0].type == capstone.x86.X86_OP_MEM
                if sizes != [access.size] or ("mov" in instruction.mnemonic and access.writes != is_first):
                    wrong.append(f"{code[:6].hex()} {instruction.mnemonic} {instruction.op_str}")
    assert wrong == []
    assert sized > 2000


def test_a_store_of_the_zero_register_may_be_of_a_float():
    assert access_at(memory_of("x86_64", bytes.fromhex("448921").ljust(4096)), 0) == Access(False, True, 4, None)


def memory_of(cpu, code):
    return Memory(arch.by_name(cpu), lambda address, size: code[address : address + size])


AARCH64 = {
    "ldrsb w1, [x2, #12]": Access(True, False, 1, False),
    "ldursh x1, [x2, #-1]": Access(True, False, 2, False),
    "ldrsw x1, [x2, x3]": Access(True, False, 4, False),
    "str x1, [x2], #8": Access(False, True, 8, False),
    "str wzr, [x2]": Access(False, True, 4, None),
    "ldr d0, [x2, #32]": Access(True, False, 8, True),
    "str q0, [x2]": Access(False, True),
    "ldp x0, x1, [x2]": Access(True, False),
    "ldar w0, [x2]": Access(True, False, 4),
    "stlr x0, [x2]": Access(False, True, 8),
    "ldaxr w0, [x2]": Access(True, True, 4, False, True),
    "casal x0, x1, [x2]": Access(True, True, 8, False, True),
    "ldaddal w0, w1, [x2]": Access(True, True, 4, False, True),
    "stp x29, x30, [sp, #16]": None,
    "prfm pldl1keep, [x2]": None,
    "ldr x0, .": None,
    "add x0, x1, x2": None,
}


@pytest.fixture(scope="module")
def assembled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("accesses")
    (folder / "a.s").write_text("\n".join(AARCH64) + "\n")
    run("aarch64-linux-gnu-as", "-march=armv8.1-a", "a.s", "-o", "a.o", cwd=folder)
    run("aarch64-linux-gnu-objcopy", "-Obinary", "a.o", "a.bin", cwd=folder)
    return (folder / "a.bin").read_bytes().ljust(4096, b"\0")


def test_aarch64(assembled):
    memory = memory_of("aarch64", assembled)
    assert {text: access_at(memory, 4 * at) for at, text in enumerate(AARCH64)} == AARCH64
