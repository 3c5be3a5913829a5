"""Reads the streams of a minidump.

PyPI's `minidump` does not serve: it parses every stream at once and gives up at the first that it cannot, says nothing
of a cut file, lacks threads' names, and takes 45 ms to import.
"""

from __future__ import annotations

from collections.abc import Iterator
from enum import IntEnum
from struct import Struct
from typing import Any

from dbgplugin.formats.files import Read
from dbgplugin.model.errors import CorruptError, TargetError
from dbgplugin.model.records import NamedTuple

MAGIC, VERSION = b"MDMP", 0xA793
WITH_FULL_MEMORY = 2  # among the header's flags
MAX_STREAMS = 4096
MAX_ROWS = 2_000_000
MAX_NAMED_ROWS = 200_000  # where each leads to more of the file
MAX_NAME = 4096  # bytes
MAX_CONTEXT = 0x100  # the general registers end there
MAX_SLIM_NOTE = 256 << 20

HEADER = Struct("<4sHxxII8xQ")  # the magic and version; how many streams, and where; the flags
DIRECTORY_ROW = Struct("<III")  # the stream, its size and its offset
COUNT = Struct("<I")
SYSTEM = Struct("<H18xII28x")  # the CPU, the platform, and where the service pack's name is
MISC = Struct("<III12x")  # its own size, which fields are set, and the pid
THREAD = Struct("<I12xQQIIII")  # the id and TEB; the stack's address, size and offset; the context's size and offset
MODULE = Struct("<QIIII52xII24x")  # the start, size, checksum, time stamp and name; the CodeView record
MEMORY = Struct("<QII")  # the address, size and offset
MEMORY64_HEAD = Struct("<QQ")  # how many ranges, and where the first lies; the others follow it
MEMORY64 = Struct("<QQ")
EXCEPTION = Struct("<I4x152sII")  # the thread and the record; the context's size and offset
THREAD_NAME = Struct("<IQ")
TABLE_HEAD = Struct("<III")  # of the newer lists: its own size, that of a row, and how many there are
REGION = Struct("<Q16xQII")  # the address, size, state and protection
THREAD_INFO = Struct("<II24xQQ16x")  # the id and flags; the time in the kernel and out of it
UNLOADED = Struct("<QI8xI")  # the start, size and name

HAS_PID = 1
WRITES_DUMP, _HAS_EXITED, HAS_NO_TIMES = 2, 4, 8
TICKS_A_SECOND = 10_000_000


class Stream(IntEnum):
    THREADS = 3
    MODULES = 4
    MEMORY = 5
    EXCEPTION = 6
    SYSTEM = 7
    MEMORY64 = 9
    UNLOADED_MODULES = 14
    MISC = 15
    REGIONS = 16
    THREAD_INFO = 17
    THREAD_NAMES = 24
    SLIM_NOTE = 0x4A570001  # ours


_CONTENTS = {
    Stream.THREADS: "list of threads",
    Stream.MODULES: "list of libraries",
    Stream.MEMORY: "list of memory",
    Stream.EXCEPTION: "exception",
    Stream.SYSTEM: "description of the system",
    Stream.MEMORY64: "list of memory",
    Stream.UNLOADED_MODULES: "list of unloaded libraries",
    Stream.MISC: "process id",
    Stream.REGIONS: "map of memory",
    Stream.THREAD_INFO: "list of threads' times",
    Stream.THREAD_NAMES: "list of threads' names",
    Stream.SLIM_NOTE: "note",
}


class Piece(NamedTuple):
    """Memory that the file is meant to hold."""

    address: int
    size: int
    offset: int


class ListedThread(NamedTuple):
    tid: int
    teb: int
    stack: Piece  # its offset is 0 in a dump with full memory
    context: bytes  # the start of its CONTEXT; empty if there is none


class ThreadInfo(NamedTuple):
    cpu_seconds: float | None
    writes_dump: bool
    has_exited: bool


class ListedModule(NamedTuple):
    start: int
    size: int
    path: str | None
    timestamp: int = 0
    checksum: int = 0
    codeview: bytes = b""


class Region(NamedTuple):
    start: int
    size: int
    state: int
    protection: int


class ListedException(NamedTuple):
    tid: int
    record: bytes  # an EXCEPTION_RECORD
    context: bytes


