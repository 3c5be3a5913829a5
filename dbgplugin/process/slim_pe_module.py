"""A DLL whose files a slim dump stands in for."""

from __future__ import annotations

from dbgplugin.process.pe_module import PeModule
from dbgplugin.process.slim_module import SlimModule


class SlimPeModule(SlimModule, PeModule):
    @property
    def inlines_are_cheap(self) -> bool:
        if self._facts.inlines_are_cheap is None and self._pdb:
            self._facts.inlines_are_cheap = True
        return super().inlines_are_cheap
