"""`explain`: why a JVM died or hangs."""

from __future__ import annotations

from dbgplugin.commands.output import Output, View
from dbgplugin.commands.reporting import render
from dbgplugin.commands.sources import Source
from dbgplugin.inputs.reading import report_of
from dbgplugin.model.options import FileSearch, WalkOptions
from dbgplugin.model.records import replace
from dbgplugin.render.text.style import Style


def run(
    source: Source,
    options: WalkOptions,
    search: FileSearch,
    view: View,
    style: Style,
    paths: tuple[str, ...] = (),
    environment: bool = False,
) -> Output:
    view = View("json" if view.format == "json" else "explanation")
    if paths:
        return Output(render(report_of(paths, search, True, environment), view, style))
    return Output(render(source.survey(replace(options, thorough=True, vitals=True), view), view, style))
