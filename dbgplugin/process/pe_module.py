"""A DLL or a Windows program: from the target's memory where that is enough, else from a file of the same build."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING

from dbgplugin.formats.pe.file import PeFile
from dbgplugin.formats.pe.functions import Functions
from dbgplugin.formats.pe.headers import IMPORT_SLOTS, CodeView, Image, parse_codeview
from dbgplugin.formats.pe.symbols import CoffSymbols, Exports
from dbgplugin.formats.structures import Section
from dbgplugin.model.debug_info import InlinedCall, SourceLine, Symbol
from dbgplugin.model.errors import CorruptError, ReadError, TargetError, attempt
from dbgplugin.model.names import base_name
from dbgplugin.model.owners import Owner, owner_of
from dbgplugin.model.target import ImageBuild, MemoryRange
from dbgplugin.process.locate import open_if_present
from dbgplugin.process.module import Module
from dbgplugin.process.module_context import ModuleContext
from dbgplugin.process.pe_files import HOW_TO_SUPPLY, find_debug_file, find_pdb
from dbgplugin.process.sources import Sources

if TYPE_CHECKING:
    from dbgplugin.formats.pe.pdb import Pdb, Place

# No PDB is asked for these: a user seldom has one, and their exports name what a reader needs of them.
_WINDOWS_OWN = (Owner.KERNEL, Owner.LIBC, Owner.RUNTIME, Owner.WINDOWS, Owner.LAUNCHER, Owner.DRIVER)
_SYSTEM_FOLDER = re.compile(r"(?i)\\windows\\(system32|winsxs)\\")
_TIMESTAMPLESS_SAMPLE = 1 << 12


class PeModule(Module):
    """A loaded PE image. Nothing is read until a walk needs it, since a process has a hundred."""

    def __init__(self, first: MemoryRange, end: int, context: ModuleContext) -> None:
        super().__init__(first.path or "", first.start, end, context.warn)
        self.name = base_name(self.path)
        self.first_mapping = first
        self._context = context
        self._rejected: str | None = None  # why the first file of this name is not used
        self._reported_need: str | None = None
        self._missing_pdb: str | None = None

    def is_named(self, name: str) -> bool:
        return self.name.lower() == name.lower()

    def is_still_loaded(self) -> bool:
        return True  # Windows' processes are only read from dumps and logs

    def read(self, offset: int, size: int) -> bytes:
        """Reads by RVA."""
        if not 0 <= offset <= self.end - self.start - size:
            raise CorruptError(f"a table of {self.name} points outside it")
        return self._context.memory.read(self.start + offset, size)

    def _read_held(self, offset: int, size: int) -> bytes:
        return self._context.read_target(self.start + offset, size)

    @cached_property
    def _held_image(self) -> Image | None:
        return attempt(lambda: Image(self._read_held))

    @property
    def image(self) -> Image:
        return self._held_image or self._needed_file().image

    @cached_property
    def _build(self) -> ImageBuild | None:
        """What the target records of the build: in its list of modules, or else in the image's own header."""
        held = self._held_image
        return self.first_mapping.build or (ImageBuild(held.size, held.timestamp, held.checksum) if held else None)

    @cached_property
    def codeview(self) -> CodeView | None:
        """The PDB that the target itself names, so that it can vouch for a file."""
        listed, held = parse_codeview(self._build and self._build.codeview), self._held_image
        return listed or (attempt(lambda: held.codeview(self._read_held)) if held else None)

    @property
    def build_id(self) -> str | None:
        return self.codeview.key if self.codeview else self._store_key

    @property
    def _store_key(self) -> str | None:
        """The name of the DLL's folder in a symbol store."""
        build = self._build
        return f"{build.timestamp:08X}{build.size:x}" if build and build.timestamp is not None else None

    @property
    def bias(self) -> int:
        return self.start - self.file.image.base if self.file else 0

    @cached_property
    def file(self) -> PeFile | None:
        """The file that was loaded, or a copy of it; never another build."""
        locator, known = self._context.locator, self._build.file if self._build else None
        found = filter(None, [open_if_present(known)]) if known else ()
        for candidate in chain(found, locator.windows_candidates(self.path, self._store_key)):
            try:
                file = PeFile(candidate.path, candidate.read)
                if self._is_same_build(file):
                    return file
                self._rejected = self._rejected or f"{candidate.path} is a different build"
            except TargetError as error:
                self._rejected = self._rejected or f"{candidate.path} cannot be used: {error.cause}"
        if self.codeview or (self._build and (self._build.timestamp or self._build.checksum)):
            for candidate in chain(
                locator.under_other_names(None), locator.in_jars(self.name, self._context.memory.arch)
            ):
                with suppress(TargetError):
                    if self._is_same_build(file := PeFile(candidate.path, candidate.read)):
                        return file
        if self._rejected:
            self._report_need()
        return None

    def _is_same_build(self, file: PeFile) -> bool:
        build, image, held = self._build, file.image, self._held_image
        if build is None:
            raise CorruptError("nothing says which build was loaded")
        if build.size != image.size or build.timestamp not in (None, image.timestamp):
            return False
        if self.codeview:
            own = image.codeview(file.read_loaded)
            return own is not None and own.key == self.codeview.key
        # Signing a DLL changes only its checksum, but without a CodeView record nothing would show that.
        if build.checksum not in (None, image.checksum) or (held and held.sections != image.sections):
            return False
        return bool(build.timestamp or build.checksum) or self._has_same_code(file)

    def _has_same_code(self, file: PeFile) -> bool:
        """Compares the start of the code, for a linker that leaves no mark of a build."""
        try:
            places = [(one.start, min(one.size, _TIMESTAMPLESS_SAMPLE)) for one in file.image.sections if one.is_code]
            held = [self._read_held(*place) for place in places]
        except ReadError:
            self.warn(f"{file.path} is used unverified, because it has no timestamp and the dump lacks its code")
            return True
        return held == [file.read_relocated(*place, self.start) for place in places]

    @property
    def _need(self) -> str:
        build = self._build
        marks = f" (timestamp {build.timestamp:#x}, image size {build.size:#x})" if build and build.timestamp else ""
        return f"{self.path}{marks} is needed, but {self._rejected or 'it was not found'}"

    def _report_need(self, effect: str = "") -> None:
        self._reported_need = self._reported_need or f"{effect}{self._need}; {HOW_TO_SUPPLY}"
        self.warn(self._reported_need)

    def _needed_file(self) -> PeFile:
        if self.file is None:
            self._report_need()
            raise ReadError(self._need, HOW_TO_SUPPLY)
        return self.file

    def read_from_file(self, address: int, size: int, maybe_changed: bool) -> bytes | None:
        """Reads what cannot have changed since loading. The slots of imports have, though they are read-only."""
        at, image = address - self.start, self.image
        section, slots = image.section_at(at), image.directory(IMPORT_SLOTS)
        if section is None or section.is_writable or (slots and at < slots.end and slots.start < at + size):
            return None
        return self._needed_file().read_relocated(at, size, self.start)

    @cached_property
    def functions(self) -> Functions:
        return Functions(self.image, self.read)

    def unwind_section(self, kind: str) -> Section | None:
        return None  # `functions` has its own kind

    @cached_property
    def _exports(self) -> Exports:
        return Exports(self.image, self.read)

    @cached_property
    def _coff(self) -> CoffSymbols | None:
        for file in filter(None, (self._debug_file, self.file)):
            with self._reporting("some function names"):
                if file.image.symbols.size:
                    return CoffSymbols(file)
        return None

    def address_of(self, name: str) -> int | None:
        found = self._exports.address_of(name)
        return found and self.start + found

    def local_address_of(self, name: str) -> int | None:
        with self._reporting("some function names"):
            found = self._coff.address_of(name) if self._coff else None
            return found and self.start + found
        return None

    def _reading_names(self) -> AbstractContextManager[None, bool]:
        """Reports damage met while reading names. Where the file is missing, that is the one thing to say."""
        return self._reporting("some function names") if self.file or self._held_image else suppress(TargetError)

    def symbol_at(self, address: int) -> Symbol | None:
        at, symbol, is_code = address - self.start, None, True
        with self._reading_names():
            section = self.image.section_at(at)
            is_code = bool(section and section.is_code)
            symbol = self._function_at(at) if is_code else self._variable_at(at)
        if symbol is None and (found := self._in_pdb(at)) and found.line:
            symbol = found.symbol  # a PDB knows a function's size, so it needs no table of the DLL's
        if is_code and self._pdb is None:
            self._ask_for_files(is_named=symbol is not None)
        return symbol and Symbol(symbol.name, self.start + symbol.start)

    def _ask_for_files(self, is_named: bool) -> None:
        owner = owner_of(self.name)
        if owner in _WINDOWS_OWN or _SYSTEM_FOLDER.search(self.path) or (is_named and owner in (Owner.JVM, Owner.JDK)):
            return
        if self._missing_pdb and not self._sources:
            self.warn(self._missing_pdb)
        elif self.file is None and not is_named:
            self._report_need("some functions have no name: ")

    def _nearest(self, at: int) -> Symbol | None:
        """Finds the last name at or before an RVA. Of several for one address, that of a PDB's function is best."""
        found = self._in_pdb(at)
        symbols = [found.symbol if found and found.line else None]
        with self._reading_names():
            symbols.append(self._exports.before(at))
        with self._reporting("some function names"):
            symbols.append(self._coff.before(at) if self._coff else None)
        symbols.append(found.symbol if found else None)  # the library takes an underscore off a public name
        return max(filter(None, symbols), key=lambda symbol: symbol.start, default=None)

    def _variable_at(self, at: int) -> Symbol | None:
        symbol = self._nearest(at)
        return symbol if symbol and symbol.start == at else None  # no table has its size

    def _function_at(self, at: int) -> Symbol | None:
        """Names the function whose entry in the function table covers an RVA."""
        entry, symbol = self.functions.at(at), self._nearest(at)
        if entry is None:
            leaf = self._leaf_before(at)
            return leaf if leaf and (leaf.start == at or (self._coff and self._coff.has_statics)) else None
        if symbol and symbol.start >= entry.start:
            return symbol
        *_, first = self.functions.chain(entry)
        start, symbol = first.entry.start, self._nearest(first.entry.start)
        if symbol is None or symbol.start != start:
            return None
        return symbol if start <= at else Symbol(f"{symbol.name}.cold", entry.start)

    def leaf_before(self, address: int) -> Symbol | None:
        """Finds the name that an address outside the function table may have. An unnamed leaf may lie between."""
        symbol = attempt(lambda: self._leaf_before(address - self.start))
        return symbol and Symbol(symbol.name, self.start + symbol.start)

    def _leaf_before(self, at: int) -> Symbol | None:
        symbol, entry, section = self._nearest(at), self.functions.before(at), self.image.section_at(at)
        if symbol is None or section is None or not section.is_code:
            return None
        return symbol if symbol.start >= max(section.start, entry.end if entry else 0) else None

    @cached_property
    def _debug_file(self) -> PeFile | None:
        return self.file and find_debug_file(self.file, self.path, self._context.locator, self.warn)

    @cached_property
    def _sources(self) -> Sources | None:
        for file in filter(None, (self.file, self._debug_file)):
            with self._reporting("source lines"):
                if table := file.section(".debug_line"):
                    return Sources(file, table, lambda: None)
        return None

    @cached_property
    def _pdb(self) -> Pdb | None:
        file = self.file
        wanted = self.codeview or (attempt(lambda: file.image.codeview(file.read_loaded)) if file else None)
        if wanted is None or not wanted.name:
            return None
        try:
            return find_pdb(wanted, self.path, file.path if file else None, self._context.locator)
        except TargetError as error:
            self._missing_pdb = f"names and lines in {self.name} need {error}"
            if not isinstance(error, ReadError):  # one is there, so its owner expects it to be used
                self.warn(self._missing_pdb)
            return None

    def _in_pdb(self, at: int) -> Place | None:
        with self._reporting("names and lines"):
            return self._pdb.at(at) if self._pdb else None
        return None

    def line_at(self, address: int) -> SourceLine | None:
        found = self._in_pdb(address - self.start)
        return found.line if found and found.line else super().line_at(address)

    def inlines_at(self, address: int) -> tuple[InlinedCall, ...] | None:
        found = self._in_pdb(address - self.start)
        return found.inlines if found and found.line else super().inlines_at(address)

    @property
    def inlines_are_cheap(self) -> bool:
        return super().inlines_are_cheap if self._sources else self._pdb is not None


def find_pe_modules(
    files: Sequence[MemoryRange],
    context: ModuleContext,
    known: Iterable[Module],
    module_class: Callable[[MemoryRange, int, ModuleContext], PeModule],
) -> Iterator[Module]:
    """Finds the images among sorted ranges, of which one that begins with a header has offset 0."""
    earlier = {(module.path, module.start, module.end): module for module in known}
    ends = {(part.path, part.start - part.file_offset): part.end for part in files}
    for first in files:
        if first.file_offset == 0:
            end = first.start + first.build.size if first.build else ends[first.path, first.start]
            yield earlier.get((first.path or "", first.start, end)) or module_class(first, end, context)