class Minidump:
    """A minidump's directory. A stream gives as many rows as it has, and `damage` names those that were not whole."""

    def __init__(self, read: Read, size: int) -> None:
        self._read, self._size = read, size
        self.damage: dict[str, None] = {}
        _, version, count, offset, self.flags = HEADER.unpack(read(0, HEADER.size))
        if version != VERSION or count > MAX_STREAMS:
            raise CorruptError("its header is not believable")
        rows = list(DIRECTORY_ROW.iter_unpack(read(offset, count * DIRECTORY_ROW.size)))
        self._streams = {kind: (at, length) for kind, length, at in reversed(rows) if length}
        self.streams_end = max((at + length for kind, length, at in rows if kind and length), default=0)

    def has(self, stream: Stream) -> bool:
        return stream in self._streams

    def system(self) -> tuple[int, int] | None:
        """Gives the numbers of the CPU and of the platform."""
        row = self._record(Stream.SYSTEM, SYSTEM)
        return row and (row[0], row[1])

    def pid(self) -> int | None:
        row = self._record(Stream.MISC, MISC)
        return row[2] if row and row[1] & HAS_PID else None

    def threads(self) -> Iterator[ListedThread]:
        for tid, teb, address, size, offset, length, at in self._list(Stream.THREADS, THREAD, MAX_NAMED_ROWS):
            yield ListedThread(
                tid, teb, Piece(address, size, offset), self._part(Stream.THREADS, length, at, MAX_CONTEXT)
            )

    def thread_names(self) -> dict[int, str | None]:
        rows = self._list(Stream.THREAD_NAMES, THREAD_NAME, MAX_NAMED_ROWS)
        return {tid: self._name(Stream.THREAD_NAMES, at, MAX_NAME // 8) for tid, at in rows}

    def thread_infos(self) -> dict[int, ThreadInfo]:
        infos = {}
        for tid, flags, kernel, user in self._table(Stream.THREAD_INFO, THREAD_INFO, MAX_NAMED_ROWS):
            seconds = None if flags & HAS_NO_TIMES else (kernel + user) / TICKS_A_SECOND
            infos[tid] = ThreadInfo(seconds, bool(flags & WRITES_DUMP), bool(flags & _HAS_EXITED))
        return infos

    def modules(self) -> Iterator[ListedModule]:
        for start, size, checksum, stamp, name, length, at in self._list(Stream.MODULES, MODULE, MAX_STREAMS):
            path, record = self._name(Stream.MODULES, name), self._part(Stream.MODULES, length, at, MAX_NAME)
            yield ListedModule(start, size, path, stamp, checksum, record)

    def unloaded_modules(self) -> Iterator[ListedModule]:
        for start, size, name in self._table(Stream.UNLOADED_MODULES, UNLOADED, MAX_STREAMS):
            yield ListedModule(start, size, self._name(Stream.UNLOADED_MODULES, name))

    def memory(self) -> Iterator[Piece]:
        """Yields the ranges of both lists. Those of a dump without full memory may overlap."""
        yield from map(Piece._make, self._list(Stream.MEMORY, MEMORY, MAX_ROWS))
        count, offset = self._record(Stream.MEMORY64, MEMORY64_HEAD) or (0, 0)
        for address, size in self._rows(Stream.MEMORY64, MEMORY64_HEAD.size, MEMORY64, count, MAX_ROWS):
            yield Piece(address, size, offset)
            offset += size

    def regions(self) -> Iterator[Region]:
        return map(Region._make, self._table(Stream.REGIONS, REGION, MAX_ROWS))

    def exception(self) -> ListedException | None:
        if (row := self._record(Stream.EXCEPTION, EXCEPTION)) is None:
            return None
        tid, record, length, at = row
        return ListedException(tid, record, self._part(Stream.EXCEPTION, length, at, MAX_CONTEXT))

    def slim_note(self) -> bytes | None:
        return self._held(Stream.SLIM_NOTE, 0, MAX_SLIM_NOTE) if self.has(Stream.SLIM_NOTE) else None

    def _held(self, stream: Stream, skipped: int, most: int) -> bytes:
        offset, size = self._streams.get(stream, (0, 0))
        size = min(min(size, self._size - offset) - skipped, most)
        return self._read(offset + skipped, size) if size > 0 else b""

    def _record(self, stream: Stream, layout: Struct) -> tuple[Any, ...] | None:
        return next(self._rows(stream, 0, layout, 1, 1), None) if self.has(stream) else None

    def _list(self, stream: Stream, layout: Struct, limit: int) -> Iterator[tuple[Any, ...]]:
        (count,) = self._record(stream, COUNT) or (0,)
        is_padded = count and self._streams[stream][1] == 2 * COUNT.size + count * layout.size  # as Breakpad's may be
        return self._rows(stream, COUNT.size * (2 if is_padded else 1), layout, count, limit)

    def _table(self, stream: Stream, layout: Struct, limit: int) -> Iterator[tuple[Any, ...]]:
        head, step, count = self._record(stream, TABLE_HEAD) or (0, layout.size, 0)
        if not layout.size <= step <= MAX_CONTEXT:
            self._note_damage(stream)
            return iter(())
        return self._rows(stream, head, Struct(f"{layout.format}{step - layout.size}x"), count, limit)

    def _rows(self, stream: Stream, head: int, layout: Struct, count: int, limit: int) -> Iterator[tuple[Any, ...]]:
        data = self._held(stream, head, min(count, limit) * layout.size)
        if len(data) < count * layout.size:
            self._note_damage(stream)
        return layout.iter_unpack(data[: len(data) - len(data) % layout.size])

    def _part(self, stream: Stream, size: int, offset: int, most: int) -> bytes:
        """Reads what a row of a stream points at."""
        try:
            return self._read(offset, min(size, most)) if size else b""
        except TargetError:
            self._note_damage(stream)
            return b""

    def _name(self, stream: Stream, offset: int, most: int = MAX_NAME) -> str | None:
        size = int.from_bytes(self._part(stream, COUNT.size, offset, COUNT.size), "little") if offset else 0
        text = self._part(stream, size & ~1, offset + COUNT.size, most).decode("utf-16-le", "replace")
        return text.partition("\0")[0] or None

    def _note_damage(self, stream: Stream) -> None:
        self.damage[_CONTENTS[stream]] = None
