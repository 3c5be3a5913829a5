"""Finds a queue that is full while nobody takes from it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from dbgplugin.diagnose.outages.activity import blocked_on, where
from dbgplugin.diagnose.outages.blocking import LONG_FOR_A_TASK, Blocked, held_up, is_being_served
from dbgplugin.diagnose.outages.wait_graph import WaitGraph
from dbgplugin.diagnose.outages.wording import ONE_MOMENT, Suspicion, alike, counted, finding_of, state, subject
from dbgplugin.model.report import Blocker
from dbgplugin.model.waits import FindingKind

_PLACES_SPELLED = 3


def full_queues(graph: WaitGraph) -> Iterator[Suspicion]:
    queues: dict[int | None, list[tuple[int, Blocker]]] = defaultdict(list)
    for at, thread in enumerate(graph.threads):
        blocker = thread.blocker
        if blocker and blocker.is_full:
            queues[blocker.address].append((at, blocker))
    interval = graph.report.interval
    for waiting in sorted(queues.values(), key=len, reverse=True):
        if interval is not None and not any(blocker.lasted for _, blocker in waiting):
            continue
        putters, blocker = [at for at, _ in waiting], waiting[0][1]
        takers = [at for at in (graph.find(None, java_id) for java_id in blocker.takers) if at is not None]
        is_self_fed = bool(takers) and set(takers) <= set(putters)
        text = f"{counted(len(putters), 'waits', 'wait')} for {blocked_on(blocker)}. It is full"
        text += ONE_MOMENT if interval is None else f", and nobody took from it in {interval:.1f} s"
        if takers:
            group = alike(graph, takers)[0]
            if is_self_fed:
                doing = f"{'wait' if group[1:] else 'waits'} to put too{where(graph.threads[group[0]])}"
            else:
                doing = state(graph, group[0], len(group) > 1)
            text += f". Its likely consumer, {subject(graph, group)}, {doing}"
        else:
            groups = alike(graph, putters)[:_PLACES_SPELLED]
            text += ": " + "; ".join(f"{subject(graph, group)}{where(graph.threads[group[0]])}" for group in groups)
        finding = finding_of(graph, FindingKind.CONTENTION, text, putters, group[0] if takers else None)
        # A consumer that takes a batch at a time leaves the queue full while it works.
        may_return = any(
            held_up(graph, at) is not Blocked.UNTIMED or is_being_served(graph.threads[at]) for at in takers
        )
        has_lasted = interval is not None and (interval >= LONG_FOR_A_TASK or not may_return)
        yield Suspicion(finding, has_lasted or is_self_fed)
