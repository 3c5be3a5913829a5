"""Finds thread pools by their workers' frames and names. A dump shows neither a pool's queue nor its limit."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from dbgplugin.model.records import replace
from dbgplugin.model.report import Pool, Report, Thread, Wait
from dbgplugin.model.waits import PoolKind, WaitKind
from dbgplugin.readers.threaddump.dump import Dump, DumpedThread

_OUTERMOST = 6  # a worker's loop is within so many frames of its start
_IDLE = {"getTask", "awaitWork", "deactivate", "scan"}
_TASK = "java.util.concurrent.FutureTask"
_SCHEDULED = re.compile(r"ScheduledThreadPoolExecutor\$")


def pools_in(dump: Dump) -> Iterator[Pool]:
    members: dict[tuple[bool, str], list[tuple[DumpedThread, int]]] = defaultdict(list)
    for thread in dump.threads:
        frames = thread.frames
        outermost = range(len(frames) - 1, max(len(frames) - _OUTERMOST, 0), -1)
        loop = next((at for at in outermost if frames[at].method == "runWorker"), None)
        if loop is not None and (thread.tid or thread.java_id):
            is_fork_join = frames[loop].class_name == "java.util.concurrent.ForkJoinPool"
            members[is_fork_join, thread.name.rstrip("0123456789])").rstrip("-_#. [(")].append((thread, loop))
    for (is_fork_join, name), workers in members.items():
        threads = [thread for thread, _ in workers]
        kind = PoolKind.FORK_JOIN if is_fork_join else PoolKind.EXECUTOR
        if is_fork_join and any(
            thread.mounted_id or thread.frames[0].name.endswith("Continuation.run") for thread in threads
        ):
            kind = PoolKind.CARRIERS
        elif any(_SCHEDULED.search(frame.name) for frame in threads[0].frames[-2 * _OUTERMOST :]):
            kind = PoolKind.SCHEDULED
        yield Pool(
            kind,
            name.removesuffix("-worker") if is_fork_join else name,
            len(threads),
            sum(_is_busy(thread, loop) for thread, loop in workers),
            workers=tuple(sorted(thread.tid for thread in threads if thread.tid is not None)),
            worker_ids=tuple(sorted(thread.java_id or 0 for thread in threads if thread.tid is None)),
            queued=_ready_to_run(dump) if kind is PoolKind.CARRIERS and dump.lists_carriers else None,
        )


def with_own_tasks(report: Report) -> Report:
    """Gives their waits to the workers of a pool that all wait for tasks, if no other thread runs any.

    Those tasks are queued, then, and a pool with a thread to spare would have taken them.
    """
    runners = []
    for thread in report.threads if report.pools else ():
        if any(frame.class_name == _TASK and frame.method == "run" for frame in thread.frames[-2 * _OUTERMOST :]):
            if thread.wait or thread.state != "WAITING" or not _awaits_task(thread):
                return report
            runners.append(thread)
    ids = {one.tid or one.java_id for one in runners}
    for index, pool in enumerate(report.pools):
        if pool.kind is PoolKind.EXECUTOR and ids == {*pool.workers, *pool.worker_ids}:
            wait = Wait(WaitKind.FUTURE, _TASK, "no other thread runs a task", guess=True, pool=index)
            threads = (replace(one, wait=wait) if (one.tid or one.java_id) in ids else one for one in report.threads)
            pools = (replace(one, limit=one.size) if one is pool else one for one in report.pools)
            return replace(report, threads=tuple(threads), pools=tuple(pools))
    return report


def _awaits_task(thread: Thread) -> bool:
    return any(frame.name == f"{_TASK}.awaitDone" for frame in thread.frames[:_OUTERMOST])


def _is_busy(thread: DumpedThread, loop: int) -> bool:
    """Whether a worker is running a task. An older fork-join worker runs its tasks from within `scan`."""
    called = thread.frames[loop - 1].method
    return called not in _IDLE or any(frame.method == "doExec" for frame in thread.frames[max(loop - 4, 0) : loop])


def _ready_to_run(dump: Dump) -> int:
    return sum(thread.virtual and thread.state == "RUNNABLE" and not thread.vm_state for thread in dump.threads)
