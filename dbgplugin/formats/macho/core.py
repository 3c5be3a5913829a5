"""The load commands and notes of a 64-bit Mach-O core, as Darwin's kernel and lldb write them."""

from __future__ import annotations

import itertools
import json
import struct
from collections.abc import Iterator
from contextlib import suppress
from struct import Struct

from dbgplugin.formats.files import Read
from dbgplugin.formats.macho.headers import MAGIC, Extent, permissions
from dbgplugin.formats.structures import Load
from dbgplugin.model import host
from dbgplugin.model.errors import CorruptError
from dbgplugin.model.records import NamedTuple

MAX_COMMANDS_SIZE = 256 << 20
MAX_NOTE_SIZE = 256 << 20
MAX_IMAGES = 20_000
MAX_IMAGE_SEGMENTS = 64
MAX_PATH = 1024

LC_THREAD, LC_SEGMENT_64, LC_NOTE = 0x4, 0x19, 0x31
THREAD_IDS_NOTE, ADDRESS_BITS_NOTE, SLIM_NOTE = "process metadata", "addrable bits", "jstack-walk"

HEADER = Struct("<4sIIIII8x")  # magic, CPU and its subtype, kind of file, and the commands' count and size
SEGMENT = Struct("<II16x4QII8x")  # after the kind and size: its place in memory and in the file, and two protections
NOTE = Struct("<II16sQQ")
_PAIR = Struct("<II")
_IMAGE_LIST = Struct("<IIQI")
_IMAGE = Struct("<Q16sQQI")
_IMAGE_SEGMENT = Struct("<16sQ8x")
_NOWHERE = (1 << 64) - 1


class ListedImage(NamedTuple):
    path: str | None
    header: int
    uuid: str | None = None
    segments: tuple[int, ...] = ()  # where each starts


class CoreCommands:
    """A core's load commands. A damaged one costs those after it, and `damage` then says so."""

    def __init__(self, read: Read, file_size: int) -> None:
        self._read, self._file_size = read, file_size
        magic, self.cpu_type, self.cpu_subtype, _, count, size = HEADER.unpack(read(0, HEADER.size))
        if magic != MAGIC:
            raise CorruptError("it is of a 32-bit process, and no JVM for macOS is one")
        if size > MAX_COMMANDS_SIZE:
            raise CorruptError(f"its load commands are longer than {MAX_COMMANDS_SIZE >> 20} MiB")
        self.loads: list[Load] = []
        self.threads: list[bytes] = []  # each one's states
        self.notes: dict[str, Extent] = {}
        self.damage: str | None = None
        self._take_all(read(HEADER.size, min(size, file_size - HEADER.size)), count)
        if size > file_size - HEADER.size:
            self.damage = None  # it is only cut short, which its size shows
        ends = [HEADER.size + size, *(load.offset + load.file_size for load in self.loads if load.file_size)]
        self.whole_size = max(*ends, 0, *(note.start + note.size for note in self.notes.values()))

    def _take_all(self, commands: bytes, count: int) -> None:
        at = 0
        try:
            for _ in range(count):
                kind, size = _PAIR.unpack_from(commands, at)
                if not _PAIR.size <= size <= len(commands) - at:
                    raise struct.error
                self._take(kind, commands[at : at + size])
                at += size
        except struct.error:
            self.damage = f"the core's load commands are damaged at offset {HEADER.size + at:#x}"

    def _take(self, kind: int, command: bytes) -> None:
        if kind == LC_THREAD:
            self.threads.append(command[_PAIR.size :])
        elif kind == LC_SEGMENT_64:
            _, _, address, size, offset, file_size, _, protection = SEGMENT.unpack_from(command)
            self.loads.append(Load(address, size, offset, file_size, permissions(protection)))
        elif kind == LC_NOTE:
            _, _, owner, offset, size = NOTE.unpack_from(command)
            self.notes.setdefault(owner.partition(b"\0")[0].decode("latin-1"), Extent(offset, size))

    def note(self, owner: str) -> bytes | None:
        """Reads a note; None if there is none or it was cut off, since the kernel writes its notes last."""
        note = self.notes.get(owner)
        if note is None or note.size > min(MAX_NOTE_SIZE, self._file_size - note.start):
            return None
        return self._read(*note)

    def thread_ids(self) -> list[int] | None:
        """The threads' ids, which newer versions of lldb record and the kernel does not.

        As in lldb, a thread that is listed without one gets the next above the highest.
        """
        with suppress(ValueError, TypeError, LookupError, AttributeError, RecursionError):
            threads = json.loads((self.note(THREAD_IDS_NOTE) or b"").rstrip(b"\0"))["threads"]
            listed = [thread.get("thread_id") for thread in threads]
            unused = itertools.count(max(tid or 0 for tid in listed) + 1)
            ids = [next(unused) if tid is None else tid for tid in listed]
            are_sound = all(type(tid) is int and 0 <= tid < _NOWHERE for tid in ids)
            if are_sound and len(ids) == len(set(ids)) == len(self.threads):
                return ids
        return None

    def address_bits(self) -> int | None:
        """The bits of an address, above which lies a signature. In each version of the note they follow its number."""
        note = self.note(ADDRESS_BITS_NOTE) or b""
        version, bits = _PAIR.unpack_from(note) if len(note) >= _PAIR.size else (0, 0)
        return bits if version in (3, 4) and 32 < bits < 64 else None

    def listed_images(self) -> Iterator[ListedImage]:
        """Yields the images that lldb lists in a core, with offsets from the core's start. The kernel lists none."""
        note = self.notes.get("all image infos")
        _, count, entries, stride = _IMAGE_LIST.unpack(self._read(note.start, _IMAGE_LIST.size)) if note else (0,) * 4
        if count > MAX_IMAGES or (count and stride < _IMAGE.size):
            raise CorruptError("its list of images is not believable")
        for at in range(entries, entries + count * stride, stride or 1):
            name, uuid, header, table, length = _IMAGE.unpack(self._read(at, _IMAGE.size))
            size = min(length, MAX_IMAGE_SEGMENTS) * _IMAGE_SEGMENT.size
            rows = b"" if table == _NOWHERE else self._read(table, size)
            starts = {segment.partition(b"\0")[0]: start for segment, start in _IMAGE_SEGMENT.iter_unpack(rows)}
            header = starts.get(b"__TEXT", _NOWHERE) if header == _NOWHERE else header
            if header != _NOWHERE:
                yield ListedImage(self._path(name), header, uuid.hex() if any(uuid) else None, tuple(starts.values()))

    def _path(self, offset: int) -> str | None:
        if offset >= self._file_size:
            return None
        path = self._read(offset, min(MAX_PATH, self._file_size - offset)).partition(b"\0")[0]
        return host.decode_path(path) or None


def thread_state(states: bytes, flavor: int, wrapper: int) -> bytes | None:
    """One kind of a thread's state. Each has its kind and length first, and may lie inside one of kind `wrapper`."""
    at = 0
    while at + _PAIR.size <= len(states):
        kind, words = _PAIR.unpack_from(states, at)
        at += _PAIR.size
        if kind == flavor:
            return states[at : at + 4 * words]
        if kind != wrapper:
            at += 4 * words
    return None
