"""AArch64 under Linux."""

from __future__ import annotations

from dbgplugin.arch.aarch64 import AARCH64, FP, PC
from dbgplugin.model.descriptor import Arch, FrameLink, RegisterBlock, SignalLayout, System, SystemCall

_X0_TO_PC = tuple(range(PC + 1))

_LINUX = System(
    os="linux",
    callee_saved=frozenset(range(19, FP + 1)),
    arguments=(0, 1, 2, 3),
    code_pointer_mask=(1 << 48) - 1,  # the kernel maps nothing higher unless a program asks for it
    frame_link=FrameLink(saved_fp=0, return_address=8, caller_sp=None),
    signal_frame=SignalLayout(
        trampolines=(bytes.fromhex("681180d2 010000d4"),),  # mov x8, #139; svc #0
        system_call_size=4,
        registers=RegisterBlock(312, _X0_TO_PC),
        info_offset=0,
    ),
    thread_exits=(bytes.fromhex("a80b80d2 010000d4"),),  # mov x8, #93; svc #0
    system_call=SystemCall((bytes.fromhex("010000d4"),), (0, 1, 2, 3)),
    elf_machine=183,
    prstatus=RegisterBlock(112, _X0_TO_PC),
)
LINUX_AARCH64 = Arch(AARCH64, _LINUX)
