"""Splits an x86 instruction into its parts. Legacy, REX, REX2, VEX and EVEX encodings."""

from __future__ import annotations

from dbgplugin.native.analysis.instruction import Sum

MAX_LENGTH = 15
# DWARF numbers, in the order that instructions number the registers. APX's sixteen more follow.
DWARF = (0, 2, 1, 3, 7, 6, 4, 5, *range(8, 16), *range(130, 146))
ONE_BYTE, MAP_0F, MAP_0F38, MAP_0F3A, MAP_APX = range(5)

_LEGACY_PREFIXES = frozenset(b"\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3")
_SIMD_PREFIXES = (0, 0x66, 0xF3, 0xF2)
_ARITHMETIC_ROWS = range(0x00, 0x40, 8)
_MODRM = frozenset(
    [row + column for row in _ARITHMETIC_ROWS for column in range(4)]
    + [0x63, 0x69, 0x6B, *range(0x80, 0x90), 0xC0, 0xC1, 0xC6, 0xC7, *range(0xD0, 0xD4), *range(0xD8, 0xE0)]
    + [0xF6, 0xF7, 0xFE, 0xFF]
)
_BYTE_IMMEDIATE = frozenset(
    [row + 4 for row in _ARITHMETIC_ROWS]
    + [0x6A, 0x6B, *range(0x70, 0x81), 0x83, 0xA8, *range(0xB0, 0xB8), 0xC0, 0xC1, 0xC6, 0xCD]
    + [*range(0xE0, 0xE8), 0xEB]
)
_FULL_IMMEDIATE = frozenset([row + 5 for row in _ARITHMETIC_ROWS] + [0x68, 0x69, 0x81, 0xA9, 0xC7])
_OTHER_IMMEDIATES = {0xC2: 2, 0xCA: 2, 0xC8: 3, 0xE8: 4, 0xE9: 4}
_0F_NO_MODRM = frozenset(
    [
        *range(0x05, 0x0C),
        0x0E,
        *range(0x30, 0x38),
        0x77,
        *range(0x80, 0x90),
        *range(0xA0, 0xA3),
        *range(0xA8, 0xAB),
        *range(0xC8, 0xD0),
    ]
)
_0F_BYTE_IMMEDIATE = frozenset([*range(0x70, 0x74), 0xA4, 0xAC, 0xBA, 0xC2, 0xC4, 0xC5, 0xC6])


