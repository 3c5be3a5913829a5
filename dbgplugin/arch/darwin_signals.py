"""Darwin's signals, and the Mach exceptions that a debugger sees before those, in the terms that the rules know."""

from __future__ import annotations

import re
from struct import Struct

from dbgplugin.model.target import FAULT_SIGNALS, SEGV_MAPERR, SI_KERNEL, SI_TKILL, SI_USER, Signal

SIGINFO = Struct("<iii12xQ72x")
_NAMES = (
    *("HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "EMT", "FPE", "KILL", "BUS", "SEGV", "SYS", "PIPE", "ALRM", "TERM"),
    *("URG", "STOP", "TSTP", "CONT", "CHLD", "TTIN", "TTOU", "IO", "XCPU", "XFSZ", "VTALRM", "PROF", "WINCH", "INFO"),
    *("USR1", "USR2"),
)
_EXCEPTION = re.compile(r"(EXC_\w+) \(code=(\w+)(?:, (?:address|subcode)=(0x[0-9a-f]+))?")
_OTHER_EXCEPTIONS = {
    "EXC_BAD_INSTRUCTION": "SIGILL",
    "EXC_ARITHMETIC": "SIGFPE",
    "EXC_BREAKPOINT": "SIGTRAP",
    "EXC_SYSCALL": "SIGSYS",
}
_KERN_INVALID_ADDRESS = "1"
_BUS_CODES = {"257": 1, "10": 2}  # Linux's for EXC_ARM_DA_ALIGN, and for KERN_MEMORY_ERROR: a file lacks the page
_ARITHMETIC_CODES = {1: 3, 2: 4, 3: 5, 4: 6, 5: 7, 6: 8, 7: 1, 8: 2}  # Linux counts the two for integers first
_INTEGER_DIVISION = 1
_SI_USER = 0x10001  # which the BSDs set, and XNU only defines
_SYSTEM_CALLS = {"aarch64": b"\x01\x10\x00\xd4", "x86_64": b"\x0f\x05"}
_SENDING = {"__pthread_kill": SI_TKILL, "__kill": SI_USER}
_BRK, _BRK_MASK = 0xD4200000, 0xFFE0001F
INSTRUCTION_BYTES = 4  # as many as the functions here look at


def signal_name(number: int) -> str:
    return f"SIG{_NAMES[number - 1] if 0 < number <= len(_NAMES) else number}"


def parse_siginfo(info: bytes) -> Signal | None:
    """Parses a siginfo, still with Darwin's code; None when these bytes cannot be one."""
    number, error_number, code, address = SIGINFO.unpack(info)
    if error_number or not 0 < number <= len(_NAMES):
        return None
    name = signal_name(number)
    return Signal(name, code, address if name in FAULT_SIGNALS else None)


def translated(signal: Signal, cpu: str | None, function: str | None, before_pc: bytes | None) -> Signal:
    """Gives a signal the code that Linux would have given it, or none where Darwin's says nothing.

    Darwin fills in a signal that was sent as if it were the thread's last fault. What tells them apart is that it
    interrupted a system call: `function` and `before_pc` are of the interrupted code, where they are known.
    """
    name, code, address = signal.name, signal.code, signal.address
    if function in _SENDING:
        return Signal(name, _SENDING[function])
    if code == _SI_USER or (before_pc and cpu in _SYSTEM_CALLS and before_pc.endswith(_SYSTEM_CALLS[cpu])):
        return Signal(name, SI_USER, sender=0)
    if name == "SIGSEGV":
        # On arm64 the code is always SEGV_ACCERR, though memory that is there gets SIGBUS.
        code = SEGV_MAPERR if cpu == "aarch64" else code or (None if address else SI_KERNEL)
        return Signal(name, code, address)
    # Every SIGBUS is "misaligned" on arm64, and "past the end of a file" on x86-64.
    return Signal(name, _ARITHMETIC_CODES.get(code or 0) if name == "SIGFPE" else None, address)


def is_trap(cpu: str, instruction: bytes) -> bool:
    """Whether it ends the process with a SIGTRAP, which the JVM does not handle. Debuggers plant `brk #0`."""
    word = int.from_bytes(instruction, "little")
    return cpu == "aarch64" and word & _BRK_MASK == _BRK and word != _BRK


def signal_for_exception(description: str) -> Signal | None:
    """The signal that the kernel will make of a Mach exception, from lldb's words for it. lldb has no numbers."""
    match = _EXCEPTION.match(description)
    if match is None:
        return None
    kind, code, detail = match[1], match[2], int(match[3], 16) if match[3] else None
    if kind == "EXC_BREAKPOINT" and code != "EXC_I386_BPT" and not (code == "1" and detail):
        return None  # a debugger's step or watchpoint
    if code == "EXC_I386_DIV":
        return Signal("SIGFPE", _INTEGER_DIVISION)
    if kind != "EXC_BAD_ACCESS":
        return Signal(_OTHER_EXCEPTIONS[kind]) if kind in _OTHER_EXCEPTIONS else None
    if code == "EXC_I386_GPFLT":
        return Signal("SIGSEGV")
    if code == _KERN_INVALID_ADDRESS:
        return Signal("SIGSEGV", SEGV_MAPERR, detail)
    return Signal("SIGBUS", _BUS_CODES.get(code), detail)
