"""What AArch64 instructions do to the general registers.

Loads, word stores and pointer arithmetic are followed exactly. Any other write to a register makes it unknown.
Signing or checking a return address leaves it as it is, since whoever uses one clears its signature.
"""

from __future__ import annotations

from dbgplugin.model.memory import Memory
from dbgplugin.native.analysis.instruction import TEMP, Effect, Flow, Instruction, Op, Sum, low_bits, signed

RESULT_REGISTER = 0
CALL_SIZES: tuple[int, ...] = (4,)
CALL_ALIGNMENT = 16

_Effects = tuple[Effect, ...]
_SIZE = 4
_LR = 30
_ZERO = 31  # or sp, depending on the instruction
_SYSTEM_CALL = 0xD4000001
_WHOLE_VECTORS = {0: 4, 2: 4, 4: 3, 6: 3, 7: 1, 8: 2, 10: 2}  # how many ld1 to ld4 move, by opcode
# SVE instructions whose result is in a general register, as (mask, value).
_SVE_TO_GENERAL = (
    (0xFF20E000, 0x0420E000),  # cntb, incb, sqincb and their kin
    (0xFFFFF000, 0x04BF5000),  # rdvl
    (0xFF2EE000, 0x0520A000),  # lasta, lastb, clasta, clastb
    (0xFF3FC000, 0x25208000),  # cntp
    (0xFF38F800, 0x25288800),  # incp and its kin
)


def decode(memory: Memory, pc: int) -> Instruction:
    word = memory.u32(pc)
    group = word >> 25 & 0xF
    if pc % _SIZE or group in (1, 3) or (group == 0 and not word >> 31):
        return Instruction(_SIZE, flow=Flow.HALT)
    if group >> 1 == 0b101:
        return _control(word, pc)
    if group >> 1 == 0b100:
        return Instruction(_SIZE, _with_immediate(word, pc))
    if group & 0b101 == 0b100:
        return Instruction(_SIZE, _memory(word, pc))
    return Instruction(_SIZE, _with_registers(word) if group & 7 == 0b101 else _from_vector(word))


def _clobber(*registers: int) -> _Effects:
    return tuple(Effect(Op.CLOBBER, register) for register in registers if register != _ZERO)


def _or_zero(register: int) -> int | None:
    return None if register == _ZERO else register


def _result(word: int, value: Sum, may_be_sp: bool = False) -> _Effects:
    """Sets the destination to a value, at the instruction's width."""
    register = word & 31
    if register == _ZERO and not may_be_sp:
        return ()
    return Effect(Op.SET, register, value), *(() if word >> 31 else low_bits(register, 32))


def _extended(register: int, option: int) -> _Effects:
    """Sets TEMP to the register's low 8, 16, 32 or 64 bits."""
    return Effect(Op.SET, TEMP, Sum(_or_zero(register))), *low_bits(TEMP, 8 << (option & 3), bool(option & 4))


def _control(word: int, pc: int) -> Instruction:
    if word & 0x7C000000 == 0x14000000:
        return Instruction(_SIZE, (), Flow.CALL if word >> 31 else Flow.JUMP, pc + 4 * signed(word, 26))
    if word & 0xFF00000E == 0x5400000E:  # b.al
        return Instruction(_SIZE, (), Flow.JUMP, pc + 4 * signed(word >> 5, 19))
    if word >> 24 == 0x54 or word & 0x7E000000 == 0x34000000:  # b.cond; cbz
        return Instruction(_SIZE, (), Flow.BRANCH, pc + 4 * signed(word >> 5, 19))
    if word & 0x7E000000 == 0x36000000:  # tbz
        return Instruction(_SIZE, (), Flow.BRANCH, pc + 4 * signed(word >> 5, 14))
    if word & 0xFE800000 == 0xD6000000 and (kind := word >> 21 & 3) < 3:
        flow = (Flow.JUMP, Flow.CALL, Flow.RETURN)[kind]
        register = _LR if flow is Flow.RETURN and word & 0x800 else word >> 5 & 31  # retaa names none
        return Instruction(_SIZE, (Effect(Op.SET, TEMP, Sum(_or_zero(register))),), flow)
    if word >> 22 == 0x354:  # hints, barriers and system registers
        return Instruction(_SIZE, _clobber(word & 31) if word >> 21 & 1 else ())
    if word & 0xFFE0001F == _SYSTEM_CALL:
        return Instruction(_SIZE, _clobber(RESULT_REGISTER))
    return Instruction(_SIZE, flow=Flow.HALT)


