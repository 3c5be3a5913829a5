"""Little-endian MIPS64 under Linux (the n64 ABI)."""

from __future__ import annotations

from dbgplugin.model.descriptor import Arch, CloneCall, Cpu, RegisterBlock, SignalLayout, System, SystemCall

GP, SP, FP, RA, PC = 28, 29, 30, 31, 67
_NAMES = (
    *("zero", "at", "v0", "v1", *(f"a{n}" for n in range(8)), *(f"t{n}" for n in range(4))),
    *(*(f"s{n}" for n in range(8)), "t8", "t9", "k0", "k1", "gp", "sp", "s8", "ra"),
)

MIPS64EL = Cpu(
    name="mips64el",
    word_size=8,
    byte_order="<",
    register_names={**dict(enumerate(_NAMES)), PC: "pc"},
    pc=PC,
    sp=SP,
    fp=FP,
    link=RA,
    stack_alignment=16,
    other_names="mips:(isa64(r[235])?|octeon.*|loongson.*|gs[24]64e?|4000)",
    capstone=("MIPS", "MIPS64"),
)

_LINUX = System(
    os="linux",
    callee_saved=frozenset({*range(16, 24), GP, FP}),
    arguments=(4, 5, 6, 7),
    code_pointer_mask=(1 << 64) - 1,
    frame_link=None,
    signal_frame=SignalLayout(
        trampolines=(bytes.fromhex("5b140224 0c000000"),),  # li v0, 5211; syscall
        system_call_size=4,
        registers=RegisterBlock(192, (*range(32), *[None] * 40, PC)),
        info_offset=24,
    ),
    thread_exits=(bytes.fromhex("25204000 c2130224 0c000000"),),  # move a0, v0; li v0, 5058; syscall
    clone=CloneCall((bytes.fromhex("bf130224 0c000000"),), 2),  # li v0, 5055; syscall
    system_call=SystemCall((bytes.fromhex("0c000000"),), (4, 5, 6, 7)),
    elf_machine=8,
    prstatus=RegisterBlock(112, (*range(32), None, None, PC)),
    signal_names=(
        *("HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "EMT", "FPE", "KILL", "BUS", "SEGV", "SYS", "PIPE", "ALRM"),
        *("TERM", "USR1", "USR2", "CHLD", "PWR", "WINCH", "URG", "IO", "STOP", "TSTP", "CONT", "TTIN", "TTOU"),
        *("VTALRM", "PROF", "XCPU", "XFSZ"),
    ),
    signal_code_offset=4,
)
LINUX_MIPS64EL = Arch(MIPS64EL, _LINUX)
