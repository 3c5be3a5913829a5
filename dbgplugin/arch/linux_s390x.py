"""z/Architecture under Linux."""

from __future__ import annotations

from dbgplugin.model.descriptor import (
    Arch,
    BackChain,
    CloneCall,
    Cpu,
    RegisterBlock,
    SignalLayout,
    System,
    SystemCall,
    Traps,
)

LINK, SP, PC = 14, 15, 65
BACK_CHAIN = 100  # the word at sp, which does the work of a frame pointer in Java frames
SAVE_AREA = 160  # what a caller leaves free at its sp
F0_TO_F7 = (16, 20, 17, 21, 18, 22, 19, 23)  # a leaf function may save general registers in these
_STATE = (None, PC, *range(16))
_CONTEXT = (*_STATE, *[None] * 9, *F0_TO_F7)

S390X = Cpu(
    name="s390x",
    word_size=8,
    byte_order=">",
    register_names={**{n: f"r{n}" for n in range(16)}, PC: "pc"},
    pc=PC,
    sp=SP,
    fp=BACK_CHAIN,
    link=LINK,
    stack_alignment=8,
    other_names="s390:64-bit",
    capstone=("SYSZ", "BIG_ENDIAN"),
    fault_address_step=4096,
)

_LINUX = System(
    os="linux",
    callee_saved=frozenset(range(6, LINK)),
    arguments=(2, 3, 4, 5),
    code_pointer_mask=(1 << 64) - 1,
    frame_link=BackChain(return_address=112, is_required=False),
    signal_frame=SignalLayout(
        trampolines=(bytes.fromhex("0aad"),),  # svc 173
        system_call_size=0,
        registers=RegisterBlock(SAVE_AREA + 176, _CONTEXT),
        info_offset=SAVE_AREA + 8,
        plain=SignalLayout((bytes.fromhex("0a77"),), 0, RegisterBlock(SAVE_AREA + 16, _CONTEXT), None),
    ),
    thread_exits=(bytes.fromhex("0a01"),),  # svc 1
    clone=CloneCall((bytes.fromhex("0a78"),), 2),  # svc 120
    system_call=SystemCall((bytes.fromhex("0a00"), bytes.fromhex("0aee")), (2, 3, 4, 5)),
    elf_machine=22,
    prstatus=RegisterBlock(112, _STATE),
    frame_registers=(11,),
    cfa_above_sp=SAVE_AREA,
    traps=Traps("SIGFPE"),
    signals_past_pc=("SIGILL", "SIGFPE"),
)
LINUX_S390X = Arch(S390X, _LINUX)
