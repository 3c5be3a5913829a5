"""What z/Architecture instructions do to the general registers.

Word moves, loads, stores and pointer arithmetic are followed exactly. Any other write to a register makes it unknown.
An opcode here is an instruction's first byte, with the bits that extend it after that.
"""

from __future__ import annotations

from dbgplugin.arch.linux_s390x import BACK_CHAIN, F0_TO_F7, LINK, SP
from dbgplugin.model.memory import Memory
from dbgplugin.model.records import NamedTuple
from dbgplugin.native.analysis.instruction import (
    TEMP,
    Effect,
    Flow,
    Instruction,
    Op,
    Sum,
    clobbers,
    low_bits,
    signed,
    with_bits,
)

RESULT_REGISTER = 2
CALL_SIZES: tuple[int, ...] = (6, 2, 4)
CALL_ALIGNMENT = 8

_Effects = tuple[Effect, ...]
_ALWAYS = 15


def _codes(first: int, text: str) -> set[int]:
    """Makes a set of opcodes from hexadecimal numbers and ranges, as in "10-14 16"."""
    spans = (word.partition("-") for word in text.split())
    return {first << 8 | code for low, _, high in spans for code in range(int(low, 16), int(high or low, 16) + 1)}


_WRITES_PAIR = _codes(0, "0e 0f 1c 1d 5c 5d 8c-8f a8 a9 bb") | _codes(0xB9, "0d 1d 83 86 87 96 97 ec")
_WRITES_PAIR |= _codes(0xE3, "0d 1d 5c 84 86 87 8f 96 97") | _codes(0xEB, "31 3e 8e 8f") | _codes(0xC8, "4 5")
_WRITES_BOTH_PAIRS = _codes(0, "0e 0f a8 a9") | _codes(0xB2, "41 55 57 5d 5e 63 a5-a7") | _codes(0xEB, "8e 8f")
_WRITES_BOTH_PAIRS |= _codes(0xB9, "1e 29-2f 38-3f 90-93 b0-b3 bd-bf")
_WRITES_FIRST = frozenset({
    *_codes(0, "06 10-14 16-18 1a 1b 1e 1f 43 46 48 4a-4c 4f 51 54 56-58 5a 5b 5e 5f 71 84-8b ba bf"),
    *_codes(0xA5, "0-f"), *_codes(0xA7, "6-d"), *_codes(0xB2, "22 4f 52 ec"),
    *_codes(0xB3, "8c 98-9a 9c-9e a8-aa ac-ae b8-ba c8-ca cd e1-e3 e5 e7 e9-eb ed ef"),
    *_codes(0xB9, "00-1f 26 27 42 43 46 4a 4b 64-6f 74-89 8d 94-99 c0-cb d8-db e0-ff"),
    *_codes(0xC0, "1 6-f"), *_codes(0xC2, "0-b"), *_codes(0xC4, "2-6 8 c-e"), *_codes(0xCC, "6-b"),
    *_codes(0xE3, "02-1f 2a 32 38-3c 46 48 4c 51-54 56-58 5a-5f 73 75-78 7a-7c 80-89 90-9f c0 c2 c4 c6 c8 ca"),
    *_codes(0xE7, "21 27"), *_codes(0xEB, "0a-0d 14 1c 1d 30 44 45 4c 80 81 dc-e0 e2 e4-ea f2 f4-fa"),
    *_codes(0xEC, "42-46 4e 51-5d d8-db"),
})  # fmt: skip
_WRITES_RANGE = (0x98, 0xEB96, 0xEB98)
_RELATIVE_BRANCHES = frozenset({0x84, 0x85, 0xA706, 0xA707, *_codes(0xEC, "44 45 64 65 76 77 7c-7f")})
# The registers that an instruction changes without naming them.
_IMPLICIT = {0x0A: (2,), 0xD0: (1, 2), 0xDD: (1, 2), 0xDF: (1,), 0xB2B0: (0,)}
_LOADS = {0xE304: Op.LOAD, 0xE302: Op.LOAD, 0xE324: Op.STORE, 0xE371: Op.SET, 0x41: Op.SET}  # lg, ltg, stg, lay, la
_NARROW_LOADS = {0xE390: 8, 0xE391: 16, 0xE316: 32, 0xE315: -16, 0xE314: -32}  # bits; negative with a sign
_SIGNS = {0xB908: 1, 0xB90A: 1, 0xB909: -1, 0xB90B: -1, 0xB9E8: 1, 0xB9E9: -1, 0xE308: 1, 0xE309: -1}


