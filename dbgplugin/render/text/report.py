"""The report for people: the crash first, then each thread, then deadlocks and other hangs."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from dbgplugin.model.report import Crash, Frame, Report, Thread
from dbgplugin.model.target import SI_KERNEL
from dbgplugin.model.waits import FindingKind, WaitKind
from dbgplugin.render.escape import printable
from dbgplugin.render.text import frame_text
from dbgplugin.render.text.folding import Run, fold
from dbgplugin.render.text.groups import grouped, names, quoted
from dbgplugin.render.text.machine import unsafe_words
from dbgplugin.render.text.style import Role, Style

_NAMES_OF_A_GROUP = 5
_WIDTH = 120
_LINES_PER_PIECE = 2000
# Wide enough that a frame's locks and locals start under its name.
_CONTENTS_INDENT = "\n" + " " * 43

ThreadBody = Callable[[Thread], "Iterable[str] | None"]


class Shown(NamedTuple):
    """Threads with the stack of the first."""

    threads: Sequence[Thread]
    depth: int | None = None  # how many of its frames; None for all


def render(
    report: Report, style: Style | None = None, body: ThreadBody | None = None, group: bool = False
) -> Iterator[str]:
    """Pieces of text, each ending a line. `body` may give something to show in place of a thread's frames."""
    style = style or Style()
    for line in _crash(report, style):
        yield line + "\n"
    crashed = [crash.tid for crash in (report.crash, *report.other_crashes) if crash]
    yield from stacks(report, style, body, map(Shown, grouped(report.threads, group, crashed)), all_names=group)
    for finding in report.findings:
        if finding.kind in FindingKind.HANGS and finding.kind != FindingKind.DEADLOCK:
            label = f"{finding.kind.replace('-', ' ').capitalize().replace('Jni', 'JNI')}:"
            yield f"\n{style.paint(Role.BAD, label)} {printable(finding.text)}\n"


def stacks(
    report: Report,
    style: Style,
    body: ThreadBody | None = None,
    shown: Iterable[Shown] | None = None,
    all_names: bool = False,
) -> Iterator[str]:
    """What follows the crash's heading, for these threads or else for all."""
    for line in _context(report):
        yield line + "\n"
    for warning in report.warnings:
        yield style.paint(Role.DOUBT, f"Warning: {printable(warning)}") + "\n"
    frames = _FrameLines(style, report.crash)
    for group, depth in map(Shown, grouped(report.threads, platform_too=False)) if shown is None else shown:
        thread = group[0]
        yield f"\n{style.paint(Role.HEADING, _heading(group))}\n"
        if all_names and len(group) > _NAMES_OF_A_GROUP:
            yield from _wrapped("   Names:", names(group))
        yield from (style.paint(Role.DOUBT, f"   {printable(line)}") + "\n" for line in _waits(thread))
        hidden = len(thread.frames[depth:]) if depth else 0
        yield from (body and body(thread)) or frames.of(
            replace(thread, frames=thread.frames[:depth]) if hidden else thread
        )
        if hidden:
            yield frames.note(Role.FAINT, f"... and {hidden:,} more")
        if thread.stop:
            why = f"   Incomplete ({printable(thread.stop)}): {printable(thread.stop_detail or '')}"
            yield style.paint(Role.BAD, why) + "\n"
    for cycle in report.deadlocks:
        chain = ", which waits for ".join(map(quoted, (*cycle[1:], *cycle[:1])))
        yield f"\n{style.paint(Role.BAD, 'Deadlock:')} {''.join(map(quoted, cycle[:1]))} waits for {chain}\n"


def repeat_note(run: Run) -> str:
    what = "the frame above repeats" if run.period == 1 else f"the {run.period} frames above repeat"
    return f"... {what} {run.repeats:,} more times, to #{run.end + run.period * run.repeats - 1}"


def _crash(report: Report, style: Style) -> Iterator[str]:
    crash = report.crash
    if crash is None:
        return
    thread = report.crashed_thread
    at = "" if crash.address is None else f" at address {crash.address:#x}"
    where = f"{quoted(thread.name)} (tid {crash.tid})" if thread else crash.tid
    unplaced = crash.code == SI_KERNEL and not crash.address
    what = printable(crash.signal or "a fatal error")
    yield style.paint(Role.BAD, f"Crash: {what}{'' if unplaced else at} in thread {where}")
    if crash.cause:
        yield f"  Cause: {printable(crash.cause.text)}"
    elif unplaced:
        yield "  The kernel gives no address: a pointer that is no address at all, a misaligned one, or a full stack"
    if thread is None or crash.frame is None or crash.frame >= len(thread.frames):
        return
    yield f"  Faulting frame:  #{crash.frame} {frame_text.describe(thread.frames[crash.frame], style)}"
    for inline in thread.frames[crash.frame].inlines[:1]:
        yield f"  In inlined code: {frame_text.inline_text(inline, style)}"
    if unsafe := unsafe_words(crash):
        yield f"  Unsafe: {unsafe}"
    java = next((at for at in range(crash.frame, len(thread.frames)) if thread.frames[at].method), crash.frame)
    if java != crash.frame:
        yield f"  Last Java frame: #{java} {frame_text.describe(thread.frames[java], style)}"


