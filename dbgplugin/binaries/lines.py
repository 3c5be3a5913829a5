"""Source lines from .debug_line alone, running only the sequence that covers an address.

The usual way in is through .debug_info, which is ten times the size, and compressed. But every sequence names its
address in an instruction whose bytes can be searched for at C speed; a false match is harmless, as it covers nothing.
"""

from __future__ import annotations

import re
from array import array
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from dbgplugin.binaries.cursor import Cursor
from dbgplugin.binaries.files import ElfFile
from dbgplugin.binaries.module import SourceLine
from dbgplugin.binaries.symbols import string_at
from dbgplugin.model.errors import CorruptError

MAX_LINE_UNIT = 64 << 20
_CANDIDATES = 4  # sequences to try, nearest first
_END_SEQUENCE = b"\0\1\1"
_LONGEST_PREAMBLE = 16  # what a sequence may do before it sets its address
_COPY, _ADVANCE_PC, _ADVANCE_LINE, _SET_FILE, _CONST_ADD_PC, _FIXED_ADVANCE_PC = 1, 2, 3, 4, 8, 9
_END, _SET_ADDRESS = 1, 2
_PATH = 1
_FORM_STRING, _FORM_STRP, _FORM_LINE_STRP, _FORM_UDATA, _FORM_BLOCK = 0x08, 0x0E, 0x1F, 0x0F, 0x09
_FORM_SIZES = {0x0B: 1, 0x05: 2, 0x06: 4, 0x07: 8, 0x1E: 16}


class _Row(NamedTuple):
    address: int
    file: int
    line: int  # 0 for none, and at the end of a sequence


class _Unit:
    """One compilation's header, and its program."""

    def __init__(self, cursor: Cursor) -> None:
        self._data = cursor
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
        """By index: a name, or the section and offset of one."""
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

    def rows(self, cursor: Cursor) -> Iterator[_Row]:
        """Of the sequence that starts at the cursor."""
        address, file, line = 0, 1, 1
        step, line_base, line_range, opcode_base = self._step, self._line_base, self._line_range, self._opcode_base
        while True:
            opcode = cursor.byte()
            if opcode >= opcode_base:
                advance, line_step = divmod(opcode - opcode_base, line_range)
                address += advance * step
                line += line_base + line_step
                yield _Row(address, file, line)
            elif opcode == _COPY:
                yield _Row(address, file, line)
            elif opcode == _ADVANCE_LINE:
                line += cursor.sleb()
            elif opcode == _SET_FILE:
                file = cursor.uleb()
            elif opcode == _ADVANCE_PC:
                address += cursor.uleb() * step
            elif opcode == _CONST_ADD_PC:
                address += (255 - opcode_base) // line_range * step
            elif opcode == _FIXED_ADVANCE_PC:
                address += cursor.unsigned(2)
            elif opcode:
                for _ in range(self._operand_counts[opcode - 1]):
                    cursor.uleb()
            elif (extended := cursor.block())[:1] == bytes([_END]):
                yield _Row(address, file, 0)
                return
            elif extended[:1] == bytes([_SET_ADDRESS]):
                address = int.from_bytes(extended[1:], cursor.order)


class _Sequence:
    """Run only as far as has been asked for."""

    def __init__(self, unit: _Unit, cursor: Cursor) -> None:
        self.unit = unit
        self._pending = unit.rows(cursor)
        self._rows: list[_Row] = []

    def row_at(self, address: int) -> _Row | None:
        rows = self._rows
        while not rows or rows[-1].address <= address:
            row = next(self._pending, None)
            if row is None:
                return None
            rows.append(row)
        index = bisect_right(rows, (address + 1,)) - 1
        return rows[index] if index >= 0 else None


class LineFinder:
    def __init__(self, image: ElfFile) -> None:
        self._image = image
        self._read, self._size = image.reader(image.sections[".debug_line"])
        self._unit_offsets = array("Q")
        self._sequences: dict[int, _Sequence] = {}
        self._strings = {
            name: image.reader(image.sections[name])
            for name in (".debug_str", ".debug_line_str")
            if name in image.sections
        }
        self._starts = sorted(self._find_sequences())

    def at(self, address: int) -> SourceLine | None:
        last = bisect_right(self._starts, (address + 1,))
        for _, offset in reversed(self._starts[max(last - _CANDIDATES, 0) : last]):
            with suppress(CorruptError):
                sequence = self._sequence(offset)
                if row := sequence.row_at(address):
                    name = self._file_name(sequence.unit, row.file)
                    return SourceLine(name, row.line) if name and row.line > 0 else None
        return None

    def _cursor(self, data: bytes, at: int = 0) -> Cursor:
        return Cursor(data, self._image.header.byte_order, self._image.header.word_size, at)

    def _units(self) -> Iterator[tuple[int, bytes]]:
        offset = 0
        while offset + 12 <= self._size:
            head = self._cursor(self._read(offset, 12))
            size = head.unit_length()[0] + head.at
            if not 12 <= size <= min(MAX_LINE_UNIT, self._size - offset):
                return
            self._unit_offsets.append(offset)
            yield offset, self._read(offset, size)
            offset += size

    def _find_sequences(self) -> Iterator[tuple[int, int]]:
        """The first address and the offset of each."""
        word = self._image.header.layout("P")
        set_address = re.compile(re.escape(bytes([0, word.size + 1, _SET_ADDRESS])) + b"(?=.{%d})" % word.size, re.S)
        for offset, data in self._units():
            with suppress(CorruptError):
                program_at, is_first = _Unit(self._cursor(data)).program_at, True
                for match in set_address.finditer(data, program_at):
                    ended = data.rfind(_END_SEQUENCE, max(program_at, match.start() - _LONGEST_PREAMBLE), match.start())
                    (address,) = word.unpack_from(data, match.end())
                    if address and (ended >= 0 or is_first):  # the linker leaves dropped functions at zero
                        yield address, offset + (ended + len(_END_SEQUENCE) if ended >= 0 else program_at)
                    is_first = False
        self._unit_offsets.append(self._size)

    def _sequence(self, offset: int) -> _Sequence:
        if offset not in self._sequences:
            index = bisect_right(self._unit_offsets, offset) - 1
            start = self._unit_offsets[index]
            data = self._read(start, min(self._unit_offsets[index + 1] - start, MAX_LINE_UNIT))
            self._sequences[offset] = _Sequence(_Unit(self._cursor(data)), self._cursor(data, offset - start))
        return self._sequences[offset]

    def _file_name(self, unit: _Unit, index: int) -> str:
        name = unit.files[index] if index < len(unit.files) else b""
        if isinstance(name, bytes):
            return name.decode(errors="replace").rpartition("/")[2]
        section, offset = name
        return string_at(*self._strings[section], offset).rpartition("/")[2] if section in self._strings else ""
