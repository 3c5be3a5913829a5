"""Recovers the arguments of C calls that are under way, without debug information.

A function's code is followed down every branch, and only what holds on all paths to its pc is kept. An argument is then
either still in one of its registers or slots, or can be told from how its caller made it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Union

from dbgplugin.model.errors import attempt
from dbgplugin.model.frames import StackFrame
from dbgplugin.model.memory import Memory
from dbgplugin.model.records import NamedTuple
from dbgplugin.native.analysis.decoders import decoder_for
from dbgplugin.native.analysis.instruction import TEMP, Decoder, Effect, Flow, Instruction, Op, Sum
from dbgplugin.native.analysis.paths import Path

MAX_STEPS = 20_000
_LONGEST_STUB = 8  # instructions of a PLT entry


class _Origin(NamedTuple):
    """Where a value that is not known first appeared."""

    pc: int | None  # None for the function's entry
    register: int
    loaded_from: _Value | None = None


class _Value(NamedTuple):
    origin: _Origin | None  # None for a constant
    offset: int = 0


_State = dict[Union[int, _Value], _Value]  # by register, and by the address of a slot on the stack


class Arguments:
    """Reads the arguments of native frames, innermost first. `starts` has the address of each one's function."""

    def __init__(self, memory: Memory, frames: Sequence[StackFrame], starts: Sequence[int | None]) -> None:
        self._memory = memory
        self._arch = memory.arch
        self._decoder = decoder_for(memory.arch.name)
        self._frames = frames
        self._starts = starts
        self._flows: dict[int, _Flow | None] = {}

    def of(self, index: int, position: int, table_slot: int | None = None) -> int | None:
        """Gives a frame's argument, counted from 0. `table_slot` is its function's, if it is called through a table."""
        registers = self._arch.arguments
        return self._on_entry(index, registers[position], table_slot) if position < len(registers) else None

    def _on_entry(self, index: int, register: int, table_slot: int | None = None) -> int | None:
        state = self._state(index)
        found = self._in_frame(index, state, _Origin(None, register)) if state else None
        if found is None and (passed := self._at_call_of(index, table_slot)) and register in passed:
            return self._evaluate(index + 1, passed, passed[register])
        return found

    def _flow(self, index: int) -> _Flow | None:
        if index not in self._flows:
            start = self._starts[index] if index < len(self._starts) else None
            is_whole = start is not None and ".cold" not in (self._frames[index].site.symbol or "")
            flow = None
            if self._decoder and start and is_whole:
                flow = _Flow(self._memory, self._decoder, start | self._frames[index].registers.mode)
            self._flows[index] = flow
        return self._flows[index]

    def _state(self, index: int) -> _State | None:
        """Gives what a frame holds at its fault, or as it makes its call."""
        flow, registers = self._flow(index), self._frames[index].registers
        if flow is None:
            return None
        pc = registers.code_pointer if registers.interrupted else flow.calls.get(registers.code_pointer)
        return flow.states.get(pc or 0)

    def _at_call_of(self, index: int, table_slot: int | None) -> _State | None:
        """Gives the caller's state, if it called this very function and not one that jumped here."""
        caller = index + 1
        flow = self._flow(caller) if caller < len(self._frames) else None
        pc = flow.calls.get(self._frames[caller].registers.code_pointer) if flow else None
        if flow is None or pc is None or pc not in flow.states:
            return None
        call = flow.decode(pc)
        state = flow.after(flow.states[pc], pc, call.effects)
        if call.target is not None:
            return state if self._starts[index] in (call.target, self._past_stub(flow, call.target)) else None
        origin = state[TEMP].origin if TEMP in state else None
        entry = origin.loaded_from if origin else None
        return state if entry and table_slot and entry.offset == table_slot * self._arch.word_size else None

    def _past_stub(self, flow: _Flow, pc: int) -> int | None:
        """Finds where an entry of the PLT jumps to."""
        path = Path(self._memory, pc, {})
        for _ in range(_LONGEST_STUB):
            instruction = flow.decode(path.pc)
            path.apply(instruction.effects)
            if instruction.flow is not Flow.NEXT:
                return path.destination(instruction) if instruction.target is None else None
            path.pc += instruction.size
        return None

    def _evaluate(self, index: int, state: _State, value: _Value) -> int | None:
        origin = value.origin
        base = 0 if origin is None else self._in_frame(index, state, origin)
        if origin and base is None:
            if origin.pc is None:
                base = self._on_entry(index, origin.register)
            elif origin.loaded_from and (address := self._evaluate(index, state, origin.loaded_from)):
                base = attempt(lambda: self._memory.word(address))
        return None if base is None else (base + value.offset) % (1 << 8 * self._arch.word_size)

    def _in_frame(self, index: int, state: _State, origin: _Origin) -> int | None:
        """Reads a value from the registers that hold it, or else from its slots."""
        arch, registers, sp = self._arch, self._frames[index].registers, state.get(self._arch.sp)
        in_registers, in_slots = set(), set()
        for place, value in state.items():
            if value.origin != origin:
                continue
            if isinstance(place, _Value):
                if sp and place.origin == sp.origin:
                    in_slots.add(self._memory.word(registers.sp + place.offset - sp.offset) - value.offset)
                continue
            is_kept = registers.interrupted or place in arch.callee_saved or place == arch.sp
            if is_kept and (held := registers.value(arch, place)) is not None:
                in_registers.add(held - value.offset)
        found = in_registers or in_slots
        return found.pop() if len(found) == 1 else None


