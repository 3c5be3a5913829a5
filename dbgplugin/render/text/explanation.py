"""The answer first, then only the stacks that bear on it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from dbgplugin.diagnose.frames import is_application_java, is_java
from dbgplugin.model.frames import Kind
from dbgplugin.model.report import Crash, Frame, Report, Thread
from dbgplugin.model.target import SI_KERNEL
from dbgplugin.render.escape import printable
from dbgplugin.render.text import frame_text
from dbgplugin.render.text import report as plain
from dbgplugin.render.text.style import Role, Style

_FINDINGS_SHOWN = 10
_STACKS_OF_A_FINDING = 3
_LABEL_WIDTH = len("Called by: ")


def render(report: Report, style: Style) -> Iterator[str]:
    """Pieces of text, each ending a line, for a report that has been diagnosed."""
    for label, text in _answer(report, style):
        yield f"{style.paint(Role.HEADING, f'{label}:'.ljust(_LABEL_WIDTH))}{text}\n"
    yield "\n"
    threads = _threads_that_matter(report)
    yield from plain.stacks(replace(report, threads=threads), style)
    if hidden := len(report.threads) - len(threads):
        yield f"\n{hidden:,} {'other ' if threads else ''}threads are not shown; a plain walk or --json has them all.\n"


def _answer(report: Report, style: Style) -> Iterator[tuple[str, str]]:
    if report.crash:
        yield from _crash(report.crash, report.crashed_thread, style)
    for finding in report.findings[:_FINDINGS_SHOWN]:
        yield "Finding", f"{printable(finding.text)} [{printable(finding.kind)}]"
    if more := len(report.findings[_FINDINGS_SHOWN:]):
        yield "Finding", f"and {more:,} more, which --json lists"
    if not report.crash and not report.findings:
        yield "No crash", "no thread had a fatal signal" + (", but some are deadlocked" if report.deadlocks else "")
    for note in report.notes:
        yield "Note", printable(note)
    for label, text in (("Host", report.host), ("Command", report.command_line)):
        if text is not None:
            yield label, printable(text)
    for name, value in (report.environment or {}).items():
        yield "Variable", printable(f"{name}={value}")


def _crash(crash: Crash, thread: Thread | None, style: Style) -> Iterator[tuple[str, str]]:
    cause, frames = crash.cause, thread.frames if thread else ()
    assert cause
    yield "Cause", f"{style.paint(Role.BAD, printable(cause.text))} [{printable(cause.kind)}]"
    if crash.blame is not None and 0 <= crash.blame < len(frames):
        yield "Blame", _blamed(crash.blame, frames[crash.blame], style)
        if callers := _java_callers(frames, crash.blame):
            yield "Called by", ", from ".join(f"#{at} {frame_text.describe(frames[at], style)}" for at in callers)
    else:
        is_shown = thread is not None and thread.complete
        yield "Blame", "no frame" if is_shown or cause.kind == "killed" else "no frame that could be found"
    if crash.unsafe_call:
        yield "Unsafe", f"the faulting code calls {printable(crash.unsafe_call)}, for which the JIT leaves no frame"
    at = "" if crash.address is None or crash.code == SI_KERNEL else f" at address {crash.address:#x}"
    who = f'"{thread.name}" (tid {crash.tid})' if thread else f"tid {crash.tid}"
    yield "Thread", printable(f"{who}, with {crash.signal}{at}" if crash.signal else who)
    if cause.next_step:
        yield "Next", printable(cause.next_step)
    for note in cause.notes:
        yield "Note", printable(note)


def _blamed(index: int, frame: Frame, style: Style) -> str:
    return f"#{index} {frame_text.describe(frame, style)}"


def _java_callers(frames: tuple[Frame, ...], blame: int) -> list[int]:
    """The nearest Java frame, and if that has no line of the application's, the nearest that has."""
    java = (at for at in range(blame + 1, len(frames)) if is_java(frames[at]))
    nearest = next(java, None)
    if nearest is None:
        return []

    def has_own_line(at: int) -> bool:
        return frames[at].kind != Kind.JNI and is_application_java(frames[at])

    own = None if has_own_line(nearest) else next(filter(has_own_line, java), None)
    return [nearest] if own is None else [nearest, own]


def _threads_that_matter(report: Report) -> tuple[Thread, ...]:
    """The crashed one, then each finding's culprit and a few of those that it affects."""
    tids: list[int | None] = [report.crash.tid] if report.crash else []
    for finding in report.findings[:_FINDINGS_SHOWN]:
        tids += [finding.culprit, *finding.tids[:_STACKS_OF_A_FINDING]]
    deadlocked = {name for cycle in report.deadlocks for name in cycle}
    tids += [thread.tid for thread in report.threads if thread.name in deadlocked]
    by_tid = {thread.tid: thread for thread in report.threads if thread.tid is not None}
    return tuple(by_tid[tid] for tid in dict.fromkeys(tids) if tid in by_tid)
