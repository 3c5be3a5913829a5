"""Finds the caller of a native function that has no unwind table, from its instructions."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial

from dbgplugin.model.errors import ReadError
from dbgplugin.model.memory import Memory
from dbgplugin.model.registers import Registers, Via
from dbgplugin.native.analysis.instruction import Decoder, Flow, Instruction
from dbgplugin.native.analysis.paths import Explorer, Path, follows_call

# Stand-ins for the values that a function starts with. No real address looks like them.
_ENTRY_SP = 0x5A5A_0000_0000_0000
_ENTRY_VALUE = 0x5B5B_0000_0000_0000
_MAX_FRAME_SIZE = 1 << 32


class NativeAnalysis:
    """What it learns of a pc holds for every frame there, so it may live for as long as the code stays loaded."""

    def __init__(self, decoder: Decoder, memory: Memory) -> None:
        self._decoder = decoder
        self._memory = memory
        arch = memory.arch
        self._kept = {*arch.callee_saved, arch.fp, *(() if arch.link is None else (arch.link,))} - {arch.sp}
        self._arrivals: dict[int, Path | None] = {}
        self._never_return: set[int] = set()
        self.follows_call = cache(partial(follows_call, decoder, memory))

    def caller_of(self, registers: Registers, function: int | None) -> Registers | None:
        """`function` is where the function starts, if that is known."""
        proposals = self._proposals(registers, function)
        return next((caller for caller in proposals if caller and self.follows_call(caller.pc)), None)

    def _proposals(self, registers: Registers, function: int | None) -> Iterator[Registers | None]:
        if function is not None and (arrival := self._arrival(function, registers.pc)):
            with suppress(ReadError):
                yield _undo(self._memory, registers, arrival, self._kept)
        if registers.pc in self._never_return:
            return
        returns = False
        for path, instruction in _returns(Explorer(self._decoder, Path.of(self._memory, self._decoder, registers))):
            returns = True
            # A path that runs on past a call which never returns ends with sp out of step. Only there does that
            # prove anything, since a compiler need not align sp for a leaf that it knows.
            if not path.has_called or (path.sp or 0) % self._decoder.CALL_ALIGNMENT == 0:
                yield path.resumed_at(path.destination(instruction), path.sp, Via.CODE_ANALYSIS)
        if not returns:
            self._never_return.add(registers.pc)

    def _arrival(self, function: int, pc: int) -> Path | None:
        """Runs the function from its start to the pc, which also serves one that never returns."""
        if pc not in self._arrivals:
            arch = self._memory.arch
            values = {number: _ENTRY_VALUE + number for number in self._kept}
            values[arch.sp] = _ENTRY_SP - (arch.word_size if arch.link is None else 0)
            explorer = Explorer(self._decoder, Path(self._memory, function, values), goal=pc)
            deque(_returns(explorer), maxlen=0)
            self._arrivals[pc] = explorer.arrived
        return self._arrivals[pc]


def _returns(explorer: Explorer) -> Iterator[tuple[Path, Instruction]]:
    for path, instruction in explorer:
        if instruction.flow is Flow.RETURN:
            yield path, instruction
        elif instruction.flow is Flow.CALL:
            explorer.step_over(path, instruction)
        elif instruction.flow is Flow.JUMP and instruction.target is not None:
            explorer.follow(path, instruction.target)


def _undo(memory: Memory, registers: Registers, path: Path, kept: set[int]) -> Registers | None:
    """Lines the paper run up with the real stack, and reads back what the function saved."""
    arch = memory.arch
    for on_paper, real in ((path.fp, registers.fp), (path.sp, registers.sp)):
        if on_paper is not None and real is not None and 0 <= _ENTRY_SP - on_paper < _MAX_FRAME_SIZE:
            shift = real - on_paper
            break
    else:
        return None
    slots = {value: address for address, value in path.stores.items() if 0 <= _ENTRY_SP - address < _MAX_FRAME_SIZE}
    values = {}
    for number in kept:
        slot = slots.get(_ENTRY_VALUE + number)
        # Once saved, a register may have been changed on another path to the pc, as by a call in an earlier lap.
        if path.values.get(number) == _ENTRY_VALUE + number and (slot is None or number in path.replaced):
            value = registers.value(arch, number)
        else:
            value = None if slot is None else memory.word(slot + shift)
        if value is not None:
            values[number] = value
    sp = _ENTRY_SP + shift
    pc = memory.word(sp - arch.word_size) if arch.link is None else values.pop(arch.link, None)
    if pc is None:
        return None
    return Registers(pc & arch.code_pointer_mask, sp, values.get(arch.fp), Via.CODE_ANALYSIS, values)
