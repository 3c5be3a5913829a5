"""Finds threads whose waits can never end: in a cycle, or in a knot that runs through pools."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from dbgplugin.diagnose.outages import knots
from dbgplugin.diagnose.outages.stalls import is_stall
from dbgplugin.diagnose.outages.wait_graph import WaitGraph
from dbgplugin.diagnose.outages.wording import LINKS_SPELLED, Suspicion, alike, counted, finding_of, step
from dbgplugin.model.kinds import Source
from dbgplugin.model.report import Finding
from dbgplugin.model.waits import FindingKind, WaitKind


def deadlocks(graph: WaitGraph) -> Iterator[Finding]:
    for members in graph.once(deadlocked):
        groups = deadlock_steps(graph, members)
        steps = [step(graph, *group) for group in groups[:LINKS_SPELLED]]
        if more := sum(map(len, groups[LINKS_SPELLED:])):
            steps.append(f"and so on through {more:,} more")
        text = f"{deadlock_title(len(members))}: {'; '.join(steps)}"
        yield finding_of(graph, FindingKind.DEADLOCK, text, members, None)


def guessed_deadlocks(graph: WaitGraph) -> Iterator[Suspicion]:
    """Finds the cycles of a thread dump that would be deadlocks if a guess in them is right."""
    for cycle in graph.cycles if graph.report.source is Source.THREAD_DUMP else ():
        if cycle[0] not in graph.once(all_deadlocked) and not any(graph.waits[at].timed for at in cycle):
            steps = "; ".join(step(graph, at) for at in cycle[:LINKS_SPELLED])
            text = f"{deadlock_title(len(cycle))}: {steps}"
            yield Suspicion(finding_of(graph, FindingKind.DEADLOCK, text, cycle, None), False)


def deadlocked(graph: WaitGraph) -> list[list[int]]:
    """Gives the threads of each deadlock."""
    cycles = [cycle for cycle in graph.cycles if all(_is_endless(graph, at) for at in cycle)]
    return cycles + _through_pools(graph) if graph.pools else cycles


def all_deadlocked(graph: WaitGraph) -> set[int]:
    return {at for members in graph.once(deadlocked) for at in members}


def deadlock_steps(graph: WaitGraph, members: Sequence[int]) -> list[list[int]]:
    """Gives a cycle's threads one by one, and a knot's in groups that wait alike."""
    return alike(graph, members) if any(at in graph.pools for at in members) else [[at] for at in members]


def deadlock_title(threads: int) -> str:
    return counted(threads, "is deadlocked with itself", "are deadlocked")


def _through_pools(graph: WaitGraph) -> list[list[int]]:
    """Finds knots. Pools are the nodes below 0; one that has an idle worker or may start another can go on."""
    edges = {at: [owner] for at, owner in graph.owners.items() if _is_endless(graph, at)}
    edges |= {at: [~pool] for at, pool in graph.pools.items() if _is_endless(graph, at)}
    for index, pool in enumerate(graph.report.pools):
        if pool.limit is not None and pool.busy >= pool.size >= pool.limit:
            edges[~index] = graph.workers(pool)
    found = [sorted((at for at in knot if at >= 0), key=graph.order) for knot in knots.knots(edges) if min(knot) < 0]
    return sorted(found, key=lambda members: graph.order(members[0]))


def _is_endless(graph: WaitGraph, at: int) -> bool:
    """Whether a wait cannot end by itself. Threads held at a safepoint soon give their locks up."""
    wait = graph.waits[at]
    if wait.timed or (wait.guess and not wait.lasted):
        return False
    holdup = graph.threads[graph.owners[at]].holdup if at in graph.owners else None
    return wait.kind != WaitKind.SAFEPOINT or bool(holdup and is_stall(holdup))
