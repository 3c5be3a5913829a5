"""What 64-bit POWER instructions do to the general, link and count registers.

Loads, word stores and pointer arithmetic are followed exactly. Any other write to a register makes it unknown.
"""

from __future__ import annotations

from dbgplugin.model.memory import Memory
from dbgplugin.native.analysis.instruction import TEMP, Effect, Flow, Instruction, Op, Sum, clobbers, low_bits, signed

RESULT_REGISTER = 3
CALL_SIZES: tuple[int, ...] = (4,)
CALL_ALIGNMENT = 16

_Effects = tuple[Effect, ...]
_SIZE = 4
_SP, _LR, _CTR, _BACK_CHAIN = 1, 65, 66, 68
_SPECIAL = {8 << 5: _LR, 9 << 5: _CTR}  # as mfspr and mtspr name them
_ALWAYS = 0b10100
_PREFIX, _ADDI = 1, 14

# By primary opcode. An odd one also moves its base.
_NARROW_LOADS = {32: (32, False), 34: (8, False), 40: (16, False), 42: (16, True)}
_OTHER_TRANSFERS = (36, 38, 44, 48, 50, 52, 54)
_WRITES_RT = (7, 8, 12, 13, 46, 56)
_WRITES_RA = (20, 21, 23, 26, 27)
# By the extended opcode of primary opcode 31.
_ARITHMETIC = (8, 9, 10, 11, 40, 73, 75, 104, 136, 138, 200, 202, 232, 233, 234, 235, 266, 393, 395, 425, 427)
_DIVISIONS = (457, 459, 489, 491)
_X_UPDATING_LOADS = (53, 55, 119, 311, 373, 375)
_X_WRITES_RT = frozenset(
    {code | overflow for code in (*_ARITHMETIC, *_DIVISIONS) for overflow in (0, 512)}
    | {*range(15, 1024, 32), 19, 128, 265, 267, 339, 371, 384, 416, 448, 480, 755, 777, 779}  # isel, mfcr, modulo...
    | {20, 23, 52, 84, 87, 116, 276, 279, 341, 343, 532, 534, 790, *_X_UPDATING_LOADS}
)
_X_WRITES_RA = frozenset(
    {28, 60, 124, 284, 316, 412, 444, 476, 24, 27, 536, 539, 792, 794, 824, 826, 827, 890, 891}  # logic and shifts
    | {922, 954, 986, 26, 58, 538, 570, 122, 378, 506, 154, 186, 508, 252, 59, 571, 155, 187, 219, 156, 188, 220}
    | {51, 115, 307}  # from vector registers
    | {183, 247, 439, 567, 631, 695, 759, *_X_UPDATING_LOADS}
)
_VECTOR_WRITES_RT = (1549, 1613, 1677, 1805, 1869, 1933)  # vextublx and its kin


def decode(memory: Memory, pc: int) -> Instruction:
    word = memory.u32(pc)
    opcode = word >> 26
    is_trap = (opcode in (2, 3) or word & 0xFC00077E == 0x7C000008) and word >> 21 & 31 == 31
    if pc % _SIZE or opcode == 0 or is_trap:
        return Instruction(_SIZE, flow=Flow.HALT)
    if opcode in (16, 18, 19):
        return _control(word, pc)
    size, effects = (8, _prefixed(word, memory.u32(pc + 4), pc)) if opcode == _PREFIX else (_SIZE, _effects(word))
    if any(effect.register == _SP and effect.op is not Op.STORE for effect in effects):
        effects += (Effect(Op.LOAD, _BACK_CHAIN, Sum(_SP)),)
    return Instruction(size, effects)


def _control(word: int, pc: int) -> Instruction:
    """Decodes a branch. A conditional call, return or computed jump is read as not taken."""
    opcode, links, always = word >> 26, word & 1, word >> 21 & _ALWAYS == _ALWAYS
    if opcode != 19:
        target = signed(word & ~3, 26 if opcode == 18 else 16) + (0 if word & 2 else pc)
        if always or opcode == 18:
            return Instruction(_SIZE, (), Flow.CALL if links else Flow.JUMP, target)
        counted = () if word >> 23 & 1 else clobbers(_CTR)
        return Instruction(_SIZE, clobbers(_LR)) if links else Instruction(_SIZE, counted, Flow.BRANCH, target)
    if word >> 1 & 31 == 2:  # addpcis
        offset = signed(word & 0xFFC1 | word >> 15 & 0x3E, 16) << 16
        return Instruction(_SIZE, (Effect(Op.SET, word >> 21 & 31, Sum(None, pc + _SIZE + offset)),))
    register = {16: _LR, 528: _CTR}.get(word >> 1 & 0x3FF)
    if register is None or not always:
        return Instruction(_SIZE, clobbers(_LR) if register and links else ())
    flow = Flow.CALL if links else Flow.RETURN if register == _LR else Flow.JUMP
    return Instruction(_SIZE, (Effect(Op.SET, TEMP, Sum(register)),), flow)


