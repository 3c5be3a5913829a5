"""A DLL's file: its bytes as they would be loaded, and what only the file has, which is COFF symbols and DWARF."""

from __future__ import annotations

from functools import cached_property
from struct import Struct

from dbgplugin.formats.elf.inflate import Inflater
from dbgplugin.formats.elf.symbols import string_at
from dbgplugin.formats.files import Read
from dbgplugin.formats.pe.headers import RELOCATIONS, Image, SectionHeader
from dbgplugin.formats.structures import Section
from dbgplugin.model.errors import CorruptError, ReadError

SYMBOL_SIZE = 18
MAX_RELOCATIONS = 64 << 20  # bytes
_PAGE = 1 << 12
_BLOCK = Struct("<II")
_WORD = Struct("<Q")
_WHOLE_WORD = 10  # the one kind of relocation that x86-64 has
_COMPRESSED = Struct(">4sQ")


class PeFile:
    byte_order = "<"
    word_size = 8

    def __init__(self, path: str, read: Read) -> None:
        self.path = path
        self.read = read
        self.image = Image(read)

    def read_loaded(self, address: int, size: int) -> bytes:
        """Reads by RVA, within the headers or within one section and the zeros that fill its last page."""
        if 0 <= address <= self.image.headers_size - size:
            return self.read(address, size)
        for section in self.image.sections:
            at = address - section.start
            if 0 <= at <= section.size + -section.size % _PAGE - size:
                held = min(size, section.file_size - at)
                return (self.read(section.offset + at, held) if held > 0 else b"").ljust(size, b"\0")
        raise ReadError(f"{self.path} has nothing at +{address:#x}")

    def read_relocated(self, address: int, size: int, base: int) -> bytes:
        """Reads by RVA, with pointers as the loader makes them for an image at `base`."""
        data, shift = bytearray(self.read_loaded(address, size)), base - self.image.base
        for page in range((address - _WORD.size) // _PAGE * _PAGE, address + size, _PAGE) if shift else ():
            for (entry,) in Struct("<H").iter_unpack(self._relocations.get(page, b"")):
                at = page + entry % _PAGE - address
                if entry >> 12 == _WHOLE_WORD and -_WORD.size < at < size:
                    (linked,) = _WORD.unpack(self.read_loaded(address + at, _WORD.size))
                    data[max(at, 0) : at + _WORD.size] = _WORD.pack((linked + shift) % 2**64)[max(-at, 0) : size - at]
        return bytes(data)

    @cached_property
    def _relocations(self) -> dict[int, bytes]:
        """The entries of each page."""
        table = self.image.directory(RELOCATIONS)
        data = self.read_loaded(table.start, min(table.size, MAX_RELOCATIONS)) if table else b""
        pages, at = {}, 0
        while at + _BLOCK.size <= len(data):
            page, size = _BLOCK.unpack_from(data, at)
            if not _BLOCK.size <= size <= len(data) - at or size % 2:
                raise CorruptError(f"the relocations of {self.path} are damaged")
            pages[page] = data[at + _BLOCK.size : at + size]
            at += size
        return pages

    def string(self, offset: int) -> str:
        """Reads the long name of a symbol or a section."""
        start, size = self._strings
        return string_at(lambda at, count: self.read(start + at, count), size, offset)

    @cached_property
    def _strings(self) -> tuple[int, int]:
        offset, count = self.image.symbols
        start = offset + count * SYMBOL_SIZE
        return start, int.from_bytes(self.read(start, 4), "little") if offset else 0

    @cached_property
    def _sections(self) -> dict[str, SectionHeader]:
        def name(short: str) -> str:
            return self.string(int(short[1:])) if short[:1] == "/" and short[1:].isdecimal() else short

        return {name(section.name): section for section in self.image.sections if section.file_size}

    def section(self, name: str) -> Section | None:
        """Opens a section of debug information: expanded, and with no address."""
        found = self._sections.get(name) or self._sections.get(name.replace(".", ".z", 1))
        if found is None:
            return None
        start = found.offset
        if found.file_size > _COMPRESSED.size:
            method, size = _COMPRESSED.unpack(self.read(start, _COMPRESSED.size))
            if method == b"ZLIB":
                return Section(
                    0, size, Inflater(self.read, start + _COMPRESSED.size, found.file_size - _COMPRESSED.size).read
                )
        return Section(0, found.file_size, lambda offset, count: self.read(start + offset, count))
