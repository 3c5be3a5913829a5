"""Writes `explain`'s text: the answer first, then only the stacks that bear on it."""

from __future__ import annotations

from collections.abc import Iterator

from dbgplugin.diagnose.crashes.callers import java_callers
from dbgplugin.model.frames import Kind
from dbgplugin.model.kinds import CauseKind, ReasonKind, Source
from dbgplugin.model.owners import is_runtime
from dbgplugin.model.records import replace
from dbgplugin.model.report import Crash, PendingException, Report, Thread
from dbgplugin.model.target import SI_KERNEL
from dbgplugin.render.escape import printable
from dbgplugin.render.text import frame_text, machine, machinery, overview, series
from dbgplugin.render.text import report as plain
from dbgplugin.render.text.hangs import Hangs
from dbgplugin.render.text.style import Role, Style

_FINDINGS_SHOWN = 10
_INLINES_SHOWN = 3
_LABEL_WIDTH = len("Called by: ")


def render(report: Report, style: Style) -> Iterator[str]:
    """Gives pieces of text, each ending a line, for a report that has been diagnosed."""
    hangs = Hangs(report)
    for label, text in _answer(report, hangs, style):
        yield from _labelled(label, text, style)
    yield "\n"
    shown = _stacks_that_matter(report, hangs)
    yield from plain.stacks(report, style, shown, folds=True)
    if report.crash:
        yield from machine.fault_lines(_without_doubtful_lines(report.crash), style)
    listed = {id(thread) for one in shown for thread in one.threads}
    if hidden := sum(id(thread) not in listed for thread in report.threads):
        where = "a plain walk or --json" if report.source in (Source.CORE, Source.LIVE) else "--json"
        subject, them = ("thread is", "it") if hidden == 1 else ("threads are", "them all")
        yield f"\n{hidden:,} {'other ' if shown else ''}{subject} not shown; {where} has {them}.\n"


def render_added(shown: Report, report: Report, style: Style) -> Iterator[str]:
    """Gives what the heap has added to a report that is already shown."""
    before = set(_answer(shown, Hangs(shown), style))
    yield "\n"
    for label, text in _answer(report, Hangs(report), style):
        yield from () if (label, text) in before else _labelled(label, text, style)
    for warning in report.warnings[len(shown.warnings) :]:
        yield from _labelled("Warning", printable(warning), style)


def _without_doubtful_lines(crash: Crash) -> Crash:
    """Treats the code that the registers point at as the stack's frames are treated."""
    pointees = crash.pointees and {
        name: replace(pointee, frames=tuple(map(machinery.without_doubtful_line, pointee.frames)))
        for name, pointee in crash.pointees.items()
    }
    return replace(crash, pointees=pointees)


def _labelled(label: str, text: str, style: Style) -> Iterator[str]:
    return style.wrapped(style.paint(Role.HEADING, (label and f"{label}:").ljust(_LABEL_WIDTH)), text)


def _answer(report: Report, hangs: Hangs, style: Style) -> Iterator[tuple[str, str]]:
    if report.crash and not _is_hang_killed(report):
        yield from _crash(report.crash, report.crashed_thread, style)
    for finding in report.findings[:_FINDINGS_SHOWN]:
        yield from hangs.finding(finding, style)
    if more := len(report.findings[_FINDINGS_SHOWN:]):
        yield "Finding", f"and {more:,} more, which --json lists"
    if report.series:
        yield from series.lines(report, report.series)
    yield from overview.at_work(report)
    if report.sees_java and (not report.crash or report.was_killed):
        yield from hangs.doubts()
        yield from overview.at_rest(report)
        if report.vitals and (report.vitals.heap or report.source is not Source.THREAD_DUMP):
            yield "Vitals", overview.vital_signs(report.vitals, report.jvm.collector if report.jvm else None)
    if report.crash and report.crash.cause and _is_hang_killed(report):
        yield "Ended", f"{printable(report.crash.cause.text)} [killed]"
    if not report.crash and not report.findings and report.source is not Source.THREAD_DUMP:
        # A core without a pid is from macOS, and records no signal either.
        is_sure = report.sees_java and (report.source is not Source.CORE or report.pid is not None)
        yield "No crash", "no thread had a fatal signal" if is_sure else "no thread in it shows a fatal signal"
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
    retained = next((reason for reason in crash.reasons if reason.kind is ReasonKind.RETAINED), None)
    yield "Cause", f"{style.paint(Role.BAD, printable(cause.text))} [{printable(cause.kind)}]"
    for reason in crash.reasons:
        yield "Because" if reason.certain else "Likely", printable(f"{reason.text} [{reason.kind}]")
    if crash.blame is not None and 0 <= crash.blame < len(frames):
        yield "Blame", f"#{crash.blame} {frame_text.describe(frames[crash.blame], style)}"
        if own := [inline for inline in frames[crash.blame].inlines if not is_runtime(inline.symbol)]:
            yield "Inlined", ", from ".join(frame_text.inline_text(inline, style) for inline in own[:_INLINES_SHOWN])
        if callers := java_callers(crash, frames):
            yield "Called by", ", from ".join(f"#{at} {frame_text.describe(frames[at], style)}" for at in callers)
    elif retained:
        yield "Blame", "no frame: any thread can be the one that finds the memory gone"
    elif thread:
        is_shown = thread.complete
        yield "Blame", "no frame" if is_shown or cause.kind == CauseKind.KILLED else "no frame that could be found"
        if crash.component and crash.component.name:
            yield "In", printable(crash.component.name)
    if unsafe := machine.unsafe_words(crash):
        yield "Unsafe", unsafe
    at = "" if crash.address is None or crash.code == SI_KERNEL else f" at address {crash.address:#x}"
    if who := plain.known_as(thread.name if thread else "", crash.tid):
        yield "Thread", printable(f"{who}, with {crash.signal}{at}" if crash.signal else who)
    elif crash.signal:
        yield "Signal", printable(f"{crash.signal}{at}")
    if thread and thread.pending_exception:
        yield "Pending", _pending(thread.pending_exception, any(frame.kind == Kind.JNI for frame in frames))
    if step := (retained and retained.next_step) or cause.next_step:
        yield "Next", printable(step)
    for note in cause.notes:
        yield "Note", printable(note)


def _pending(exception: PendingException, in_jni: bool) -> str:
    text = f"a {printable(exception.class_name)} had been thrown in this thread, and not yet caught or cleared"
    if in_jni:
        text += "; after a JNI call that throws, its result is no good and C code must check with ExceptionCheck"
    return text if exception.address is None else f"{text}. 'print {exception.address:#x}' shows it"


def _stacks_that_matter(report: Report, hangs: Hangs) -> list[plain.Shown]:
    """Picks the threads that crashed, then those of each hang. A signal sent only to get a core shows nothing."""
    crashes = [] if _is_hang_killed(report) else [crash.tid for crash in report.crashes]
    by_tid = {thread.tid: thread for thread in reversed(report.threads)}
    alone = [by_tid[tid] for tid in crashes[: 1 + _FINDINGS_SHOWN] if tid in by_tid]
    found = list(hangs.stacks([finding for finding in report.findings[:_FINDINGS_SHOWN] if finding.kind.is_hang]))
    if not report.crash and not report.sees_java:
        return list(map(plain.Shown, overview.native_stacks(report)))
    found = found or list(map(plain.Shown, overview.telling_stacks(report)))
    return [*(plain.Shown([thread]) for thread in alone), *(one for one in found if one.threads[0].tid not in crashes)]


def _is_hang_killed(report: Report) -> bool:
    return report.was_killed and any(finding.kind.is_hang for finding in report.findings)
