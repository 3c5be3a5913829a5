"""Finds the objects that a frame or a wrapped task refers to, and reads nothing else of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Union

from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.threads.java_threads import JavaThread
from dbgplugin.hotspot.threads.virtual_threads import VirtualThread
from dbgplugin.hotspot.values.annotate import frame_values
from dbgplugin.hotspot.values.debug_values import ScopeValues, Value
from dbgplugin.model.errors import CorruptError
from dbgplugin.model.frames import Site, StackFrame

POOLS = "thread pools and futures"
CONCURRENT = "java.util.concurrent."
AnyThread = Union[JavaThread, VirtualThread]
# Gives a thread's frames. With True they have its own registers, for which it may have to be walked again.
FramesOf = Callable[[AnyThread, bool], Sequence[StackFrame]]

_OUTERMOST = 20  # a worker's loop is within so many frames of its start
_AT_WORK = "runWorker", "runJob", "runFinalizer", "clean"
_MOST_WRAPPERS = 12
# Not Future: a task that holds one may be about to wait for it.
_TASK_TYPES = (
    "Ljava/lang/Runnable;",
    "Ljava/lang/Thread$FieldHolder;",
    *(f"Ljava/util/concurrent/{name};" for name in ("Callable", "RunnableFuture", "RunnableScheduledFuture")),
)


def may_work_in_pool(frames: Sequence[StackFrame]) -> bool:
    """Whether a whole stack has the loop of a worker, or is the Finalizer's or a Cleaner's at work."""
    return any(frame.site.method in _AT_WORK for frame in frames[-_OUTERMOST:])


class References:
    """Follows references from frames and tasks, for one report."""

    def __init__(self, jvm: Jvm, frames_of: FramesOf) -> None:
        self.frames_of = frames_of
        self._jvm = jvm
        self._objects = jvm.objects
        self._task_fields: dict[int, list[int]] = {}
        self._lineages: dict[int, list[str]] = {}
        self._places: dict[Site, list[Value]] = {}

    def lineage(self, oop: int) -> list[str]:
        """Names an object's class and then its superclasses."""
        objects = self._objects
        klass = objects.klass_of(oop)
        if not klass:
            raise CorruptError(f"the Java object at {oop:#x} has no class")
        if klass not in self._lineages:
            self._lineages[klass] = [objects.names.klass(one) for one in reversed(objects.fields.lineage(klass))]
        return self._lineages[klass]

    def unwrapped(self, task: int) -> list[int]:
        """Gives a task or a thread, and the tasks that it is wrapped around."""
        objects, found = self._objects, [task]
        for oop in found:
            klass = objects.klass_of(oop)
            if klass not in self._task_fields:
                fields = (f for one in objects.fields.lineage(klass) for f in objects.fields.declared(one).values())
                self._task_fields[klass] = [f.offset for f in fields if f.signature in _TASK_TYPES and not f.is_static]
            for offset in self._task_fields[klass]:
                if len(found) < _MOST_WRAPPERS and (inner := objects.load(oop + offset)) and inner not in found:
                    found.append(inner)
        return found

    def in_frames(self, thread: AnyThread, slot_in: Callable[[Site], int | None]) -> Iterator[int]:
        """Yields the object in one local variable of each frame for which `slot_in` names one, where that is known."""
        if all(slot_in(frame.site) is None for frame in self.frames_of(thread, False)):
            return
        frames = self.frames_of(thread, True)
        values = frame_values(self._jvm, frames, thread)
        for frame in frames:
            site, slot = frame.site, slot_in(frame.site)
            if slot is None or site.origin is None or site.approximate or frame.is_guess:
                continue
            oop = None
            if not site.origin.nmethod:
                oop = values.is_whole(frame) and values.reference_at(frame, values.local_address(frame, slot))
            elif site.origin.scope and not frame.registers.interrupted:
                if site not in self._places:
                    self._places[site] = ScopeValues(self._jvm, site.origin).locals
                places = self._places[site]
                oop = slot < len(places) and values.reference(frame, values.select(frame, places[slot]))
            if oop and self._objects.is_object(oop):
                yield oop
