"""Turns Windows' exception records into signals, in the same way for a minidump and for a crash log."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum

from dbgplugin.model.kinds import Access
from dbgplugin.model.target import SI_KERNEL, Signal

ACCESS_VIOLATION = "EXCEPTION_ACCESS_VIOLATION"
GUARD_PAGE = "EXCEPTION_GUARD_PAGE"
IN_PAGE_ERROR = "EXCEPTION_IN_PAGE_ERROR"
STACK_OVERFLOW = "EXCEPTION_STACK_OVERFLOW"
HEAP_CORRUPTION = "EXCEPTION_HEAP_CORRUPTION"
FAIL_FAST = "EXCEPTION_FAIL_FAST"
CXX_EXCEPTION = "EXCEPTION_UNCAUGHT_CXX_EXCEPTION"
FATAL_APP_EXIT = "exception 0x40000015"  # how abort() ends in older C runtimes
MAX_PARAMETERS = 15


class FailFast(IntEnum):
    """The checks that the rules tell apart, of winnt.h's FAST_FAIL codes."""

    OLD_STACK_COOKIE = 0
    VIRTUAL_TABLE = 1
    STACK_COOKIE = 2
    LIST_ENTRY = 3
    ARGUMENT = 5
    EXIT = 7
    ARRAY_INDEX = 8
    CALL_TARGET = 10
    REFERENCE_COUNT = 14
    HEAP_METADATA = 50
    RETURN_ADDRESS = 57


# By code: HotSpot's name where it has one, and the signal that POSIX has for the same fault.
_EXCEPTIONS: dict[int, tuple[str, str | None]] = {
    0x80000001: (GUARD_PAGE, "SIGSEGV"),
    0x80000002: ("EXCEPTION_DATATYPE_MISALIGNMENT", "SIGBUS"),
    0x80000003: ("EXCEPTION_BREAKPOINT", "SIGTRAP"),
    0x80000004: ("EXCEPTION_SINGLE_STEP", None),
    0xC0000005: (ACCESS_VIOLATION, "SIGSEGV"),
    0xC0000006: (IN_PAGE_ERROR, "SIGBUS"),
    0xC0000008: ("EXCEPTION_INVALID_HANDLE", None),
    0xC000001D: ("EXCEPTION_ILLEGAL_INSTRUCTION", "SIGILL"),
    0xC000001E: ("EXCEPTION_ILLEGAL_INSTRUCTION_2", "SIGILL"),
    0xC0000025: ("EXCEPTION_NONCONTINUABLE_EXCEPTION", None),
    0xC0000026: ("EXCEPTION_INVALID_DISPOSITION", None),
    0xC000008C: ("EXCEPTION_ARRAY_BOUNDS_EXCEEDED", None),
    0xC000008D: ("EXCEPTION_FLT_DENORMAL_OPERAND", "SIGFPE"),
    0xC000008E: ("EXCEPTION_FLT_DIVIDE_BY_ZERO", "SIGFPE"),
    0xC000008F: ("EXCEPTION_FLT_INEXACT_RESULT", "SIGFPE"),
    0xC0000090: ("EXCEPTION_FLT_INVALID_OPERATION", "SIGFPE"),
    0xC0000091: ("EXCEPTION_FLT_OVERFLOW", "SIGFPE"),
    0xC0000092: ("EXCEPTION_FLT_STACK_CHECK", "SIGFPE"),
    0xC0000093: ("EXCEPTION_FLT_UNDERFLOW", "SIGFPE"),
    0xC0000094: ("EXCEPTION_INT_DIVIDE_BY_ZERO", "SIGFPE"),
    0xC0000095: ("EXCEPTION_INT_OVERFLOW", "SIGFPE"),
    0xC0000096: ("EXCEPTION_PRIV_INSTRUCTION", "SIGILL"),
    0xC00000FD: (STACK_OVERFLOW, "SIGSEGV"),
    0xC00002B4: ("EXCEPTION_FLT_MULTIPLE_FAULTS", "SIGFPE"),
    0xC00002B5: ("EXCEPTION_FLT_MULTIPLE_TRAPS", "SIGFPE"),
    0xC0000374: (HEAP_CORRUPTION, None),
    0xC0000409: (FAIL_FAST, None),  # Windows calls it STATUS_STACK_BUFFER_OVERRUN, whatever the check was
    0xE06D7363: (CXX_EXCEPTION, None),
    0x20474343: (CXX_EXCEPTION, None),  # as MinGW throws it
}
_CODES = {name: code for code, (name, _) in reversed(_EXCEPTIONS.items())}
_POSIX_NAMES = {name: posix for name, posix in _EXCEPTIONS.values() if posix}
_WITH_ADDRESS = (ACCESS_VIOLATION, GUARD_PAGE, IN_PAGE_ERROR)
_ACCESSES = {0: Access.READ, 1: Access.WRITE, 8: Access.EXECUTE}
_UNNAMED = "exception 0x"
_NO_ADDRESS = (1 << 64) - 1


def signal_of(code: int, parameters: Sequence[int] = ()) -> Signal:
    """Makes a signal of a record's ExceptionCode and ExceptionInformation."""
    name = _EXCEPTIONS[code][0] if code in _EXCEPTIONS else f"{_UNNAMED}{code:x}"
    address = parameters[1] if name in _WITH_ADDRESS and len(parameters) > 1 else None
    # Of a pointer that the CPU refuses outright, Windows reports a read of -1, whatever the instruction did.
    is_refused = name == ACCESS_VIOLATION and address == _NO_ADDRESS
    return Signal(name, SI_KERNEL if is_refused else None, address, None, tuple(parameters[:MAX_PARAMETERS]))


def code_of(name: str | None) -> int | None:
    """Gives the code that a signal's name stands for."""
    digits = (name or "").removeprefix(_UNNAMED)
    if digits != (name or "") and 0 < len(digits) <= 8 and not digits.strip("0123456789abcdef"):
        return int(digits, 16)
    return _CODES.get(name or "")


def is_exception(name: str | None) -> bool:
    return name is not None and name.startswith(("EXCEPTION_", _UNNAMED))


def posix_name(name: str) -> str:
    """Gives POSIX's name for the same fault, or else the name itself."""
    return _POSIX_NAMES.get(name, name)


def is_bad_access(name: str | None) -> bool:
    """Whether a signal or an exception comes of touching memory that a pointer should not have led to."""
    return name in ("SIGSEGV", "SIGBUS", ACCESS_VIOLATION, GUARD_PAGE)


def access_of(signal: Signal) -> Access | None:
    return _ACCESSES.get(signal.parameters[0]) if signal.name in _WITH_ADDRESS and signal.parameters else None
