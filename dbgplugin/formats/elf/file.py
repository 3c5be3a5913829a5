"""The sections and segments of a whole ELF file."""

from __future__ import annotations

from functools import cached_property, partial
from struct import Struct

from dbgplugin.formats.elf import headers as elf
from dbgplugin.formats.elf.inflate import HOW_TO_EXPAND, MAX_EARLY_SECTION, EarlyInflater, Inflater, ZstdSection
from dbgplugin.formats.files import Read
from dbgplugin.formats.structures import Section
from dbgplugin.model.errors import CorruptError, TargetError, attempt

MAX_SECTION_SIZE = 1 << 30
_SHT_NOBITS = 8
_SHF_COMPRESSED = 0x800
_COMPRESSED_THE_OLD_WAY = 1 << 64 | _SHF_COMPRESSED  # flags that no file can have
_ELFCOMPRESS_ZLIB, _ELFCOMPRESS_ZSTD = 1, 2


class ElfFile:
    def __init__(self, path: str, read: Read) -> None:
        self.path = path
        self.read = read
        self.header = elf.read_header(read)
        self.segments = elf.read_segments(read, self.header)
        self._early: dict[str, tuple[Read, int]] = {}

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
        """The sections with contents, by name. Nothing needs sections to run, so a file may have none, or nonsense."""
        return attempt(self._read_sections) or {}

    @property
    def sections_damage(self) -> str | None:
        try:
            self.sections or self._read_sections()
        except TargetError as error:
            return str(error)
        return None

    def _read_sections(self) -> dict[str, elf.SectionHeader]:
        headers = elf.read_sections(self.read, self.header, self.header.section_count)
        if not headers:
            return {}
        if self.header.section_names >= len(headers):
            raise CorruptError("its section headers are damaged")
        names = self._stored(headers[self.header.section_names])
        sections = {}
        for section in headers:
            name = names[section.name : section.name + 64].partition(b"\0")[0].decode("latin-1")
            if name.startswith(".zdebug_"):
                name, section = name.replace(".z", ".", 1), section._replace(flags=_COMPRESSED_THE_OLD_WAY)
            if section.type != _SHT_NOBITS and section.size:
                sections[name] = section
        return sections

    @property
    def byte_order(self) -> str:
        return self.header.byte_order

    @property
    def word_size(self) -> int:
        return self.header.word_size

    def section(self, name: str) -> Section | None:
        """Opens a section that is not loaded: expanded, and with no address."""
        if name not in self.sections:
            return None
        read, size = self._early.pop(name) if name in self._early else self.reader(self.sections[name])
        return Section(0, size, read)

    def open_early(self, name: str) -> None:
        """Begins to expand a section that `section` will soon be asked for."""
        if name in self.sections and name not in self._early:
            self._early[name] = self.reader(self.sections[name], is_early=True)

    def contents(self, name: str) -> bytes | None:
        section = self.sections.get(name)
        if section is None:
            return None
        read, size = self.reader(section)
        if size > MAX_SECTION_SIZE:
            raise CorruptError(f"{name} of {self.path} is larger than {MAX_SECTION_SIZE} bytes")
        return read(0, size)

    def reader(self, section: elf.SectionHeader, is_early: bool = False) -> tuple[Read, int]:
        """A way to read parts of a section, expanded if it is compressed, and the size that it then has."""
        if not section.flags & _SHF_COMPRESSED:
            return lambda offset, size: self.read(section.offset + offset, size), section.size
        layout = self.header.layout("I4xQ8x" if self.header.word_size == 8 else "II4x")
        layout = Struct(">4sQ") if section.flags == _COMPRESSED_THE_OLD_WAY else layout
        method, size = layout.unpack(self.read(section.offset, layout.size))
        packed = section._replace(offset=section.offset + layout.size, size=section.size - layout.size)
        if method in (_ELFCOMPRESS_ZLIB, b"ZLIB"):
            inflater = EarlyInflater if is_early and max(size, packed.size) <= MAX_EARLY_SECTION else Inflater
            return inflater(self.read, packed.offset, packed.size).read, size
        if method != _ELFCOMPRESS_ZSTD:
            raise CorruptError(f"the debug information in {self.path} is compressed in an unknown way", HOW_TO_EXPAND)
        return ZstdSection(self.path, partial(self._stored, packed), size).read, size

    def _stored(self, section: elf.SectionHeader) -> bytes:
        if section.size > MAX_SECTION_SIZE:
            raise CorruptError(f"a section of {self.path} is larger than {MAX_SECTION_SIZE} bytes")
        return self.read(section.offset, section.size)
