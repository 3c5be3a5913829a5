"""Finds a queue's consumers, which it does not record: threads whose loop takes from a queue and can reach this one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from itertools import islice

from dbgplugin.hotspot.concurrent.references import References
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.metadata.bytecode import INVOKEINTERFACE, INVOKEVIRTUAL
from dbgplugin.hotspot.metadata.calls import callee_at
from dbgplugin.hotspot.metadata.variables import arguments_of
from dbgplugin.hotspot.threads.java_threads import JavaThread
from dbgplugin.model.errors import attempt
from dbgplugin.model.frames import Site
from dbgplugin.model.names import is_lambda_class
from dbgplugin.model.owners import is_jdk_class

_OUTERMOST = 16  # a consumer's loop is within so many Java frames of its start
_MOST_FIELDS = 300
_MOST_LAMBDAS = 24
_TAKES = frozenset({"take", "takeFirst", "takeLast", "poll", "pollFirst", "pollLast", "drainTo"})


class Takers:
    """Finds the threads that take from queues, for one report."""

    def __init__(self, jvm: Jvm, references: References) -> None:
        self._jvm = jvm
        self._objects = jvm.objects
        self._references = references
        self._takes: dict[int, bool] = {}  # by Method*

    def of(self, queue: int) -> tuple[int, ...]:
        """Gives the Java ids of the threads that take from a queue."""
        return tuple(java_id for java_id, reached in self._reached.items() if queue in reached)

    @cached_property
    def _reached(self) -> dict[int, set[int]]:
        with self._jvm.memory.if_at_hand():
            threads = self._jvm.threads.all()
            found = ((thread.details.java_id, attempt(partial(self._within_reach, thread))) for thread in threads)
            return {java_id: reached for java_id, reached in found if java_id and reached}

    def _within_reach(self, thread: JavaThread) -> set[int]:
        """Gives what is at most two fields away from a consumer's loop; nothing for any other thread."""
        origins = (frame.site.origin for frame in reversed(self._references.frames_of(thread, False)))
        methods = islice((origin.method for origin in origins if origin and origin.method), _OUTERMOST)
        loops = set(filter(self._takes_from_a_queue, methods))
        if not loops:
            return set()
        tasks = self._with_inner_lambdas(self._references.unwrapped(thread.thread_object))
        roots = [*tasks, *(oop for loop in loops for oop in self._used(thread, loop))]
        near = self._fields_of(roots)
        return {*roots, *near, *self._fields_of(near)}

    def _with_inner_lambdas(self, tasks: list[int]) -> list[int]:
        """Adds the lambdas that these have captured, of any interface. A compiled loop may have dropped its own."""
        found = list(tasks)
        for task in filter(self._is_lambda, found):
            inner = (oop for oop in self._fields_of([task]) if oop not in found and self._is_lambda(oop))
            found += islice(inner, max(_MOST_LAMBDAS - len(found), 0))
        return found

    def _is_lambda(self, oop: int) -> bool:
        return is_lambda_class(self._references.lineage(oop)[0])

    def _takes_from_a_queue(self, address: int) -> bool:
        if address not in self._takes:
            jvm, method = self._jvm, self._jvm.methods.at(address)
            opcodes = {} if is_jdk_class(method.class_name) or method.is_native else jvm.bytecode(address).opcodes
            calls = (bci for bci, opcode in opcodes.items() if opcode in (INVOKEVIRTUAL, INVOKEINTERFACE))
            callees = filter(None, (attempt(partial(callee_at, jvm, method, bci)) for bci in calls))
            self._takes[address] = any(
                callee.name in _TAKES and callee.class_name.endswith(("Queue", "Deque")) for callee in callees
            )
        return self._takes[address]

    def _used(self, thread: JavaThread, address: int) -> Iterator[int]:
        """Yields a method's arguments, and the queues among its class's static fields."""
        objects, method = self._objects, self._jvm.methods.at(address)
        for argument in arguments_of(method):
            if argument.signature.startswith("L"):
                yield from self._references.in_frames(thread, partial(_slot_in, address, argument.slot))
        for name, field in objects.fields.declared(method.holder).items():
            if field.is_static and field.signature.endswith(("Queue;", "Deque;")):
                yield from filter(None, [objects.static(method.holder, name)])

    def _fields_of(self, oops: Iterable[int]) -> list[int]:
        """Reads the references in fields that the program's own classes declare."""
        objects = self._objects
        places = (
            oop + field.offset
            for oop in oops
            for klass in objects.fields.lineage(objects.klass_of(oop))
            if not is_jdk_class(objects.names.klass(klass))
            for field in objects.fields.declared(klass).values()
            if field.signature.startswith("L") and not field.is_static and not field.is_flat
        )
        return list(filter(None, map(objects.load, islice(places, _MOST_FIELDS))))


def _slot_in(method: int, slot: int, site: Site) -> int | None:
    return slot if site.origin and site.origin.method == method else None
