"""Finds thread pools through their workers. A class counts by its fields, so copies such as Tomcat's do too."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice, takewhile

from dbgplugin.hotspot.concurrent import jetty
from dbgplugin.hotspot.concurrent import queues as work_queues
from dbgplugin.hotspot.concurrent.references import CONCURRENT, POOLS, References, may_work_in_pool
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.threads.java_threads import MAX_THREADS, JavaThread
from dbgplugin.model.errors import attempt
from dbgplugin.model.frames import Site
from dbgplugin.model.owners import is_jdk_class
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.report import Pool
from dbgplugin.model.waits import PoolKind

_FORK_JOIN_WORKER = CONCURRENT + "ForkJoinWorkerThread"
_SCHEDULED_TASK = CONCURRENT + "ScheduledThreadPoolExecutor$ScheduledFutureTask"
_CARRIER = "jdk.internal.misc.CarrierThread"
_CLEANER = "jdk.internal.ref.CleanerImpl"
_PARALLELISM = 0xFFFF
_EXECUTOR_FIELDS = "workers", "workQueue", "corePoolSize", "maximumPoolSize", "completedTaskCount"


class JavaPool(NamedTuple):
    pool: Pool  # without its workers' ids
    threads: Sequence[JavaThread]
    queues: Sequence[int] = ()


class Pools:
    """Finds and reads the pools of one report."""

    def __init__(self, jvm: Jvm, references: References) -> None:
        self._jvm = jvm
        self._objects = jvm.objects
        self._references = references
        self._threads = {thread.thread_object: thread for thread in jvm.threads.all() if thread.thread_object}
        self._fork_join: dict[int, list[JavaThread]] | None = None
        self._of_jetty: dict[int, JavaPool] = {}

    def of(self, threads: Iterable[JavaThread]) -> list[JavaPool]:
        """Finds the pools that these threads work in."""
        pools, placed = dict[int | None, JavaPool](), set[JavaThread]()
        for thread in threads:
            if thread.thread_object and thread not in placed:
                found = self._jvm.threads.or_lose(POOLS, partial(self._pool_of, thread))
                if found:
                    pools[found.pool.address] = found
                    placed.update(found.threads)
        return list(pools.values())

    def tasks(self, pool: JavaPool) -> Iterator[int]:
        """Yields the tasks in a pool's queues. A damaged queue may have no end."""
        objects = self._objects
        for queue in pool.queues:
            if pool.pool.kind is PoolKind.FORK_JOIN:
                yield from objects.elements(objects.get(queue, "array"))
            else:
                yield from work_queues.items_of(objects, queue)

    def _pool_of(self, thread: JavaThread) -> JavaPool | None:
        objects, oop = self._objects, thread.thread_object
        lineage = self._references.lineage(oop)
        if _FORK_JOIN_WORKER in lineage:
            return self._fork_join_pool(objects.get(oop, "pool"), _CARRIER in lineage)
        if "java.lang.ref.Finalizer$FinalizerThread" in lineage:
            return self._finalizer(thread)
        for task in self._references.unwrapped(oop)[1:]:
            if objects.class_name(task) == _CLEANER:
                return self._of_references(PoolKind.CLEANER, thread, objects.get(task, "queue"))
            pool = objects.field(task, "completedTasks") and objects.get_optional(task, "this$0")
            if pool and all(objects.field(pool, name) for name in _EXECUTOR_FIELDS):
                return self._executor(pool)
            if pool := jetty.pool_run_by(objects, task):
                return self._of_jetty.get(pool) or self._of_jetty.setdefault(pool, self._jetty_pool(pool))
        return None

    def _jetty_pool(self, pool: int) -> JavaPool:
        objects = self._objects
        members, queue, most = objects.values(pool, "_threads", "_jobs", "_maxThreads")
        threads = [
            self._threads[one]
            for one in islice(work_queues.items_of(objects, members), MAX_THREADS)
            if one in self._threads
        ]
        stacks = {thread: self._references.frames_of(thread, False) for thread in threads}
        workers = [thread for thread in threads if not jetty.is_lent(stacks[thread])]
        fill = work_queues.fill_of(objects, queue)
        facts = Pool(
            PoolKind.JETTY,
            self._name(pool, threads),
            size=len(workers),
            busy=sum(jetty.has_task(stacks[thread]) for thread in workers),
            queued=fill.length if fill else None,
            limit=most - (len(threads) - len(workers)),
            class_name=objects.class_name(pool),
            address=pool,
            progress=jetty.head_of(objects, queue),
        )
        return JavaPool(facts, workers)

    def _executor(self, pool: int) -> JavaPool:
        objects = self._objects
        members, queue, core, most, completed = (objects.get(pool, name) for name in _EXECUTOR_FIELDS)
        workers = [
            objects.values(worker, "thread", "state", "completedTasks")
            for worker in filter(None, islice(work_queues.items_of(objects, members), MAX_THREADS))
        ]
        threads = [self._threads[thread] for thread, _, _ in workers if thread in self._threads]
        fill, queue_class = work_queues.fill_of(objects, queue), objects.class_name(queue)
        # It grows past its core size only when its queue refuses a task, which a subclass may do at any time.
        never_refuses = fill and fill.capacity == work_queues.UNBOUNDED and is_jdk_class(queue_class)
        is_scheduled = queue_class == work_queues.DELAYED
        facts = Pool(
            PoolKind.SCHEDULED if is_scheduled else PoolKind.EXECUTOR,
            self._name(pool, threads),
            size=len(workers),
            busy=sum(state == 1 for _, state, _ in workers),  # a worker is a lock, which it holds around each task
            queued=fill.length if fill else None,
            limit=max(core, 1) if never_refuses else most,
            class_name=objects.class_name(pool),
            address=pool,
            progress=completed + sum(tasks for _, _, tasks in workers),
            next_due=attempt(partial(self._next_due, queue)) if is_scheduled else None,
        )
        return JavaPool(facts, threads, [queue] if facts.queued else [])

    def _next_due(self, queue: int) -> float | None:
        with self._jvm.memory.if_at_hand():
            first = next(work_queues.items_of(self._objects, queue), 0)
            is_standard = first and self._objects.class_name(first) == _SCHEDULED_TASK
            time = self._objects.field(first, "time") if is_standard else None
            if time is None:
                return None
            self._jvm.memory.vouch(first + time.offset, 8)
            return round(self._objects.get(first, "time") / 1e9, 3)

    def _fork_join_pool(self, pool: int, has_carriers: bool) -> JavaPool:
        objects = self._objects
        if self._fork_join is None:  # not by the pool's queues, which lack a worker that has only just started
            self._fork_join = defaultdict(list)
            for oop, thread in self._threads.items():
                if _FORK_JOIN_WORKER in self._references.lineage(oop):
                    self._fork_join[objects.get(oop, "pool")].append(thread)
        threads = self._fork_join[pool]
        table = objects.get_optional(pool, "workQueues") or objects.get_optional(pool, "queues")
        ends = {queue: objects.values(queue, "base", "top") for queue in (objects.elements(table) if table else ())}
        lengths = {queue: max((top - base + 2**31) % 2**32 - 2**31, 0) for queue, (base, top) in ends.items()}
        parallelism = next((name for name in ("parallelism", "mode") if objects.field(pool, name)), "config")
        facts = Pool(
            PoolKind.CARRIERS if has_carriers else PoolKind.FORK_JOIN,
            self._name(pool, threads).removesuffix("-worker"),
            size=len(threads),
            busy=sum(thread.park_blocker != pool for thread in threads),
            queued=sum(lengths.values()),
            limit=objects.get(pool, parallelism) & _PARALLELISM,
            class_name=objects.class_name(pool),
            address=pool,
            progress=sum(base for base, _ in ends.values()),
        )
        return JavaPool(facts, threads, [] if has_carriers else [queue for queue in ends if lengths[queue]])

    def _finalizer(self, thread: JavaThread) -> JavaPool | None:
        sites: Iterable[Site] = (frame.site for frame in self._references.frames_of(thread, False))
        origin = next((site.origin for site in sites if site.name == "java.lang.ref.Finalizer.runFinalizer"), None)
        queue = origin and self._objects.static(self._jvm.methods.at(origin.method).holder, "queue")
        return self._of_references(PoolKind.FINALIZER, thread, queue) if queue else None

    def _of_references(self, kind: PoolKind, thread: JavaThread, queue: int) -> JavaPool | None:
        if not may_work_in_pool(self._references.frames_of(thread, False)):
            return None
        queued = self._objects.get(queue, "queueLength")
        return JavaPool(Pool(kind, thread.name or "", 1, 1, queued=queued, limit=1, address=queue), [thread])

    def _name(self, pool: int, threads: Sequence[JavaThread]) -> str:
        """Calls a pool by what its threads' names share, or else by its class."""
        names = [thread.name or "" for thread in threads] or [""]
        shared = takewhile(lambda pair: pair[0] == pair[1], zip(min(names), max(names)))
        stem = "".join(letter for letter, _ in shared).rstrip("0123456789").rstrip("-_#. [(")
        return stem or self._objects.class_name(pool).rpartition(".")[2]
