"""What Thumb and Thumb-2 instructions do to the general registers. Targets in Thumb code are odd."""

from __future__ import annotations

from dbgplugin.arch.linux_arm import LR, PC, SP
from dbgplugin.model.memory import Memory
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

_ADD, _SUBTRACT, _MOVE, _COMPARE = Operation.ADD, Operation.SUBTRACT, Operation.MOVE, Operation.COMPARE
_OPERATIONS = {0: Operation.AND, 1: Operation.CLEAR, 2: Operation.OR, 8: _ADD, 13: _SUBTRACT}
_BY_REGISTER = (Op.STORE, None, None, Op.CLOBBER, Op.LOAD, Op.CLOBBER, Op.CLOBBER, Op.CLOBBER)


def decode(memory: Memory, address: int) -> Instruction:
    """Decodes one instruction. An IT and those that it makes conditional count as one."""
    half = memory.u16(address)
    if half >> 8 != 0xBF or not half & 15:
        return _single(memory, address)
    block = Instruction(2)
    for _ in range(5 - (half & -half).bit_length()):
        last = conditional(_single(memory, address + block.size))
        block = last._replace(size=block.size + last.size, effects=block.effects + last.effects)
    return block


def _single(memory: Memory, address: int) -> Instruction:
    half, pc = memory.u16(address), address + 4
    if half >= 0xE800:
        word = half << 16 | memory.u16(address + 2)
        return _long_branch(word, pc) if word & 0xF8008000 == 0xF0008000 else finished(4, _long(word, pc))
    if half >> 11 == 0x1C:
        return Instruction(2, (), Flow.JUMP, pc + 2 * signed(half, 11) + 1)
    if 0xD000 <= half < 0xDE00:
        return Instruction(2, (), Flow.BRANCH, pc + 2 * signed(half, 8) + 1)
    if half & 0xF500 == 0xB100:  # cbz and cbnz
        return Instruction(2, (), Flow.BRANCH, pc + (half >> 3 & 0x40 | half >> 2 & 0x3E) + 1)
    if half >> 7 == 0x8F:
        return Instruction(2, (Effect(Op.SET, TEMP, Sum(half >> 3 & 15)),), Flow.CALL)
    return finished(2, _short(half, pc))


def _short(half: int, pc: int) -> Effects:
    group, low, middle, third, top = half >> 11, half & 7, half >> 3 & 7, half >> 6 & 7, half >> 8 & 7
    byte, five = half & 0xFF, half >> 6 & 31
    if group < 3:
        return operate(_MOVE, low, 0, shifted(middle, group, five, pc), pc)
    if group == 3:
        second = constant(third) if half & 0x400 else Sum(None, 0, third)
        return operate(_SUBTRACT if half & 0x200 else _ADD, low, middle, second, pc)
    if group < 8:
        return operate((_MOVE, _COMPARE, _ADD, _SUBTRACT)[group - 4], top, top, constant(byte), pc)
    if group == 8 and half & 0x400:
        operation, result = (_ADD, _COMPARE, _MOVE, _MOVE)[top & 3], PC if top == 7 else half >> 4 & 8 | low
        return operate(operation, result, result, shifted(half >> 3 & 15, 0, 0, pc), pc)
    if group == 8:
        return () if half >> 6 & 15 in (8, 10, 11) else clobbers(low)
    if group == 9:
        return (Effect(Op.LOAD, top, constant((pc & ~3) + 4 * byte)),)
    if group < 12:
        return transfer(_BY_REGISTER[half >> 9 & 7], [low], middle, Sum(middle, 0, third), True, False)
    if group < 14:
        return (Effect(Op.LOAD if group & 1 else Op.STORE, low, Sum(middle, 4 * five)),)
    if group < 18:
        return clobbers(low) if group & 1 else ()
    if group < 20:
        return (Effect(Op.LOAD if group & 1 else Op.STORE, top, Sum(SP, 4 * byte)),)
    if group < 22:
        return operate(_ADD, top, SP if group & 1 else PC, constant(4 * byte), pc & ~3)
    if group < 24:
        return _short_miscellaneous(half)
    if group < 26:
        return transfer_many(group & 1, byte, top, True, False, True)
    return clobbers(0) if half >> 8 == 0xDF else UNDEFINED


def _short_miscellaneous(half: int) -> Effects:
    kind, is_pop = half >> 8 & 15, half >> 11 & 1
    if kind == 0:
        return (Effect(Op.SET, SP, Sum(SP, (half & 0x7F) * (-4 if half & 0x80 else 4))),)
    if kind & 6 == 4:
        mask = half & 0xFF | (kind & 1) << (PC if is_pop else LR)
        return transfer_many(is_pop, mask, SP, is_pop, not is_pop, True)
    return UNDEFINED if kind == 14 else clobbers(half & 7) if kind in (2, 10) else ()


