"""Finds the runs of frames that are only machinery, which `explain` shows as one line each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby

from dbgplugin.model.frames import Kind
from dbgplugin.model.names import stable_name
from dbgplugin.model.owners import Owner, is_java, is_jvm, is_machinery, is_system, owner_of
from dbgplugin.model.report import Crash, Frame, Thread
from dbgplugin.render.escape import printable

_SHORTEST_RUN = 2
_FRAMES_CONSIDERED = 200


def machinery(thread: Thread, crash: Crash | None) -> dict[int, tuple[int, str]]:
    """Gives the end of each run and the words for it, by its start. `crash` is this thread's own."""
    frames = thread.frames
    # Nothing that is doubtful, or that the answer points at, is folded away.
    kept = {*thread.gaps, *(gap - 1 for gap in thread.gaps), thread.carrier_start}
    if crash:
        kept |= {crash.blame, None if crash.signal is None or crash.address is None else crash.frame}
    runs = {}
    for span in (range(_top(thread, crash)), range(_bottom(thread), len(frames))):
        for is_folded, group in groupby(span, lambda at: at not in kept and not frames[at].guess):
            run = list(group)
            if is_folded and len(run) >= _SHORTEST_RUN:
                words = _called(frames[run[0] : run[-1] + 1]) if span.start == 0 else "the start of the thread"
                runs[run[0]] = run[-1] + 1, printable(words)
    return runs


def _top(thread: Thread, crash: Crash | None) -> int:
    """Counts the frames that only report a crash, raise a signal or put the thread to sleep."""
    frames = thread.frames[:_FRAMES_CONSIDERED]
    if crash and crash.address is not None:
        # A handler of the program's own is worth seeing.
        return _count(frames[: crash.frame or 0], with_jvm=True)
    start = _count(frames[: crash.frame or 0], with_jvm=True) if crash else 0
    is_asleep_in_jvm = thread.vm_state == "blocked" and not crash and not thread.holdup and any(map(is_java, frames))
    return start + _count(frames[start:], with_jvm=is_asleep_in_jvm)


def _count(frames: Sequence[Frame], with_jvm: bool) -> int:
    def is_folded(frame: Frame) -> bool:
        return (is_machinery(frame) and (frame.module is not None or frame.kind == Kind.SIGNAL)) or (
            with_jvm and is_jvm(frame)
        )

    return next((at for at, frame in enumerate(frames) if not is_folded(frame)), len(frames))


def _bottom(thread: Thread) -> int:
    """Finds where the frames begin by which the JVM or its launcher started a Java thread."""
    frames = thread.frames
    for at in range(len(frames) - 1, max(len(frames) - _FRAMES_CONSIDERED, -1), -1):
        frame = frames[at]
        if is_java(frame):
            return at + 1 if thread.complete else len(frames)
        if not (frame.kind == Kind.STUB or is_system(frame) or owner_of(frame.module) in (Owner.JVM, Owner.LAUNCHER)):
            break
    return len(frames)


def _called(frames: Sequence[Frame]) -> str:
    """Names the function by which each library was entered, in the order of the calls."""
    return " > ".join(name for name, _ in groupby(_entries(frames[::-1])))


def _entries(outermost_first: Sequence[Frame]) -> Iterator[str]:
    for (is_signal, module), group in groupby(outermost_first, lambda frame: (frame.kind == Kind.SIGNAL, frame.module)):
        entry = next(group)
        yield "<signal handler called>" if is_signal else stable_name(entry) if entry.symbol else module or entry.name
