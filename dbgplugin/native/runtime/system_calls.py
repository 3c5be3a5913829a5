"""The arguments of the system call in which a Linux thread was stopped."""

from __future__ import annotations

from typing import NamedTuple

from dbgplugin.model.memory import Memory
from dbgplugin.model.registers import Registers


class _Convention(NamedTuple):
    instructions: tuple[str, ...]
    arguments: tuple[int, int, int, int]  # the registers of the first four


# POWER and s390x leave an interrupted call's error in place of its first argument; only an emulator keeps that.
_CONVENTIONS = {
    "x86_64": _Convention(("0f05",), (5, 4, 1, 10)),
    "aarch64": _Convention(("010000d4",), (0, 1, 2, 3)),
    "i386": _Convention(("cd80",), (3, 1, 2, 6)),
    "arm": _Convention(("00df", "000000ef"), (0, 1, 2, 3)),
    "ppc64le": _Convention(("02000044", "01000044"), (3, 4, 5, 6)),
    "s390x": _Convention(("0a00", "0aee"), (2, 3, 4, 5)),
    "mips64el": _Convention(("0c000000",), (4, 5, 6, 7)),
}


def are_readable(memory: Memory) -> bool:
    return memory.arch.os == "linux" and memory.arch.name in _CONVENTIONS


def system_call_arguments(memory: Memory, registers: Registers) -> list[int] | None:
    """None if the thread is in no system call. One that the kernel will restart has its pc on the instruction."""
    if not are_readable(memory) or not registers.interrupted:
        return None
    instructions, numbers = _CONVENTIONS[memory.arch.name]
    for code in map(bytes.fromhex, instructions):
        if code in (memory.read(registers.pc - len(code), len(code)), memory.read(registers.pc, len(code))):
            values = [registers.others[number] for number in numbers if number in registers.others]
            return values if len(values) == len(numbers) else None
    return None
