"""Source lines from .debug_line alone, running only the sequence that covers an address.

The usual way in is through .debug_info, which is ten times the size, and compressed. But every sequence names its
address in an instruction whose bytes can be searched for at C speed; a false match is harmless, as it covers nothing.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from struct import Struct

from dbgplugin.formats.dwarf.cursor import Cursor
from dbgplugin.formats.elf.symbols import string_at
from dbgplugin.formats.structures import DebugFile, Section
from dbgplugin.model.debug_info import SourceLine
from dbgplugin.model.errors import CorruptError

MAX_LINE_UNIT = 64 << 20
_CANDIDATES = 4  # sequences to try, nearest first
_END_SEQUENCE = b"\0\1\1"
_OVERLAP = 16  # of the pieces that are searched
_PIECE = 1 << 16
_COPY, _ADVANCE_PC, _ADVANCE_LINE, _SET_FILE, _SET_COLUMN, _NEGATE_STMT = range(1, 7)
_CONST_ADD_PC, _FIXED_ADVANCE_PC = 8, 9
_END, _SET_ADDRESS = b"\1", b"\2"  # extended opcodes
_PATH = 1
_FORM_STRING, _FORM_STRP, _FORM_LINE_STRP, _FORM_UDATA, _FORM_BLOCK = 0x08, 0x0E, 0x1F, 0x0F, 0x09
_FORM_SIZES = {0x0B: 1, 0x05: 2, 0x06: 4, 0x07: 8, 0x1E: 16}


class _Unit:
    """One compilation's header, and its program."""

    def __init__(self, data: bytes, image: DebugFile) -> None:
        self._byte_order = image.byte_order
        self._data = cursor = Cursor(data, image.byte_order, image.word_size)
        _, self._offset_size = cursor.unit_length()
        self._version = cursor.unsigned(2)
        if self._version >= 5:
            cursor.take(2)  # the sizes of an address and of a segment selector
        header_size = cursor.unsigned(self._offset_size)
        self.program_at = cursor.at + header_size
        self._step = cursor.byte()
        cursor.take(2 if self._version >= 4 else 1)
        self._line_base, self._line_range, self._opcode_base = cursor.signed(1), cursor.byte(), cursor.byte()
        if not (2 <= self._version <= 5 and self._line_range and self._opcode_base):
            raise CorruptError("a line table has an unknown version, or is damaged")
        self._operand_counts = cursor.take(self._opcode_base - 1)

    @cached_property
    def files(self) -> list[bytes | tuple[str, int]]:
        """The unit's files by index: a name, or the section and offset of one."""
        cursor = self._data
        if self._version >= 5:
            self._entries(cursor)  # the folders
            return self._entries(cursor)
        while cursor.string():
            pass
        files: list[bytes | tuple[str, int]] = [b""]
        while name := cursor.string():
            files.append(name)
            for _ in ("folder", "time", "size"):
                cursor.uleb()
        return files

    def _entries(self, cursor: Cursor) -> list[bytes | tuple[str, int]]:
        columns = [(cursor.uleb(), cursor.uleb()) for _ in range(cursor.byte())]
        count = cursor.uleb() if columns else 0
        rows = ({content: self._value(cursor, form) for content, form in columns} for _ in range(count))
        return [row.get(_PATH, b"") for row in rows]

    def _value(self, cursor: Cursor, form: int) -> bytes | tuple[str, int]:
        if form in (_FORM_STRP, _FORM_LINE_STRP):
            return ".debug_str" if form == _FORM_STRP else ".debug_line_str", cursor.unsigned(self._offset_size)
        if form == _FORM_STRING:
            return cursor.string()
        if form == _FORM_UDATA:
            cursor.uleb()
        elif form == _FORM_BLOCK:
            cursor.block()
        elif form in _FORM_SIZES:
            cursor.take(_FORM_SIZES[form])
        else:
            raise CorruptError(f"the form {form:#x} in a line table is not known")
        return b""

    def row_at(self, wanted: int, at: int) -> tuple[int, int] | None:
        """The file and line of an address, if the sequence that starts at this offset covers it.

        A large C++ file has one sequence of 100,000 instructions, so the common ones make no call.
        """
        data, operands = self._data.data, Cursor(self._data.data, self._byte_order, self._data.word_size)
        step, line_base, line_range, opcode_base = self._step, self._line_base, self._line_range, self._opcode_base
        address, file, line, row_file, row_line = 0, 1, 1, None, 0
        while at + 1 < len(data):
            opcode = data[at]
            at += 1
            if opcode >= opcode_base:
                address += (opcode - opcode_base) // line_range * step
                line += line_base + (opcode - opcode_base) % line_range
            elif opcode == _SET_COLUMN and data[at] < 0x80:
                at += 1
                continue
            elif opcode == _NEGATE_STMT:
                continue
            elif opcode == _ADVANCE_LINE and data[at] < 0x80:
                line += (data[at] ^ 0x40) - 0x40
                at += 1
                continue
            elif opcode != _COPY:
                operands.at = at
                address, file, line, is_end = self._run_rare(opcode, operands, address, file, line)
                at = operands.at
                if not is_end:
                    continue
                if address <= wanted:
                    return None
            if address > wanted:
                return None if row_file is None else (row_file, row_line)
            row_file, row_line = file, line
        return None

    def _run_rare(
        self, opcode: int, operands: Cursor, address: int, file: int, line: int
    ) -> tuple[int, int, int, bool]:
        """The new address, file and line, and whether the sequence has ended."""
        if opcode == _ADVANCE_LINE:
            line += operands.sleb()
        elif opcode == _SET_FILE:
            file = operands.uleb()
        elif opcode == _ADVANCE_PC:
            address += operands.uleb() * self._step
        elif opcode == _CONST_ADD_PC:
            address += (255 - self._opcode_base) // self._line_range * self._step
        elif opcode == _FIXED_ADVANCE_PC:
            address += operands.unsigned(2)
        elif opcode:
            for _ in range(self._operand_counts[opcode - 1]):
                operands.uleb()
        else:
            extended = operands.block()
            if extended.startswith(_SET_ADDRESS):
                address = int.from_bytes(extended[1:], operands.order)
            return address, file, line, extended == _END
        return address, file, line, False

    def sequence_start(self, set_address: bytes, at: int) -> int:
        """Finds the start of the sequence that holds this offset, whose instruction need not be its first address."""
        data = self._data.data
        while (earlier := data.rfind(set_address, self.program_at, at)) >= 0:
            if data.find(_END_SEQUENCE, earlier, at) >= 0 and (ended := self._last_end(earlier, at)):
                return ended
            at = earlier
        return self.program_at

    def _last_end(self, start: int, stop: int) -> int | None:
        """Finds the last end of a sequence in a range, by running its instructions.

        Searching cannot tell the end of a sequence from an address's last byte with two `copy` after it.
        """
        cursor, ended = Cursor(self._data.data, self._byte_order, self._data.word_size, start), None
        while cursor.at < stop:
            opcode = cursor.byte()
            if opcode < self._opcode_base and self._run_rare(opcode, cursor, 0, 0, 0)[3]:
                ended = cursor.at
        return ended


