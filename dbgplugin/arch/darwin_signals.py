"""Darwin's signal numbers and siginfo, and the Mach exceptions that a debugger sees before they become signals."""

from __future__ import annotations

import re
from struct import Struct

from dbgplugin.model.target import FAULT_SIGNALS, Signal

SIGINFO = Struct("<iii12xQ72x")
_NAMES = (
    *("HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "EMT", "FPE", "KILL", "BUS", "SEGV", "SYS", "PIPE", "ALRM", "TERM"),
    *("URG", "STOP", "TSTP", "CONT", "CHLD", "TTIN", "TTOU", "IO", "XCPU", "XFSZ", "VTALRM", "PROF", "WINCH", "INFO"),
    *("USR1", "USR2"),
)
_EXCEPTION = re.compile(r"(EXC_\w+) \(code=(\w+)(?:, address=(0x[0-9a-f]+))?")
_OTHER_EXCEPTIONS = {"EXC_BAD_INSTRUCTION": "SIGILL", "EXC_ARITHMETIC": "SIGFPE", "EXC_BAD_SYSCALL": "SIGSYS"}
_KERN_INVALID_ADDRESS = "1"
_SEGV_MAPERR, _BUS_ADRERR = 1, 2


def signal_name(number: int) -> str:
    return f"SIG{_NAMES[number - 1] if 0 < number <= len(_NAMES) else number}"


def parse_siginfo(info: bytes) -> Signal | None:
    """Parses a siginfo; None when these bytes cannot be one.

    Darwin fills it in alike for a fault and for the same signal sent.
    """
    number, error_number, code, address = SIGINFO.unpack(info)
    if error_number or not 0 < number <= len(_NAMES):
        return None
    name = signal_name(number)
    return Signal(name, code or None, address if name in FAULT_SIGNALS else None)


def signal_for_exception(description: str) -> Signal | None:
    """The signal that the kernel will make of a Mach exception, from lldb's words for it. lldb has no numbers."""
    match = _EXCEPTION.match(description)
    if match is None:
        return None
    kind, code, address = match[1], match[2], int(match[3], 16) if match[3] else None
    if kind != "EXC_BAD_ACCESS":
        return Signal(_OTHER_EXCEPTIONS[kind]) if kind in _OTHER_EXCEPTIONS else None
    if code == "EXC_I386_GPFLT":
        return Signal("SIGSEGV")
    if code == _KERN_INVALID_ADDRESS:
        return Signal("SIGSEGV", _SEGV_MAPERR, address)
    return Signal("SIGBUS", None if address is None else _BUS_ADRERR, address)
