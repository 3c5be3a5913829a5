"""The names in a DLL: its exports, and the COFF symbols that MinGW leaves in the file. Neither has sizes."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import count
from struct import Struct, unpack

from dbgplugin.formats.elf.symbols import MAX_SYMBOL_NAME
from dbgplugin.formats.files import Read
from dbgplugin.formats.pe.file import SYMBOL_SIZE, PeFile
from dbgplugin.formats.pe.headers import EXPORTS, Image
from dbgplugin.model.debug_info import Symbol
from dbgplugin.model.errors import CorruptError

MAX_EXPORTS = 1 << 20
MAX_SYMBOLS = 1 << 23
_MAX_ALIASES = 64
_EXPORT_TABLE = Struct("<20xIIIII")
_SYMBOL = Struct("<8sIhHBB")
_FUNCTION, _EXTERNAL, _STATIC = 0x20, 2, 3
_NAME_PIECE = 64
# With /INCREMENTAL, Microsoft's linker starts the code with a jump to each function, and exports the jumps.
_JUMP_TABLE = re.compile(rb"\xcc{5}(?:\xe9[\0-\xff]{4}){2,}")
_JUMP = Struct("<xi")
_LARGEST_JUMP_TABLE = 4 << 20


class _Names:
    """Finds the last name at or before an address, and decodes no other."""

    def __init__(self, entries: Iterable[tuple[int, int]], name_of: Callable[[int], str]) -> None:
        self._entries = sorted(entries)  # each is an address, and a number that stands for its name
        self._name_of = name_of

    def before(self, address: int) -> Symbol | None:
        end = bisect_right(self._entries, (address + 1, -1))
        if not end:
            return None
        start = self._entries[end - 1][0]
        aliases = (self._name_of(key) for at, key in self._entries[max(end - _MAX_ALIASES, 0) : end] if at == start)
        # The plainest: malloc before __malloc, and NtClose before ZwClose.
        name = min(filter(None, aliases), key=lambda name: (name.startswith("_"), name), default=None)
        return Symbol(name, start) if name else None


class Exports:
    """The exports that have names, read by RVA."""

    def __init__(self, image: Image, read: Read) -> None:
        self._image = image
        self._read = read
        self._table = image.directory(EXPORTS)
        header = _EXPORT_TABLE.unpack(read(self._table.start, _EXPORT_TABLE.size)) if self._table else (0,) * 5
        listed, named, addresses, names, indexes = header
        if max(listed, named) > MAX_EXPORTS:
            raise CorruptError("its table of exports is damaged")
        self._addresses: tuple[int, ...] = unpack(f"<{listed}I", read(addresses, 4 * listed)) if listed else ()
        self._names: tuple[int, ...] = unpack(f"<{named}I", read(names, 4 * named)) if named else ()
        self._indexes: tuple[int, ...] = unpack(f"<{named}H", read(indexes, 2 * named)) if named else ()
        if max(self._indexes, default=-1) >= listed:
            raise CorruptError("its table of exports is damaged")

    def address_of(self, name: str) -> int | None:
        """Finds an export as the loader does, among names that are sorted."""
        low, high = 0, len(self._names)
        while low < high:
            middle = (low + high) // 2
            found = self._name(middle)
            if found == name:
                return self._address(middle)
            low, high = (middle + 1, high) if found < name else (low, middle)
        return None

    def before(self, address: int) -> Symbol | None:
        """Finds the last exported function or variable at or before an address, however far off."""
        return self._by_address.before(address)

    @cached_property
    def _by_address(self) -> _Names:
        addresses = list(map(self._addresses.__getitem__, self._indexes))
        if self._jump_table[1]:
            addresses = list(map(self._past_jump, addresses))
        return _Names(zip(addresses, count()), lambda number: self._name(number) if self._address(number) else "")

    def _address(self, number: int) -> int | None:
        """Gives an export's address; None for one that is forwarded, which points to another DLL's name for it."""
        address = self._addresses[self._indexes[number]]
        is_forwarded = self._table is not None and self._table.holds(address)
        return address if 0 < address < self._image.size and not is_forwarded else None

    def _past_jump(self, address: int) -> int:
        start, jumps = self._jump_table
        if address > start and (address - start) % _JUMP.size == 0 and address - start < len(jumps):
            return address + _JUMP.size + int(_JUMP.unpack_from(jumps, address - start)[0])
        return address

    @cached_property
    def _jump_table(self) -> tuple[int, bytes]:
        code = next((section for section in self._image.sections if section.is_code and section.file_size), None)
        if code is None or not _JUMP_TABLE.match(self._read(code.start, min(code.file_size, 3 * _JUMP.size))):
            return 0, b""
        found = _JUMP_TABLE.match(self._read(code.start, min(code.file_size, _LARGEST_JUMP_TABLE)))
        return code.start, found[0] if found else b""

    def _name(self, number: int) -> str:
        at, text, end = self._names[number], b"", b""
        while not end and len(text) < MAX_SYMBOL_NAME:  # aligned pieces touch no page that the name does not
            piece, end, _ = self._read(at + len(text), _NAME_PIECE - (at + len(text)) % _NAME_PIECE).partition(b"\0")
            text += piece
        return text.decode(errors="replace") if end else ""


class CoffSymbols:
    """The functions and variables in a file's symbol table."""

    def __init__(self, file: PeFile) -> None:
        offset, listed = file.image.symbols
        if listed > MAX_SYMBOLS:
            raise CorruptError(f"the symbol table of {file.path} is damaged")
        self._file = file
        self._table = file.read(offset, listed * SYMBOL_SIZE) if offset else b""
        self.has_statics = False  # then no function is left out
        self._entries: list[tuple[int, int]] = []
        sections, following = file.image.sections, 0
        for index, (_, value, number, kind, storage, extra) in enumerate(_SYMBOL.iter_unpack(self._table)):
            if index < following:
                continue
            following = index + 1 + extra
            if storage in (_EXTERNAL, _STATIC) and 0 < number <= len(sections):
                section, is_function = sections[number - 1], kind == _FUNCTION
                self.has_statics |= is_function and storage == _STATIC
                # A static symbol in code that is no function is a label, or an object file's part of a section.
                if value < section.size and (is_function or storage == _EXTERNAL or not (extra or section.is_code)):
                    self._entries.append((section.start + value, index))
        self._names = _Names(self._entries, self._name)

    def before(self, address: int) -> Symbol | None:
        """Finds the last function or variable at or before an address, however far off."""
        return self._names.before(address)

    def address_of(self, name: str) -> int | None:
        return next((address for address, index in self._entries if self._name(index) == name), None)

    def _name(self, index: int) -> str:
        short = self._table[index * SYMBOL_SIZE : index * SYMBOL_SIZE + 8]
        if short.startswith(b"\0\0\0\0"):
            name = self._file.string(int.from_bytes(short[4:], "little"))
        else:
            name = short.partition(b"\0")[0].decode(errors="replace")
        return "" if name.startswith(".") else name
