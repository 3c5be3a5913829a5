"""Works out who waits for whom, from the locks that threads hold and want, and from where they are."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property

from dbgplugin.model.kinds import Relation
from dbgplugin.model.records import replace
from dbgplugin.model.report import Wait
from dbgplugin.model.waits import NoOwner, WaitKind
from dbgplugin.readers.threaddump.dump import Claim, Dump, DumpedThread, Form, LockLine
from dbgplugin.readers.threaddump.states import HOLDING

_LOCKS = "java.util.concurrent.locks."
_SECTION = "the dump's own section on deadlocks names the owner"
_INITIALIZATION = "the initialization of "
_TASKS = {  # where a thread waits for each kind of task, and the frame through which another runs one
    "java.util.concurrent.FutureTask": (r"FutureTask\.awaitDone", "java.util.concurrent.FutureTask.run"),
    "java.util.concurrent.ForkJoinTask": (
        r"ForkJoinTask\.(awaitDone|externalAwaitDone)",
        "java.util.concurrent.ForkJoinTask.doExec",
    ),
}
_CANDIDATES = 20
_OUTERMOST = 12  # frames, within which a worker starts its task


class Waits:
    """The waits of one dump. `calls` has the JDK's frames on top of each thread."""

    def __init__(self, dump: Dump, calls: Mapping[DumpedThread, str], is_whole: bool, lists_owners: bool) -> None:
        self._dump = dump
        self._calls = calls
        self._is_whole = is_whole
        self._lists_owners = lists_owners  # of the locks of java.util.concurrent
        self._by_id = {id: one for one in dump.threads for id in (one.java_id, one.mounted_id) if id}
        self._monitors: dict[int | None, DumpedThread] = {}
        self._synchronizers = {lock.address: one for one in dump.threads for lock in one.synchronizers}
        self.owners: dict[DumpedThread, DumpedThread] = {}
        self.found: dict[DumpedThread, Wait] = {}
        self._find_holders()
        for thread in dump.threads:
            self._find(thread)
        self.unconfirmed = [cycle for cycle in dump.cycles if not self._adopt(cycle)]
        self._find_tasks()

    def _find_holders(self) -> None:
        unsure = []
        for thread in self._dump.threads:
            awaited = _awaited(thread)
            for at, lock in thread.locks:
                if lock.relation is not Relation.LOCKED or (awaited and awaited.address == lock.address):
                    continue
                if thread.state == "BLOCKED" and awaited is None and at == 0:
                    unsure.append((thread, lock))
                else:
                    self._monitors[lock.address] = thread
        # Older JVMs can say "locked" of the monitor that a thread is still entering.
        for thread, lock in unsure:
            if self._monitors.setdefault(lock.address, thread) is not thread and not _awaited(thread):
                thread.locks.remove((0, lock))
                thread.locks.insert(0, (0, lock._replace(relation=Relation.WAITING_TO_LOCK)))
        self._monitors.pop(None, None)

    def _find(self, thread: DumpedThread) -> None:
        lock, calls = _awaited(thread), self._calls[thread]
        if lock is None:
            if thread.state == "RUNNABLE" and thread.condition == "in Object.wait()" and "Object.wait" not in calls:
                self._initializing(thread, None)
        elif lock.relation is Relation.WAITING_TO_INITIALIZE:
            self._initializing(thread, lock.mirror_of)
        elif lock.relation is Relation.PARKING:
            self._parked(thread, lock)
        elif lock.relation is not Relation.WAITING_ON:
            on = f"class {lock.mirror_of}" if lock.mirror_of else lock.class_name
            wait = Wait(WaitKind.MONITOR, on, "the dump shows it at the monitor's entry", lock.address)
            self._add(thread, wait, self._owner(lock, self._monitors), NoOwner.UNLISTED)
        elif "java.lang.Thread.join\n" in calls:
            self._joining(thread, lock)

    def _owner(self, lock: LockLine, holders: Mapping[int | None, DumpedThread]) -> DumpedThread | None:
        return self._by_id.get(lock.owner_id) if lock.owner_id else holders.get(lock.address)

    def _add(self, thread: DumpedThread, wait: Wait, owner: DumpedThread | None, absence: NoOwner) -> None:
        if owner is None:
            self.found[thread] = replace(wait, no_owner=absence)
            return
        name, java_id = owner.acting_name, owner.mounted_id or owner.java_id
        self.found[thread] = replace(wait, owner=name, owner_tid=owner.tid, owner_id=java_id, no_owner=None)
        self.owners[thread] = owner

    def _parked(self, thread: DumpedThread, lock: LockLine) -> None:
        name, owner = lock.class_name, self._owner(lock, self._synchronizers)
        if not (owner or lock.owner_id or name.startswith((_LOCKS + "Reentrant", _LOCKS + "StampedLock"))):
            return
        timed = thread.state != "WAITING"
        wait = Wait(WaitKind.LOCK, name, "the dump shows it parked on the lock", lock.address, timed=timed)
        if owner:
            self._add(thread, wait, owner, NoOwner.UNLISTED)
        elif lock.owner_id and self._has_exited(lock.owner_id):
            self._add(thread, replace(wait, guess=True, exited_owner=lock.owner), None, NoOwner.EXITED)
        elif "StampedLock" in name:
            self._add(thread, wait, None, NoOwner.UNRECORDED)
        elif "ReadWrite" in name and self._lists_owners and not lock.owner_id:
            self._add(thread, replace(wait, guess=True), None, NoOwner.READERS)
        else:
            self._add(thread, wait, None, NoOwner.UNLISTED if self._lists_owners else NoOwner.NOT_SHOWN)

    def _has_exited(self, java_id: int) -> bool:
        """Whether a thread that the dump lacks is gone, rather than virtual or past a cut."""
        is_listed_if_virtual = self._dump.form is Form.FILE or not self._dump.has_virtual
        is_past = not self._dump.has_end and java_id > self._last_id
        return self._is_whole and is_listed_if_virtual and not is_past

    @cached_property
    def _last_id(self) -> int:
        return self._dump.threads[-1].java_id or 0

    def _initializing(self, thread: DumpedThread, name: str | None) -> None:
        """Records a wait for a class's initialiser.

        Older JVMs do not name the class. But if only one other thread is in an initialiser, it is that one's.
        """
        others = [one for one in self._initializers.get(name, [])[:_CANDIDATES] if one is not thread]
        stuck = [one for one in others if one.condition != "runnable"]  # one that runs will soon be done
        owner = (stuck or others)[0] if len(stuck or others) == 1 and (name or self._is_whole) else None
        if owner and name is None:
            name = " or ".join(frame.class_name or "" for frame in owner.frames if frame.method == "<clinit>")
        evidence = "the dump shows who is in the class's initialiser"
        wait = Wait(WaitKind.CLASS_INIT, name or "a class", evidence, guess=bool(owner and others[1:]))
        self._add(thread, wait, owner, NoOwner.NOT_SHOWN)

    @cached_property
    def _initializers(self) -> Mapping[str | None, list[DumpedThread]]:
        """The threads in each class's initialiser, and under None those in any."""
        threads = defaultdict(list)
        for thread in self._dump.threads:
            if names := {frame.class_name for frame in thread.frames if frame.method == "<clinit>"}:
                for name in (*names, None):
                    threads[name].append(thread)
        return threads

    def _joining(self, thread: DumpedThread, lock: LockLine) -> None:
        """Records a wait for another thread to end.

        A dump names the class of a joined thread, and no more. That is enough if it is the only one of its class.
        """
        timed = thread.state == "TIMED_WAITING"
        wait = Wait(WaitKind.JOIN, lock.class_name, "only that thread is of the class", lock.address, timed=timed)
        alike = self._by_start.get(f"{lock.class_name}.run", []) if self._is_whole else []
        if len(alike) == 1 and lock.class_name != "java.lang.Thread":
            self._add(thread, wait, alike[0], NoOwner.NOT_SHOWN)
        elif "ApplicationShutdownHooks.runHooks" in self._calls[thread]:
            wait = replace(wait, evidence="hooks are the last threads to be started", guess=True)
            self._add(thread, wait, self._youngest(thread), NoOwner.NOT_SHOWN)

    @cached_property
    def _by_start(self) -> Mapping[str, list[DumpedThread]]:
        threads = defaultdict(list)
        for thread in self._dump.threads:
            if thread.frames and not thread.lacks:
                threads[thread.frames[-1].name].append(thread)
        return threads

    def _youngest(self, exiting: DumpedThread) -> DumpedThread | None:
        """Finds the thread that was started last, other than a pool's. Older JVMs list that one first."""
        threads = self._dump.threads
        if not self._is_whole or self._dump.form is Form.FILE:
            return None
        oldest = next((at for at, one in enumerate(threads) if one.name == "Reference Handler"), 0)
        is_newest_first = any(one.name == "Finalizer" for one in threads[:oldest])
        for thread in threads if is_newest_first else reversed(threads):
            if thread.frames and not any(frame.method == "runWorker" for frame in thread.frames[-_OUTERMOST:]):
                return None if thread is exiting else thread
        return None

    def _find_tasks(self) -> None:
        """Finds a thread that waits for a task, while every thread that runs one of that kind waits for it."""
        for name, (awaiting, running) in _TASKS.items() if self._is_whole and self.owners else ():
            waiters = {one for one in set(self.owners.values()) if re.search(awaiting, self._calls[one])}
            runners = self._with_outer_frame(running) if waiters else []
            for waiter in waiters - self.found.keys():
                others = (one for one in runners if one is not waiter)
                if (first := next(others, None)) and all(self.owners.get(one) is waiter for one in (first, *others)):
                    # Whoever waits for a fork-join task would run it, if it were only queued.
                    guess, timed = name.endswith("FutureTask"), waiter.state == "TIMED_WAITING"
                    evidence = "every thread that runs such a task waits for this one"
                    wait = Wait(WaitKind.FUTURE, name, evidence, timed=timed, guess=guess)
                    self._add(waiter, wait, first, NoOwner.NOT_SHOWN)

    def _with_outer_frame(self, name: str) -> list[DumpedThread]:
        return [one for one in self._dump.threads if any(frame.name == name for frame in one.frames[-_OUTERMOST:])]

    def _adopt(self, cycle: list[Claim]) -> bool:
        """Takes from the dump's own section the owners that the stacks lack. Says whether it could place them all."""
        claims = [claim for claim in cycle if claim.owner is not None]
        waiters = list(map(self._claimant, claims))
        named = {claim.waiter: waiter for claim, waiter in zip(claims, waiters)}
        for at, (claim, waiter) in enumerate(zip(claims, waiters)):
            following = (at + 1) % len(claims)
            owner = waiters[following] if claims[following].waiter == claim.owner else named.get(claim.owner or "")
            if waiter is None or waiter in self.owners or owner is None or (owner is waiter and claims[1:]):
                continue
            wait = self.found.get(waiter) or replace(
                _claimed(claim), timed=waiter.state == "TIMED_WAITING" or bool(waiter.gaps)
            )
            self._add(waiter, replace(wait, evidence=_SECTION, guess=False), owner, NoOwner.NOT_SHOWN)
            for other in self._queues.get(wait.address, ()) if wait.address else ():
                if other not in self.owners:
                    self._add(other, replace(self.found[other], evidence=_SECTION), owner, NoOwner.NOT_SHOWN)
            self._queues.pop(wait.address, None)
        return all(waiter in self.owners for waiter in waiters)

    def _claimant(self, claim: Claim) -> DumpedThread | None:
        """Finds the thread that an entry is about. Several may have its name, but they seldom want the same lock."""
        thread = self._by_name.get((claim.waiter, claim.address)) or self._by_name.get((claim.waiter, None))
        wait = self.found.get(thread) if thread else None
        return None if wait and wait.address and claim.address not in (None, wait.address) else thread

    @cached_property
    def _by_name(self) -> Mapping[tuple[str, int | None], DumpedThread | None]:
        """Each thread by its name and what it wants, and by its name alone if no other has that."""
        threads: dict[tuple[str, int | None], DumpedThread | None] = {}
        for thread in self._dump.threads:
            name, wait = thread.acting_name, self.found.get(thread)
            threads[name, None] = None if (name, None) in threads else thread
            if wait and wait.address:
                threads[name, wait.address] = thread
        return threads

    @cached_property
    def _queues(self) -> dict[int | None, list[DumpedThread]]:
        queues = defaultdict(list)
        for thread, wait in self.found.items():
            queues[wait.address].append(thread)
        return queues


def _awaited(thread: DumpedThread) -> LockLine | None:
    return next((lock for _, lock in thread.locks[:1] if lock.relation not in HOLDING), None)


def _claimed(claim: Claim) -> Wait:
    """Makes a wait of an entry alone. Our own dumps have those that the JVM does not see, such as native ones."""
    if claim.wanted.startswith(_INITIALIZATION):
        return Wait(WaitKind.CLASS_INIT, claim.wanted.removeprefix(_INITIALIZATION), _SECTION)
    if claim.wanted == "another thread to end":
        return Wait(WaitKind.JOIN, "java.lang.Thread", _SECTION)
    return Wait(WaitKind.OTHER, claim.wanted.removesuffix(", held by another thread") or "a lock", _SECTION)