def _context(report: Report) -> Iterator[str]:
    jvm = report.jvm
    if jvm is None:
        return
    facts = [
        f"{jvm.name or 'HotSpot'} {jvm.version}",
        jvm.arch,
        jvm.collector and f"{jvm.collector} collector",
        "at a safepoint" if jvm.at_safepoint else None,
        "collecting garbage" if jvm.in_gc else None,
    ]
    yield printable(f"JVM: {', '.join(filter(None, facts))}")
    if jvm.flags and (report.crash or len(report.threads) > 1):
        yield printable(f"Flags: {' '.join(jvm.flags)}")


def _wrapped(label: str, items: Iterable[str]) -> Iterator[str]:
    line, separator = label, ""
    for item in items:
        line += separator
        if separator and len(line) + len(item) >= _WIDTH:
            yield line + "\n"
            line = " " * len(label)
        line, separator = f"{line} {item}", ","
    yield line + "\n"


def _waits(thread: Thread) -> Iterator[str]:
    """Those that no frame's locks show."""
    wait = thread.wait
    if wait and wait.kind not in (WaitKind.MONITOR, WaitKind.LOCK, WaitKind.CLASS_INIT):
        from dbgplugin.diagnose.activity import awaited

        tid = "" if wait.owner_tid is None else f" (tid {wait.owner_tid})"
        yield "Waits for " + awaited(wait, None if wait.owner is None else f'"{wait.owner}"{tid}')
    if thread.holdup:
        yield f"Keeps the JVM waiting: {thread.holdup.evidence}"


def _heading(group: Sequence[Thread]) -> str:
    thread = group[0]
    if len(group) > 1:
        first = ", ".join(quoted(member.name) for member in group[:_NAMES_OF_A_GROUP])
        more = f" and {len(group) - _NAMES_OF_A_GROUP:,} more" if len(group) > _NAMES_OF_A_GROUP else ""
        title = f"{len(group):,} {'virtual ' * (thread.tid is None)}threads with the stack of the first ({first}{more})"
    elif thread.tid is None:
        title = f"Virtual thread {quoted(thread.name)}"
    else:
        title = f"Thread {quoted(thread.name)} (tid {thread.tid})"
    facts = [
        thread.state,
        "daemon" if all(member.daemon for member in group) and thread.tid is not None else None,
        thread.vm_state and f"VM state {thread.vm_state}",
        f"using {thread.cpu_share:.0%} of a CPU" if len(group) == 1 and (thread.cpu_share or 0) >= 0.01 else None,
        thread.compiling and f"compiling {thread.compiling}",
        f"pending exception {thread.pending_exception.class_name}" if thread.pending_exception else None,
    ]
    if thread.mounted is not None:
        facts.append(f'carrying virtual thread "{thread.mounted}"')
    said = printable(", ".join(filter(None, facts)))
    return f"{title}: {said}" if said else title


class _FrameLines:
    def __init__(self, style: Style, crash: Crash | None) -> None:
        self._style = style
        self._crash = crash
        self._known: dict[int, str] = {}  # equal frames are mostly one object
        self._inlines: dict[str, list[str]] = {}  # by the text of the frame that holds them

    def of(self, thread: Thread) -> Iterator[str]:
        known = self._known
        texts = [known.get(id(frame)) or self._text(frame) for frame in thread.frames]
        notes = self._notes(thread)
        fault = self._crash.frame if self._crash and self._crash.tid == thread.tid else None
        # A note or the fault makes its frame unlike any other, so that it is never folded away.
        keys: list[Hashable] = list(texts)
        for at in (*notes, fault):
            if at is not None and at < len(keys):
                keys[at] = at
        width = max(4, len(str(len(texts))) + 1)
        above: dict[str, str] = {}
        for text in self._inlines.keys() & texts if self._inlines else ():
            above[text] = "".join(f"{'':{width + 5}}{line}\n" for line in self._inlines[text])
        for run in fold(keys):
            for start in range(run.start, run.end, _LINES_PER_PIECE):
                yield "".join(
                    [
                        f"{notes.get(at, '')}{above.get(texts[at], '') if above else ''}"
                        f"{'=>' if at == fault else '  '} {f'#{at}'.rjust(width)}  {texts[at]}\n"
                        for at in range(start, min(start + _LINES_PER_PIECE, run.end))
                    ]
                )
            if run.repeats:
                yield self.note(Role.FAINT, repeat_note(run))

    def _text(self, frame: Frame) -> str:
        text = frame_text.columns(frame, self._style)
        if frame.locks or frame.locals:
            return _CONTENTS_INDENT.join([text, *frame_text.contents(frame, self._style)])
        self._known[id(frame)] = text
        if frame.inlines:
            self._inlines[text] = frame_text.inline_columns(frame, self._style)
        return text

    def _notes(self, thread: Thread) -> dict[int, str]:
        """What to say above a frame, by its index."""
        notes = dict.fromkeys(thread.gaps, self.note(Role.BAD, "... frames are missing here"))
        if thread.carrier_start is not None:
            carrier = self.note(Role.FAINT, "--- the virtual thread ends here, and its carrier's frames follow")
            notes[thread.carrier_start] = notes.get(thread.carrier_start, "") + carrier
        return notes

    def note(self, role: str, text: str) -> str:
        return f"{'':9}{self._style.paint(role, text)}\n"
