"""A running JVM as a source, with no debugger."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from dbgplugin.commands.output import View
from dbgplugin.commands.sources import Gathered, Opener, Source
from dbgplugin.diagnose.outages.busy import profile_of, suspects
from dbgplugin.diagnose.outages.readings import compared
from dbgplugin.model.errors import InputError
from dbgplugin.model.options import FileSearch, WalkOptions
from dbgplugin.model.records import replace
from dbgplugin.model.report import Report
from dbgplugin.render.escape import printable
from dbgplugin.survey import sampling
from dbgplugin.survey.live import LiveJvm
from dbgplugin.survey.live_observations import Observer
from dbgplugin.survey.session import Session
from dbgplugin.targets.live import access, tasks

SECONDS_BETWEEN_READINGS = 1.0
_THREADS_SAMPLED = 3
_T = TypeVar("_T")


class LiveSource(Source):
    def __init__(self, pid: int, search: FileSearch) -> None:
        self._pid = pid
        self._search = search
        self._has_died = False

    @contextmanager
    def opened(self) -> Iterator[LiveJvm]:
        with LiveJvm(self._pid, self._search) as jvm:
            yield jvm
        self._has_died = jvm.has_died

    def survey(self, options: WalkOptions, view: View) -> Gathered:
        with self.opened() as jvm:
            return _read_twice(jvm, options) if options.thorough else _read_once(jvm, options)

    def ask(self, question: Callable[[Session], _T]) -> _T:
        with self.opened() as jvm:
            answer = jvm.read(question, None)
        for warning in answer.warnings:
            print(printable(f"warning: {warning}"), file=sys.stderr)
        return answer.result

    def in_bulk(self, job: Callable[[Opener], _T]) -> _T:
        return job(Opener(self._unpaused))

    @contextmanager
    def _unpaused(self) -> Iterator[Session]:
        with self.opened() as jvm:
            yield Session(jvm.process.unpaused(), self._search)

    def check_alive(self) -> None:
        if self._has_died:
            raise access.died(self._pid)


def _read_once(jvm: LiveJvm, options: WalkOptions) -> Gathered:
    survey = jvm.survey(options)
    return Gathered(Observer(jvm).observed(survey) if options.takes_vitals else survey)


def _read_twice(jvm: LiveJvm, options: WalkOptions) -> Gathered:
    """Takes a second reading to tell a hang from a passing wait, unless the JVM cannot have run in between."""
    process = jvm.process
    was_stopped = tasks.is_stopped(process.pid)
    first, first_at = jvm.survey(options), process.timed_at
    observer = Observer(jvm)
    if was_stopped:
        first = first.warned([f"the process is stopped, so no thread runs; 'kill -CONT {process.pid}' lets it go on"])
    if was_stopped or first.report.crash or jvm.has_died:
        return Gathered(observer.observed(first))
    time.sleep(max(first_at + SECONDS_BETWEEN_READINGS - time.monotonic(), 0))
    try:
        second = jvm.survey(options)
    except InputError:
        if not process.has_ended():
            raise
        return Gathered(first.warned([jvm.note_death()]))
    report = compared(first.report, observer.observed(second).report, process.timed_at - first_at)
    return Gathered(second._replace(report=_with_profiles(jvm, report)))


def _with_profiles(jvm: LiveJvm, report: Report) -> Report:
    tids = [tid for at in suspects(report.threads) if (tid := report.threads[at].tid)][:_THREADS_SAMPLED]
    if not tids or report.crash:
        return report
    samples = sampling.sample(jvm, tids)
    threads = (replace(t, profile=profile_of(samples[t.tid])) if t.tid in samples else t for t in report.threads)
    return replace(report, threads=tuple(threads))
