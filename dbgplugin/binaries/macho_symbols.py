"""The tables in __LINKEDIT. The linker puts an underscore before each name, which is added and removed here."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from struct import Struct

from dbgplugin.binaries.cursor import Cursor
from dbgplugin.binaries.macho import SYMBOL_SIZE, Extent, Image, Read
from dbgplugin.binaries.symbols import string_at
from dbgplugin.model.errors import CorruptError

MAX_TABLE_SIZE = 256 << 20
_SYMBOL = Struct("<IB3xQ")
_VALUE = Struct("<8xQ")
_N_STAB_OR_TYPE, _N_SECT, _N_EXT = 0xEE, 0x0E, 0x01
_NOT_IN_THIS_IMAGE = 0x0B  # export flags: thread-local, absolute or re-exported
# The shared cache puts the first in place of each local name. The others are the assembler's own labels.
_NO_NAMES = ("<redacted>", "ltmp", "l_", "L")


class LinkEdit:
    """Each table is read when first needed, and a name only when it is asked for."""

    def __init__(self, image: Image, read: Read) -> None:
        """`read` takes file offsets."""
        self._image = image
        self._read = read

    def exported(self, name: str) -> int | None:
        if not self._image.exports.size:
            return None
        offset = _search_trie(self._exports, b"_" + name.encode())
        return None if offset is None else self._image.text.address + offset

    def defined(self, name: str) -> int | None:
        for offset in _occurrences(self._strings, b"_%b\0" % name.encode()):
            places = _occurrences(self._symbols, offset.to_bytes(4, "little"))
            for _, _, value in self._defined_among(at // SYMBOL_SIZE for at in places if at % SYMBOL_SIZE == 0):
                return value
        return None

    def function_at(self, address: int) -> Extent | None:
        """Symbols have no sizes, and a stripped function has no symbol, but the linker lists where each one starts."""
        section = next((section for section in self._image.text_sections.values() if section.holds(address)), None)
        starts = self._starts
        index = bisect_right(starts, address)
        if section is None or index == 0 or starts[index - 1] < section.start:
            return None
        end = min([*starts[index : index + 1], section.start + section.size])
        return Extent(starts[index - 1], end - starts[index - 1])

    def name_of(self, address: int) -> str | None:
        """Of a symbol at exactly this address: a global one if there is any."""
        values, numbers = self._by_value
        symbols = self._defined_among(numbers[bisect_left(values, address) : bisect_right(values, address)])
        strings = self._image.strings
        for offset, _, _ in sorted(symbols, key=lambda symbol: not symbol[1] & _N_EXT):
            name = string_at(lambda at, size: self._read(strings.start + at, size), strings.size, offset)
            if name and not name.startswith(_NO_NAMES):
                return name.removeprefix("_")
        return None

    @cached_property
    def _starts(self) -> list[int]:
        """Empty where the linker was told to leave them out: a name that only comes before a pc would be a guess."""
        starts, address, delta, shift = [], self._image.text.address, 0, 0
        for byte in self._table(self._image.function_starts):
            delta |= (byte & 0x7F) << shift
            if byte & 0x80 and shift < 64:
                shift += 7
                continue
            if not delta:
                break
            address += delta
            starts.append(address)
            delta = shift = 0
        return starts

    @cached_property
    def _symbols(self) -> bytes:
        return self._table(self._image.symbols)

    @cached_property
    def _strings(self) -> bytes:
        return self._table(self._image.strings)

    @cached_property
    def _exports(self) -> bytes:
        return self._table(self._image.exports)

    @cached_property
    def _by_value(self) -> tuple[list[int], list[int]]:
        """The symbols' values in order, and their numbers in the same order."""
        values = [value for (value,) in _VALUE.iter_unpack(self._symbols)]
        return sorted(values), sorted(range(len(values)), key=values.__getitem__)

    def _defined_among(self, numbers: Iterable[int]) -> Iterator[tuple[int, int, int]]:
        """Leaves out imports and the debugger's entries."""
        for number in numbers:
            name, kind, value = _SYMBOL.unpack_from(self._symbols, number * SYMBOL_SIZE)
            if kind & _N_STAB_OR_TYPE == _N_SECT:
                yield name, kind, value

    def _table(self, extent: Extent) -> bytes:
        if extent.size > MAX_TABLE_SIZE:
            raise CorruptError(f"a Mach-O symbol table is larger than {MAX_TABLE_SIZE} bytes")
        return self._read(*extent) if extent.size else b""


def _search_trie(trie: bytes, name: bytes) -> int | None:
    """Each node has its own export, if any, and then edges that are labelled with the next part of a name."""
    cursor = Cursor(trie, "<", 8)
    while name:
        cursor.block()
        for _ in range(cursor.byte()):
            label, child = cursor.string(), cursor.uleb()
            if label and name.startswith(label):
                name, cursor.at = name[len(label) :], child
                break
        else:
            return None
    return cursor.uleb() if cursor.uleb() and not cursor.uleb() & _NOT_IN_THIS_IMAGE else None


def _occurrences(data: bytes, wanted: bytes) -> Iterator[int]:
    at = data.find(wanted)
    while at >= 0:
        yield at
        at = data.find(wanted, at + 1)
