"""How an instruction touches memory. The decoders follow only whole words, and say nothing of other accesses."""

from __future__ import annotations

from dbgplugin.model.errors import CorruptError
from dbgplugin.model.memory import Memory
from dbgplugin.model.records import NamedTuple
from dbgplugin.native.analysis.decoders.x86_encoding import MAP_0F, MAP_0F38, MAX_LENGTH, ONE_BYTE, Encoding


class Access(NamedTuple):
    """How an instruction touches memory.

    None is for what the instruction leaves open: a vector holds elements of any size, a constant has no class.
    """

    reads: bool = True
    writes: bool = True
    size: int | None = None
    floating: bool | None = None
    atomic: bool | None = False


UNKNOWN = Access(atomic=None)
_X86_HEAP_BASE = 12  # r12, which C2 stores for a zero of any type when the heap starts at 0


def access_at(memory: Memory, pc: int) -> Access | None:
    """Describes an instruction's access; None if it touches no memory but its own frame and constants."""
    describe = _CPUS.get(memory.arch.name)
    return describe(memory, pc) if describe else UNKNOWN


def _load(size: int | None, floating: bool | None = False) -> Access:
    return Access(True, False, size, floating)


def _store(size: int | None, floating: bool | None = False) -> Access:
    return Access(False, True, size, floating)


def _x86_64(memory: Memory, pc: int) -> Access | None:
    try:
        code = Encoding(memory.read(pc, MAX_LENGTH), pc)
    except IndexError:
        raise CorruptError(f"the bytes at {pc:#x} are no instruction") from None
    if code.address is None:
        is_string_move = code.map == ONE_BYTE and 0xA0 <= code.opcode < 0xB0 and code.opcode not in (0xA8, 0xA9)
        return UNKNOWN if is_string_move else None
    is_hint = (code.map, code.opcode) in ((ONE_BYTE, 0x8D), (MAP_0F, 0x0D), (MAP_0F, 0x18), (MAP_0F, 0x1F))
    if is_hint or code.address.base == memory.arch.sp:
        return None
    size = 8 if code.wide else 2 if 0x66 in code.prefixes else 4
    if code.map == ONE_BYTE:
        return _x86_plain(code, size if code.opcode & 1 else 1)
    if code.map == MAP_0F38 and 0xF0 <= code.opcode <= 0xF7 and 0xF2 not in code.prefixes:  # movbe, and BMI
        return _store(size) if code.opcode == 0xF1 else _load(size)
    return _x86_escaped(code, size) if code.map == MAP_0F else UNKNOWN


def _x86_plain(code: Encoding, size: int) -> Access:
    opcode, digit = code.opcode, code.digit
    update = Access(True, True, size, False, 0xF0 in code.prefixes)
    if opcode < 0x38:
        return _load(size) if opcode & 2 else update
    if opcode == 0x63:
        return _load(4)
    if opcode < 0x80 or opcode in (0x84, 0x85, 0x8A, 0x8B):
        return _load(size)
    if opcode < 0x84:
        return _load(size) if digit == 7 else update
    if opcode in (0x86, 0x87):  # xchg, which is also a volatile store
        return update._replace(atomic=None)
    if opcode in (0x88, 0x89, 0xC6, 0xC7):
        return _store(size, None if opcode >= 0xC6 or code.reg == _X86_HEAP_BASE else False)
    if opcode in (0xF6, 0xF7):
        return update if digit in (2, 3) else _load(size)
    is_shift = opcode in (0xC0, 0xC1, 0xD0, 0xD1, 0xD2, 0xD3)
    return update if is_shift or (opcode >= 0xFE and digit < 2) else UNKNOWN


def _x86_escaped(code: Encoding, size: int) -> Access:
    opcode, scalar = code.opcode, {0xF3: 4, 0xF2: 8}.get(code.simd_prefix)
    if opcode in (0xB6, 0xB7, 0xBE, 0xBF):
        return _load(1 + (opcode & 1))
    if 0x40 <= opcode < 0x50 or opcode in (0xAF, 0xB8, 0xBC, 0xBD):
        return _load(size)
    if opcode in (0xB0, 0xB1, 0xC0, 0xC1):
        return Access(True, True, size if opcode & 1 else 1, False, True)
    if opcode in (0x2E, 0x2F):
        return _load(8 if code.simd_prefix else 4, True)
    if scalar and opcode == 0x2A:  # converts an integer
        return _load(8 if code.wide else 4)
    if scalar and (opcode in (0x10, 0x11, 0x2C, 0x2D, 0x51, 0x58, 0x59, 0x5A) or 0x5C <= opcode <= 0x5F):
        return _store(scalar, True) if opcode == 0x11 else _load(scalar, True)
    if opcode in (0x10, 0x12, 0x28, 0x6E, 0x6F) or (opcode == 0x7E and scalar):
        return _load(None, None)
    return _store(None, None) if opcode in (0x11, 0x13, 0x29, 0x7E, 0x7F, 0xD6) else UNKNOWN


def _aarch64(memory: Memory, pc: int) -> Access | None:
    word = memory.u32(pc)
    is_scalable_vector = word >> 25 & 15 == 2 and word >> 31
    if is_scalable_vector:
        return UNKNOWN
    group, size, is_vector, operation = word >> 27 & 7, 1 << (word >> 30), bool(word >> 26 & 1), word >> 22 & 3
    if word >> 25 & 5 != 4 or group == 3 or word >> 5 & 31 == 31:
        return None
    is_zero = word & 31 == 31 and not is_vector
    if group == 7 and word & 0x01200C00 == 0x00200000:
        return Access(True, True, size, False, True)
    if group == 7 and is_vector:
        return (_load if operation & 1 else _store)(*((None, None) if operation & 2 else (size, True)))
    if group == 7:
        is_prefetch = size == 8 and operation == 2
        return None if is_prefetch else _load(size) if operation else _store(size, None if is_zero else False)
    if group == 1 and not is_vector:
        if word & 0x00A00000 != 0x00800000:  # exclusive, or compare and swap
            return Access(True, True, size, False, True)
        return _load(size, None) if operation & 1 else _store(size, None)  # volatile, whatever the type
    return (_load if operation & 1 else _store)(None, None)  # a pair, or a structure of vectors


_PPC_BY_OPCODE = {
    32: _load(4),
    34: _load(1),
    40: _load(2),
    42: _load(2),
    48: _load(4, True),
    50: _load(8, True),
    36: _store(4),
    38: _store(1),
    44: _store(2),
    52: _store(4, True),
    54: _store(8, True),
    62: _store(8),
}
_PPC_INDEXED = {
    **{23 + 32 * (opcode - 32): access for opcode, access in _PPC_BY_OPCODE.items() if opcode < 56},
    21: _load(8),
    149: _store(8),
    341: _load(4),
}


def _ppc64le(memory: Memory, pc: int) -> Access | None:
    word = memory.u32(pc)
    opcode = word >> 26
    if opcode == 31:
        return _PPC_INDEXED.get(word >> 1 & 1023, UNKNOWN)
    if 6 < opcode < 31 or opcode in (2, 3) or word >> 16 & 31 == memory.arch.sp:
        return None
    return _load(4 if word & 2 else 8) if opcode == 58 else _PPC_BY_OPCODE.get(opcode, UNKNOWN)


_CPUS = {"x86_64": _x86_64, "aarch64": _aarch64, "ppc64le": _ppc64le}
