"""Writes `memory`'s text: the answer first, then the tables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tabulate import tabulate

from dbgplugin.diagnose.memory import holder_words, remarks, type_name
from dbgplugin.model.footprint import ClassTotal, MemoryPart, MemoryReport, PartKind
from dbgplugin.model.kinds import Source
from dbgplugin.model.names import amount
from dbgplugin.render.escape import printable
from dbgplugin.render.text.style import Role, Style

_CLASSES_SHOWN, _ROWS_SHOWN = 20, 5
_LABEL_WIDTH = len("Buffers: ")
_NAMES = {PartKind.JAVA_HEAP: "Java heap", PartKind.THREAD_STACKS: "stacks"}

Table = tuple[Sequence[str], list[Sequence[str]]]  # its headings and rows; the last column is a name


def render(report: MemoryReport, style: Style) -> Iterator[str]:
    for label, text in answer(report):
        yield from style.wrapped(style.paint(Role.HEADING, f"{label}:".ljust(_LABEL_WIDTH)), printable(text))
    if report.heap and report.heap.holders[0 if report.heap.partial else 1 :]:
        yield f"\n{style.paint(Role.HEADING, 'Holders of the heap')}\n"
        for number, holder in enumerate(report.heap.holders, 1):
            yield from style.wrapped(f"{number:>3}. ", printable(holder_words(holder, report.heap.bytes)))
    for headings, rows in tables(report, _CLASSES_SHOWN):
        aligned = [*["right"] * len(headings[1:]), "left"]
        heading, *lines = tabulate(rows, headings, "plain", disable_numparse=True, colalign=aligned).splitlines()
        yield f"\n{style.paint(Role.HEADING, heading)}\n" + "".join(f"{line}\n" for line in lines)
    if report.heap and (more := len(report.heap.classes[_CLASSES_SHOWN:])):
        yield f"\n{more:,} more classes are not shown; --json has them all.\n"


def answer(report: MemoryReport) -> Iterator[tuple[str, str]]:
    """Gives the lines of the top, each with its label."""
    parts = sorted(filter(_size, report.parts), key=_size, reverse=True)
    yield "Memory", ", ".join(f"{_name(part)} {_against_limit(part)}" for part in parts)
    if report.heap and report.heap.objects:
        doubt = ", as far as it could be read" if report.heap.broken_references or report.heap.partial else ""
        yield "Live", f"{amount(report.heap.bytes)} in {report.heap.objects:,} objects{doubt}"
    yield from ((remark.label, remark.text) for remark in remarks(report))
    if report.heap is None and report.source is Source.LIVE:
        core = f"'gcore {report.pid}', which stops it meanwhile"
        yield "Next", f"for what holds the heap, take a core with {core}, and give that to 'jstack-walk memory'"
    yield from (("Warning", warning) for warning in report.warnings)


def tables(report: MemoryReport, most_classes: int) -> Iterator[Table]:
    def sizes(*values: int | None) -> list[str]:
        return ["-" if value is None else amount(value) for value in values]

    def classes(rows: Sequence[ClassTotal]) -> list[Sequence[str]]:
        return [(f"{row.count:,}", f"{row.bytes:,}", type_name(row.name)) for row in rows[:most_classes]]

    last = "Cut off" if any(part.cut_off for part in report.parts) else "Limit"
    found: list[Table] = [
        (
            ("In use", "Present", "Committed", "Reserved", last, "Part"),
            [
                (*sizes(p.bytes, p.present, p.committed, p.reserved, p.cut_off or p.limit), _name(p))
                for p in report.parts
            ],
        ),
        (
            ("Committed", "Reserved", "Of malloc", "Native memory tracking"),
            [
                (*sizes(row.committed, row.reserved, row.malloc), row.name)
                for row in sorted(report.tracked, key=lambda row: -row.committed)
            ],
        ),
        (
            ("Threads", "Stacks", "Family"),
            [
                (f"{row.count:,}", amount(row.stack_bytes), row.name)
                for row in report.thread_families[:_ROWS_SHOWN]
                if row.count > 1
            ],
        ),
        (
            ("Loaders", "Classes", "About", "Class loader"),
            [
                (f"{row.count:,}", f"{row.classes:,}", amount(row.bytes), row.name)
                for row in report.loaders[:_ROWS_SHOWN]
            ],
        ),
        (
            ("Blocks", "In all", "Size of malloc's block"),
            [(f"{row.count:,}", amount(row.bytes), f"{row.size:,} bytes") for row in report.malloc_sizes],
        ),
        (("Objects", "Bytes", "Class"), classes(report.heap.classes if report.heap else ())),
        (("Objects", "Bytes", "Class, not reached"), classes(report.heap.unreached if report.heap else ())),
    ]
    return ((headings, [list(map(printable, row)) for row in rows]) for headings, rows in found if rows)


def _name(part: MemoryPart) -> str:
    return _NAMES.get(part.kind, part.kind.replace("-", " "))


def _against_limit(part: MemoryPart) -> str:
    used = ("about " if part.estimate else "") + amount(part.bytes)
    if part.cut_off:
        return (f"{used} and " if part.bytes else "") + f"{amount(part.cut_off)} cut off"
    return used + (f" of {amount(part.limit)}" if part.limit else "")


def _size(part: MemoryPart) -> int:
    return part.bytes + (part.cut_off or 0)
