"""The ARM, Thumb, z/Architecture and MIPS64 decoders, against binutils' disassembler on the code of a real libjvm."""

import random
import re
from typing import NamedTuple

import pytest
from elftools.elf.elffile import ELFFile

from dbgplugin import arch
from dbgplugin.native.analysis.decoders import decoder_for
from dbgplugin.native.analysis.instruction import Flow, Op
from tests.support.foreign_jdks import ARM_17, MIPS64EL_17, S390X_17
from tests.support.images import memory_of
from tests.support.matrix import wide
from tests.support.tools import program, run

BASE = 1 << 28


class Syntax(NamedTuple):
    foreign: object
    options: tuple
    register: str
    reads_first: str  # the mnemonics whose first operand is only read
    flows: dict  # patterns for a whole line
    privileged: str


CONDITION = "(eq|ne|cs|cc|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)"
ARM = Syntax(
    ARM_17,
    ("-marm", "-Mreg-names-raw"),
    r"\br(\d+)\b",
    r"st(?!l?r?ex)|cm[pn]|tst|teq|cbn?z|bl?x|v(ld|st)|f(ld|st)m|ldm|pl[di]",
    {
        Flow.CALL: rf"blx?{CONDITION}? .*",
        Flow.BRANCH: rf"b{CONDITION}(\.[nw])? .*|cbn?z .*",
        Flow.JUMP: r"b(\.[nw])? .*",
        Flow.RETURN: rf"bx{CONDITION}? r14|pop.*(pc|r15)}}",
    },
    r"bf|wls|undefined|srs|rfe|bxj|eret|smc|hvc|hlt|m[rc]r?[rc]2|(ld|st)c2|msr|mrs|cf|wld|wst|tm|tex|tins|sg "
    r"|ldrd\S* r14|(?!mov |ldr[ .]|add |sub |bx)\S+ r15",  # the architecture leaves these undefined
)
SYNTAXES = {
    "arm": ARM,
    "thumb": ARM._replace(options=("-marm", "-Mreg-names-raw,force-thumb")),
    "s390x": Syntax(
        S390X_17,
        ("-ms390:64-bit",),
        r"%r(\d+)",
        r"st|c(?![su]|ds|vb|ksm|l?[fg][edx][bt]?r|l[cs]l|lst|lz|tz)|tm|b(?!ct|r?x|rct|as|al|ras)|ex|nop|spm|sfpc|ntstg|ppa",
        {
            Flow.CALL: r"(brasl?|basr?|balr?) %r14,(?!%r0).*",
            Flow.BRANCH: r"(jg?n?[ohlepmz]+|brct[gh]?|brx(h|le|hg|lg)|cl?g?[ir]j\w*) .*",
            Flow.JUMP: r"jg? .*",
            Flow.RETURN: r"b(r|n?[ohlepmz]+r) %r14",
        },
        r"trace|plo|diag|sigp|bassm|lra|lmd|ipte",
    ),
    "mips64el": Syntax(
        MIPS64EL_17,
        ("-mmips:isa64r2", "-EL", "-Mgpr-names=numeric"),
        r"\$(\d+)",
        r"s[bhwd][lr]?$|d?(mult|div)u?$|d?mt|ct|t(eq|ne|ge|lt)|m(add|sub)|b|j",
        {
            Flow.CALL: r"(bal|jalr?) .*",
            Flow.BRANCH: r"b(eq|ne|[gl][te]|c1).*",
            Flow.JUMP: "b .*",
            Flow.RETURN: r"jr \$31",
        },
        r"$^",
    ),
}


def disagreements(name, code, tmp_path):
    """objdump's lines for which the decoder has another size, flow or target, or misses a written register."""
    syntax, is_thumb = SYNTAXES[name], name == "thumb"
    cpu = syntax.foreign.cpu
    (tmp_path / "code").write_bytes(code)
    options = "-Dz", "-bbinary", "--insn-width=6", f"--adjust-vma={BASE}", *syntax.options
    listing = run(program(f"{cpu.triplet}-objdump"), *options, tmp_path / "code").stdout
    lines = re.findall(r"^ *([0-9a-f]+):\t([0-9a-f ]+)\t([a-z]\S*)[ \t]*(.*)$", listing, re.MULTILINE)
    assert len(lines) > len(code) // 40
    memory = memory_of(arch.by_name(cpu.name), BASE, code + bytes(32))
    wrong, in_block = [], 0
    for address, raw, mnemonic, operands in lines:
        instruction = decoder_for(cpu.name).decode(memory, int(address, 16) | is_thumb)
        was_in_block, in_block = (
            in_block,
            len(mnemonic) - 1 if re.fullmatch("it[te]*", mnemonic) else max(in_block - 1, 0),
        )
        is_unusual = re.search("<(UNDEF|UNPRED|illegal|und)|unpredictable|\\^|\\?|Address", mnemonic + operands)
        is_merged = instruction.is_conditional and instruction.size == 8 and name == "arm"
        if was_in_block or in_block or is_merged or is_unusual or re.match(syntax.privileged, f"{mnemonic} {operands}"):
            continue
        line = f"{mnemonic} {operands.partition('@')[0].strip()}"
        if not is_right(syntax, instruction, line, len(raw.replace(" ", "")) // 2, is_thumb):
            wrong.append(f"{raw.strip()}: {line}")
    return wrong


def is_right(syntax, instruction, line, size, is_thumb):
    mnemonic, _, operands = line.partition(" ")
    flow = next((flow for flow, pattern in syntax.flows.items() if re.fullmatch(pattern, line)), None)
    if instruction.target is not None and f"{instruction.target % (1 << 64) & ~1:#x}" not in operands:
        return False
    if flow or instruction.flow is not Flow.NEXT:
        return flow in (instruction.flow, None) and (flow is not None or is_odd_transfer(line))
    first = re.match(syntax.register, operands)
    must = {int(first[1])} if first and not re.match(syntax.reads_first, mnemonic) else set()
    if re.match("pop|ldm", mnemonic):
        must = {int(number) for number in re.findall(syntax.register, operands.partition("{")[2])}
    if syntax is SYNTAXES["mips64el"]:
        must -= {0}
    written = {register for op, register, _ in instruction.effects if op is not Op.STORE}
    is_idle = re.fullmatch(rf"lt?gr (%r\d+),\1|mov{CONDITION} r13, r11", line)
    return instruction.size == size and bool(must <= written or is_idle)


def is_odd_transfer(line):
    """A trap, a computed jump, or a jump that links in an unusual register."""
    return re.match(r"udf|bkpt|break|teq \$0,\$0|tb[bh]|b|j|.*\b(pc|r15)\b|andeq r0, r0, r0", line)


@pytest.mark.parametrize("name", ["thumb", "s390x", *wide("mips64el")])
def test_code_of_libjvm_decodes_as_objdump_reads_it(name, tmp_path):
    with (SYNTAXES[name].foreign.executable.parents[1] / "lib/server/libjvm.so").open("rb") as library:
        text = ELFFile(library).get_section_by_name(".text").data()
    starts = random.Random(5).sample(range(0, len(text) - 4096, 4096), 25)
    assert disagreements(name, b"".join(text[start : start + 4096] for start in starts), tmp_path) == []


@pytest.mark.parametrize("name", ["arm", *wide("thumb", "s390x")])
def test_any_instruction_decodes_as_objdump_reads_it(name, tmp_path):
    """Compilers leave out much that a JIT uses."""
    assert disagreements(name, random.Random(5).randbytes(100_000), tmp_path) == []
