"""Follows a future to the thread that runs its task, or to the pool in whose queue that lies.

A FutureTask names its runner. A CompletableFuture or a ForkJoinTask names nobody, so the search starts at the other
end: from each task that is running or queued, to all that cannot complete before it does.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

from dbgplugin.hotspot.concurrent.references import CONCURRENT, POOLS, References
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.threads.java_threads import JavaThread
from dbgplugin.hotspot.values.monitors import Monitors, identity
from dbgplugin.model.errors import CutOffError, TargetError
from dbgplugin.model.frames import Site
from dbgplugin.model.records import NamedTuple

if TYPE_CHECKING:
    from dbgplugin.hotspot.concurrent.pools import JavaPool, Pools

COMPLETABLE = CONCURRENT + "CompletableFuture"
FORK_JOIN_TASK = CONCURRENT + "ForkJoinTask"

_FUTURE_TASK = CONCURRENT + "FutureTask"
_SIGNALLER = COMPLETABLE + "$Signaller"
_GUAVA = "util.concurrent.AbstractFuture"  # under any prefix, since it is often shaded
_MOST_TASKS = {True: 100_000, False: 2000}  # of a pool, by whether it may be deadlocked
_MOST_STAGES = 200_000
_MOST_STEPS = 1000
_ANY_OF = (COMPLETABLE + "$Or", COMPLETABLE + "$AnyOf")


class Producer(NamedTuple):
    """What a future waits for: a java.lang.Thread, or the queue of a pool."""

    thread: int = 0
    pool: JavaPool | None = None
    has_timeout: bool = False


class Futures:
    """Lives for one report. `pools` gives those to search, and is called only if there is need."""

    def __init__(
        self,
        jvm: Jvm,
        monitors: Monitors,
        references: References,
        pools: Callable[[], tuple[Pools, Sequence[JavaPool]]],
    ) -> None:
        self._jvm = jvm
        self._objects = jvm.objects
        self._monitors = monitors
        self._references = references
        self._pools = pools
        self._stages_left = _MOST_STAGES
        self._in_queues: dict[int, Producer] = {}

    def class_of(self, blocker: int) -> str | None:
        """Names the future that a blocker stands for; None if it is none, or is done."""
        get, lineage = self._objects.get, self._references.lineage(blocker)
        if lineage[0] == _SIGNALLER:
            return COMPLETABLE if get(blocker, "thread") else None
        if _FUTURE_TASK in lineage:
            return None if get(blocker, "state") else lineage[0]
        if FORK_JOIN_TASK in lineage:
            return None if get(blocker, "status") < 0 else lineage[0]
        if any(name.endswith(_GUAVA) for name in lineage):
            return None if self._guavas_value(blocker) and not self._guavas_input(blocker) else lineage[0]
        return None

    def producer(self, future: int, may_search: bool) -> Producer | None:
        """Follows a future that is not done."""
        objects = self._objects
        for _ in range(_MOST_STEPS):
            lineage = self._references.lineage(future)
            if _FUTURE_TASK in lineage:
                runner = objects.get(future, "runner")
            elif FORK_JOIN_TASK in lineage:  # as a Signaller is
                return self._running_or_queued(future) if may_search else None
            elif inner := self._guavas_input(future):
                if self.class_of(inner) is None:
                    return None
                future = inner
                continue
            elif lineage[0].endswith(".TrustedListenableFutureTask"):
                task = objects.get(future, "task")
                runner = task and objects.get(task, "value")
            else:
                return None
            if runner:
                return Producer(runner) if "java.lang.Thread" in self._references.lineage(runner) else None
            return self._queued(future) if may_search else None
        return None

    def _guavas_value(self, future: int) -> int:
        return self._objects.get_optional(future, "valueField") or self._objects.get_optional(future, "value") or 0

    def _guavas_input(self, future: int) -> int:
        """Gives the one future whose result this one takes or transforms."""
        objects, value = self._objects, self._guavas_value(future)
        if not value:
            return objects.get_optional(future, "inputFuture") or 0
        is_link = objects.class_name(value).endswith(("$SetFuture", "$DelegatingToFuture"))
        return objects.get(value, "future") if is_link else 0

    def _running_or_queued(self, future: int) -> Producer | None:
        """Finds the thread or pool that will complete a future.

        Where a future needs several tasks, the one that is likeliest to be stuck stands for them.
        """
        stuck, others = self._running
        return stuck.get(future) or self._queued(future) or others.get(future)

    @cached_property
    def _running(self) -> tuple[dict[int, Producer], dict[int, Producer]]:
        stuck, others = dict[int, Producer](), dict[int, Producer]()
        for thread in self._jvm.threads.all():
            is_stuck = self._waits_for_good(thread)
            with self._reading(is_stuck):
                for task in self._references.in_frames(thread, _slot_of_task):
                    self._add(stuck if is_stuck else others, Producer(identity(thread)), task)
        return stuck, others

    def _queued(self, future: int) -> Producer | None:
        """Searches the queues only as far as it must, and goes on from there the next time."""
        while future not in self._in_queues and self._unsearched:
            pool, tasks, is_stuck = self._unsearched[-1]
            with self._reading(is_stuck):
                for task in tasks:
                    self._add_queued(Producer(pool=pool), task)
                    if future in self._in_queues:
                        return self._in_queues[future]
            self._unsearched.pop()
        return self._in_queues.get(future)

    @cached_property
    def _unsearched(self) -> list[tuple[JavaPool, Iterator[int], bool]]:
        """The pools with what is left of their queues, the likeliest to be stuck last."""
        reader, pools = self._pools()
        stuck = ((pool, all(map(self._waits_for_good, pool.threads))) for pool in pools if pool.queues)
        return [
            (pool, filter(None, islice(reader.tasks(pool), _MOST_TASKS[is_stuck])), is_stuck)
            for pool, is_stuck in sorted(stuck, key=lambda pair: pair[1])
        ]

    def _add_queued(self, producer: Producer, task: int) -> None:
        for inner in self._references.unwrapped(task):
            self._add(self._in_queues, producer, inner)
            if self._references.lineage(inner)[0].startswith(COMPLETABLE):
                self._add(self._in_queues, producer, self._objects.get_optional(inner, "dep") or 0)

    def _waits_for_good(self, thread: JavaThread) -> bool:
        return thread.state != "TIMED_WAITING" and self._monitors.wait_of(thread) is not None

    @contextmanager
    def _reading(self, is_stuck: bool) -> Iterator[None]:
        """Ends a search at what cannot be read. Tasks that come and go are worth no longer pause."""
        try:
            with self._jvm.memory.if_at_hand():
                yield
        except TargetError as error:
            if is_stuck and not isinstance(error, CutOffError):
                self._jvm.threads.lose(POOLS, error)

    def _add(self, found: dict[int, Producer], producer: Producer, task: int) -> None:
        """Notes a task and all that depends on it."""
        pending = [(task, producer)]
        while pending and self._stages_left > 0:
            oop, source = pending.pop()
            if oop and oop not in found:
                found[oop] = source
                pending += self._dependents(oop, source)

    def _dependents(self, oop: int, source: Producer) -> list[tuple[int, Producer]]:
        objects, lineage = self._objects, self._references.lineage(oop)
        if CONCURRENT + "CountedCompleter" in lineage:
            return [(objects.get(oop, "completer"), source)]
        if COMPLETABLE not in lineage or objects.get(oop, "result"):
            return []
        dependents, completion = [], objects.get(oop, "stack")
        while completion and self._stages_left > 0:
            self._stages_left -= 1
            stage = objects.get_optional(completion, "base") or completion  # of a stage that has two sources
            name, action = objects.class_name(stage), objects.get_optional(stage, "fn")
            if action and objects.class_name(action) == COMPLETABLE + "$Canceller":  # of orTimeout's timer
                source = source._replace(has_timeout=True)
            if name == _SIGNALLER:
                dependents.append(stage)
            elif not name.startswith(_ANY_OF):
                dependents.append(objects.get_optional(stage, "dep") or 0)
            completion = objects.get(completion, "next")
        return [(dependent, source) for dependent in dependents]


def _slot_of_task(site: Site) -> int | None:
    """Says which local variable of a frame has the task or the CompletableFuture that it works on."""
    if site.method == "doExec":
        return 0 if site.class_name == FORK_JOIN_TASK else None
    if site.method == "run":
        return 1 if site.class_name in (COMPLETABLE + "$AsyncSupply", COMPLETABLE + "$AsyncRun") else None
    return 2 if site.method == "tryFire" and (site.class_name or "").startswith(COMPLETABLE) else None
