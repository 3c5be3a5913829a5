"""Finds a function's entry in __unwind_info, Mach-O's two-level table of 32-bit encodings."""

from __future__ import annotations

from bisect import bisect_right
from functools import cached_property
from struct import Struct
from typing import Any

from dbgplugin.formats.structures import Section
from dbgplugin.model.errors import CorruptError
from dbgplugin.model.memory import Memory
from dbgplugin.model.records import NamedTuple
from dbgplugin.native.unwind import compact_rules
from dbgplugin.native.unwind.dwarf_tables import FrameSection
from dbgplugin.native.unwind.rules import Rule
from dbgplugin.process.module import Module

MAX_PAGES = 1 << 16
_HEADER = Struct("<III8xII")
_INDEX_ENTRY = Struct("<II4x")
_PAGE_HEADER = Struct("<IHHHH")
_REGULAR_ENTRY = Struct("<II")
_WORD = Struct("<I")
_REGULAR, _COMPRESSED = 2, 3


class Entry(NamedTuple):
    start: int  # from the image's header; the linker merges neighbours that have the same encoding
    encoding: int


class UnwindInfo:
    """Looks a function up in __unwind_info, reading only the index and one page."""

    def __init__(self, section: Section) -> None:
        self._section = section
        ((version, self._common_at, self._common_count, index_at, count),) = self._array(_HEADER, 0, 1)
        if version != 1:
            raise CorruptError(f"version {version} of __unwind_info is not known")
        if count > MAX_PAGES:
            raise CorruptError(f"__unwind_info has more than {MAX_PAGES} pages")
        self._index = self._array(_INDEX_ENTRY, index_at, count)
        self._pages: dict[int, list[Entry]] = {}

    def entry_at(self, offset: int) -> Entry | None:
        after = (offset, 1 << 32)
        number = bisect_right(self._index, after) - 1
        if not 0 <= number < len(self._index) - 1:  # the last only marks the end
            return None
        if number not in self._pages:
            self._pages[number] = self._page(*self._index[number])
        entries = self._pages[number]
        index = bisect_right(entries, after) - 1
        return entries[index] if index >= 0 else None

    def _page(self, base: int, at: int) -> list[Entry]:
        ((kind, entries_at, count, encodings_at, encoding_count),) = self._array(_PAGE_HEADER, at, 1)
        if kind == _REGULAR:
            return [Entry(*entry) for entry in self._array(_REGULAR_ENTRY, at + entries_at, count)]
        if kind != _COMPRESSED:
            raise CorruptError(f"a page of __unwind_info is of the unknown kind {kind}")
        # An entry has 8 bits to choose among the table's common encodings and then the page's own.
        encodings = self._array(_WORD, self._common_at, min(self._common_count, 256))
        encodings += self._array(_WORD, at + encodings_at, encoding_count)
        words = [word for (word,) in self._array(_WORD, at + entries_at, count)]
        if words and max(words) >> 24 >= len(encodings):
            raise CorruptError("an entry of __unwind_info has no encoding")
        return [Entry(base + (word & 0xFFFFFF), encodings[word >> 24][0]) for word in words]

    def _array(self, layout: Struct, at: int, count: int) -> list[tuple[Any, ...]]:
        if count and at + count * layout.size > self._section.size:
            raise CorruptError("a part of __unwind_info lies outside it")
        return list(layout.iter_unpack(self._section.read(at, count * layout.size))) if count else []


class CompactTable:
    """Gives __unwind_info's rules, which hold in a function's body. Those left to DWARF omit epilogues too."""

    def __init__(self, section: Section, module: Module, memory: Memory) -> None:
        self._info = UnwindInfo(section)
        self._module = module
        self._memory = memory

    def rule_at(self, address: int) -> Rule | None:
        start = self._module.start
        entry = self._info.entry_at(address - start)
        if entry is None:
            return None
        offset = compact_rules.dwarf_offset(self._memory.arch, entry.encoding)
        if offset is None:
            return compact_rules.decode(self._memory, entry.encoding, start + entry.start)
        # An offset too large for its field is stored as 0 or as the largest value.
        if offset in (0, compact_rules.LARGEST_DWARF_OFFSET):
            return self._eh_frame.rule_at(address)
        return self._eh_frame.rule_in_entry(offset, address)

    @cached_property
    def _eh_frame(self) -> FrameSection:
        section = self._module.unwind_section("eh_frame")
        if section is None:
            raise CorruptError("__unwind_info refers to __eh_frame, and there is none")
        return FrameSection(section, self._memory, self._module.bias)


def compact_unwind(module: Module, memory: Memory) -> CompactTable | None:
    section = module.unwind_section("unwind_info")
    return CompactTable(section, module, memory) if section else None