def _with_immediate(word: int, pc: int) -> _Effects:
    kind, operation, destination, source = word >> 23 & 7, word >> 29 & 3, word & 31, word >> 5 & 31
    if kind < 2:  # adr and adrp
        offset = signed(word >> 5, 19) << 2 | operation
        return _result(word | 1 << 31, Sum(None, (pc & -4096) + (offset << 12) if word >> 31 else pc + offset))
    if kind == 2:  # add and sub
        amount = (word >> 10 & 0xFFF) << 12 * (word >> 22 & 1)
        return _result(word, Sum(source, -amount if operation & 2 else amount), may_be_sp=not operation & 1)
    if kind == 4 and (destination != _ZERO or operation != 3):
        if operation in (0, 3):
            copy = Effect(Op.SET, destination, Sum(_or_zero(source)))
            return copy, Effect(Op.AND, destination, Sum(None, _bit_pattern(word)))
        if source == _ZERO:
            return _result(word, Sum(None, _bit_pattern(word)), may_be_sp=True)
        return (Effect(Op.CLOBBER, destination),)
    if kind == 5 and destination != _ZERO:  # movn, movz and movk
        shift = 16 * (word >> 21 & 3)
        part = (word >> 5 & 0xFFFF) << shift
        if operation == 3:
            return Effect(Op.AND, destination, Sum(None, ~(0xFFFF << shift))), *_result(word, Sum(destination, part))
        return _result(word, Sum(None, part if operation else ~part))
    if kind == 6 and operation != 1 and destination != _ZERO:
        # A field that starts at bit 0 is extended and moved left: lsl, sxtw, ubfiz and their kin.
        rotation, top = word >> 16 & 63, word >> 10 & 63
        if rotation == 0 or rotation > top:
            field = Effect(Op.SET, TEMP, Sum(_or_zero(source))), *low_bits(TEMP, top + 1, operation == 0)
            return *field, *_result(word, Sum(None, 0, TEMP, 1 << -rotation % (64 if word >> 31 else 32)))
    return _clobber(destination)


