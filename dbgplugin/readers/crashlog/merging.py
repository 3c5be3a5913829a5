"""Fills in a core's report from the log of the same process. A cut core has lost the JVM's data, which lies last."""

from __future__ import annotations

import os
from collections.abc import Sequence
from itertools import takewhile

from dbgplugin.model.frames import Kind
from dbgplugin.model.names import base_name
from dbgplugin.model.owners import is_java
from dbgplugin.model.records import replace
from dbgplugin.model.registers import Via
from dbgplugin.model.report import Frame, Report, Thread
from dbgplugin.model.target import Target
from dbgplugin.readers.crashlog.frames import VIA_LOG
from dbgplugin.readers.crashlog.log import CrashLog
from dbgplugin.readers.crashlog.machine import Machine
from dbgplugin.readers.crashlog.stack import is_native_method

_MAY_BE_CUT = "the log may not have the callers of the last frame"


def is_of_process(log: CrashLog, core: Target) -> bool:
    """Whether a log and a core are of one process.

    In containers, many JVMs have one pid and the same thread ids, but each loads its libraries elsewhere.
    """
    if log.pid is None or log.pid != core.pid:
        return False
    starts: dict[str, set[int]] = {}
    for mapping in core.mappings():
        starts.setdefault(base_name(mapping.path or ""), set()).add(mapping.start - mapping.file_offset)
    logged = [(base_name(library.path), library.start) for library in Machine(log).libraries]
    agreements = [start in starts[name] for name, start in logged if name in starts]
    has_thread = any(log.thread.tid in (thread.tid, thread.inner_tid) for thread in core.threads())
    return all(agreements) and (has_thread if log.thread.has_system_id else bool(agreements))


def merged(report: Report, logged: Report, log_path: str) -> Report:
    """Adds what a log knows to a core's report.

    `logged` is the log's own report. Where it has given the crash, that is not yet diagnosed.
    """
    name, from_log = os.path.basename(log_path), logged.threads[0]
    report = replace(report, notes=logged.notes)
    # Another thread may have taken the last signal.
    from_core = next((thread for thread in report.threads if thread.tid == from_log.tid), report.crashed_thread)
    is_minidump = bool(logged.crash and logged.crash.evidence and logged.crash.evidence.os == "windows")
    # The minidump of an error of the JVM's own has no exception, and may not have the stack that shows the error.
    if (report.crash is None and not is_minidump) or logged.crash is None or from_core is None:
        return report
    if report.crash and report.jvm and (from_core.complete or _java_count(from_core) >= _java_count(from_log)):
        return report
    thread, kept = _spliced(from_core, from_log)
    crash = replace(logged.crash, tid=thread.tid or 0, frame=_index(thread.frames, logged))
    if crash.signal is None and report.crash:
        crash = replace(crash, signal=report.crash.signal, code=report.crash.code)
    known = {other.tid: other for other in logged.threads}
    others = [_named(other, known.get(other.tid)) for other in report.threads if other is not from_core]
    core = "minidump" if is_minidump else "core"
    if kept == len(thread.frames):
        frames = f"the crashed thread's frames are all from the {core}"
    elif kept:
        frames = f"the crashed thread's frames #0 to #{kept - 1} are from the {core}, and the rest from the log"
    else:
        frames = "so are all of the crashed thread's frames"
    origin = f"the {core} is not enough, so the crash and the threads' names are from {name}; {frames}"
    return replace(
        report,
        threads=(thread, *others),
        jvm=report.jvm or logged.jvm,
        crash=crash,
        findings=(),
        other_crashes=report.other_crashes or logged.other_crashes,
        warnings=(origin, *report.warnings, *(f"{name}: {text}" for text in logged.warnings)),
    )


def with_native_frames(logged: Report, listed: Report) -> Report:
    """Adds to a log's report the native frames that a debugger or macOS has listed for the same crash."""
    ours, theirs = logged.crashed_thread, listed.crashed_thread
    if logged.crash is None or listed.crash is None or listed.crash.frame is None or theirs is None:
        return logged
    first = listed.crash.frame
    end = min((gap for gap in theirs.gaps if gap > first), default=len(theirs.frames))
    native = list(takewhile(lambda frame: frame.module or frame.symbol, theirs.frames[first:end]))
    ours = ours or replace(theirs, frames=(), gaps=())
    top = list(takewhile(lambda frame: frame.kind == Kind.NATIVE, ours.frames))
    known = {frame.pc: frame for frame in top if frame.pc}
    # The log is sure of the faulting frame, which macOS leaves out.
    has_gap = first in theirs.gaps and bool(top) and not any(_is_same_function(top[0], frame) for frame in native[:1])
    inner = top[:1] if first in theirs.gaps else []
    added = native[1:] if inner and not has_gap else native
    if (
        not native
        or (ours.frames and not top)
        or not (set(ours.gaps) & set(range(len(top) + 1)) or len(added) + len(inner) > len(top))
    ):
        return logged
    if len(inner) + len(added) < len(top):
        return logged
    frames = [*inner, *(_best(frame, known.get(frame.pc)) for frame in added)]
    rest, shift = ours.frames[len(top) :], len(frames) - len(top)
    gaps = [gap + shift for gap in ours.gaps if gap > len(top)]
    if rest and not is_native_method(frames[-1]) and (len(top) in ours.gaps or rest[0].guess):
        gaps.insert(0, len(frames))
    thread = replace(ours, frames=(*frames, *rest), gaps=tuple(gaps))
    if ours.gaps and not gaps:
        thread = replace(thread, stop_detail=_MAY_BE_CUT)
    others = (other for other in logged.threads if other is not ours)
    return replace(logged, threads=(thread, *others), crash=replace(logged.crash, frame=0, cause=None))


