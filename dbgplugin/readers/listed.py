"""Makes threads and a crash of stacks that another program has listed, which knew nothing of Java frames."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from dbgplugin.model.bad_pointers import NEVER_MAPPED
from dbgplugin.model.frames import Kind
from dbgplugin.model.kinds import Access
from dbgplugin.model.names import stable_name
from dbgplugin.model.owners import ABORT, SIGNAL_TRAMPOLINES, THREAD_START, Owner, is_jvm, is_libc, owner_of
from dbgplugin.model.records import replace
from dbgplugin.model.report import Crash, Evidence, Frame, Thread
from dbgplugin.model.stops import StopReason
from dbgplugin.model.target import SI_TKILL

NO_JVM = "nothing in it shows that the process was a JVM"
_HANDLER = re.compile(r"JVM_handle_\w+_signal|(java)?[sS]ignalHandler|crash_handler")
_RAISING = re.compile(r"(__GI)?_*(raise|pthread_kill\w*)")
_SEARCHED = 200  # frames, for a signal handler's


def is_nameless(frame: Frame) -> bool:
    """Whether it is in no library: Java code, one of the JVM's stubs, or a word that was mistaken for a frame."""
    return frame.kind == Kind.NATIVE and frame.module is None and frame.symbol is None


def with_signal_frames(frames: Sequence[Frame | None]) -> list[Frame | None]:
    """Marks the frames that the kernel put between a handler and what it interrupted."""
    marked = list(frames)
    for at, (callee, frame) in enumerate(zip([None, *frames], frames[:_SEARCHED])):
        follows_handler = callee is not None and _HANDLER.fullmatch(callee.symbol or "")
        if frame and (frame.symbol in SIGNAL_TRAMPOLINES or (follows_handler and is_libc(frame))):
            marked[at] = Frame(Kind.SIGNAL, frame.pc, frame.via)
    return marked


def listed_thread(tid: int | None, name: str, listed: Iterable[Frame | None], why: str) -> Thread:
    """Keeps the first of each run of nameless frames, and marks a gap after it. None stands for missing frames."""
    frames: list[Frame] = []
    gaps: dict[int, None] = {}
    for frame in listed:
        if frame is None or (is_nameless(frame) and len(frames) in gaps and frames and is_nameless(frames[-1])):
            gaps[len(frames)] = None
            continue
        is_fault = not frames or frames[-1].kind == Kind.SIGNAL
        frames.append(frame)
        if is_nameless(frame) and not (is_fault and frame.pc < NEVER_MAPPED):  # a bad call's own caller follows it
            gaps[len(frames)] = None
    is_whole = not gaps and bool(frames) and bool(THREAD_START.match(frames[-1].symbol or ""))
    detail = None if is_whole else why if gaps else "its outer frames are not listed"
    gaps.pop(len(frames), None)
    stop = None if is_whole else StopReason.NOT_IN_LOG
    return Thread(tid, name, is_whole, tuple(frames), stop=stop, stop_detail=detail, gaps=tuple(gaps))


def handled_fault(frames: Sequence[Frame]) -> int | None:
    """Finds the frame whose signal the JVM's handler took for fatal. The handler itself may have faulted again.

    If the stack is cut before the first fault, that lies past its end.
    """
    fault, is_in_jvm = None, False
    for at, frame in enumerate(frames[:_SEARCHED]):
        if frame.kind == Kind.SIGNAL and is_in_jvm and (fault is None or _is_reporting(frames[fault:at])):
            fault = at + 1
        is_in_jvm = is_in_jvm or is_jvm(frame) or _is_reporting([frame])
    return len(frames) if fault and _is_reporting(frames[fault:_SEARCHED]) else fault


def _is_reporting(frames: Sequence[Frame]) -> bool:
    return any((frame.symbol or "").startswith("VMError::report") for frame in frames)


def has_aborted(frames: Sequence[Frame]) -> bool:
    return any(stable_name(frame) in ABORT for frame in frames[:_SEARCHED])


def is_dying(frames: Sequence[Frame]) -> bool:
    return has_aborted(frames) or _is_reporting(frames[:_SEARCHED])


def at_fault(crash: Crash, thread: Thread, index: int) -> Crash:
    """Points a crash at its frame. A pc that can be no code is the address that a bad call went to."""
    crash = replace(crash, tid=thread.tid, frame=index if index < len(thread.frames) else None)
    frame = thread.frames[index] if crash.frame is not None else None
    if (
        frame
        and is_nameless(frame)
        and frame.pc < NEVER_MAPPED
        and crash.signal in (None, "SIGSEGV")
        and not frame.guess
    ):
        evidence = replace(crash.evidence or Evidence(), access=Access.EXECUTE)
        return replace(crash, signal="SIGSEGV", address=frame.pc, evidence=evidence)
    if frame and crash.signal and crash.signal != "SIGABRT" and _RAISING.fullmatch(frame.symbol or ""):
        return replace(crash, code=SI_TKILL, address=None)
    return crash


def shows_jvm(threads: Iterable[Thread]) -> bool:
    return any(
        owner_of(frame.module) in (Owner.JVM, Owner.LAUNCHER, Owner.JDK) or (frame.symbol or "").startswith("Java_")
        for thread in threads
        for frame in thread.frames
    )
