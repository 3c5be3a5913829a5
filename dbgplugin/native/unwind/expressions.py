"""The stack machine behind DWARF expressions, as far as call frame information may use it."""

from __future__ import annotations

import operator
from collections.abc import Callable

from dbgplugin.formats.dwarf.cursor import Cursor
from dbgplugin.model.errors import CorruptError, UnwindError
from dbgplugin.model.memory import Memory

MAX_EXPRESSION_STEPS = 1000
_LIT0, _REG0, _BREG0 = 0x30, 0x50, 0x70
_DEREF, _CONST1U, _CONST8S, _CONSTU, _CONSTS = 0x06, 0x08, 0x0F, 0x10, 0x11
_DUP, _DROP, _OVER, _PICK, _SWAP, _ROT = range(0x12, 0x18)
_PLUS_UCONST, _BRA, _SKIP, _REGX, _BREGX, _DEREF_SIZE, _NOP = 0x23, 0x28, 0x2F, 0x90, 0x92, 0x94, 0x96


def _divide(left: int, right: int) -> int:
    quotient = abs(left) // abs(right)
    return quotient if (left < 0) == (right < 0) else -quotient


_UNARY: dict[int, Callable[[int], int]] = {0x19: abs, 0x1F: operator.neg, 0x20: operator.invert}
_ON_UNSIGNED: dict[int, Callable[[int, int], int]] = {
    0x1A: operator.and_,
    0x1C: operator.sub,
    0x1D: operator.mod,
    0x1E: operator.mul,
    0x21: operator.or_,
    0x22: operator.add,
    0x24: lambda left, right: left << min(right, 64),
    0x25: lambda left, right: left >> min(right, 64),
    0x27: operator.xor,
}
_ON_SIGNED: dict[int, Callable[[int, int], int]] = {
    0x1B: _divide,
    0x26: lambda left, right: left >> (right if 0 <= right < 64 else 64),
    0x29: operator.eq,
    0x2A: operator.ge,
    0x2B: operator.gt,
    0x2C: operator.le,
    0x2D: operator.lt,
    0x2E: operator.ne,
}


def evaluate(code: bytes, memory: Memory, register: Callable[[int], int], *initial: int) -> int:
    """Evaluates an expression. `register` gives a register's value, or raises an UnwindError if it is unknown."""
    machine = _Machine(code, memory, register, list(initial))
    try:
        for _ in range(MAX_EXPRESSION_STEPS):
            if machine.cursor.done:
                return machine.stack[-1]
            machine.step()
    except (IndexError, ZeroDivisionError):
        raise CorruptError("a DWARF expression makes no sense") from None
    raise CorruptError(f"a DWARF expression takes more than {MAX_EXPRESSION_STEPS} steps")


class _Machine:
    def __init__(self, code: bytes, memory: Memory, register: Callable[[int], int], stack: list[int]) -> None:
        self.cursor = Cursor(code, memory.arch.byte_order, memory.word_size)
        self.stack = stack
        self._memory = memory
        self._register = register
        self._sign = 1 << 8 * memory.word_size - 1

    def step(self) -> None:
        opcode, stack = self.cursor.byte(), self.stack
        if opcode == _DROP:
            stack.pop()
        elif opcode == _SWAP:
            stack[-1], stack[-2] = stack[-2], stack[-1]
        elif opcode == _ROT:
            stack[-1], stack[-2], stack[-3] = stack[-2], stack[-3], stack[-1]
        elif opcode in (_SKIP, _BRA):
            distance = self.cursor.signed(2)
            if opcode == _SKIP or stack.pop():
                self.cursor.at += distance
            if not 0 <= self.cursor.at <= len(self.cursor.data):
                raise CorruptError("a DWARF expression jumps out of itself")
        elif opcode != _NOP:
            stack.append(self._result(opcode) & 2 * self._sign - 1)

    def _result(self, opcode: int) -> int:
        cursor, stack = self.cursor, self.stack
        if _LIT0 <= opcode < _REG0:
            return opcode - _LIT0
        if _REG0 <= opcode < _BREG0 or opcode == _REGX:
            return self._register(cursor.uleb() if opcode == _REGX else opcode - _REG0)
        if _BREG0 <= opcode < _REGX or opcode == _BREGX:
            return self._register(cursor.uleb() if opcode == _BREGX else opcode - _BREG0) + cursor.sleb()
        if _CONST1U <= opcode <= _CONST8S:
            return (cursor.signed if opcode & 1 else cursor.unsigned)(1 << (opcode - _CONST1U) // 2)
        if opcode in (_CONSTU, _CONSTS):
            return cursor.uleb() if opcode == _CONSTU else cursor.sleb()
        if opcode in (_DUP, _OVER, _PICK):
            return stack[-1 - (cursor.byte() if opcode == _PICK else opcode == _OVER)]
        if opcode in (_DEREF, _DEREF_SIZE):
            size = cursor.word_size if opcode == _DEREF else cursor.byte()
            return int.from_bytes(self._memory.read(stack.pop(), size), cursor.order)
        if opcode == _PLUS_UCONST:
            return stack.pop() + cursor.uleb()
        if opcode in _UNARY:
            return _UNARY[opcode](self._pop_signed())
        if opcode in _ON_UNSIGNED:
            right = stack.pop()
            return _ON_UNSIGNED[opcode](stack.pop(), right)
        if opcode in _ON_SIGNED:
            right = self._pop_signed()
            return _ON_SIGNED[opcode](self._pop_signed(), right)
        raise UnwindError(f"the DWARF operation {opcode:#x} is not supported in unwind tables")

    def _pop_signed(self) -> int:
        return (self.stack.pop() ^ self._sign) - self._sign
