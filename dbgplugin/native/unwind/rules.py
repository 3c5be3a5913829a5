"""How to get from a frame to its caller: one row of an unwind table, and the function that applies it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Final, Optional

from dbgplugin.model.descriptor import Arch
from dbgplugin.model.errors import ReadError, UnknownRegisterError, UnwindError
from dbgplugin.model.memory import Memory
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.registers import Registers, Via
from dbgplugin.native.unwind import expressions

Step = Callable[[Registers], Optional[Registers]]  # None from a thread's first frame
_LARGEST_SAVE_AREA = 512


class How:
    UNDEFINED: Final = "undefined"
    SAME: Final = "same"
    AT: Final = "at"  # stored at CFA + number
    IS: Final = "is"  # equal to CFA + number
    IN: Final = "in"  # held in the register with that number
    AT_EXPRESSION: Final = "at-expression"
    IS_EXPRESSION: Final = "is-expression"


class Saved(NamedTuple):
    """Where the caller's value of a register is."""

    how: str
    number: int = 0
    expression: bytes = b""


class Rule(NamedTuple):
    """How to find a frame's caller.

    The CFA is the caller's sp at its call. A callee-saved register that is not in `saved` keeps its value.
    """

    cfa_register: int
    cfa_offset: int
    return_column: int  # which of `saved` is the return address
    saved: Mapping[int, Saved]
    cfa_expression: bytes | None = None
    is_signal_frame: bool = False
    via: str = Via.CFI
    only_at_calls: bool = False  # it describes the function's body, and not its prologue or epilogue
    function: int | None = None  # where that starts, if the table says


def compile_step(rule: Rule, memory: Memory) -> Step:
    arch = memory.arch
    if rule.only_at_calls:
        return partial(_at_call, compile_step(rule._replace(only_at_calls=False), memory))
    return_address = rule.saved.get(rule.return_column)
    if return_address and return_address.how == How.UNDEFINED:
        return lambda registers: None
    wanted = {*arch.register_names} if rule.is_signal_frame else {*arch.callee_saved, arch.sp, arch.fp}
    saved = {number: place for number, place in rule.saved.items() if number in wanted or number == rule.return_column}
    if arch.cfa_above_sp and not rule.is_signal_frame:
        saved[arch.sp] = Saved(How.IS, -arch.cfa_above_sp)  # wherever else it may also be saved
    rule = rule._replace(saved=saved)
    return _compile_common(rule, memory) or (lambda registers: _apply(rule, memory, registers))


def _at_call(step: Step, registers: Registers) -> Registers | None:
    if registers.interrupted:
        raise UnwindError(f"{registers.pc:#x} may be in a prologue or an epilogue, which the unwind table leaves out")
    return step(registers)


def _compile_common(rule: Rule, memory: Memory) -> Step | None:
    """Makes a step of one read for the usual frame: its CFA is sp or fp plus a constant, its registers adjacent."""
    arch = memory.arch
    if rule.is_signal_frame or rule.cfa_expression is not None or rule.cfa_register not in (arch.sp, arch.fp):
        return None
    if (
        rule.return_column not in rule.saved
        or arch.sp in rule.saved
        or rule.return_column in (arch.fp, *arch.callee_saved)
    ):
        return None
    if arch.instruction_sets or any(place.how != How.AT for place in rule.saved.values()):
        return None
    offsets, numbers = zip(*sorted((place.number, number) for number, place in rule.saved.items()))
    gaps = [0, *(later - earlier - arch.word_size for earlier, later in zip(offsets, offsets[1:]))]
    if min(gaps) < 0 or sum(gaps) > _LARGEST_SAVE_AREA:
        return None
    layout = memory.layout("".join(f"{gap}xP" for gap in gaps))
    unpack, lowest = memory.unpack, offsets[0]
    pc_index = numbers.index(rule.return_column)
    fp_index = numbers.index(arch.fp) if arch.fp in numbers else None
    restored = [(number, index) for index, number in enumerate(numbers) if index not in (pc_index, fp_index)]
    from_sp, cfa_offset, mask, via = rule.cfa_register == arch.sp, rule.cfa_offset, arch.code_pointer_mask, rule.via

    def step(registers: Registers) -> Registers:
        base = registers.sp if from_sp else registers.fp
        if base is None:
            raise _unknown(arch, arch.fp, registers)
        cfa = base + cfa_offset
        values = unpack(layout, cfa + lowest)
        others = preserved(arch, registers) if registers.interrupted else registers.others
        if restored:
            others = {**others}
            for number, index in restored:
                others[number] = values[index]
        return Registers(
            values[pc_index] & mask, cfa, registers.fp if fp_index is None else values[fp_index], via, others
        )

    return step


def preserved(arch: Arch, registers: Registers) -> dict[int, int]:
    """The registers, other than fp, that a call leaves as they were."""
    return {
        number: value for number, value in registers.others.items() if number in arch.callee_saved and number != arch.fp
    }


def _apply(rule: Rule, memory: Memory, registers: Registers) -> Registers:
    arch = memory.arch
    frame = _Frame(memory, registers)
    if rule.cfa_expression is None:
        cfa = frame.register(rule.cfa_register) + rule.cfa_offset
    else:
        cfa = frame.evaluate(rule.cfa_expression)
    pc = frame.recover(rule.return_column, rule.saved.get(rule.return_column, Saved(How.SAME)), cfa)
    sp = frame.recover(arch.sp, rule.saved.get(arch.sp, Saved(How.IS)), cfa)
    values = preserved(arch, registers)
    if registers.fp is not None:
        values[arch.fp] = registers.fp
    for number, place in rule.saved.items():
        if number not in (rule.return_column, arch.sp):
            try:
                values[number] = frame.recover(number, place, cfa)
            except (UnwindError, ReadError):  # it matters only if a later rule needs it
                values.pop(number, None)
    if rule.is_signal_frame:
        return Registers.of_interrupted(arch, {**values, arch.pc: pc, arch.sp: sp}, Via.SIGNAL)
    return Registers.of_caller(arch, pc, sp, values.pop(arch.fp, None), rule.via, values)


class _Frame(NamedTuple):
    memory: Memory
    registers: Registers

    def register(self, number: int) -> int:
        arch = self.memory.arch
        # A call overwrites the link register, so only the innermost frame can still have its return address there.
        value = self.registers.value(arch, number) if number != arch.link or self.registers.interrupted else None
        if value is None:
            raise _unknown(arch, number, self.registers)
        return value

    def evaluate(self, expression: bytes, *initial: int) -> int:
        return expressions.evaluate(expression, self.memory, self.register, *initial)

    def recover(self, number: int, place: Saved, cfa: int) -> int:
        if place.how == How.AT:
            return self.memory.word(cfa + place.number)
        if place.how == How.IS:
            return cfa + place.number
        if place.how == How.IN:
            return self.register(place.number)
        if place.how == How.AT_EXPRESSION:
            return self.memory.word(self.evaluate(place.expression, cfa))
        if place.how == How.IS_EXPRESSION:
            return self.evaluate(place.expression, cfa)
        if place.how == How.SAME and number != self.memory.arch.pc:
            return self.register(number)
        raise _unknown(self.memory.arch, number, self.registers)


def _unknown(arch: Arch, number: int, registers: Registers) -> UnwindError:
    name = arch.register_names.get(number, f"register {number}")
    return UnknownRegisterError(f"the unwind rule at {registers.pc:#x} needs {name}, whose value is not known", number)
