"""Who waits for whom. A thread waits for one other or for one pool, so every question takes linear time."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

from dbgplugin.model.kinds import CauseKind
from dbgplugin.model.report import Finding, Place, Pool, Report, Thread, Wait
from dbgplugin.model.waits import WaitKind

_T = TypeVar("_T")


class WaitGraph:
    """Links each thread, by its index in `threads`, to the one it waits for. A carrier is its virtual thread."""

    def __init__(self, report: Report) -> None:
        self.report = report
        self._kept: dict[object, Any] = {}
        self.threads = threads = (*report.threads, *report.unlisted)
        self._by_tid = {thread.tid: at for at, thread in enumerate(threads) if thread.tid is not None}
        self._by_id = {id: at for at, thread in enumerate(threads) for id in (thread.java_id, thread.mounted_id) if id}
        self.waits = {
            at: one.wait for at, one in enumerate(threads) if one.wait and not self._keeps_alive(at, one.wait)
        }
        owners = ((at, self.find(wait.owner_tid, wait.owner_id)) for at, wait in self.waits.items())
        self.owners = {at: owner for at, owner in owners if owner is not None}
        known = range(len(report.pools))
        self.pools = {at: wait.pool for at, wait in self.waits.items() if wait.pool is not None and wait.pool in known}

    def find(self, tid: int | None, java_id: int | None) -> int | None:
        return self._by_id.get(java_id or 0) if tid is None else self._by_tid.get(tid)

    def _keeps_alive(self, at: int, wait: Wait) -> bool:
        """Whether `main` joins its own thread, which is a common way to leave a server running."""
        is_own_end = wait.kind is WaitKind.JOIN and self.find(wait.owner_tid, wait.owner_id) == at
        return is_own_end and any(frame.method == "main" for frame in self.threads[at].frames)

    def named_by(self, record: Finding | Place) -> list[int]:
        by_id = (self.find(None, id) for id in (*record.java_ids, *record.virtual_ids))
        return list(dict.fromkeys(at for at in (*map(self._by_tid.get, record.tids), *by_id) if at is not None))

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
                first = cycle.index(min(cycle, key=self.order))
                cycles.append(cycle[first:] + cycle[:first])
        return sorted(cycles, key=lambda cycle: [self.order(at) for at in cycle])

    @cached_property
    def in_cycles(self) -> set[int]:
        return {at for cycle in self.cycles for at in cycle}

    def end_of(self, at: int) -> int:
        """Follows the owners to a thread that has none, or that is in a cycle."""
        return self._ends.get(at, at)

    @cached_property
    def _ends(self) -> dict[int, int]:
        return self.ends({at: owner for at, owner in self.owners.items() if at not in self.in_cycles})

    def workers(self, pool: Pool) -> list[int]:
        """Finds all of a pool's workers; or none, if the report lacks some."""
        named = (*map(self._by_tid.get, pool.workers), *map(self._by_id.get, pool.worker_ids))
        found = [at for at in dict.fromkeys(named) if at is not None]
        return found if len(found) == pool.size else []

    def once(self, work_out: Callable[[WaitGraph], _T]) -> _T:
        """Gives what a function makes of this graph, for several rules to share."""
        if work_out not in self._kept:
            self._kept[work_out] = work_out(self)
        kept: _T = self._kept[work_out]
        return kept

    def ends(self, edges: dict[int, int]) -> dict[int, int]:
        """Maps each thread with one of these edges to the first on its chain that has none. They must hold no cycle."""
        ends: dict[int, int] = {}
        for at in edges:
            path = []
            while at in edges and at not in ends:
                path.append(at)
                at = edges[at]
            ends.update(dict.fromkeys(path, ends.get(at, at)))
        return ends

    def order(self, at: int) -> tuple[str, int, int]:
        """Gives a key by which threads sort alike in every report of them."""
        thread = self.threads[at]
        return thread.acting_name, thread.acting_id or 0, thread.tid or 0


def virtual_id(thread: Thread) -> int | None:
    return thread.java_id if thread.virtual else thread.mounted_id
