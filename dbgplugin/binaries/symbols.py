"""Finds the symbol at an address in an ELF symbol table, decoding only the entries that lie near it."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from dbgplugin.binaries.elf import Header
from dbgplugin.binaries.module import Symbol

MAX_SYMBOL_NAME = 1 << 14
_NAMED_TYPES = frozenset({0, 1, 2, 10})  # no type (as in assembly), variable, function, indirect function
_SHN_RESERVED = 0xFF00
_REGION_BITS = 16
_NEIGHBOURS = 16  # how many nearer symbols may lie inside the one that covers an address


class Entry(NamedTuple):
    value: int
    size: int
    name: int
    info: int
    section: int

    @property
    def is_defined(self) -> bool:
        return 0 < self.section < _SHN_RESERVED


class EntryFormat:
    def __init__(self, header: Header) -> None:
        self._wide = header.word_size == 8
        self._layout = header.layout("IBxHQQ" if self._wide else "IIIBxH")
        self.size = self._layout.size
        value_at = header.word_size  # in both classes
        self.region_byte = value_at + (2 if header.byte_order == "<" else header.word_size - 3)

    def parse(self, table: bytes, index: int = 0) -> Entry:
        fields = self._layout.unpack_from(table, index * self.size)
        if self._wide:
            name, info, section, value, size = fields
        else:
            name, value, size, info, section = fields
        return Entry(value, size, name, info, section)


class SymbolTable:
    """The third byte of every value, sliced out at C speed, is an index of the table by 64 KiB regions."""

    def __init__(self, header: Header, table: bytes, name_at: Callable[[int], str]) -> None:
        self._format = EntryFormat(header)
        self._table = table
        self._name_at = name_at
        self._column = table[self._format.region_byte :: self._format.size][: len(table) // self._format.size]
        self._regions: dict[int, list[Entry]] = {}

    def at(self, value: int) -> Symbol | None:
        covering = [entry for entry in islice(self._downwards(value), _NEIGHBOURS) if value < entry.value + entry.size]
        if not covering:
            return None
        aliases = [entry for entry in covering if entry.value == covering[0].value]
        # Like gdb: a global name before a local one, and then the last in the alphabet.
        _, name = max((entry.info >> 4 != 0, self._name_at(entry.name).partition("@")[0]) for entry in aliases)
        return Symbol(name, covering[0].value) if name else None

    def _downwards(self, value: int) -> Iterator[Entry]:
        """The entries that start at or below a value, nearest first, as far as the first region below that has any."""
        top = value >> _REGION_BITS
        for region in range(top, max(top - 256, -1), -1):
            entries = self._entries(region & 0xFF)
            first = bisect_left(entries, (region << _REGION_BITS,))
            last = bisect_left(entries, (min(value + 1, (region + 1) << _REGION_BITS),))
            yield from (entries[index] for index in range(last - 1, first - 1, -1))
            if last > first and (region < top or value < entries[last - 1].value + entries[last - 1].size):
                return

    def _entries(self, byte: int) -> list[Entry]:
        entries = self._regions.get(byte)
        if entries is None:
            parsed = (self._format.parse(self._table, index) for index in _occurrences(self._column, byte))
            entries = self._regions[byte] = sorted(
                entry for entry in parsed if entry.size and entry.is_defined and entry.info & 0xF in _NAMED_TYPES
            )
        return entries


def find_value(header: Header, table: bytes, strings: bytes, name: str) -> int | None:
    entry_format = EntryFormat(header)
    for name_offset in _occurrences(strings, name.encode() + b"\0"):  # a name may be stored as the end of another
        for at in _occurrences(table, header.layout("I").pack(name_offset)):
            if at % entry_format.size == 0 and at + entry_format.size <= len(table):
                entry = entry_format.parse(table, at // entry_format.size)
                if entry.is_defined:
                    return entry.value
    return None


def _occurrences(data: bytes, wanted: bytes | int) -> Iterator[int]:
    at = data.find(wanted)
    while at >= 0:
        yield at
        at = data.find(wanted, at + 1)


def string_at(read: Callable[[int, int], bytes], table_size: int, offset: int) -> str:
    """A name from a string table; empty when it lies outside or has no end."""
    if offset < table_size:
        for size in (256, MAX_SYMBOL_NAME):
            text, end, _ = read(offset, min(size, table_size - offset)).partition(b"\0")
            if end:
                return text.decode(errors="replace")
    return ""
