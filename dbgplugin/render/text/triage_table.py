"""The result of triage as text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from tabulate import tabulate

from dbgplugin.model.frames import Kind
from dbgplugin.model.names import plural
from dbgplugin.model.report import Frame, Group, Triage
from dbgplugin.render.escape import printable
from dbgplugin.triaging.signature import Location

_FRAMES_SHOWN = 12
_FRAMES_ABOVE_BLAME = 3
_CORES_SHOWN = 5
_JDKS_WIDTH = 48  # five versions fit


def render(triage: Triage) -> Iterator[str]:
    """Yields the table's lines, without their ends."""
    yield summary(triage)
    rows = [(number, len(group.cores), *map(printable, _cells(group))) for number, group in enumerate(triage.groups, 1)]
    if rows:
        yield ""
        yield tabulate(rows, ("Group", "Count", "Cause", "Fault in", "JDKs", "Signature"), disable_numparse=True)
    for number, group in enumerate(triage.groups, 1):
        yield ""
        yield from map(printable, _details(number, group))
    if triage.failed:
        yield "\nFailed"
    for failure in triage.failed:
        yield printable(f"  {failure.error}" if failure.path in failure.error else f"  {failure.path}: {failure.error}")


def summary(triage: Triage) -> str:
    parts = [
        f"{inputs(*triage.groups)} in {plural(len(triage.groups), 'group')}",
        triage.failed and f"{len(triage.failed)} failed",
        triage.skipped and f"{plural(len(triage.skipped), 'other file')} skipped",
    ]
    return "; ".join(str(part) for part in parts if part)


def inputs(*groups: Group) -> str:
    """Counts the groups' inputs by what they are: "3 cores and 1 crash log"."""
    counts = sum((Counter(group.inputs) for group in groups), Counter[str]())
    *others, last = [plural(counts[kind], kind.replace("-", " ")) for kind in sorted(counts)] or ["0 inputs"]
    return f"{', '.join(others)} and {last}" if others else last


def cause(group: Group) -> tuple[str, str]:
    """Gives a group's kind of cause, and its representative's words for it. A hang's are in the group's evidence."""
    if group.finding:
        return group.finding.kind, ""
    if group.place:
        return group.place.kind, ""
    return (group.crash.cause.kind, group.crash.cause.text) if group.crash and group.crash.cause else ("-", "")


def blamed(group: Group) -> int | None:
    """An index into the group's stack."""
    crash = None if group.finding or group.place else group.crash
    index = crash.blame - (crash.frame or 0) if crash and crash.blame is not None else -1
    return index if 0 <= index < len(group.stack) else None


def jdks(group: Group) -> str:
    return ", ".join(group.jdks) or "-"


def source(frame: Frame) -> str:
    """Where a frame's code is, and any doubt about the frame."""
    file = frame.file and frame.kind != Kind.JNI and frame.file + ("" if frame.line is None else f":{frame.line}")
    module = frame.symbol and frame.module and f"in {frame.module}"
    words = file and f"({file})", module, frame.approximate and "[approximate]", frame.guess and f"[guess: {frame.via}]"
    return " ".join(str(word) for word in words if word)


def _cells(group: Group) -> tuple[str, ...]:
    return cause(group)[0], Location.TITLES[group.location], _jdks_cell(group), group.signature


def _jdks_cell(group: Group) -> str:
    """Lists a group's JDKs if they fit the column, and else counts them and names the oldest and the newest."""
    text = printable(jdks(group))
    if len(text) > _JDKS_WIDTH and group.jdks[1:]:
        text = printable(f"{len(group.jdks)} versions, {group.jdks[0]} to {group.jdks[-1]}")
    return text if len(text) <= _JDKS_WIDTH else f"{text[: _JDKS_WIDTH - 3]}..."


def _details(number: int, group: Group) -> Iterator[str]:
    yield f"Group {number}: {group.evidence}"
    if text := cause(group)[1]:
        yield f"  {text}"
    blame = blamed(group)
    start = max((blame or 0) - _FRAMES_ABOVE_BLAME, 0)
    if start:
        yield "    ..."
    for at, frame in enumerate(group.stack[start : start + _FRAMES_SHOWN], start):
        yield f"  {'>' if at == blame else ' '} {frame.kind:<11}  {frame.name} {source(frame)}".rstrip()
    if len(group.stack) > start + _FRAMES_SHOWN:
        yield "    ..."
    others = [core for core in group.cores if core != group.representative]
    yield f"  {group.representative}" + (" (shown)" if others and group.stack else "")
    yield from (f"  {core}" for core in others[: _CORES_SHOWN - 1])
    if len(group.cores) > _CORES_SHOWN:
        yield f"  and {len(group.cores) - _CORES_SHOWN} more, which --json lists"
    if group.logs:
        yield f"  with {plural(len(group.logs), 'crash log')} of the same processes"
    if group.copies:
        yield f"  with {plural(len(group.copies), 'other file')} of the same crashes"
