"""x86-64 under Windows."""

from __future__ import annotations

from dbgplugin.arch.x86_64 import R8, R9, R12, R13, R14, R15, RAX, RBP, RBX, RCX, RDI, RDX, RIP, RSI, RSP, X86_64
from dbgplugin.model.descriptor import Arch, RegisterBlock, System

# The DWARF numbers of the general registers, in the order in which instructions and unwind codes number them.
REGISTER_ORDER = (RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, *range(R8, RIP))
CONTEXT_REGISTERS = RegisterBlock(0x78, (*REGISTER_ORDER, RIP))  # in a CONTEXT

WINDOWS_X86_64 = Arch(
    X86_64,
    System(
        os="windows",
        callee_saved=frozenset({RBX, RBP, RSI, RDI, R12, R13, R14, R15}),
        arguments=(RCX, RDX, R8, R9),
        long_size=4,
        code_pointer_mask=(1 << 64) - 1,
        frame_link=None,  # rbp may point anywhere in a frame, and seldom does
    ),
)
ARCHES = (WINDOWS_X86_64,)
