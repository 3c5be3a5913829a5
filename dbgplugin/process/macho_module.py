"""A Mach-O executable or library: from the target's memory where that is enough, else from a file of the same build."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

from dbgplugin.formats.files import Read
from dbgplugin.formats.macho.dsym import Dsym
from dbgplugin.formats.macho.headers import Extent, Image, Segment, reader_from
from dbgplugin.formats.macho.symbols import LinkEdit
from dbgplugin.formats.structures import Section
from dbgplugin.model.debug_info import DebugInfo, InlinedCall, SourceLine, Symbol
from dbgplugin.model.errors import CorruptError, ReadError, TargetError, attempt
from dbgplugin.model.target import MemoryRange
from dbgplugin.process.locate import HOW_TO_SUPPLY
from dbgplugin.process.macho_files import dsyms_for, images_in
from dbgplugin.process.module import Module
from dbgplugin.process.module_context import ModuleContext
from dbgplugin.process.sources import Sources


class MachOModule(Module):
    """A loaded Mach-O image. In the shared cache its segments lie far apart, so its range is then its __TEXT."""

    def __init__(
        self, text: MemoryRange, end: int, context: ModuleContext, debug_info: DebugInfo | None = None
    ) -> None:
        super().__init__(text.path or "", text.start, end, context.warn)
        self._text_mapping = text
        self._context = context
        self._debug_info = debug_info
        self._image: Image | None = None

    @property
    def image(self) -> Image:
        """The image's header, read only when a walk needs it, since a process has hundreds."""
        if self._image is None:
            try:
                self._image = Image(reader_from(self._context.read_target, self.start))
            except CorruptError as error:
                raise CorruptError(f"{self.name} cannot be used: {error}") from None
        return self._image

    @property
    def is_in_use(self) -> bool:
        return self._image is not None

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
        """Whether the load commands are unchanged. They hold the UUID, and the size of every table."""
        if self._image is None or self._image.in_shared_cache:
            return True
        now = attempt(lambda: Image(reader_from(self._context.read_target, self.start)))
        return now is not None and now.commands == self._image.commands

    def address_of(self, name: str) -> int | None:
        """Finds a symbol, even a local one: the libjvm.dylib of JDK 21 has no others for its VMStructs tables."""
        value = self._link_edit.exported(name)
        if value is None and not self.image.in_shared_cache:
            value = self._link_edit.defined(name)
        return None if value is None else value + self.bias

    def local_address_of(self, name: str) -> int | None:
        with self._reporting("some function names"):
            return self.address_of(name)
        return None

    def function_at(self, address: int) -> Extent | None:
        """Finds the extent of the function at an address, even a stripped one."""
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
            if function and self._dsym and (name := self._dsym.symbols.name_of(function.start - self.bias)):
                return Symbol(name, function.start)
        symbol = self._debug_info.symbol_at(address) if self._debug_info else None
        return symbol if symbol and (function is None or function.holds(symbol.start)) else None

    def line_at(self, address: int) -> SourceLine | None:
        return self._debug_info.line_at(address) if self._debug_info else super().line_at(address)

    def inlines_at(self, address: int) -> tuple[InlinedCall, ...] | None:
        return self._debug_info.inlines_at(address) if self._debug_info else super().inlines_at(address)

    @property
    def inlines_are_cheap(self) -> bool:
        return bool(self._debug_info) or super().inlines_are_cheap  # a debugger has opened the unit for its lines

    @cached_property
    def _dsym(self) -> Dsym | None:
        """The image's dSYM, unless a debugger finds its own."""
        if self._debug_info or self.build_id is None or self.image.in_shared_cache:
            return None
        found = list(dsyms_for(self._text_mapping, self._context.locator, self._context.memory.arch))
        own = next((dsym for dsym in found if dsym.uuid == self.build_id), None)
        if found and own is None:
            self.warn(f"{found[0].path} is not used: it is the debug information of a different build")
        return own

    @cached_property
    def _sources(self) -> Sources | None:
        with self._reporting("source lines"):
            if self._dsym and (table := self._dsym.section(".debug_line")):
                return Sources(self._dsym, table, lambda: None)
        return None

    def unwind_section(self, kind: str) -> Section | None:
        section = self.image.text_sections.get(f"__{kind}")
        if section is None:
            return None
        address = section.start + self.bias
        return Section(address, section.size, reader_from(self._context.memory.read, address))

    def constant_segment_at(self, address: int) -> Segment | None:
        """Finds the segment at an address if it cannot have changed: dyld rewrites the pointers in others."""
        segments = (segment for segment in self.image.segments.values() if "w" not in segment.permissions)
        return next((one for one in segments if 0 <= address - self.bias - one.address < one.file_size), None)

    def read_from_file(self, address: int, size: int, maybe_changed: bool) -> bytes | None:
        segment = self.constant_segment_at(address)
        if segment is None:
            return None
        if self._file is None:
            raise ReadError.at(address, f"this build of {self.path} is needed, but was not found", HOW_TO_SUPPLY)
        offset = address - self.bias - segment.address
        # The last page of __LINKEDIT goes past the end of the file.
        return self._file(segment.offset + offset, min(size, segment.file_size - offset)).ljust(size, b"\0")

    @cached_property
    def _file(self) -> Read | None:
        """The file with the same load commands. They hold the UUID, and each table's place, which `strip` changes."""
        if self.image.in_shared_cache:
            return None
        files = self._context.locator.candidates(self._text_mapping)
        for _, read, image in images_in(files, self._context.memory.arch):
            if image.commands == self.image.commands:
                return read
        self.warn(f"this build of {self.path} is needed, but was not found; {HOW_TO_SUPPLY}")
        return None

    @cached_property
    def _link_edit(self) -> LinkEdit:
        segment = self.image.segments.get("__LINKEDIT")
        if segment is None:
            raise CorruptError(f"{self.name} has no __LINKEDIT segment")
        origin = self.bias + segment.address - segment.offset
        return LinkEdit(self.image, reader_from(self._context.memory.read, origin))


def find_macho_modules(
    segments: Sequence[MemoryRange],
    context: ModuleContext,
    known: Iterable[Module],
    module_class: Callable[[MemoryRange, int, ModuleContext], MachOModule],
) -> Iterator[Module]:
    """Finds the images among sorted `segments`, of which one that begins with a header has offset 0."""
    earlier = {module.start: module for module in known if isinstance(module, MachOModule)}
    following = {(segment.path, segment.start): segment.end for segment in segments if segment.file_offset}
    for text in segments:
        if text.file_offset == 0:
            end = text.end
            while following.get((text.path, end), end) > end:
                end = following[text.path, end]
            module, old = module_class(text, end, context), earlier.get(text.start)
            yield old if old and (old.path, old.end) == (module.path, end) else module
