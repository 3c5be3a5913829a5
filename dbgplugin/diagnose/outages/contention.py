"""Finds threads that queue behind one thread or one lock."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from dbgplugin.diagnose.outages.deadlocks import deadlocked
from dbgplugin.diagnose.outages.wait_graph import WaitGraph, pool_of
from dbgplugin.diagnose.outages.wording import LINKS_SPELLED, at_least, finding_of, link, state
from dbgplugin.model.report import Finding
from dbgplugin.model.waits import Examined, FindingKind, NoOwner

MANY = 3  # threads behind one owner


def contention(graph: WaitGraph) -> Iterator[Finding]:
    """Finds queues. A chain ends at a wait that is the JVM's own or has not lasted, and where it meets a cycle."""
    in_cycles = {at for cycle in graph.cycles for at in cycle}
    lasting = ((at, wait) for at, wait in graph.waits.items() if wait.lasted is not False)
    queued = {at: wait for at, wait in lasting if not wait.kind.is_the_jvms}
    edges = {at: graph.owners[at] for at in queued if at in graph.owners and at not in in_cycles}
    ends = graph.ends(edges)
    # What threads queue behind: a thread, or the address of a lock that has no known owner.
    queues: dict[tuple[int | None, int | None], list[int]] = defaultdict(list)
    for at in queued:
        end = ends.get(at, at)
        last = queued.get(end)
        if at in in_cycles:
            continue
        if last is None or end in graph.owners or last.address is None:
            queues[end, None] += [] if end == at else [at]
        elif last.no_owner != NoOwner.FREE:
            queues[None, last.address].append(at)
    stuck = {at for cycle in deadlocked(graph) for at in cycle}
    for (culprit, _), waiters in sorted(queues.items(), key=lambda queue: -len(queue[1])):
        is_starved = _pin_every_carrier(graph, waiters, culprit)
        if (len(waiters) >= MANY or is_starved) and (culprit is None or not graph.has_crashed(culprit)):
            text = _queue_text(graph, waiters, stuck)
            text += ". Those that wait for it have pinned every carrier" if is_starved else ""
            yield finding_of(graph, FindingKind.CONTENTION, text, waiters, culprit)


def _pin_every_carrier(graph: WaitGraph, waiters: list[int], end: int | None) -> bool:
    """Whether the virtual thread that they wait for could run, if only one of them gave its carrier up."""
    threads = graph.threads
    if end is None or not threads[end].virtual or threads[end].state != "RUNNABLE":
        return False
    pinned = [threads[at].name for at in waiters if threads[at].mounted is not None]
    return bool(pinned) and len(pinned) == graph.pool_sizes[pool_of(pinned[0])]


def chain(graph: WaitGraph, waiters: Sequence[int]) -> list[int]:
    """Follows the owners from a waiter for the most wanted thing, up to the first that is no waiter."""
    wanted = Counter(_wanted(graph, at) for at in waiters).most_common(1)[0][0]
    path, left = [next(at for at in waiters if _wanted(graph, at) == wanted)], set(waiters)
    while path[-1] in left and path[-1] in graph.owners:
        left.remove(path[-1])
        path.append(graph.owners[path[-1]])
    return path


def _wanted(graph: WaitGraph, at: int) -> tuple[int | None, int | None]:
    return graph.waits[at].address, graph.owners.get(at)


def _queue_text(graph: WaitGraph, waiters: list[int], stuck: set[int]) -> str:
    path = chain(graph, waiters)
    last = path[-1]
    direct = sum(_wanted(graph, at) == _wanted(graph, path[0]) for at in waiters)
    interval = graph.report.interval
    is_part = graph.report.examined and Examined.ALL_THREADS not in graph.report.examined
    text = f"{'At least ' if is_part else ''}{len(waiters):,} threads " + (
        "wait" if interval is None else f"have waited {at_least(interval)}"
    )
    text += "" if direct == len(waiters) else f" in one chain, {direct:,} of them"
    links = [link(graph, at) for at in path[:-1]] or [link(graph, last)]
    if len(links) > LINKS_SPELLED:
        links[LINKS_SPELLED - 1 : -1] = [f"{len(links) - LINKS_SPELLED:,} more in turn, the last of"]
    text += f" for {', which waits for '.join(links)}"
    if len(path) > 1:
        text += f", which {'is deadlocked' if last in stuck else state(graph, last)}"
    if interval is None and last not in graph.waits and graph.threads[last].vm_state in ("in_Java", "in_vm"):
        text += ". It is running, so this may soon pass"
    return text
