"""Finds virtual threads. The JVM has no list of them; the class library keeps them in thread containers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from dbgplugin.hotspot.objects import Objects
from dbgplugin.hotspot.threads import attempt, thread_name
from dbgplugin.model.errors import CorruptError, TargetError
from dbgplugin.model.jvm import ThreadDetails

if TYPE_CHECKING:
    from dbgplugin.hotspot.jvm import Jvm

MAX_VIRTUAL_THREADS = 10_000_000

_CONTAINERS = "jdk.internal.vm.ThreadContainers"
_VIRTUAL_THREAD = "java.lang.VirtualThread"
# By the names of VirtualThread's constants, whose numbers change between releases. The rest are runnable.
_STATES = {
    "NEW": ("NEW", None),
    "PARKED": ("WAITING", "parking"),
    "TIMED_PARKED": ("TIMED_WAITING", "parking"),
    "WAIT": ("WAITING", "on object monitor"),
    "TIMED_WAIT": ("TIMED_WAITING", "on object monitor"),
    "BLOCKING": ("BLOCKED", "on object monitor"),
    "BLOCKED": ("BLOCKED", "on object monitor"),
    "TERMINATED": ("TERMINATED", None),
}


class VirtualThread(NamedTuple):
    oop: int
    name: str
    state: str
    details: ThreadDetails
    continuation: int  # its jdk.internal.vm.Continuation


def unmounted(jvm: Jvm) -> tuple[list[VirtualThread], list[str]]:
    """The virtual threads that no carrier is running, oldest first, and warnings about any that may be missing."""
    search = _Search(jvm)
    try:
        search.run()
    except TargetError as error:
        search.failures.append(error)
    mounted = {thread.mounted.oop for thread in jvm.threads.all() if thread.mounted}
    reader = VirtualThreadReader(jvm.objects)
    threads = []
    for oop in sorted(search.found - mounted):  # in address order, each page of the heap is fetched once
        try:
            threads.append(reader.read(oop))
        except TargetError as error:
            search.failures.append(error)
    if search.failures:
        search.warnings.append(f"some virtual threads cannot be read: {search.failures[0]}")
    return sorted(threads, key=lambda thread: thread.details.java_id or 0), search.warnings


class VirtualThreadReader:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._states: dict[int, tuple[str, str | None]] = {}
        self._suspended = 0

    def read(self, oop: int) -> VirtualThread:
        objects = self._objects
        klass = objects.klass_of(oop)
        if not self._states:
            numbers = {name: objects.static(klass, name) for name in _STATES}
            self._states = {number: _STATES[name] for name, number in numbers.items() if number is not None}
            self._suspended = objects.static(klass, "SUSPENDED") or 0
        state, activity = self._states.get(objects.get(oop, "state") & ~self._suspended, ("RUNNABLE", None))
        details = ThreadDetails(daemon=True, virtual=True, java_id=objects.get(oop, "tid"), activity=activity)
        return VirtualThread(oop, thread_name(objects, oop), state, details, continuation_of(objects, oop))


def continuation_of(objects: Objects, virtual_thread: int) -> int:
    """VirtualThread's own `cont`, which hides a field of Thread that only carriers use."""
    return objects.get_declared(virtual_thread, "cont")


class _Search:
    def __init__(self, jvm: Jvm) -> None:
        self._jvm = jvm
        self._objects = jvm.objects
        self._containers: set[int] = set()
        self.found: set[int] = set()
        self.warnings: list[str] = []
        self.failures: list[TargetError] = []

    def run(self) -> None:
        objects = self._objects
        registry = objects.find_class(_CONTAINERS) if self._jvm.structs.has("JavaThread::_vthread") else None
        if not registry:
            return
        owners = [thread.thread_object for thread in self._jvm.threads.all() if thread.thread_object]
        owners += self._add(self._members(self._root_threads(registry)))
        for reference in self._members(objects.static(registry, "CONTAINER_REGISTRY")):
            owners += self._add(self._threads_in(attempt(partial(objects.get, reference, "referent"))))
        # A structured scope is known only to the thread that opened it.
        while owners:
            owners += self._add(self._threads_in_scopes_of(owners.pop()))

    def _add(self, threads: Iterable[int]) -> list[int]:
        """Notes the virtual ones among these threads, and gives those that are new."""
        new = []
        try:
            for oop in threads:
                if oop not in self.found and self._objects.class_name(oop) == _VIRTUAL_THREAD:
                    self.found.add(oop)
                    new.append(oop)
        except TargetError as error:
            self.failures.append(error)
        if len(self.found) > MAX_VIRTUAL_THREADS:
            raise CorruptError(f"there are more than {MAX_VIRTUAL_THREADS} virtual threads")
        return new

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

    def _threads_in_scopes_of(self, thread: int) -> Iterator[int]:
        scope = self._objects.get_optional(thread, "headStackableScopes")
        while scope and scope not in self._containers:
            yield from self._threads_in(scope)
            scope = self._objects.get(scope, "previous")

    def _threads_in(self, container: int | None) -> Iterator[int]:
        if not container or container in self._containers:
            return
        self._containers.add(container)
        get = self._objects.get_optional
        holder = get(container, "flock") or container
        yield from self._members(get(holder, "threads") or get(holder, "virtualThreads"))

    def _members(self, key_set: int | None) -> Iterator[int]:
        """The keys of a ConcurrentHashMap.newKeySet(). One that is growing has them in two tables."""
        if not key_set:
            return
        objects = self._objects
        hash_map = objects.get(key_set, "map")
        tables = objects.get(hash_map, "table"), objects.get(hash_map, "nextTable")
        pending = sorted(node for table in tables if table for node in objects.elements(table))
        seen: set[int] = set()
        keys = []
        try:
            while pending and len(seen) <= 2 * MAX_VIRTUAL_THREADS:
                node = pending.pop()
                if node and node not in seen:
                    seen.add(node)
                    if key := objects.get(node, "key"):
                        keys.append(key)
                        pending.append(objects.get(node, "next"))
                    else:
                        pending.append(objects.get_optional(node, "first") or 0)  # a bin that has become a tree
        except TargetError as error:
            self.failures.append(error)
        yield from sorted(keys)
