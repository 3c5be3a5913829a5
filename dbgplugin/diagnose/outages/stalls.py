"""Finds a thread that keeps the JVM itself waiting."""

from __future__ import annotations

from collections.abc import Iterator

from dbgplugin.diagnose.outages.activity import who
from dbgplugin.diagnose.outages.wait_graph import WaitGraph
from dbgplugin.diagnose.outages.wording import ONE_MOMENT, at_least, counted, finding_of, state
from dbgplugin.model.report import Finding, Holdup
from dbgplugin.model.waits import FindingKind, WaitKind

_STALLS = {WaitKind.SAFEPOINT: FindingKind.SAFEPOINT_STALL, WaitKind.JNI_CRITICAL: FindingKind.JNI_CRITICAL}


def stalls(graph: WaitGraph) -> Iterator[Finding]:
    holders = [(at, thread.holdup) for at, thread in enumerate(graph.threads) if thread.holdup]
    for kind, finding_kind in _STALLS.items():
        stalling = [(at, holdup) for at, holdup in holders if holdup.kind == kind and is_stall(holdup)]
        if not stalling or any(graph.has_crashed(at) for at, _ in stalling):
            continue
        direct = {at: -1 for at, wait in graph.waits.items() if wait.kind == kind}
        edges = {at: owner for at, owner in graph.owners.items() if at not in graph.in_cycles} | direct
        held = [at for at, end in graph.ends(edges).items() if end == -1]
        culprit = max(stalling, key=lambda pair: pair[0] in graph.waits)[0]
        others = f", and so for {len(stalling) - 1:,} more" if len(stalling) > 1 else ""
        text = f"{holdup_text(graph, culprit)}{others}. {counted(len(held), 'is', 'are')} held up"
        yield finding_of(graph, finding_kind, text, held, culprit)


def is_stall(holdup: Holdup) -> bool:
    """Whether a holdup lasts. A second reading settles what one moment only suggests."""
    return holdup.lasting if holdup.lasted is None else holdup.lasted


def holdup_text(graph: WaitGraph, at: int) -> str:
    thread = graph.threads[at]
    holdup = thread.holdup
    assert holdup
    seconds = max(holdup.seconds or 0, (holdup.lasted and graph.report.interval) or 0)
    waits = f"has waited {at_least(seconds)}" if seconds >= 0.1 else "is waiting"
    if holdup.kind == WaitKind.SAFEPOINT:
        text = f"The JVM {waits} for {who(thread)} to reach a safepoint"
    else:
        text = f"A collection {waits} for {who(thread)} to leave a JNI critical region"
    doubt = "" if seconds or holdup.seconds is not None else ONE_MOMENT
    return f"{text}{doubt}; it {state(graph, at)}"
