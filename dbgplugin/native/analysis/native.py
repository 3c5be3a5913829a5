"""Finds the caller of a native function that has no unwind table, from its instructions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial

from dbgplugin.model.descriptor import Arch
from dbgplugin.model.errors import ReadError
from dbgplugin.model.memory import Memory
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.registers import Registers, Via
from dbgplugin.native.analysis.instruction import Decoder, Effect, Flow, Instruction, Op
from dbgplugin.native.analysis.paths import Explorer, Path, follows_call
from dbgplugin.native.unwind.signal_frames import layout_at

_TRIES = 3
_MAX_FRAME_SIZE = 1 << 26
_LONGEST_FUNCTION = 8192  # of those with no symbol
_LONGEST_GAP = 12  # between the pushes of one prologue


class _Arrival(NamedTuple):
    exact: Path | None = None
    at_switch: Path | None = None  # failing that, a computed jump with the frame built: its cases have that frame


class NativeAnalysis:
    """Finds callers by emulation. What it learns of a pc holds for as long as the code stays loaded."""

    def __init__(self, decoder: Decoder, memory: Memory) -> None:
        self._decoder = decoder
        self._memory = memory
        arch = memory.arch
        self._kept = {*arch.callee_saved, arch.fp, *(() if arch.link is None else (arch.link,))} - {arch.sp}
        self._arrivals: dict[int, _Arrival] = {}
        self._prologues: dict[int, Path | None] = {}
        self._failures: Counter[int] = Counter()  # in a row, by pc
        self._never_return: set[int] = set()
        self.follows_call = cache(partial(follows_call, decoder, memory))

    def caller_of(self, registers: Registers, function: int | None) -> Registers | None:
        """Finds a frame's caller. `function` is where the function starts, if that is known."""
        if not registers.interrupted and self._failures[registers.pc] >= _TRIES:
            return None  # as in the interpreter of a JVM that cannot be read, where a deep stack would take minutes
        proposals = self._proposals(registers, function and function | registers.mode)
        found = next((caller for caller in proposals if caller and self._is_real(caller)), None)
        self._failures[registers.pc] = 0 if found else self._failures[registers.pc] + 1
        return found

    def height_above_sp(self, number: int, function: int, pc: int) -> int | None:
        """Works out how far above sp a register points at this pc, in a function whose frame has a fixed size."""
        arrival = self._arrival(function, pc)
        path = arrival.exact or arrival.at_switch
        value, sp = (path.values.get(number), path.sp) if path else (None, None)
        return value - sp if value is not None and sp is not None and 0 <= value - sp < _MAX_FRAME_SIZE else None

    def _is_real(self, caller: Registers) -> bool:
        return self.follows_call(caller.code_pointer) or layout_at(self._memory, caller) is not None

    def _proposals(self, registers: Registers, function: int | None) -> Iterator[Registers | None]:
        arrival = _Arrival() if function is None else self._arrival(function, registers.code_pointer)
        undone = self._undone(registers, arrival.exact)
        if len(undone) == 1:
            yield undone.pop()
        if registers.code_pointer not in self._never_return:
            yield from self._by_returning(registers)
        yield from undone  # sp and the frame pointer disagree, and no epilogue has settled it
        if not registers.interrupted:
            yield from self._undone(registers, arrival.at_switch)
        if function is None and self._memory.arch.frame_link is None:
            yield from self._by_prologue(registers)

    def _by_prologue(self, registers: Registers) -> Iterator[Registers | None]:
        """Finds callers by the prologue, for a function that has no symbol, no return and no frame link."""
        pc = registers.code_pointer
        if pc not in self._prologues:
            self._prologues[pc] = self._from_prologue(pc)
        yield from self._undone(registers, self._prologues[pc])

    def _from_prologue(self, pc: int) -> Path | None:
        """Emulates from the nearest push after which the link register is saved, or from those just before it."""
        arch, step = self._memory.arch, 2 if pc & 1 else 4
        saved_link, found, limit = _stand_ins(arch)[1] + (arch.link or 0), None, pc - _LONGEST_FUNCTION
        start = pc - step
        with suppress(ReadError):
            while start >= limit:
                instruction = self._decoder.decode(self._memory, start)
                if found and instruction.flow is not Flow.NEXT:
                    break
                if any(_is_push(arch, effect) for effect in instruction.effects):
                    arrival = self._run_to(start, pc)
                    path = arrival.exact or arrival.at_switch
                    if path and saved_link in path.stores.values():
                        found, limit = path, start - _LONGEST_GAP
                start -= step
        return found

    def _undone(self, registers: Registers, path: Path | None) -> list[Registers | None]:
        """Gives a caller for each way to line the emulated stack up with the real one."""
        if path is None:
            return []
        arch, shifts = self._memory.arch, []
        entry_sp, _ = _stand_ins(arch)
        for number in (*(arch.frame_registers or (arch.fp,)), arch.sp):
            emulated, real = path.values.get(number), registers.value(arch, number)
            if emulated is not None and real is not None and 0 <= entry_sp - emulated < _MAX_FRAME_SIZE:
                shifts.append(real - emulated)
        return [_undo(registers, path, shift, self._kept) for shift in dict.fromkeys(shifts)]

    def _by_returning(self, registers: Registers) -> Iterator[Registers | None]:
        link, tail_calls, leaves = self._memory.arch.link, [], False
        for path, instruction in exits(Explorer(self._decoder, Path.of(self._memory, self._decoder, registers))):
            is_return = instruction.flow is Flow.RETURN
            if not is_return and link not in path.replaced:
                continue  # only an epilogue loads the link register before a jump
            leaves = True
            # A path that runs on past a call which never returns ends with sp out of step. Only there does that
            # prove anything, since a compiler need not align sp for a leaf that it knows.
            if not path.has_called or (path.sp or 0) % self._decoder.CALL_ALIGNMENT == 0:
                if is_return:
                    yield path.resumed_at(path.destination(instruction), path.sp, Via.CODE_ANALYSIS)
                else:
                    tail_calls.append(path.tail_called(Via.CODE_ANALYSIS))
        yield from tail_calls
        if not leaves:
            self._never_return.add(registers.code_pointer)

    def _arrival(self, function: int, pc: int) -> _Arrival:
        """Runs the function from its start to the pc, which also serves one that never returns."""
        if pc not in self._arrivals:
            self._arrivals[pc] = self._run_to(function, pc)
        return self._arrivals[pc]

    def _run_to(self, function: int, pc: int) -> _Arrival:
        arch = self._memory.arch
        entry_sp, entry_value = _stand_ins(arch)
        values = {number: entry_value + number for number in self._kept}
        values[arch.sp] = first_sp = entry_sp - (arch.word_size if arch.link is None else 0)
        explorer = Explorer(self._decoder, Path(self._memory, function, values), goal=pc)
        jumps = [path for path, last in exits(explorer) if last.flow is Flow.JUMP and path.sp != first_sp]
        return _Arrival(explorer.arrived, jumps[0] if jumps and not explorer.arrived else None)


