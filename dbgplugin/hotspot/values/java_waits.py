"""What Java threads wait for, as edges between them. Threads go by their java.lang.Thread."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Union

from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.threads.java_threads import VIRTUAL_THREAD, JavaThread
from dbgplugin.hotspot.threads.virtual_threads import VirtualThread, unmounted
from dbgplugin.hotspot.values.monitors import WAITS, Monitors, identity
from dbgplugin.model.errors import attempt
from dbgplugin.model.frames import StackFrame
from dbgplugin.model.kinds import Relation
from dbgplugin.model.owners import is_jdk_class
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.report import Wait
from dbgplugin.model.waits import NoOwner, WaitKind

TOP_FRAMES = 32  # a wait shows within these
AnyThread = Union[JavaThread, VirtualThread]

_LOCKS = "java.util.concurrent.locks."
_LATCH = "java.util.concurrent.CountDownLatch$Sync"


class JavaWait(NamedTuple):
    wait: Wait
    owner: int = 0


class JavaWaits:
    """Finds what Java threads wait for, for one report. Up to `limit` unmounted virtual threads are looked at."""

    def __init__(self, jvm: Jvm, monitors: Monitors, limit: int) -> None:
        self._jvm = jvm
        self._objects = jvm.objects
        self._monitors = monitors
        self._limit = limit
        self._locks: dict[tuple[int, bool, bool], JavaWait | None] = {}
        self.has_all_virtual = True

    @cached_property
    def unmounted(self) -> list[VirtualThread]:
        platform = self._jvm.threads
        any_thread = next(filter(None, (thread.thread_object for thread in attempt(platform.all) or ())), 0)
        if not platform.may_have_run_virtual(any_thread):
            return []
        threads, problems = attempt(lambda: unmounted(self._jvm, self._limit)) or ([], ["unreadable"])
        self.has_all_virtual = not problems
        return threads

    def may_wait(self, thread: AnyThread) -> bool:
        """Whether a thread may wait for another. Most idle ones don't, and then need not be walked."""
        found = self._monitors.wait_of(thread)
        if found is None or found.relation != Relation.PARKING:
            return found is not None
        return bool(attempt(lambda: self._is_lock(found.oop) or self._joined(found.oop)))

    def of(self, thread: AnyThread, frames: Sequence[StackFrame]) -> JavaWait | None:
        if self._monitors.wait_of(thread) is None:
            return None
        return self._jvm.threads.or_lose(WAITS, lambda: self._of(thread, frames[:TOP_FRAMES]))

    def _of(self, thread: AnyThread, frames: Sequence[StackFrame]) -> JavaWait | None:
        found = self._monitors.wait_of(thread)
        assert found
        timed = thread.state == "TIMED_WAITING"
        if found.relation == Relation.PARKING:
            return self._parked(thread, found.oop, frames, timed)
        if found.relation == Relation.WAITING_ON:
            return self._joining(found.oop, timed) if _has(frames, "java.lang.Thread", "join") else None
        if found.relation == Relation.WAITING_TO_INITIALIZE:
            return self._initializing(found.oop, found.owner, frames)
        return self._blocked(thread, found.oop, found.monitor, found.owner)

    def _blocked(self, thread: AnyThread, oop: int, monitor: int, owner: int) -> JavaWait | None:
        objects, structs = self._objects, self._jvm.structs
        name = objects.class_name(oop)
        on = f"class {objects.mirrored_name(oop)}" if name == "java.lang.Class" else name
        running = self._monitors.running.get(owner)
        # Object.wait shows its monitor before it lets go of it.
        is_leaving = running is not None and structs.field(vm.THREAD_WAITING_MONITOR)(running.address) == monitor
        if owner and not is_leaving:
            return JavaWait(Wait(WaitKind.MONITOR, on, "the JVM's monitor records its owner", oop), owner)
        absence = NoOwner.FREE if is_leaving or self._monitors.is_free(monitor) else NoOwner.UNKNOWN_THREAD
        if absence != NoOwner.FREE and self._monitors.owner(monitor, oop) == identity(thread):
            return None
        return JavaWait(Wait(WaitKind.MONITOR, on, "it is at the monitor's entry", oop, no_owner=absence))

    def _joining(self, joined: int, timed: bool) -> JavaWait | None:
        objects = self._objects
        if not objects.is_instance(joined, "java.lang.Thread") or not objects.get(joined, "eetop"):
            return None
        evidence = "it is in Thread.join, and that thread is alive"
        return JavaWait(Wait(WaitKind.JOIN, objects.class_name(joined), evidence, joined, timed=timed), joined)

    def _initializing(self, mirror: int, owner: int, frames: Sequence[StackFrame]) -> JavaWait | None:
        """Finds a wait for a class that another thread initialises.

        A thread keeps classes that it has done with too, so its frames must agree where they have names.
        """
        names = [frame.site.symbol for frame in frames if frame.site.module == self._jvm.library.name]
        is_named = any(name and name.startswith("InstanceKlass::") for name in names)
        if names and all(names) and not is_named:
            return None
        name = self._objects.mirrored_name(mirror) or ""
        return JavaWait(Wait(WaitKind.CLASS_INIT, name, "the class records who initialises it", mirror), owner)

    def _parked(self, thread: AnyThread, blocker: int, frames: Sequence[StackFrame], timed: bool) -> JavaWait | None:
        # A carrier may park on a lock of its own while it sets the timer for a virtual thread's wait.
        timed = timed or _has(frames, _LOCKS + "LockSupport", "parkNanos")
        if self._objects.class_name(blocker) == _LATCH:
            if not _has(frames, VIRTUAL_THREAD, "joinNanos"):
                return None
            joined = self._joined(blocker)
            absence = None if joined else NoOwner.UNKNOWN_THREAD
            evidence = "it waits for the latch that ends with that thread"
            return JavaWait(
                Wait(WaitKind.JOIN, VIRTUAL_THREAD, evidence, joined or None, no_owner=absence, timed=timed), joined
            )
        key = blocker, _has(frames, _LOCKS + "ReentrantReadWriteLock$WriteLock"), timed
        if key not in self._locks:
            self._locks[key] = self._lock(*key) if self._is_lock(blocker) else None
        found = self._locks[key]
        if found and found.wait.queued and found.owner == identity(thread):
            return JavaWait(Wait(WaitKind.LOCK, found.wait.on, "it is first in line", blocker, no_owner=NoOwner.FREE))
        return found

    def _is_lock(self, blocker: int) -> bool:
        """Whether a blocker is a lock, rather than a queue, a latch or a condition, at which idle threads wait."""
        name = self._objects.class_name(blocker)
        is_standard = name.startswith((_LOCKS + "Reentrant", _LOCKS + "StampedLock"))
        return is_standard or bool(self._objects.get_optional(blocker, "exclusiveOwnerThread"))

    def _lock(self, lock: int, wants_to_write: bool, timed: bool) -> JavaWait:
        objects = self._objects
        name = objects.class_name(lock)

        def found(evidence: str, owner: int, absence: NoOwner | None = None, queued: bool = False) -> JavaWait:
            absence = None if owner else absence
            wait = Wait(
                WaitKind.LOCK, name, evidence, lock, no_owner=absence, timed=timed, queued=queued and bool(owner)
            )
            return JavaWait(wait, owner)

        if objects.field(lock, "exclusiveOwnerThread") is None:
            return found("it is parked on the lock", 0, NoOwner.UNRECORDED)
        owner, is_held = objects.get(lock, "exclusiveOwnerThread"), objects.get_optional(lock, "state") != 0
        if owner and is_held:
            return found("it is parked on the lock, which records its owner", owner)
        is_read = is_held and objects.field(lock, "firstReader") is not None
        if is_read and wants_to_write:
            return found(
                "it is parked on the lock, which records its first reader",
                objects.get(lock, "firstReader"),
                NoOwner.READERS,
            )
        head = objects.get_optional(lock, "head")
        node = head and objects.get(head, "next")
        first = node and (objects.get_optional(node, "waiter") or objects.get_optional(node, "thread"))
        return found("it is parked in the lock's queue", first or 0, NoOwner.READERS if is_read else NoOwner.FREE, True)

    def _joined(self, blocker: int) -> int:
        return self._by_latch.get(blocker, 0) if self._objects.class_name(blocker) == _LATCH else 0

    @cached_property
    def _by_latch(self) -> dict[int, int]:
        mounted = [thread.mounted.oop for thread in self._jvm.threads.all() if thread.mounted]
        latches = {oop: self._objects.get(oop, "termination") for oop in (*mounted, *(t.oop for t in self.unmounted))}
        return {self._objects.get(latch, "sync"): oop for oop, latch in latches.items() if latch}


def _has(frames: Sequence[StackFrame], class_name: str, method: str | None = None) -> bool:
    """Whether a method is among the JDK's frames on top of a stack."""
    for frame in frames:
        site = frame.site
        if site.class_name == class_name and method in (None, site.method):
            return True
        if site.class_name and not is_jdk_class(site.class_name):
            return False
    return False
