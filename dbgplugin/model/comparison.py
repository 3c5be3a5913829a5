"""A stack of ours, aligned with a debugger's own backtrace of the same thread."""

from __future__ import annotations

from collections import Counter
from enum import Enum

from dbgplugin.model.records import NamedTuple, dataclass
from dbgplugin.model.report import Comparison


class DebuggerFrame(NamedTuple):
    pc: int
    sp: int | None
    name: str | None
    inlined: bool = False  # shares its machine frame with the next one, or was left by a tail call


class Backtrace(NamedTuple):
    frames: list[DebuggerFrame]
    cut: bool = False  # the debugger had more, and we did not ask for them


class Outcome(str, Enum):
    """How a frame compares with the debugger's. The values are keys of `comparison` in the JSON report."""

    AGREED = "agreed"
    UNNAMED = "unnamed"  # both have the frame, and only we have its name
    DEBUGGER_NAMED = "debugger_named"  # both have the frame, and only the debugger has its name
    MISSED = "missed"  # only we have it
    INVENTED = "invented"  # only the debugger has it, and the walk shows that it is no frame
    DEBUGGER_ONLY = "debugger_only"  # only the debugger has it, and it may well be right


class Row(NamedTuple):
    outcome: Outcome
    ours: int | None  # indexes of frames
    theirs: int | None
    inline: int | None = None  # where the row is not our frame itself, but one of its `inlines`


@dataclass(frozen=True)
class Alignment:
    debugger: str
    backtrace: Backtrace
    rows: list[Row]

    def counts(self) -> Counter[Outcome]:
        return Counter(row.outcome for row in self.rows if row.inline is None)

    @property
    def shared(self) -> int:
        """How many frames both have, whoever can name them."""
        return sum(row.ours is not None and row.theirs is not None and row.inline is None for row in self.rows)

    def summary(self) -> Comparison:
        counts = self.counts()
        outcomes = {outcome.value: counts[outcome] for outcome in Outcome} | {"agreed": self.shared}
        return Comparison(self.debugger, cut=self.backtrace.cut, **outcomes)
