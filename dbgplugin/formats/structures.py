"""What the readers of every format give."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from dbgplugin.model.records import NamedTuple


class Section(NamedTuple):
    address: int  # in the target; 0 for a section that is not loaded
    size: int  # an upper bound where only segments are known
    read: Callable[[int, int], bytes]  # from an offset in the section


class Load(NamedTuple):
    """A segment of a core."""

    address: int
    memory_size: int
    offset: int
    file_size: int
    permissions: str  # such as r-x


class DebugFile(Protocol):
    """A file with DWARF in it."""

    path: str

    @property
    def byte_order(self) -> str: ...

    @property
    def word_size(self) -> int: ...

    def section(self, name: str) -> Section | None:
        """Opens a section by its name in ELF, such as .debug_info."""
