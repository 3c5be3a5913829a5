"""Reads the arguments of the system call in which a Linux thread waits."""

from __future__ import annotations

from dbgplugin.model.memory import Memory
from dbgplugin.model.registers import Registers


def are_readable(memory: Memory) -> bool:
    return memory.arch.os == "linux" and memory.arch.system_call is not None


def system_call_arguments(memory: Memory, registers: Registers) -> list[int] | None:
    """Gives the first four arguments, or None outside a call. A call to be restarted has its pc on the instruction."""
    convention = memory.arch.system_call
    if convention is None or not are_readable(memory) or not registers.interrupted:
        return None
    instructions, numbers = convention
    for code in instructions:
        if code in (memory.read(registers.pc - len(code), len(code)), memory.read(registers.pc, len(code))):
            values = [registers.others[number] for number in numbers if number in registers.others]
            return values if len(values) == len(numbers) else None
    return None
