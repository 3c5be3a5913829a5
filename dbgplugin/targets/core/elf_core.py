"""A Linux ELF core as a Target, whether the kernel, gcore or qemu wrote it."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from dbgplugin import arch as arches
from dbgplugin.formats.elf import headers as elf
from dbgplugin.formats.files import File
from dbgplugin.model.debug_info import KeptFacts
from dbgplugin.model.descriptor import Arch
from dbgplugin.model.errors import CutOffError, InputError, ReadError, TargetError
from dbgplugin.model.options import FileSearch
from dbgplugin.model.target import MemoryRange, OsThread
from dbgplugin.process.elf_module import ElfModule
from dbgplugin.targets.core.notes import AT_SYSINFO_EHDR, CoreNotes

MAX_NOTES_SIZE = 4 << 30
_NOTES_PIECE = 4 << 20
MAX_NOTE_SIZE = 256 << 20
_PERMISSIONS = ("---", "--x", "-w-", "-wx", "r--", "r-x", "rw-", "rwx")  # by a segment's flags
_GET_WHOLE_CORE = "check `ulimit -c`, the free disk space and systemd-coredump's size limits, or copy it again"


class ElfCore:
    debug_info = None
    kept_facts: KeptFacts | None = None

    def __init__(self, file: File, search: FileSearch) -> None:
        self.file = file
        self.path = file.path  # of the plain core, for a debugger to open
        self.search = search
        self.module_class: Callable[..., ElfModule] = ElfModule
        self.warnings: list[str] = []
        try:
            self.header = elf.read_header(file.read)
            self.arch = arch_of(self.header)
            self.segments = elf.read_segments(file.read, self.header)
        except TargetError as error:
            cause = "is truncated within its headers" if isinstance(error, ReadError) else f"is damaged: {error}"
            raise InputError(f"{file.path} {cause}", _GET_WHOLE_CORE) from error
        loads = (segment for segment in self.segments if segment.type == elf.PT_LOAD and segment.memory_size)
        self._loads = sorted(loads, key=lambda load: load.address)
        self._starts = [load.address for load in self._loads]
        self.notes = CoreNotes(self.arch, self.read_notes())
        if (mask := self.notes.code_pointer_mask()) != self.arch.code_pointer_mask:
            self.arch = replace(self.arch, code_pointer_mask=mask)
        self.pid = self.notes.pid
        self._threads = self.notes.threads()
        self._is_from_debugger = self.notes.is_from_debugger()
        self._check_size()

    def read_notes(self) -> Iterator[elf.Note]:
        """In pieces, because vector registers make each thread's notes 12 KiB, of which little is wanted."""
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
                if at == start:  # the next note is larger than the piece, or is damaged
                    if piece >= min(MAX_NOTE_SIZE, end - at):
                        break
                    piece *= 8
            if at < end == segment.offset + segment.file_size and any(self.file.read(at, min(end - at, 4096))):
                damage = f"the core's notes are damaged at offset {at:#x}, so threads may be missing"
                self.warnings += [damage] if damage not in self.warnings[-1:] else []

    def _check_size(self) -> None:
        whole = max((segment.offset + segment.file_size for segment in self.segments if segment.file_size), default=0)
        missing = whole - self.file.size
        truncation = f"truncated: {missing:,} of its {whole:,} bytes ({100 * missing / max(whole, 1):.1f}%) are missing"
        if not self._threads and missing > 0:
            raise InputError(f"{self.file.path} is {truncation}, every thread's registers among them", _GET_WHOLE_CORE)
        if not self._threads:
            raise InputError(f"{self.file.path} is damaged: its notes describe no thread", "take another core")
        if missing > 0:
            self.warnings.append(f"the core is {truncation}; {_GET_WHOLE_CORE}")

    def read(self, address: int, size: int) -> bytes:
        data = self._read_in_segment(address, size)
        if len(data) == size:
            return data
        pieces, done = [data], len(data)
        while done < size:
            pieces.append(self._read_in_segment(address + done, size - done))
            done += len(pieces[-1])
        return b"".join(pieces)

    def _read_in_segment(self, address: int, size: int) -> bytes:
        load = self._load_at(address)
        if load is None:
            raise ReadError.at(address)
        held = min(load.file_size, load.memory_size) - (address - load.address)
        if held <= 0:
            raise ReadError.at(address, "the core leaves it out")
        offset, size = load.offset + address - load.address, min(size, held)
        if offset + size > self.file.size:
            raise CutOffError.at(address, "the core is truncated")
        try:
            return self.file.read(offset, size)
        except ReadError as error:
            raise CutOffError.at(address, error.cause) from error

    def _load_at(self, address: int) -> elf.Segment | None:
        index = bisect_right(self._starts, address) - 1
        if index >= 0 and address - self._starts[index] < self._loads[index].memory_size:
            return self._loads[index]
        return None

    def threads(self) -> Sequence[OsThread]:
        return self._threads

    def registers(self, tid: int) -> Mapping[int, int]:
        return self.notes.registers(tid)

    def mappings(self) -> Sequence[MemoryRange]:
        return self._mappings

    @cached_property
    def _mappings(self) -> list[MemoryRange]:
        files = self.notes.files
        if not files:
            from dbgplugin.process.link_map import mapped_files

            files = mapped_files(self.arch, self.read, self.notes.auxv, self.search, self.warnings.append)
        ranges = []
        for file in files:
            load = self._load_at(file.start)
            ranges.append(self._permitted(file, load) if load else file)
        file_starts = [file.start for file in files]
        vdso = self.notes.auxv.get(AT_SYSINFO_EHDR)
        for load in self._loads:
            start, end = load.address, load.address + load.memory_size
            index = bisect_right(file_starts, start)
            start = max(start, files[index - 1].end) if index else start
            end = min(end, file_starts[index]) if index < len(files) else end
            if start < end:
                ranges.append(self._permitted(MemoryRange(start, end, "[vdso]" if start == vdso else None), load))
        return sorted(ranges, key=lambda mapping: mapping.start)

    def _permitted(self, mapping: MemoryRange, load: elf.Segment) -> MemoryRange:
        modes = _PERMISSIONS[load.flags & 7]
        is_sure = modes != "r--" or not self._is_from_debugger  # gcore marks every segment as readable
        return mapping._replace(executable="x" in modes, permissions=modes if is_sure else None)


def arch_of(header: elf.Header) -> Arch:
    for arch in arches.ARCHES:
        if (arch.elf_machine, arch.word_size, arch.byte_order) == (header.machine, header.word_size, header.byte_order):
            return arch
    from elftools.elf.enums import ENUM_E_MACHINE

    known = (name.lower() for name, number in ENUM_E_MACHINE.items() if number == header.machine)
    name = next(known, f"with ELF machine number {header.machine}").removeprefix("em_")
    order = "little" if header.byte_order == "<" else "big"
    raise arches.unsupported(f"{name} ({8 * header.word_size}-bit, {order}-endian)")
