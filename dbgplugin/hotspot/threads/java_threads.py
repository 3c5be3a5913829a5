"""The JVM's Java threads. A detail that cannot be read is reported, and costs nothing else."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import islice
from typing import TypeVar

from dbgplugin.hotspot.heap.objects import Objects
from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.layout.vmstructs import VmStructs
from dbgplugin.hotspot.metadata.methods import Methods
from dbgplugin.hotspot.threads.vm_threads import vm_thread_name
from dbgplugin.model.errors import CorruptError, MissingFieldError, TargetError, attempt
from dbgplugin.model.frames import StackFrame
from dbgplugin.model.memory import Field
from dbgplugin.model.records import NamedTuple, cached_property
from dbgplugin.model.report import PendingException
from dbgplugin.model.stack import UNKNOWN_STATE, ThreadDetails
from dbgplugin.model.waits import Activity

MAX_THREADS = 1_000_000
VIRTUAL_THREAD = "java.lang.VirtualThread"

_DETAILS = "threads' names, states, waits and deadlocks"
_MOUNTED = "mounted virtual threads"
_LISTED = "Java threads"
_MOST_THREAD_CLASSES = 100_000
_COMPILER_NAMES = ("C1 CompilerThread", "C2 CompilerThread", "JVMCI")
# A thread's status is made of the JVM Tool Interface's JVMTI_THREAD_STATE bits.
_STATES = ((0x4, "RUNNABLE"), (0x400, "BLOCKED"), (0x10, "WAITING"), (0x20, "TIMED_WAITING"), (0x2, "TERMINATED"))
_ACTIVITIES = ((0x40, Activity.SLEEPING), (0x200, Activity.PARKING), (0x500, Activity.ON_OBJECT_MONITOR))
_T = TypeVar("_T")


@cache
def state_of(status: int) -> str:
    return next((state for bit, state in _STATES if status & bit), UNKNOWN_STATE if status else "NEW")


@cache
def activity_of(status: int) -> str | None:
    return next((activity for bits, activity in _ACTIVITIES if status & bits), None)


def thread_name(objects: Objects, thread_object: int) -> str:
    """Reads a java.lang.Thread's name. Where that is empty, as for most virtual threads, its id stands in."""
    name, java_id = objects.values(thread_object, "name", "tid")
    if not name and not java_id:
        raise CorruptError(f"the Java thread at {thread_object:#x} has no name")
    return _spelled(objects, name, java_id)


def _spelled(objects: Objects, name: int, java_id: int | None) -> str:
    return (objects.string(name) if name else "") or f"#{java_id}"


class Mounted(NamedTuple):
    oop: int
    name: str


class _ThreadFields(NamedTuple):
    java_id: int | None = None
    status: int | None = None
    priority: int | None = None
    daemon: bool | None = None
    park_blocker: int = 0
    name: int = 0


_NO_FIELDS = _ThreadFields()