def _bit_pattern(word: int) -> int:
    """Decodes a logical immediate: a run of ones, rotated within an element that is repeated."""
    rotation, ones = word >> 16 & 63, word >> 10 & 63
    width = 1 << max(((word >> 22 & 1) << 6 | ~ones & 63).bit_length() - 1, 1)
    run, rotation, element_mask = (2 << ones % width) - 1, rotation % width, (1 << width) - 1
    element = (run >> rotation | run << width - rotation) & element_mask
    return element * (((1 << (64 if word >> 31 else 32)) - 1) // element_mask)


def _with_registers(word: int) -> _Effects:
    kind, operation, first, second = word >> 24 & 0x1F, word >> 29 & 3, word >> 5 & 31, word >> 16 & 31
    shift, sign = word >> 10 & 63, -1 if operation & 2 else 1
    if kind == 0x0B and word >> 21 & 1:  # add and sub, extended
        total = _result(word, Sum(first, 0, TEMP, sign << (shift & 7)), may_be_sp=not operation & 1)
        return total and (*_extended(second, word >> 13 & 7), *total)
    if kind == 0x0B and not word >> 22 & 3:  # the same, shifted left
        return _result(word, Sum(_or_zero(first), 0, _or_zero(second), sign << shift))
    if word & 0x7FE0FFE0 == 0x2A0003E0:  # mov
        return _result(word, Sum(_or_zero(second)))
    if word & 0x1FE00000 == 0x1A400000 or word >> 16 == 0xDAC1:  # ccmp; pacia, autia and xpaci
        return ()
    return _clobber(word & 31)


def _from_vector(word: int) -> _Effects:
    if word & 0xFFA0F000 == 0x04205000:  # addvl and addpl, whose step depends on the CPU
        return (Effect(Op.CLOBBER, word & 31),)
    is_conversion = word & 0x5F000000 == 0x1E000000 and (not word >> 21 & 1 or not word >> 10 & 63)
    to_general = is_conversion and word >> 16 & 7 not in (2, 3, 7)
    is_element_move = word & 0xBFE0EC00 == 0x0E002C00  # smov and umov
    if to_general or is_element_move or any(word & mask == value for mask, value in _SVE_TO_GENERAL):
        return _clobber(word & 31)
    return ()


def _memory(word: int, pc: int) -> _Effects:
    kind, is_vector, size = word >> 28 & 3, word >> 26 & 1, word >> 30
    register, base = word & 31, word >> 5 & 31
    if kind == 3:
        return _single(word)
    if kind == 2:
        return _pair(word)
    if word & 0x3B200C00 == 0x19000400:  # copying and setting memory
        return _clobber(register, base, word >> 16 & 31)
    if is_vector:  # ld1 and its kin may move their base on
        return (Effect(Op.SET, base, _past_structures(word)),) if kind == 0 and word >> 23 & 1 else ()
    if kind == 0:
        return _exclusive(word)
    if word >> 24 & 1:  # ldapur and stlur
        return _transfer(register, Sum(base, signed(word >> 12, 9)), size, word >> 22 & 3)
    literal = Sum(None, pc + 4 * signed(word >> 5, 19))
    return () if size == 3 else _transfer(register, literal, 3 if size == 1 else 2, 2 if size == 2 else 1)


def _past_structures(word: int) -> Sum:
    """The base after a transfer of vector structures, which is how the JVM saves vector registers at sp."""
    base, step, operation = word >> 5 & 31, word >> 16 & 31, word >> 12 & 15
    if step != _ZERO:
        return Sum(base, 0, step)
    if not word >> 24 & 1:
        return Sum(base, _WHOLE_VECTORS.get(operation, 0) * (16 if word >> 30 & 1 else 8))
    size, count = word >> 10 & 3, (operation & 2 | word >> 21 & 1) + 1
    return Sum(base, count << (0, 1, 2 + (size & 1), size)[operation >> 2])


def _transfer(register: int, address: Sum, size: int, operation: int) -> _Effects:
    """Decodes a load or store. `operation` is 0 to store, 1 to load, 2 or 3 to load signed as 64 or 32 bits."""
    if operation == 0:
        if size < 3:
            return ()
        if register == _ZERO:
            return () if address.scaled == TEMP else (Effect(Op.SET, TEMP), Effect(Op.STORE, TEMP, address))
        return (Effect(Op.STORE, register, address),)
    if register == _ZERO or (size == 3 and operation > 1):  # a safepoint poll; a prefetch
        return ()
    narrowed = low_bits(register, 8 << size, operation > 1)
    return Effect(Op.LOAD, register, address), *narrowed, *(low_bits(register, 32) if operation == 3 else ())


def _indexed(base: int, offset: int, mode: int) -> tuple[int, _Effects]:
    """The offset that is accessed, and what becomes of the base: mode 1 moves it afterwards, mode 3 before."""
    return 0 if mode == 1 else offset, (Effect(Op.SET, base, Sum(base, offset)),) if mode & 1 else ()


def _single(word: int) -> _Effects:
    size, operation, mode, register, base = word >> 30, word >> 22 & 3, word >> 10 & 3, word & 31, word >> 5 & 31
    before: _Effects = ()
    after: _Effects = ()
    if word >> 24 & 1:
        address = Sum(base, (word >> 10 & 0xFFF) << size)
    elif not word >> 21 & 1:
        offset, after = _indexed(base, signed(word >> 12, 9), mode)
        address = Sum(base, offset)
    elif mode == 2:
        before = _extended(word >> 16 & 31, word >> 13 & 7)
        address = Sum(base, 0, TEMP, 1 << size * (word >> 12 & 1))
    else:  # atomic operations; ldraa
        return _clobber(register, base if mode == 3 else _ZERO)
    return after if word >> 26 & 1 else (*before, *_transfer(register, address, size, operation), *after)


def _pair(word: int) -> _Effects:
    width, is_load, is_vector, base = word >> 30, word >> 22 & 1, word >> 26 & 1, word >> 5 & 31
    size = 2 + (width if is_vector else width >> 1)
    offset, after = _indexed(base, signed(word >> 15, 7) << size, word >> 23 & 3)
    if is_vector:
        return after
    operation = 2 if is_load and width == 1 else is_load
    first = _transfer(word & 31, Sum(base, offset), size, operation)
    second = _transfer(word >> 10 & 31, Sum(base, offset + (1 << size)), size, operation)
    return (*second, *first, *after) if word & 31 == base else (*first, *second, *after)


def _exclusive(word: int) -> _Effects:
    is_ordered, is_load, is_pair, status = word >> 23 & 1, word >> 22 & 1, word >> 21 & 1, word >> 16 & 31
    if is_pair and (is_ordered or not word >> 31):  # cas and casp
        return _clobber(status, _ZERO if is_ordered else status | 1)
    if is_ordered:  # ldar and stlr
        return _transfer(word & 31, Sum(word >> 5 & 31), word >> 30, is_load)
    return _clobber(word & 31, word >> 10 & 31 if is_pair else _ZERO) if is_load else _clobber(status)
