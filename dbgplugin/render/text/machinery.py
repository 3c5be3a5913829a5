"""Finds the runs of frames that are only machinery, which `explain` shows as one line each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby, takewhile

from dbgplugin.model.frames import Kind
from dbgplugin.model.names import stable_name
from dbgplugin.model.owners import Owner, is_java, is_jvm, is_libc, is_machinery, is_system, owner_of, starts_thread
from dbgplugin.model.records import replace
from dbgplugin.model.report import Crash, Frame, Thread
from dbgplugin.model.waits import VmState
from dbgplugin.render.escape import printable

_SHORTEST_RUN = 2
_FRAMES_CONSIDERED = 200
_NAMELESS_STARTERS = 3  # clone, start_thread and the C++ runtime's, none of which is exported


def machinery(thread: Thread, crash: Crash | None) -> dict[int, tuple[int, str]]:
    """Gives the end of each run and the words for it, by its start. `crash` is this thread's own."""
    frames = thread.frames
    # Nothing that is doubtful, or that the answer points at, is folded away.
    kept = {*thread.gaps, *(gap - 1 for gap in thread.gaps), thread.carrier_start, *pointed_at(crash)}
    bottom = _bottom(thread)
    top, runs = range(min(_top(thread, crash), bottom)), {}
    for span in (top, range(bottom, len(frames))):
        for is_folded, group in groupby(span, lambda at: at not in kept and not frames[at].guess):
            run = list(group)
            if is_folded and len(run) >= _SHORTEST_RUN:
                words = _called(frames[run[0] : run[-1] + 1]) if span is top else "the start of the thread"
                runs[run[0]] = run[-1] + 1, printable(words)
    return runs


def pointed_at(crash: Crash | None) -> tuple[int | None, ...]:
    """Gives the indexes of the blamed frame and the faulting one. A signal that was sent has no faulting frame."""
    if crash is None:
        return ()
    return crash.blame, None if crash.signal is None or crash.address is None else crash.frame


def without_doubtful_line(frame: Frame) -> Frame:
    """Drops a line of the C library that may be an inlined function's: it is not worth the mark that it would need."""
    is_doubtful = frame.inlines_unread and is_libc(frame)
    return replace(frame, file=None, line=None, inlines_unread=False) if is_doubtful else frame


def _top(thread: Thread, crash: Crash | None) -> int:
    """Counts the frames that only report a crash, raise a signal or put the thread to sleep."""
    frames = thread.frames[:_FRAMES_CONSIDERED]
    if crash and crash.address is not None:
        # A handler of the program's own is worth seeing.
        return _count(frames[: crash.frame or 0], with_jvm=True)
    start = _count(frames[: crash.frame or 0], with_jvm=True) if crash else 0
    is_asleep_in_jvm = (
        thread.vm_state == VmState.BLOCKED and not crash and not thread.holdup and any(map(is_java, frames))
    )
    return start + _count(frames[start:], with_jvm=is_asleep_in_jvm)


def _count(frames: Sequence[Frame], with_jvm: bool) -> int:
    def is_folded(frame: Frame) -> bool:
        return (is_machinery(frame) and (frame.module is not None or frame.kind == Kind.SIGNAL)) or (
            with_jvm and is_jvm(frame)
        )

    return next((at for at, frame in enumerate(frames) if not is_folded(frame)), len(frames))


def _bottom(thread: Thread) -> int:
    """Finds where the frames begin that only started the thread."""
    frames = thread.frames
    end = len(frames)
    last = reversed(frames[-_FRAMES_CONSIDERED:])
    start = end - len(list(takewhile(lambda frame: frame.kind == Kind.STUB or _is_platforms(frame), last)))
    if 0 < start < end and is_java(frames[start - 1]):
        # A gap further up makes a stack incomplete, though the walk went on to its root.
        has_root = thread.complete or is_libc(frames[-1]) or any(map(starts_thread, frames[start:]))
        return start if has_root else end
    # With no Java frame to go by, the platform's frames may be the thread's work: a collection, or exit().
    at = end
    while at > 1 and _starts(thread, at - 1):
        at -= 1
    return at


def _starts(thread: Thread, at: int) -> bool:
    frame, from_root = thread.frames[at], len(thread.frames) - at
    if frame.symbol is None:
        return thread.complete and is_system(frame) and from_root <= _NAMELESS_STARTERS
    return starts_thread(frame) and (_is_platforms(frame) or from_root == 1)  # _start is in the program's own file


def _is_platforms(frame: Frame) -> bool:
    return frame.kind != Kind.SIGNAL and (is_system(frame) or owner_of(frame.module) in (Owner.JVM, Owner.LAUNCHER))


def _called(frames: Sequence[Frame]) -> str:
    """Names the function by which each library was entered, in the order of the calls."""
    return " > ".join(name for name, _ in groupby(_entries(frames[::-1])))


def _entries(outermost_first: Sequence[Frame]) -> Iterator[str]:
    for (is_signal, module), group in groupby(outermost_first, lambda frame: (frame.kind == Kind.SIGNAL, frame.module)):
        entry = next(group)
        yield "<signal handler called>" if is_signal else stable_name(entry) if entry.symbol else module or entry.name
