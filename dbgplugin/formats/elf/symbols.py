"""Finds the symbol at an address in an ELF symbol table, decoding only the entries that lie near it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import groupby, islice
from typing import AnyStr

from dbgplugin.formats.elf.headers import EM_ARM, Header
from dbgplugin.formats.structures import Section
from dbgplugin.model.debug_info import Symbol
from dbgplugin.model.records import NamedTuple

MAX_SYMBOL_NAME = 1 << 14
MAX_SEARCHED = 1 << 30  # bytes of a section
_PIECE = 1 << 16
_NAMED_TYPES = frozenset({0, 1, 2, 10})  # no type (as in assembly), variable, function, indirect function
_INDIRECT_FUNCTION = 10
_FUNCTION_TYPES = (2, _INDIRECT_FUNCTION)
_SHN_RESERVED = 0xFF00
_PAGE_BITS = 12
_PAGES_SEARCHED = 1 << 12
_HIGH_HALVES = bytes(byte >> 4 for byte in range(256))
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

    @property
    def is_indirect(self) -> bool:
        return self.info & 0xF == _INDIRECT_FUNCTION


class EntryFormat:
    def __init__(self, header: Header) -> None:
        self._wide = header.word_size == 8
        self._layout = header.layout("IBxHQQ" if self._wide else "IIIBxH")
        self._marks_thumb = header.machine == EM_ARM
        self.size = self._layout.size

    def parse(self, table: bytes, index: int = 0) -> Entry:
        fields = self._layout.unpack_from(table, index * self.size)
        if self._wide:
            name, info, section, value, size = fields
        else:
            name, value, size, info, section = fields
            if self._marks_thumb and info & 0xF in _FUNCTION_TYPES:
                value &= ~1
        return Entry(value, size, name, info, section)


class SymbolTable:
    """Finds symbols by address, with no pass of Python's over the table.

    Each entry has one character in a string, made of the bits of its value that tell its 4 KiB page within 16 MiB. So
    a search of that string finds a page's entries.
    """

    def __init__(self, header: Header, table: bytes, name_at: Callable[[int], str]) -> None:
        self._format = EntryFormat(header)
        self._table = table
        self._name_at = name_at
        word, size = header.word_size, self._format.size  # in both classes, the value is an entry's second word
        second, third = (word + 1, word + 2) if header.byte_order == "<" else (2 * word - 2, 2 * word - 3)
        end = len(table) - len(table) % size
        characters = bytearray(2 * (end // size))
        characters[::2], characters[1::2] = table[third:end:size], table[second:end:size].translate(_HIGH_HALVES)
        self._pages = characters.decode("utf-16-le")
        self._entries: dict[int, list[Entry]] = {}  # by page

    def at(self, value: int) -> Symbol | None:
        for start, aliases in islice(groupby(self._downwards(value), lambda entry: entry.value), _NEIGHBOURS):
            # Like gdb: a global name before a local one, and then the last in the alphabet.
            names = [
                (e.info >> 4 != 0, self._name_at(e.name).partition("@")[0]) for e in aliases if value < start + e.size
            ]
            if names:
                name = max(names)[1]
                return Symbol(name, start) if name else None
        return None

    def _downwards(self, value: int) -> Iterator[Entry]:
        """The functions and variables that start at or below a value, nearest first."""
        top = value >> _PAGE_BITS
        for page in range(top, max(top - _PAGES_SEARCHED, -1), -1):
            if page not in self._entries:
                self._entries[page] = self._entries_in(page)
            if entries := self._entries[page]:
                yield from (entry for entry in entries if entry.value <= value)

    def _entries_in(self, page: int) -> list[Entry]:
        if (character := chr((page & 0xF) << 8 | page >> 4 & 0xFF)) not in self._pages:
            return []
        entries = (self._format.parse(self._table, index) for index in occurrences(self._pages, character))
        named = (
            e
            for e in entries
            if e.value >> _PAGE_BITS == page and e.size and e.is_defined and e.info & 0xF in _NAMED_TYPES
        )
        return sorted(named, reverse=True)


def find_value(header: Header, table: Section, strings: Section, name: str) -> int | None:
    entry_format = EntryFormat(header)
    for name_offset in _search(strings, name.encode() + b"\0"):  # a name may be stored as the end of another
        for at in _search(table, header.layout("I").pack(name_offset)):
            if at % entry_format.size == 0 and at + entry_format.size <= table.size:
                entry = entry_format.parse(table.read(at, entry_format.size))
                if entry.is_defined:
                    return entry.value
    return None


def _search(section: Section, wanted: bytes) -> Iterator[int]:
    """Finds bytes in a section a piece at a time, since filling fresh memory costs more than the search."""
    for start in range(0, min(section.size, MAX_SEARCHED), _PIECE):
        piece = section.read(start, min(_PIECE + len(wanted) - 1, section.size - start))
        yield from (start + at for at in occurrences(piece, wanted))


def occurrences(data: AnyStr, wanted: AnyStr) -> Iterator[int]:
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
