"""The threads that crashed at the same time as the one that the report is about."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import takewhile

from dbgplugin.model.frames import Kind
from dbgplugin.model.owners import is_java
from dbgplugin.model.report import Crash, Finding, Report


def other_crashes(report: Report) -> Iterator[Crash]:
    """An earlier release did not list them, but its report shows who waits for a turn to report."""
    if report.source is not None or report.crash is None or report.other_crashes:
        yield from report.other_crashes
        return
    for thread in report.threads:
        native = list(takewhile(lambda frame: not is_java(frame), thread.frames))
        signals = [at for at, frame in enumerate(native) if frame.kind == Kind.SIGNAL]
        above = native[: signals[-1]] if signals and thread.tid != report.crash.tid else []
        if thread.tid is not None and any((frame.symbol or "").startswith("VMError::report_and_") for frame in above):
            yield Crash(thread.tid, None, frame=signals[-1] + 1)


def also_crashed(report: Report) -> Iterator[Finding]:
    threads = {thread.tid: thread for thread in report.threads} if report.other_crashes else {}
    for crash in report.other_crashes:
        thread = threads.get(crash.tid)
        who = f'"{thread.name}" (tid {crash.tid})' if thread else crash.tid
        frames = thread.frames[crash.blame :] if thread and crash.blame is not None else ()
        where = f" in {frames[0].name}" if frames else ""
        why = f": {crash.cause.text}" if crash.cause and crash.signal else ""
        yield Finding("also-crashed", f"Thread {who} also crashed{where}{why}", (crash.tid,))
