"""Reads a running JVM as of one moment, and stops it for far less time than the reading takes.

A rehearsal shows which pages the job reads. They are copied in a pause, in which only the threads that have moved
since are walked, to copy what they need as well. The job then runs afresh on the copy. Its result stands only if it
asked for nothing else that can change; if it did, it was the next rehearsal.
"""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

from dbgplugin.model.errors import JstackWalkError
from dbgplugin.model.options import FileSearch, WalkOptions
from dbgplugin.model.walk import Walk
from dbgplugin.survey.collector_watch import CollectorWatch
from dbgplugin.survey.scout import Scout
from dbgplugin.survey.session import Session
from dbgplugin.targets.live.running import Changes, RunningProcess
from dbgplugin.targets.live.snapshot import Snapshot

_T = TypeVar("_T")
# The most seconds that each pause may spend on threads that have moved. A last pause has the whole job inside it.
ALLOWANCES = (0.005, 0.025, 2.0, 2.0)
LONGEST_PAUSE = 20
_HURRIED = 0.1  # a pause with a smaller allowance leaves out what is seldom needed


@dataclass(frozen=True)
class Reading(Generic[_T]):
    result: _T
    snapshot: Snapshot  # sealed, so that whatever else is read of it is of the same moment
    warnings: list[str]


class LiveJvm:
    """Between readings the JVM is not traced, and nothing of it is held. Use it in a `with`."""

    def __init__(self, pid: int, search: FileSearch) -> None:
        self.process = RunningProcess(pid)
        self.search = search
        self.has_died = False  # by the end of the last reading
        self._scout: Scout | None = None

    def __enter__(self) -> LiveJvm:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.close()

    def walk(self, options: WalkOptions) -> Walk:
        """Each call takes a new reading. Later ones need no rehearsal."""
        reading = self.read(lambda session: session.walk(options), options)
        walk = reading.result
        walk.source, walk.pid = "live", self.process.pid
        walk.warnings += reading.warnings
        return walk

    def read(self, job: Callable[[Session], _T], options: WalkOptions | None) -> Reading[_T]:
        """The job runs several times, and must change nothing. `options` are those of the walk in it, if it has one."""
        if self._scout is None:
            self.rehearse(job)
        assert self._scout
        watch = CollectorWatch(self._scout.session, self.process)
        inexact, has_tried = None, False
        try:
            for seconds in ALLOWANCES:
                with self._paused(seconds, watch) as (snapshot, changes):
                    if options:
                        self._scout.explore(changes, options, seconds < _HURRIED, has_tried)
                if not snapshot.missed:
                    has_tried = True
                    if reading := self._try(job, snapshot):
                        return reading
                inexact = snapshot
            with self._paused(LONGEST_PAUSE, watch) as (snapshot, _):
                snapshot.seal()
                result = self._run(job, snapshot)
            return self._finished(result, snapshot, f"the JVM was let go after a pause of {LONGEST_PAUSE} seconds")
        except JstackWalkError:
            if inexact is None or not self.process.has_ended():
                raise
        inexact.seal()  # it is all that there will ever be
        return self._finished(self._run(job, inexact), inexact, "the process died before it could be copied whole")

    def rehearse(self, job: Callable[[Session], object]) -> Snapshot:
        """Whatever else is read of the snapshot that it gives will be copied in the pause too."""
        snapshot = self.process.glimpse()
        with suppress(JstackWalkError):
            self._run(job, snapshot)
        return snapshot

    def note_death(self) -> str:
        """Gives the warning for its last reading."""
        self.has_died = True
        return f"process {self.process.pid} died after it was paused; this is how it was then"

    @contextmanager
    def _paused(self, seconds: float, watch: CollectorWatch) -> Iterator[tuple[Snapshot, Changes]]:
        assert self._scout
        while True:
            with self.process.paused(self._scout.snapshot, watch.wait) as (snapshot, changes):
                if not watch.spoils(snapshot):
                    snapshot.allow(seconds)
                    self._scout.snapshot = snapshot
                    yield snapshot, changes
                    return

    def _try(self, job: Callable[[Session], _T], snapshot: Snapshot) -> Reading[_T] | None:
        try:
            result = self._run(job, snapshot)
        except JstackWalkError:
            if snapshot.missed:
                return None
            raise
        self.process.check(snapshot)
        return None if snapshot.missed else self._finished(result, snapshot, "")

    def _run(self, job: Callable[[Session], _T], snapshot: Snapshot) -> _T:
        """In a new Session, so that nothing that an earlier one cached or complained of can reach the result."""
        self._scout = Scout(snapshot, self.search)
        if not snapshot.is_paused:
            gc.collect()  # the last one's frames: we may share a memory limit with the JVM
        result = job(self._scout.session)
        self._scout.note_threads()
        return result

    def _finished(self, result: _T, snapshot: Snapshot, why_missed: str) -> Reading[_T]:
        warnings = list(snapshot.warnings)
        if snapshot.missed:
            warnings.append(f"some frames, names or locks are missing, because {why_missed}")
        if self.process.has_ended():
            warnings.append(self.note_death())
        snapshot.seal()
        return Reading(result, snapshot, warnings)
