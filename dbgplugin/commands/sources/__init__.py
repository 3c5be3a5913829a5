"""Where a command finds its process: in a core, running, or held by a debugger."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, TypeVar

from dbgplugin.model.records import NamedTuple

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from dbgplugin.commands.output import View
    from dbgplugin.model.comparison import Alignment
    from dbgplugin.model.options import WalkOptions
    from dbgplugin.model.report import Report
    from dbgplugin.survey.report import Survey
    from dbgplugin.survey.session import Session

_T = TypeVar("_T")


class Gathered(NamedTuple):
    """What was read of a process. It is diagnosed and rendered after the process has been let go."""

    survey: Survey
    alignments: Mapping[int, Alignment] = {}  # with a debugger's backtraces, by thread id
    merge_log: Callable[[Report], Report] | None = None  # adds the crash log that came with a core


class Opener(NamedTuple):
    """Opens a process when a job is ready for it."""

    open: Callable[[], AbstractContextManager[Session]]
    inputs: tuple[str, ...] = ()  # the files that it will read


class Source:
    """A process that commands read. Nothing is opened until it is asked."""

    def survey(self, options: WalkOptions, view: View) -> Gathered:
        raise NotImplementedError

    def ask(self, question: Callable[[Session], _T]) -> _T:
        """Answers a question about the process. The question may be asked several times, and must change nothing."""
        raise NotImplementedError

    def in_bulk(self, job: Callable[[Opener], _T]) -> _T:
        """Runs a job that reads too much for a pause, and may need numpy. A live JVM runs on meanwhile."""
        raise NotImplementedError

    def selected_tid(self) -> int | None:
        """Gives the thread that the user of a debugger has selected."""
        return None

    def check_alive(self) -> None:
        """Raises if the process died while it was read. Call it once what was read has been shown."""
