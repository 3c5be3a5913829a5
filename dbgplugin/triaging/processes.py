"""Tells which crash logs are of the same process as a core, so that the two count as one crash."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from dbgplugin.model.report import Report
from dbgplugin.readers.crashlog.log import MAX_TID
from dbgplugin.readers.crashlog.report import SOURCE

_FRAMES_CONSIDERED = 200


class Identity(NamedTuple):
    """A pid alone says little: in containers, every JVM may have the same. Addresses differ from run to run."""

    pid: int
    is_log: bool
    marks: Mapping[str, int]

    @classmethod
    def of(cls, report: Report) -> Identity | None:
        thread = report.crashed_thread
        if report.pid is None or thread is None or thread.tid is None:
            return None
        frames = [frame for frame in thread.frames[:_FRAMES_CONSIDERED] if frame.pc and not frame.guess]
        marks = {
            f"start of {frame.module}": frame.pc - frame.module_offset
            for frame in frames
            if frame.module_offset is not None
        }
        marks.update({"tid": thread.tid} if 0 < thread.tid <= MAX_TID else {})
        marks.update({"thread": thread.address} if thread.address else {})
        return cls(report.pid, report.source == SOURCE, marks)

    def agrees_with(self, other: Identity) -> bool:
        shared = self.marks.keys() & other.marks.keys()
        return self.pid == other.pid and bool(shared) and all(self.marks[key] == other.marks[key] for key in shared)


def cores_of_logs(identities: Mapping[str, Identity | None]) -> dict[str, str]:
    """By path. Only the logs that have a core are listed."""
    known = sorted((path, identity) for path, identity in identities.items() if identity)
    cores: dict[int, list[tuple[str, Identity]]] = {}
    for path, identity in known:
        cores.setdefault(identity.pid, []).extend([] if identity.is_log else [(path, identity)])
    pairs = (
        (path, next((core for core, other in cores[log.pid] if log.agrees_with(other)), None))
        for path, log in known
        if log.is_log
    )
    return {log: core for log, core in pairs if core}
