"""Reads a running JVM as of one moment, and stops it for far less time than the reading takes.

A dry run shows which pages the job reads. They are copied in a pause, in which only the threads that have moved
since are walked, to copy what they need as well. The job then runs afresh on the copy. Its result stands only if it
asked for nothing else that can change; if it did, it was the next dry run.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import count
from typing import Generic, TypeVar

from dbgplugin.model import garbage
from dbgplugin.model.errors import JstackWalkError, attempt
from dbgplugin.model.kinds import Source
from dbgplugin.model.options import FileSearch, WalkOptions
from dbgplugin.model.records import dataclass, replace
from dbgplugin.survey.collector_watch import CollectorWatch
from dbgplugin.survey.prefetch import Prefetcher
from dbgplugin.survey.report import Survey
from dbgplugin.survey.session import Session
from dbgplugin.targets.live import tasks
from dbgplugin.targets.live.running import Changes, RunningProcess
from dbgplugin.targets.live.snapshot import Snapshot

_T = TypeVar("_T")
# The most seconds that each pause may spend on threads that have moved. A last pause has the whole job inside it.
ALLOWANCES = (0.005, 0.025, 2.0, 2.0)
LONGEST_PAUSE = 20
_INEXACT_PAUSES = 2  # in a row, that are given up because a thread that was left alone ran during them
_HURRIED = 0.1  # a pause with a smaller allowance leaves out what is seldom needed


@dataclass(frozen=True)
class Reading(Generic[_T]):
    result: _T
    snapshot: Snapshot  # sealed, so that whatever else is read of it is of the same moment
    warnings: list[str]


class LiveJvm:
    """Takes readings of a JVM. Between them it is not traced, and nothing of it is held. Use it in a `with`."""

    def __init__(self, pid: int, search: FileSearch) -> None:
        self.process = RunningProcess(pid)
        self.search = search
        self.has_died = False  # by the end of the last reading
        self._prefetcher: Prefetcher | None = None

    def __enter__(self) -> LiveJvm:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.close()

    def survey(self, options: WalkOptions) -> Survey:
        """Surveys a new reading. Later ones need no dry run. Vital signs need no pause, and are left to an Observer."""
        options = replace(options, vitals=False)
        reading = self.read(lambda session: session.survey(options), options)
        pid = self.process.pid
        clock = round(self.process.timed_at, 3) if tasks.shares_our_clock(pid) else None
        return reading.result.having(source=Source.LIVE, pid=pid, clock=clock).warned(reading.warnings)

    def read(self, job: Callable[[Session], _T], options: WalkOptions | None) -> Reading[_T]:
        """Runs a job on one moment. It runs several times, so it must change nothing. `options` are its walk's."""
        if self._prefetcher is None:
            self.dry_run(job)
        assert self._prefetcher
        watch = CollectorWatch(self._prefetcher.session, self.process)
        inexact, has_tried = None, False
        try:
            for seconds in ALLOWANCES:
                with self._paused(seconds, watch) as (snapshot, changes):
                    if options:
                        self._prefetcher.prefetch(changes, options, seconds < _HURRIED, has_tried)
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

    def dry_run(self, job: Callable[[Session], object]) -> None:
        """Runs a job with no pause. What it reads will be copied in the next one."""
        snapshot = self.process.unpaused()
        with suppress(JstackWalkError):
            self._run(job, snapshot)

    @contextmanager
    def showing(self, snapshot: Snapshot) -> Iterator[Session]:
        """Lends the last reading's session, with its tables and symbols. No later pause copies what it reads."""
        prefetcher = self._prefetcher
        assert prefetcher
        last, prefetcher.snapshot = prefetcher.snapshot, snapshot
        try:
            prefetcher.session.resumed()
            yield prefetcher.session
        finally:
            prefetcher.snapshot = last
            prefetcher.session.resumed()

    def running(self) -> AbstractContextManager[Session]:
        """Shows its memory as it is whenever it is read, with the threads and registers of the last reading."""
        assert self._prefetcher
        return self.showing(self._prefetcher.snapshot.blank())

    def sampled(self, tid: int) -> AbstractContextManager[Session]:
        """Shows one thread as it is now. No other is stopped."""
        assert self._prefetcher
        return self.showing(self.process.of_one_thread(tid, self._prefetcher.snapshot))

    def note_death(self) -> str:
        """Gives the warning for its last reading."""
        self.has_died = True
        return f"process {self.process.pid} died after it was paused; this is how it was then"

    @contextmanager
    def _paused(self, seconds: float, watch: CollectorWatch) -> Iterator[tuple[Snapshot, Changes]]:
        assert self._prefetcher
        for earlier_tries in count():
            with self.process.paused(self._prefetcher.snapshot, watch.wait) as (snapshot, changes):
                if not watch.spoils(snapshot) and (snapshot.is_exact or earlier_tries >= _INEXACT_PAUSES):
                    snapshot.allow(seconds)
                    self._prefetcher.snapshot = snapshot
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
        """Runs the job in a new Session, so that no earlier one's caches or warnings reach the result."""
        self._prefetcher = Prefetcher(snapshot, self.search)
        if not snapshot.is_paused:
            garbage.collect()  # the last one's frames: we may share a memory limit with the JVM
        result = job(self._prefetcher.session)
        policy = self.process.policy
        policy.java = attempt(self._prefetcher.java_threads) or policy.java
        self._prefetcher.note_threads()
        return result

    def _finished(self, result: _T, snapshot: Snapshot, why_missed: str) -> Reading[_T]:
        warnings = list(snapshot.warnings)
        if snapshot.missed:
            warnings.append(f"some frames, names or locks are missing, because {why_missed}")
        if self.process.has_ended():
            warnings.append(self.note_death())
        snapshot.seal()
        return Reading(result, snapshot, warnings)
