"""Reads which Java lock each thread waits for, and who holds it. Threads go by their java.lang.Thread."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial

from dbgplugin.hotspot.heap.objects import LOCK_BITS
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.threads.java_threads import JavaThread, thread_name
from dbgplugin.hotspot.threads.virtual_threads import VirtualThread, VirtualThreadReader, unmounted
from dbgplugin.hotspot.values.frame_values import has_narrow_frames
from dbgplugin.model.errors import CorruptError, TargetError, attempt
from dbgplugin.model.kinds import InDump, Relation
from dbgplugin.model.memory import PAGE_SIZE
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.waits import Activity, VmState

MAX_LOCK_STACK = 256
MAX_MONITORS = 10_000_000
WAITS = "what threads wait for, lock owners and deadlocks"

_FAST_LOCKED, _INFLATED = 0, 2
_ANONYMOUS_OWNER = 1
_MONITOR_IN_WAITER = 4  # ObjectWaiter is not exported: two links and two threads come first
_INIT_LOCK_FIELDS = ("<init_lock>", "init_lock", "componentType")
_FIRST_OWNER = 3  # smaller values in a monitor's owner field are markers


class Wait(NamedTuple):
    relation: Relation
    oop: int
    monitor: int = 0  # ObjectMonitor*; 0 when there is none
    owner: int = 0
    in_dump: InDump | None = None


class ThreadLabel(NamedTuple):
    """How a report points at a thread. Only the ids tell threads apart."""

    name: str
    java_id: int | None
    tid: int | None  # of the carrier, for a mounted virtual thread


def identity(thread: JavaThread | VirtualThread) -> int:
    """The java.lang.Thread on whose behalf it takes locks."""
    if isinstance(thread, VirtualThread):
        return thread.oop
    return mounted.oop if (mounted := thread.mounted) else thread.thread_object


class Monitors:
    """Finds who waits for each lock and who holds it, for one report."""

    def __init__(self, jvm: Jvm, listed: Sequence[VirtualThread], tids: Mapping[JavaThread, int | None]) -> None:
        """Takes the unmounted virtual threads that are already `listed`, and the `tids` of those walked."""
        self._tids = {thread.address: tid for thread, tid in tids.items()}
        self._one_namespace = all(thread.tid == tid for thread, tid in tids.items())
        self._or_lose = jvm.threads.or_lose
        self._jvm = jvm
        self._structs = jvm.structs
        self._memory = jvm.memory
        self._objects = jvm.objects
        self._virtual_reader = VirtualThreadReader(jvm.objects)
        # An unmounted owner may be one among millions, so these are searched only as far as is needed.
        self._unmounted_by_id = _LazyMapping(
            (thread.details.java_id or 0, thread.oop) for thread in self._unmounted(listed)
        )
        self._frozen_lock_stacks = _LazyMapping(self._frozen_locks(self._unmounted(listed)))
        self._in_use = _LazyMapping(self._monitors_in_use())
        self._labels: dict[int, ThreadLabel] = {}
        self._waits: dict[int, Wait | None] = {}

    def wait_of(self, thread: JavaThread | VirtualThread) -> Wait | None:
        key = identity(thread)
        if key not in self._waits:
            self._waits[key] = self._or_lose(WAITS, lambda: self._wait(thread)) if key else None
        return self._waits[key]

    def thread(self, oop: int) -> JavaThread | VirtualThread | None:
        """Finds the thread of a java.lang.Thread; None for a platform thread that is not running."""
        return self.running.get(oop) or self._or_lose(WAITS, lambda: self._virtual_reader.read(oop))

    def is_free(self, monitor: int) -> bool:
        owner = self._structs.field(vm.MONITOR_OWNER)(monitor)
        return owner < _FIRST_OWNER and owner != _ANONYMOUS_OWNER

    def label(self, thread: int) -> ThreadLabel:
        if thread not in self._labels:
            self._labels[thread] = self._label(thread)
        return self._labels[thread]

    def _label(self, thread: int) -> ThreadLabel:
        name = self._or_lose(WAITS, lambda: thread_name(self._objects, thread)) or f"thread at {thread:#x}"
        running = self.running.get(thread)
        tid = self._tids.get(running.address, running.tid if self._one_namespace else None) if running else None
        return ThreadLabel(name, self._or_lose(WAITS, lambda: self._objects.get(thread, "tid")), tid)

    def is_held_by(self, oop: int, thread: int) -> bool:
        """Whether the object's header shows that this thread has locked it. A biased header does not show it."""
        mark = self._memory.word(oop)
        if mark & LOCK_BITS == _FAST_LOCKED:
            return thread == (self._on_lock_stack(oop) if self._has_lock_stacks else self._stack_owner(mark))
        if mark & LOCK_BITS != _INFLATED:
            return False
        # A JDK that has dropped this flag keeps its monitors in a table always, and none in a header.
        in_table = self._objects.flags.is_on("UseObjectMonitorTable", self._structs.has(vm.OWNERS_ARE_THREAD_IDS))
        monitor = self._in_use.get(oop) if in_table else mark & ~LOCK_BITS
        return bool(monitor) and thread == self.owner(monitor, oop)

    def _monitors_in_use(self) -> Iterator[tuple[int, int]]:
        """Yields the object and the address of each monitor in use."""
        structs, seen = self._structs, {0}
        monitor = structs.field(vm.FIRST_MONITOR)(structs.offset(vm.MONITORS_IN_USE))
        while monitor not in seen and len(seen) < MAX_MONITORS:
            seen.add(monitor)
            yield self._object_of(monitor), monitor
            monitor = structs.field(vm.NEXT_MONITOR)(monitor)

    def _wait(self, thread: JavaThread | VirtualThread) -> Wait | None:
        oop = identity(thread)
        if thread.details.activity == Activity.PARKING:
            blocker = thread.park_blocker
            if not blocker:
                return None
            owner = self._objects.get_optional(blocker, "exclusiveOwnerThread") or 0
            # The JVM's dump looks for a pinned virtual thread's blocker on its carrier, and finds none.
            is_pinned = isinstance(thread, JavaThread) and thread.mounted
            return Wait(Relation.PARKING, blocker, owner=owner, in_dump=InDump.ABSENT if is_pinned else None)
        if isinstance(thread, VirtualThread):
            waiter = thread.waiter if thread.details.activity else 0
            monitor = self._memory.word(waiter + _MONITOR_IN_WAITER * self._memory.word_size) if waiter else 0
            relation = Relation.WAITING_TO_LOCK if thread.state == "BLOCKED" else Relation.WAITING_ON
            chunk = self._objects.get(thread.continuation, "tail") if monitor else 0
            if chunk and self._objects.get_optional(chunk, "atKlassInit") and (wait := self._class_locked_by(monitor)):
                return wait
        elif initialization := self._class_awaited(thread):
            return initialization
        else:
            monitor = self._structs.field(vm.THREAD_WAITING_MONITOR)(thread.address)
            relation = Relation.WAITING_TO_RELOCK if thread.state == "BLOCKED" else Relation.WAITING_ON
            if not monitor:
                monitor = self._structs.field(vm.THREAD_PENDING_MONITOR)(thread.address)
                relation = Relation.WAITING_TO_LOCK
        locked = self._object_of(monitor) if monitor else 0
        if not locked:
            return None
        if not self._objects.is_object(locked):
            raise CorruptError(f"the monitor at {monitor:#x} belongs to {locked:#x}, which is no object")
        owner = 0 if relation == Relation.WAITING_ON else self._or_lose(WAITS, lambda: self.owner(monitor, locked)) or 0
        return Wait(relation, locked, monitor, 0 if owner == oop else owner)

    def _class_awaited(self, thread: JavaThread) -> Wait | None:
        """The class that it waits for another thread to initialise. Java code sees such a thread as runnable."""
        if thread.state != "RUNNABLE" or thread.vm_state != VmState.BLOCKED or not thread.is_waiting_in_vm:
            return None
        structs, memory, objects = self._structs, self._memory, self._objects
        # Newer JVMs note the class in a field of the thread that is not exported.
        for word in memory.words(thread.address, structs.size_of(vm.THREAD) // memory.word_size):
            if word >= PAGE_SIZE and not word % memory.word_size and not objects.in_heap(word):
                wait = attempt(partial(self._initialization, word))
                if wait and wait.owner != identity(thread):
                    return wait
        return self._class_locked_by(structs.field(vm.THREAD_WAITING_MONITOR)(thread.address))

    def _class_locked_by(self, monitor: int) -> Wait | None:
        """Finds the class whose initialisation a monitor guards.

        Older JVMs and unmounted virtual threads show only the monitor, whose object the class's mirror holds.
        """
        for wait in self._initializations if monitor else ():
            if self._object_of(monitor) in (self._objects.get_optional(wait.oop, name) for name in _INIT_LOCK_FIELDS):
                return wait._replace(in_dump=InDump.ABSENT)
        return None

    def _initialization(self, klass: int) -> Wait | None:
        structs, objects = self._structs, self._objects
        state = self._memory.u8(klass + structs.offset(vm.KLASS_INIT_STATE))
        if state != structs.constant(vm.BEING_INITIALIZED):
            return None
        owner = self._by_address.get(structs.field(vm.KLASS_INIT_THREAD)(klass))
        if not owner or objects.mirrored(objects.mirror(klass)) != klass:
            return None
        return Wait(Relation.WAITING_TO_INITIALIZE, objects.mirror(klass), 0, owner)

    @cached_property
    def _initializations(self) -> list[Wait]:
        classes = self._objects.loaded_classes()
        return [wait for klass in classes if (wait := attempt(partial(self._initialization, klass)))]

    def _object_of(self, monitor: int) -> int:
        """Reads a monitor's object.

        The field has no type in VMStructs. It became a WeakHandle when monitors got a list of those in use.
        """
        value = self._structs.field(vm.MONITOR_OBJECT)(monitor)
        if self._structs.has(vm.MONITORS_HOLD_HANDLES):
            return self._objects.handle(value)
        return self._objects.from_frame(value)

    def owner(self, monitor: int, oop: int) -> int:
        structs = self._structs
        owner = structs.field(vm.MONITOR_OWNER)(monitor)
        if owner == _ANONYMOUS_OWNER:  # inflated by a rival, and the owner has yet to notice
            if self._has_lock_stacks:
                return self._on_lock_stack(oop)
            return self._stack_owner(structs.field(vm.MONITOR_STACK_LOCKER)(monitor))
        if owner < _FIRST_OWNER:
            return 0
        if structs.has(vm.OWNERS_ARE_THREAD_IDS):
            return self._by_id.get(owner) or self._unmounted_by_id.get(owner)
        return self._by_address.get(owner) or self._stack_owner(owner)

    def _stack_owner(self, lock_record: int) -> int:
        thread = self._jvm.threads.holding(lock_record)
        return identity(thread) if thread else 0

    def _on_lock_stack(self, oop: int) -> int:
        return self._lock_stacks.get(oop) or self._frozen_lock_stacks.get(oop)

    @cached_property
    def _has_lock_stacks(self) -> bool:
        if not self._structs.has(vm.THREAD_LOCK_STACK):
            return False
        mode = self._objects.flags.number("LockingMode")
        return mode is None or mode == self._structs.constant(vm.LIGHTWEIGHT_LOCKING)

    @cached_property
    def running(self) -> dict[int, JavaThread]:
        return {identity(thread): thread for thread in self._jvm.threads.all()}

    @cached_property
    def _by_address(self) -> dict[int, int]:
        return {thread.address: oop for oop, thread in self.running.items()}

    @cached_property
    def _by_id(self) -> dict[int | None, int]:
        return {thread.details.mounted_id or thread.details.java_id: oop for oop, thread in self.running.items()}

    def _unmounted(self, listed: Sequence[VirtualThread]) -> Iterator[VirtualThread]:
        """Yields the unmounted virtual threads that may own a monitor.

        Only JVMs whose monitors name their owner by id let a virtual thread unmount while it holds one.
        """
        if self._structs.has(vm.OWNERS_ARE_THREAD_IDS):
            yield from listed
            yield from self._all_unmounted

    @cached_property
    def _all_unmounted(self) -> list[VirtualThread]:
        threads, problems = unmounted(self._jvm)
        for problem in problems:
            self._memory.lose(WAITS, CorruptError(problem))
        return threads

    @cached_property
    def _lock_stacks(self) -> dict[int, int]:
        structs, word_size = self._structs, self._memory.word_size
        lock_stack = structs.offset(vm.THREAD_LOCK_STACK)
        first = lock_stack + structs.offset(vm.LOCK_STACK_BASE)
        holders = {}
        for oop, thread in self.running.items():
            try:
                top = structs.field(vm.LOCK_STACK_TOP)(thread.address + lock_stack)  # in bytes from the JavaThread
                for offset in range(first, top, word_size)[:MAX_LOCK_STACK]:
                    holders[self._objects.from_frame(self._memory.word(thread.address + offset), thread.address)] = oop
            except TargetError as error:
                self._jvm.threads.lose(WAITS, error)
        return holders

    def _frozen_locks(self, threads: Iterable[VirtualThread]) -> Iterator[tuple[int, int]]:
        """Yields the locks that unmounted virtual threads have left at the start of their newest chunks."""
        objects, word_size = self._objects, self._memory.word_size
        for thread in threads:
            try:
                chunk = objects.get(thread.continuation, "tail")
                if chunk and (count := objects.get_optional(chunk, "lockStackSize")):
                    start, narrow = chunk + objects.instance_size(chunk), has_narrow_frames(objects, chunk)
                    for slot in range(start, start + min(count, MAX_LOCK_STACK) * word_size, word_size):
                        yield objects.load(slot) if narrow else objects.from_frame(self._memory.word(slot)), thread.oop
            except TargetError as error:
                self._jvm.threads.lose(WAITS, error)


class _LazyMapping:
    """A mapping that takes from its source only until it has the key that is asked for."""

    def __init__(self, pairs: Iterator[tuple[int, int]]) -> None:
        self._pairs = pairs
        self._known: dict[int, int] = {}

    def get(self, key: int) -> int:
        while key not in self._known and (pair := next(self._pairs, None)):
            self._known[pair[0]] = pair[1]
        return self._known.get(key, 0)