class LineFinder:
    def __init__(self, image: DebugFile, table: Section) -> None:
        self._image = image
        _, self._size, self._read = table
        self._set_address = bytes([0, image.word_size + 1]) + _SET_ADDRESS
        self._addresses = re.compile(b"%b(?=.{%d})" % (re.escape(self._set_address), image.word_size), re.DOTALL)
        self._strings = {name: image.section(name) for name in (".debug_str", ".debug_line_str")}
        self.table_offsets = [0]  # and the end of the last
        self._starts: list[tuple[int, int]] = []  # each address that is set, and the offset of that instruction
        for offset in range(0, self._size, _PIECE):
            self._index(offset, self._read(offset, min(_PIECE + _OVERLAP, self._size - offset)))
        self._starts.sort()
        # An address is asked about for its line and then for its inlined calls, and its neighbours come next.
        self._find, self._unit = lru_cache(1)(self._search), lru_cache(1)(self._read_unit)

    def _index(self, offset: int, piece: bytes) -> None:
        units, address_code = self.table_offsets, "3xQ" if self._image.word_size == 8 else "3xI"
        short, long, word = (Struct(self._image.byte_order + codes) for codes in ("I", "4xQ", address_code))
        at, last = units[-1] - offset, len(piece) - long.size
        while 0 <= at <= last:
            (length,) = short.unpack_from(piece, at)
            size = 4 + length if length != 0xFFFFFFFF else 12 + long.unpack_from(piece, at)[0]
            if size < 12:
                break
            at += size
            units.append(offset + at)
        for found in self._addresses.finditer(piece):
            # The linker leaves dropped functions at zero.
            if (at := found.start()) < _PIECE and (address := word.unpack_from(piece, at)[0]):
                self._starts.append((address, offset + at))

    def at(self, address: int) -> SourceLine | None:
        found = self._find(address)
        return self._source_line(found[1], *found[2]) if found else None

    def unit_at(self, address: int) -> tuple[int, Callable[[int, int], SourceLine | None]] | None:
        """The offset of the table that covers an address, and the way from its file and line numbers to names."""
        found = self._find(address)
        return (found[0], partial(self._source_line, found[1])) if found else None

    def _search(self, address: int) -> tuple[int, _Unit, tuple[int, int]] | None:
        """Finds the unit and the row for an address. A damaged unit is an error, unless another covers the address."""
        last, damage = bisect_right(self._starts, (address + 1,)), None
        for _, offset in reversed(self._starts[max(last - _CANDIDATES, 0) : last]):
            index = bisect_right(self.table_offsets, offset)
            start, end = self.table_offsets[index - 1], (self.table_offsets[index : index + 1] or [self._size])[0]
            try:
                unit = self._unit(start, end)
                if row := unit.row_at(address, unit.sequence_start(self._set_address, offset - start)):
                    return start, unit, row
            except CorruptError as error:
                damage = damage or error
        if damage:
            raise damage
        return None

    def _read_unit(self, start: int, end: int) -> _Unit:
        if end > self._size:
            raise CorruptError("a line table is cut short")
        if end - start > MAX_LINE_UNIT:
            raise CorruptError(f"a line table is larger than {MAX_LINE_UNIT} bytes")
        return _Unit(self._read(start, end - start), self._image)

    def _source_line(self, unit: _Unit, file: int, line: int) -> SourceLine | None:
        name = self._file_name(unit, file)
        return SourceLine(name, line) if name and line > 0 else None

    def _file_name(self, unit: _Unit, index: int) -> str:
        if not 0 <= index < len(unit.files):
            raise CorruptError("a line table lacks a file that it refers to")
        name = unit.files[index]
        if isinstance(name, bytes):
            return name.decode(errors="replace").rpartition("/")[2]
        section, offset = self._strings[name[0]], name[1]
        return string_at(section.read, section.size, offset).rpartition("/")[2] if section else ""
