"""Writes a report for people: the crash first, then each thread, then deadlocks and other hangs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import zip_longest

from dbgplugin.diagnose.outages.activity import awaited, blocked_on
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.report import Report, Thread
from dbgplugin.model.target import SI_KERNEL
from dbgplugin.model.waits import FindingKind, WaitKind
from dbgplugin.render.escape import printable
from dbgplugin.render.text import frame_text
from dbgplugin.render.text.frame_lines import FrameLines
from dbgplugin.render.text.groups import grouped, in_order_of, names, quoted
from dbgplugin.render.text.machine import unsafe_words
from dbgplugin.render.text.style import Role, Style

_NAMES_OF_A_GROUP = 5
_WIDTH = 120
_HANGING_INDENT = 2
_STACK_INDENT = len("Thread ")

ThreadBody = Callable[[Thread], "Iterable[str] | None"]


class Shown(NamedTuple):
    """Threads with the stack of the first."""

    threads: Sequence[Thread]
    depth: int | None = None  # how many of its frames; None for all


def render(
    report: Report, style: Style | None = None, body: ThreadBody | None = None, group: bool = False
) -> Iterator[str]:
    """Gives pieces of text, each ending a line. `body` may give something to show in place of a thread's frames."""
    style = style or Style()
    for line in _crash(report, style):
        yield line + "\n"
    groups = grouped(report.threads, group, [crash.tid for crash in report.crashes if crash.tid is not None])
    groups = in_order_of(report.places, groups) if group and report.places else groups
    yield from stacks(report, style, map(Shown, groups), body, all_names=group)
    # A deadlock through a pool is no chain, so its finding speaks for it.
    on_pools = [one for one in (*report.threads, *report.unlisted) if one.wait and one.wait.pool is not None]
    tids, ids = {one.tid for one in on_pools} - {None}, {one.acting_id for one in on_pools} - {None}
    knotted = [not ids.isdisjoint(cycle) for cycle in report.deadlock_ids]
    for cycle in (cycle for cycle, is_knot in zip_longest(report.deadlocks, knotted) if cycle and not is_knot):
        chain = ", which waits for ".join(map(quoted, (*cycle[1:], *cycle[:1])))
        yield f"\n{style.paint(Role.BAD, 'Deadlock:')} {''.join(map(quoted, cycle[:1]))} waits for {chain}\n"
    for finding in report.findings:
        is_knot = not (tids.isdisjoint(finding.tids) and ids.isdisjoint(finding.virtual_ids))
        if finding.kind.is_hang and (finding.kind is not FindingKind.DEADLOCK or is_knot):
            label = f"{finding.kind.replace('-', ' ').capitalize().replace('Jni', 'JNI')}:"
            yield "\n"
            yield from style.wrapped(
                f"{style.paint(Role.BAD, printable(label))} ", printable(finding.text), _HANGING_INDENT
            )


def stacks(
    report: Report,
    style: Style,
    shown: Iterable[Shown],
    body: ThreadBody | None = None,
    all_names: bool = False,
    folds: bool = False,
) -> Iterator[str]:
    """Writes the JVM's facts, the warnings and these stacks. With `folds`, machinery is folded and prose is wrapped."""

    def prose(margin: str, role: str, text: str, indent: int) -> Iterable[str]:
        painted = style.paint(role, text)
        return style.wrapped(margin, painted, indent) if folds else [f"{margin}{painted}\n"]

    for label, text in _context(report):
        yield from style.wrapped(label, printable(text)) if folds else [f"{label}{printable(text)}\n"]
    for warning in report.warnings:
        yield from prose("", Role.DOUBT, f"Warning: {printable(warning)}", len("Warning: "))
    lines = FrameLines(style, report.crashes, folds)
    for group, depth in shown:
        thread = group[0]
        yield "\n" + "".join(prose("", Role.HEADING, _heading(group), _STACK_INDENT))
        if all_names and len(group) > _NAMES_OF_A_GROUP:
            yield from _wrapped("   Names:", names(group))
        if thread.wait or thread.blocker or thread.holdup:
            for line in _waits(thread):
                yield from prose("   ", Role.DOUBT, printable(line), _STACK_INDENT)
        yield from (body and body(thread)) or lines.of(thread, depth)
        if thread.stop:
            why = f"Incomplete ({printable(thread.stop)}): {printable(thread.stop_detail or '')}"
            yield from prose("   ", Role.BAD, why, _STACK_INDENT)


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


def _context(report: Report) -> Iterator[tuple[str, str]]:
    jvm = report.jvm
    if jvm is None:
        return
    facts = [
        f"{jvm.name or 'HotSpot'} {jvm.version}",
        jvm.arch if jvm.arch != "unknown" else None,
        jvm.collector and f"{jvm.collector} collector",
        "at a safepoint" if jvm.at_safepoint else None,
        "collecting garbage" if jvm.in_gc else None,
    ]
    yield "JVM: ", ", ".join(filter(None, facts))
    if jvm.flags and (report.crash or len(report.threads) > 1):
        yield "Flags: ", " ".join(jvm.flags)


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
    """Describes the waits that no frame's locks show."""
    wait = thread.wait
    if wait and wait.kind not in (WaitKind.MONITOR, WaitKind.LOCK, WaitKind.CLASS_INIT):
        tid = "" if wait.owner_tid is None else f" (tid {wait.owner_tid})"
        yield "Waits for " + awaited(wait, None if wait.owner is None else f'"{wait.owner}"{tid}')
    if thread.blocker:
        yield f"Waits for {blocked_on(thread.blocker)}"
    if thread.holdup:
        yield f"Keeps the JVM waiting: {thread.holdup.evidence}"


def known_as(name: str, tid: int | None) -> str:
    """Gives as much of a thread's name and id as the input had."""
    if tid is None:
        return name and quoted(name)
    # JDK 8's first lines give a pthread_t.
    return f"{quoted(name)} (tid {tid})" if name else f"tid {tid:#x}" if tid >> 32 else f"tid {tid}"


def _heading(group: Sequence[Thread]) -> str:
    thread = group[0]
    if len(group) > 1:
        first = ", ".join(quoted(member.name) for member in group[:_NAMES_OF_A_GROUP])
        more = f" and {len(group) - _NAMES_OF_A_GROUP:,} more" if len(group) > _NAMES_OF_A_GROUP else ""
        kind = "virtual threads" if thread.virtual else "threads"
        title = f"{len(group):,} {kind} with the stack of the first ({first}{more})"
    elif thread.virtual:
        title = f"Virtual thread {quoted(thread.name)}"
    elif thread.tid is None and thread.java_id:
        title = f"Thread {quoted(thread.name)} (#{thread.java_id})"
    else:
        title = f"Thread {known_as(thread.name, thread.tid) or 'with no name or id'}"
    facts = [
        thread.state,
        "daemon" if all(member.daemon for member in group) and not thread.virtual else None,
        thread.vm_state and f"VM state {thread.vm_state}",
        f"using {thread.cpu_share:.0%} of a CPU" if len(group) == 1 and (thread.cpu_share or 0) >= 0.01 else None,
        thread.compiling and f"compiling {thread.compiling}",
        f"pending exception {thread.pending_exception.class_name}" if thread.pending_exception else None,
    ]
    if thread.mounted is not None:
        facts.append(f'carrying virtual thread "{thread.mounted}"')
    said = printable(", ".join(filter(None, facts)))
    return f"{title}: {said}" if said else title
