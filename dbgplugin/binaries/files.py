"""Files on this machine, read piece by piece so that their size costs no memory."""

from __future__ import annotations

import os
import stat
import weakref
from functools import cached_property

from dbgplugin.binaries import elf
from dbgplugin.model.errors import CorruptError, ReadError, TargetError

MAX_SECTION_SIZE = 1 << 30
_SHT_NOBITS = 8
_SHF_COMPRESSED = 0x800
_ELFCOMPRESS_ZLIB = 1


class File:
    """A regular file, closed when nothing refers to it any more."""

    def __init__(self, path: str, descriptor: int | None = None) -> None:
        if descriptor is None:
            # The path may come from a core. Opening a device or a FIFO could hang, or act on the device.
            if not stat.S_ISREG(os.stat(path).st_mode):
                raise OSError(0, "Not a regular file", path)
            descriptor = os.open(path, os.O_RDONLY)
        self.path = path
        self._descriptor = descriptor
        self.close = weakref.finalize(self, os.close, descriptor)
        self.size = os.fstat(descriptor).st_size

    def read(self, offset: int, size: int) -> bytes:
        if not self.close.alive:
            raise ReadError(f"{self.path} has been closed")
        if offset < 0 or not 0 <= size <= self.size - offset:
            raise ReadError(f"{self.path} ends before offset {offset + size:#x}")
        try:
            data = os.pread(self._descriptor, size, offset)
        except OSError as error:
            raise ReadError(f"cannot read {self.path}: {error.strerror}") from error
        if len(data) < size:
            raise ReadError(f"{self.path} ends before offset {offset + size:#x}")
        return data

    @property
    def descriptor_path(self) -> str:
        """Lets another process open it while it is open here, even if it has no name. Linux only."""
        return f"/proc/{os.getpid()}/fd/{self._descriptor}"

    def head(self, size: int) -> bytes:
        return self.read(0, min(size, self.size))


class ElfFile:
    def __init__(self, path: str, read: elf.Read) -> None:
        self.path = path
        self.read = read
        self.header = elf.read_header(read)
        self.segments = elf.read_segments(read, self.header)

    @cached_property
    def build_id(self) -> str | None:
        # Sections come first because the segments of a separate debug file may point at nothing.
        section = self.sections.get(".note.gnu.build-id")
        notes = self.segments
        if section:
            notes = [elf.Segment(elf.PT_NOTE, 0, section.offset, 0, section.size, 0, 4)]
        try:
            return elf.find_build_id(self.header, notes, lambda note: self.read(note.offset, note.file_size))
        except TargetError:
            return None

    @cached_property
    def sections(self) -> dict[str, elf.SectionHeader]:
        """Those with contents, by name. Nothing needs sections to run, so a file may have none, or nonsense."""
        try:
            headers = elf.read_sections(self.read, self.header, self.header.section_count)
            if self.header.section_names >= len(headers):
                return {}
            names = self._stored(headers[self.header.section_names])
        except TargetError:
            return {}
        return {
            names[section.name : section.name + 64].partition(b"\0")[0].decode("latin-1"): section
            for section in headers
            if section.type != _SHT_NOBITS and section.size
        }

    def contents(self, name: str) -> bytes | None:
        section = self.sections.get(name)
        if section is None:
            return None
        read, size = self.reader(section)
        if size > MAX_SECTION_SIZE:
            raise CorruptError(f"{name} of {self.path} is larger than {MAX_SECTION_SIZE} bytes")
        return read(0, size)

    def reader(self, section: elf.SectionHeader) -> tuple[elf.Read, int]:
        """A way to read parts of a section, expanded if it is compressed, and the size that it then has."""
        if not section.flags & _SHF_COMPRESSED:
            return lambda offset, size: self.read(section.offset + offset, size), section.size
        from dbgplugin.binaries.inflate import Inflater

        layout = self.header.layout("I4xQ8x" if self.header.word_size == 8 else "II4x")
        method, size = layout.unpack(self.read(section.offset, layout.size))
        if method != _ELFCOMPRESS_ZLIB:
            raise CorruptError(
                f"the debug information in {self.path} is not compressed with zlib",
                "expand it with `objcopy --decompress-debug-sections`",
            )
        return Inflater(self.read, section.offset + layout.size, section.size - layout.size).read, size

    def _stored(self, section: elf.SectionHeader) -> bytes:
        if section.size > MAX_SECTION_SIZE:
            raise CorruptError(f"a section of {self.path} is larger than {MAX_SECTION_SIZE} bytes")
        return self.read(section.offset, section.size)


def from_bytes(name: str, data: bytes) -> elf.Read:
    def read(offset: int, size: int) -> bytes:
        if offset < 0 or not 0 <= size <= len(data) - offset:
            raise ReadError(f"{name} ends before offset {offset + size:#x}")
        return data[offset : offset + size]

    return read
