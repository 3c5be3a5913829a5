"""What the layers above may ask of an executable or library, whatever its format."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING

from dbgplugin.formats.structures import Section
from dbgplugin.model.debug_info import InlinedCall, SourceLine, Symbol
from dbgplugin.model.errors import TargetError

if TYPE_CHECKING:
    from dbgplugin.process.sources import Sources

DELETED = " (deleted)"
MAX_MODULE_WARNINGS = 20


class Module(ABC):
    """An executable or library, for as long as it stays loaded. All addresses are the target's."""

    def __init__(self, path: str, start: int, end: int, warn: Callable[[str], None]) -> None:
        self.path = path.removesuffix(DELETED)
        self.name = self.path.rpartition("/")[2]
        self.start = start
        self.end = end
        self.warnings: list[str] = []  # of its files, so they outlast the stop at which they were found
        self._warn_process = warn

    def is_named(self, name: str) -> bool:
        return self.name == name

    def warn(self, text: str) -> None:
        if text not in self.warnings and len(self.warnings) < MAX_MODULE_WARNINGS:
            self.warnings.append(text)
        self._warn_process(text)

    def _reporting(self, lost: str) -> _Loss:
        return _Loss(self, lost)

    @abstractmethod
    def is_still_loaded(self) -> bool:
        """Whether what it has cached holds after the process has run: another build may have taken its very place."""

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

    def is_indirect(self, name: str) -> bool:
        """Whether the code at an exported symbol only chooses the function that does the work."""
        return False

    def symbol_at(self, address: int) -> Symbol | None:
        """The function or variable that covers this address; never one that merely comes before it."""
        return None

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
        """Reads part of a page that the target lacks, if the module's file can stand in for it."""
        return None

    @property
    def _sources(self) -> Sources | None:
        return None

    def prepare_lines(self) -> None:
        """Begins what `line_at` will need, where that can go on beside other work."""
        return

    def line_at(self, address: int) -> SourceLine | None:
        """Finds the source line of an address: in the innermost function, where some are inlined."""
        with self._reporting("source lines"):
            return self._sources.lines.at(address - self.bias) if self._sources else None
        return None

    def inlines_at(self, address: int) -> tuple[InlinedCall, ...] | None:
        """Lists the calls inlined at an address, innermost first; None where that cannot be told."""
        with self._reporting("inlined functions"):
            return self._sources.inlines_at(address - self.bias) if self._sources else None
        return None

    @property
    def inlines_are_cheap(self) -> bool:
        """Whether `inlines_at` may be asked about every frame of every thread."""
        with self._reporting("inlined functions"):
            return bool(self._sources and self._sources.is_small)
        return False

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.path} at {self.start:#x}>"


class _Loss:
    """A context within which damage costs only one detail, and a warning says so."""

    def __init__(self, module: Module, lost: str) -> None:
        self.module = module
        self.lost = lost

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if isinstance(error, TargetError):
            self.module.warn(f"{self.lost} of {self.module.name} are missing: {error}")
        return isinstance(error, TargetError)
