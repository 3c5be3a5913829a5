"""The locks of each frame: those that it holds, and the one that its thread waits for."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Optional, TypeVar

from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.metadata.methods import ACC_STATIC, ACC_SYNCHRONIZED
from dbgplugin.hotspot.threads.java_threads import JavaThread
from dbgplugin.hotspot.threads.virtual_threads import VirtualThread
from dbgplugin.hotspot.values.debug_values import ScalarReplaced, ScopeMonitor, ScopeValues
from dbgplugin.hotspot.values.frame_values import FrameValues
from dbgplugin.hotspot.values.monitors import WAITS, Monitors, Wait, identity
from dbgplugin.model.errors import CorruptError, attempt
from dbgplugin.model.frames import JavaOrigin, Kind, Site, StackFrame, site_of
from dbgplugin.model.kinds import InDump, Relation
from dbgplugin.model.names import is_lambda_class
from dbgplugin.model.records import replace
from dbgplugin.model.report import Lock

_HELD = "the locks that frames hold"
_NMETHOD_TAIL_BYTES = 48
_is_java = attrgetter("site.method")
_T = TypeVar("_T")
_LockReader = Callable[[], Optional[Lock]]


class Locks:
    """Reads the locks of frames, for one report."""

    def __init__(self, jvm: Jvm, monitors: Monitors) -> None:
        self._jvm = jvm
        self._objects = jvm.objects
        self._monitors = monitors
        # Code holds the same number of monitors whenever it is at one place, so one empty frame speaks for its Site.
        self._lock_free: set[Site] = set()
        self._scope_monitors: dict[Site, list[ScopeMonitor]] = {}

    def fill(self, frames: list[StackFrame], thread: JavaThread | VirtualThread, values: FrameValues) -> None:
        lock_free = self._lock_free
        for frame in () if lock_free.issuperset(map(site_of, frames)) else frames:
            if frame.site not in lock_free:
                # A frame that is being built or taken down holds what it seems to only if the object confirms it.
                in_flux = frame.registers.interrupted or frame.is_guess
                or_lose = attempt if in_flux else self._or_lose
                readers = or_lose(partial(self._held, frame, thread, values))
                frame.locks = tuple(filter(None, map(or_lose, readers or ())))
                if frame.site.origin is None or (readers == [] and not in_flux):
                    lock_free.add(frame.site)
        if (wait := self._monitors.wait_of(thread)) and (top := next(filter(_is_java, frames), None)):
            self._jvm.threads.or_lose(WAITS, lambda: self._add_wait(top, wait))

    def _or_lose(self, read: Callable[[], _T]) -> _T | None:
        return self._jvm.threads.or_lose(_HELD, read)

    def _add_wait(self, top: StackFrame, wait: Wait) -> None:
        in_wait = top.site.class_name == "java.lang.Object" and top.site.method in ("wait", "wait0")
        held = top.locks
        if wait.relation == Relation.WAITING_TO_LOCK and in_wait:
            wait = wait._replace(relation=Relation.WAITING_TO_RELOCK)
        elif wait.relation == Relation.WAITING_TO_LOCK and held and held[0].address == wait.oop:
            held = held[1:]  # a frame lists a monitor from the moment that it tries to enter it
        elif wait.monitor and not in_wait:
            wait = wait._replace(in_dump=InDump.ABSENT)  # native code or the JVM itself asked for it
        is_wrapper = top.site.kind == Kind.JNI and top.site.origin and top.site.origin.nmethod
        if is_wrapper and wait.relation in (Relation.WAITING_ON, Relation.WAITING_TO_RELOCK):
            wait = wait._replace(in_dump=wait.in_dump or InDump.NO_OBJECT)
        awaited = replace(self._lock(wait.relation, wait.oop), monitor=wait.monitor or None, in_dump=wait.in_dump)
        if wait.owner:
            owner = self._monitors.label(wait.owner)
            awaited = replace(awaited, owner=owner.name, owner_id=owner.java_id, owner_tid=owner.tid)
        top.locks = (awaited, *held)

    def _lock(self, relation: Relation, oop: int) -> Lock:
        objects = self._objects
        name = objects.class_name(oop)
        if name == "java.lang.Class":
            return Lock(relation, name, oop, mirror_of=objects.mirrored_name(oop))
        suffix = self._jvm.classes.labels(objects.klass_of(oop)).suffix if is_lambda_class(name) else ""
        return Lock(relation, name + suffix, oop)

    def _held(self, frame: StackFrame, thread: JavaThread | VirtualThread, values: FrameValues) -> list[_LockReader]:
        """Makes a reader for each lock that a frame holds, so that one that cannot be read costs no other."""
        origin = frame.site.origin
        if origin is None:
            return []
        if origin.scope and origin.nmethod:
            monitors = self._scope_monitors.get(frame.site)
            if monitors is None:
                monitors = self._scope_monitors[frame.site] = ScopeValues(self._jvm, origin).monitors
            return [partial(self._held_in_scope, frame, monitor, thread, values) for monitor in monitors]
        if origin.nmethod:
            oops = self._locked_by_wrapper(frame, origin, values)
        elif values.is_whole(frame):
            oops = values.locked_objects(frame)
        else:
            raise CorruptError(f"the interpreted frame at {frame.registers.sp:#x} is not whole")
        return [partial(self._confirmed, Relation.LOCKED, oop, frame, thread) for oop in oops]

    def _held_in_scope(
        self, frame: StackFrame, monitor: ScopeMonitor, thread: JavaThread | VirtualThread, values: FrameValues
    ) -> Lock | None:
        owner = values.select(frame, monitor.owner)
        if isinstance(owner, ScalarReplaced):
            if mirror := values.reference(frame, owner.mirror):
                return Lock(Relation.ELIMINATED, self._objects.names.klass(self._objects.mirrored(mirror)))
        elif oop := values.reference(frame, owner):
            return self._confirmed(Relation.ELIMINATED if monitor.eliminated else Relation.LOCKED, oop, frame, thread)
        raise CorruptError(f"the frame at {frame.registers.sp:#x} keeps a locked object where it cannot be found")

    def _confirmed(
        self, relation: Relation, oop: int, frame: StackFrame, thread: JavaThread | VirtualThread
    ) -> Lock | None:
        """Gives a lock only if its object confirms it: an interrupted frame may be half way into or out of it."""
        if not self._objects.is_object(oop):
            raise CorruptError(f"the frame at {frame.registers.sp:#x} has locked {oop:#x}, which is no object")
        if frame.registers.interrupted and not self._monitors.is_held_by(oop, identity(thread)):
            return None
        return self._lock(relation, oop)

    def _locked_by_wrapper(self, frame: StackFrame, origin: JavaOrigin, values: FrameValues) -> list[int]:
        """Finds what a synchronized native method has locked.

        The compiled wrapper of a synchronized native method has no debug information.
        """
        jvm = self._jvm
        method = jvm.methods.at(origin.method)
        if not method.access_flags & ACC_SYNCHRONIZED:
            return []
        if method.access_flags & ACC_STATIC:
            return [self._objects.mirror(method.holder)]
        blob = jvm.code.blob_at(origin.nmethod)
        # The offsets of the receiver and the lock record are not exported. They share their place with the OSR link,
        # or in older JVMs are about the last thing in an nmethod.
        end = jvm.structs.size_of(vm.NMETHOD)
        for place in (jvm.structs.offset(vm.NMETHOD_OSR_LINK), *range(end - 8, end - _NMETHOD_TAIL_BYTES, -4)):
            receiver, record = jvm.memory.unpack(jvm.memory.layout("ii"), origin.nmethod + place)
            if blob and 0 <= receiver < record < blob.frame_size and not (receiver | record) % jvm.memory.word_size:
                oop = values.reference_at(frame, frame.registers.sp + receiver)
                if self._objects.is_object(oop) and self._objects.is_instance(oop, method.class_name):
                    return [oop]
        raise CorruptError(f"the receiver of the synchronized native method {method.name} was not found")
