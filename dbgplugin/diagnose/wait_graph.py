"""Who waits for whom. A thread waits for at most one other, so every question here takes time linear in the threads."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

from dbgplugin.model.report import Report, Thread, Wait
from dbgplugin.model.waits import WaitKind

_KINDS_OF_RELATIONS = {
    "waiting-to-lock": WaitKind.MONITOR,
    "waiting-to-relock": WaitKind.MONITOR,
    "waiting-to-initialize": WaitKind.CLASS_INIT,
    "parking": WaitKind.LOCK,
}


class WaitGraph:
    """Threads go by their index in `threads`. A mounted virtual thread and its carrier are one."""

    def __init__(self, report: Report) -> None:
        self.report = report
        self.threads = threads = (*report.threads, *report.unlisted)
        self._by_tid = {thread.tid: at for at, thread in enumerate(threads) if thread.tid is not None}
        self._by_id = {id: at for at, thread in enumerate(threads) for id in (thread.java_id, thread.mounted_id) if id}
        if report.source is None:
            self.waits = dict(_waits_in_locks(threads))
        else:
            self.waits = {at: thread.wait for at, thread in enumerate(threads) if thread.wait}
        owners = ((at, self.find(wait.owner_tid, wait.owner_id)) for at, wait in self.waits.items())
        self.owners = {at: owner for at, owner in owners if owner is not None}

    def find(self, tid: int | None, java_id: int | None) -> int | None:
        return self._by_id.get(java_id or 0) if tid is None else self._by_tid.get(tid)

    @cached_property
    def cycles(self) -> list[list[int]]:
        """In each, a thread waits for the next. Neither order depends on the order in which threads are listed."""
        cycles, reached_from = [], dict[int, int]()
        for start in self.owners:
            path, at = [], start
            while at in self.owners and at not in reached_from:
                reached_from[at] = start
                path.append(at)
                at = self.owners[at]
            if path and reached_from.get(at) == start:
                cycle = path[path.index(at) :]
                first = cycle.index(min(cycle, key=self._order))
                cycles.append(cycle[first:] + cycle[:first])
        return sorted(cycles, key=lambda cycle: [self._order(at) for at in cycle])

    @cached_property
    def pool_sizes(self) -> Counter[str]:
        return Counter(pool_of(thread.name) for thread in self.threads if thread.tid is not None)

    def ends(self, edges: dict[int, int]) -> dict[int, int]:
        """For each thread with one of these edges, the first on its chain that has none. They must hold no cycle."""
        ends: dict[int, int] = {}
        for at in edges:
            path = []
            while at in edges and at not in ends:
                path.append(at)
                at = edges[at]
            ends.update(dict.fromkeys(path, ends.get(at, at)))
        return ends

    def _order(self, at: int) -> tuple[str, int, int]:
        thread = self.threads[at]
        return name_of(thread), id_of(thread) or 0, thread.tid or 0


def name_of(thread: Thread) -> str:
    """Of the thread on whose behalf it runs."""
    return thread.name if thread.mounted is None else thread.mounted


def pool_of(name: str) -> str:
    return name.rstrip("0123456789")


def id_of(thread: Thread) -> int | None:
    return thread.mounted_id or thread.java_id


def virtual_id(thread: Thread) -> int | None:
    return thread.java_id if thread.virtual else thread.mounted_id


def _waits_in_locks(threads: Sequence[Thread]) -> Iterator[tuple[int, Wait]]:
    """An earlier release's report has only Java's locks, and names their owners. A shared name is no evidence."""
    counts = Counter(map(name_of, threads))
    named = {name_of(thread): thread for thread in threads if counts[name_of(thread)] == 1}
    locks = [(at, lock) for at, thread in enumerate(threads) for frame in thread.frames for lock in frame.locks]
    holders = {(lock.address, name_of(threads[at])): threads[at] for at, lock in locks if lock.relation == "locked"}
    for at, lock in locks:
        if lock.owner is not None and lock.relation in _KINDS_OF_RELATIONS:
            owner = named.get(lock.owner) or holders.get((lock.address, lock.owner))
            if owner:
                kind, evidence = _KINDS_OF_RELATIONS[lock.relation], "the report lists the lock and its owner"
                on = lock.mirror_of if kind == WaitKind.CLASS_INIT and lock.mirror_of else lock.class_name
                timed = threads[at].state == "TIMED_WAITING"
                yield (
                    at,
                    Wait(kind, on, evidence, lock.address, None, lock.owner, owner.tid, owner.java_id, None, timed),
                )
