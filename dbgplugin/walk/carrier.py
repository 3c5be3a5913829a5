"""Joins a mounted virtual thread's frames, on the stack and in the heap, to those of its carrier."""

from __future__ import annotations

from dbgplugin.hotspot.code.codecache import Blob
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.threads import continuations
from dbgplugin.model.errors import CorruptError, TargetError, UnwindError
from dbgplugin.model.frames import Kind, Site
from dbgplugin.model.registers import Registers, Via
from dbgplugin.model.stops import Stop, StopReason
from dbgplugin.model.waits import VmState
from dbgplugin.walk.code_points import CodePoints
from dbgplugin.walk.frozen import frozen_frames
from dbgplugin.walk.state import DepthError, WalkState

_MOVING = Stop(StopReason.FRAMES_IN_MOTION, "the JVM is moving a virtual thread's frames between stack and heap")


def entry_frame(jvm: Jvm, entry_field: int, state: WalkState) -> Registers:
    """The carrier's frame above which the continuation runs. `entry_field` is where the thread points to it."""
    continuation = _continuation(jvm, state)
    if not continuation or state.thread is None:
        raise CorruptError("a frame returns into a continuation, but its thread runs none")
    entry = jvm.memory.word(state.thread.address + entry_field)
    for _ in range(min(state.continuations_passed, continuations.MAX_NESTING)):
        entry = jvm.memory.word(entry)  # an entry starts with its parent
    blob = continuations.entry_blob(jvm, continuation)
    return Registers(blob.code_start, entry, None, Via.CONTINUATION)


def entry_frame_while_thawing(jvm: Jvm, blob: Blob, state: WalkState) -> Registers | None:
    """Finds the carrier's frame for a stub that thaws frames, which has no caller yet; else None."""
    entry_field = continuations.entry_field_in(jvm, blob)
    if entry_field is None:
        return None
    if len(state.frames) > 1:  # the JVM's C++ code, above the stub, may have taken some out of their chunk
        state.gap(_MOVING)
    return entry_frame(jvm, entry_field, state)


def check_yield(points: CodePoints, site: Site, caller: Registers, state: WalkState) -> None:
    """Marks a gap if a yielding thread's frames may have left the stack.

    After the freeze, only a register tells whether the frames have left the stack or the thread was pinned.
    """
    if _is_yield(site) and (point := points.at(caller.pc)):
        is_yield0 = any(site.method == "yield0" for site in point.sites)
        if points.jvm.interpreter.contains(caller.pc):
            is_yield0 = points.jvm.methods.at(points.jvm.frames.interpreted(caller)[0]).name == "yield0"
        if not is_yield0:
            state.gap(_MOVING)


def add_frozen_frames(points: CodePoints, state: WalkState) -> None:
    """Adds the frozen frames of the continuation whose entry the walk has come to."""
    top = next((frame for frame in state.frames if frame.is_java), None)
    is_freezing = top is not None and _is_yield(top.site) and top is not state.frames[0]
    # A thread that waits for a collection has not begun to copy.
    if is_freezing and state.thread and state.thread.vm_state != VmState.BLOCKED:
        state.gap(_MOVING)
        return
    try:
        if continuation := _continuation(points.jvm, state):
            state.extend(frozen_frames(points, continuation))
    except DepthError:
        raise
    except TargetError as error:
        state.gap(error.as_stop())


def _is_yield(site: Site) -> bool:
    return site.kind == Kind.JNI and (site.class_name, site.method) == (continuations.CONTINUATION, "doYield")


def _continuation(jvm: Jvm, state: WalkState) -> int:
    if state.thread is None or not state.thread.thread_object:
        raise UnwindError("a continuation runs on a thread that the JVM does not list")
    return continuations.mounted_continuation(jvm, state.thread.thread_object, state.continuations_passed)
