"""Finds virtual threads. The JVM has no list of them; the class library keeps them in thread containers."""

from __future__ import annotations

from dbgplugin.hotspot.heap.objects import Objects, Reader
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.threads.java_threads import VIRTUAL_THREAD
from dbgplugin.model.errors import CorruptError, TargetError
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.stack import ThreadDetails
from dbgplugin.model.waits import Activity

MAX_VIRTUAL_THREADS = 10_000_000

_CONTAINERS = "jdk.internal.vm.ThreadContainers"
# By the names of VirtualThread's constants, whose numbers change between releases. The rest are runnable.
_STATES = {
    "NEW": ("NEW", None),
    "PARKED": ("WAITING", Activity.PARKING),
    "TIMED_PARKED": ("TIMED_WAITING", Activity.PARKING),
    "WAIT": ("WAITING", Activity.ON_OBJECT_MONITOR),
    "TIMED_WAIT": ("TIMED_WAITING", Activity.ON_OBJECT_MONITOR),
    "BLOCKING": ("BLOCKED", Activity.ON_OBJECT_MONITOR),
    "BLOCKED": ("BLOCKED", Activity.ON_OBJECT_MONITOR),
    "TERMINATED": ("TERMINATED", None),
}


class VirtualThread(NamedTuple):
    oop: int
    name: str
    state: str
    details: ThreadDetails
    continuation: int  # its jdk.internal.vm.Continuation
    park_blocker: int
    waiter: int  # ObjectWaiter*, while it waits at a monitor
    newest_scope: int  # its jdk.internal.vm.StackableScope


def unmounted(jvm: Jvm, limit: int = MAX_VIRTUAL_THREADS) -> tuple[list[VirtualThread], list[str]]:
    """The virtual threads that no carrier is running, oldest first, and warnings about any that may be missing."""
    threads, warnings = jvm.memory.now.keep((_every_one, limit), lambda: _every_one(jvm, limit))
    mounted = {carrier.mounted.oop for carrier in jvm.threads.all() if carrier.mounted}
    return [thread for thread in threads if thread.oop not in mounted], list(warnings)


def _every_one(jvm: Jvm, limit: int) -> tuple[list[VirtualThread], list[str]]:
    search = _Search(jvm, limit)
    try:
        search.run()
    except TargetError as error:
        search.failures.append(error)
    if search.failures:
        search.warnings.append(f"some virtual threads cannot be read: {search.failures[0]}")
    return sorted(search.found.values(), key=lambda thread: thread.details.java_id or 0), search.warnings


