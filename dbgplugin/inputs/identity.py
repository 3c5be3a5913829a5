"""Tells whether two reports are of one process. In containers many JVMs have one pid, but their addresses differ."""

from __future__ import annotations

import zlib
from collections.abc import Hashable, Mapping
from enum import Enum, auto

from dbgplugin.inputs.documents import FULLEST_FIRST
from dbgplugin.model.kinds import Source
from dbgplugin.model.owners import is_libc, is_library
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.report import Frame, Report
from dbgplugin.readers.crashlog.log import MAX_TID

_THREADS_COMPARED, _FRAMES_COMPARED, _CALLS_COMPARED = 100, 200, 3


class Mark(Enum):
    """A fact in which two reports of one process agree, if both have it."""

    TID = auto()
    CPU = auto()  # of the crashed thread
    TIME = auto()
    THREAD = auto()  # its JavaThread
    FAULT = auto()
    LOGGED_PC = auto()
    LIBRARY = auto()  # where one starts
    CALL = auto()  # an address on the crashed stack
    MOMENT = auto()  # where every thread was, in a process that did not crash


Key = tuple[Mark, Hashable]  # with the library or the address, where there are several marks of a kind
_WEAK = Mark.TID, Mark.CPU, Mark.TIME
_TID, _TIME, _FAULT = (Mark.TID, None), (Mark.TIME, None), (Mark.FAULT, None)


def is_same_process(first: Report, second: Report) -> bool | None:
    """Whether two reports that a user has named together are of one process, or None if nothing tells."""
    ours, theirs = _marks(first), _marks(second)
    agreements = {key: ours[key] == theirs[key] for key in ours.keys() & theirs.keys()}
    ids = [first.pid == second.pid] if first.pid and second.pid else []
    ids += [agreements.pop(_TID)] if _TID in agreements else []
    if False in agreements.values():
        return False
    if Source.KERNEL_LOG in (first.source, second.source):  # it gives the host's ids, which a container does not know
        if any(ids) or agreements:
            return True
        is_hosts = min(first.pid or 0, second.pid or 0) > 1000
        return False if ids and is_hosts else None
    if False in ids:
        # A debugger and a core's notes may have the host's ids too.
        return bool(agreements) and first.source is not second.source
    return True if ids or agreements else None


class Identity(NamedTuple):
    """What sets a process apart among thousands, of which nobody has said that they belong together."""

    pid: int | None
    source: Source | None
    marks: Mapping[Key, Hashable]

    @classmethod
    def of(cls, report: Report) -> Identity:
        thread = report.crashed_thread
        if report.pid is None and report.source not in FULLEST_FIRST and not any(t.address for t in report.threads):
            return cls(None, report.source, {})  # too little to go by
        if thread is None:
            return cls(report.pid, report.source, {(Mark.MOMENT, None): _moment(report)})
        logged = thread.frames[0].pc if report.source is Source.CRASH_LOG and thread.frames else None
        facts = {Mark.THREAD: thread.address, Mark.CPU: thread.cpu_seconds, Mark.LOGGED_PC: logged}
        marks = _marks(report) | {(mark, None): value for mark, value in facts.items() if value}
        # A backtrace has no pid and no library's start, but its addresses are as much the process's own.
        own = [frame.pc for frame in thread.frames[:_FRAMES_COMPARED] if frame.pc and is_library(frame)]
        return cls(report.pid, report.source, marks | {(Mark.CALL, pc): True for pc in own[:_CALLS_COMPARED]})

    @property
    def is_log(self) -> bool:
        return self.source in FULLEST_FIRST

    @property
    def addresses(self) -> list[tuple[Key, Hashable]]:
        """The marks that another process is unlikely to share."""
        return [(key, value) for key, value in self.marks.items() if key[0] not in _WEAK]

    def with_time(self, time: str | None) -> Identity:
        """Adds a log's own time, which tells two runs apart even where addresses are not randomised."""
        return self._replace(marks={**self.marks, _TIME: time}) if time and self.marks else self

    def agrees_with(self, other: Identity) -> bool:
        shared = self.marks.keys() & other.marks.keys()
        if (self.source is Source.KERNEL_LOG) != (other.source is Source.KERNEL_LOG) and _FAULT in shared:
            return self.marks[_FAULT] == other.marks[_FAULT]  # the kernel's ids are the host's
        is_placed = any(mark in (Mark.THREAD, Mark.CALL) for mark, _ in shared)
        if (self.pid != other.pid or (self.pid is None and self.is_log)) and (
            None not in (self.pid, other.pid) or not is_placed
        ):
            return False
        return bool(shared - {_TIME}) and all(self.marks[key] == other.marks[key] for key in shared)


def faulting_frame(report: Report) -> Frame | None:
    crash, thread = report.crash, report.crashed_thread
    if crash is None or thread is None or crash.frame is None or not 0 <= crash.frame < len(thread.frames):
        return None  # a saved report may say anything
    return thread.frames[crash.frame] if crash.signal or (crash.evidence and crash.evidence.jvm_handled) else None


def _marks(report: Report) -> dict[Key, Hashable]:
    """Gives the marks that every kind of input may have."""
    crash, thread, marks = report.crash, report.crashed_thread, dict[Key, Hashable]()
    if crash and crash.tid and crash.tid <= MAX_TID and not (crash.evidence and crash.evidence.os == "darwin"):
        marks[_TID] = crash.tid
    if report.source is not Source.KERNEL_LOG:  # its offsets are in the file, and not in memory
        for frame in (frame for one in report.threads[:_THREADS_COMPARED] for frame in one.frames[:_FRAMES_COMPARED]):
            if frame.pc and frame.module_offset is not None and not frame.guess:
                marks.setdefault((Mark.LIBRARY, frame.module), frame.pc - frame.module_offset)
    fault = faulting_frame(report)
    if fault and thread and crash and crash.signal != "SIGABRT" and crash.frame not in thread.gaps:
        # After its log, the JVM may fault again in the C library, and only that reaches the kernel's.
        marks[_FAULT] = None if report.source is Source.KERNEL_LOG and is_libc(fault) else fault.pc
    return {key: value for key, value in marks.items() if value}


def _moment(report: Report) -> int:
    """Sums up a process that did not crash. Another core of it differs, if any thread has run in between."""
    threads = sorted(
        repr((one.tid or one.java_id, one.address, one.cpu_seconds, [frame.pc for frame in one.frames[:1]]))
        for one in report.threads
        if not one.virtual
    )
    return zlib.crc32("".join([*threads, report.time or ""]).encode(errors="replace"))
