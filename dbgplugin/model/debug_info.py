"""What is known of native code from outside the process's memory, and the two kinds of Target that bring their own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Protocol

from dbgplugin.model.records import NamedTuple, dataclass, field


class Symbol(NamedTuple):
    name: str  # as the linker spells it
    start: int


class SourceLine(NamedTuple):
    file: str  # without its folder
    line: int


class InlinedCall(NamedTuple):
    name: str | None  # of the function that was inlined, as the linker would spell it where that is recorded
    called_at: SourceLine | None


class DebugInfo(Protocol):
    """What a debugger knows from dSYM bundles, object files and the shared cache's own list of local symbols."""

    def symbol_at(self, address: int) -> Symbol | None: ...

    def line_at(self, address: int) -> SourceLine | None: ...

    def inlines_at(self, address: int) -> tuple[InlinedCall, ...]: ...


@dataclass
class UnwindTable:
    """A table that only a file's section headers lead to. `pieces` are the parts read, if it is not loaded."""

    address: int
    size: int
    pieces: dict[int, bytes] = field(default_factory=dict)


@dataclass
class FileFacts:
    """What a module's files said, by the address or name asked about."""

    symbols: dict[int, Symbol] = field(default_factory=dict)
    lines: dict[int, SourceLine] = field(default_factory=dict)
    addresses: dict[str, int] = field(default_factory=dict)
    tables: dict[str, UnwindTable] = field(default_factory=dict)
    inlines: dict[int, tuple[InlinedCall, ...]] = field(default_factory=dict)
    inlines_are_cheap: bool | None = None


class KeptFacts(NamedTuple):
    """What a slim core keeps in place of the process's files."""

    modules: dict[int, FileFacts]  # by start
    needs_files: bool  # only while the first slim core is made is a missing file worth a warning
    held: Sequence[tuple[int, int]] | None = None  # the start and end of each range of memory; None for all
    has_filler: bool = False  # within those, in place of data
    observations: Mapping[str, object] | None = None  # vital signs and descriptors, as JSON