class Encoding:
    """The parts of one instruction. Making it raises IndexError when `code` ends before the instruction does."""

    def __init__(self, code: bytes, pc: int, word_size: int = 8) -> None:
        self._code = code
        self.word_size = word_size
        self.size = 0
        self.map = ONE_BYTE
        self.prefixes: set[int] = set()
        self.simd_prefix = 0  # 0x66, 0xF2 or 0xF3, which choose among vector instructions
        self.wide = False  # operands of a whole word
        self.has_rex = False
        self.vector = False  # VEX or EVEX
        self.extra = 0  # the register in VEX.vvvv
        self.new_destination = False  # APX: the result goes to `extra`
        self._high_reg = self._high_index = self._high_base = 0
        self.opcode = self._read_opcode()
        if word_size == 4:
            self.wide = 0x66 not in self.prefixes
        self.reg = self.rm = self.digit = 0
        self.address: Sum | None = None  # None when the r/m operand is the register `rm`
        relative = self._has_modrm() and self._read_modrm()
        self.immediate = self._signed(self._immediate_size())
        if relative and self.address and word_size == 8:
            self.address = Sum(None, pc + self.size + self.address.displacement)

    @property
    def in_opcode(self) -> int:
        """The register that the opcode's low bits name."""
        return DWARF[self.opcode & 7 | self._high_base]

    def _byte(self) -> int:
        self.size += 1
        return self._code[self.size - 1]

    def _signed(self, size: int) -> int:
        self.size += size
        if self.size > len(self._code):
            raise IndexError(self.size)
        return int.from_bytes(self._code[self.size - size : self.size], "little", signed=True)

    def _read_opcode(self) -> int:
        byte = self._byte()
        while byte in _LEGACY_PREFIXES:
            self.prefixes.add(byte)
            self.simd_prefix = byte if byte in _SIMD_PREFIXES else self.simd_prefix
            byte = self._byte()
        if byte in (0xC4, 0xC5, 0x62):
            self._read_vector_prefix(byte)
            return self._byte()
        if byte == 0xD5 and self.word_size == 8:
            payload = self._byte()
            self._extend(payload, payload >> 4)
            self.map = payload >> 7
            return self._byte()
        if byte & 0xF0 == 0x40 and self.word_size == 8:
            self._extend(byte)
            byte = self._byte()
        if byte != 0x0F:
            return byte
        byte = self._byte()
        self.map = {0x38: MAP_0F38, 0x3A: MAP_0F3A}.get(byte, MAP_0F)
        return byte if self.map == MAP_0F else self._byte()

    def _extend(self, wrxb: int, upper_rxb: int = 0) -> None:
        self.has_rex, self.wide = True, bool(wrxb & 8)
        self._high_reg = (wrxb & 4) << 1 | (upper_rxb & 4) << 2
        self._high_index = (wrxb & 2) << 2 | (upper_rxb & 2) << 3
        self._high_base = (wrxb & 1) << 3 | (upper_rxb & 1) << 4

    def _read_vector_prefix(self, prefix: int) -> None:
        self.vector = True
        first = last = self._byte()
        if prefix == 0xC5:
            self.map = MAP_0F
            self._extend(~first >> 5 & 4)
        else:
            last = self._byte()
            self.map = first & (7 if prefix == 0x62 else 31)
            upper = (~first >> 2 & 4 | ~last >> 1 & 2 | first >> 3 & 1) if prefix == 0x62 else 0
            self._extend(last >> 4 & 8 | ~first >> 5 & 7, upper)
        self.simd_prefix = _SIMD_PREFIXES[last & 3]
        extra = ~last >> 3 & 15
        if prefix == 0x62:
            third = self._byte()
            extra |= (~third & 8) << 1
            self.new_destination = self.map == MAP_APX and bool(third & 0x10)
        self.extra = DWARF[extra]

    def _has_modrm(self) -> bool:
        if self.map == ONE_BYTE:
            return self.opcode in _MODRM
        return self.map != MAP_0F or self.opcode not in _0F_NO_MODRM

    def _read_modrm(self) -> bool:
        """Reads the ModRM operand, and says whether its address is relative to the next instruction."""
        modrm = self._byte()
        mod, low = modrm >> 6, modrm & 7
        self.digit = modrm >> 3 & 7
        self.reg, self.rm = DWARF[self.digit | self._high_reg], DWARF[low | self._high_base]
        if mod == 3:
            return False
        relative = mod == 0 and low == 5
        index, scale = None, 1
        if low == 4:
            sib = self._byte()
            number, low, scale = sib >> 3 & 7 | self._high_index, sib & 7, 1 << (sib >> 6)
            index = None if number == 4 else DWARF[number]
        base = None if mod == 0 and low == 5 else DWARF[low | self._high_base]
        self.address = Sum(base, self._signed(4 if base is None else (0, 1, 4)[mod]), index, scale)
        return relative

    def _immediate_size(self) -> int:
        opcode = self.opcode
        full = 2 if 0x66 in self.prefixes and not self.wide else 4
        if self.map == MAP_0F:
            return 4 if 0x80 <= opcode < 0x90 else int(opcode in _0F_BYTE_IMMEDIATE)
        if self.map not in (ONE_BYTE, MAP_APX):
            return int(self.map == MAP_0F3A)
        if opcode in (0xF6, 0xF7):
            return 0 if self.digit > 1 else 1 if opcode == 0xF6 else full
        if 0xB8 <= opcode < 0xC0:
            return self.word_size if self.wide else full
        if 0xA0 <= opcode < 0xA4:
            return self.word_size
        if opcode in _FULL_IMMEDIATE:
            return full
        return 1 if opcode in _BYTE_IMMEDIATE else _OTHER_IMMEDIATES.get(opcode, 0)
