"""32-bit x86. The x86-64 decoder reads it too, but DWARF numbers the registers in another order here."""

from __future__ import annotations

from dbgplugin.model.memory import Memory
from dbgplugin.native.analysis.decoders import x86_64
from dbgplugin.native.analysis.decoders.x86_encoding import DWARF
from dbgplugin.native.analysis.instruction import TEMP, Effect, Instruction, Sum

RESULT_REGISTER = 0
CALL_SIZES = x86_64.CALL_SIZES
CALL_ALIGNMENT = 4  # older compilers, and the JVM's own calls, keep no more

_NUMBERS = {wide: number for number, wide in enumerate(DWARF[:8])}


def decode(memory: Memory, pc: int) -> Instruction:
    instruction = x86_64.decode(memory, pc)
    target = instruction.target and instruction.target % (1 << 32)  # a distance may wrap around the address space
    return instruction._replace(effects=tuple(map(_renumbered, instruction.effects)), target=target)


def _renumbered(effect: Effect) -> Effect:
    base, displacement, scaled, scale = effect.operand
    base, scaled = (None if number is None else _NUMBERS.get(number, TEMP) for number in (base, scaled))
    return Effect(effect.op, _NUMBERS.get(effect.register, TEMP), Sum(base, displacement, scaled, scale))
