"""An ELF executable or library: from the target's memory where that is enough, else from a file of the same build."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from functools import cached_property, partial
from itertools import chain

from dbgplugin.formats.elf import headers as elf
from dbgplugin.formats.elf.dynamic import MAX_DYNAMIC_SIZE, DynamicSymbols, parse_tags, read_tags
from dbgplugin.formats.elf.file import ElfFile
from dbgplugin.formats.elf.symbols import SymbolTable, find_value, string_at
from dbgplugin.formats.files import File, FileVersion, Read, file_version
from dbgplugin.formats.structures import Section
from dbgplugin.model.debug_info import Symbol
from dbgplugin.model.errors import CorruptError, ReadError, TargetError, attempt
from dbgplugin.model.memory import PAGE_SIZE, PAGE_SIZES
from dbgplugin.model.owners import is_loader
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.target import MemoryRange
from dbgplugin.process.debug_files import embedded_symbols, find_debug_file, find_shared_file
from dbgplugin.process.locate import HOW_TO_SUPPLY, open_if_present
from dbgplugin.process.module import Module
from dbgplugin.process.module_context import ModuleContext
from dbgplugin.process.sources import Sources

MAX_MODULE_SEGMENTS = 256
_TABLE_SEGMENTS = {"eh_frame_hdr": elf.PT_GNU_EH_FRAME, "ARM.exidx": elf.PT_ARM_EXIDX}
_HEADER_SIZE = 64
_SAMPLE_SIZE = 1 << 15
_TELLING_SIZE = 1 << 14  # of a segment; padding can give two builds of less code the very same headers
# Sizes and counts, which loading leaves alone: of PLT relocations, relocations, strings, and the init and fini arrays.
_CONSTANT_TAGS = (2, 8, 10, 27, 28, 0x6FFFFFF9)


class Headers(NamedTuple):
    header: elf.Header
    segments: list[elf.Segment]

    @property
    def loads(self) -> list[elf.Segment]:
        return [segment for segment in self.segments if segment.type == elf.PT_LOAD]

    @property
    def linked_start(self) -> int:
        return self.loads[0].address - self.loads[0].offset

    def segment(self, kind: int) -> elf.Segment | None:
        return next((segment for segment in self.segments if segment.type == kind), None)


def read_loaded_headers(read_memory: Read, start: int) -> Headers | None:
    def read(offset: int, size: int) -> bytes:
        return read_memory(start + offset, size)

    try:
        header = elf.read_header(read)
        if header.segment_count > MAX_MODULE_SEGMENTS:
            return None
        headers = Headers(header, elf.read_segments(read, header))
    except TargetError:
        return None
    return headers if headers.loads else None


class ElfModule(Module):
    def __init__(self, first: MemoryRange, end: int, context: ModuleContext) -> None:
        super().__init__(first.path or "", first.start, end, context.warn)
        self.first_mapping = first
        self._read_target, self._memory, self._locator, _ = context
        self._other_build: str | None = None
        self._need: str | None = None
        self.held_headers = read_loaded_headers(self._read_target, self.start)
        self._build_id = self._read_build_id()
        self._version = self._locator.version_of(first)
        self._contents: int | None = None
        self._opened: dict[str, FileVersion | None] = {}

    def is_still_loaded(self) -> bool:
        """Whether the same file is still loaded here.

        A build-id does not settle it: ld leaves the symbol table out of the hash, so names can change under one.
        """
        if self._read_build_id() != self.build_id:
            return False
        if self._version:
            version = self._locator.version_of(self.first_mapping)
            return version == self._version if version else bool(self.build_id)  # or else it has been deleted
        if any(file_version(path) not in (None, version) for path, version in self._opened.items()):
            return False
        return self._contents is None or self._contents == self._hash_contents()

    def _note_contents(self) -> None:
        """Hashes a module that neither a build-id nor a live process's file identifies, before anything is cached."""
        if self._contents is None and not self.build_id and not self._version:
            self._contents = self._hash_contents()

    def _hash_contents(self) -> int:
        samples = _samples(self.held_headers) if self.held_headers else ()
        places = [(self.bias + load.address + at, size) for load, at, size in samples]
        return hash(tuple(attempt(partial(self._read_target, *place)) for place in places))

    @cached_property
    def headers(self) -> Headers | None:
        return self.held_headers or (Headers(self.file.header, self.file.segments) if self.file else None)

    @cached_property
    def bias(self) -> int:
        return self.start - self.headers.linked_start if self.headers else self.start

    @property
    def entry(self) -> int | None:
        if self.headers is None:
            return None
        is_program = self.headers.header.type == elf.ET_EXEC or self.headers.segment(elf.PT_INTERP)
        return self.headers.header.entry + self.bias if is_program or is_loader(self.name) else None

    @property
    def build_id(self) -> str | None:
        """The build-id as the target has it, so that it can vouch for a file."""
        return self._build_id

    def _read_build_id(self) -> str | None:
        if self.held_headers is None:
            return None
        try:
            return elf.find_build_id(
                *self.held_headers, lambda note: self._read_target(self.bias + note.address, note.file_size)
            )
        except TargetError:
            return None

    @cached_property
    def file(self) -> ElfFile | None:
        """The file that was loaded, or a copy of it; never another build."""
        self._note_contents()
        return self._watched(self._find_file())

    def _watched(self, image: ElfFile | None) -> ElfFile | None:
        if image:
            self._opened[image.path] = file_version(image.path)
            if image.sections_damage:
                self.warn(f"names and lines from {image.path} are missing: {image.sections_damage}")
        return image

    def _find_file(self) -> ElfFile | None:
        locator, mapping = self._locator, self.first_mapping
        for candidate in locator.candidates(mapping):
            if image := self._accept(candidate, candidate.path == locator.live_link(mapping)):
                return image
            self._other_build = self._other_build or candidate.path
        if self.held_headers and not self.path.startswith("["):  # then the contents can vouch for any name
            packed = locator.in_jars(self.name, self._memory.arch)
            for candidate in chain(locator.under_other_names(self.build_id), packed):
                if image := self._accept(candidate):
                    return image
        if self._other_build:
            self._report_need()
        return None

    def _accept(self, candidate: File, is_certain: bool = False) -> ElfFile | None:
        with suppress(TargetError):
            image = ElfFile(candidate.path, candidate.read)
            if Headers(image.header, image.segments).loads and (is_certain or self._is_same_build(image)):
                return image
        return None

    def is_build_in(self, folder: str) -> bool | None:
        """Whether the file of this name in a folder is this build; None when there is none."""
        file = open_if_present(f"{folder}/{self.name}")
        return self._accept(file) is not None if file else None

    def _is_same_build(self, image: ElfFile) -> bool:
        headers = Headers(image.header, image.segments)
        if image.header.machine != self._memory.arch.elf_machine:
            return False
        if ".text" not in image.sections and ".debug_info" in image.sections:
            return False  # a separate debug file has the build-id, but no code
        if self.build_id:
            return image.build_id == self.build_id
        if self.held_headers:
            return self.held_headers.segments == image.segments and self._has_same_bytes(image, headers)
        return self._has_same_dynamic_section(image, headers)

    def _has_same_bytes(self, image: ElfFile, headers: Headers) -> bool:
        """Without a build-id, compares both ends of each read-only segment, as far as the target holds them."""
        has_code = True
        for load, at, size in _samples(headers):
            try:
                if self._read_target(self.bias + load.address + at, size) != image.read(load.offset + at, size):
                    return False
            except ReadError:
                has_code = False
        is_small = max(load.file_size for load in headers.loads) < _TELLING_SIZE
        if not has_code and is_small and self.name != "java":  # every build of the launcher is a bare main
            self.warn(f"{image.path} is used unverified, because it has no build-id and the core lacks its code")
        return True

    def _has_same_dynamic_section(self, image: ElfFile, headers: Headers) -> bool:
        """Whether a file has the target's dynamic section, which even a core without header pages holds."""
        dynamic = headers.segment(elf.PT_DYNAMIC)
        if dynamic:
            size = min(dynamic.file_size, MAX_DYNAMIC_SIZE)
            try:
                address = self.start - headers.linked_start + dynamic.address
                held = parse_tags(image.header, self._read_target(address, size))
                stored = parse_tags(image.header, image.read(dynamic.offset, size))
                return list(held) == list(stored) and all(held.get(tag) == stored.get(tag) for tag in _CONSTANT_TAGS)
            except ReadError:
                # A truncated core still says how much of the file was mapped, which rules out most other builds.
                last = headers.loads[-1]  # a mapping may be listed with its zeroed variables, or without
                ends = [last.address - headers.linked_start + size for size in (last.file_size, last.memory_size)]
                sizes = [end + -end % page for end in ends for page in PAGE_SIZES]
                if self.end - self.start not in sizes:
                    return False
        self.warn(f"{image.path} is used unverified, because the core lacks the first page of {self.name}")
        return True

    def describe_need(self) -> str:
        build = f"build-id {self.build_id}" if self.build_id else "no build-id recorded"
        others = f"{self._other_build} is a different build" if self._other_build else "it was not found"
        return f"{self.path} ({build}) is needed, but {others}"

    def _report_need(self, effect: str = "") -> None:
        self._need = self._need or f"{effect}{self.describe_need()}; {HOW_TO_SUPPLY}"
        self.warn(self._need)

    def read_from_file(self, address: int, size: int, maybe_changed: bool) -> bytes | None:
        """What loading put here. None where the file cannot know; a ReadError when the file is missing."""
        linked = address - self.bias
        for load in self.headers.loads if self.headers else ():
            # Loading maps whole pages, so a segment brings its neighbours in the file along.
            end = load.address + load.file_size
            if load.address - load.address % PAGE_SIZE <= linked and linked + size <= end + -end % PAGE_SIZE:
                if maybe_changed and load.flags & elf.PF_W:
                    return None
                offset = load.offset + linked - load.address
                held = min(size, max(end - linked, 0))
                file = self._needed_file(address)
                with suppress(ReadError):
                    return file.read(offset, size)
                return file.read(offset, held).ljust(size, b"\0")  # the file ends within its last page
        if self.headers is None:
            self._needed_file(address)
        return None

    def _needed_file(self, address: int) -> ElfFile:
        if self.file is None:
            self._report_need()
            raise ReadError.at(address, self.describe_need(), HOW_TO_SUPPLY)
        return self.file

    @cached_property
    def _dynamic(self) -> DynamicSymbols | None:
        if self.headers is None:
            raise ReadError.at(self.start, self.describe_need(), HOW_TO_SUPPLY)
        self._note_contents()
        header, dynamic = self.headers.header, self.headers.segment(elf.PT_DYNAMIC)
        if dynamic is None:
            return None
        loaded = range(self.start, self.end)
        try:
            return DynamicSymbols(
                self._memory, header, read_tags(self._memory, header, dynamic, self.bias), self.bias, loaded
            )
        except TargetError:
            if self.file is None:
                raise
        tags = parse_tags(header, self.file.read(dynamic.offset, min(dynamic.file_size, MAX_DYNAMIC_SIZE)))
        return DynamicSymbols(self._memory, header, tags, self.bias, loaded)

    def address_of(self, name: str) -> int | None:
        value = self._dynamic.value_of(name) if self._dynamic else None
        return None if value is None else value + self.bias

    def is_indirect(self, name: str) -> bool:
        entry = self._dynamic.entry_of(name) if self._dynamic else None
        return entry is not None and entry.is_indirect

    def imports(self) -> list[tuple[int, int]]:
        """Lists the slots through which it calls other libraries: each one's address, and its symbol's index."""
        return [(slot + self.bias, index) for slot, index in self._dynamic.imports()] if self._dynamic else []

    def import_name(self, index: int) -> str | None:
        return self._dynamic.name_of(index) if self._dynamic else None

    @cached_property
    def debug_file(self) -> ElfFile | None:
        """The file with this module's DWARF or full symbol table, where that is not the module's own."""
        if self.file and ".debug_info" in self.file.sections:
            return None
        return self._watched(find_debug_file(self.first_mapping, self.build_id, self.file, self._locator, self.warn))

    @cached_property
    def _symbol_tables(self) -> list[SymbolTable]:
        for image in (self.debug_file, self.file):
            with self._reporting("some function names"):
                if table := _full_symbols(image):
                    return [table]
        tables = []
        with self._reading_names():
            tables += [self._dynamic.table()] if self._dynamic else []
        with self._reporting("some function names"):  # .gnu_debugdata holds just what the dynamic table lacks
            tables += filter(None, [_full_symbols(embedded_symbols(self.file))])
        return tables

    def _reading_names(self) -> AbstractContextManager[None, bool]:
        """Reports damage met while reading names. Where the file is missing, that is the one thing to say."""
        return self._reporting("some function names") if self.file or self.debug_file else suppress(TargetError)

    def symbol_at(self, address: int) -> Symbol | None:
        for table in self._symbol_tables:
            with self._reading_names():
                if symbol := table.at(address - self.bias):
                    return Symbol(symbol.name, symbol.start + self.bias)
        if self.file is None and self.path.startswith("/"):
            self._report_need("some functions have no name: ")
        return None

    def local_address_of(self, name: str) -> int | None:
        for image in filter(None, (self.debug_file, self.file)):
            with self._reporting("some function names"):
                if ".symtab" in image.sections and (value := _value_in_full_symbols(image, name)) is not None:
                    return value + self.bias
        return None

    def prepare_lines(self) -> None:
        with suppress(TargetError):  # it comes again when a line is asked for
            if self.debug_file:
                self.debug_file.open_early(".debug_line")

    @cached_property
    def _sources(self) -> Sources | None:
        for image in filter(None, (self.file, self.debug_file)):
            with self._reporting("source lines"):
                if table := image.section(".debug_line"):
                    shared = partial(find_shared_file, image, self.first_mapping, self._locator, self.warn)
                    return Sources(image, table, shared)
        return None

    def unwind_section(self, kind: str) -> Section | None:
        if self.headers is None:
            raise ReadError.at(self.start, self.describe_need(), HOW_TO_SUPPLY)
        self._note_contents()
        if kind in _TABLE_SEGMENTS:
            segment = self.headers.segment(_TABLE_SEGMENTS[kind])
            return self._loaded(segment.address, segment.file_size) if segment and segment.file_size else None
        for image in filter(None, (self.file, self.debug_file if kind == "debug_frame" else None)):
            if section := image.sections.get(f".{kind}"):
                is_loaded = kind != "debug_frame"
                return self._loaded(section.address, section.size) if is_loaded else image.section(f".{kind}")
        return None

    def _loaded(self, linked: int, size: int) -> Section:
        address = self.bias + linked
        return Section(address, size, lambda offset, count: self._memory.read(address + offset, count))


def _samples(headers: Headers) -> Iterator[tuple[elf.Segment, int, int]]:
    """The offset and size of the first page and of both ends of each read-only segment."""
    for load in headers.loads:
        start = 0 if load.offset else _HEADER_SIZE  # strip rewrites the ELF header
        size = max(min(load.file_size - start, _SAMPLE_SIZE), 0)
        samples = {(start, min(size, PAGE_SIZE - start)), (start, size), (load.file_size - size, size)}
        yield from (() if load.flags & elf.PF_W else ((load, *sample) for sample in sorted(samples)))


def _full_symbols(image: ElfFile | None) -> SymbolTable | None:
    table = image.contents(".symtab") if image else None
    if image is None or table is None:
        return None
    if ".strtab" not in image.sections:
        raise CorruptError(f"{image.path} has symbols without names")
    return SymbolTable(image.header, table, partial(string_at, *image.reader(image.sections[".strtab"])))


def _value_in_full_symbols(image: ElfFile, name: str) -> int | None:
    table, strings = image.section(".symtab"), image.section(".strtab")
    return find_value(image.header, table, strings, name) if table and strings else None
