"""Adds locks, and locals if they are wanted, to stacks that have been walked."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Union

from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.threads.java_threads import JavaThread
from dbgplugin.hotspot.threads.virtual_threads import VirtualThread
from dbgplugin.hotspot.values.frame_values import FrameValues
from dbgplugin.hotspot.values.locks import Locks
from dbgplugin.hotspot.values.monitors import Monitors
from dbgplugin.model.stack import Stack

_Walked = Sequence[tuple[Stack, Union[JavaThread, VirtualThread, None]]]


def annotate(jvm: Jvm, monitors: Monitors, walked: _Walked, unlisted: _Walked, with_locals: bool) -> None:
    """Fills Frame.locks, and for `walked` Frame.locals."""
    locks = Locks(jvm, monitors)
    fill_locals = None
    if with_locals:
        from dbgplugin.hotspot.values.locals import Locals

        fill_locals = Locals(jvm).fill
    for number, (stack, thread) in enumerate((*walked, *unlisted)):
        if thread is not None:
            values = _values(jvm, stack, thread)
            locks.fill(stack.own_frames, thread, values)
            if fill_locals and number < len(walked):
                fill_locals(stack.frames, values)


def _values(jvm: Jvm, stack: Stack, thread: JavaThread | VirtualThread) -> FrameValues:
    if isinstance(thread, VirtualThread):
        return FrameValues(jvm, stack.frames, 0, thread.continuation)
    read = partial(jvm.objects.get_optional, thread.thread_object, "cont")
    continuation = jvm.threads.or_lose("the locks and locals of virtual threads", read) if thread.mounted else 0
    return FrameValues(jvm, stack.frames, thread.address, continuation or 0)
