"""From a finished walk to its text and its exit status."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from dbgplugin.render.text.style import Style

if TYPE_CHECKING:
    from dbgplugin.model.comparison import Comparison
    from dbgplugin.model.report import Report, Stack

INCOMPLETE = 1
UNUSABLE = 2


class Output(NamedTuple):
    """The text is made as it is read, and needs the target no longer."""

    text: Iterable[str]
    status: int = 0


def present(
    report: Report, arguments: Namespace, style: Style, comparisons: Mapping[int, Comparison] | None = None
) -> Output:
    incomplete = arguments.strict and not all(stack.complete for stack in report.threads)
    return Output(_render(report, arguments.format, style, comparisons or {}), INCOMPLETE if incomplete else 0)


def _render(report: Report, form: str, style: Style, comparisons: Mapping[int, Comparison]) -> Iterable[str]:
    if form == "json":
        from dbgplugin.render.json import json_report

        return json_report.render(report, comparisons)
    if form == "jstack":
        from dbgplugin.render.text import jstack

        return jstack.render(report)
    from dbgplugin.render.text import report as text

    def side_by_side(stack: Stack) -> Iterable[str] | None:
        if stack.tid is None or stack.tid not in comparisons:
            return None
        from dbgplugin.render.text.comparison import table

        return table(stack, comparisons[stack.tid], style)

    return text.render(report, style, side_by_side)
