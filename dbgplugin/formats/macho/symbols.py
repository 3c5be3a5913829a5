"""The tables in __LINKEDIT. The linker puts an underscore before each name, which is added and removed here."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from functools import cached_property
from struct import Struct

from dbgplugin.formats.dwarf.cursor import Cursor
from dbgplugin.formats.elf.symbols import occurrences, string_at
from dbgplugin.formats.files import Read
from dbgplugin.formats.macho.headers import Extent, Image
from dbgplugin.model.errors import CorruptError

MAX_TABLE_SIZE = 256 << 20
_SYMBOL = Struct("<IB3xQ")
_Symbol = tuple[int, bool, int]  # its value, whether it is local, and where its name is
_N_KIND, _N_SECT, _N_EXT = 0xEE, 0x0E, 0x01
_NOT_IN_THIS_IMAGE = 0x0B  # export flags: thread-local, absolute or re-exported
# The shared cache puts the first in place of each local name. The others are the assembler's own labels.
_NO_NAMES = ("<redacted>", "ltmp", "l_", "L")


class LinkEdit:
    """Reads an image's symbols: each table when first needed, and a name only when it is asked for."""

    def __init__(self, image: Image, read: Read) -> None:
        """Takes an image, and a `read` of its file offsets."""
        self._image = image
        self._read = read

    def exported(self, name: str) -> int | None:
        if not self._image.exports.size:
            return None
        offset = _search_trie(self._exports, b"_" + name.encode())
        return None if offset is None else self._image.text.address + offset

    def defined(self, name: str) -> int | None:
        offsets = set(occurrences(self._strings, b"_%b\0" % name.encode()))
        return next((value for value, _, offset in self._defined if offset in offsets), None) if offsets else None

    def function_at(self, address: int) -> Extent | None:
        """Finds a function's extent in the linker's list of starts: symbols have no sizes, and may be stripped."""
        section = next((section for section in self._image.text_sections.values() if section.holds(address)), None)
        starts = self._starts
        index = bisect_right(starts, address)
        if section is None or index == 0 or starts[index - 1] < section.start:
            return None
        end = min([*starts[index : index + 1], section.start + section.size])
        return Extent(starts[index - 1], end - starts[index - 1])

    def name_of(self, address: int) -> str | None:
        """Names the symbol at exactly this address: a global one if there is any."""
        symbols, strings = self._defined, self._image.strings
        for _, _, offset in symbols[bisect_left(symbols, (address,)) : bisect_left(symbols, (address + 1,))]:
            name = string_at(lambda at, size: self._read(strings.start + at, size), strings.size, offset)
            if name and not name.startswith(_NO_NAMES):
                return name.removeprefix("_")
        return None

    @cached_property
    def _starts(self) -> list[int]:
        """The functions' starts; none if the linker left them out, as the name before a pc would be a guess."""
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
        # Apple's linker leaves static initialisers out of the list.
        return sorted({*starts, *(value for value, _, _ in self._defined)}) if starts else []

    @cached_property
    def _strings(self) -> bytes:
        return self._table(self._image.strings)

    @cached_property
    def _exports(self) -> bytes:
        return self._table(self._image.exports)

    @cached_property
    def _defined(self) -> list[_Symbol]:
        """The defined symbols in the order of their values, without imports and the debugger's entries."""
        symbols = _SYMBOL.iter_unpack(self._table(self._image.symbols))
        return sorted((value, not kind & _N_EXT, name) for name, kind, value in symbols if kind & _N_KIND == _N_SECT)

    def _table(self, extent: Extent) -> bytes:
        if extent.size > MAX_TABLE_SIZE:
            raise CorruptError(f"a Mach-O symbol table is larger than {MAX_TABLE_SIZE} bytes")
        return self._read(*extent) if extent.size else b""


def _search_trie(trie: bytes, name: bytes) -> int | None:
    """Looks a name up in the export trie. A node has its own export, if any, then edges labelled with name parts."""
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
