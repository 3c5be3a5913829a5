"""Source lines from DWARF."""

from __future__ import annotations

from dbgplugin.binaries.files import ElfFile
from dbgplugin.binaries.module import SourceLine


class LineFinder:
    def __init__(self, image: ElfFile) -> None:
        self._image = image

    def at(self, address: int) -> SourceLine | None:
        return None
