"""The process or core that a debugger holds, as a source."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from dbgplugin.commands.comparison import alignments, frame_limits
from dbgplugin.commands.debugger import Debugger
from dbgplugin.commands.output import View
from dbgplugin.commands.signals import note_harmless_signals
from dbgplugin.commands.sources import Gathered, Opener, Source
from dbgplugin.model import kinds
from dbgplugin.model.options import FileSearch, WalkOptions
from dbgplugin.survey.session import Session

# A verdict comes unasked, so it must not keep the user waiting for a debugger that is lost in a deep stack.
MAX_VERDICT_FRAMES = 1000
_T = TypeVar("_T")


class DebuggerSource(Source):
    """Reads through a debugger. Only an interactive user has a selected thread, and gets a verdict."""

    def __init__(self, debugger: Debugger, search: FileSearch, interactive: bool) -> None:
        self._debugger = debugger
        self._search = search
        self._interactive = interactive

    def survey(self, options: WalkOptions, view: View) -> Gathered:
        debugger = self._debugger
        with debugger.stopped(self._search) as session:
            survey = session.survey(options)
            if debugger.is_live():
                survey = note_harmless_signals(session, survey.having(source=kinds.Source.LIVE), debugger.command)
            limits = frame_limits(survey.stacks)
            if not view.compare:
                has_verdict = self._interactive and view.format == "text" and len(survey.stacks) == 1
                limits = dict.fromkeys(limits, MAX_VERDICT_FRAMES) if has_verdict else {}
            backtraces = debugger.backtraces(limits)
            return Gathered(survey, alignments(session, survey.stacks, options.mode, debugger.name, backtraces))

    def ask(self, question: Callable[[Session], _T]) -> _T:
        with self._debugger.stopped(self._search) as session:
            return question(session)

    def in_bulk(self, job: Callable[[Opener], _T]) -> _T:
        from dbgplugin.commands.sources.child import run_in_child

        with self._debugger.stopped(self._search) as session:
            return run_in_child(job, self._debugger.core_path(), session.target, session.process.search)

    def selected_tid(self) -> int | None:
        return self._debugger.selected_tid() if self._interactive and self._debugger.has_process() else None
