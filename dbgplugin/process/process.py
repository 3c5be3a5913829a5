"""A target together with its files: the modules that it has loaded, and the pages that a core left out."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Sequence

from dbgplugin.model.descriptor import Arch, LibraryFormat
from dbgplugin.model.errors import CutOffError, ReadError
from dbgplugin.model.memory import PAGE_SIZE, Memory
from dbgplugin.model.options import FileSearch
from dbgplugin.model.stop_cache import MAX_WARNINGS
from dbgplugin.model.target import MemoryRange, Target
from dbgplugin.process import class_path
from dbgplugin.process.data_files import DataFiles
from dbgplugin.process.locate import Locator
from dbgplugin.process.module_context import ModuleContext
from dbgplugin.process.modules import Modules, current_modules


class Process:
    """A target with its files, for as long as the process lives.

    Files are opened when first needed, so `warnings` grows during a walk.
    """

    def __init__(
        self,
        target: Target,
        search: FileSearch | None = None,
        memory_class: Callable[[Arch, Callable[[int, int], bytes]], Memory] = Memory,
    ) -> None:
        self.target = target
        self.arch = target.arch
        self.memory = memory_class(self.arch, self._fetch)
        self.memory.has_filler = bool(target.kept_facts and target.kept_facts.has_filler)
        self._lasting: dict[str, None] = {}
        self.search = search or FileSearch()
        self._locator = Locator(self.search, self.warn, target.pid, self._class_path)
        self._data_files = DataFiles(self._locator, self.warn_always)
        self._mappings: Sequence[MemoryRange] = ()
        self._starts: list[int] = []
        self._modules = Modules(())
        self._stale = True

    def warn(self, text: str) -> None:
        """Adds a warning for this stop only."""
        self.memory.now.warn(text)

    def warn_always(self, text: str) -> None:
        """Adds a warning that holds at every stop, of what is wrong with the core or with a file."""
        if len(self._lasting) < MAX_WARNINGS:
            self._lasting[text] = None

    @property
    def warnings(self) -> list[str]:
        return list(dict.fromkeys([*self._lasting, *self.memory.now.warnings]))

    @property
    def lasting_warnings(self) -> list[str]:
        return [*self._lasting, *(text for module in self._modules for text in module.warnings)]

    def resumed(self) -> None:
        """Drops what held for one stop: the process has run, or its memory was changed."""
        self.memory.forget()
        self._stale = True

    @property
    def modules(self) -> Modules:
        """The loaded modules: the same object for as long as the same builds are, so caches can be tied to it."""
        if self._stale:
            self._refresh()
        return self._modules

    def mapping_at(self, address: int) -> MemoryRange | None:
        if self._stale:
            self._refresh()
        index = bisect_right(self._starts, address) - 1
        return self._mappings[index] if index >= 0 and address < self._mappings[index].end else None

    def _class_path(self) -> list[str]:
        return class_path.class_path(self.target)

    def _refresh(self) -> None:
        self._mappings = self.target.mappings()
        self._starts = [mapping.start for mapping in self._mappings]
        self._stale = False
        context = ModuleContext(self.target.read, self.memory, self._locator, self.warn)
        self._modules = current_modules(self.target, self._mappings, context, self._modules)

    def _fetch(self, address: int, size: int) -> bytes:
        try:
            return self.target.read(address, size)
        except ReadError as error:
            if size <= PAGE_SIZE - address % PAGE_SIZE:
                if data := self._from_file(address, size, isinstance(error, CutOffError)):
                    return data
                raise  # here: a function that raised its argument would keep all its callers' frames in a cycle
        # Pages are left out one by one, and those that the target does hold may have been changed.
        starts = [address, *range(address - address % PAGE_SIZE + PAGE_SIZE, address + size, PAGE_SIZE)]
        return b"".join(self._fetch(at, end - at) for at, end in zip(starts, [*starts[1:], address + size]))

    def _from_file(self, address: int, size: int, maybe_changed: bool) -> bytes | None:
        mapping = self.mapping_at(address)
        if mapping is None or not mapping.path or mapping.path.startswith("["):
            return None
        if module := self.modules.at(address):
            return module.read_from_file(address, size, maybe_changed)
        if not maybe_changed and self.arch.library_format is LibraryFormat.ELF:
            return self._data_files.read(mapping, address, size, self.modules)
        return None
