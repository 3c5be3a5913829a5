"""From a finished walk to its text and its exit status."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from dbgplugin.render.text.style import Style

if TYPE_CHECKING:
    from dbgplugin.model.comparison import Alignment
    from dbgplugin.model.report import Report, Thread
    from dbgplugin.model.walk import Walk

INCOMPLETE = 1
UNUSABLE = 2


class Output(NamedTuple):
    """The text is made as it is read, and needs the target no longer."""

    text: Iterable[str]
    status: int = 0


def present(
    walk: Walk,
    arguments: Namespace,
    style: Style,
    alignments: Mapping[int, Alignment] | None = None,
    complete: Callable[[Report], Report] = lambda report: report,
) -> Output:
    """`complete` adds what is known from elsewhere, as from the crash log beside a cut core."""
    incomplete = arguments.strict and not all(stack.complete for stack in walk.threads)
    return Output(_render(walk, arguments, style, alignments or {}, complete), INCOMPLETE if incomplete else 0)


def _render(
    walk: Walk,
    arguments: Namespace,
    style: Style,
    alignments: Mapping[int, Alignment],
    complete: Callable[[Report], Report],
) -> Iterator[str]:
    if arguments.format == "jstack":
        from dbgplugin.render.text import jstack

        yield from jstack.render(walk)
        return
    from dbgplugin.diagnose.diagnosis import diagnosed_report

    report = complete(diagnosed_report(walk, alignments))
    if arguments.format == "json":
        from dbgplugin.render.json import json_report

        yield from json_report.render(report)
        return
    from dbgplugin.render.text.report import render

    def side_by_side(thread: Thread) -> Iterable[str] | None:
        if thread.tid is None or thread.tid not in alignments:
            return None
        from dbgplugin.render.text.comparison import table

        return table(thread, alignments[thread.tid], style)

    yield from render(report, style, side_by_side, arguments.group)
