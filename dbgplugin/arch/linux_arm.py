"""Little-endian 32-bit ARM under Linux (the EABI), with ARM and Thumb code."""

from __future__ import annotations

from dbgplugin.model.descriptor import (
    Arch,
    CloneCall,
    Cpu,
    InstructionSets,
    RegisterBlock,
    SignalLayout,
    System,
    SystemCall,
)

FP, SP, LR, PC, CPSR = 11, 13, 14, 15, 134
_R0_TO_CPSR = (*range(PC + 1), CPSR)


def _trampolines(call: str) -> tuple[bytes, ...]:
    """Spells `mov r7, #call; svc` as the C library and then the kernel do, each in ARM and in Thumb."""
    spellings = "{0}70a0e3 000000ef", "4ff0{0}07 00df", "{0}70a0e3 {0}0090ef", "{0}27 00df"
    return tuple(bytes.fromhex(spelling.format(call)) for spelling in spellings)


ARM = Cpu(
    name="arm",
    word_size=4,
    byte_order="<",
    register_names={**{n: f"r{n}" for n in range(SP)}, SP: "sp", LR: "lr", PC: "pc", CPSR: "cpsr"},
    pc=PC,
    sp=SP,
    fp=FP,
    link=LR,
    stack_alignment=4,
    other_names="(arm|thumb)v[5-9].*",
    capstone=("ARM", "ARM"),
    instruction_sets=InstructionSets(CPSR, flag=1 << 5),
)

_LINUX = System(
    os="linux",
    callee_saved=frozenset(range(4, FP + 1)),
    arguments=(0, 1, 2, 3),
    code_pointer_mask=(1 << 32) - 2,
    frame_link=None,  # it differs between compilers, and between the two instruction sets
    signal_frame=SignalLayout(
        trampolines=_trampolines("ad"),
        system_call_size=4,
        registers=RegisterBlock(128 + 32, _R0_TO_CPSR),
        info_offset=0,
        plain=SignalLayout(_trampolines("77"), 4, RegisterBlock(32, _R0_TO_CPSR), None),
    ),
    thread_exits=(bytes.fromhex("4ff00107 00df"), bytes.fromhex("0170a0e3 000000ef")),  # mov r7, #1; svc 0
    clone=CloneCall((bytes.fromhex("4ff07807 00df"), bytes.fromhex("7870a0e3 000000ef")), 0),  # mov r7, #120; svc 0
    system_call=SystemCall((bytes.fromhex("00df"), bytes.fromhex("000000ef")), (0, 1, 2, 3)),
    elf_machine=40,
    prstatus=RegisterBlock(72, _R0_TO_CPSR),
    frame_registers=(7, FP),
)
LINUX_ARM = Arch(ARM, _LINUX)
