"""The report for people: the crash first, then each thread, then deadlocks."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

from dbgplugin.model.report import Crash, Frame, Report, Thread
from dbgplugin.model.target import SI_KERNEL
from dbgplugin.render.escape import printable
from dbgplugin.render.text import frame_text
from dbgplugin.render.text.folding import Run, fold
from dbgplugin.render.text.style import Role, Style

_NAMES_OF_A_GROUP = 5
_LINES_PER_PIECE = 2000
# Wide enough that a frame's locks and locals start under its name.
_CONTENTS_INDENT = "\n" + " " * 43

ThreadBody = Callable[[Thread], "Iterable[str] | None"]


def render(report: Report, style: Style | None = None, body: ThreadBody | None = None) -> Iterator[str]:
    """Pieces of text, each ending a line. `body` may give something to show in place of a thread's frames."""
    style = style or Style()
    for line in _crash(report, style):
        yield line + "\n"
    yield from stacks(report, style, body)


def stacks(report: Report, style: Style, body: ThreadBody | None = None) -> Iterator[str]:
    """All that follows the crash's heading."""
    for line in _context(report):
        yield line + "\n"
    for warning in report.warnings:
        yield style.paint(Role.DOUBT, f"Warning: {printable(warning)}") + "\n"
    frames = _FrameLines(style, report.crash)
    for group in _groups(report.threads):
        thread = group[0]
        yield f"\n{style.paint(Role.HEADING, _heading(group))}\n"
        yield from (body and body(thread)) or frames.of(thread)
        if thread.stop:
            why = f"   Incomplete ({printable(thread.stop)}): {printable(thread.stop_detail or '')}"
            yield style.paint(Role.BAD, why) + "\n"
    for cycle in report.deadlocks:
        names = [_quoted(name) for name in (*cycle, cycle[0])]
        yield f"\n{style.paint(Role.BAD, 'Deadlock:')} {names[0]} waits for {', which waits for '.join(names[1:])}\n"


def repeat_note(run: Run) -> str:
    what = "the frame above repeats" if run.period == 1 else f"the {run.period} frames above repeat"
    return f"... {what} {run.repeats:,} more times, to #{run.end + run.period * run.repeats - 1}"


def _quoted(name: str) -> str:
    return f'"{printable(name)}"'


def _crash(report: Report, style: Style) -> Iterator[str]:
    crash = report.crash
    if crash is None:
        return
    thread = report.crashed_thread
    at = "" if crash.address is None else f" at address {crash.address:#x}"
    where = f"{_quoted(thread.name)} (tid {crash.tid})" if thread else crash.tid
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
    if crash.unsafe_call:
        yield f"  It calls {printable(crash.unsafe_call)}, for which the JIT leaves no frame"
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


def _groups(threads: Sequence[Thread]) -> Iterable[list[Thread]]:
    """Unmounted virtual threads at the same lines go together, however those were compiled; any other is alone."""
    groups: dict[Hashable, list[Thread]] = {}
    lines: dict[Hashable, int] = {}

    by_identity: dict[int, int] = {}  # equal frames are mostly one object

    def line_of(frame: Frame) -> int:
        if id(frame) not in by_identity:
            line = frame.bci if frame.line is None else frame.line
            place = frame.class_name, frame.method, frame.signature, line, frame.symbol
            by_identity[id(frame)] = lines.setdefault(place, len(lines))
        return by_identity[id(frame)]

    for number, thread in enumerate(threads):
        groups.setdefault(_likeness(thread, line_of) if thread.tid is None else number, []).append(thread)
    return groups.values()


def _likeness(thread: Thread, line_of: Callable[[Frame], int]) -> Hashable:
    """A lock's address is left out unless a thread owns it: most virtual threads park on an object of their own."""
    contents = [
        (
            at,
            tuple(lock if lock.owner else replace(lock, address=0) for lock in frame.locks),
            repr(frame.locals),
        )
        for at, frame in enumerate(thread.frames)
        if frame.locks or frame.locals
    ]
    return tuple([line_of(frame) for frame in thread.frames]), tuple(contents), thread.state, thread.stop_detail


def _heading(group: list[Thread]) -> str:
    thread = group[0]
    if len(group) > 1:
        names = ", ".join(_quoted(member.name) for member in group[:_NAMES_OF_A_GROUP])
        more = f" and {len(group) - _NAMES_OF_A_GROUP:,} more" if len(group) > _NAMES_OF_A_GROUP else ""
        title = f"{len(group):,} virtual threads with the stack of the first ({names}{more})"
    elif thread.tid is None:
        title = f"Virtual thread {_quoted(thread.name)}"
    else:
        title = f"Thread {_quoted(thread.name)} (tid {thread.tid})"
    facts = [
        thread.state,
        "daemon" if thread.daemon and thread.tid is not None else None,
        thread.vm_state and f"VM state {thread.vm_state}",
        thread.compiling and f"compiling {thread.compiling}",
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
                yield self._note(Role.FAINT, repeat_note(run))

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
        notes = dict.fromkeys(thread.gaps, self._note(Role.BAD, "... frames are missing here"))
        if thread.carrier_start is not None:
            carrier = self._note(Role.FAINT, "--- the virtual thread ends here, and its carrier's frames follow")
            notes[thread.carrier_start] = notes.get(thread.carrier_start, "") + carrier
        return notes

    def _note(self, role: str, text: str) -> str:
        return f"{'':9}{self._style.paint(role, text)}\n"
