"""What every rule needs to word a finding."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from dbgplugin.diagnose.outages.activity import (
    FRAMES_CONSIDERED,
    asking_frame,
    awaited,
    doing,
    is_bare_carrier,
    where,
    who,
)
from dbgplugin.diagnose.outages.wait_graph import WaitGraph, virtual_id
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.report import Finding, Pool, Report, Thread
from dbgplugin.model.waits import FindingKind

LINKS_SPELLED = 8
ONE_MOMENT = " (one moment cannot show for how long)"
_GROUPS_SPELLED = 2


class Suspicion(NamedTuple):
    """What a rule has seen. With too little evidence it is no finding, and `explain` says only that it may be."""

    finding: Finding
    has_evidence: bool


def finding_of(graph: WaitGraph, kind: FindingKind, text: str, members: Sequence[int], culprit: int | None) -> Finding:
    threads = [graph.threads[at] for at in members]
    tids, virtual_ids, java_ids = ids_of(threads)
    if culprit is None:
        return Finding(kind, text, tids, virtual_ids=virtual_ids, java_ids=java_ids)
    blamed = graph.threads[culprit]
    culprit_id = virtual_id(blamed) or (blamed.java_id if blamed.tid is None else None)
    return Finding(kind, text, tids, blamed.tid, virtual_ids=virtual_ids, culprit_id=culprit_id, java_ids=java_ids)


def ids_of(threads: Sequence[Thread]) -> tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...]]:
    """Gives the `tids`, `virtual_ids` and `java_ids` by which a finding or a place names these threads."""
    return (
        tuple(thread.tid for thread in threads if thread.tid is not None),
        tuple(filter(None, map(virtual_id, threads))),
        tuple(thread.java_id for thread in threads if thread.tid is None and thread.java_id and not thread.virtual),
    )


def step(graph: WaitGraph, at: int, *others: int) -> str:
    """Describes one wait: `"a" (tid 1) waits in C.m (C.java:2) for the mutex m, held by "b" (tid 2)`."""
    return f"{subject(graph, [at, *others])} {state(graph, at, bool(others))}"


def subject(graph: WaitGraph, group: Sequence[int]) -> str:
    first = graph.threads[group[0]]
    return f'"{first.acting_name}" and {len(group) - 1:,} more' if len(group) > 1 else who(first)


def link(graph: WaitGraph, at: int) -> str:
    if at in graph.pools:
        pool, wait = graph.report.pools[graph.pools[at]], graph.waits[at]
        name = f'{"the same" if graph.threads[at].tid in pool.workers else "the"} pool "{pool.name}"'
        return awaited(wait, f"{name} ({pool.busy:,} of {pool.size:,} threads busy)")
    owner = graph.owners.get(at)
    return awaited(graph.waits[at], None if owner is None else "itself" if owner == at else who(graph.threads[owner]))


def state(graph: WaitGraph, at: int, is_plural: bool = False) -> str:
    thread = graph.threads[at]
    if at in graph.waits:
        return f"{'wait' if is_plural else 'waits'}{where(thread)} for {link(graph, at)}"
    return f"{'are' if is_plural else 'is'} {doing(thread)}{where(thread)}"


def alike(graph: WaitGraph, threads: Iterable[int]) -> list[list[int]]:
    """Groups threads that have made the same call and wait for the same thread or pool, the largest group first."""
    groups: dict[Hashable, list[int]] = defaultdict(list)
    known: dict[Hashable, Hashable] = {}
    for at in threads:
        frames = () if is_bare_carrier(graph.threads[at]) else graph.threads[at].frames
        stack = tuple(
            (frame.class_name, frame.method, frame.symbol, frame.line) for frame in frames[:FRAMES_CONSIDERED]
        )
        if stack not in known:
            top = frames[: (asking_frame(frames) or 0) + 1]
            known[stack] = tuple((frame.name, frame.line) for frame in top if frame.method or frame is top[-1])
        lines = known[stack]
        groups[lines, graph.owners.get(at), graph.pools.get(at)].append(at)
    return sorted(groups.values(), key=len, reverse=True)


def what_they_do(graph: WaitGraph, threads: Sequence[int]) -> str:
    """Describes the largest groups among these threads, as a sentence."""
    groups = alike(graph, threads)
    if len(groups) == 1:
        return f"They {state(graph, threads[0], True)}" if threads[1:] else f"It {state(graph, threads[0])}"
    parts = [f"{len(group):,} {state(graph, group[0], len(group) > 1)}" for group in groups[:_GROUPS_SPELLED]]
    return f"Of them, {'; '.join(parts)}"


def all_workers(pool: Pool, noun: str) -> str:
    """Starts a sentence about a pool: `All 4 threads of the pool "p" are`."""
    if pool.size == 1:
        return f'The only {noun} of the pool "{pool.name}" is'
    count = "Both" if pool.size == 2 else f"All {pool.size:,}"
    return f'{count} {noun}s of the pool "{pool.name}" are'


def counted(threads: int, singular: str, plural: str) -> str:
    return f"1 thread {singular}" if threads == 1 else f"{threads:,} threads {plural}"


def in_readings(report: Report) -> str:
    """Describes which readings something has lasted through."""
    series = report.series
    if series is None or len(series.readings) <= 2:
        return "in both readings"
    return "in the last two readings" if series.compared == 2 else f"in all {series.compared:,} readings"


def for_how_long(report: Report) -> str:
    """Gives the words that follow a claim: which readings it held in, or that there was only one."""
    return ONE_MOMENT if report.interval is None else f" {in_readings(report)}"


def at_least(seconds: float) -> str:
    """Describes how long a wait has lasted. Readings with no clock are 0 seconds apart."""
    if not seconds:
        return "since an earlier reading"
    return f"at least {min(seconds, 1e9) * 10 // 1 / 10:,.1f} s"
