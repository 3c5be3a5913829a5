"""The walk of a core, a live JVM or a debugger's process."""

from __future__ import annotations

from dbgplugin.commands.output import INCOMPLETE, Format, Output, View
from dbgplugin.commands.reporting import render
from dbgplugin.commands.sources import Source
from dbgplugin.model.options import WalkOptions
from dbgplugin.model.records import replace
from dbgplugin.render.text.style import Style


def run(source: Source, options: WalkOptions, view: View, style: Style) -> Output:
    has_chosen = view.all or view.group or options.virtual or options.thread or options.states
    options = replace(
        options,
        tid=None if has_chosen else source.selected_tid(),
        registers=view.format == Format.JSON,
        inlines=options.inlines or view.compare,
        own_registers=view.compare,
        vitals=view.format == Format.JSON,  # a saved report may be explained later
    )
    found = source.survey(options, view)
    has_failed = view.strict and not all(thread.complete for thread in found.survey.report.threads)
    return Output(render(found, view, style), INCOMPLETE if has_failed else 0)