class _Parts(NamedTuple):
    code: bytes
    opcode: int
    first: int  # the registers, or masks, in the usual two places
    second: int

    @classmethod
    def at(cls, memory: Memory, pc: int) -> _Parts:
        code = memory.read(pc, (2, 4, 4, 6)[memory.u8(pc) >> 6])
        if code[0] in (0xB2, 0xB3, 0xB9, 0xE5):
            return cls(code, code[0] << 8 | code[1], *divmod(code[3], 16))
        if code[0] in (0xA5, 0xA7, 0xC0, 0xC2, 0xC4, 0xC6, 0xC8, 0xCC):
            return cls(code, code[0] << 8 | code[1] & 15, code[1] >> 4, 0)
        is_split = code[0] in (0xE3, 0xE6, 0xE7, 0xEB, 0xEC, 0xED)
        return cls(code, code[0] << 8 | code[5] if is_split else code[0], *divmod(code[1], 16))

    def number(self, end: int = 6) -> int:
        return int.from_bytes(self.code[2:end], "big", signed=True)

    def address(self, at: int = 2, is_indexed: bool = False) -> Sum:
        code = self.code
        high = signed(code[4], 8) << 12 if code[0] in (0xE3, 0xEB) else 0
        base, index = code[at] >> 4 or None, (is_indexed and self.second) or None
        displacement = high | (code[at] & 15) << 8 | code[at + 1]
        return Sum(index, displacement) if base is None else Sum(base, displacement, index)


def decode(memory: Memory, pc: int) -> Instruction:
    parts = _Parts.at(memory, pc)
    size = len(parts.code)
    if pc % 2 or parts.opcode == 0:
        return Instruction(size, flow=Flow.HALT)
    if transfer := _transfer(parts, pc):
        return transfer
    effects = _moves(parts, pc) or _arithmetic(parts) or _clobbered(parts)
    # A frame is linked and then made the current one, or the other way round. Between the two it has no chain.
    moves_sp = any(op is not Op.STORE and register == SP for op, register, _ in effects)
    if _may_link(parts) or (moves_sp and not _may_link(_Parts.at(memory, pc + size))):
        effects += (Effect(Op.LOAD, BACK_CHAIN, Sum(SP)),)
    return Instruction(size, effects)


def _may_link(parts: _Parts) -> bool:
    return _LOADS.get(parts.opcode) is Op.STORE and not parts.address().displacement


def _transfer(parts: _Parts, pc: int) -> Instruction | None:
    code, opcode, first, second = parts
    size = len(code)
    if opcode in (0xA704, 0xC004) and first:
        return Instruction(size, (), Flow.JUMP if first == _ALWAYS else Flow.BRANCH, pc + 2 * parts.number())
    if opcode in _RELATIVE_BRANCHES or opcode == 0xCC06:
        return Instruction(size, _clobbered(parts), Flow.BRANCH, pc + 2 * parts.number(6 if code[0] == 0xCC else 4))
    link = (Effect(Op.SET, first, Sum(None, pc + size)),)
    if opcode in (0xA705, 0xC005):
        target = pc + 2 * parts.number()
        return Instruction(size, (), Flow.CALL, target) if first == LINK else Instruction(size, link, Flow.JUMP, target)
    if opcode in (0x05, 0x0D) and not second:
        return Instruction(size, link)
    if opcode in (0x05, 0x0D, 0x45, 0x4D) or (opcode in (0x07, 0x47) and first and (second or size > 2)):
        destination = Sum(second) if size == 2 else parts.address(is_indexed=True)
        flow = Flow.CALL if opcode & 15 != 7 else Flow.RETURN if destination == Sum(LINK) else Flow.JUMP
        return Instruction(
            size, (Effect(Op.SET, TEMP, destination),), flow, None, flow is not Flow.CALL and first != _ALWAYS
        )
    return None


def _span(parts: _Parts) -> list[int]:
    return [number % 16 for number in range(parts.first, parts.first + (parts.second - parts.first) % 16 + 1)]


