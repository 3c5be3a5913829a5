"""The headers of a 64-bit PE image, which are the same in its file and in a process's memory.

pefile needs a whole file's bytes, so it cannot read an image piece by piece out of a dump.
"""

from __future__ import annotations

from struct import Struct

from dbgplugin.formats.files import Read
from dbgplugin.model.errors import CorruptError
from dbgplugin.model.names import base_name
from dbgplugin.model.records import NamedTuple

MAGIC = b"MZ"
AMD64 = 0x8664
EXPORTS, FUNCTIONS, RELOCATIONS, DEBUG, IMPORT_SLOTS = 0, 3, 5, 6, 12  # among the data directories
MAX_SECTIONS = 1024
_DOS_HEADER = Struct("<2s58xI")
_FILE_HEADER = Struct("<4sHHIIIHH")
_OPTIONAL_HEADER = Struct("<H14xI4xQ24xIII40xI")
_PE32_PLUS = 0x20B
_DIRECTORY = Struct("<II")
_DIRECTORIES = 16
_SECTION = Struct("<8sIIII12xI")
_EXECUTE, _WRITE = 0x20000000, 0x80000000
_DEBUG_ENTRY = Struct("<12xIII4x")
_CODEVIEW = 2
_MAX_DEBUG_ENTRIES = 64
_CODEVIEW_RECORD = Struct("<4sIHH8sI")
_LONGEST_CODEVIEW = 4096


class Span(NamedTuple):
    start: int
    size: int

    @property
    def end(self) -> int:
        return self.start + self.size

    def holds(self, address: int) -> bool:
        return 0 <= address - self.start < self.size


class SectionHeader(NamedTuple):
    name: str  # a long one is a slash and its offset among the file's strings
    start: int
    size: int
    offset: int
    file_size: int  # the rest starts as zero
    flags: int

    @property
    def is_code(self) -> bool:
        return bool(self.flags & _EXECUTE)

    @property
    def is_writable(self) -> bool:
        return bool(self.flags & _WRITE)


class CodeView(NamedTuple):
    """Says which PDB goes with a build."""

    path: str  # on the machine that built it; empty where MinGW only records a build-id
    guid: str
    age: int

    @property
    def name(self) -> str:
        return base_name(self.path)

    @property
    def key(self) -> str:
        """The name of its folder in a symbol store."""
        return f"{self.guid.replace('-', '')}{self.age:X}"


def parse_codeview(record: bytes | None) -> CodeView | None:
    if not record or len(record) < _CODEVIEW_RECORD.size or not record.startswith(b"RSDS"):
        return None
    _, first, second, third, rest, age = _CODEVIEW_RECORD.unpack_from(record)
    guid = f"{first:08x}-{second:04x}-{third:04x}-{rest[:2].hex()}-{rest[2:].hex()}".upper()
    path = record[_CODEVIEW_RECORD.size : _LONGEST_CODEVIEW].partition(b"\0")[0]
    return CodeView(path.decode(errors="replace"), guid, age)


class Image:
    """The headers at the start of `read`. A TargetError means that they are no x86-64 image's."""

    def __init__(self, read: Read) -> None:
        magic, at = _DOS_HEADER.unpack(read(0, _DOS_HEADER.size))
        header = _FILE_HEADER.unpack(read(at, _FILE_HEADER.size)) if magic == MAGIC else None
        if header is None or header[0] != b"PE\0\0":
            raise CorruptError("it has no PE header")
        self.timestamp: int = header[3]
        self.symbols = Span(header[4], header[5])  # the COFF symbols' offset in the file, and their number
        if header[1] != AMD64:
            raise CorruptError("its code is not for x86-64")
        at, count, optional_size = at + _FILE_HEADER.size, header[2], header[6]
        optional = _OPTIONAL_HEADER.unpack(read(at, _OPTIONAL_HEADER.size))
        if optional[0] != _PE32_PLUS or optional_size < _OPTIONAL_HEADER.size or not 0 < count <= MAX_SECTIONS:
            raise CorruptError("its PE header is damaged")
        self.base: int = optional[2]  # where the linker put it; in memory, the loader has written the real one
        self.size: int = optional[3]
        self.headers_size: int = optional[4]
        self.checksum: int = optional[5]
        listed = min(optional[6], _DIRECTORIES, (optional_size - _OPTIONAL_HEADER.size) // _DIRECTORY.size)
        directories = read(at + _OPTIONAL_HEADER.size, listed * _DIRECTORY.size)
        self._directories = [Span(*fields) for fields in _DIRECTORY.iter_unpack(directories)]
        self.sections = [
            SectionHeader(
                name.rstrip(b"\0").decode("latin-1"), start, size or held, offset, min(held, size or held), flags
            )
            for name, size, start, held, offset, flags in _SECTION.iter_unpack(
                read(at + optional_size, count * _SECTION.size)
            )
        ]

    def directory(self, index: int) -> Span | None:
        span = self._directories[index] if index < len(self._directories) else None
        if span and span.start and span.end > self.size:
            raise CorruptError("its header points to a table outside it")
        return span if span and span.start and span.size else None

    def section_at(self, address: int) -> SectionHeader | None:
        return next((section for section in self.sections if 0 <= address - section.start < section.size), None)

    def codeview(self, read_loaded: Read) -> CodeView | None:
        table = self.directory(DEBUG)
        if table is None:
            return None
        entries = read_loaded(table.start, min(table.size // _DEBUG_ENTRY.size, _MAX_DEBUG_ENTRIES) * _DEBUG_ENTRY.size)
        for kind, size, address in _DEBUG_ENTRY.iter_unpack(entries):
            if kind == _CODEVIEW and address:
                return parse_codeview(read_loaded(address, min(size, _LONGEST_CODEVIEW)))
        return None
