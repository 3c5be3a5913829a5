"""A core as a source."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

from dbgplugin.commands.output import View
from dbgplugin.commands.sources import Gathered, Opener, Source
from dbgplugin.inputs.core_logs import completion
from dbgplugin.inputs.cores import core_in, open_core
from dbgplugin.inputs.opening import open_input
from dbgplugin.model.options import FileSearch, WalkOptions
from dbgplugin.model.stack import Stack
from dbgplugin.survey.session import Session, core_session
from dbgplugin.targets.core.core_file import Core

if TYPE_CHECKING:
    from dbgplugin.model.comparison import Alignment

_T = TypeVar("_T")


class CoreSource(Source):
    def __init__(self, path: str, search: FileSearch) -> None:
        self._path = path
        self._search = search
        self._read: object = None  # so that the shell can exit without freeing it

    def survey(self, options: WalkOptions, view: View) -> Gathered:
        with open_input(self._path, self._search, True) as opened, core_in(opened, True) as core:
            session = core_session(core)
            survey = session.survey(options)
            aligned = self._align(core, session, survey.stacks, options.mode)
            self._read = session, survey
            return Gathered(survey, aligned, completion(opened, core, options))

    def ask(self, question: Callable[[Session], _T]) -> _T:
        with self._session() as session:
            return question(session)

    def in_bulk(self, job: Callable[[Opener], _T]) -> _T:
        return job(Opener(self._session, (self._path,)))

    @contextmanager
    def _session(self) -> Iterator[Session]:
        with open_core(self._path, self._search, True) as core:
            yield core_session(core)

    def _align(self, core: Core, session: Session, stacks: Sequence[Stack], mode: str) -> dict[int, Alignment]:
        """Aligns stacks with a debugger's, in a subclass that can run one."""
        return {}
