"""A log and the libraries that were found for it, as a Target, so that our walker goes on where HotSpot stopped."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from dbgplugin.arch.darwin import MACH_CPU_TYPES
from dbgplugin.formats.elf import headers as elf
from dbgplugin.formats.elf.file import ElfFile
from dbgplugin.formats.files import File, Read
from dbgplugin.formats.macho import headers as macho
from dbgplugin.formats.pe import file as pe_file
from dbgplugin.model.descriptor import Arch, LibraryFormat
from dbgplugin.model.errors import CorruptError, ReadError
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.target import ImageBuild, MemoryRange, OsThread, Target
from dbgplugin.readers.crashlog.machine import Library, Machine


class Part(NamedTuple):
    """A segment, at its address in the process."""

    start: int
    size: int
    offset: int
    executable: bool


class Image(NamedTuple):
    """A file on this machine, placed as the loader placed it."""

    path: str
    read: Read
    parts: list[Part]
    dll: MemoryRange | None = None  # the whole of one, under its path in the process

    def part_at(self, address: int) -> Part | None:
        return next((part for part in self.parts if 0 <= address - part.start < part.size), None)


def place(file: File, library: Library, arch: Arch) -> Image:
    """Places a library's file at its address. A TargetError means that this is no library for that CPU."""
    start = library.start
    if arch.library_format is LibraryFormat.PE:
        return _place_dll(file, library)
    if arch.library_format is LibraryFormat.MACH_O:
        for read in macho.slices(file.read, MACH_CPU_TYPES[arch.name]):
            image = macho.Image(read)
            if image.cpu_type == MACH_CPU_TYPES[arch.name]:
                parts = [
                    Part(start + segment.address - image.text.address, segment.file_size, segment.offset, is_text)
                    for segment in image.segments.values()
                    if segment.file_size
                    for is_text in [segment is image.text]
                ]
                return Image(file.path, read, parts)
    else:
        whole = ElfFile(file.path, file.read)
        loads = [segment for segment in whole.segments if segment.type == elf.PT_LOAD and segment.file_size]
        is_debug_file = ".text" not in whole.sections and ".debug_info" in whole.sections
        if loads and whole.header.machine == arch.elf_machine and not is_debug_file:
            bias = start - loads[0].address + loads[0].offset
            parts = [Part(bias + s.address, s.file_size, s.offset, bool(s.flags & elf.PF_X)) for s in loads]
            return Image(file.path, file.read, parts)
    raise CorruptError(f"{file.path} has no code for {arch.name}")


def _place_dll(file: File, library: Library) -> Image:
    dll, start = pe_file.PeFile(file.path, file.read), library.start
    image = dll.image
    if not any(section.is_code and section.file_size for section in image.sections):
        raise CorruptError("it has no code")

    def read(offset: int, size: int) -> bytes:  # only code is held against the log, and it has few relocations
        section = image.section_at(offset)
        return dll.read_relocated(offset, size, start) if section and section.is_code else dll.read_loaded(offset, size)

    parts = [Part(start + one.start, one.file_size, one.start, one.is_code) for one in image.sections]
    build = ImageBuild(image.size, image.timestamp, image.checksum, file=file.lasting_path)
    whole = MemoryRange(start, start + image.size, library.path, build=build)
    headers = Part(start, image.headers_size, 0, False)
    return Image(file.path, read, [headers, *parts], whole)


class LoggedProcess(Target):
    """The process as a log and its libraries show it.

    A library's variables read as its file has them, so ask only for code and tables. It has no pid, since a process
    that runs now under that number is another.
    """

    def __init__(self, machine: Machine, arch: Arch, images: Sequence[Image]) -> None:
        self.arch = arch
        self._machine = machine
        self._images = images
        self._logged = {**machine.instructions, **machine.top_of_stack}

    def read(self, address: int, size: int) -> bytes:
        for image in self._images:
            part = image.part_at(address)
            if part and address + size <= part.start + part.size:
                return image.read(part.offset + address - part.start, size)
        try:
            return bytes(self._logged[at] for at in range(address, address + size))
        except KeyError:
            raise ReadError.at(address, "the log does not hold it") from None

    def threads(self) -> Sequence[OsThread]:
        return [OsThread(self._machine.log.thread.tid or 0)]

    def registers(self, tid: int) -> Mapping[int, int]:
        return self._machine.registers

    def mappings(self) -> Sequence[MemoryRange]:
        ranges = [
            MemoryRange(part.start, part.start + part.size, image.path, part.offset, part.executable)
            for image in self._images
            if image.dll is None
            for part in image.parts
        ]
        ranges += filter(None, (image.dll for image in self._images))
        pc = self._machine.log.pc
        if pc and self._machine.is_bad_pc and not any(image.part_at(pc) for image in self._images):
            ranges.append(MemoryRange(pc - 1, pc + 1, None, executable=False))  # it may be in a library's .bss
        return sorted(ranges, key=lambda mapping: mapping.start)
