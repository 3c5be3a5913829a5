"""The process or core that a debugger holds, as a source."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from dbgplugin.commands.comparison import alignments, frame_limits
from dbgplugin.commands.debugger import Debugger
from dbgplugin.commands.output import Format, View
from dbgplugin.commands.signals import note_harmless_signals
from dbgplugin.commands.sources import Gathered, Opener, Source, child
from dbgplugin.inputs import core_logs
from dbgplugin.inputs.opening import Input
from dbgplugin.model import kinds
from dbgplugin.model.options import FileSearch, WalkOptions
from dbgplugin.model.report import Report
from dbgplugin.model.target import Target
from dbgplugin.survey.session import Session
from dbgplugin.targets.core.core_file import Core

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
                has_verdict = self._interactive and view.format == Format.TEXT and len(survey.stacks) == 1
                limits = dict.fromkeys(limits, MAX_VERDICT_FRAMES) if has_verdict else {}
            backtraces = debugger.backtraces(limits)
            aligned = alignments(session, survey.stacks, options.mode, debugger.name, backtraces)
            return Gathered(survey, aligned, _log_merger(session.target, options))

    def ask(self, question: Callable[[Session], _T]) -> _T:
        with self._debugger.stopped(self._search) as session:
            return question(session)

    def in_bulk(self, job: Callable[[Opener], _T]) -> _T:
        with self._debugger.stopped(self._search) as session:
            return child.run_in_child(job, self._debugger.core_path(), session.target, session.process.search)

    def selected_tid(self) -> int | None:
        return self._debugger.selected_tid() if self._interactive and self._debugger.has_process() else None


def _log_merger(target: Target, options: WalkOptions) -> Callable[[Report], Report] | None:
    """Gives what adds the log that lies beside a core which is not enough by itself."""
    if not (isinstance(target, Core) and target.needs_log):
        return None
    return core_logs.completion(
        Input(target.path, target.search, is_one_file=True, cores=[target.path]), target, options
    )
