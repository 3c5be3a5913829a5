"""Finds locks that will never be released, because their owners have exited."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from dbgplugin.diagnose.outages.wait_graph import WaitGraph
from dbgplugin.diagnose.outages.wording import Suspicion, counted, finding_of, step
from dbgplugin.model.report import Finding, Wait
from dbgplugin.model.waits import FindingKind, NoOwner, WaitKind


def abandoned_locks(graph: WaitGraph) -> Iterator[Finding]:
    locks: dict[int | None, list[int]] = defaultdict(list)
    for at in graph.waits:
        last = graph.waits.get(graph.end_of(at))
        if last and is_abandoned(last):
            locks[last.address].append(at)
    for waiters in sorted(locks.values(), key=len, reverse=True):
        direct = [at for at in waiters if at not in graph.owners]
        # A native mutex may be released by another thread, which two readings would show.
        if direct and any(graph.waits[at].lasted is not False for at in direct):
            text = step(graph, *direct)
            if behind := len(waiters) - len(direct):
                text += f". {counted(behind, 'waits', 'wait')} behind that"
            yield finding_of(graph, FindingKind.ABANDONED_LOCK, text, waiters, None)


def unheld_locks(graph: WaitGraph) -> Iterator[Suspicion]:
    """Finds locks that no thread of a dump holds. They may be abandoned, or only changing hands."""
    locks: dict[int | None, list[int]] = defaultdict(list)
    for at, wait in graph.waits.items():
        if wait.kind is WaitKind.LOCK and wait.no_owner is NoOwner.UNLISTED and wait.lasted is not False:
            locks[wait.address].append(at)
    for waiters in locks.values():
        yield Suspicion(finding_of(graph, FindingKind.ABANDONED_LOCK, step(graph, *waiters), waiters, None), False)


def is_abandoned(wait: Wait) -> bool:
    is_a_lock = wait.kind not in (WaitKind.JOIN, WaitKind.FUTURE) and not wait.kind.is_the_jvms
    return is_a_lock and wait.no_owner is NoOwner.EXITED
