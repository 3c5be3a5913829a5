"""Chooses the frame to look at first."""

from __future__ import annotations

import re
from collections.abc import Callable

from dbgplugin.diagnose.aborts import is_bystander
from dbgplugin.diagnose.case import Case
from dbgplugin.diagnose.jvm_deaths import exhausted_memory, is_unhandled_check
from dbgplugin.model.frames import Kind
from dbgplugin.model.names import stable_name
from dbgplugin.model.owners import (
    JNI_FUNCTION,
    is_java,
    is_jdk_library,
    is_jvm,
    is_library,
    is_machinery,
    is_own,
    is_system,
)
from dbgplugin.model.report import Cause, Frame
from dbgplugin.model.unsafe import is_unsafe_access

_FRAMES_CONSIDERED = 1000
_PLUMBING = re.compile(r"java\.lang\.invoke\.|jdk\.internal\.(foreign|misc)\.|java\.lang\.foreign\.")


def blame(case: Case, cause: Cause) -> int | None:
    """An index into the crashed thread's frames."""
    if cause.kind == "killed" or case.crash.frame is None or (cause.kind == "abort" and is_bystander(case)):
        return None
    if is_unhandled_check(case):  # the handler that ran in the JVM's place, if it is still there
        return next((at for at, frame in enumerate(case.handlers) if not is_machinery(frame)), None)
    index = _blamed(case, cause)
    if index is None or case.thread is None:
        return None
    # Past a gap or the thread's start, what is to blame is among the frames that could not be found.
    is_lost = any(case.first < gap <= case.first + index for gap in case.thread.gaps)
    return None if is_lost and not is_java(case.frames[index]) else case.first + index


def _blamed(case: Case, cause: Cause) -> int | None:
    frames = case.frames[:_FRAMES_CONSIDERED]

    def first(wanted: Callable[[Frame], bool], start: int = 0) -> int | None:
        return next((at for at in range(start, len(frames)) if wanted(frames[at])), None)

    if cause.kind == "stack-overflow" and case.recursion:
        recursive = first(lambda frame: stable_name(frame) in case.recursion and is_own(frame))
        return first(lambda frame: stable_name(frame) in case.recursion) if recursive is None else recursive
    skipped = int(cause.kind == "bad-call" and bool(frames) and frames[0].pc == case.crash.address)
    top = first(lambda frame: not is_machinery(frame), max(skipped, len(case.machinery)))
    if top is None:
        return None
    own = first(is_own, top)
    if own is None:
        return top
    between = frames[top:own]
    if cause.kind == "out-of-memory" and exhausted_memory(case) != "native":
        return first(lambda frame: is_own(frame) and not is_jdk_library(frame), own) or own
    if any(is_unsafe_access(frame.class_name, frame.method) for frame in between):
        return own
    if cause.kind != "jvm-error" and is_library(frames[own]) and _is_jni_call(between):
        return own
    # A stub is a helper like memcpy, and a downcall has nothing but the JDK's plumbing behind it.
    code = first(lambda frame: frame.kind != Kind.STUB and not _PLUMBING.match(frame.class_name or ""), top)
    return top if code is None or not is_java(frames[code]) else code


def _is_jni_call(frames: tuple[Frame, ...]) -> bool:
    """The JVM trusts what native code passes to it. A stripped JVM has no name for the function that was called."""
    inside = [frame for frame in frames if not is_machinery(frame) or is_jvm(frame)]
    if not inside or not all(is_jvm(frame) or is_system(frame) for frame in inside):
        return False
    return inside[-1].symbol is None or bool(JNI_FUNCTION.match(inside[-1].symbol))
