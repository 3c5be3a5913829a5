"""Linux's signal numbers and siginfo, which are the same on all the supported CPUs."""

from __future__ import annotations

from struct import unpack_from

from dbgplugin.model.descriptor import Arch
from dbgplugin.model.target import FAULT_SIGNALS, SI_KERNEL, Signal

SIGINFO_SIZE = 128
LAST_SIGNAL = 64
_NAMES = (
    *("HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2", "PIPE", "ALRM"),
    *("TERM", "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG", "XCPU", "XFSZ", "VTALRM", "PROF"),
    *("WINCH", "IO", "PWR", "SYS"),
)


def signal_name(number: int) -> str:
    return f"SIG{_NAMES[number - 1] if 0 < number <= len(_NAMES) else number}"


def parse_siginfo(arch: Arch, info: bytes) -> Signal | None:
    """None when these bytes cannot be a siginfo."""
    if len(info) < SIGINFO_SIZE:
        return None
    number, _, code, address = unpack_from(arch.byte_order + ("iii4xQ" if arch.word_size == 8 else "iiiI"), info)
    if not (0 < number <= LAST_SIGNAL and -SI_KERNEL < code <= SI_KERNEL):
        return None
    name = signal_name(number)
    if code <= 0:
        return Signal(name, code, sender=unpack_from(arch.byte_order + "I", info, 8 + arch.word_size)[0])
    return Signal(name, code, address if name in FAULT_SIGNALS else None)