def _is_same_function(one: Frame, other: Frame) -> bool:
    return one.symbol is not None and (one.module, one.symbol) == (other.module, other.symbol)


def _best(listed: Frame, logged: Frame | None) -> Frame:
    """Combines two accounts of a frame. A log knows the library, and a debugger may know the line."""
    if logged is None or (logged.symbol and not listed.file):
        return logged or listed
    return replace(listed, module=logged.module, module_offset=logged.module_offset)


def _java_count(thread: Thread) -> int:
    return sum(map(is_java, thread.frames))


def _spliced(core: Thread, log: Thread) -> tuple[Thread, int]:
    """Joins the core's stack to the log's, and says how many of the frames are the core's."""
    thread = replace(log, tid=core.tid, cpu_seconds=core.cpu_seconds)
    if core.complete or not log.frames:
        stack = {name: getattr(core, name) for name in ("frames", "gaps", "complete", "stop", "stop_detail")}
        return replace(thread, **stack), len(core.frames)
    kept, taken, has_gap = _seam(core, log)
    gaps = [kept] if has_gap else []
    gaps += [gap - taken + kept for gap in log.gaps if gap > taken or not kept]
    thread = replace(thread, frames=(*core.frames[:kept], *log.frames[taken:]), gaps=tuple(gaps))
    if has_gap:
        thread = replace(thread, complete=False, stop=core.stop, stop_detail=core.stop_detail)
    elif log.gaps and not gaps:
        thread = replace(thread, stop_detail=_MAY_BE_CUT)
    return thread, kept


def _native_top(thread: Thread) -> list[int]:
    """The pcs of the innermost frames that are sure to be native."""
    frames = thread.frames[: min(thread.gaps, default=len(thread.frames))]
    return [frame.pc for frame in takewhile(_is_native, frames)]


def _is_native(frame: Frame) -> bool:
    """Whether a frame is surely native.

    Without the JVM's data, generated code looks like native code in no library. Only a faulting pc may be that.
    """
    if frame.kind != Kind.NATIVE:
        return frame.kind == Kind.SIGNAL
    return frame.via != Via.FRAME_POINTER if frame.module else frame.via in (Via.SIGNAL, Via.REGISTERS, VIA_LOG)


def _seam(core: Thread, log: Thread) -> tuple[int, int, bool]:
    """How many of the core's frames are kept, how many of the log's they stand for, and whether a gap follows."""
    ours, logged = _native_top(core), _native_top(log)
    if log.frames[0].pc in ours and not logged:  # a fault in generated code
        return ours.index(log.frames[0].pc), 0, False
    if not set(ours).intersection(logged):
        return 0, 0, False
    if ours[-1] in logged:
        # In a recursion, only the count tells which call it is.
        taken = len(ours) - ours.index(logged[0]) if logged[0] in ours else 0
        taken = taken if logged[taken - 1 : taken] == ours[-1:] else logged.index(ours[-1]) + 1
        return len(ours), taken, taken in log.gaps
    taken = next((at for at, frame in enumerate(log.frames) if frame.kind != Kind.NATIVE), len(log.frames))
    return len(ours), taken, taken < len(log.frames) and not is_native_method(core.frames[len(ours) - 1])


def _index(frames: Sequence[Frame], logged: Report) -> int | None:
    """Finds the faulting frame, which follows the handler's. With no fault, the stack counts from its top."""
    first = logged.threads[0].frames[:1] if logged.crash and logged.crash.signal else ()
    return next((at for at, frame in enumerate(frames) if first and frame.pc == first[0].pc), 0 if frames else None)


def _named(thread: Thread, logged: Thread | None) -> Thread:
    if logged is None or thread.address is not None:
        return thread
    return replace(thread, name=logged.name, daemon=logged.daemon, vm_state=logged.vm_state, address=logged.address)
