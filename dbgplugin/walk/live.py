"""Reads a running JVM as of one moment, and stops it for far less time than the reading takes.

A rehearsal shows which pages the job reads. They are copied in a pause, in which only the threads that have moved
since are walked, to copy what they need as well. The job then runs afresh on the copy. Its result stands only if it
asked for nothing else that can change; if it did, it was the next rehearsal.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

from dbgplugin.model.errors import JstackWalkError
from dbgplugin.model.options import FileSearch, WalkOptions
from dbgplugin.model.target import MemoryRange, OsThread
from dbgplugin.model.walk import Walk
from dbgplugin.targets.live.running import RunningProcess
from dbgplugin.targets.live.snapshot import Snapshot
from dbgplugin.walk.scout import scout, threads_without_java
from dbgplugin.walk.session import Session

_T = TypeVar("_T")
# The most seconds that each pause may spend on threads that have moved. A last pause has the whole job inside it.
ALLOWANCES = (0.005, 0.025, 0.025, 0.25, 1.0)
LONGEST_PAUSE = 20
_HURRIED = 0.1  # a pause with a smaller allowance scouts only Java threads


@dataclass(frozen=True)
class Reading(Generic[_T]):
    result: _T
    snapshot: Snapshot  # sealed, so that whatever else is read of it is of the same moment
    warnings: list[str]


class LiveJvm:
    """Between readings the JVM is not traced, and nothing of it is held. Use it in a `with`."""

    def __init__(self, pid: int, search: FileSearch) -> None:
        self.process = RunningProcess(pid)
        self.has_died = False  # by the end of the last reading
        self.search = search
        self._latest: tuple[Session, _View] | None = None
        self._without_java: Collection[int] = ()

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
        if self._latest is None:
            self.rehearse(job)
        inexact = None
        try:
            for seconds in ALLOWANCES:
                inexact = snapshot = self._pause(seconds, options)
                if not snapshot.missed and (reading := self._try(job, snapshot)):
                    return reading
            return self._within_pause(job)
        except JstackWalkError:
            if inexact is None or not inexact.missed or not self.process.has_ended():
                raise
        inexact.seal()  # it is all that there will ever be
        return self._finished(self._run(job, inexact), inexact, "the process died before it could be copied whole")

    def rehearse(self, job: Callable[[Session], object]) -> Snapshot:
        """Whatever else is read of the snapshot that it gives will be copied in the pause too."""
        snapshot = self.process.glimpse()
        with suppress(JstackWalkError):
            self._run(job, snapshot)
        return snapshot

    def _pause(self, seconds: float, options: WalkOptions | None) -> Snapshot:
        assert self._latest
        session, view = self._latest
        with self.process.paused(view.snapshot) as (snapshot, changes):
            snapshot.allow(seconds)
            view.snapshot = snapshot
            if options:
                with suppress(JstackWalkError):
                    scout(session, snapshot, changes.without(self._without_java if seconds < _HURRIED else ()), options)
        return snapshot

    def _try(self, job: Callable[[Session], _T], snapshot: Snapshot) -> Reading[_T] | None:
        try:
            result = self._run(job, snapshot)
        except JstackWalkError:
            if snapshot.missed:
                return None
            raise
        self.process.check(snapshot)
        return None if snapshot.missed else self._finished(result, snapshot, "")

    def _within_pause(self, job: Callable[[Session], _T]) -> Reading[_T]:
        assert self._latest
        with self.process.paused(self._latest[1].snapshot) as (snapshot, _):
            snapshot.allow(LONGEST_PAUSE)
            snapshot.seal()
            result = self._run(job, snapshot)
        return self._finished(result, snapshot, f"the JVM kept changing, and was let go after {LONGEST_PAUSE} seconds")

    def _run(self, job: Callable[[Session], _T], snapshot: Snapshot) -> _T:
        """In a new Session, so that nothing that an earlier one cached or complained of can reach the result."""
        view = _View(snapshot)
        session = Session(view, self.search)
        self._latest = session, view
        result = job(session)
        self._without_java = threads_without_java(session)
        return result

    def _finished(self, result: _T, snapshot: Snapshot, why_missed: str) -> Reading[_T]:
        warnings = list(snapshot.warnings)
        if snapshot.missed:
            warnings.append(f"some frames, names or locks are missing, because {why_missed}")
        self.has_died = self.process.has_ended()
        if self.has_died:
            warnings.append(f"process {self.process.pid} died after it was paused; this is how it was then")
        snapshot.seal()
        return Reading(result, snapshot, warnings)


class _View:
    """Lets a Session that has read one snapshot go on to the next."""

    debug_info = kept_facts = None

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.arch = snapshot.arch
        self.pid = snapshot.pid

    def read(self, address: int, size: int) -> bytes:
        return self.snapshot.read(address, size)

    def threads(self) -> Sequence[OsThread]:
        return self.snapshot.threads()

    def registers(self, tid: int) -> Mapping[int, int]:
        return self.snapshot.registers(tid)

    def mappings(self) -> Sequence[MemoryRange]:
        return self.snapshot.mappings()
