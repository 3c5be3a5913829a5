"""Fills in a core's report from the log of the same process. A cut core has lost the JVM's data, which lies last."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from dbgplugin.crashlog.log import CrashLog
from dbgplugin.crashlog.machine import Machine, base_name
from dbgplugin.crashlog.stack import is_native_method
from dbgplugin.diagnose.frames import is_java
from dbgplugin.model.frames import Kind
from dbgplugin.model.report import Frame, Report, Thread
from dbgplugin.model.target import Target


def is_of_process(log: CrashLog, core: Target) -> bool:
    """In containers, many JVMs have one pid and the same thread ids, but each loads its libraries elsewhere."""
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
    """`logged` is the log's own report. Where it has given the crash, that is not yet diagnosed."""
    name, ours, theirs = os.path.basename(log_path), logged.threads[0], report.crashed_thread
    report = replace(report, notes=logged.notes)
    if report.crash is None or logged.crash is None or theirs is None or theirs.complete:
        return report
    if report.jvm and sum(map(is_java, theirs.frames)) >= max(sum(map(is_java, ours.frames)), 1):
        return report
    if ours.tid != theirs.tid and any(thread.tid == ours.tid for thread in report.threads):
        theirs = next(thread for thread in report.threads if thread.tid == ours.tid)  # another took the last signal
    kept, taken, has_gap = _seam(theirs, ours)
    frames = (*theirs.frames[:kept], *ours.frames[taken:])
    gaps = [kept] * has_gap + [gap - taken + kept for gap in ours.gaps if gap > taken or not kept]
    thread = replace(ours, tid=theirs.tid, frames=frames, gaps=tuple(gaps), cpu_seconds=theirs.cpu_seconds)
    if has_gap:
        thread = replace(thread, complete=False, stop=theirs.stop, stop_detail=theirs.stop_detail)
    elif ours.gaps and not gaps:
        thread = replace(thread, stop_detail="the log may not have the callers of the last frame")
    crash = replace(logged.crash, tid=thread.tid or 0, frame=_index(frames, ours) if logged.crash.signal else 0)
    if crash.signal is None:
        crash = replace(crash, signal=report.crash.signal, code=report.crash.code)
    known = {other.tid: other for other in logged.threads}
    others = [_named(other, known.get(other.tid)) for other in report.threads if other is not theirs]
    parts = f"frames #0 to #{kept - 1} of the crashed thread are from the core, and the rest"
    parts = parts if kept else "all of the crashed thread's frames are"
    origin = f"the core is not enough, so the crash and the threads' names are from {name}; {parts} from the log"
    return replace(
        report,
        threads=(thread, *others),
        jvm=report.jvm or logged.jvm,
        crash=crash if frames else replace(crash, frame=None),
        findings=(),
        other_crashes=report.other_crashes or logged.other_crashes,
        warnings=(origin, *report.warnings, *(f"{name}: {text}" for text in logged.warnings)),
    )


def _is_sure_native(frame: Frame) -> bool:
    return frame.kind in (Kind.NATIVE, Kind.SIGNAL) and (frame.via != "frame-pointer")


def _seam(core: Thread, log: Thread) -> tuple[int, int, bool]:
    """How many of the core's frames are kept, how many of the log's they stand for, and whether a gap follows."""
    before_gap = core.frames[: min(core.gaps, default=len(core.frames))]
    pcs = [frame.pc for frame in takewhile(_is_sure_native, before_gap)]
    top = [frame.pc for frame in takewhile(_is_sure_native, log.frames)]
    if not top or top[0] not in pcs:
        return 0, 0, False
    inside = pcs[pcs.index(top[0]) :]
    if inside == top[: len(inside)]:
        return len(pcs), len(inside), len(inside) in log.gaps
    if pcs[-1] in top:
        taken = top.index(pcs[-1]) + 1
        return len(pcs), taken, taken in log.gaps
    return len(pcs), len(top), not is_native_method(core.frames[len(pcs) - 1]) and bool(log.frames[len(top) :])


def _index(frames: Sequence[Frame], log: Thread) -> int:
    """Of the faulting frame, which follows the handler's."""
    return next((at for at, frame in enumerate(frames) if frame.pc == log.frames[0].pc), 0)


def _named(thread: Thread, logged: Thread | None) -> Thread:
    if logged is None or thread.address is not None:
        return thread
    return replace(thread, name=logged.name, daemon=logged.daemon, vm_state=logged.vm_state, address=logged.address)
