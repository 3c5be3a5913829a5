"""Reads the cores that `jstack-walk slim` writes."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence

from dbgplugin.formats.files import File
from dbgplugin.model.debug_info import KeptFacts
from dbgplugin.model.errors import CutOffError
from dbgplugin.model.options import FileSearch
from dbgplugin.model.target import MemoryRange
from dbgplugin.targets.core import slim_note
from dbgplugin.targets.core.core_file import Core
from dbgplugin.targets.core.elf_core import ElfCore

_LEFT_OUT = "the slim core leaves it out"


class SlimCore(Core):
    def __init__(self, file: File, search: FileSearch) -> None:
        super().__init__(file, search)
        self.note = slim_note.SlimNote.decode(self.slim_note or b"", file.path)
        self.warnings += self.note.warnings
        self.kept_facts = KeptFacts(
            self.note.modules,
            needs_files=False,
            held=self.note.held,
            has_filler=self.note.redacted,
            observations=self.note.observations,
        )
        self._held_starts = [start for start, _ in self.note.held]

    def read(self, address: int, size: int) -> bytes:
        index = bisect_right(self._held_starts, address) - 1
        if index < 0 or address + size > self.note.held[index][1]:
            # Not a plain ReadError: the process may have changed these bytes, so a file cannot stand in for them.
            raise CutOffError.at(address, _LEFT_OUT)
        return super().read(address, size)

    def mappings(self) -> Sequence[MemoryRange]:
        return self.note.mappings


class SlimElfCore(SlimCore, ElfCore):
    pass


def open_elf_core(file: File, search: FileSearch) -> Core:
    """Opens an ELF core, be it whole or slim."""
    core = ElfCore(file, search)
    return core if core.slim_note is None else SlimElfCore(file, search)