class JavaThread:
    """One thread, for one stop."""

    def __init__(self, threads: Threads, address: int, tid: int | None, stack_low: int, stack_high: int) -> None:
        self._threads = threads
        self._objects = threads.objects
        self._structs = threads.structs
        self._or_lose = threads.or_lose
        self.address = address
        self.tid = tid  # as the process sees it
        self.stack_low = stack_low
        self.stack_high = stack_high

    @cached_property
    def thread_object(self) -> int:
        """Its java.lang.Thread, or 0 while it is starting or attaching."""
        return self._or_lose(_DETAILS, self.read_object) or 0

    def read_object(self) -> int:
        objects = self._objects
        oop = objects.root(self.address, vm.THREAD_OBJECT)
        # A full collection changes references before it moves the objects, so this may be another thread's.
        if oop and objects.in_stopping_gc and objects.get(oop, "eetop") != self.address:
            raise CorruptError(f"the object of the thread at {self.address:#x} is not yet in its new place")
        return oop

    @cached_property
    def name(self) -> str | None:
        fields = self._fields
        read = partial(_spelled, self._objects, fields.name, fields.java_id)
        name = None if fields.java_id is None else self._or_lose(_DETAILS, read)
        known, key = self._threads.hints.last_names, (self.address, self.tid)
        if name:
            known[key] = name
        return known.get(key)

    @property
    def state(self) -> str:
        return UNKNOWN_STATE if self._fields.status is None else state_of(self._fields.status)

    @property
    def park_blocker(self) -> int:
        """The object that it, or the virtual thread that it carries, gave to LockSupport.park."""
        return self._objects.get(self.mounted.oop, "parkBlocker") if self.mounted else self._fields.park_blocker

    @cached_property
    def vm_state(self) -> str | None:
        hints, field = self._threads.hints, self._structs.field
        return self._or_lose(_DETAILS, lambda: hints.vm_states.get(field(vm.THREAD_VM_STATE)(self.address)))

    @property
    def is_waiting_in_vm(self) -> bool:
        """Whether it waits to be notified, on an object or on one of the JVM's own monitors."""
        structs = self._structs
        state = structs.optional_field(vm.OS_THREAD_STATE)
        if state is None:
            return bool(structs.field(vm.THREAD_WAITING_MONITOR)(self.address))
        waiting = structs.constant(vm.IN_OBJECT_WAIT), structs.constant(vm.IN_CONDITION_WAIT)
        return state(structs.field(vm.THREAD_OS_THREAD)(self.address)) in waiting

    def note_outside_continuation(self) -> None:
        """Its walk has shown that its virtual thread's frames are yet to come, or already back in the heap."""
        self._threads.outside_continuations.add(self.address)
        self.mounted = None

    @cached_property
    def mounted(self) -> Mounted | None:
        """The virtual thread that it carries."""
        threads, own = self._threads, self.thread_object
        if not own or not threads.may_have_run_virtual(own) or self.address in threads.outside_continuations:
            return None
        current = self._or_lose(_MOUNTED, lambda: self._objects.root(self.address, vm.THREAD_VIRTUAL))
        oop = self._or_lose(_MOUNTED, self._owner_of_continuation) if current == self.thread_object else current
        if not oop:
            return None
        name = self._or_lose(_DETAILS, lambda: thread_name(self._objects, oop))
        return Mounted(oop, name or f"virtual thread at {oop:#x}")

    def _owner_of_continuation(self) -> int:
        """Finds the virtual thread by the continuation that it runs.

        Until JDK 24, a virtual thread takes on its carrier's identity for a while, such as to set a timer.
        """
        objects = self._objects
        continuation = objects.get(self.thread_object, "cont")
        task = continuation and objects.get(continuation, "target")
        # The task is an inner class or a lambda that has captured its thread.
        owner = task and (objects.get_optional(task, "val$vthread") or objects.get_optional(task, "arg$1"))
        return owner if owner and objects.is_instance(owner, VIRTUAL_THREAD) else 0

    @cached_property
    def details(self) -> ThreadDetails:
        fields, mounted = self._fields, self.mounted
        is_compiler = (self.name or "").startswith(_COMPILER_NAMES)
        return ThreadDetails(
            daemon=fields.daemon,
            vm_state=self.vm_state,
            compiling=self._or_lose("the method being compiled", self._compiling) if is_compiler else None,
            java_id=fields.java_id,
            priority=fields.priority,
            activity=activity_of(fields.status or 0),
            address=self.address,
            mounted_id=self._or_lose(_DETAILS, lambda: self._objects.get(mounted.oop, "tid")) if mounted else None,
            pending_exception=self._or_lose("pending exceptions", self._pending_exception),
        )

    def _pending_exception(self) -> PendingException | None:
        pointer = self._structs.field(vm.THREAD_PENDING_EXCEPTION)(self.address)
        oop = pointer and self._objects.from_frame(pointer, self.address)
        if oop and not self._objects.is_instance(oop, "java.lang.Throwable"):
            raise CorruptError(f"the pending exception at {oop:#x} is not a Throwable")
        return PendingException(self._objects.class_name(oop), oop) if oop else None

    @cached_property
    def _fields(self) -> _ThreadFields:
        objects, oop = self._objects, self.thread_object
        if not oop:
            return _NO_FIELDS
        java_id = blocker = name = 0
        try:
            java_id, blocker, holder, name = objects.values(oop, "tid", "parkBlocker", "holder", "name")
            if not java_id:
                objects.get(oop, "tid")  # a Thread that is being constructed has the field, if no id yet
                return _NO_FIELDS
            # Since virtual threads, which do without them, these are in an object of their own.
            status, priority, daemon = objects.values(holder or oop, "threadStatus", "priority", "daemon")
            if not priority:
                raise CorruptError(f"the Java thread at {oop:#x} has no state")
        except TargetError as error:
            self._threads.lose(_DETAILS, error)
            return _ThreadFields(java_id or None, park_blocker=blocker, name=name)
        return _ThreadFields(java_id, status, priority, bool(daemon), blocker, name)

    def _compiling(self) -> str | None:
        field = self._structs.field
        environment = field(vm.COMPILER_ENVIRONMENT)(self.address)
        # Only the name says that this is a compiler thread. A real one has its ciEnv on its own stack.
        if not self.stack_low <= environment < self.stack_high:
            return None
        task = field(vm.COMPILER_TASK)(environment)
        if not task:
            return None
        method = self._threads.methods.at(field(vm.TASK_METHOD)(task))
        return f"{method.class_name}.{method.name}"