def _moves(parts: _Parts, pc: int) -> _Effects:
    code, opcode, first, second = parts
    if opcode in _LOADS:
        return (Effect(_LOADS[opcode], first, parts.address(is_indexed=True)),)
    if opcode in _NARROW_LOADS:  # as the low end of a word
        address, bits = parts.address(is_indexed=True), _NARROW_LOADS[opcode]
        word = address._replace(displacement=address.displacement - 8 + abs(bits) // 8)
        return Effect(Op.LOAD, first, word), *low_bits(first, abs(bits), with_sign=bits < 0)
    if opcode in (0xB904, 0xB902):  # lgr and ltgr
        return (Effect(Op.SET, first, Sum(second)),) if first != second else clobbers(TEMP)
    if opcode in (0xEB04, 0xEB24):  # lmg and stmg
        (base, start, *_), op = parts.address(), Op.LOAD if opcode == 0xEB04 else Op.STORE
        words = [Effect(op, number, Sum(base, start + 8 * index)) for index, number in enumerate(_span(parts))]
        return tuple(sorted(words, key=lambda word: word.register == base))
    if opcode in (0xC000, 0xC408):  # larl and lgrl
        return (Effect(Op.SET if opcode == 0xC000 else Op.LOAD, first, Sum(None, pc + 2 * parts.number())),)
    if opcode == 0xB3C1 and first < 8:  # ldgr
        return (Effect(Op.SET, F0_TO_F7[first], Sum(second)),)
    if opcode == 0xB3CD and second < 8:  # lgdr
        return (Effect(Op.SET, first, Sum(F0_TO_F7[second])),)
    if opcode == 0xE548:  # mvghi
        value = Effect(Op.SET, TEMP, Sum(None, int.from_bytes(code[4:], "big", signed=True)))
    elif opcode == 0xD2 and code[1] == 7:  # mvc of one word
        value = Effect(Op.LOAD, TEMP, parts.address(4))
    elif opcode == 0xD7 and code[1] == 7 and code[2:4] == code[4:]:  # xc of a word with itself
        value = Effect(Op.SET, TEMP, Sum(None))
    else:
        return ()
    return value, Effect(Op.STORE, TEMP, parts.address())


def _arithmetic(parts: _Parts) -> _Effects:
    code, opcode, first, second = parts
    number, sign = parts.number(), _SIGNS.get(opcode)
    if opcode in (0xA709, 0xC001, 0xA70B, 0xC208):  # lghi and lgfi; aghi and agfi
        return (Effect(Op.SET, first, Sum(None if opcode in (0xA709, 0xC001) else first, number)),)
    if opcode == 0xECD9:  # aghik
        return (Effect(Op.SET, first, Sum(second, parts.number(4))),)
    if sign and code[0] == 0xE3:
        return Effect(Op.LOAD, TEMP, parts.address(is_indexed=True)), Effect(Op.SET, first, Sum(first, 0, TEMP, sign))
    if sign:
        left, right = (second, code[2] >> 4) if code[1] >= 0xE8 else (first, second)
        return (Effect(Op.SET, first, Sum(left, 0, right, sign)),)
    if opcode == 0xB903:  # lcgr
        return (Effect(Op.SET, first, Sum(None, 0, second, -1)),)
    if opcode == 0xEB0D and parts.address().base is None:  # sllg
        return (Effect(Op.SET, first, Sum(None, 0, second, 1 << (code[3] & 63))),)
    if code[0] == 0xA5 or opcode in (0xC008, 0xC009, 0xC00E, 0xC00F):
        return _part_of_word(parts)
    return ()


def _part_of_word(parts: _Parts) -> _Effects:
    """Decodes an instruction that inserts, ands, ors or loads 16 or 32 bits of a register."""
    width, kind = (16, parts.opcode >> 2 & 3) if parts.code[0] == 0xA5 else (32, parts.opcode >> 1 & 3)
    shift = 64 - width * (1 + parts.opcode % (64 // width))
    mask, bits = (1 << width) - 1 << shift, parts.number() % (1 << width) << shift
    if kind == 3:
        return (Effect(Op.SET, parts.first, Sum(None, bits)),)
    return with_bits(parts.first, *((mask, bits), (mask & ~bits, 0), (bits, bits))[kind])


def _clobbered(parts: _Parts) -> _Effects:
    _, opcode, first, second = parts
    if opcode in _WRITES_BOTH_PAIRS:
        return clobbers(first, first | 1, second, second | 1)
    if opcode in _WRITES_PAIR:
        return clobbers(first, first | 1)
    if opcode in _WRITES_RANGE:
        return clobbers(*_span(parts))
    return clobbers(first) if opcode in _WRITES_FIRST else clobbers(*_IMPLICIT.get(opcode, ()))
