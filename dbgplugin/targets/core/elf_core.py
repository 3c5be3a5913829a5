"""A Linux ELF core as a Target, whether the kernel, gcore or qemu wrote it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from operator import attrgetter

from dbgplugin import arch as arches
from dbgplugin.formats.elf import headers as elf
from dbgplugin.formats.files import File
from dbgplugin.formats.structures import Load
from dbgplugin.model.descriptor import Arch
from dbgplugin.model.errors import TargetError
from dbgplugin.model.options import FileSearch
from dbgplugin.model.target import MemoryRange
from dbgplugin.process import link_map
from dbgplugin.targets.core.core_file import Core
from dbgplugin.targets.core.notes import AT_SYSINFO_EHDR, SLIM_NOTE, CoreNotes

MAX_NOTES_SIZE = 4 << 30
_NOTES_PIECE = 1 << 17
MAX_NOTE_SIZE = 256 << 20
_PERMISSIONS = ("---", "--x", "-w-", "-wx", "r--", "r-x", "rw-", "rwx")  # by a segment's flags


class ElfCore(Core):
    def __init__(self, file: File, search: FileSearch) -> None:
        super().__init__(file, search)
        try:
            self.header = elf.read_header(file.read)
            self.arch = arch_of(self.header)
            self.segments = elf.read_segments(file.read, self.header)
        except TargetError as error:
            raise self._unreadable(error) from error
        self._hold(
            Load(address, memory_size, offset, file_size, _PERMISSIONS[flags & 7])
            for kind, flags, offset, address, file_size, memory_size, _ in self.segments
            if kind == elf.PT_LOAD
        )
        self.notes = CoreNotes(self.arch, self.read_notes())
        self.arch = self.arch.with_code_pointer_mask(self.notes.code_pointer_mask())
        self.pid = self.notes.pid
        self._threads = self.notes.threads()
        self._is_from_debugger = self.notes.is_from_debugger()
        self.slim_note = self.notes.others.get(SLIM_NOTE)
        ends = (segment.offset + segment.file_size for segment in self.segments if segment.file_size)
        self._check_size(max(ends, default=0), "notes")

    def read_notes(self) -> Iterator[elf.Note]:
        """Yields the notes, read in pieces: vector registers make a thread's 12 KiB, of which little is wanted."""
        budget = min(MAX_NOTES_SIZE, self.file.size)  # segments that overlap must not multiply the work
        for segment in (segment for segment in self.segments if segment.type == elf.PT_NOTE):
            at, end = segment.offset, min(segment.offset + min(segment.file_size, budget), self.file.size)
            budget -= max(end - at, 0)
            piece = _NOTES_PIECE
            while at < end:
                start = at
                for note, length in elf.parse_notes(self.file.read(at, min(piece, end - at)), self.header.byte_order):
                    at += length
                    yield note
                if at == start and piece >= min(MAX_NOTE_SIZE, end - at):
                    break  # the next note is damaged
                piece = 8 * piece if at == start else _NOTES_PIECE
            if at < end == segment.offset + segment.file_size and any(self.file.read(at, min(end - at, 4096))):
                damage = f"the core's notes are damaged at offset {at:#x}, so threads may be missing"
                self.warnings += [damage] if damage not in self.warnings[-1:] else []

    def registers(self, tid: int) -> Mapping[int, int]:
        return self.notes.registers(tid)

    def mappings(self) -> Sequence[MemoryRange]:
        return self._mappings

    @cached_property
    def _mappings(self) -> list[MemoryRange]:
        files = self.notes.files
        if not files:
            files = link_map.mapped_files(self.arch, self.read, self.notes.auxv, self.search, self.warnings.append)
        ranges = []
        for file in files:
            load = self._load_at(file.start)
            ranges.append(self._range(file.start, file.end, file.path, file.file_offset, load) if load else file)
        vdso = self.notes.auxv.get(AT_SYSINFO_EHDR)
        for start, end, load in self._outside(files):
            ranges.append(self._range(start, end, "[vdso]" if start == vdso else None, 0, load))
        return sorted(ranges, key=attrgetter("start"))

    def _range(self, start: int, end: int, path: str | None, file_offset: int, load: Load) -> MemoryRange:
        modes = load.permissions
        is_sure = modes != "r--" or not self._is_from_debugger  # gcore marks every segment as readable
        return MemoryRange(start, end, path, file_offset, "x" in modes, modes if is_sure else None)


def arch_of(header: elf.Header) -> Arch:
    for arch in arches.linux_arches():
        if (arch.elf_machine, arch.word_size, arch.byte_order) == (header.machine, header.word_size, header.byte_order):
            return arch
    from elftools.elf.enums import ENUM_E_MACHINE

    known = (name.lower() for name, number in ENUM_E_MACHINE.items() if number == header.machine)
    name = next(known, f"with ELF machine number {header.machine}").removeprefix("em_")
    order = "little" if header.byte_order == "<" else "big"
    raise arches.unsupported(f"{name} ({8 * header.word_size}-bit, {order}-endian)")