def _is_push(arch: Arch, effect: Effect) -> bool:
    op, register, operand = effect
    return op is Op.SET and register == operand.base == arch.sp and operand.displacement < 0


def exits(explorer: Explorer) -> Iterator[tuple[Path, Instruction]]:
    """Yields the returns, and the jumps to places unknown.

    Paths with fewer calls come first, since a call may never return.
    """
    while True:
        calls = []
        for path, instruction in explorer:
            if instruction.flow is Flow.CALL:
                calls.append((path, instruction))
            elif instruction.flow is Flow.JUMP and (target := _sure_target(path, instruction)):
                explorer.follow(path, target)
            elif instruction.flow in (Flow.RETURN, Flow.JUMP):
                yield path, instruction
        if not calls or explorer.arrived:
            return
        for call in calls:
            explorer.step_over(*call)


def _sure_target(path: Path, jump: Instruction) -> int | None:
    """Finds where a jump surely goes.

    A pointer is followed as in a linker's stub. After a branch, it may be one that is never really used.
    """
    return path.destination(jump) if jump.target is not None or not (path.has_called or path.has_branched) else None


def _stand_ins(arch: Arch) -> tuple[int, int]:
    """Makes up addresses for the sp and the other values that a function starts with.

    Hardly any real address is near them.
    """
    return (0x5A5A << 48, 0x5B5B << 48) if arch.word_size == 8 else (0xFFFE_F000, 0xFFFE_F5B0)


def _undo(registers: Registers, path: Path, shift: int, kept: set[int]) -> Registers | None:
    """Reads back what the function saved. `shift` leads from an emulated address to the real one."""
    memory, arch = path.memory, path.memory.arch
    entry_sp, entry_value = _stand_ins(arch)
    top = entry_sp + arch.cfa_above_sp  # a function may save registers in room that its caller left
    slots = {value: address for address, value in path.stores.items() if 0 <= top - address < _MAX_FRAME_SIZE}
    values, sp = {}, entry_sp + shift
    try:
        for number in kept:
            slot = slots.get(entry_value + number)
            # Once saved, a register may have been changed on another path to the pc, as by a call in an earlier lap.
            if path.values.get(number) == entry_value + number and (slot is None or number in path.replaced):
                value = registers.value(arch, number)
            else:
                value = None if slot is None else memory.word(slot + shift)
            if value is not None:
                values[number] = value
        pc = memory.word(sp - arch.word_size) if arch.link is None else values.pop(arch.link, None)
    except ReadError:
        return None
    return None if pc is None else Registers.of_caller(arch, pc, sp, values.get(arch.fp), Via.CODE_ANALYSIS, values)
