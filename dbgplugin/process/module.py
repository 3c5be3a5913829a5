"""What the layers above may ask of an executable or library, whatever its format."""

from __future__ import annotations

from abc import ABC, abstractmethod

from dbgplugin.formats.structures import Section, SourceLine, Symbol

DELETED = " (deleted)"


class Module(ABC):
    """Lives as long as it stays loaded. All addresses are the target's."""

    def __init__(self, path: str, start: int, end: int) -> None:
        self.path = path.removesuffix(DELETED)
        self.name = self.path.rpartition("/")[2]
        self.start = start
        self.end = end

    @property
    @abstractmethod
    def bias(self) -> int:
        """What loading added to the addresses that the linker chose."""

    @property
    @abstractmethod
    def build_id(self) -> str | None: ...

    @abstractmethod
    def address_of(self, name: str) -> int | None:
        """Where an exported symbol is. A TargetError means that the tables could not be read, and says why."""

    @abstractmethod
    def symbol_at(self, address: int) -> Symbol | None:
        """The function or variable that covers this address; never one that merely comes before it."""

    @abstractmethod
    def unwind_section(self, kind: str) -> Section | None:
        """An unwind table by its name without prefix, such as eh_frame. `unwind.tables` reads rules from it."""

    @property
    def entry(self) -> int | None:
        """Where the first thread starts, if this is a program."""
        return None

    def local_address_of(self, name: str) -> int | None:
        """Where a symbol that is not exported is, if a full symbol table is at hand. It searches: keep the answer."""
        return None

    def read_from_file(self, address: int, size: int, maybe_changed: bool) -> bytes | None:
        """Part of a page that the target lacks, if the module's file can stand in for it."""
        return None

    def line_at(self, address: int) -> SourceLine | None:
        return None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.path} at {self.start:#x}>"
