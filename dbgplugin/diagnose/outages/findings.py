"""The table of rules that find outages. Each says no more than its evidence shows."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from operator import attrgetter

from dbgplugin.diagnose.outages.abandoned import abandoned_locks, unheld_locks
from dbgplugin.diagnose.outages.activity import asking_frame, considered
from dbgplugin.diagnose.outages.busy import busy_threads
from dbgplugin.diagnose.outages.contention import contention
from dbgplugin.diagnose.outages.deadlocks import deadlocked, deadlocks, guessed_deadlocks
from dbgplugin.diagnose.outages.event_loops import blocked_event_loops
from dbgplugin.diagnose.outages.exhaustion import exhaustion
from dbgplugin.diagnose.outages.exiting import blocked_hooks
from dbgplugin.diagnose.outages.finalizers import stuck_finalizers
from dbgplugin.diagnose.outages.full_queues import full_queues
from dbgplugin.diagnose.outages.other_processes import file_locks, unread_children
from dbgplugin.diagnose.outages.pinning import pinned_carriers
from dbgplugin.diagnose.outages.saturation import blocked_pools, saturated_pools
from dbgplugin.diagnose.outages.stalls import stalls
from dbgplugin.diagnose.outages.wait_graph import WaitGraph
from dbgplugin.diagnose.outages.wording import Suspicion
from dbgplugin.model.records import replace
from dbgplugin.model.report import Finding, Report, Thread, Wait
from dbgplugin.model.waits import FindingKind

_NAMES = attrgetter("class_name", "method", "symbol")
# The gravest comes first. A rule finds the whole report in the graph.
RULES: tuple[Callable[[WaitGraph], Iterable[Finding | Suspicion]], ...] = (
    deadlocks,
    guessed_deadlocks,
    stalls,
    exhaustion,
    blocked_hooks,
    abandoned_locks,
    unheld_locks,
    pinned_carriers,
    unread_children,
    file_locks,
    saturated_pools,
    blocked_pools,
    blocked_event_loops,
    contention,
    full_queues,
    stuck_finalizers,
    busy_threads,
)


def with_hangs(report: Report) -> Report:
    """Puts these findings before any that it has, and draws `deadlocks` and each wait's frame from the graph."""
    graph = WaitGraph(report)
    findings = [finding for finding, has_evidence in _seen(graph) if has_evidence]
    members = [[graph.threads[at] for at in cycle] for cycle in graph.once(deadlocked)]
    return replace(
        report,
        findings=(*findings, *report.findings),
        threads=tuple(_with_frames(report.threads)),
        unlisted=tuple(_with_frames(report.unlisted)),
        deadlocks=tuple(tuple(thread.acting_name for thread in cycle) for cycle in members),
        deadlock_ids=tuple(tuple(thread.acting_id for thread in cycle) for cycle in members),
    )


def suspicions(graph: WaitGraph) -> list[Finding]:
    """Gives what would be findings if a second reading showed that they last."""
    return [finding for finding, has_evidence in _seen(graph) if not has_evidence]


def _seen(graph: WaitGraph) -> Iterator[Suspicion]:
    for rule in RULES:
        yield from (Suspicion(one, True) if isinstance(one, Finding) else one for one in rule(graph))


def affected(graph: WaitGraph, finding: Finding) -> list[int]:
    """Finds a finding's threads in the graph; a deadlock's come in the order of its cycle."""
    members = graph.named_by(finding)
    if finding.kind == FindingKind.DEADLOCK and members:
        return next((cycle for cycle in graph.cycles if members[0] in cycle), members)
    return members


def _with_frames(threads: Sequence[Thread]) -> Iterator[Thread]:
    """Gives each wait the frame that asked. Most of those that wait do so alike."""
    known: dict[Hashable, Wait] = {}
    for thread in threads:
        if thread.wait:
            key = thread.wait, *map(_NAMES, considered(thread.frames))
            wait = known.get(key) or known.setdefault(key, replace(thread.wait, frame=asking_frame(thread.frames)))
            thread = replace(thread, wait=wait)
        yield thread
