"""Finds what has run out: the heap, direct memory, descriptors or threads."""

from __future__ import annotations

import re
from collections.abc import Iterator

from dbgplugin.diagnose.outages.wait_graph import WaitGraph
from dbgplugin.diagnose.outages.wording import counted, finding_of
from dbgplugin.model.names import amount
from dbgplugin.model.patterns import lazy_pattern
from dbgplugin.model.records import replace
from dbgplugin.model.report import Finding, Gauge, Vitals
from dbgplugin.model.waits import Activity, Exhausted, FindingKind

MOST_OF_THE_TIME = 0.5
_ALL_THE_TIME = 0.9
_THRASHING, _FULL = 0.8, 0.9  # of the old generation, which holds what collections could not free
_WHOLE_HEAP = 0.85
# Direct buffers that are garbage count until they reach the limit, so a healthy JVM comes near it too.
_DIRECT = 0.98
_COUNTED = 0.99
_PAUSES_OF_CYCLES = 6  # two cycles or more
_TOP_FRAMES = 24
_NAMES = {Exhausted.DESCRIPTORS: "File descriptors", Exhausted.THREADS: "Threads"}
_CONCURRENT = ("ZGC", "Shenandoah")
_STALL = lazy_pattern(r"[XZ]PageAllocator::alloc_page|Shenandoah\w+::handle_alloc_failure")
_PACED = lazy_pattern("ShenandoahPacer::pace_for_alloc")


def exhaustion(graph: WaitGraph) -> Iterator[Finding]:
    vitals = graph.report.vitals
    if vitals is None:
        return
    yield from _of_heap(graph, vitals)
    direct = vitals.direct_memory
    if direct and direct.limit and direct.share >= 0.5:
        stalled = [at for at in _in_frame(graph, re.compile(r"java\.nio\.Bits\.reserveMemory")) if _sleeps(graph, at)]
        if stalled or direct.share >= _DIRECT:
            text = f"Direct memory is at its limit: {bytes_of(direct)} (-XX:MaxDirectMemorySize){_waiting(stalled)}"
            yield _limit(graph, Exhausted.DIRECT_MEMORY, text, stalled)
    for exhausted, gauge in ((Exhausted.DESCRIPTORS, vitals.descriptors), (Exhausted.THREADS, vitals.threads)):
        if gauge and gauge.limit and (gauge.share >= _COUNTED or gauge.limit - gauge.used <= 1):
            text = f"{_NAMES[exhausted]} are at their limit: {gauge.used:,} of {gauge.limit:,} ({gauge.set_by})"
            yield _limit(graph, exhausted, text, [])


def bytes_of(gauge: Gauge) -> str:
    return amount(gauge.used) + (f" of {amount(gauge.limit)}" if gauge.limit else "")


def collecting_share(vitals: Vitals) -> float | None:
    """Gives the share of the time that collections have taken of late, or else since the JVM's start."""
    if vitals.gc_share is None and vitals.gc_seconds is not None:
        return min(max(vitals.gc_seconds, 0), vitals.uptime) / vitals.uptime if vitals.uptime else 0
    return vitals.gc_share


def _of_heap(graph: WaitGraph, vitals: Vitals) -> Iterator[Finding]:
    heap, old, jvm = vitals.heap, vitals.old_generation, graph.report.jvm
    if heap is None:
        return
    share, stalled = collecting_share(vitals) or 0, []
    if jvm and jvm.collector in _CONCURRENT:  # these hardly pause, and make each thread wait as it allocates
        stalled = _in_frame(graph, _STALL) if heap.share >= _THRASHING else []
        is_full = bool(stalled) and heap.share >= _FULL
        # Shenandoah first slows those that allocate, as it does in any burst.
        if heap.share >= _WHOLE_HEAP and share >= _ALL_THE_TIME:
            stalled = sorted({*stalled, *_in_frame(graph, _PACED)})
        is_thrashing = bool(stalled) and (vitals.gc_count_in_window or 0) >= _PAUSES_OF_CYCLES
        how = "runs one cycle after another"
    else:
        is_full = bool(old and vitals.last_was_full and old.share >= _FULL and heap.share >= _WHOLE_HEAP)
        is_thrashing = bool(old and old.share >= _THRASHING and share >= MOST_OF_THE_TIME)
        how = f"takes {share:.0%} of the time"
    if is_thrashing:
        text = f"The garbage collector {how} and frees next to nothing: the heap holds {bytes_of(heap)}"
        yield finding_of(graph, FindingKind.GC_THRASH, text + _waiting(stalled), stalled, None)
    elif is_full:
        text = f"The heap is at its limit: {bytes_of(heap)} (-Xmx){_waiting(stalled) or ', after a full collection'}"
        yield _limit(graph, Exhausted.HEAP, text, stalled)


def _limit(graph: WaitGraph, exhausted: Exhausted, text: str, stalled: list[int]) -> Finding:
    return replace(finding_of(graph, FindingKind.LIMIT, text, stalled, None), exhausted=exhausted)


def _in_frame(graph: WaitGraph, name: re.Pattern[str]) -> list[int]:
    threads = enumerate(graph.threads)
    return [at for at, thread in threads if any(name.match(frame.name) for frame in thread.frames[:_TOP_FRAMES])]


def _sleeps(graph: WaitGraph, at: int) -> bool:
    return graph.threads[at].activity == Activity.SLEEPING


def _waiting(stalled: list[int]) -> str:
    return f"; {counted(len(stalled), 'waits', 'wait')} to allocate" if stalled else ""
