"""Finds a Finalizer or a Cleaner thread that is stuck, so that nothing behind it in its queue is ever freed."""

from __future__ import annotations

from collections.abc import Iterator

from dbgplugin.diagnose.outages.activity import who
from dbgplugin.diagnose.outages.blocking import Blocked, held_up
from dbgplugin.diagnose.outages.wait_graph import WaitGraph
from dbgplugin.diagnose.outages.wording import Suspicion, finding_of, for_how_long, state
from dbgplugin.model.names import plural
from dbgplugin.model.report import Pool, Thread
from dbgplugin.model.waits import FindingKind

_OUTERMOST = 20
# Each loop, the method through which it runs the program's code, and what it has not finished then.
_LOOPS = {
    "java.lang.ref.Finalizer$FinalizerThread": ("runFinalizer", "a finalize method"),
    "jdk.internal.ref.CleanerImpl": ("clean", "a cleaning action"),
    "java.lang.ref.Reference$ReferenceHandler": ("clean", "a cleaning action"),
}


def stuck_finalizers(graph: WaitGraph) -> Iterator[Suspicion]:
    interval = graph.report.interval
    pools = {pool.workers[0]: pool for pool in graph.report.pools if len(pool.workers) == 1}
    work: dict[int, str | None] = {}  # by the id of a stack, which many threads share
    for at, thread in enumerate(graph.threads):
        if id(thread.frames) not in work:
            work[id(thread.frames)] = _work_of(thread)
        if (what := work[id(thread.frames)]) is None or graph.has_crashed(at):
            continue
        pool, how = pools.get(thread.tid or 0), held_up(graph, at)
        queued = pool.queued if pool else None
        is_suspect = how is not Blocked.NO if interval is None else _has_stood_still(thread, pool, how)
        if not is_suspect:
            continue
        text = f"{who(thread)} is in {what}{for_how_long(graph.report)}"
        text += f", with {plural(queued, 'dead object')} queued behind it" if queued else ""
        text += f". It {state(graph, at)}"
        finding = finding_of(graph, FindingKind.SATURATED_POOL, text, [at], at)
        # One that is blocked now but has run meanwhile may be getting through a burst of slow ones.
        has_woken = how is not Blocked.NO and bool(thread.cpu_share)
        yield Suspicion(finding, how is Blocked.UNTIMED if interval is None else not has_woken)


def _has_stood_still(thread: Thread, pool: Pool | None, how: Blocked) -> bool:
    if pool is None or pool.queued is None:
        return bool(thread.stayed)
    if pool.queued_before is None or pool.queued < pool.queued_before:
        return False
    if how is Blocked.NO and pool.queued > pool.queued_before:
        return True
    return bool(thread.stayed) and (how is Blocked.UNTIMED or pool.queued > 0)


def _work_of(thread: Thread) -> str | None:
    outermost = [frame for frame in thread.frames[-_OUTERMOST:] if frame.method]
    loop = next((_LOOPS[frame.class_name] for frame in outermost if frame.class_name in _LOOPS), None)
    return loop[1] if loop and any(frame.method == loop[0] for frame in outermost) else None
