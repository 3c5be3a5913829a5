"""The units of .debug_info, opened one at a time with pyelftools."""

from __future__ import annotations

import io
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from elftools.dwarf.dwarfinfo import DebugSectionDescriptor, DwarfConfig, DWARFInfo

from dbgplugin.formats.dwarf.cursor import Cursor
from dbgplugin.formats.dwarf.outline import Outline, outline, read_shapes
from dbgplugin.formats.files import Read
from dbgplugin.formats.structures import DebugFile
from dbgplugin.model.errors import CorruptError

MAX_UNIT = 256 << 20
MAX_UNITS = 1_000_000
_MAX_ABBREVIATIONS = 1 << 20
_UNITS_TRIED = 200  # where they are not in the order of their line tables
_READ = ("info", "abbrev", "str", "line_str", "str_offsets", "addr", "ranges", "rnglists", "loclists")
_UNREAD = ("aranges", "frame", "loc", "line", "pubtypes", "pubnames", "sup", "types")
_TYPE_UNITS = (2, 6)


class _Stream(io.RawIOBase):
    """A section as a file read on demand: pyelftools would load it whole, which may be gigabytes."""

    def __init__(self, read: Read, size: int) -> None:
        self._read, self._size, self._at = read, size, 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        size = min(len(buffer), self._size - self._at)
        if size <= 0:
            return 0
        buffer[:size] = self._read(self._at, size)
        self._at += size
        return size


class Units:
    def __init__(self, image: DebugFile, shared: Units | None = None) -> None:
        """Takes the file, and the `shared` one into which dwz has moved entries and strings."""
        self.shared = shared
        self._image = image
        found = {name: image.section(f".debug_{name}") for name in _READ}
        self._sections = {name: (section.read, section.size) for name, section in found.items() if section}
        sections: dict[str, Any] = {f"debug_{name}_sec": None for name in (*_READ, *_UNREAD)}
        for name, (read, size) in self._sections.items():
            stream = io.BufferedReader(_Stream(read, size))
            sections[f"debug_{name}_sec"] = DebugSectionDescriptor(stream, name, 0, size, 0)
        config = DwarfConfig(image.byte_order == "<", "", image.word_size)
        make: Callable[..., Any] = DWARFInfo
        self.dwarf = make(config, eh_frame_sec=None, gnu_debugaltlink_sec=None, **sections)
        self.dwarf.supplementary_dwarfinfo = shared and shared.dwarf
        self._outlines: dict[int, Outline] = {}

    def holding(self, offset: int) -> Any:
        return self.dwarf.get_CU_at(self._starts[0][bisect_right(self._starts[0], offset) - 1])

    def with_line_table(self, table: int, tables: list[int]) -> Iterator[Any]:
        """Yields the units that use a line table.

        Linkers keep units and line tables in one order. .debug_aranges would say, but clang writes none.
        """
        starts = self._starts[1]
        # Each probe costs pyelftools milliseconds. Mostly there is one unit to a table, and then none is needed.
        alike = bisect_right(tables, table) - 1
        if len(starts) == len(tables) - 1 > alike and self._line_table(starts[alike]) == table:
            yield self.dwarf.get_CU_at(starts[alike])
            return
        low, high = 0, len(starts)
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if self._line_table(starts[middle]) < table else (low, middle)
        if low == len(starts) or self._line_table(starts[low]) != table:
            low = next((at for at, start in enumerate(starts[:_UNITS_TRIED]) if self._line_table(start) == table), -1)
        if low < 0:
            raise CorruptError("no unit of .debug_info goes with a line table")
        while low < len(starts) and self._line_table(starts[low]) == table:
            yield self.dwarf.get_CU_at(starts[low])
            low += 1

    def outline(self, unit: Any) -> Outline:
        if unit.cu_offset not in self._outlines:
            if unit.size > MAX_UNIT:
                raise CorruptError(f"a unit of .debug_info is larger than {MAX_UNIT} bytes")
            abbreviations = self._cursor("abbrev", unit["debug_abbrev_offset"], _MAX_ABBREVIATIONS)
            shapes = read_shapes(abbreviations, unit["version"], unit.dwarf_format() // 8)
            start = unit.cu_die_offset
            entries = self._cursor("info", start, unit.cu_offset + unit.size - start)
            self._outlines[unit.cu_offset] = outline(entries, start, shapes)
        return self._outlines[unit.cu_offset]

    def _line_table(self, start: int) -> int:
        """The offset of a unit's line table; below every real one for the partial units, which dwz puts first."""
        top = self.dwarf.get_CU_at(start).get_top_DIE()
        table = top.attributes.get("DW_AT_stmt_list")
        return int(table.value) if table and top.tag != "DW_TAG_partial_unit" else -1

    @cached_property
    def _starts(self) -> tuple[list[int], list[int]]:
        """The offsets of every unit, and of those that may describe code."""
        every: list[int] = []
        of_code, at = [], 0
        while at < self._sections["info"][1]:
            cursor = self._cursor("info", at, 16)
            size = cursor.unit_length()[0] + cursor.at
            if cursor.unsigned(2) < 5 or cursor.byte() not in _TYPE_UNITS:
                of_code.append(at)
            every.append(at)
            at += size
            if len(every) > MAX_UNITS:
                raise CorruptError(f".debug_info has more than {MAX_UNITS} units")
        return every, of_code

    def _cursor(self, section: str, start: int, most: int) -> Cursor:
        read, size = self._sections[section]
        return Cursor(read(start, min(most, size - start)), self._image.byte_order, self._image.word_size)
