"""Tells which inputs record the same crash, so that they count as one: a core, its log, its report, a copy."""

from __future__ import annotations

import zlib
from collections.abc import Hashable, Iterable, Mapping

from dbgplugin.inputs.documents import FULLEST_FIRST
from dbgplugin.model.kinds import Source
from dbgplugin.model.owners import is_library
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.report import Report
from dbgplugin.readers.crashlog.log import MAX_TID

_FRAMES_CONSIDERED = 200
_WEAK_MARKS = ("tid", "cpu", "time")
_CALL, _CALLS_COMPARED = "call at ", 3
_COMPARED = 10  # of the inputs that a crash already has


class Identity(NamedTuple):
    """What sets one process apart. In containers, every JVM may have the same pid, but addresses differ."""

    pid: int | None
    is_log: bool
    marks: Mapping[str, Hashable]

    @classmethod
    def of(cls, report: Report) -> Identity:
        thread = report.crashed_thread
        marks = _marks_of_moment(report) if thread is None else {}
        if thread:
            for frame in thread.frames[:_FRAMES_CONSIDERED]:
                if frame.pc and not frame.guess and frame.module_offset is not None:
                    marks[f"start of {frame.module}"] = frame.pc - frame.module_offset
            facts = {"tid": thread.tid if 0 < (thread.tid or 0) <= MAX_TID else None, "thread": thread.address}
            marks.update({name: value for name, value in {**facts, "cpu": thread.cpu_seconds}.items() if value})
            if report.source is Source.CRASH_LOG and thread.frames and thread.frames[0].pc:
                marks["logged pc"] = thread.frames[0].pc
            # A backtrace has no pid and no library's start, but its addresses are as much the process's own.
            own = [frame.pc for frame in thread.frames[:_FRAMES_CONSIDERED] if frame.pc and is_library(frame)]
            marks.update(dict.fromkeys((f"{_CALL}{pc}" for pc in own[:_CALLS_COMPARED]), True))
        is_log = report.source in FULLEST_FIRST
        if report.pid is None and not is_log and not any(thread.address for thread in report.threads):
            marks.clear()  # too little to go by
        return cls(report.pid, is_log, marks)

    def with_time(self, time: str | None) -> Identity:
        """Adds a log's own time, which tells two runs apart even where addresses are not randomised."""
        return self._replace(marks={**self.marks, "time": time}) if time and self.marks else self

    def agrees_with(self, other: Identity) -> bool:
        shared = self.marks.keys() & other.marks.keys()
        is_placed = any(name == "thread" or name.startswith(_CALL) for name in shared)
        if (self.pid != other.pid or (self.pid is None and self.is_log)) and (
            None not in (self.pid, other.pid) or not is_placed
        ):
            return False
        return bool(shared - {"time"}) and all(self.marks[key] == other.marks[key] for key in shared)


def _marks_of_moment(report: Report) -> dict[str, Hashable]:
    """Marks a process that did not crash. Another core of it counts too, if any thread has run in between."""
    threads = sorted(
        repr((one.tid or one.java_id, one.address, one.cpu_seconds, [frame.pc for frame in one.frames[:1]]))
        for one in report.threads
        if not one.virtual
    )
    return {"threads": zlib.crc32("".join([*threads, report.time or ""]).encode(errors="replace"))}


def same_crashes(inputs: Iterable[tuple[str, Identity, Hashable]]) -> list[list[str]]:
    """Sorts inputs into one list for each crash, keeping their order. Each has a path, an identity and its file."""
    crashes: list[list[tuple[str, Identity]]] = []
    by_key: dict[Hashable, list[int]] = {}
    by_file: dict[Hashable, int] = {}
    for path, identity, file in inputs:
        # Only addresses set a process apart, but a log may have none in common with its cut core.
        keys = [mark for mark in identity.marks.items() if mark[0] not in _WEAK_MARKS]
        candidates = (at for key in (*keys, (identity.pid, not identity.is_log)) for at in by_key.get(key, ()))
        agreeing = (at for at in candidates if all(identity.agrees_with(other) for _, other in crashes[at][:_COMPARED]))
        at = by_file[file] = by_file[file] if file in by_file else next(agreeing, len(crashes))
        if at == len(crashes):
            crashes.append([])
            for key in (*keys, (identity.pid, identity.is_log)):
                by_key.setdefault(key, []).append(at)
        crashes[at].append((path, identity))
    return [[path for path, _ in crash] for crash in crashes]
