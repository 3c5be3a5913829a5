"""Finds threads that queue behind one thread or one lock."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from dbgplugin.diagnose.outages.abandoned import is_abandoned
from dbgplugin.diagnose.outages.activity import where
from dbgplugin.diagnose.outages.blocking import is_idle_wait
from dbgplugin.diagnose.outages.deadlocks import all_deadlocked
from dbgplugin.diagnose.outages.wait_graph import WaitGraph
from dbgplugin.diagnose.outages.wording import LINKS_SPELLED, at_least, finding_of, in_readings, link, state
from dbgplugin.model.report import Finding
from dbgplugin.model.waits import EXECUTING, Examined, FindingKind, NoOwner

MANY = 3  # threads behind one owner
LONG = 8  # threads that are in one queue at both readings, whoever is at its head


def contention(graph: WaitGraph) -> Iterator[Finding]:
    """Finds queues. A chain ends at a wait that is the JVM's own or has not lasted, and where it meets a cycle."""
    stuck = graph.once(all_deadlocked)
    queued = {at: graph.waits[at] for at in _lasting(graph) if at not in stuck and at not in graph.in_cycles}
    ends = graph.ends({at: graph.owners[at] for at in queued if at in graph.owners})
    # What threads queue behind: a thread, or the address of a lock that has no known owner.
    queues: dict[tuple[int | None, int | None], list[int]] = defaultdict(list)
    for at in queued:
        end = ends.get(at, at)
        last = queued.get(end)
        if last and is_abandoned(last):
            continue
        if last is None or last.address is None or end in graph.pools:
            queues[end, None] += [] if end == at else [at]
        elif last.no_owner != NoOwner.FREE or last.again:
            queues[None, last.address].append(at)
    for (culprit, _), waiters in sorted(queues.items(), key=lambda queue: -len(queue[1])):
        is_free = culprit is None and all(graph.waits[at].no_owner == NoOwner.FREE for at in waiters)
        if len(waiters) >= (LONG if is_free else MANY) and (culprit is None or not graph.has_crashed(culprit)):
            yield finding_of(graph, FindingKind.CONTENTION, _queue_text(graph, waiters, stuck), waiters, culprit)


def _lasting(graph: WaitGraph) -> Iterator[int]:
    """Yields the threads whose waits have lasted, or that are in a long queue whose head has changed."""
    waits = {at: wait for at, wait in graph.waits.items() if not wait.kind.is_the_jvms}
    returned = Counter(wait.address for wait in waits.values() if wait.again and wait.address is not None)
    for at, wait in waits.items():
        if (wait.lasted is not False or returned[wait.address or 0] >= LONG) and not is_idle_wait(graph, at):
            yield at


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
    waits = [graph.waits[at] for at in waiters]
    is_moving = any(wait.lasted is False or (wait.again and wait.no_owner == NoOwner.FREE) for wait in waits)
    is_part = graph.report.examined and Examined.ALL_THREADS not in graph.report.examined
    text = f"{'At least ' if is_part else ''}{len(waiters):,} threads " + (
        "wait" if interval is None or is_moving else f"have waited {at_least(interval)}"
    )
    text += where(graph.threads[path[0]]) if is_moving else ""
    text += "" if direct == len(waiters) else f" in one chain, {direct:,} of them"
    links = [link(graph, at) for at in path[:-1]] or [link(graph, last)]
    if len(links) > LINKS_SPELLED:
        links[LINKS_SPELLED - 1 : -1] = [f"{len(links) - LINKS_SPELLED:,} more in turn, the last of"]
    text += f" for {', which waits for '.join(links)}"
    if len(path) > 1:
        text += f", which {'is deadlocked' if last in stuck else state(graph, last)}"
    if is_moving:
        return f"{text}. The lock changes hands, but had a long queue {in_readings(graph.report)}"
    if interval is None and last not in graph.waits and graph.threads[last].vm_state in EXECUTING:
        text += ". It is running, so this may soon pass"
    return text
