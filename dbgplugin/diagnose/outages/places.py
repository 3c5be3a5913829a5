"""Says where the application's threads are, those in the middle of work first. This is description, and no finding."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

from dbgplugin.diagnose.outages.activity import doing, is_in
from dbgplugin.diagnose.outages.blocking import is_idle_wait
from dbgplugin.diagnose.outages.situations import Situations, awaits_signal
from dbgplugin.diagnose.outages.wait_graph import WaitGraph
from dbgplugin.diagnose.outages.wording import counted, ids_of, link
from dbgplugin.model.blocking_calls import Call
from dbgplugin.model.kinds import Source
from dbgplugin.model.owners import is_application_java, is_java_library
from dbgplugin.model.report import Place, Report, Thread
from dbgplugin.model.waits import ASLEEP, FindingKind, NoOwner, PlaceKind, PoolKind, WaitKind

_RANKS = {PlaceKind.BLOCKED: 0, PlaceKind.WAITING: 0, PlaceKind.RUNNING: 1, PlaceKind.IDLE: 2}
_VERBS = {PlaceKind.BLOCKED: ("is blocked in", "are blocked in"), PlaceKind.RUNNING: ("runs in", "run in")}
_WAITS_COMPARED = 200
_A_CROWD, _CROWDS_TRIED = 3, 4
_STUCK = FindingKind.DEADLOCK, FindingKind.SATURATED_POOL, FindingKind.PINNED
_WITH_BACKLOG = PoolKind.EXECUTOR, PoolKind.FORK_JOIN, PoolKind.JETTY


def places(report: Report) -> tuple[Place, ...]:
    graph = WaitGraph(report)
    situations = list(map(Situations().of, graph.threads))
    kinds = [situation.kind for situation, _ in situations]
    # Whoever keeps work waiting is in the middle of it too, and so is a thread that joins one at work.
    for waiter, owner in graph.owners.items():
        if graph.waits[waiter].kind in (WaitKind.MONITOR, WaitKind.LOCK) and is_idle_wait(graph, waiter):
            kinds[waiter] = kinds[owner] = PlaceKind.IDLE
        elif situations[waiter][0].kind.is_mid_work and kinds[owner] is PlaceKind.IDLE:
            kinds[owner] = PlaceKind.WAITING
        elif situations[owner][0].kind.is_mid_work and graph.waits[waiter].kind is WaitKind.JOIN:
            kinds[waiter] = PlaceKind.WAITING if kinds[waiter] is PlaceKind.IDLE else kinds[waiter]
    for at in _known_to_have_work(graph):
        if kinds[at] is PlaceKind.IDLE:
            kinds[at] = PlaceKind.WAITING
    members: dict[tuple[PlaceKind, str], list[int]] = defaultdict(list)
    for at, (kind, (_, text)) in enumerate(zip(kinds, situations)):
        if kind is not PlaceKind.JVM:
            members[kind, text].append(at)

    def rank(key: tuple[PlaceKind, str]) -> tuple[int, int, bool, str]:
        looks_idle = situations[members[key][0]][0].kind is PlaceKind.IDLE  # and so tells less than who waits for it
        return _RANKS[key[0]], -len(members[key]), looks_idle, key[1]

    return tuple(_place(graph, *key, members[key]) for key in sorted(members, key=rank))


def _known_to_have_work(graph: WaitGraph) -> Iterator[int]:
    """Yields threads that are not idle, whatever their stacks look like: stuck ones, and a full pool's with a task."""
    for finding in graph.report.findings:
        if finding.kind in _STUCK:
            yield from graph.named_by(finding)
    for pool in graph.report.pools:
        if pool.kind in _WITH_BACKLOG and pool.queued and pool.busy >= pool.size:
            yield from (at for at in graph.workers(pool) if not is_in(graph.threads[at], Call.NEXT_TASK))


def idle_crowd(report: Report) -> Place | None:
    """Finds where a crowd waits in the program's own code. Workers do that, and so do requests at a home-made pool."""
    crowds = (place for place in report.places if place.kind is PlaceKind.IDLE and place.count >= _A_CROWD)
    for place in islice(crowds, _CROWDS_TRIED):
        thread = next(iter(report.threads_at(place)), None)
        caller = thread and next(filter(is_application_java, thread.frames), None)
        if thread and caller and thread.state in ASLEEP and not is_java_library(caller):
            return place
    return None


def main_awaiting_signal(report: Report) -> Iterator[tuple[Thread, Place]]:
    """Finds where main waits for a signal. A server's does so for good, and so does one whose signal was lost."""
    main = next((thread for thread in report.threads if thread.name == "main"), None)
    if main and awaits_signal(main):
        idle = (place for place in report.places if place.kind is PlaceKind.IDLE)
        yield from ((main, place) for place in idle if main.tid in place.tids or main.java_id in place.java_ids)


def sentence(place: Place, readings: str = "in both readings") -> str:
    text = f"{counted(place.count, *_VERBS.get(place.kind, ('waits in', 'wait in')))} {place.text}"
    return text + (f", {readings}" if place.lasted else "") + (f": {place.detail}" if place.detail else "")


def _place(graph: WaitGraph, kind: PlaceKind, text: str, members: Sequence[int]) -> Place:
    threads = [graph.threads[at] for at in members]
    tids, virtual_ids, java_ids = (tuple(sorted(ids)) for ids in ids_of(threads))
    return Place(
        count=len(threads),
        tids=tids,
        text=text,
        kind=kind,
        virtual_ids=virtual_ids,
        java_ids=java_ids,
        detail=_detail(graph, members) if kind.is_mid_work else None,
        lasted=None if graph.report.interval is None else all(thread.stayed for thread in threads),
    )


def _detail(graph: WaitGraph, members: Sequence[int]) -> str | None:
    """Describes what most of these threads wait for."""
    details = Counter(_awaited(graph, at) for at in members[:_WAITS_COMPARED])
    known = [(words, count) for words, count in details.items() if words]
    if not known:
        return None
    words, _ = min(known, key=lambda pair: (-pair[1], pair[0]))
    return words if len(known) == 1 else f"{words}, among others"


def _awaited(graph: WaitGraph, at: int) -> str | None:
    wait = graph.waits.get(at)
    if wait and wait.no_owner != NoOwner.FREE and wait.kind is not WaitKind.JVM_LOCK:
        return f"waiting for {link(graph, at)}"
    thread = graph.threads[at]
    if thread.state is None and graph.report.source is Source.THREAD_DUMP:
        return "running or blocked, which this dump does not show"
    return doing(thread) if thread.blocker or thread.channel else None
