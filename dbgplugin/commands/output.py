"""From a finished walk to its text and its exit status."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterable

from dbgplugin.model.report import Report
from dbgplugin.render.style import Style

INCOMPLETE = 1
UNUSABLE = 2


def render(report: Report, arguments: Namespace, style: Style) -> Iterable[str]:
    if arguments.format == "json":
        from dbgplugin.render import json_report

        return json_report.render(report)
    if arguments.format == "jstack":
        from dbgplugin.render import jstack

        return jstack.render(report)
    from dbgplugin.render import text

    return text.render(report, style)


def status(report: Report, arguments: Namespace) -> int:
    return INCOMPLETE if arguments.strict and not all(stack.complete for stack in report.threads) else 0
