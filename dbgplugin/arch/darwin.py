"""x86-64 and AArch64 under macOS."""

from __future__ import annotations

from types import MappingProxyType

from dbgplugin.arch.aarch64 import AARCH64, FP, LR, PC
from dbgplugin.arch.x86_64 import R8, R12, R13, R14, R15, RAX, RBP, RBX, RCX, RDI, RDX, RIP, RSI, RSP, X86_64
from dbgplugin.model.descriptor import Arch, FrameLink, LibraryFormat, RegisterBlock, System
from dbgplugin.model.records import replace

_FRAME_LINK = FrameLink(saved_fp=0, return_address=8, caller_sp=16)  # on both CPUs, it is the top of its frame

DARWIN_X86_64 = Arch(
    X86_64,
    System(
        os="darwin",
        callee_saved=frozenset({RBX, RBP, R12, R13, R14, R15}),
        arguments=(RDI, RSI, RDX, RCX),
        code_pointer_mask=(1 << 64) - 1,
        frame_link=_FRAME_LINK,
        library_format=LibraryFormat.MACH_O,
    ),
)
DARWIN_AARCH64 = Arch(
    replace(AARCH64, register_names={**AARCH64.register_names, FP: "fp", LR: "lr"}),
    System(
        os="darwin",
        callee_saved=frozenset(range(19, FP + 1)),
        arguments=(0, 1, 2, 3),
        # The system's libraries sign their return addresses in every process, from bit 47 up.
        code_pointer_mask=(1 << 47) - 1,
        frame_link=_FRAME_LINK,
        library_format=LibraryFormat.MACH_O,
    ),
)
ARCHES = (DARWIN_X86_64, DARWIN_AARCH64)

MACH_CPU_TYPES = MappingProxyType({"x86_64": 0x01000007, "aarch64": 0x0100000C})
# In a core, the kind of state that has the general registers, and the kind that it may be wrapped in.
THREAD_STATE_FLAVORS = MappingProxyType({"x86_64": (4, 7), "aarch64": (6, 1)})
# In an mcontext, the thread state follows the exception state.
CONTEXT_REGISTERS = MappingProxyType(
    {
        "x86_64": RegisterBlock(16, (RAX, RBX, RCX, RDX, RDI, RSI, RBP, RSP, *range(R8, RIP), RIP)),
        "aarch64": RegisterBlock(16, tuple(range(PC + 1))),
    }
)
