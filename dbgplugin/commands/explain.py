"""`explain`: why a JVM died or hangs."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from functools import partial

from dbgplugin.commands.output import Format, Output, View
from dbgplugin.commands.reporting import diagnosed_report, render
from dbgplugin.commands.sources import Opener, Source
from dbgplugin.inputs import holders
from dbgplugin.inputs.reading import report_of
from dbgplugin.model.footprint import MemoryReport
from dbgplugin.model.options import FileSearch, WalkOptions
from dbgplugin.model.records import replace
from dbgplugin.model.report import Report
from dbgplugin.render.text import explanation
from dbgplugin.render.text.style import Style


def run(
    source: Source,
    options: WalkOptions,
    search: FileSearch,
    view: View,
    style: Style,
    paths: tuple[str, ...] = (),
    environment: bool = False,
    pid: int | None = None,
) -> Output:
    view = View(Format.JSON if view.format == Format.JSON else Format.EXPLANATION)
    if not paths:
        report = diagnosed_report(source.survey(replace(options, thorough=True, vitals=True), view), view)
        # A debugger's process stands still for as long as its heap takes to read; a live one is not kept waiting.
        return Output(
            render(report if pid else holders.completed(report, partial(source.in_bulk, _memory)), view, style)
        )
    shown: list[Report] = []

    def show(early: Report) -> None:
        shown.append(early)
        sys.stdout.writelines(render(early, view, style))
        sys.stdout.flush()

    meanwhile = show if view.format != Format.JSON and not paths[1:] else None
    report = report_of(paths, search, True, environment, reads_heap=True, meanwhile=meanwhile)
    return Output(_added(shown[0], report, style) if shown else render(report, view, style))


def _memory(opener: Opener) -> MemoryReport:
    with opener.open() as session:
        return holders.read_memory(session, shows_progress=False)


def _added(shown: Report, report: Report, style: Style) -> Iterator[str]:
    return explanation.render_added(shown, report, style)
