"""The executables and libraries among a process's mappings."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from dbgplugin.formats.elf import headers as elf
from dbgplugin.model.descriptor import LibraryFormat
from dbgplugin.model.errors import TargetError
from dbgplugin.model.target import MemoryRange, Target
from dbgplugin.process import macho_module, pe_module, slim_module, slim_pe_module
from dbgplugin.process.elf_module import ElfModule
from dbgplugin.process.module import Module
from dbgplugin.process.module_context import ModuleContext

_LIBRARY_NAME = re.compile(r"\.so(\.[\d.]+)?( \(deleted\))?$")
_LARGEST_PAGE = 1 << 16


class Modules:
    """A process's modules, in the order of their addresses."""

    def __init__(self, modules: Iterable[Module], files: Sequence[MemoryRange] = ()) -> None:
        self.files = files  # the mappings in which they were found
        self._modules = sorted(modules, key=lambda module: module.start)
        self._starts = [module.start for module in self._modules]

    def __iter__(self) -> Iterator[Module]:
        return iter(self._modules)

    def at(self, address: int) -> Module | None:
        index = bisect_right(self._starts, address) - 1
        return self._modules[index] if index >= 0 and address < self._modules[index].end else None

    def named(self, name: str) -> Module | None:
        return next((module for module in self._modules if module.is_named(name)), None)


def current_modules(target: Target, mappings: Sequence[MemoryRange], context: ModuleContext, known: Modules) -> Modules:
    """Lists the modules: `known` itself while the same builds are in the same places, so caches can be tied to it."""
    files = [m for m in mappings if m.path and (m.path == "[vdso]" or not m.path.startswith("["))]
    unchanged = [module for module in known if module.is_still_loaded()]
    if files == known.files and unchanged == list(known):
        return known
    context.locator.forget_folders()
    if target.arch.library_format is LibraryFormat.MACH_O:
        return Modules(_find_macho_modules(target, files, context, unchanged), files)
    if target.arch.library_format is LibraryFormat.PE:
        return Modules(_find_pe_modules(target, files, context, unchanged), files)
    module_class: Callable[[MemoryRange, int, ModuleContext], ElfModule] = ElfModule
    if target.kept_facts:
        module_class = partial(slim_module.SlimElfModule, target.kept_facts)
    return Modules(find_elf_modules(files, context, unchanged, module_class), files)


def _find_macho_modules(
    target: Target, files: Sequence[MemoryRange], context: ModuleContext, known: Iterable[Module]
) -> Iterator[Module]:
    make: Callable[..., macho_module.MachOModule] = partial(macho_module.MachOModule, debug_info=target.debug_info)
    if target.kept_facts:
        make = partial(slim_module.SlimMachOModule, target.kept_facts)
    return macho_module.find_macho_modules(files, context, known, make)


def _find_pe_modules(
    target: Target, files: Sequence[MemoryRange], context: ModuleContext, known: Iterable[Module]
) -> Iterator[Module]:
    if target.kept_facts:
        return pe_module.find_pe_modules(files, context, known, partial(slim_pe_module.SlimPeModule, target.kept_facts))
    return pe_module.find_pe_modules(files, context, known, pe_module.PeModule)


def find_elf_modules(
    files: Sequence[MemoryRange],
    context: ModuleContext,
    known: Iterable[Module],
    module_class: Callable[[MemoryRange, int, ModuleContext], ElfModule],
) -> Iterator[Module]:
    """Finds the ELF modules among mapped files. A known one that is still loaded is kept, with its caches."""
    earlier = {module.start: module for module in known if isinstance(module, ElfModule)}
    index = 0
    while index < len(files):
        first, following = files[index], index + 1
        if first.file_offset == 0 and _starts_elf(files, index, context):
            module = module_class(first, first.end, context)
            while following < len(files) and _continues(module, files[following]):
                module.end = files[following].end
                following += 1
            if module.held_headers:  # variables that start as zero lie past the last page of the file
                last = module.held_headers.loads[-1]
                limit = files[following].start if following < len(files) else 1 << 64
                module.end = max(module.end, min(limit, module.bias + last.address + last.memory_size))
            old = earlier.get(module.start)
            if old and (old.path, old.end, old.held_headers) == (module.path, module.end, module.held_headers):
                old.first_mapping, module = first, old  # its file may have been deleted since
            yield module
        index = following


def _starts_elf(files: Sequence[MemoryRange], index: int, context: ModuleContext) -> bool:
    first = files[index]
    try:
        if context.read_target(first.start, len(elf.MAGIC)) == elf.MAGIC:
            return True
    except TargetError:
        if first.path == context.locator.search.exe:
            return True
    # The header may be left out, cut off or overwritten.
    has_code = any(other.executable and other.path == first.path for other in files[index : index + 3])
    return has_code or bool(_LIBRARY_NAME.search(first.path or ""))


def _continues(module: ElfModule, mapping: MemoryRange) -> bool:
    if mapping.path != module.first_mapping.path:
        return False
    if mapping.file_offset:
        return True
    # In a small file, several segments begin in the first page. Anything else is the file mapped once more.
    if module.held_headers is None:
        return mapping.start - module.end <= 32 * _LARGEST_PAGE
    loads = module.held_headers.loads
    return any(mapping.start == module.bias + load.address - load.offset for load in loads)
