"""Diagnoses what was read of a process, and renders it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from dbgplugin.commands.output import View
from dbgplugin.commands.sources import Survey
from dbgplugin.diagnose.diagnosis import diagnose, diagnosed_report
from dbgplugin.model.report import Report, Thread
from dbgplugin.render.text import comparison
from dbgplugin.render.text.report import render as render_text
from dbgplugin.render.text.style import Style


def render(found: Survey | Report, view: View, style: Style) -> Iterator[str]:
    """Renders a survey, or a file's report, in the view's format. Only that format's renderer is imported."""
    if view.format == "jstack":
        from dbgplugin.render.text import jstack

        assert isinstance(found, Survey)
        yield from jstack.render(found.walk)
        return
    report, alignments = (_diagnosed(found, view), found.alignments) if isinstance(found, Survey) else (found, {})
    if view.format == "json":
        from dbgplugin.render.json import json_report

        yield from json_report.render(report)
    elif view.format == "explanation":
        from dbgplugin.render.text import explanation

        yield from explanation.render(report, style)
    else:

        def side_by_side(thread: Thread) -> Iterable[str] | None:
            alignment = alignments.get(thread.tid) if view.compare and thread.tid is not None else None
            return comparison.table(thread, alignment, style) if alignment else None

        yield from render_text(report, style, side_by_side, view.group)
        if not view.compare:
            yield from (f"{comparison.verdict(alignment)}\n" for alignment in alignments.values())


def _diagnosed(survey: Survey, view: View) -> Report:
    if survey.earlier:
        from dbgplugin.diagnose.readings import compared
        from dbgplugin.survey.report import report_of

        earlier, seconds = survey.earlier
        return diagnose(compared(earlier, report_of(survey.walk), seconds))
    report = diagnosed_report(survey.walk, survey.alignments if view.compare else None)
    return survey.merge_log(report) if survey.merge_log else report
