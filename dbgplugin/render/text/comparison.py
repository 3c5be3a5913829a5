"""A stack beside the debugger's own, and the verdict on the two."""

from __future__ import annotations

from collections.abc import Iterator

from dbgplugin.model.comparison import Alignment, Outcome, Row
from dbgplugin.model.report import Thread
from dbgplugin.render.escape import printable
from dbgplugin.render.text import frame_text
from dbgplugin.render.text.folding import fold
from dbgplugin.render.text.style import Role, Style

_WIDEST_NAME = 56
_MARKS = {
    Outcome.AGREED: ("= agreed", Role.FAINT),
    Outcome.UNNAMED: ("? {} has no name", Role.DOUBT),
    Outcome.DEBUGGER_NAMED: ("> only {} names it", Role.DOUBT),
    Outcome.MISSED: ("- {} missed it", Role.BAD),
    Outcome.INVENTED: ("! {} invented it", Role.BAD),
    Outcome.DEBUGGER_ONLY: ("> only {} has it", Role.DOUBT),
}


def verdict(comparison: Alignment) -> str:
    counts, name = comparison.counts(), comparison.debugger
    total = comparison.shared + counts[Outcome.MISSED]
    clauses = (
        (Outcome.UNNAMED, "cannot name {:,} of those"),
        (Outcome.MISSED, "misses {:,}"),
        (Outcome.INVENTED, "invents {:,}"),
        (Outcome.DEBUGGER_NAMED, "names {:,} that this walk cannot"),
        (Outcome.DEBUGGER_ONLY, "has {:,} that this walk lacks"),
    )
    said = "".join(f", {words.format(counts[outcome])}" for outcome, words in clauses if counts[outcome])
    cut = f" (in its first {len(comparison.backtrace.frames):,} frames)" if comparison.backtrace.cut else ""
    return f"Verdict: unaided {name} finds {comparison.shared:,} of these {total:,} frames{said}{cut}."


def table(thread: Thread, comparison: Alignment, style: Style) -> Iterator[str]:
    from tabulate import tabulate

    rows = comparison.rows
    cells = [_cells(thread, comparison, row, style) for row in rows]
    shown: list[tuple[object, ...]] = []
    # What a debugger invents is folded whatever its addresses are.
    for run in fold([row.outcome if row.outcome is Outcome.INVENTED else cell for row, cell in zip(rows, cells)]):
        for row, (pc, kind, ours, mark, theirs) in zip(rows[run.start : run.end], cells[run.start : run.end]):
            shown.append((pc, row.ours if row.inline is None else None, kind, ours, mark, row.theirs, theirs))
        if run.repeats:
            like = "the row" if run.period == 1 else f"the {run.period} rows"
            shown.append(("...", "", "", style.paint(Role.FAINT, f"{run.repeats:,} more like {like} above")))
    headers = ("pc", "#", "kind", "jstack-walk", "", "#", comparison.debugger)
    alignment = ("left", "right", "left", "left", "left", "right", "left")
    if shown:
        for line in tabulate(shown, headers, disable_numparse=True, colalign=alignment).split("\n"):
            yield f"   {line}\n"
    yield f"   {verdict(comparison)}\n"


def _cells(thread: Thread, comparison: Alignment, row: Row, style: Style) -> tuple[str, ...]:
    pc, kind, ours, theirs = 0, "", "", ""
    if row.theirs is not None:
        other = comparison.backtrace.frames[row.theirs]
        pc, theirs = other.pc, _shorten(printable(other.name or "??")) + (" [inlined]" if other.inlined else "")
    if row.ours is not None and row.inline is not None:
        name = thread.frames[row.ours].inlines[row.inline].symbol or "<unnamed>"
        kind, ours = "native inlined", style.paint(Role.NATIVE, _shorten(printable(name)))
    elif row.ours is not None:
        frame = thread.frames[row.ours]
        pc, kind = frame.pc, frame_text.kind(frame)
        line = f":{frame.line}" if frame.method and frame.line is not None else ""
        doubts = [*frame_text.doubts(frame), *(["[after missing frames]"] if row.ours in thread.gaps else [])]
        ours = " ".join([style.paint(frame_text.role(frame), _shorten(frame_text.name(frame))) + line, *doubts])
    mark, role = _MARKS[row.outcome]
    return f"{pc:#014x}", kind, ours, style.paint(role, mark.format(comparison.debugger)), theirs


def _shorten(name: str) -> str:
    """Shortens a name to fit its column.

    Parameter lists go first, then the front of a long package name or the end of a long template.
    """
    if len(name) > _WIDEST_NAME:
        name = name.partition("(")[0] or name
    if len(name) <= _WIDEST_NAME:
        return name
    return name[: _WIDEST_NAME - 3] + "..." if "::" in name else "..." + name[3 - _WIDEST_NAME :]
