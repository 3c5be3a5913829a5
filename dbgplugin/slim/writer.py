"""Lays out an ELF core."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import BinaryIO

from dbgplugin.formats.elf import headers as elf
from dbgplugin.model.memory import FILLER, MAX_READ
from dbgplugin.model.records import dataclass, field
from dbgplugin.process.process import Process

# lldb reads aligned blocks of this size, and fails on one whose start is missing.
_BLOCK = 512
_PN_XNUM = 0xFFFF


@dataclass
class _Load:
    start: int
    end: int
    flags: int
    held: list[tuple[int, int]] = field(default_factory=list)


def write_core(
    file: BinaryIO, header: elf.Header, notes: Iterable[elf.Note], held: Sequence[tuple[int, int]], process: Process
) -> None:
    loads = loads_for(held, process)
    packed_notes = b"".join(_note(header, note) for note in notes)
    head = _file_header(header, 1 + len(loads))
    notes_at = len(head) + (1 + len(loads)) * len(_segment(header, 0, 0, 0, 0, 0))
    file.write(head)
    file.write(_segment(header, elf.PT_NOTE, elf.PF_R, notes_at, 0, len(packed_notes)))
    offset = loads_at = aligned(notes_at + len(packed_notes))
    for load in loads:
        file.write(_segment(header, elf.PT_LOAD, load.flags, offset, load.start, load.end - load.start))
        offset += load.end - load.start
    file.write(packed_notes.ljust(loads_at - notes_at, b"\0"))
    write_loads(file, loads, process)


def write_loads(file: BinaryIO, loads: Iterable[_Load], process: Process) -> None:
    for load in loads:
        at = load.start
        for start, end in load.held:
            file.write(FILLER * (start - at))
            for part in range(start, end, MAX_READ):
                file.write(process.memory.read(part, min(MAX_READ, end - part)))
            at = end
        file.write(FILLER * (load.end - at))


def aligned(value: int) -> int:
    return -(-value & -_BLOCK)


def loads_for(held: Sequence[tuple[int, int]], process: Process) -> list[_Load]:
    """Lays the kept memory out in segments. No segment spans two mappings, so that each has its own permissions."""
    loads: list[_Load] = []
    for start, end in held:
        while start < end:
            mapping = process.mapping_at(start)
            stop = min(end, aligned(mapping.end)) if mapping else end
            is_new_mapping = mapping is not None and bool(loads) and loads[-1].end <= mapping.start
            if not loads or start & -_BLOCK > loads[-1].end or is_new_mapping:
                flags = elf.PF_R | (elf.PF_X if mapping and mapping.executable else elf.PF_W)
                loads.append(_Load(start & -_BLOCK, 0, flags))
            loads[-1].end = aligned(stop)
            loads[-1].held.append((start, stop))
            start = stop
    return loads


def _note(header: elf.Header, note: elf.Note) -> bytes:
    owner = note.owner + b"\0"
    sizes = header.layout("III").pack(len(owner), len(note.data), note.type)
    return sizes + owner + bytes(-len(owner) % 4) + note.data + bytes(-len(note.data) % 4)


def _segment(header: elf.Header, kind: int, flags: int, offset: int, address: int, size: int) -> bytes:
    in_memory, alignment = (size, _BLOCK) if kind == elf.PT_LOAD else (0, 4)
    if header.word_size == 8:
        return header.layout("IIQQ8xQQQ").pack(kind, flags, offset, address, size, in_memory, alignment)
    return header.layout("III4xIIII").pack(kind, offset, address, size, in_memory, flags, alignment)


def _file_header(header: elf.Header, segment_count: int) -> bytes:
    """Packs the ELF header.

    With more segments than its field can count, the one section header that follows holds the number.
    """
    layout = header.layout("4sBBB9xHHIPPPIHHHHHH")
    is_many = segment_count >= _PN_XNUM
    section = header.layout("IIPPPPIIPP").pack(0, 0, 0, 0, 0, 1, 0, segment_count, 0, 0) if is_many else b""
    identity = elf.MAGIC, header.word_size // 4, 1 + "<>".index(header.byte_order), 1, elf.ET_CORE, header.machine, 1
    places = 0, layout.size + len(section), layout.size if is_many else 0
    segments = len(_segment(header, 0, 0, 0, 0, 0)), min(segment_count, _PN_XNUM)
    return layout.pack(*identity, *places, header.flags, layout.size, *segments, len(section), is_many, 0) + section
