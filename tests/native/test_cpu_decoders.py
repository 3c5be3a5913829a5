"""The AArch64 and POWER decoders, against binutils' disassembler and against what qemu's registers really do."""

import os
import random
import re
from itertools import islice

import pytest
from elftools.elf.elffile import ELFFile

from dbgplugin import arch
from dbgplugin.model.errors import ReadError
from dbgplugin.model.memory import Memory
from dbgplugin.native.analysis.decoders import decoder_for
from dbgplugin.native.analysis.instruction import Effect, Flow, Op, Sum
from dbgplugin.native.analysis.paths import Path
from tests.support.foreign_jdks import AARCH64_17, PPC64LE_17
from tests.support.matrix import wide
from tests.support.tools import program, run

BASE = 1 << 32
OBJDUMP_MACHINES = {"aarch64": ("-maarch64",), "ppc64le": ("-mpowerpc:common64", "-EL", "-Mpower10")}
REGISTERS = {"aarch64": r"\b(?:[xw](\d+)|w?(sp))\b", "ppc64le": r"\br(\d+)()\b"}
# Mnemonics whose first operand is only read.
READS_FIRST = {
    "aarch64": r"st(?!l?x[rp]|64bv)|cm[pn]|ccm|tst|[ct]bn?z|br|blr|ret|ld(add|clr|eor|set|[su]m)|swp|rmif|setf|cterm"
    r"|wf[ei]t|(pac|aut)[id]|xpac",
    "ppc64le": r"st|pst|cmp(?!b)|t[dw]|mt|dcb|icb|dst|hash|copy|paste|tabort|tre|tlb|slb|msg|eco|pbt",
}
FLOWS = {
    "aarch64": {
        Flow.CALL: r"bl|blr(a[ab]z?)?",
        Flow.JUMP: r"b|br(a[ab]z?)?|bc?\.(al|nv)",
        Flow.RETURN: r"ret(a[ab])?",
        Flow.BRANCH: r"bc?\.\w\w|[ct]bn?z",
    },
    "ppc64le": {
        Flow.CALL: r"bl|bctrl|blrl|bcl",
        Flow.JUMP: r"b|bctr",
        Flow.RETURN: r"blr",
        Flow.BRANCH: r"b(eq|ne|lt|gt|le|ge|so|ns|dn?z[tf]?)[+-]?",
    },
}
both_cpus = pytest.mark.parametrize("foreign", [AARCH64_17, *wide(PPC64LE_17)], ids=str)


def memory_of(cpu, code, start):
    def fetch(address, size):
        if not start <= address <= start + len(code) - size:
            raise ReadError.at(address)
        return code[address - start : address - start + size]

    return Memory(arch.by_name(cpu), fetch)


def disagreements(cpu, code, tmp_path):
    """objdump's lines for which the decoder has another flow or target, or misses or invents a written register."""
    (tmp_path / "code").write_bytes(code)
    options = "-D", "-bbinary", "--no-show-raw-insn", f"--adjust-vma={BASE}", *OBJDUMP_MACHINES[cpu.name]
    listing = run(program(f"{cpu.triplet}-objdump"), *options, tmp_path / "code").stdout
    lines = re.findall(r"^ *([0-9a-f]+):\t([a-z]\S*)[ \t]*(.*)$", listing, re.MULTILINE)
    assert len(lines) > len(code) // 16
    memory, decode, wrong = memory_of(cpu.name, code, BASE), decoder_for(cpu.name).decode, []
    for address, mnemonic, operands in lines:
        instruction = decode(memory, int(address, 16))
        flow = next((flow for flow, names in FLOWS[cpu.name].items() if re.fullmatch(names, mnemonic)), Flow.NEXT)
        named = [int(number or 31) for number, _ in re.findall(REGISTERS[cpu.name], operands)]
        written = {register for op, register, _ in instruction.effects if op is not Op.STORE and 0 <= register < 32}
        must = set(named[:1]) if re.match(REGISTERS[cpu.name], operands) else set()
        if re.match(READS_FIRST[cpu.name], mnemonic) or re.fullmatch(r"(r\d+),\1,(\1|0)", operands):
            must = set()
        if re.search(r"\]!|[^.}]\], (?!\[)", operands) or re.fullmatch(r"(l|st)(d|[bhw][za]?|f[sd])ux?", mnemonic):
            base = re.search(r"[\[(](?:[xr](\d+)|sp)", operands)
            must |= {int(base[1] or 31)} if base else set()
        step = re.search(r"\[(?:x(\d+)|sp)(?:\], #|, #(?=-?\d+\]!))(-?\d+)", operands)
        is_right = (
            (step is None or instruction.effects[-1:] == (moved(int(step[1] or 31), int(step[2])),))
            and instruction.flow in (flow, Flow.HALT if flow is Flow.NEXT and is_trap(mnemonic) else flow)
            and (instruction.target is None or f"{instruction.target:#x}" in operands)
            and must <= written
            and (written <= set(named) or mnemonic in ("svc", "sc", "scv"))
        )
        if not is_right:
            wrong.append(f"{mnemonic} {operands}")
    return wrong


