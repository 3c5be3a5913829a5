"""Diagnoses what was read of a process, and renders it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from dbgplugin.commands.output import Format, View
from dbgplugin.commands.sources import Gathered
from dbgplugin.diagnose.diagnosis import diagnosed
from dbgplugin.model.records import replace
from dbgplugin.model.report import Comparison, Report, Thread
from dbgplugin.render.json import json_report
from dbgplugin.render.text import comparison, explanation, jstack
from dbgplugin.render.text.report import render as render_text
from dbgplugin.render.text.style import Style


def render(found: Gathered | Report, view: View, style: Style) -> Iterator[str]:
    """Renders a survey, or a file's report, in the view's format. Only that format's renderer is imported."""
    report, alignments = (
        (diagnosed_report(found, view), found.alignments) if isinstance(found, Gathered) else (found, {})
    )
    if view.format == Format.JSTACK:
        yield from jstack.render(report)
    elif view.format == Format.JSON:
        yield from json_report.render(report)
    elif view.format == Format.EXPLANATION:
        yield from explanation.render(report, style)
    elif not alignments:
        yield from render_text(report, style, lambda _: None, view.group)
    else:

        def side_by_side(thread: Thread) -> Iterable[str] | None:
            alignment = alignments.get(thread.tid) if view.compare and thread.tid is not None else None
            return comparison.table(thread, alignment, style) if alignment else None

        yield from render_text(report, style, side_by_side, view.group)
        if not view.compare:
            yield from (f"{comparison.verdict(alignment)}\n" for alignment in alignments.values())


def diagnosed_report(found: Gathered, view: View) -> Report:
    report = diagnosed(found.survey, with_places=view.group or view.format not in (Format.TEXT, Format.JSTACK))
    if view.compare:
        summaries: dict[int | None, Comparison] = {tid: one.summary() for tid, one in found.alignments.items()}
        report = replace(report, threads=tuple(replace(t, comparison=summaries.get(t.tid)) for t in report.threads))
    return found.merge_log(report) if found.merge_log else report
