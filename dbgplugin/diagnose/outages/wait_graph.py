"""Who waits for whom. A thread waits for at most one other, so every question here takes time linear in the threads."""

from __future__ import annotations

from collections import Counter
from functools import cached_property

from dbgplugin.model.kinds import CauseKind
from dbgplugin.model.report import Report, Thread


class WaitGraph:
    """Links each thread, by its index in `threads`, to the one it waits for. A carrier is its virtual thread."""

    def __init__(self, report: Report) -> None:
        self.report = report
        self.threads = threads = (*report.threads, *report.unlisted)
        self._by_tid = {thread.tid: at for at, thread in enumerate(threads) if thread.tid is not None}
        self._by_id = {id: at for at, thread in enumerate(threads) for id in (thread.java_id, thread.mounted_id) if id}
        self.waits = {at: thread.wait for at, thread in enumerate(threads) if thread.wait}
        owners = ((at, self.find(wait.owner_tid, wait.owner_id)) for at, wait in self.waits.items())
        self.owners = {at: owner for at, owner in owners if owner is not None}

    def find(self, tid: int | None, java_id: int | None) -> int | None:
        return self._by_id.get(java_id or 0) if tid is None else self._by_tid.get(tid)

    def has_crashed(self, at: int) -> bool:
        """Whether the thread is reporting its crash. Others pile up behind it meanwhile, which is no hang."""
        tid, crashes = self.threads[at].tid, self.report.crashes
        return any(crash.tid == tid and not (crash.cause and crash.cause.kind == CauseKind.KILLED) for crash in crashes)

    @cached_property
    def cycles(self) -> list[list[int]]:
        """The cycles, in each of which a thread waits for the next. The order of the report's threads does not show."""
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
        return thread.acting_name, thread.acting_id or 0, thread.tid or 0


def pool_of(name: str) -> str:
    return name.rstrip("0123456789")


def virtual_id(thread: Thread) -> int | None:
    return thread.java_id if thread.virtual else thread.mounted_id
