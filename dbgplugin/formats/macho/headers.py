"""The header and load commands of a 64-bit Mach-O image, which read the same in a file and in memory."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from struct import Struct

from dbgplugin.formats.files import Read
from dbgplugin.model.errors import CorruptError
from dbgplugin.model.records import NamedTuple

MAGIC = b"\xcf\xfa\xed\xfe"
MH_CORE, MH_DYLINKER, _MH_DSYM = 4, 7, 10
MAX_COMMANDS_SIZE = 1 << 20
MAX_SLICES = 64
_HEADER = Struct("<4sI4xIIII4x")
_COMMAND = Struct("<II")
_SEGMENT = Struct("<8x16sQQQQ4xII4x")
_SECTION = Struct("<16s16xQQI28x")
_TWO_TABLES = Struct("<8xIIII")
_TABLE = Struct("<8xII")
_LAST_TABLE_OF_DYLD_INFO = Struct("<40xII")
_FAT_ENTRIES = {b"\xca\xfe\xba\xbe": Struct(">I4xII4x"), b"\xca\xfe\xba\xbf": Struct(">I4xQQ8x")}
_LC_SYMTAB, _LC_SEGMENT_64, _LC_UUID, _LC_DYLD_INFO = 0x2, 0x19, 0x1B, 0x22
_LC_FUNCTION_STARTS, _LC_DYLD_EXPORTS_TRIE = 0x26, 0x33
_LC_REQ_DYLD = 0x80000000
_MH_DYLIB_IN_CACHE = 0x80000000
_LC_ID_DYLIB = 0xD
SYMBOL_SIZE = 16


class Segment(NamedTuple):
    address: int
    size: int
    offset: int
    file_size: int
    permissions: str  # as it is loaded, such as r-x


class Extent(NamedTuple):
    start: int = 0
    size: int = 0

    def holds(self, value: int) -> bool:
        return 0 <= value - self.start < self.size


class Image:
    """An image's load commands. Addresses are the linker's; tables are given by file offset, and lie in __LINKEDIT."""

    HEADER_SIZE = _HEADER.size

    def __init__(self, read: Read) -> None:
        magic, self.cpu_type, kind, count, size, flags = _HEADER.unpack(read(0, _HEADER.size))
        if magic != MAGIC:
            raise CorruptError("its header is not that of a 64-bit Mach-O image")
        if size > MAX_COMMANDS_SIZE:
            raise CorruptError(f"its load commands are longer than {MAX_COMMANDS_SIZE} bytes")
        self.in_shared_cache = bool(flags & _MH_DYLIB_IN_CACHE)
        self.has_code = kind != _MH_DSYM
        self.uuid: str | None = None
        self.install_name: str | None = None
        self.data_sections: dict[str, int] = {}  # where each starts
        self.debug_sections: dict[str, Extent] = {}  # by file offset
        self.segments: dict[str, Segment] = {}
        self.text_sections: dict[str, Extent] = {}
        self.symbols = self.strings = self.exports = self.function_starts = Extent()
        self.commands = read(_HEADER.size, size)
        try:
            for kind, command in _split(self.commands, count):
                self._take(kind, command)
        except struct.error:
            raise CorruptError("one of its load commands is cut short") from None
        if "__TEXT" not in self.segments:
            raise CorruptError("it has no __TEXT segment")
        self.text = self.segments["__TEXT"]  # it begins with the header

    def _take(self, kind: int, command: bytes) -> None:
        if kind == _LC_SEGMENT_64:
            name, address, size, offset, file_size, protection, count = _SEGMENT.unpack_from(command)
            self.segments[_text(name)] = Segment(address, size, offset, file_size, permissions(protection))
            for index in range(count):
                section, address, size, offset = _SECTION.unpack_from(command, _SEGMENT.size + index * _SECTION.size)
                if _text(name) == "__TEXT":
                    self.text_sections[_text(section)] = Extent(address, size)
                elif _text(name) == "__DWARF":
                    self.debug_sections[_text(section)] = Extent(offset, size)
                else:
                    self.data_sections[_text(section)] = address
        elif kind == _LC_ID_DYLIB:
            self.install_name = _text(command[_TABLE.unpack_from(command)[0] :])
        elif kind == _LC_SYMTAB:
            symbols, count, strings, size = _TWO_TABLES.unpack_from(command)
            self.symbols, self.strings = Extent(symbols, count * SYMBOL_SIZE), Extent(strings, size)
        elif kind == _LC_UUID:
            self.uuid = command[_COMMAND.size :][:16].hex()
        elif kind == _LC_DYLD_INFO:
            self.exports = Extent(*_LAST_TABLE_OF_DYLD_INFO.unpack_from(command))
        elif kind == _LC_DYLD_EXPORTS_TRIE:
            self.exports = Extent(*_TABLE.unpack_from(command))
        elif kind == _LC_FUNCTION_STARTS:
            self.function_starts = Extent(*_TABLE.unpack_from(command))


def kind_of(head: bytes) -> int | None:
    """The type of file, if these bytes begin a 64-bit Mach-O one."""
    return int.from_bytes(head[12:16], "little") if head.startswith(MAGIC) else None


def permissions(protection: int) -> str:
    return ("---", "r--", "-w-", "rw-", "--x", "r-x", "-wx", "rwx")[protection & 7]


def slices(read: Read, cpu_type: int) -> Iterator[Read]:
    """The images in a file that may be for this CPU. A fat file can hold several, such as arm64 and arm64e."""
    head = read(0, 8)
    entry = _FAT_ENTRIES.get(head[:4])
    if entry is None:
        yield read
        return
    count = min(int.from_bytes(head[4:], "big"), MAX_SLICES)
    for cpu, start, _ in entry.iter_unpack(read(len(head), count * entry.size)):
        if cpu == cpu_type:
            yield reader_from(read, start)


def reader_from(read: Read, start: int) -> Read:
    return lambda offset, size: read(start + offset, size)


def _split(commands: bytes, count: int) -> Iterator[tuple[int, bytes]]:
    at = 0
    for _ in range(count):
        kind, size = _COMMAND.unpack_from(commands, at)
        if size < _COMMAND.size:
            raise CorruptError("one of its load commands has no length")
        yield kind & ~_LC_REQ_DYLD, commands[at : at + size]
        at += size


def _text(name: bytes) -> str:
    return name.partition(b"\0")[0].decode("latin-1")
