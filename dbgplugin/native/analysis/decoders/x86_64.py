"""What x86-64 instructions do to the general registers.

Word moves, pushes, pops and pointer arithmetic are followed exactly. Any other write to a register makes it
unknown. Other writes to memory are left out: no return address or frame link is stored that way.
"""

from __future__ import annotations

from dbgplugin.model.errors import ReadError
from dbgplugin.model.memory import PAGE_SIZE, Memory
from dbgplugin.native.analysis.decoders.x86_encoding import (
    DWARF,
    MAP_0F,
    MAP_0F3A,
    MAP_0F38,
    MAP_APX,
    MAX_LENGTH,
    ONE_BYTE,
    Encoding,
)
from dbgplugin.native.analysis.instruction import TEMP, Effect, Flow, Instruction, Op, Sum

_RAX, _RDX, _RCX, _RBX, _RSI, _RDI, _RBP, _RSP = range(8)
_R11 = 11

RESULT_REGISTER = _RAX
CALL_SIZES: tuple[int, ...] = (5, 2, 3, 6, 7, 4, 8)
CALL_ALIGNMENT = 16

_Effects = tuple[Effect, ...]
_ADD, _AND, _SUB, _CMP = 0, 4, 5, 7

_TRAPS = {ONE_BYTE: {0xCC, 0xF4, 0xF1, 0xCF, 0xCA, 0xCB, 0xC8}, MAP_0F: {0x0B, 0xB9, 0xFF}}
# The operand that an instruction writes, when it is a general register, by opcode map.
_WRITES_REG = {
    ONE_BYTE: {0x63, 0x69, 0x6B, 0x86, 0x87, 0x8A, 0x8B, 0x8D},
    MAP_0F: {0x2C, 0x2D, *range(0x40, 0x51), 0xAF, 0xB6, 0xB7, 0xB8, *range(0xBC, 0xC2), 0xC5, 0xD7},
    MAP_0F38: {0xF0, 0xF1, 0xF2, 0xF5, 0xF6, 0xF7},
    MAP_0F3A: {0xF0},
}
_WRITES_RM = {
    ONE_BYTE: {0x86, 0x87, 0x88, 0x89, 0x8C, 0xC0, 0xC1, 0xC6, 0xC7, *range(0xD0, 0xD4), 0xFE, 0xFF},
    MAP_0F: {*range(0x90, 0xA0), 0xA4, 0xA5, 0xAB, 0xAC, 0xAD, 0xB0, 0xB1, 0xB3, 0xBA, 0xBB, 0xC0, 0xC1, 0xC7},
    MAP_0F3A: set(range(0x14, 0x18)),
}
_VECTOR_0F_WRITES_REG = {0x2C, 0x2D, 0x50, 0x78, 0x79, 0x93, 0xC5, 0xD7}
_BYTE_OPERANDS = {
    ONE_BYTE: {*range(0x00, 0x40, 2), 0x80, 0x86, 0x88, 0x8A, *range(0xB0, 0xB8), 0xC0, 0xC6, 0xD0, 0xD2, 0xF6, 0xFE},
    MAP_0F: {*range(0x90, 0xA0), 0xB0, 0xC0},
}
_HIGH_BYTES = {_RSP: _RAX, _RBP: _RCX, _RSI: _RDX, _RDI: _RBX}  # ah, ch, dh and bh, when there is no REX
_IMPLICIT = {
    (ONE_BYTE, 0x98): (_RAX,),
    (ONE_BYTE, 0x99): (_RDX,),
    (ONE_BYTE, 0xCD): (_RAX,),
    (ONE_BYTE, 0xDF): (_RAX,),  # fnstsw, among others
    **{(ONE_BYTE, opcode): (_RAX,) for opcode in (0x9F, 0xA0, 0xA1)},
    **{(ONE_BYTE, opcode): (_RAX, _RCX, _RSI, _RDI) for opcode in (*range(0xA4, 0xA8), *range(0xAA, 0xB0))},
    **{(MAP_0F, opcode): (_RAX, _RCX, _RDX) for opcode in (0x01, 0x31, 0xC7)},
    (MAP_0F, 0x05): (_RAX, _RCX, _R11),
    (MAP_0F, 0xA2): (_RAX, _RBX, _RCX, _RDX),
    (MAP_0F, 0xB0): (_RAX,),
    (MAP_0F, 0xB1): (_RAX,),
    (MAP_0F3A, 0x61): (_RCX,),
    (MAP_0F3A, 0x63): (_RCX,),
}


