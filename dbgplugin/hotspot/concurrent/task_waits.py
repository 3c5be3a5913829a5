"""What a thread waits for when that is no lock: a future, a latch, a semaphore or room in a queue."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from dbgplugin.hotspot.concurrent import blockers, pools, takers
from dbgplugin.hotspot.concurrent.futures import COMPLETABLE, FORK_JOIN_TASK, Futures
from dbgplugin.hotspot.concurrent.references import POOLS, AnyThread, FramesOf, References
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.threads.java_threads import JavaThread
from dbgplugin.hotspot.values.monitors import Monitors
from dbgplugin.model.kinds import Relation
from dbgplugin.model.records import NamedTuple, replace
from dbgplugin.model.report import Blocker, Wait
from dbgplugin.model.waits import BlockerKind, WaitKind

if TYPE_CHECKING:
    from dbgplugin.hotspot.concurrent.pools import JavaPool, Pools


class TaskWait(NamedTuple):
    """A wait with the java.lang.Thread or the pool that it leads to; or a blocker, which leads nowhere."""

    what: Wait | Blocker
    owner: int = 0
    pool: JavaPool | None = None


class TaskWaits:
    """Lives for one report. `workers` gives the threads that may be a pool's; with None, no pool is read."""

    def __init__(
        self, jvm: Jvm, monitors: Monitors, frames_of: FramesOf, workers: Callable[[], Iterable[JavaThread]] | None
    ) -> None:
        self._jvm = jvm
        self._monitors = monitors
        self._workers = workers
        self._references = References(jvm, frames_of)
        self._futures = Futures(jvm, monitors, self._references, lambda: (self._reader, self.pools))
        self._known: dict[tuple[int, Relation, bool], TaskWait | None] = {}

    @cached_property
    def _reader(self) -> Pools:
        return pools.Pools(self._jvm, self._references)

    @cached_property
    def _takers(self) -> takers.Takers:
        return takers.Takers(self._jvm, self._references)

    @cached_property
    def pools(self) -> list[JavaPool]:
        workers = list(self._workers()) if self._workers else []
        return self._reader.of(workers) if workers else []

    def of(self, thread: AnyThread) -> TaskWait | None:
        found = self._monitors.wait_of(thread)
        if found is None or found.relation not in (Relation.PARKING, Relation.WAITING_ON):
            return None
        key = found.oop, found.relation, thread.state == "TIMED_WAITING"
        if key not in self._known:
            self._known[key] = self._jvm.threads.or_lose(POOLS, lambda: self._read(thread, *key))
        return self._known[key]

    def leads_on(self, thread: AnyThread) -> bool:
        """Whether a thread that has not been walked waits for a future whose task can be found."""
        found = self._monitors.wait_of(thread)
        if found is None or found.relation is not Relation.PARKING:
            return False
        futures, oop = self._futures, found.oop
        return bool(self._jvm.threads.or_lose(POOLS, lambda: futures.class_of(oop) and futures.producer(oop, True)))

    def _read(self, thread: AnyThread, oop: int, relation: Relation, timed: bool) -> TaskWait | None:
        # Up to JDK 16, the joiner of a ForkJoinTask waits on its monitor.
        if relation is Relation.WAITING_ON and FORK_JOIN_TASK not in self._references.lineage(oop):
            return None
        future = self._futures.class_of(oop)
        if future is None:
            blocker = blockers.blocker_of(self._jvm.objects, self._references, thread, oop)
            if blocker and blocker.address and blocker.is_full and self._workers:
                blocker = replace(blocker, takers=self._takers.of(blocker.address))
            return TaskWait(blocker) if blocker else None
        address = None if future == COMPLETABLE else oop  # each of its waiters parks on an object of its own
        producer = self._futures.producer(oop, may_search=self._workers is not None)
        if producer is None:
            return TaskWait(Blocker(BlockerKind.FUTURE, future, address))
        evidence = "its task is in that pool's queue" if producer.pool else "that thread is running its task"
        wait = Wait(WaitKind.FUTURE, future, evidence, address, timed=timed or producer.has_timeout)
        return TaskWait(wait, producer.thread, producer.pool)
