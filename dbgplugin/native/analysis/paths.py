"""Emulates code, down every branch.

Conditions are never evaluated. That is sound for our question, because compilers and assemblers keep the stack
balanced on every path, taken or not.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from enum import Enum, auto

from dbgplugin.model.descriptor import BackChain
from dbgplugin.model.errors import ReadError
from dbgplugin.model.memory import Memory
from dbgplugin.model.registers import Registers
from dbgplugin.native.analysis.instruction import TEMP, Decoder, Effect, Flow, Instruction, Op, Sum

MAX_INSTRUCTIONS = 20_000
_NEAR_LABEL_BYTES = 1024


class Source(Enum):
    """Where a register's value came from, which tells what a jump through it means."""

    TABLE = auto()
    CALL_RESULT = auto()


class Path:
    """The registers and the stores of one way through the code. Unknown registers are absent."""

    __slots__ = ("before", "has_branched", "has_called", "memory", "pc", "replaced", "sources", "stores", "values")

    def __init__(self, memory: Memory, pc: int, values: dict[int, int]) -> None:
        self.memory = memory
        self.pc = pc
        self.values = values
        self.stores: dict[int, int | None] = {}
        self.sources: dict[int, Source] = {}
        self.replaced: set[int] = set()  # registers that were given a value unrelated to their first
        self.has_called = self.has_branched = False
        self.before: dict[int, int | None] = {}  # what the last instruction's loads overwrote

    @classmethod
    def of(cls, memory: Memory, decoder: Decoder, registers: Registers) -> Path:
        arch = memory.arch
        path = cls(memory, registers.code_pointer, {**registers.others, arch.sp: registers.sp})
        if registers.fp is not None:
            path.values[arch.fp] = registers.fp
        if isinstance(arch.frame_link, BackChain):
            path.apply((Effect(Op.LOAD, arch.fp, Sum(arch.sp)),))
        if not registers.interrupted:
            path.has_called = True
            path.sources[decoder.RESULT_REGISTER] = Source.CALL_RESULT
        return path

    @property
    def sp(self) -> int | None:
        return self.values.get(self.memory.arch.sp)

    @property
    def fp(self) -> int | None:
        return self.values.get(self.memory.arch.fp)

    def fork(self, pc: int) -> Path:
        other = Path(self.memory, pc, dict(self.values))
        other.stores, other.sources, other.replaced = dict(self.stores), dict(self.sources), set(self.replaced)
        other.has_called, other.has_branched = self.has_called, self.has_branched
        return other

    def load(self, address: int | None) -> int | None:
        if address is None:
            return None
        if address in self.stores:
            return self.stores[address]
        try:
            return self.memory.word(address)
        except ReadError:
            return None  # a path that is never taken may follow any pointer

    def destination(self, instruction: Instruction) -> int | None:
        """Where a transfer that was just applied goes. Bit 0 stays, since it may choose an instruction set."""
        target = self.values.get(TEMP) if instruction.target is None else instruction.target
        return None if target is None else target & (self.memory.arch.code_pointer_mask | 1)

    def resumed_at(self, pc: int | None, sp: int | None, via: str) -> Registers | None:
        """The registers of a caller that this path returns to."""
        if pc is None or sp is None:
            return None
        arch = self.memory.arch
        saved = {number: self.values[number] for number in arch.callee_saved if number in self.values}
        return Registers.of_caller(arch, pc, sp, self.fp, via, saved)

    def tail_called(self, via: str) -> Registers | None:
        """The caller, given that this path now stands at a function's first instruction."""
        arch, sp = self.memory.arch, self.sp
        if arch.link is not None:
            return self.resumed_at(self.values.get(arch.link), sp, via)
        return self.resumed_at(self.load(sp), sp and sp + arch.word_size, via)

    def apply(self, effects: tuple[Effect, ...]) -> None:
        self.before.clear()
        for op, register, operand in effects:
            value = None if op is Op.CLOBBER else self._evaluate(operand)
            if op is Op.STORE:
                if value is not None:
                    self.stores[value] = self.values.get(register)
                continue
            old, source = self.values.get(register), None
            if op is Op.LOAD:
                self.before[register] = old
                value, source = self.load(value), None if operand.scaled is None else Source.TABLE
            elif op is Op.AND:
                value = None if old is None or value is None else old & value
            elif op is Op.SET and operand.base is not None:
                source = self.sources.get(operand.base)
                label = self.values.get(operand.base)
                if value is None and label is not None and abs(label - self.pc) < _NEAR_LABEL_BYTES:
                    value = label  # a computed jump into an unrolled loop, for which any one landing will do
            if op is not Op.SET or operand.base != register:
                self.replaced.add(register)
            self._assign(register, value, source)

    def _assign(self, register: int, value: int | None, source: Source | None) -> None:
        if value is None:
            self.values.pop(register, None)
        else:
            self.values[register] = value
        if source is None:
            self.sources.pop(register, None)
        else:
            self.sources[register] = source

    def _evaluate(self, operand: Sum) -> int | None:
        base = 0 if operand.base is None else self.values.get(operand.base)
        scaled = 0 if operand.scaled is None else self.values.get(operand.scaled)
        if base is None or scaled is None:
            return None
        return (base + scaled * operand.scale + operand.displacement) % (1 << 8 * self.memory.word_size)


