"""Finds a queue that is full while nobody takes from it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from dbgplugin.diagnose.outages.activity import blocked_on, where
from dbgplugin.diagnose.outages.wait_graph import WaitGraph
from dbgplugin.diagnose.outages.wording import Suspicion, alike, counted, finding_of, subject
from dbgplugin.model.report import Blocker
from dbgplugin.model.waits import BlockerKind, FindingKind

_PLACES_SPELLED = 3


def full_queues(graph: WaitGraph) -> Iterator[Suspicion]:
    queues: dict[int | None, list[tuple[int, Blocker]]] = defaultdict(list)
    for at, thread in enumerate(graph.threads):
        blocker = thread.blocker
        if blocker and blocker.kind is BlockerKind.QUEUE and blocker.capacity and blocker.count == blocker.capacity:
            queues[blocker.address].append((at, blocker))
    interval = graph.report.interval
    for waiting in sorted(queues.values(), key=len, reverse=True):
        if interval is not None and not any(blocker.lasted for _, blocker in waiting):
            continue
        putters = [at for at, _ in waiting]
        groups = alike(graph, putters)[:_PLACES_SPELLED]
        text = f"{counted(len(putters), 'waits', 'wait')} for {blocked_on(waiting[0][1])}. It is full"
        text += "" if interval is None else f", and nobody took from it in {interval:.1f} s"
        text += ": " + "; ".join(f"{subject(graph, group)}{where(graph.threads[group[0]])}" for group in groups)
        yield Suspicion(finding_of(graph, FindingKind.CONTENTION, text, putters, None), interval is not None)
