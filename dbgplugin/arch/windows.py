"""x86-64 under Windows."""

from __future__ import annotations

from collections.abc import Mapping
from struct import Struct

from dbgplugin.arch.windows_exceptions import MAX_PARAMETERS, signal_of
from dbgplugin.arch.x86_64 import R8, R9, R12, R13, R14, R15, RAX, RBP, RBX, RCX, RDI, RDX, RIP, RSI, RSP, X86_64
from dbgplugin.model.descriptor import Arch, LibraryFormat, RegisterBlock, System
from dbgplugin.model.target import Signal

# The DWARF numbers of the general registers, in the order in which instructions and unwind codes number them.
REGISTER_ORDER = (RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, *range(R8, RIP))
CONTEXT_REGISTERS = RegisterBlock(0x78, (*REGISTER_ORDER, RIP))  # in a CONTEXT
CONTEXT_SIZE = 0x4D0
EXCEPTION_RECORD = Struct(f"<I12xQI4x{MAX_PARAMETERS}Q")  # the code, the pc, and how many parameters follow
_CONTEXT = Struct(f"<48xI{CONTEXT_REGISTERS.offset - 52}x{len(CONTEXT_REGISTERS.numbers)}Q")  # flags, then registers
_HAS_PC_AND_SP, _HAS_OTHERS = 0x100001, 0x100002
_BREAKPOINT = 0x80000003
# What tools record in the dump of a process that has not crashed: nothing, a debugger's wake-up, a hang, Crashpad's.
_NO_CRASH = (0, 0x80000007, 0xCFFFFFFF, 0x0517A7ED)

WINDOWS_X86_64 = Arch(
    X86_64,
    System(
        os="windows",
        callee_saved=frozenset({RBX, RBP, RSI, RDI, R12, R13, R14, R15}),
        arguments=(RCX, RDX, R8, R9),
        floats_displace_arguments=True,
        long_size=4,
        code_pointer_mask=(1 << 64) - 1,
        frame_link=None,  # rbp may point anywhere in a frame, and seldom does
        library_format=LibraryFormat.PE,
        maps_stacks_as_they_grow=True,
        may_have_glibcs_malloc=False,
    ),
)
ARCHES = (WINDOWS_X86_64,)


def parse_context(context: bytes) -> dict[int, int]:
    """Reads the general registers that a CONTEXT has: none if it lacks the pc and sp, or is another CPU's."""
    if len(context) < _CONTEXT.size:
        return {}
    flags, *values = _CONTEXT.unpack_from(context)
    registers = dict(zip((*REGISTER_ORDER, RIP), values))
    if flags & _HAS_PC_AND_SP != _HAS_PC_AND_SP or not (registers[RIP] or registers[RSP]):
        return {}
    return registers if flags & _HAS_OTHERS == _HAS_OTHERS else {RIP: registers[RIP], RSP: registers[RSP]}


def pack_context(registers: Mapping[int, int]) -> bytes:
    """Makes a CONTEXT that has these general registers, and no others."""
    flags = _HAS_PC_AND_SP | (_HAS_OTHERS if registers.keys() >= {*REGISTER_ORDER} else 0)
    values = (registers.get(number, 0) for number in (*REGISTER_ORDER, RIP))
    return _CONTEXT.pack(flags, *values).ljust(CONTEXT_SIZE, b"\0")


def parse_exception(record: bytes) -> Signal | None:
    """Parses an EXCEPTION_RECORD; None when it stands for no exception."""
    code, pc, count, *parameters = EXCEPTION_RECORD.unpack_from(record)
    if code in _NO_CRASH or (code == _BREAKPOINT and not pc):
        return None
    return signal_of(code, parameters[:count])
