"""Adds locks, and locals if they are wanted, to stacks that have been walked."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from dbgplugin.hotspot.threads.java_threads import JavaThread
from dbgplugin.hotspot.threads.virtual_threads import VirtualThread
from dbgplugin.hotspot.values.frame_values import FrameValues
from dbgplugin.hotspot.values.locks import Locks
from dbgplugin.hotspot.values.monitors import Monitors
from dbgplugin.model.errors import attempt
from dbgplugin.model.walk import Stack

if TYPE_CHECKING:
    from dbgplugin.hotspot.jvm import Jvm


def annotate(
    jvm: Jvm, walked: Sequence[tuple[Stack, JavaThread | VirtualThread | None]], with_locals: bool
) -> list[list[str]]:
    """Fills Frame.locks and Frame.locals, and gives the deadlocks that these threads are in or wait for."""
    monitors = Monitors(jvm, [thread for _, thread in walked if isinstance(thread, VirtualThread)])
    locks = Locks(jvm, monitors)
    fill_locals = None
    if with_locals:
        from dbgplugin.hotspot.values.locals import Locals

        fill_locals = Locals(jvm).fill
    for stack, thread in walked:
        if thread is not None:
            values = _values(jvm, stack, thread)
            locks.fill(stack.frames, thread, values)
            if fill_locals:
                fill_locals(stack.frames, values)
    return attempt(lambda: monitors.deadlocks(thread for _, thread in walked if thread is not None)) or []


def _values(jvm: Jvm, stack: Stack, thread: JavaThread | VirtualThread) -> FrameValues:
    if isinstance(thread, VirtualThread):
        return FrameValues(jvm, stack.frames, 0, thread.continuation)
    continuation = attempt(partial(jvm.objects.get_optional, thread.thread_object, "cont")) if thread.mounted else 0
    return FrameValues(jvm, stack.frames, thread.address, continuation or 0)