class PathMemory(Memory):
    """The target's memory as a path would leave it. An unknown word reads as 0, which passes no check."""

    def __init__(self, path: Path) -> None:
        super().__init__(path.memory.arch, path.memory.read)
        self._path = path

    def read(self, address: int, size: int) -> bytes:
        data = bytearray(self._path.memory.read(address, size))
        for offset in range(0, size - self.word_size + 1, self.word_size):
            if address + offset in self._path.stores:
                self.layout("P").pack_into(data, offset, self._path.stores[address + offset] or 0)
        return bytes(data)


class Explorer:
    """Yields each reachable instruction once, with its path after the effects, nearest first.

    Branches are followed. A jump, call or return ends its path unless the reader says how it goes on.
    """

    def __init__(self, decoder: Decoder, start: Path, goal: int | None = None) -> None:
        self._decoder = decoder
        self._goal = goal
        self.arrived: Path | None = None  # the path that reached the goal, which ends the search
        self._waiting = deque([start])
        self._seen: set[int] = set()

    def __iter__(self) -> Iterator[tuple[Path, Instruction]]:
        while self._waiting and len(self._seen) < MAX_INSTRUCTIONS:
            path = self._waiting.popleft()
            while path.pc not in self._seen and len(self._seen) < MAX_INSTRUCTIONS:
                if path.pc == self._goal:
                    self.arrived = path
                    return
                self._seen.add(path.pc)
                try:
                    instruction = self._decoder.decode(path.memory, path.pc)
                except ReadError:
                    break
                if instruction.is_conditional:
                    path.has_branched = True
                    self._waiting.append(path.fork(path.pc + instruction.size))
                path.apply(instruction.effects)
                yield path, instruction
                if instruction.flow is Flow.BRANCH and instruction.target is not None:
                    path.has_branched = True
                    self._waiting += path.fork(path.pc + instruction.size), path.fork(instruction.target)
                if instruction.flow is not Flow.NEXT:
                    break
                path.pc += instruction.size

    def follow(self, path: Path, pc: int) -> None:
        self._waiting.append(path.fork(pc))

    def step_over(self, path: Path, call: Instruction) -> Path:
        """Gives the path after a call. The callee is taken to return, and to keep what the C ABI says it must."""
        arch = path.memory.arch
        after = path.fork(path.pc + call.size)
        kept = {*arch.callee_saved, arch.sp, arch.fp}
        after.values = {number: value for number, value in after.values.items() if number in kept}
        after.has_called = True
        after.sources = {self._decoder.RESULT_REGISTER: Source.CALL_RESULT}
        self._waiting.append(after)
        return after

    def step_into(self, path: Path, call: Instruction, callee: int) -> None:
        arch = path.memory.arch
        inside = path.fork(callee)
        back = Effect(Op.SET, TEMP if arch.link is None else arch.link, Sum(None, path.pc + call.size))
        push = Effect(Op.SET, arch.sp, Sum(arch.sp, -arch.word_size)), Effect(Op.STORE, TEMP, Sum(arch.sp))
        inside.apply((back, *push) if arch.link is None else (back,))
        self._waiting.append(inside)


def follows_call(decoder: Decoder, memory: Memory, address: int) -> bool:
    """Whether `address`, a code pointer, could be a return address."""
    for size in decoder.CALL_SIZES:
        try:
            instruction = decoder.decode(memory, address - size)
        except ReadError:
            continue
        if instruction.flow is Flow.CALL and instruction.size == size:
            return True
    return False