def decode(memory: Memory, pc: int) -> Instruction:
    try:
        code = memory.read(pc, MAX_LENGTH)
    except ReadError:
        code = memory.read(pc, min(PAGE_SIZE - pc % PAGE_SIZE, MAX_LENGTH))
    try:
        parts = Encoding(code, pc, memory.word_size)
    except IndexError:
        return Instruction(1, flow=Flow.HALT)
    if transfer := _transfer(parts, pc):
        return transfer
    effects = _stack_effects(parts) or _word_effects(parts)
    return Instruction(parts.size, effects or tuple(Effect(Op.CLOBBER, number) for number in _written(parts)))


def _push(register: int, word: int) -> _Effects:
    return Effect(Op.STORE, register, Sum(_RSP, -word)), Effect(Op.SET, _RSP, Sum(_RSP, -word))


def _pop(register: int, word: int) -> _Effects:
    load = Effect(Op.LOAD, register, Sum(_RSP))
    return (load,) if register == _RSP else (load, Effect(Op.SET, _RSP, Sum(_RSP, word)))


def _fetch(register: int, parts: Encoding) -> Effect:
    """Sets a register to the r/m operand."""
    if parts.prefixes & {0x64, 0x65}:
        return Effect(Op.CLOBBER, register)  # thread-local storage
    return Effect(Op.LOAD, register, parts.address) if parts.address else Effect(Op.SET, register, Sum(parts.rm))


def _put(register: int, parts: Encoding) -> Effect:
    """Sets the r/m operand to a register."""
    return Effect(Op.STORE, register, parts.address) if parts.address else Effect(Op.SET, parts.rm, Sum(register))


def _transfer(parts: Encoding, pc: int) -> Instruction | None:
    size, opcode, word = parts.size, parts.opcode, parts.word_size
    target = pc + size + parts.immediate
    if parts.vector:
        return None
    if opcode in _TRAPS.get(parts.map, ()):
        return Instruction(size, flow=Flow.HALT)
    if parts.map != ONE_BYTE:
        return Instruction(size, (), Flow.BRANCH, target) if parts.map == MAP_0F and 0x80 <= opcode < 0x90 else None
    if 0x70 <= opcode < 0x80 or 0xE0 <= opcode <= 0xE3:
        return Instruction(size, (), Flow.BRANCH, target)
    if opcode in (0xE8, 0xE9, 0xEB):
        return Instruction(size, (), Flow.CALL if opcode == 0xE8 else Flow.JUMP, target)
    if opcode in (0xC2, 0xC3):
        return Instruction(size, (*_pop(TEMP, word), Effect(Op.SET, _RSP, Sum(_RSP, parts.immediate))), Flow.RETURN)
    if opcode == 0xFF and parts.digit in (2, 4):
        return Instruction(size, (_fetch(TEMP, parts),), Flow.CALL if parts.digit == 2 else Flow.JUMP)
    return None


def _stack_effects(parts: Encoding) -> _Effects:
    opcode, word = parts.opcode, parts.word_size
    if parts.map == MAP_APX and parts.new_destination and (opcode, parts.digit) in ((0xFF, 6), (0x8F, 0)):
        return (
            _push(parts.extra, word) + _push(parts.rm, word)
            if opcode == 0xFF
            else _pop(parts.extra, word) + _pop(parts.rm, word)
        )
    if parts.map != ONE_BYTE:
        return ()
    if 0x50 <= opcode < 0x60:
        return _push(parts.in_opcode, word) if opcode < 0x58 else _pop(parts.in_opcode, word)
    if opcode == 0x60:  # pusha, and then popa, which only 32-bit code has
        return tuple(effect for number in DWARF[:8] for effect in _push(number, word))
    if opcode == 0x61:
        return tuple(effect for number in DWARF[7::-1] for effect in _pop(TEMP if number == _RSP else number, word))
    if opcode in (0x68, 0x6A):
        return Effect(Op.SET, TEMP, Sum(None, parts.immediate)), *_push(TEMP, word)
    if opcode == 0xFF and parts.digit == 6:
        return _fetch(TEMP, parts), *_push(TEMP, word)
    if opcode == 0x8F:
        return *_pop(TEMP, word), _put(TEMP, parts)
    if opcode in (0x9C, 0x9D):  # pushf and popf
        return (Effect(Op.CLOBBER, TEMP), *_push(TEMP, word)) if opcode == 0x9C else _pop(TEMP, word)
    if opcode == 0xC9:  # leave
        return Effect(Op.SET, _RSP, Sum(_RBP)), *_pop(_RBP, word)
    return ()


