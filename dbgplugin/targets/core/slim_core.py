"""Reads the cores that `jstack-walk slim` writes."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from functools import partial

from dbgplugin.process.elf_module import ElfModule, Surroundings
from dbgplugin.formats.files import File
from dbgplugin.formats.structures import Section, SourceLine, Symbol
from dbgplugin.model.errors import CutOffError, ReadError
from dbgplugin.model.options import FileSearch
from dbgplugin.model.target import MemoryRange
from dbgplugin.targets.core.elf_core import ElfCore
from dbgplugin.targets.core.notes import SLIM_NOTE
from dbgplugin.targets.core.slim_note import FileFacts, SlimNote, UnwindTable

_PIECE = 4096
_LEFT_OUT = "the slim core leaves it out"


class SlimCore(ElfCore):
    def __init__(self, file: File, search: FileSearch) -> None:
        super().__init__(file, search)
        self.note = SlimNote.decode(self.notes.others[SLIM_NOTE], file.path)
        self.warnings += self.note.warnings
        self.module_class = partial(RememberingModule, self.note.modules, False)
        self._held_starts = [start for start, _ in self.note.held]

    def read(self, address: int, size: int) -> bytes:
        index = bisect_right(self._held_starts, address) - 1
        if index < 0 or address + size > self.note.held[index][1]:
            # Not a plain ReadError: the process may have changed these bytes, so a file cannot stand in for them.
            raise CutOffError.at(address, _LEFT_OUT)
        return super().read(address, size)

    def mappings(self) -> Sequence[MemoryRange]:
        return self.note.mappings


class RememberingModule(ElfModule):
    """Notes what its files say, and asks them only what it has no note of: it both fills and reads a slim core."""

    def __init__(
        self, modules: dict[int, FileFacts], needs_files: bool, first: MemoryRange, end: int, surroundings: Surroundings
    ) -> None:
        super().__init__(first, end, surroundings if needs_files else surroundings._replace(warn=lambda text: None))
        self._facts = modules.setdefault(self.start, FileFacts())

    def symbol_at(self, address: int) -> Symbol | None:
        if address not in self._facts.symbols and (symbol := super().symbol_at(address)):
            self._facts.symbols[address] = symbol
        return self._facts.symbols.get(address)

    def line_at(self, address: int) -> SourceLine | None:
        if address not in self._facts.lines and (line := super().line_at(address)):
            self._facts.lines[address] = line
        return self._facts.lines.get(address)

    def local_address_of(self, name: str) -> int | None:
        if name not in self._facts.addresses and (address := super().local_address_of(name)):
            self._facts.addresses[name] = address
        return self._facts.addresses.get(name)

    def unwind_section(self, kind: str) -> Section | None:
        section, table = super().unwind_section(kind), self._facts.tables.get(kind)
        if section:
            table = self._facts.tables.setdefault(kind, UnwindTable(section.address, section.size))
        if table is None:
            return None
        if table.address:
            return self._loaded(table.address - self.bias, table.size)
        return Section(0, table.size, partial(_read_table, table, section))


def _read_table(table: UnwindTable, section: Section | None, offset: int, size: int) -> bytes:
    if not 0 <= offset <= offset + size <= table.size:
        raise ReadError(f"an unwind table ends before offset {offset + size:#x}")
    starts = range(offset - offset % _PIECE, offset + size, _PIECE)
    for start in starts:
        if start not in table.pieces and section:
            table.pieces[start] = section.read(start, min(_PIECE, table.size - start))
        if len(table.pieces.get(start, b"")) != min(_PIECE, table.size - start):
            raise ReadError(f"offset {start:#x} of an unwind table is needed, but {_LEFT_OUT}")
    return b"".join(table.pieces[start] for start in starts)[offset % _PIECE :][:size]
