"""Finds a function's entry in .eh_frame or .debug_frame."""

from __future__ import annotations

from bisect import bisect_right
from contextlib import suppress
from functools import cached_property

from dbgplugin.formats.dwarf.cursor import Cursor
from dbgplugin.formats.structures import Section
from dbgplugin.model.errors import CorruptError, TargetError
from dbgplugin.model.memory import Memory
from dbgplugin.native.unwind import cfi
from dbgplugin.native.unwind.rules import Rule
from dbgplugin.process.module import Module

MAX_ENTRY_SIZE = 1 << 20
MAX_UNINDEXED_ENTRIES = 2_000_000
_SORTED_PAIRS = 0x3B  # the index's only usual form: signed 32-bit offsets from its own start
_LONGEST_LENGTH = 12


class FrameSection:
    """Reads .eh_frame or .debug_frame, which differ only in how an entry points at its CIE."""

    def __init__(self, section: Section, memory: Memory, bias: int, is_eh_frame: bool = True) -> None:
        self._section = section
        self._arch = memory.arch
        self._bias = bias
        self._is_eh_frame = is_eh_frame
        self._cies: dict[int, cfi.Cie] = {}

    def rule_at(self, address: int) -> Rule | None:
        starts, offsets = self._index
        index = bisect_right(starts, address) - 1
        return self.rule_in_entry(offsets[index], address) if index >= 0 else None

    def rule_in_entry(self, offset: int, address: int) -> Rule | None:
        fde = self._fde(offset)
        if fde is None or not fde.start <= address < fde.end:
            return None
        return cfi.rule_at(fde, address, self._arch.byte_order)

    @cached_property
    def _index(self) -> tuple[list[int], list[int]]:
        found, offset = [], 0
        with suppress(TargetError):  # the entries before any damage still serve
            for _ in range(MAX_UNINDEXED_ENTRIES):
                body, length, _ = self._extent(offset)
                if length:
                    fde = self._fde(offset)
                    if fde and self._bias != fde.start < fde.end:  # the linker leaves dropped functions at zero
                        found.append((fde.start, offset))
                offset = body + length
        found.sort()
        return [start for start, _ in found], [offset for _, offset in found]

    def _cursor(self, offset: int, size: int) -> Cursor:
        if not 0 <= offset <= self._section.size - size:
            raise CorruptError("an entry lies outside its unwind table")
        return Cursor(self._section.read(offset, size), self._arch.byte_order, self._arch.word_size)

    def _extent(self, offset: int) -> tuple[int, int, int]:
        """Where an entry's body starts, its length, and the size of the id at its start."""
        head = self._cursor(offset, max(4, min(_LONGEST_LENGTH, self._section.size - offset)))
        length, id_size = head.unit_length()
        if length > MAX_ENTRY_SIZE:
            raise CorruptError(f"an entry of an unwind table is longer than {MAX_ENTRY_SIZE} bytes")
        return offset + head.at, length, 4 if self._is_eh_frame else id_size

    def _open(self, offset: int) -> tuple[Cursor, int, int | None]:
        """An entry's body from after its id, the body's offset, and its CIE's offset, or None if it is a CIE."""
        body, length, id_size = self._extent(offset)
        cursor = self._cursor(body, length)
        pointer = cursor.unsigned(id_size)
        if self._is_eh_frame:
            return cursor, body, body - pointer if pointer else None
        return cursor, body, None if pointer == (1 << 8 * id_size) - 1 else pointer

    def _fde(self, offset: int) -> cfi.Fde | None:
        cursor, body, cie_offset = self._open(offset)
        if cie_offset is None:
            return None
        if cie_offset not in self._cies:
            cie_cursor, _, parent = self._open(cie_offset)
            if parent is not None:
                raise CorruptError("an entry of an unwind table points at no CIE")
            self._cies[cie_offset] = cfi.parse_cie(cie_cursor)
        return cfi.parse_fde(cursor, self._cies[cie_offset], self._section.address + body, self._bias)


class IndexedEhFrame:
    """Searches the linker's sorted index where it lies, so that a lookup reads a few dozen words and one entry."""

    def __init__(self, index: Section, pairs_at: int, count: int, module: Module, memory: Memory) -> None:
        self._index = index
        self._pairs_at = pairs_at
        self._count = count
        self._pair = memory.layout("ii")
        # Only the index is a segment, so the table's own bounds are unknown.
        whole = Section(module.start, module.end - module.start, lambda at, size: memory.read(module.start + at, size))
        self._entries = FrameSection(whole, memory, module.bias)
        self._index_offset = index.address - module.start

    def rule_at(self, address: int) -> Rule | None:
        wanted, low, high, entry = address - self._index.address, 0, self._count, None
        while low < high:
            middle = (low + high) // 2
            start, offset = self._pair.unpack(self._index.read(self._pairs_at + middle * 8, 8))
            if start <= wanted:
                low, entry = middle + 1, offset
            else:
                high = middle
        return None if entry is None else self._entries.rule_in_entry(self._index_offset + entry, address)


def eh_frame(module: Module, memory: Memory) -> IndexedEhFrame | FrameSection | None:
    index = module.unwind_section("eh_frame_hdr")
    if index:
        head = Cursor(index.read(0, min(index.size, 24)), memory.arch.byte_order, memory.word_size)
        version, table_encoding, count_encoding, pair_encoding = head.take(4)
        if version == 1 and pair_encoding == _SORTED_PAIRS and count_encoding != cfi.OMITTED:
            cfi.read_pointer(head, table_encoding, index.address)
            count = cfi.read_pointer(head, count_encoding, index.address)
            return IndexedEhFrame(index, head.at, min(count, (index.size - head.at) // 8), module, memory)
    section = module.unwind_section("eh_frame")
    return FrameSection(section, memory, module.bias) if section else None


def debug_frame(module: Module, memory: Memory) -> FrameSection | None:
    section = module.unwind_section("debug_frame")
    return FrameSection(section, memory, module.bias, is_eh_frame=False) if section else None
