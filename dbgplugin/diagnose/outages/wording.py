"""What every rule needs to word a finding."""

from __future__ import annotations

from collections.abc import Sequence

from dbgplugin.diagnose.outages.activity import awaited, doing, where, who
from dbgplugin.diagnose.outages.wait_graph import WaitGraph, virtual_id
from dbgplugin.model.report import Finding
from dbgplugin.model.waits import FindingKind

LINKS_SPELLED = 8


def finding_of(graph: WaitGraph, kind: FindingKind, text: str, members: Sequence[int], culprit: int | None) -> Finding:
    threads = [graph.threads[at] for at in members]
    tids = tuple(thread.tid for thread in threads if thread.tid is not None)
    virtual_ids = tuple(filter(None, map(virtual_id, threads)))
    if culprit is None:
        return Finding(kind, text, tids, None, virtual_ids)
    return Finding(kind, text, tids, graph.threads[culprit].tid, virtual_ids, virtual_id(graph.threads[culprit]))


def step(graph: WaitGraph, at: int) -> str:
    """Words one wait: `"a" (tid 1) waits in C.m (C.java:2) for the mutex m, held by "b" (tid 2)`."""
    thread = graph.threads[at]
    return f"{who(thread)} waits{where(thread)} for {link(graph, at)}"


def link(graph: WaitGraph, at: int) -> str:
    owner = graph.owners.get(at)
    return awaited(graph.waits[at], None if owner is None else "itself" if owner == at else who(graph.threads[owner]))


def state(graph: WaitGraph, at: int) -> str:
    thread = graph.threads[at]
    if at in graph.waits:
        return f"waits{where(thread)} for {link(graph, at)}"
    return f"is {doing(thread)}{where(thread)}"


def counted(threads: int, singular: str, plural: str) -> str:
    return f"1 thread {singular}" if threads == 1 else f"{threads:,} threads {plural}"


def at_least(seconds: float) -> str:
    return f"at least {min(seconds, 1e9) * 10 // 1 / 10:,.1f} s"
