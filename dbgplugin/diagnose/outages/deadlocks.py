"""Finds threads whose waits can never end."""

from __future__ import annotations

from collections.abc import Iterator

from dbgplugin.diagnose.outages.stalls import is_stall
from dbgplugin.diagnose.outages.wait_graph import WaitGraph
from dbgplugin.diagnose.outages.wording import LINKS_SPELLED, counted, finding_of, step
from dbgplugin.model.report import Finding
from dbgplugin.model.waits import FindingKind, WaitKind


def deadlocks(graph: WaitGraph) -> Iterator[Finding]:
    return (_deadlock(graph, cycle) for cycle in deadlocked(graph))


def deadlocked(graph: WaitGraph) -> list[list[int]]:
    return [cycle for cycle in graph.cycles if _is_deadlock(graph, cycle)]


def _is_deadlock(graph: WaitGraph, cycle: list[int]) -> bool:
    """Whether no wait of a cycle can end by itself. Threads held at a safepoint soon give their locks up."""
    for at in cycle:
        wait, holdup = graph.waits[at], graph.threads[graph.owners[at]].holdup
        if wait.timed or (wait.guess and not wait.lasted):
            return False
        if wait.kind == WaitKind.SAFEPOINT and not (holdup and is_stall(holdup)):
            return False
    return True


def _deadlock(graph: WaitGraph, cycle: list[int]) -> Finding:
    steps = [step(graph, at) for at in cycle[:LINKS_SPELLED]]
    if more := len(cycle) - len(steps):
        steps.append(f"and so on through {more:,} more")
    return finding_of(graph, FindingKind.DEADLOCK, f"{deadlock_title(len(cycle))}: {'; '.join(steps)}", cycle, None)


def deadlock_title(threads: int) -> str:
    return counted(threads, "is deadlocked with itself", "are deadlocked")
