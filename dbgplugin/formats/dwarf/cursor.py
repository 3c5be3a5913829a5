"""Reads DWARF's numbers and strings, one after another."""

from __future__ import annotations

from typing import Literal

from dbgplugin.model.errors import CorruptError

_LONGEST_LEB = 70  # bits


class Cursor:
    __slots__ = ("at", "data", "order", "word_size")

    def __init__(self, data: bytes, byte_order: str, word_size: int, at: int = 0) -> None:
        self.data = data
        self.at = at
        self.order: Literal["little", "big"] = "little" if byte_order == "<" else "big"
        self.word_size = word_size

    @property
    def done(self) -> bool:
        return self.at >= len(self.data)

    def take(self, size: int) -> bytes:
        start, self.at = self.at, self.at + size
        if self.at > len(self.data):
            raise CorruptError("a DWARF record is cut short")
        return self.data[start : self.at]

    def byte(self) -> int:
        try:
            value = self.data[self.at]
        except IndexError:
            raise CorruptError("a DWARF record is cut short") from None
        self.at += 1
        return value

    def unsigned(self, size: int) -> int:
        return int.from_bytes(self.take(size), self.order)

    def signed(self, size: int) -> int:
        return int.from_bytes(self.take(size), self.order, signed=True)

    def uleb(self) -> int:
        value = self.byte()
        if value < 0x80:
            return value
        value &= 0x7F
        for shift in range(7, _LONGEST_LEB, 7):
            byte = self.byte()
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise CorruptError("a DWARF number has no end")

    def sleb(self) -> int:
        start = self.at
        value = self.uleb()
        sign = 1 << 7 * (self.at - start) - 1
        return (value ^ sign) - sign

    def block(self) -> bytes:
        return self.take(self.uleb())

    def string(self) -> bytes:
        end = self.data.find(0, self.at)
        if end < 0:
            raise CorruptError("a DWARF string has no end")
        return self.take(end + 1 - self.at)[:-1]

    def unit_length(self) -> tuple[int, int]:
        """The length of what follows, and the size of the offsets in it."""
        length = self.unsigned(4)
        return (self.unsigned(8), 8) if length == 0xFFFFFFFF else (length, 4)
