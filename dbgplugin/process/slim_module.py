"""A module whose files a slim core stands in for."""

from __future__ import annotations

from functools import partial
from typing import Any

from dbgplugin.formats.structures import Section
from dbgplugin.model.debug_info import FileFacts, InlinedCall, KeptFacts, SourceLine, Symbol, UnwindTable
from dbgplugin.model.errors import ReadError
from dbgplugin.process.elf_module import ElfModule
from dbgplugin.process.macho_module import MachOModule
from dbgplugin.process.module import Module

_PIECE = 4096


class SlimModule(Module):
    """A module that caches what its files say in a slim core's facts, and so both fills and reads a slim core."""

    def __init__(self, kept: KeptFacts, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._needs_files = kept.needs_files
        self._facts = kept.modules.setdefault(self.start, FileFacts())

    def warn(self, text: str) -> None:
        if self._needs_files:
            super().warn(text)

    def symbol_at(self, address: int) -> Symbol | None:
        if address not in self._facts.symbols and (symbol := super().symbol_at(address)):
            self._facts.symbols[address] = symbol
        return self._facts.symbols.get(address)

    def line_at(self, address: int) -> SourceLine | None:
        if address not in self._facts.lines and (line := super().line_at(address)):
            self._facts.lines[address] = line
        return self._facts.lines.get(address)

    def inlines_at(self, address: int) -> tuple[InlinedCall, ...] | None:
        if address not in self._facts.inlines and (calls := super().inlines_at(address)) is not None:
            self._facts.inlines[address] = calls
        return self._facts.inlines.get(address)

    @property
    def inlines_are_cheap(self) -> bool:
        if self._facts.inlines_are_cheap is None and self._sources:
            self._facts.inlines_are_cheap = super().inlines_are_cheap
        return bool(self._facts.inlines_are_cheap)

    def local_address_of(self, name: str) -> int | None:
        if name not in self._facts.addresses and (address := super().local_address_of(name)):
            self._facts.addresses[name] = address
        return self._facts.addresses.get(name)


class SlimMachOModule(SlimModule, MachOModule):
    pass


class SlimElfModule(SlimModule, ElfModule):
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
            raise ReadError(f"offset {start:#x} of an unwind table is needed, but the slim core leaves it out")
    return b"".join(table.pieces[start] for start in starts)[offset % _PIECE :][:size]