def _word_effects(parts: Encoding) -> _Effects:
    opcode = parts.opcode
    if parts.map != ONE_BYTE:
        return ()
    if 0xB8 <= opcode < 0xC0 and 0x66 not in parts.prefixes:
        value = parts.immediate if parts.wide else parts.immediate & 0xFFFFFFFF
        return (Effect(Op.SET, parts.in_opcode, Sum(None, value)),)
    if opcode in (0x31, 0x33) and parts.address is None and parts.reg == parts.rm:
        return (Effect(Op.SET, parts.reg, Sum(None)),)
    if not parts.wide:
        return ()
    if opcode in (0x89, 0x8B):
        return (_put(parts.reg, parts) if opcode == 0x89 else _fetch(parts.reg, parts),)
    if 0x40 <= opcode < 0x50:  # inc and dec, in 32-bit code
        return (Effect(Op.SET, parts.in_opcode, Sum(parts.in_opcode, -1 if opcode & 8 else 1)),)
    if opcode == 0x8D and parts.address:
        return (Effect(Op.SET, parts.reg, parts.address),)
    if opcode == 0xC7 and parts.digit == 0:
        return Effect(Op.SET, TEMP, Sum(None, parts.immediate)), _put(TEMP, parts)
    if opcode == 0x87:  # xchg
        return _fetch(TEMP, parts), _put(parts.reg, parts), Effect(Op.SET, parts.reg, Sum(TEMP))
    if opcode == 0xFF and parts.digit in (0, 1) and parts.address is None:  # inc and dec
        return (Effect(Op.SET, parts.rm, Sum(parts.rm, -1 if parts.digit else 1)),)
    if opcode in (0x81, 0x83) and parts.address is None:
        return _arithmetic(parts.digit, parts.rm, Effect(Op.SET, TEMP, Sum(None, parts.immediate)))
    if opcode < 0x40 and opcode & 7 == 3:
        return _arithmetic(opcode >> 3, parts.reg, _fetch(TEMP, parts))
    if opcode < 0x40 and opcode & 7 == 1 and parts.address is None:
        return _arithmetic(opcode >> 3, parts.rm, Effect(Op.SET, TEMP, Sum(parts.reg)))
    return ()


def _arithmetic(operation: int, register: int, into_temp: Effect) -> _Effects:
    if operation in (_ADD, _SUB):
        return into_temp, Effect(Op.SET, register, Sum(register, 0, TEMP, 1 if operation == _ADD else -1))
    return (into_temp, Effect(Op.AND, register, Sum(TEMP))) if operation == _AND else ()


def _written(parts: Encoding) -> list[int]:
    """The general registers that an instruction which is not followed exactly may change."""
    if parts.new_destination:
        return [parts.extra]
    named = _written_operands(parts)
    if not parts.has_rex and parts.opcode in _BYTE_OPERANDS.get(parts.map, ()):
        named = [_HIGH_BYTES.get(number, number) for number in named]
    return [*named, *_IMPLICIT.get((parts.map, parts.opcode), ())]


def _written_operands(parts: Encoding) -> list[int]:
    opcode, table = parts.opcode, parts.map
    rm = [] if parts.address else [parts.rm]
    if table == MAP_APX:
        return [parts.reg, *rm]
    if table == MAP_0F:
        if opcode == 0x7E:  # movd and movq; with an F3 prefix, between vector registers
            return [] if parts.simd_prefix == 0xF3 else rm
        if parts.vector:
            return [parts.reg] if opcode in _VECTOR_0F_WRITES_REG else []
        if 0xC8 <= opcode < 0xD0:  # bswap
            return [parts.in_opcode]
        if opcode in (0x2C, 0x2D) and parts.simd_prefix not in (0xF2, 0xF3):
            return []
    if table == MAP_0F38 and parts.vector and opcode in (0xF3, 0xF6):  # blsi and its kin; mulx
        return [parts.extra] if opcode == 0xF3 else [parts.extra, parts.reg]
    if table == ONE_BYTE:
        if opcode < 0x40:
            return [] if opcode >> 3 == _CMP else (rm, [parts.reg], [_RAX], [])[opcode >> 1 & 3]
        if opcode in (0x80, 0x81, 0x83):
            return [] if parts.digit == _CMP else rm
        if opcode in (0xF6, 0xF7):  # test; not and neg; multiply and divide
            return [] if parts.digit < 2 else rm if parts.digit < 4 else [_RAX, _RDX]
        if 0xB0 <= opcode < 0xC0 or 0x40 <= opcode < 0x50:
            return [parts.in_opcode]
        if 0x90 <= opcode < 0x98:
            return [] if parts.in_opcode == _RAX else [_RAX, parts.in_opcode]
    written = [parts.reg] if opcode in _WRITES_REG.get(table, ()) else []
    return written + (rm if opcode in _WRITES_RM.get(table, ()) else [])