class _Flow:
    """Holds what is known before each instruction of one function."""

    def __init__(self, memory: Memory, decoder: Decoder, start: int) -> None:
        self._memory = memory
        self._decoder = decoder
        self._instructions: dict[int, Instruction] = {}
        arch = memory.arch
        self.calls: dict[int, int] = {}  # by return address
        self.states: dict[int, _State] = {start: {r: _Value(_Origin(None, r)) for r in (*arch.arguments, arch.sp)}}
        pending = {start}
        for _ in range(MAX_STEPS):
            if not pending:
                return
            pc = min(pending)
            pending.remove(pc)
            pending.update(self._step(pc))
        self.states.clear()

    def decode(self, pc: int) -> Instruction:
        if pc not in self._instructions:
            found = attempt(lambda: self._decoder.decode(self._memory, pc))
            self._instructions[pc] = found or Instruction(1, flow=Flow.HALT)
        return self._instructions[pc]

    def _step(self, pc: int) -> list[int]:
        """Carries an instruction's state to its successors, and gives those for which that is news."""
        instruction, arch = self.decode(pc), self._memory.arch
        state, onward = self.after(self.states[pc], pc, instruction.effects), []
        if instruction.flow is Flow.CALL:
            self.calls[pc + instruction.size] = pc
            state = {place: value for place, value in state.items() if self._outlasts_call(place, value)}
            state[self._decoder.RESULT_REGISTER] = _Value(_Origin(pc, arch.pc))
        elif instruction.flow in (Flow.BRANCH, Flow.JUMP) and instruction.target is not None:
            onward.append(instruction.target)
        if instruction.flow in (Flow.NEXT, Flow.BRANCH, Flow.CALL) or instruction.is_conditional:
            onward.append(pc + instruction.size)
        changed = []
        for target in onward:
            old = self.states.get(target)
            new = state if old is None else dict(old.items() & state.items())
            if new != old:
                self.states[target] = new
                changed.append(target)
        return changed

    def _outlasts_call(self, place: int | _Value, value: _Value) -> bool:
        """Whether a value on the stack is the same after a call.

        A callee may write to a local variable, but an argument that was spilled is taken to stay.
        """
        if isinstance(place, _Value):
            return value.origin is not None and value.origin.pc is None
        return place in self._memory.arch.callee_saved or place == self._memory.arch.sp

    def after(self, before: _State, pc: int, effects: Sequence[Effect]) -> _State:
        state = dict(before)
        for op, register, operand in effects:
            value, sp = _sum(state, operand), state.get(self._memory.arch.sp)
            slot = value if value and sp and value.origin == sp.origin else None
            fresh = _Value(_Origin(pc, register))
            if op is Op.STORE:
                if slot:
                    state[slot] = state.get(register, fresh)
            elif op is Op.LOAD:
                state[register] = state.setdefault(slot, fresh) if slot else _Value(_Origin(pc, register, value))
            else:
                state[register] = value if op is Op.SET and value else fresh
        return state


def _sum(state: _State, operand: Sum) -> _Value | None:
    base = _Value(None) if operand.base is None else state.get(operand.base)
    scaled = _Value(None) if operand.scaled is None else state.get(operand.scaled)
    if base is None or scaled is None or scaled.origin is not None:
        return None
    return _Value(base.origin, base.offset + scaled.offset * operand.scale + operand.displacement)