def _long_branch(word: int, pc: int) -> Instruction:
    sign, first, second, low = word >> 26 & 1, word >> 13 & 1, word >> 11 & 1, (word & 0x7FF) << 1
    if word & 0x5000:
        high = sign << 2 | (first == sign) << 1 | (second == sign)
        distance = signed(high << 22 | word >> 4 & 0x3FF000 | low, 25)
        target = pc + distance + 1 if word & 0x1000 else (pc & ~3) + distance
        return Instruction(4, (), Flow.CALL if word & 0x4000 else Flow.JUMP, target)
    if word >> 23 & 7 != 7:
        distance = signed(sign << 20 | second << 19 | first << 18 | word >> 4 & 0x3F000 | low, 21)
        return Instruction(4, (), Flow.BRANCH, pc + distance + 1)
    return finished(4, UNDEFINED if sign else clobbers(word >> 8 & 15) if word >> 21 & 3 == 3 else ())


def _long(word: int, pc: int) -> Effects:
    base, first, result, is_load = word >> 16 & 15, word >> 12 & 15, word >> 8 & 15, word >> 20 & 1
    if word >> 26 & 3 == 3:
        return coprocessor(word)
    if word >> 25 == 0x74:
        if word >> 22 & 1:
            return _pair_or_exclusive(word, pc)
        return transfer_many(is_load, word & 0xFFFF, base, word >> 23 & 1, word >> 24 & 1, word >> 21 & 1)
    if word >> 25 == 0x75:
        return _arithmetic(word, shifted(word & 15, word >> 4 & 3, word >> 10 & 28 | word >> 6 & 3, pc), pc)
    if word >> 27 == 0x1E:
        return _with_immediate(word, pc)
    if word >> 25 == 0x7C:
        return vector_transfer(word) if word >> 24 & 1 and not is_load else _single_transfer(word, pc)
    is_long = word >> 23 & 3 == 3 and first != PC  # of the multiplies
    return clobbers(first, result) if is_long else clobbers(result)


def _arithmetic(word: int, second: Sum | None, pc: int) -> Effects:
    code, first, result = word >> 21 & 15, word >> 16 & 15, word >> 8 & 15
    operation = _OPERATIONS.get(code, Operation.OTHER)
    if first == PC and code in (2, 3):
        operation = _MOVE if code == 2 else Operation.MOVE_NOT
    return operate(_COMPARE if result == PC else operation, result, first, second, pc)


def _with_immediate(word: int, pc: int) -> Effects:
    twelve, first, result = word >> 15 & 0x800 | word >> 4 & 0x700 | word & 0xFF, word >> 16 & 15, word >> 8 & 15
    if not word >> 25 & 1:
        rotated = (0x80 | twelve & 0x7F) * 0x100000001 >> (twelve >> 7) & 0xFFFFFFFF
        value = rotated if twelve >> 10 else (twelve & 0xFF) * (1, 0x10001, 0x1000100, 0x1010101)[twelve >> 8]
        return _arithmetic(word, constant(value), pc)
    code = word >> 20 & 31
    if code in (4, 12):
        return move_half(result, first << 12 | twelve, code == 12)
    return operate({0: _ADD, 10: _SUBTRACT}.get(code, Operation.OTHER), result, first, constant(twelve), pc & ~3)


def _pair_or_exclusive(word: int, pc: int) -> Effects:
    base, first, second, is_load = word >> 16 & 15, word >> 12 & 15, word >> 8 & 15, word >> 20 & 1
    is_before, is_up, updates = word >> 24 & 1, word >> 23 & 1, word >> 21 & 1
    if is_before or updates:
        moved = plus(base, constant(4 * (word & 0xFF)), 1 if is_up else -1, pc & ~3)
        return transfer(Op.LOAD if is_load else Op.STORE, [first, second], base, moved, is_before, updates)
    if is_load and is_up and not word & 0xE0:  # tbb and tbh
        return clobbers(PC)
    return clobbers(*({first, second} if is_load else {word & 15 if is_up else second}) - {PC})


def _single_transfer(word: int, pc: int) -> Effects:
    base, register, is_load, is_word = word >> 16 & 15, word >> 12 & 15, word >> 20 & 1, word >> 21 & 3 == 2
    if register == PC and not is_word:  # a hint to preload
        return ()
    op = ((None, Op.CLOBBER), (Op.STORE, Op.LOAD))[is_word][is_load]
    if base == PC or word >> 23 & 1:
        moved = plus(base, constant(word & 0xFFF), 1 if word >> 23 & 1 else -1, pc & ~3)
        return transfer(op, [register], base, moved, True, False)
    if word & 0x800:
        moved = Sum(base, (word & 0xFF) * (1 if word & 0x200 else -1))
        return transfer(op, [register], base, moved, word & 0x400, word & 0x100)
    return transfer(op, [register], base, Sum(base, 0, word & 15, 1 << (word >> 4 & 3)), True, False)
