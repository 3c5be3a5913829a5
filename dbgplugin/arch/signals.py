"""Linux's signal numbers and siginfo. A descriptor says where its CPU departs from these."""

from __future__ import annotations

from struct import unpack_from

from dbgplugin.model.descriptor import Arch
from dbgplugin.model.target import FAULT_SIGNALS, SI_KERNEL, Signal

SIGINFO_SIZE = 128
LAST_SIGNAL = 64
_LONGEST_TRAP = 6  # bytes
_NAMES = (
    *("HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2", "PIPE", "ALRM"),
    *("TERM", "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG", "XCPU", "XFSZ", "VTALRM", "PROF"),
    *("WINCH", "IO", "PWR", "SYS"),
)


def signal_name(number: int, arch: Arch | None = None) -> str:
    names = (arch and arch.signal_names) or _NAMES
    return f"SIG{names[number - 1] if 0 < number <= len(names) else number}"


def parse_siginfo(arch: Arch, info: bytes) -> Signal | None:
    """Parses a siginfo; None when these bytes cannot be one."""
    if len(info) < SIGINFO_SIZE:
        return None
    *numbers, address = unpack_from(arch.byte_order + ("iii4xQ" if arch.word_size == 8 else "iiiI"), info)
    number, code = numbers[0], numbers[arch.signal_code_offset // 4]
    if not (0 < number <= LAST_SIGNAL and -SI_KERNEL < code <= SI_KERNEL):
        return None
    name = signal_name(number, arch)
    if code <= 0:
        return Signal(name, code, sender=unpack_from(arch.byte_order + "I", info, 8 + arch.word_size)[0])
    return Signal(name, code, address if name in FAULT_SIGNALS else None)


def raising_pc(arch: Arch, signal: Signal | None, pc: int) -> int:
    """The instruction that raised a signal, given the pc that the system saved. The next may be another function's."""
    if signal and signal.name in arch.signals_past_pc and signal.address:
        return signal.address if 0 < pc - signal.address <= _LONGEST_TRAP else pc
    return pc
