"""The report for people: the crash first, then each thread, then deadlocks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cache

from dbgplugin.model.frames import Site
from dbgplugin.model.report import Crash, Report, Stack
from dbgplugin.model.target import SI_KERNEL
from dbgplugin.render.escape import printable
from dbgplugin.render.text import frame_text
from dbgplugin.render.text.folding import Run, fold
from dbgplugin.render.text.style import Role, Style

_NAMES_OF_A_GROUP = 5
_LINES_PER_PIECE = 2000
# Wide enough that a frame's locks and locals start under its name.
_CONTENTS_INDENT = "\n" + " " * 43

StackBody = Callable[[Stack], "Iterable[str] | None"]


def render(report: Report, style: Style | None = None, body: StackBody | None = None) -> Iterator[str]:
    """Pieces of text, each ending a line. `body` may give something to show in place of a thread's frames."""
    style = style or Style()
    for line in (*_crash(report, style), *_context(report)):
        yield line + "\n"
    for warning in report.warnings:
        yield style.paint(Role.DOUBT, f"Warning: {printable(warning)}") + "\n"
    frames = _FrameLines(style, report.crash)
    for group in _groups(report.threads):
        stack = group[0]
        yield f"\n{style.paint(Role.HEADING, _heading(group))}\n"
        yield from (body and body(stack)) or frames.of(stack)
        if stack.stop:
            why = f"   Incomplete ({stack.stop.reason.value}): {printable(stack.stop.detail)}"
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
    stack = next((stack for stack in report.threads if stack.tid == crash.tid), None)
    at = "" if crash.address is None else f" at address {crash.address:#x}"
    thread = f"{_quoted(stack.name)} (tid {crash.tid})" if stack else crash.tid
    unplaced = crash.code == SI_KERNEL and not crash.address
    yield style.paint(Role.BAD, f"Crash: {crash.signal}{'' if unplaced else at} in thread {thread}")
    if unplaced:
        yield "  The kernel gives no address: a pointer that is no address at all, a misaligned one, or a full stack"
    if stack is None or crash.frame is None or crash.frame >= len(stack.frames):
        return
    yield f"  Faulting frame:  #{crash.frame} {frame_text.describe(stack.frames[crash.frame], style)}"
    if crash.unsafe_call:
        yield f"  It calls {printable(crash.unsafe_call)}, for which the JIT leaves no frame"
    java = next((at for at in range(crash.frame, len(stack.frames)) if stack.frames[at].is_java), crash.frame)
    if java != crash.frame:
        yield f"  Last Java frame: #{java} {frame_text.describe(stack.frames[java], style)}"


def _context(report: Report) -> Iterator[str]:
    jvm = report.jvm
    if jvm is None:
        return
    facts = [
        f"{jvm.name or 'HotSpot'} {jvm.version}",
        report.arch,
        jvm.collector and f"{jvm.collector} collector",
        "at a safepoint" if jvm.at_safepoint else None,
        "collecting garbage" if jvm.in_gc else None,
    ]
    yield printable(f"JVM: {', '.join(filter(None, facts))}")
    if jvm.flags and (report.crash or len(report.threads) > 1):
        yield printable(f"Flags: {' '.join(jvm.flags)}")


def _groups(stacks: list[Stack]) -> Iterable[list[Stack]]:
    """Unmounted virtual threads at the same lines go together, however those were compiled; any other is alone."""
    groups: dict[Hashable, list[Stack]] = {}
    lines: dict[Hashable, int] = {}

    @cache
    def line_of(site: Site) -> int:
        place = site.class_name, site.method, site.signature, site.bci if site.line is None else site.line, site.symbol
        return lines.setdefault(place, len(lines))

    for number, stack in enumerate(stacks):
        groups.setdefault(_likeness(stack, line_of) if stack.tid is None else number, []).append(stack)
    return groups.values()


def _likeness(stack: Stack, line_of: Callable[[Site], int]) -> Hashable:
    """A lock's address is left out unless a thread owns it: most virtual threads park on an object of their own."""
    contents = [
        (
            at,
            tuple(lock if lock.owner else lock._replace(address=0) for lock in frame.locks),
            repr(frame.locals),
        )
        for at, frame in enumerate(stack.frames)
        if frame.locks or frame.locals
    ]
    return tuple([line_of(frame.site) for frame in stack.frames]), tuple(contents), stack.state, stack.stop


def _heading(group: list[Stack]) -> str:
    stack, details = group[0], group[0].details
    if len(group) > 1:
        names = ", ".join(_quoted(member.name) for member in group[:_NAMES_OF_A_GROUP])
        more = f" and {len(group) - _NAMES_OF_A_GROUP:,} more" if len(group) > _NAMES_OF_A_GROUP else ""
        title = f"{len(group):,} virtual threads with the stack of the first ({names}{more})"
    elif stack.tid is None:
        title = f"Virtual thread {_quoted(stack.name)}"
    else:
        title = f"Thread {_quoted(stack.name)} (tid {stack.tid})"
    facts = [stack.state]
    if details:
        facts += [
            "daemon" if details.daemon and stack.tid is not None else None,
            details.vm_state and f"VM state {details.vm_state}",
            details.compiling and f"compiling {details.compiling}",
        ]
    if stack.mounted is not None:
        facts.append(f'carrying virtual thread "{stack.mounted}"')
    said = printable(", ".join(filter(None, facts)))
    return f"{title}: {said}" if said else title


class _FrameLines:
    def __init__(self, style: Style, crash: Crash | None) -> None:
        self._style = style
        self._crash = crash
        self._cache: defaultdict[str, dict[Site, str]] = defaultdict(dict)  # by via, then by site

    def of(self, stack: Stack) -> Iterator[str]:
        texts = self._texts(stack)
        notes = self._notes(stack)
        fault = self._crash.frame if self._crash and self._crash.tid == stack.tid else None
        # A note or the fault makes its frame unlike any other, so that it is never folded away.
        keys: list[Hashable] = list(texts)
        for at in (*notes, fault):
            if at is not None and at < len(keys):
                keys[at] = at
        width = max(4, len(str(len(texts))) + 1)
        for run in fold(keys):
            for start in range(run.start, run.end, _LINES_PER_PIECE):
                yield "".join(
                    [
                        f"{notes.get(at, '')}{'=>' if at == fault else '  '} {f'#{at}'.rjust(width)}  {texts[at]}\n"
                        for at in range(start, min(start + _LINES_PER_PIECE, run.end))
                    ]
                )
            if run.repeats:
                yield self._note(Role.FAINT, repeat_note(run))

    def _texts(self, stack: Stack) -> list[str]:
        known, texts = self._cache, []
        for frame in stack.frames:
            try:
                text = known[frame.registers.via][frame.site]
            except KeyError:
                text = known[frame.registers.via][frame.site] = frame_text.columns(frame, self._style)
            if frame.locks or frame.locals:
                text = _CONTENTS_INDENT.join([text, *frame_text.contents(frame, self._style)])
            texts.append(text)
        return texts

    def _notes(self, stack: Stack) -> dict[int, str]:
        """What to say above a frame, by its index."""
        notes = dict.fromkeys(stack.gaps, self._note(Role.BAD, "... frames are missing here"))
        if stack.carrier_start is not None:
            carrier = self._note(Role.FAINT, "--- the virtual thread ends here, and its carrier's frames follow")
            notes[stack.carrier_start] = notes.get(stack.carrier_start, "") + carrier
        return notes

    def _note(self, role: str, text: str) -> str:
        return f"{'':9}{self._style.paint(role, text)}\n"