def _effects(word: int) -> _Effects:
    opcode, rt, ra = word >> 26, word >> 21 & 31, word >> 16 & 31
    address = Sum(ra or None, signed(word, 16))  # r0 reads as zero here
    if opcode in (_ADDI, 15):
        return (Effect(Op.SET, rt, Sum(address.base, address.displacement << 16 * (opcode & 1))),)
    if opcode in (24, 25, 28, 29):  # ori, oris, andi. and andis.
        bits, copy = (word & 0xFFFF) << 16 * (opcode & 1), Effect(Op.SET, ra, Sum(rt))
        if opcode >= 28:
            return copy, Effect(Op.AND, ra, Sum(None, bits))
        if not bits:
            return () if ra == rt else (copy,)
        return copy, Effect(Op.AND, ra, Sum(None, ~bits)), Effect(Op.SET, ra, Sum(ra, bits))
    if opcode in (58, 62):  # ld, ldu and lwa; std, stdu and stq
        address = Sum(address.base, address.displacement & ~3)
        if word & 2:
            return (Effect(Op.LOAD, rt, address), *low_bits(rt, 32, True)) if opcode == 58 else ()
        return Effect(Op.LOAD if opcode == 58 else Op.STORE, rt, address), *_update(word & 1, address)
    if opcode & ~1 in _NARROW_LOADS:
        return Effect(Op.LOAD, rt, address), *low_bits(rt, *_NARROW_LOADS[opcode & ~1]), *_update(opcode & 1, address)
    if opcode & ~1 in _OTHER_TRANSFERS:
        return _update(opcode & 1, address)
    if opcode in (30, 31):
        return _rotation(word) if opcode == 30 else _extended(word)
    if opcode == 17:  # a system call
        return clobbers(0, *range(3, 13), _CTR)
    if opcode == 4:
        counts_bytes = word & 0x7FF == 1538 and ra < 2
        return clobbers(rt) if word & 63 in (48, 49, 51) or word & 0x7FF in _VECTOR_WRITES_RT or counts_bytes else ()
    return clobbers(rt) if opcode in _WRITES_RT else clobbers(ra) if opcode in _WRITES_RA else ()


def _update(is_wanted: int, address: Sum) -> _Effects:
    return (Effect(Op.SET, address.base, address),) if is_wanted and address.base is not None else ()


def _rotation(word: int) -> _Effects:
    """Decodes the rotations that mask or shift left, which is how addresses and sizes are built."""
    kind, source, destination = word >> 2 & 7, word >> 21 & 31, word >> 16 & 31
    shift, edge = word >> 11 & 31 | word << 4 & 32, word >> 6 & 31 | word & 32
    if kind == 1 and edge + shift <= 63:  # rldicr
        return Effect(Op.SET, destination, Sum(None, 0, source, 1 << shift)), Effect(
            Op.AND, destination, Sum(None, -1 << 63 - edge)
        )
    width = 64 - edge - shift
    if kind > 3 or kind == 1 or (kind == 0 and shift) or width <= 0:
        return clobbers(destination)
    field = Effect(Op.SET, TEMP, Sum(source)), *low_bits(TEMP, width)
    if kind != 3:  # rldicl and rldic
        return *field, Effect(Op.SET, destination, Sum(None, 0, TEMP, 1 << shift))
    hole = Effect(Op.AND, destination, Sum(None, ~((1 << width) - 1 << shift)))  # rldimi
    return *field, hole, Effect(Op.SET, destination, Sum(destination, 0, TEMP, 1 << shift))


def _extended(word: int) -> _Effects:
    code, rt, ra, rb = word >> 1 & 0x3FF, word >> 21 & 31, word >> 16 & 31, word >> 11 & 31
    address, special = Sum(ra or None, 0, rb), _SPECIAL.get(word >> 11 & 0x3FF)
    if code == 444 and rt == rb:  # mr
        return (Effect(Op.SET, ra, Sum(rt)),)
    if code == 986:  # extsw
        return Effect(Op.SET, ra, Sum(rt)), *low_bits(ra, 32, True)
    if code in (266, 40, 104):  # add, subf and neg
        return (Effect(Op.SET, rt, Sum(None if code == 104 else rb, 0, ra, 1 if code == 266 else -1)),)
    if code in (21, 149, 181):  # ldx, stdx and stdux
        return Effect(Op.LOAD if code == 21 else Op.STORE, rt, address), *_update(code == 181, address)
    if special and code in (339, 467):
        return (Effect(Op.SET, rt, Sum(special)) if code == 339 else Effect(Op.SET, special, Sum(rt)),)
    return clobbers(*([rt] if code in _X_WRITES_RT else []), *([ra] if code in _X_WRITES_RA else []))


def _prefixed(prefix: int, word: int, pc: int) -> _Effects:
    """Decodes Power10's instructions with a 34-bit offset, which may be from the pc."""
    form, opcode, rt = prefix >> 24 & 3, word >> 26, word >> 21 & 31
    offset = signed(prefix << 16 | word & 0xFFFF, 34)
    address = Sum(None, pc + offset) if prefix >> 20 & 1 else Sum(word >> 16 & 31 or None, offset)
    if op := {(2, _ADDI): Op.SET, (0, 57): Op.LOAD, (0, 61): Op.STORE}.get((form, opcode)):
        return (Effect(op, rt, address),)
    return clobbers(rt) if (form == 2 and opcode in _NARROW_LOADS) or (form, opcode) == (0, 41) else ()
