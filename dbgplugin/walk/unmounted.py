"""Walks virtual threads that no carrier is running. There may be millions, and most are alike."""

from __future__ import annotations

from dbgplugin.hotspot.threads.continuations import chunks
from dbgplugin.hotspot.threads.virtual_threads import VirtualThread
from dbgplugin.model.errors import TargetError
from dbgplugin.model.frames import StackFrame
from dbgplugin.model.options import Mode, WalkOptions
from dbgplugin.model.stack import Stack
from dbgplugin.walk.code_points import CodePoints
from dbgplugin.walk.frozen import LINK_WORDS, frames_in
from dbgplugin.walk.similar import SimilarStacks
from dbgplugin.walk.state import WalkState


def walk_unmounted(
    thread: VirtualThread, points: CodePoints, similar: SimilarStacks | None, options: WalkOptions
) -> Stack:
    """Walks a virtual thread that no carrier runs. With `similar`, chunks that are alike share their frames."""
    jvm = points.jvm
    stack = Stack(None, thread.name, state=thread.state, details=thread.details)
    state = WalkState(stack, None, options)
    try:
        for chunk in chunks(jvm, thread.continuation):
            start, base, size = len(stack.frames), chunk.sp - LINK_WORDS * jvm.memory.word_size, chunk.end - chunk.sp
            if similar and (found := similar.find(size, base)):
                stack.frames += found.frames
                state.check_depth()
                continue
            state.extend(frames_in(points, chunk))
            if similar and stack.frames[start:] and options.mode == Mode.MIXED:
                similar.add(size, base, chunk.end, stack.frames[start:])
    except TargetError as error:
        state.stopped(error.as_stop())
    # What a thread waits for goes on its top Java frame, so that is never shared.
    if (top := next((at for at, frame in enumerate(stack.frames) if frame.is_java), None)) is not None:
        stack.frames[top] = StackFrame(stack.frames[top].site, stack.frames[top].registers)
    return stack
