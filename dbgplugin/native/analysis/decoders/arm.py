"""What 32-bit ARM instructions do to the general registers. An odd pc is that of Thumb code.

Word moves, loads, stores and pointer arithmetic are followed exactly. Any other write to a register makes it unknown.
"""

from __future__ import annotations

from dbgplugin.arch.linux_arm import FP, PC, SP
from dbgplugin.model.memory import Memory
from dbgplugin.native.analysis.decoders import thumb
from dbgplugin.native.analysis.decoders.arm_operations import (
    UNDEFINED,
    Effects,
    Operation,
    conditional,
    constant,
    coprocessor,
    finished,
    move_half,
    operate,
    plus,
    shifted,
    transfer,
    transfer_many,
    vector_transfer,
)
from dbgplugin.native.analysis.instruction import TEMP, Effect, Flow, Instruction, Op, Sum, clobbers, signed

RESULT_REGISTER = 0
CALL_SIZES: tuple[int, ...] = (4, 2)
CALL_ALIGNMENT = 4  # a compiler keeps it at 8, except for a callee that it knows

_SIZE = 4
_ALWAYS, _UNCONDITIONAL = 14, 15
_OPERATIONS = {
    0: Operation.AND,
    2: Operation.SUBTRACT,
    4: Operation.ADD,
    12: Operation.OR,
    13: Operation.MOVE,
    14: Operation.CLEAR,
    15: Operation.MOVE_NOT,
    **dict.fromkeys(range(8, 12), Operation.COMPARE),
}


def decode(memory: Memory, pc: int) -> Instruction:
    if pc & 1:
        return thumb.decode(memory, pc - 1)
    word = memory.u32(pc)
    if pc % _SIZE or not word:  # zero is a valid instruction, but is only ever padding
        return Instruction(_SIZE, flow=Flow.HALT)
    instruction = _as_if_taken(word, pc)
    if word >> 28 >= _ALWAYS:
        return instruction
    if instruction.effects == (Effect(Op.SET, SP, Sum(FP)),):
        return Instruction(_SIZE)  # the JVM's, after a call of a method handle, around which it keeps the two equal
    if instruction.flow is Flow.NEXT and any(register == SP for _, register, _ in instruction.effects):
        following = memory.u32(pc + _SIZE)
        _, effects, flow, target, _ = _as_if_taken(following, pc + _SIZE)
        if following >> 28 == word >> 28 and flow in (Flow.JUMP, Flow.RETURN):  # a way out, which counts as one
            return Instruction(2 * _SIZE, instruction.effects + effects, flow, target, is_conditional=True)
    return conditional(instruction)


def _as_if_taken(word: int, pc: int) -> Instruction:
    ahead = pc + 8
    if word >> 28 == _UNCONDITIONAL:
        if word >> 25 & 7 == 5:
            return Instruction(_SIZE, (), Flow.CALL, ahead + 4 * signed(word, 24) + (word >> 23 & 2) + 1)
        if word >> 26 & 3 == 3:
            return Instruction(_SIZE, coprocessor(word))
        return Instruction(_SIZE, vector_transfer(word) if word & 0x0F100000 == 0x04000000 else ())
    if word >> 25 & 7 == 5:
        return Instruction(_SIZE, (), Flow.CALL if word >> 24 & 1 else Flow.JUMP, ahead + 4 * signed(word, 24))
    if word & 0x0FFFFFF0 == 0x012FFF30:
        return Instruction(_SIZE, (Effect(Op.SET, TEMP, Sum(word & 15)),), Flow.CALL)
    return finished(_SIZE, _effects(word, ahead))


def _effects(word: int, pc: int) -> Effects:
    group, high, low = word >> 25 & 7, word >> 16 & 15, word >> 12 & 15
    is_before, is_up, is_load = word >> 24 & 1, word >> 23 & 1, word >> 20 & 1
    register = shifted(word & 15, word >> 5 & 3, word >> 7 & 31, pc)
    if group == 0 and word & 0x90 == 0x90:
        return _odd_transfer(word, pc) if word & 0x60 else _multiply_or_exclusive(word)
    if group < 2 and word & 0x01900000 == 0x01000000:
        return _miscellaneous(word, pc)
    if group < 2:
        rotation = word >> 7 & 30
        immediate = constant((word & 0xFF) * 0x100000001 >> rotation & 0xFFFFFFFF)
        second = immediate if group else None if word & 0x10 else register
        return operate(_OPERATIONS.get(word >> 21 & 15, Operation.OTHER), low, high, second, pc)
    if group == 3 and word & 0x10:
        return _media(word)
    if group < 4:
        offset = register if group == 3 else constant(word & 0xFFF)
        op = ((Op.STORE, Op.LOAD), (None, Op.CLOBBER))[word >> 22 & 1][is_load]
        moved = offset and plus(high, offset, 1 if is_up else -1, pc)
        return transfer(op, [low], high, moved, is_before, not is_before or word >> 21 & 1)
    if group == 4:
        return transfer_many(is_load, word & 0xFFFF, high, is_up, is_before, word >> 21 & 1)
    return clobbers(RESULT_REGISTER) if word >> 24 & 15 == 15 else coprocessor(word)


def _odd_transfer(word: int, pc: int) -> Effects:
    """Decodes a load or store of a halfword, a signed byte or two words."""
    base, first, is_before, is_load = word >> 16 & 15, word >> 12 & 15, word >> 24 & 1, word >> 20 & 1
    offset = constant(word >> 4 & 0xF0 | word & 15) if word >> 22 & 1 else Sum(None, 0, word & 15)
    op, registers = Op.CLOBBER if is_load else None, [first]
    if not is_load and word & 0x40:
        op, registers = Op.STORE if word & 0x20 else Op.LOAD, [first, first | 1]
    moved = plus(base, offset, 1 if word >> 23 & 1 else -1, pc)
    return transfer(op, registers, base, moved, is_before, not is_before or word >> 21 & 1)


def _multiply_or_exclusive(word: int) -> Effects:
    high, low, kind = word >> 16 & 15, word >> 12 & 15, word >> 20 & 31
    if kind < 16:
        return clobbers(high, low) if kind >= 8 or kind == 4 else clobbers(high)
    return () if low == PC else clobbers(low, low | 1) if kind == 0b11011 else clobbers(low)


def _miscellaneous(word: int, pc: int) -> Effects:
    high, low, kind = word >> 16 & 15, word >> 12 & 15, word >> 21 & 3
    if word >> 25 & 1:
        return () if kind & 1 else move_half(low, word >> 4 & 0xF000 | word & 0xFFF, kind)
    if word & 0x80:  # multiplies of halfwords
        return clobbers(high, low) if kind == 2 else clobbers(high)
    if word & 0x0FFFFFF0 == 0x012FFF10:
        return operate(Operation.MOVE, PC, 0, shifted(word & 15, 0, 0, pc), pc)
    return UNDEFINED if word & 0x70 == 0x70 else () if low == PC else clobbers(low)


def _media(word: int) -> Effects:
    high, low, kind = word >> 16 & 15, word >> 12 & 15, word >> 20 & 31
    if kind == 31 and word & 0xE0 == 0xE0:
        return UNDEFINED
    return clobbers(high, low) if kind == 20 else clobbers(high) if 16 <= kind <= 24 else clobbers(low)
