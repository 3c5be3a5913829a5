"""ELF headers and notes, wherever they lie. Importing pyelftools for them would take half of a whole run."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from struct import Struct

from dbgplugin.formats.files import Read
from dbgplugin.model.errors import CorruptError, ReadError
from dbgplugin.model.records import NamedTuple

MAGIC = b"\x7fELF"
ET_EXEC, ET_DYN, ET_CORE = 2, 3, 4
PT_LOAD, PT_DYNAMIC, PT_INTERP, PT_NOTE, PT_GNU_EH_FRAME = 1, 2, 3, 4, 0x6474E550
PT_ARM_EXIDX = 0x70000001
EM_MIPS, EM_ARM = 8, 40
PF_X, PF_W, PF_R = 1, 2, 4
MAX_SEGMENTS = 4_000_000
MAX_BUILD_ID_NOTES = 1 << 16
_PN_XNUM = 0xFFFF
_NT_GNU_BUILD_ID = 3


class Header(NamedTuple):
    word_size: int
    byte_order: str
    type: int
    machine: int
    entry: int
    segments_at: int
    sections_at: int
    segment_count: int
    section_count: int
    section_names: int
    flags: int = 0  # the CPU's own; debuggers learn the ABI from them

    def layout(self, codes: str) -> Struct:
        """A Struct in this file's byte order, where `P` stands for a word."""
        return Struct(self.byte_order + codes.replace("P", "Q" if self.word_size == 8 else "I"))


class Segment(NamedTuple):
    type: int
    flags: int
    offset: int
    address: int
    file_size: int
    memory_size: int
    alignment: int


class SectionHeader(NamedTuple):
    name: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int


class Note(NamedTuple):
    owner: bytes
    type: int
    data: bytes


def read_header(read: Read) -> Header:
    data = read(0, 64)
    if data[:4] != MAGIC or data[4] not in (1, 2) or data[5] not in (1, 2):
        raise CorruptError("it has no valid ELF header")
    word_size, order = data[4] * 4, "<>"[data[5] - 1]
    fields = Struct(order + ("HH4xQQQI4xH2xHH" if word_size == 8 else "HH4xIIII4xH2xHH")).unpack_from(data, 16)
    kind, machine, entry, segments_at, sections_at, flags, segments, sections, names = fields
    return Header(word_size, order, kind, machine, entry, segments_at, sections_at, segments, sections, names, flags)


def read_segments(read: Read, header: Header) -> list[Segment]:
    count = header.segment_count
    if count == _PN_XNUM:  # too many for the header's field
        count = _large_count(read, header)
    if count > MAX_SEGMENTS:
        raise CorruptError(f"it has more than {MAX_SEGMENTS} segments")
    return _segments(read, header, count)


def _large_count(read: Read, header: Header) -> int:
    """Finds the number of segments where the header is too small for it.

    The kernel writes it last of all, where a core is soonest cut. But its notes start where its segments end.
    """
    with suppress(ReadError):
        if (count := read_sections(read, header, 1)[0].info) >= _PN_XNUM:
            return count
    (first,) = _segments(read, header, 1)
    count, rest = divmod(first.offset - header.segments_at, _segment_layout(header).size)
    if first.type == PT_NOTE and count >= _PN_XNUM and not rest:
        return count
    return read_sections(read, header, 1)[0].info


def _segment_layout(header: Header) -> Struct:
    return header.layout("IIQQ8xQQQ" if header.word_size == 8 else "III4xIIII")


def _segments(read: Read, header: Header, count: int) -> list[Segment]:
    layout = _segment_layout(header)
    rows = layout.iter_unpack(read(header.segments_at, count * layout.size))
    if header.word_size == 8:
        return list(map(Segment._make, rows))
    return [Segment(kind, flags, at, address, held, size, step) for kind, at, address, held, size, flags, step in rows]


def read_sections(read: Read, header: Header, count: int) -> list[SectionHeader]:
    layout = header.layout("IIPPPPIIPP")
    rows = layout.iter_unpack(read(header.sections_at, count * layout.size))
    return [SectionHeader(*row[:8]) for row in rows]


def parse_notes(data: bytes, byte_order: str, alignment: int = 4) -> Iterator[tuple[Note, int]]:
    """Yields each note and the bytes that it takes, up to the first that is cut short."""
    unpack = Struct(byte_order + "III").unpack_from
    pad = alignment - 1
    at = 0
    while at + 12 <= len(data):
        owner_size, size, kind = unpack(data, at)
        start = (at + 12 + owner_size + pad) & ~pad
        if start + size > len(data) or not (owner_size or size or kind):
            return
        end = (start + size + pad) & ~pad
        yield Note(data[at + 12 : at + 12 + owner_size].rstrip(b"\0"), kind, data[start : start + size]), end - at
        at = end


def find_build_id(header: Header, segments: list[Segment], read: Callable[[Segment], bytes]) -> str | None:
    for segment in segments:
        if segment.type == PT_NOTE and segment.file_size <= MAX_BUILD_ID_NOTES:
            for note, _ in parse_notes(read(segment), header.byte_order, 8 if segment.alignment == 8 else 4):
                if note.owner == b"GNU" and note.type == _NT_GNU_BUILD_ID and 0 < len(note.data) <= 64:
                    return note.data.hex()
    return None
