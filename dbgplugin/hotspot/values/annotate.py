"""Adds locks, and locals if they are wanted, to stacks that have been walked."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, partial

from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.threads.java_threads import JavaThread
from dbgplugin.hotspot.threads.virtual_threads import VirtualThread
from dbgplugin.hotspot.values import locals as java_locals
from dbgplugin.hotspot.values.frame_values import FrameValues
from dbgplugin.hotspot.values.locks import Locks
from dbgplugin.hotspot.values.monitors import Monitors
from dbgplugin.model.errors import CorruptError
from dbgplugin.model.frames import StackFrame
from dbgplugin.model.stack import Stack


class Annotator:
    """Adds locks and locals to the stacks of one report."""

    def __init__(self, jvm: Jvm, monitors: Monitors) -> None:
        self._jvm = jvm
        self._locks = Locks(jvm, monitors)
        self._is_compacting = jvm.threads.are_displaced()

    def fill(self, stack: Stack, thread: JavaThread | VirtualThread, with_locals: bool) -> None:
        if self._is_compacting:  # a frame's reference may now lead to another object
            self._jvm.threads.lose("locks and locals", CorruptError("objects are not where references lead"))
            return
        values = frame_values(self._jvm, stack.frames, thread)
        self._locks.fill(stack.own_frames, thread, values)
        if with_locals:
            self._locals.fill(stack.frames, values)

    @cached_property
    def _locals(self) -> java_locals.Locals:
        return java_locals.Locals(self._jvm)


def frame_values(jvm: Jvm, frames: Sequence[StackFrame], thread: JavaThread | VirtualThread) -> FrameValues:
    if isinstance(thread, VirtualThread):
        return FrameValues(jvm, frames, 0, thread.continuation)
    read = partial(jvm.objects.get_optional, thread.thread_object, "cont")
    continuation = jvm.threads.or_lose("the locks and locals of virtual threads", read) if thread.mounted else 0
    return FrameValues(jvm, frames, thread.address, continuation or 0)
