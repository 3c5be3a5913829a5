"""Finds pools that have work queued and no thread to do it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from dbgplugin.diagnose.outages import situations
from dbgplugin.diagnose.outages.activity import is_in
from dbgplugin.diagnose.outages.blocking import (
    LONG_FOR_A_TASK,
    Blocked,
    blocked,
    held_up,
    is_being_served,
    may_be_served,
)
from dbgplugin.diagnose.outages.deadlocks import all_deadlocked
from dbgplugin.diagnose.outages.wait_graph import WaitGraph
from dbgplugin.diagnose.outages.wording import (
    ONE_MOMENT,
    Suspicion,
    alike,
    all_workers,
    finding_of,
    in_readings,
    what_they_do,
)
from dbgplugin.model.blocking_calls import Call
from dbgplugin.model.kinds import Source
from dbgplugin.model.names import plural
from dbgplugin.model.report import Pool, Thread
from dbgplugin.model.waits import BlockerKind, FindingKind, PlaceKind, PoolKind

_WORKERS_PER_TASK = 10  # so many may get through one task between two readings, as their time limits run out
_MANY_TASKS = 10  # for each thread
_IN_STEP = 5  # so many threads of a batch count as one
_RUN_TASKS = PoolKind.EXECUTOR, PoolKind.SCHEDULED, PoolKind.FORK_JOIN, PoolKind.JETTY


def saturated_pools(graph: WaitGraph) -> Iterator[Suspicion]:
    interval, awaited = graph.report.interval, set(graph.pools.values())
    for index, pool in enumerate(graph.report.pools):
        if pool.kind not in _RUN_TASKS or pool.busy < pool.size or not pool.queued:
            continue
        workers = graph.workers(pool)
        if not workers or set(workers) <= graph.once(all_deadlocked):
            continue
        if pool.kind is PoolKind.SCHEDULED and not _is_overdue(graph, pool, index in awaited):
            continue
        least = min(held_up(graph, at) for at in workers)
        if least is Blocked.NO or (interval is not None and not _has_stood_still(graph, pool, workers)):
            continue
        text = f"{all_workers(pool, 'thread')} blocked, with {plural(pool.queued, 'task')} queued"
        if interval is None:
            text += ONE_MOMENT
        elif pool.advance is not None and interval:
            text += f"; it got through {pool.advance or 'none'} in {interval:.1f} s"
        text += f". {what_they_do(graph, workers)}"
        finding = finding_of(graph, FindingKind.SATURATED_POOL, text, workers, common_culprit(graph, workers))
        yield Suspicion(finding, _is_more_than_slow(graph, pool, workers, least))


def _is_more_than_slow(graph: WaitGraph, pool: Pool, workers: Sequence[int], least: Blocked) -> bool:
    """Tells a pool that is stuck from one that works through a backlog of slow tasks, as a batch job does."""
    interval = graph.report.interval
    if interval is None and least is not Blocked.UNTIMED:
        return False
    ends = [graph.threads[end] for end in set(map(graph.end_of, workers))]
    if interval is not None and (pool.queued or 0) - (pool.queued_before or 0) >= pool.size:
        return True
    if 2 * sum(is_being_served(end) or _may_get_room(end) for end in ends) >= len(ends):
        return False
    if not any(map(may_be_served, ends)) or (least is Blocked.UNTIMED and _has_finished_nothing(pool)):
        return True
    if interval is None:
        return False
    finished, uptime = pool.progress or 0, graph.report.vitals and graph.report.vitals.uptime
    if uptime and finished / uptime * interval >= _MANY_TASKS * pool.size:
        return True
    # A batch's tasks start together and may end so, and then their number adds little evidence.
    is_batch = pool.kind is not PoolKind.JETTY and min(finished, (pool.queued or 0) // _MANY_TASKS) >= pool.size
    apart = 1 if all(map(_only_sleeps, ends)) else max(pool.size / _IN_STEP, 1) if is_batch else pool.size
    return apart * interval >= LONG_FOR_A_TASK


def _may_get_room(thread: Thread) -> bool:
    """Whether it waits to put into a queue that was not seen to stand still, as any producer does that is ahead."""
    blocker = thread.blocker
    if blocker is None or blocker.kind is not BlockerKind.QUEUE or thread.java_id in blocker.takers:
        return False
    return not blocker.lasted and blocked(thread) is Blocked.UNTIMED


def _only_sleeps(thread: Thread) -> bool:
    return is_in(thread, Call.SLEEP) and situations.situation_of(thread).kind is PlaceKind.IDLE


def _has_finished_nothing(pool: Pool) -> bool:
    if pool.progress is None or pool.kind is PoolKind.JETTY:
        return False
    return pool.progress <= (pool.size if pool.kind is PoolKind.FORK_JOIN else 0)  # that counts tasks as they start


def blocked_pools(graph: WaitGraph) -> Iterator[Suspicion]:
    """Finds what would be a saturated pool if it had work queued, which a thread dump does not show."""
    report = graph.report
    for pool in report.pools if report.source is Source.THREAD_DUMP else ():
        workers = graph.workers(pool) if pool.kind in _RUN_TASKS and pool.busy >= pool.size > 1 else []
        if not workers or not graph.once(all_deadlocked).isdisjoint(workers):
            continue
        threads = [graph.threads[at] for at in workers]
        if any(held_up(graph, at) is Blocked.NO for at in workers) or any(one.stayed is False for one in threads):
            continue
        if all(situations.situation_of(graph.threads[group[0]]).kind.is_mid_work for group in alike(graph, workers)):
            when = "" if report.interval is None else f" {in_readings(report)}"
            text = f"{all_workers(pool, 'thread')} blocked{when}, and a dump does not show whether work is queued"
            text += f". {what_they_do(graph, workers)}"
            yield Suspicion(finding_of(graph, FindingKind.SATURATED_POOL, text, workers, None), False)


def common_culprit(graph: WaitGraph, threads: Sequence[int]) -> int | None:
    """Finds the thread that most of these wait for in the end."""
    ends = Counter(graph.end_of(at) for at in threads if at in graph.owners)
    return next((end for end, count in ends.most_common(1) if 2 * count >= len(threads)), None)


def _is_overdue(graph: WaitGraph, pool: Pool, is_awaited: bool) -> bool:
    """Whether a scheduled pool's queue holds work. With no clock, only a thread that waits for a task suggests so."""
    clock = graph.report.clock
    if clock is None or pool.next_due is None:
        return is_awaited
    return clock - pool.next_due > (graph.report.interval or 1)


def _has_stood_still(graph: WaitGraph, pool: Pool, workers: Sequence[int]) -> bool:
    few = 0 if pool.kind is PoolKind.JETTY else pool.size // _WORKERS_PER_TASK
    if not pool.queued_before or pool.queued_before - (pool.queued or 0) > few or (pool.advance or 0) > few:
        return False
    # A fork-join pool does not count the tasks that a worker takes back from its own queue, and Jetty's count wraps.
    is_counted = pool.advance is not None and pool.kind not in (PoolKind.FORK_JOIN, PoolKind.JETTY)
    return is_counted or all(graph.threads[at].stayed for at in workers)
