"""What each thread waits for, who holds it, and the deadlocks that follow. Threads go by their java.lang.Thread."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

from dbgplugin.hotspot.frame_values import chunks_of
from dbgplugin.hotspot.objects import LOCK_BITS
from dbgplugin.hotspot.threads import JavaThread, attempt, thread_name
from dbgplugin.hotspot.virtual_threads import VirtualThread, VirtualThreadReader, unmounted
from dbgplugin.model.errors import TargetError
from dbgplugin.model.memory import PAGE_SIZE

if TYPE_CHECKING:
    from dbgplugin.hotspot.jvm import Jvm

MAX_LOCK_STACK = 256

_FAST_LOCKED, _INFLATED = 0, 2
_ANONYMOUS_OWNER = 1
_MONITOR_IN_WAITER = 4  # ObjectWaiter is not exported: two links and two threads come first
_INIT_LOCK_FIELDS = ("init_lock", "componentType")
_FIRST_OWNER = 3  # smaller values in a monitor's owner field are markers


class Wait(NamedTuple):
    relation: str  # as in a Lock
    oop: int
    monitor: int = 0  # ObjectMonitor*; 0 when there is none
    owner: int = 0
    in_dump: bool = True  # as in a Lock


def identity(thread: JavaThread | VirtualThread) -> int:
    """The java.lang.Thread on whose behalf it takes locks."""
    if isinstance(thread, VirtualThread):
        return thread.oop
    return thread.mounted.oop if thread.mounted else thread.thread_object


class Monitors:
    """Lives for one report."""

    def __init__(self, jvm: Jvm) -> None:
        self._jvm = jvm
        self._structs = jvm.structs
        self._memory = jvm.memory
        self._objects = jvm.objects
        self._virtual_reader = VirtualThreadReader(jvm.objects)
        self._waits: dict[int, Wait | None] = {}

    def wait_of(self, thread: JavaThread | VirtualThread) -> Wait | None:
        key = identity(thread)
        if key not in self._waits:
            try:
                self._waits[key] = self._wait(thread) if key else None
            except TargetError:
                self._waits[key] = None
        return self._waits[key]

    def name(self, thread: int) -> str:
        return attempt(lambda: thread_name(self._objects, thread)) or f"thread at {thread:#x}"

    def deadlocks(self, threads: Iterable[JavaThread | VirtualThread]) -> list[list[str]]:
        """The cycles that these threads are in or wait for. In each, a thread waits for the next."""
        cycles, visited = [], set()
        for thread in threads:
            self.wait_of(thread)
            path: list[int] = []
            current = identity(thread)
            while current and current not in visited:
                visited.add(current)
                path.append(current)
                current = self._blocker_of(current)
            if current in path[:-1]:
                cycles.append([self.name(member) for member in path[path.index(current) :]])
        return cycles

    def is_held_by(self, oop: int, thread: int) -> bool:
        """Whether the object's header shows that this thread has locked it. A biased header does not show it."""
        mark = self._memory.word(oop)
        if mark & LOCK_BITS == _FAST_LOCKED:
            return thread == (self._on_lock_stack(oop) if self._has_lock_stacks else self._stack_owner(mark))
        if mark & LOCK_BITS != _INFLATED or self._objects.flags.is_on("UseObjectMonitorTable"):
            return False
        return thread == self._owner(mark & ~LOCK_BITS, oop)

    def _blocker_of(self, thread: int) -> int:
        """The thread that this one cannot go on without. An owner need not be among the threads that were walked."""
        if thread not in self._waits:
            found = self._running.get(thread) or attempt(lambda: self._virtual_reader.read(thread))
            if found:
                self.wait_of(found)
        wait = self._waits.get(thread)
        return wait.owner if wait else 0

    def _wait(self, thread: JavaThread | VirtualThread) -> Wait | None:
        oop = identity(thread)
        if thread.details.activity == "parking":
            blocker = self._objects.get(oop, "parkBlocker")
            if not blocker:
                return None
            owner = self._objects.get_optional(blocker, "exclusiveOwnerThread") or 0
            # The JVM's dump looks for a pinned virtual thread's blocker on its carrier, and finds none.
            return Wait("parking", blocker, 0, owner, isinstance(thread, VirtualThread) or not thread.mounted)
        if isinstance(thread, VirtualThread):
            waiter = self._objects.get_optional(oop, "objectWaiter") if thread.details.activity else None
            monitor = self._memory.word(waiter + _MONITOR_IN_WAITER * self._memory.word_size) if waiter else 0
            relation = "waiting-to-lock" if thread.state == "BLOCKED" else "waiting-on"
        elif initialization := self._class_awaited(thread):
            return initialization
        else:
            monitor = self._structs.field("JavaThread::_current_waiting_monitor")(thread.address)
            relation = "waiting-to-relock" if thread.state == "BLOCKED" else "waiting-on"
            if not monitor:
                monitor = self._structs.field("JavaThread::_current_pending_monitor")(thread.address)
                relation = "waiting-to-lock"
        locked = self._object_of(monitor) if monitor else 0
        if not self._objects.is_object(locked):
            return None
        owner = 0 if relation == "waiting-on" else attempt(lambda: self._owner(monitor, locked)) or 0
        return Wait(relation, locked, monitor, 0 if owner == oop else owner)

    def _class_awaited(self, thread: JavaThread) -> Wait | None:
        """The class that it waits for another thread to initialise. Java code sees such a thread as runnable."""
        if thread.state != "RUNNABLE" or thread.vm_state != "blocked" or not thread.is_waiting_in_vm:
            return None
        structs, memory, objects = self._structs, self._memory, self._objects
        # Newer JVMs note the class in a field of the thread that is not exported.
        for word in memory.words(thread.address, structs.size_of("JavaThread") // memory.word_size):
            if word >= PAGE_SIZE and not word % memory.word_size and not objects.in_heap(word):
                wait = attempt(partial(self._initialization, word))
                if wait and wait.owner != identity(thread):
                    return wait
        # Older ones show only the monitor, whose object the class's mirror holds.
        monitor = structs.field("JavaThread::_current_waiting_monitor")(thread.address)
        for wait in self._initializations if monitor else ():
            if self._object_of(monitor) in (objects.get_optional(wait.oop, name) for name in _INIT_LOCK_FIELDS):
                return wait._replace(in_dump=False)
        return None

    def _initialization(self, klass: int) -> Wait | None:
        structs, objects = self._structs, self._objects
        state = self._memory.u8(klass + structs.offset("InstanceKlass::_init_state"))
        if state != structs.constant("InstanceKlass::being_initialized"):
            return None
        owner = self._by_address.get(structs.field("InstanceKlass::_init_thread")(klass))
        if not owner or objects.mirrored(objects.mirror(klass)) != klass:
            return None
        return Wait("waiting-to-initialize", objects.mirror(klass), 0, owner)

    @cached_property
    def _initializations(self) -> list[Wait]:
        classes = self._objects.loaded_classes()
        return [wait for klass in classes if (wait := attempt(partial(self._initialization, klass)))]

    def _object_of(self, monitor: int) -> int:
        """The field has no type in VMStructs. It became a WeakHandle when monitors got a list of those in use."""
        value = self._structs.field("ObjectMonitor::_object")(monitor)
        if self._structs.has("ObjectSynchronizer::_in_use_list"):
            return self._objects.handle(value)
        return self._objects.from_frame(value)

    def _owner(self, monitor: int, oop: int) -> int:
        structs = self._structs
        owner = structs.field("ObjectMonitor::_owner")(monitor)
        if owner == _ANONYMOUS_OWNER:  # inflated by a rival, and the owner has yet to notice
            if self._has_lock_stacks:
                return self._on_lock_stack(oop)
            return self._stack_owner(structs.field("ObjectMonitor::_stack_locker")(monitor))
        if owner < _FIRST_OWNER:
            return 0
        if structs.has("JavaThread::_monitor_owner_id"):
            return self._by_id.get(owner) or self._unmounted_by_id.get(owner, 0)
        return self._by_address.get(owner) or self._stack_owner(owner)

    def _stack_owner(self, lock_record: int) -> int:
        thread = self._jvm.threads.holding(lock_record)
        return identity(thread) if thread else 0

    def _on_lock_stack(self, oop: int) -> int:
        return self._lock_stacks.get(oop) or self._frozen_lock_stacks.get(oop, 0)

    @cached_property
    def _has_lock_stacks(self) -> bool:
        mode = self._objects.flags.number("LockingMode")
        lightweight = mode is None or mode == self._structs.constants.get("LM_LIGHTWEIGHT")
        return lightweight and self._structs.has("JavaThread::_lock_stack")

    @cached_property
    def _running(self) -> dict[int, JavaThread]:
        return {identity(thread): thread for thread in self._jvm.threads.all()}

    @cached_property
    def _by_address(self) -> dict[int, int]:
        return {thread.address: oop for oop, thread in self._running.items()}

    @cached_property
    def _by_id(self) -> dict[int | None, int]:
        return {thread.details.mounted_id or thread.details.java_id: oop for oop, thread in self._running.items()}

    @cached_property
    def _unmounted(self) -> list[VirtualThread]:
        """Only JVMs whose monitors name their owner by id let a virtual thread unmount while it holds one."""
        return unmounted(self._jvm)[0] if self._structs.has("JavaThread::_monitor_owner_id") else []

    @cached_property
    def _unmounted_by_id(self) -> dict[int | None, int]:
        return {thread.details.java_id: thread.oop for thread in self._unmounted}

    @cached_property
    def _lock_stacks(self) -> dict[int, int]:
        structs, word_size = self._structs, self._memory.word_size
        lock_stack = structs.offset("JavaThread::_lock_stack")
        first = lock_stack + structs.offset("LockStack::_base[0]")
        holders = {}
        for oop, thread in self._running.items():
            try:
                top = structs.field("LockStack::_top")(thread.address + lock_stack)  # in bytes from the JavaThread
                for offset in range(first, top, word_size)[:MAX_LOCK_STACK]:
                    holders[self._objects.from_frame(self._memory.word(thread.address + offset), thread.address)] = oop
            except TargetError:
                continue  # its locks will have no owner
        return holders

    @cached_property
    def _frozen_lock_stacks(self) -> dict[int, int]:
        """A virtual thread that unmounts leaves its lock stack at the start of its newest chunk."""
        objects, word_size = self._objects, self._memory.word_size
        holders = {}
        for thread in self._unmounted:
            try:
                for chunk in chunks_of(objects, thread.continuation):
                    count = objects.get_optional(chunk.oop, "lockStackSize") or 0
                    for slot in range(chunk.start, chunk.end, word_size)[: min(max(count, 0), MAX_LOCK_STACK)]:
                        held = objects.load(slot) if chunk.narrow else objects.from_frame(self._memory.word(slot))
                        holders[held] = thread.oop
            except TargetError:
                continue  # its locks will have no owner
        return holders
