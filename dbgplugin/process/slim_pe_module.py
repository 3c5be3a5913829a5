"""A DLL whose files a slim dump stands in for."""

from __future__ import annotations

from dbgplugin.model.debug_info import Symbol
from dbgplugin.process.pe_module import PeModule
from dbgplugin.process.slim_module import SlimModule


class SlimPeModule(SlimModule, PeModule):
    def leaf_before(self, address: int) -> Symbol | None:
        if found := super().leaf_before(address):
            self._facts.symbols.setdefault(found.start, found)
        kept = (symbol for at, symbol in self._facts.symbols.items() if at == symbol.start <= address)
        return max(kept, key=lambda symbol: symbol.start, default=None)

    @property
    def inlines_are_cheap(self) -> bool:
        if self._facts.inlines_are_cheap is None and self._pdb:
            self._facts.inlines_are_cheap = True
        return super().inlines_are_cheap
