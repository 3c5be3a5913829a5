"""A Mach-O executable or library: from the target's memory where that is enough, else from a file of the same build."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from dbgplugin.arch.darwin import MACH_CPU_TYPES
from dbgplugin.formats.files import Read
from dbgplugin.formats.macho.headers import Extent, Image, reader_from, slices
from dbgplugin.formats.macho.symbols import LinkEdit
from dbgplugin.formats.structures import Section
from dbgplugin.model.debug_info import DebugInfo, InlinedCall, SourceLine, Symbol
from dbgplugin.model.errors import CorruptError, ReadError, TargetError, attempt
from dbgplugin.model.target import MemoryRange
from dbgplugin.process.locate import HOW_TO_SUPPLY
from dbgplugin.process.module import Module
from dbgplugin.process.surroundings import Surroundings


class MachOModule(Module):
    """In the shared cache an image's segments lie far apart, among those of others. Its range is then its __TEXT."""

    def __init__(self, text: MemoryRange, end: int, surroundings: Surroundings, debug_info: DebugInfo | None) -> None:
        super().__init__(text.path or "", text.start, end, surroundings.warn)
        self._text_mapping = text
        self._surroundings = surroundings
        self._debug_info = debug_info
        self._image: Image | None = None

    @property
    def image(self) -> Image:
        """A process has hundreds of images, so a header is read only when a walk needs it."""
        if self._image is None:
            try:
                self._image = Image(reader_from(self._surroundings.read_target, self.start))
            except CorruptError as error:
                raise CorruptError(f"{self.name} cannot be used: {error}") from None
        return self._image

    @property
    def bias(self) -> int:
        return self.start - self.image.text.address

    @property
    def build_id(self) -> str | None:
        try:
            return self.image.uuid
        except TargetError:
            return None

    def is_still_loaded(self) -> bool:
        """The load commands hold the UUID, and the size of every table."""
        if self._image is None or self._image.in_shared_cache:
            return True
        now = attempt(lambda: Image(reader_from(self._surroundings.read_target, self.start)))
        return now is not None and now.commands == self._image.commands

    def address_of(self, name: str) -> int | None:
        """Local symbols count too: the libjvm.dylib of JDK 21 has no others for its VMStructs tables."""
        value = self._link_edit.exported(name)
        if value is None and not self.image.in_shared_cache:
            value = self._link_edit.defined(name)
        return None if value is None else value + self.bias

    def local_address_of(self, name: str) -> int | None:
        with self._reporting("some function names"):
            return self.address_of(name)
        return None

    def function_at(self, address: int) -> Extent | None:
        """Known for stripped functions too."""
        with self._reporting("some function names"):
            if function := self._link_edit.function_at(address - self.bias):
                return Extent(function.start + self.bias, function.size)
        return None

    def is_stub(self, address: int) -> bool:
        """Whether this is in the linker's code that passes a call on to another image, leaving the stack alone."""
        sections = self.image.text_sections
        return any(name.endswith("stubs") and sections[name].holds(address - self.bias) for name in sections)

    def symbol_at(self, address: int) -> Symbol | None:
        function = self.function_at(address)
        with self._reporting("some function names"):
            if function and (name := self._link_edit.name_of(function.start - self.bias)):
                return Symbol(name, function.start)
        symbol = self._debug_info.symbol_at(address) if self._debug_info else None
        return symbol if symbol and (function is None or function.holds(symbol.start)) else None

    def line_at(self, address: int) -> SourceLine | None:
        return self._debug_info.line_at(address) if self._debug_info else None

    def inlines_at(self, address: int) -> tuple[InlinedCall, ...] | None:
        return self._debug_info.inlines_at(address) if self._debug_info else None

    @property
    def inlines_are_cheap(self) -> bool:
        return True  # the debugger has opened the unit for its lines

    def unwind_section(self, kind: str) -> Section | None:
        section = self.image.text_sections.get(f"__{kind}")
        if section is None:
            return None
        address = section.start + self.bias
        return Section(address, section.size, reader_from(self._surroundings.memory.read, address))

    def read_from_file(self, address: int, size: int, maybe_changed: bool) -> bytes | None:
        """Only for pages that cannot have changed: dyld rewrites the pointers in the others as it loads them."""
        for segment in self.image.segments.values():
            offset = address - self.bias - segment.address
            if segment.writable or not 0 <= offset < segment.file_size:
                continue
            if self._file is None:
                raise ReadError.at(address, f"this build of {self.path} is needed, but was not found", HOW_TO_SUPPLY)
            # The last page of __LINKEDIT goes past the end of the file.
            return self._file(segment.offset + offset, min(size, segment.file_size - offset)).ljust(size, b"\0")
        return None

    @cached_property
    def _file(self) -> Read | None:
        """The load commands hold the UUID, and the place of every table, which `strip` changes."""
        if self.image.in_shared_cache:
            return None
        for file in self._surroundings.locator.candidates(self._text_mapping):
            with suppress(TargetError):
                for read in slices(file.read, MACH_CPU_TYPES[self._surroundings.memory.arch.name]):
                    if Image(read).commands == self.image.commands:
                        return read
        self.warn(f"this build of {self.path} is needed, but was not found; {HOW_TO_SUPPLY}")
        return None

    @cached_property
    def _link_edit(self) -> LinkEdit:
        segment = self.image.segments.get("__LINKEDIT")
        if segment is None:
            raise CorruptError(f"{self.name} has no __LINKEDIT segment")
        origin = self.bias + segment.address - segment.offset
        return LinkEdit(self.image, reader_from(self._surroundings.memory.read, origin))


def find_macho_modules(
    segments: Sequence[MemoryRange], surroundings: Surroundings, known: Iterable[Module], debug_info: DebugInfo | None
) -> Iterator[Module]:
    """`segments` are sorted, and the one that begins with an image's header has offset 0."""
    earlier = {module.start: module for module in known if isinstance(module, MachOModule)}
    following = {(segment.path, segment.start): segment.end for segment in segments if segment.file_offset}
    for text in segments:
        if text.file_offset == 0:
            end = text.end
            while following.get((text.path, end), end) > end:
                end = following[text.path, end]
            module, old = MachOModule(text, end, surroundings, debug_info), earlier.get(text.start)
            yield old if old and (old.path, old.end) == (module.path, end) else module