class VirtualThreadReader:
    """Reads virtual threads, for one stop. There may be millions, so what their class decides is found once."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._klass = 0
        self._values: Reader | None = None
        self._states: dict[int, tuple[str, str | None]] = {}
        self._suspended = 0
        self._empty_name = 0  # the String that unnamed ones share

    def read(self, oop: int) -> VirtualThread | None:
        """Reads a virtual thread; None for a thread that is not virtual."""
        objects = self._objects
        klass = objects.klass_of(oop)
        if self._values is None and objects.names.klass(klass) == VIRTUAL_THREAD:
            self._learn(klass)
        if self._values is None or klass != self._klass:
            return None
        continuation, number, java_id, text, blocker, waiter, scope = self._values(oop)
        name = objects.string(text) if text and text != self._empty_name else ""
        if not name:
            self._empty_name = text
        state, activity = self._states.get(number & ~self._suspended, ("RUNNABLE", None))
        details = ThreadDetails(daemon=True, virtual=True, java_id=java_id, activity=activity)
        return VirtualThread(oop, name or f"#{java_id}", state, details, continuation, blocker, waiter, scope)

    def _learn(self, klass: int) -> None:
        objects = self._objects
        numbers = {name: objects.static(klass, name) for name in _STATES}
        self._states = {number: _STATES[name] for name, number in numbers.items() if number is not None}
        self._suspended = objects.static(klass, "SUSPENDED") or 0
        names = "state", "tid", "name", "parkBlocker", "objectWaiter", "headStackableScopes"
        continuation = objects.fields.declared(klass).get("cont")  # it hides a field that only carriers use
        self._values = objects.reader([continuation, *(objects.fields.instance_field(klass, name) for name in names)])
        self._klass = klass


class _Search:
    def __init__(self, jvm: Jvm, limit: int) -> None:
        self._jvm = jvm
        self._limit = limit
        self._objects = jvm.objects
        self._reader = VirtualThreadReader(jvm.objects)
        self._pending: list[int] = []  # containers, and scopes that may be containers
        self.found: dict[int, VirtualThread] = {}
        self.warnings: list[str] = []
        self.failures: list[TargetError] = []

    def run(self) -> None:
        objects = self._objects
        registry = objects.find_class(_CONTAINERS) if self._jvm.threads.has_virtual else None
        if not registry:
            return
        self._add(self._members(self._root_threads(registry)))
        # A structured scope is known only to the thread that opened it.
        sources = [(thread.thread_object, "headStackableScopes") for thread in self._jvm.threads.all()]
        sources += [(entry, "referent") for entry in self._members(objects.static(registry, "CONTAINER_REGISTRY"))]
        for oop, field in sources:
            try:
                self._pending.append(oop and objects.get(oop, field))
            except TargetError as error:
                self.failures.append(error)
        seen = {0}
        while self._pending:
            container = self._pending.pop()
            if container not in seen:
                seen.add(container)
                try:
                    self._open(container)
                except TargetError as error:
                    self.failures.append(error)

    def _open(self, container: int) -> None:
        get = self._objects.get_optional
        self._pending.append(get(container, "previous") or 0)
        holder = get(container, "flock") or container
        self._add(self._members(get(holder, "threads") or get(holder, "virtualThreads")))

    def _add(self, threads: list[int]) -> None:
        if len(self.found) + len(threads) > self._limit:
            raise CorruptError(f"there are more than {self._limit} virtual threads")
        for oop in threads:
            try:
                thread = self._reader.read(oop)
            except TargetError as error:
                self.failures.append(error)
                continue
            if thread:
                self.found[oop] = thread
                if thread.newest_scope:
                    self._pending.append(thread.newest_scope)

    def _root_threads(self, registry: int) -> int | None:
        objects = self._objects
        root = objects.static(registry, "ROOT_CONTAINER")
        if root is None and (holder := objects.find_class(f"{_CONTAINERS}$RootContainer")):
            root = objects.static(holder, "INSTANCE")
        if not root:
            return None
        counter = objects.static(objects.klass_of(root), "VTHREAD_COUNT")
        if counter and (count := self._sum(counter)):
            self.warnings.append(
                f"the JVM does not track virtual threads that were started directly, so up to {count} are not listed; "
                "run it with -Djdk.trackAllThreads=true"
            )
        return objects.static(objects.klass_of(root), "VTHREADS")

    def _sum(self, adder: int) -> int:
        get = self._objects.get
        cells = get(adder, "cells")
        return get(adder, "base") + sum(get(cell, "value") for cell in (self._objects.elements(cells) if cells else ()))

    def _members(self, key_set: int | None) -> list[int]:
        """The keys of a ConcurrentHashMap.newKeySet(). In address order, each page of the heap is fetched once."""
        if not key_set:
            return []
        objects = self._objects
        tables = objects.values(objects.get(key_set, "map"), "table", "nextTable")  # both, while it grows
        if any(table and objects.length(table) > 32 * self._limit for table in tables):
            raise CorruptError(f"there have been more than {self._limit} virtual threads")
        nodes = {node for table in tables if table for node in objects.elements(table)}
        seen: set[int] = set()
        keys: set[int] = set()
        while nodes and len(seen) <= 2 * self._limit:
            seen |= nodes
            following: set[int] = set()
            for node in sorted(nodes):
                try:
                    key, after, first = objects.values(node, "key", "next", "first")  # a bin that is a tree has `first`
                except TargetError as error:
                    self.failures.append(error)
                    continue
                keys.add(key)
                following.add(after or first)
            nodes = following - seen - {0}
        return sorted(keys - {0})