class ThreadHints:
    """What is known of threads from earlier stops."""

    def __init__(self, structs: VmStructs) -> None:
        self._structs = structs
        self.virtual_class = 0  # VirtualThread's Klass*, once it is loaded
        self.last_found: dict[int, int] = {}  # JavaThread* by system id
        # While a full collection compacts the heap, no name can be read. Those of earlier stops stand in.
        self.last_names: dict[tuple[int, int | None], str] = {}

    @cached_property
    def vm_states(self) -> dict[int, str]:
        return {self._structs.constant(state): name for name, state in vm.VM_STATES.items() if self._structs.has(state)}


class Threads:
    """Lists and finds the Java threads, for one stop."""

    def __init__(self, objects: Objects, methods: Methods, hints: ThreadHints) -> None:
        self.structs = objects.structs
        self.objects = objects
        self.methods = methods
        self.hints = hints
        self.has_virtual = self.structs.has(vm.VIRTUAL_THREADS)
        self._addresses: Sequence[int] | None = None
        self._index: _Index | None = None
        self._may_have_run_virtual = None if self.has_virtual else False
        self.outside_continuations: set[int] = set()  # carriers, by address

    def may_have_run_virtual(self, any_thread: int) -> bool:
        """Whether VirtualThread may have been initialised. It is found from the class of any java.lang.Thread."""
        if self._may_have_run_virtual is None:
            self._may_have_run_virtual = attempt(lambda: self._has_run_virtual(any_thread)) is not False
        return self._may_have_run_virtual

    def _has_run_virtual(self, any_thread: int) -> bool:
        hints = self.hints
        hints.virtual_class = hints.virtual_class or self._virtual_class(any_thread)
        return not hints.virtual_class or not self.objects.fields.awaits_initialiser(hints.virtual_class)

    def _virtual_class(self, any_thread: int) -> int:
        """Searches Thread's subclasses, which is far quicker than searching all."""
        objects = self.objects
        child, sibling = self.structs.field(vm.KLASS_SUBCLASS), self.structs.field(vm.KLASS_SIBLING)
        lineage = objects.fields.lineage(objects.klass_of(any_thread))
        pending = [child(klass) for klass in lineage if objects.names.klass(klass) == "java.lang.Thread"]
        for klass in islice(filter(None, pending), _MOST_THREAD_CLASSES):
            if objects.names.klass(klass) == VIRTUAL_THREAD:
                return klass
            pending += child(klass), sibling(klass)
        return 0

    def are_displaced(self) -> bool:
        """Whether a compacting collection has changed the threads' references, and has yet to move their objects."""
        if not attempt(lambda: self.objects.in_stopping_gc):
            return False
        return any(attempt(thread.read_object) is None for thread in attempt(self.all) or ())

    def lose(self, what: str, error: TargetError) -> None:
        memory = self.structs.memory
        if not isinstance(error, MissingFieldError) and attempt(lambda: self.objects.in_stopping_gc):
            error = CorruptError("the collector is moving objects", "look again once it has finished")
        memory.lose(what, error)

    def or_lose(self, what: str, read: Callable[[], _T]) -> _T | None:
        """Reads something from Java objects, or reports its loss, as `Memory.or_lose` does."""
        try:
            return read()
        except TargetError as error:
            self.lose(what, error)
            return None

    def all(self) -> list[JavaThread]:
        return self._indexed().threads

    def find(self, tid: int, sp: int | None) -> JavaThread | None:
        """Finds a thread by its stack, as ids differ between PID namespaces; else by id, for sp on a signal stack."""
        if self._index is None and sp is not None and (hint := self.hints.last_found.get(tid)) in self.addresses():
            thread = self._read(hint or 0)
            if thread and thread.stack_low <= sp < thread.stack_high:
                return thread
        thread = self._indexed().find(tid, sp)
        if thread:
            self.hints.last_found[tid] = thread.address
        return thread

    def holding(self, address: int) -> JavaThread | None:
        """The thread in whose stack this address lies."""
        return self._indexed().find(None, address)

    def vm_thread_name(self, frames: Sequence[StackFrame]) -> str | None:
        """The JVM's name for one of its threads that run no Java code, given that thread's walked frames."""
        return vm_thread_name(self.objects, frames)

    def _indexed(self) -> _Index:
        if self._index is None:
            self._index = _Index([thread for address in self.addresses() if (thread := self._read(address))])
        return self._index

    @cached_property
    def _listing(self) -> list[Field]:
        members = vm.THREAD_STACK_BASE, vm.THREAD_STACK_SIZE, vm.THREAD_OS_THREAD, vm.OS_THREAD_ID
        return list(map(self.structs.field, members))

    def _read(self, address: int) -> JavaThread | None:
        stack_base, stack_size, os_thread, thread_id = self._listing
        try:
            high, size = stack_base(address), stack_size(address)
        except TargetError as error:
            self.structs.memory.lose(_LISTED, error)
            return None
        tid = attempt(lambda: thread_id(os_thread(address)))  # it is found by its stack too
        return JavaThread(self, address, tid, high - size, high)

    def addresses(self) -> Sequence[int]:
        """Lists each JavaThread*, oldest first."""
        if self._addresses is None:
            self._addresses = self._array() if self.structs.has(vm.THREAD_LIST_ARRAY) else self._chain()
        return self._addresses

    def _array(self) -> Sequence[int]:
        structs = self.structs
        threads = structs.static(vm.THREAD_LIST)
        if not threads:
            return ()
        count = structs.field(vm.THREAD_LIST_LENGTH)(threads) & 0xFFFFFFFF
        if count > MAX_THREADS:
            raise CorruptError(f"the JVM lists more than {MAX_THREADS} threads")
        return structs.memory.words(structs.field(vm.THREAD_LIST_ARRAY)(threads), count)

    def _chain(self) -> Sequence[int]:
        following = self.structs.field(vm.THREAD_NEXT)
        found: dict[int, None] = {}
        address = self.structs.static(vm.FIRST_THREAD)
        while address and address not in found and len(found) < MAX_THREADS:
            found[address] = None
            address = self.structs.memory.or_lose(_LISTED, partial(following, address)) or 0
        return list(reversed(found))


class _Index:
    def __init__(self, threads: list[JavaThread]) -> None:
        self.threads = threads
        self._by_id = {thread.tid: thread for thread in threads if thread.tid}
        self._by_top = sorted(threads, key=lambda thread: thread.stack_high)
        self._tops = [thread.stack_high for thread in self._by_top]

    def find(self, tid: int | None, sp: int | None) -> JavaThread | None:
        by_id = self._by_id.get(tid) if tid else None
        if sp is None or (by_id and by_id.stack_low <= sp < by_id.stack_high):
            return by_id
        at = bisect_right(self._tops, sp)
        return self._by_top[at] if at < len(self._tops) and self._by_top[at].stack_low <= sp else by_id
