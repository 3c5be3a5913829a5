"""x86-64 and AArch64 under macOS."""

from __future__ import annotations

from types import MappingProxyType

from dbgplugin.arch.linux_aarch64 import FP, LINUX_AARCH64, LR, PC
from dbgplugin.arch.linux_x86_64 import LINUX_X86_64, R8, RAX, RBP, RBX, RCX, RDI, RDX, RIP, RSI, RSP
from dbgplugin.model.descriptor import Arch, FrameLink, RegisterBlock
from dbgplugin.model.records import replace


def _on_darwin(linux: Arch) -> Arch:
    """Makes a CPU's descriptor for Darwin from that for Linux.

    The registers and their DWARF numbers are the CPU's. Darwin keeps a frame link at the top of its frame.
    """
    return replace(
        linux,
        os="darwin",
        frame_link=FrameLink(saved_fp=0, return_address=8, caller_sp=16),
        signal_frame=None,
        thread_exits=(),
        clone=None,
        elf_machine=None,
        prstatus=None,
    )


DARWIN_X86_64 = _on_darwin(LINUX_X86_64)
DARWIN_AARCH64 = replace(
    _on_darwin(LINUX_AARCH64),
    register_names={**LINUX_AARCH64.register_names, FP: "fp", LR: "lr"},
    # The system's libraries sign their return addresses in every process, from bit 47 up.
    code_pointer_mask=(1 << 47) - 1,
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
