"""A core as a source."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TypeVar

from dbgplugin.commands.comparison import alignments, frame_limits
from dbgplugin.commands.output import View
from dbgplugin.commands.sources import Gathered, Source
from dbgplugin.inputs.cores import core_in, open_core
from dbgplugin.inputs.opening import open_input
from dbgplugin.inputs.reading import completion
from dbgplugin.model.comparison import Backtrace
from dbgplugin.model.options import FileSearch, WalkOptions
from dbgplugin.process.process import Process
from dbgplugin.survey.session import Session, core_session
from dbgplugin.targets.core.core_file import Core

_T = TypeVar("_T")
# Runs a debugger on the core. Gives its name, and its backtraces of at most so many frames by thread id.
Backtraces = Callable[[Core, Process, Mapping[int, int]], tuple[str, dict[int, Backtrace]]]


class CoreSource(Source):
    def __init__(self, path: str, search: FileSearch, backtraces: Backtraces | None = None) -> None:
        self._path = path
        self._search = search
        self._backtraces = backtraces
        self._read: object = None  # so that the shell can exit without freeing it

    def survey(self, options: WalkOptions, view: View) -> Gathered:
        with open_input(self._path, self._search, True) as opened, core_in(opened, True) as core:
            session = core_session(core)
            survey, aligned = session.survey(options), {}
            if self._backtraces:
                debugger, backtraces = self._backtraces(core, session.process, frame_limits(survey.stacks))
                aligned = alignments(session, survey.stacks, options.mode, debugger, backtraces)
            self._read = session, survey
            return Gathered(survey, aligned, completion(opened, core, options))

    def ask(self, question: Callable[[Session], _T]) -> _T:
        with open_core(self._path, self._search, True) as core:
            return question(core_session(core))