def moved(register, step):
    return Effect(Op.SET, register, Sum(register, step))


def is_trap(mnemonic):
    return re.fullmatch(r"udf|brk|hlt|hvc|smc|dcps\d|tcancel|eret\w*|drps|trap|attn|t[dw]ui?", mnemonic)


@both_cpus
def test_code_of_libjvm_decodes_as_objdump_reads_it(foreign, tmp_path):
    with (foreign.executable.parents[1] / "lib/server/libjvm.so").open("rb") as library:
        text = ELFFile(library).get_section_by_name(".text").data()
    starts = random.Random(5).sample(range(0, len(text) - 1024, 1024), 200)
    assert disagreements(foreign.cpu, b"".join(text[start : start + 1024] for start in starts), tmp_path) == []


def test_any_aarch64_instruction_decodes_as_objdump_reads_it(tmp_path):
    """Compilers leave out much that a JIT uses, such as SVE and atomic operations."""
    wrong = disagreements(AARCH64_17.cpu, random.Random(5).randbytes(200_000), tmp_path)
    never_in_a_jvm = r"(ld|st)z?2?g|irg|gmi|addg|subg|ld64b|st64b|ldra"  # memory tags, devices and signed data pointers
    assert [line for line in wrong if not re.match(never_in_a_jvm, line)] == []


def traced_states(foreign, linker, log):
    """The pc and the registers before each instruction that the dynamic linker runs."""
    one_by_one = {"QEMU_SINGLESTEP": "1", "QEMU_ONE_INSN_PER_TB": "1"}
    run(*foreign.emulator, "-d", "cpu,nochain", "-D", log, linker, "--help", env={**os.environ, **one_by_one})
    for state in re.split(r"^ ?(?:PC=|NIP )", log.read_text(), flags=re.MULTILINE)[1:]:
        if foreign.cpu.name == "aarch64":
            words = re.findall(r"(?:X\d\d|SP)=(\w{16})", state)
            numbers = range(32)
        else:
            words = [
                *" ".join(re.findall(r"GPR\d\d (.*)", state)).split(),
                *re.search(r"LR (\w+) CTR (\w+)", state).groups(),
            ]
            numbers = (*range(32), 65, 66)
        yield int(state[:16], 16), {number: int(word, 16) for number, word in zip(numbers, words)}


@both_cpus
def test_each_register_that_is_followed_gets_its_real_value(foreign, tmp_path):
    linker = next(path for name in ("ld-linux*", "ld64.so*") for path in foreign.sysroot.rglob(name))
    states = list(islice(traced_states(foreign, linker, tmp_path / "trace"), 20_000))
    with linker.open("rb") as file:
        elf = ELFFile(file)
        text = elf.get_section_by_name(".text")
        memory = memory_of(foreign.cpu.name, text.data(), states[0][0] - elf["e_entry"] + text["sh_addr"])
    followed, wrong = 0, []
    for (pc, before), (next_pc, after) in zip(states, states[1:]):
        instruction, path = decoder_for(foreign.cpu.name).decode(memory, pc), Path(memory, pc, dict(before))
        path.apply(instruction.effects)
        if instruction.flow is Flow.CALL:
            path.values[memory.arch.link] = pc + instruction.size
        onward = {pc + instruction.size} if instruction.flow in (Flow.NEXT, Flow.BRANCH) else set()
        if instruction.flow is Flow.NEXT and foreign is PPC64LE_17:
            onward.add(before[65])  # a conditional return
        if memory.u32(pc) & 0xFFFFFF1F == 0xD503231F:  # signing lr, or checking it
            del path.values[memory.arch.link]
        known = {number: value for number, value in path.values.items() if number in after}
        if not known.items() <= after.items() or next_pc not in {*onward, path.destination(instruction)}:
            wrong.append(f"{memory.u32(pc):08x} at {pc:#x}")
        followed += known == after != before
    assert wrong == []
    assert followed > len(states) / 5 > 400
