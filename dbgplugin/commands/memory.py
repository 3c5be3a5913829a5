"""`memory`: what holds a JVM's memory. A debugger imports this, so whatever needs numpy is imported where it runs."""

from __future__ import annotations

import os
from contextlib import ExitStack
from functools import partial

from dbgplugin.commands.output import Output, View
from dbgplugin.commands.sources import Opener, Source
from dbgplugin.model.errors import InputError
from dbgplugin.model.footprint import MemoryReport
from dbgplugin.model.options import FileSearch
from dbgplugin.render.text.style import Style


def run(
    source: Source,
    search: FileSearch,
    view: View,
    style: Style,
    pid: int | None = None,
    html: str | None = None,
    hprof: str | None = None,
    force: bool = False,
) -> Output:
    if html and hprof and os.path.realpath(html) == os.path.realpath(hprof):
        raise InputError("--html and --hprof name the same file", "give each a file of its own")
    if pid and (html or hprof):
        step = f"take a core with 'gcore {pid}', and give that in place of --pid"
        raise InputError("--html and --hprof need the whole heap, which would take a long pause", step)
    report = source.in_bulk(_totals if pid else partial(_examine, html, hprof, force, search.exe))
    if view.format == "json":
        from dbgplugin.render.json.json_report import render_memory

        return Output([render_memory(report)])
    from dbgplugin.render.text import memory

    return Output(memory.render(report, style))


def _totals(opener: Opener) -> MemoryReport:
    from dbgplugin.memory.study import live_totals

    with opener.open() as session:
        return live_totals(session)


def _examine(html: str | None, hprof: str | None, force: bool, exe: str | None, opener: Opener) -> MemoryReport:
    from dbgplugin.commands.new_file import HEAP_DUMP, MEMORY_PAGE, new_file
    from dbgplugin.commands.permissions import PRIVATE
    from dbgplugin.memory.branches import branches_of
    from dbgplugin.memory.study import study

    with ExitStack() as stack:
        page, dump = (
            stack.enter_context(new_file(os.path.expanduser(path), kind, opener.inputs, force)) if path else None
            for path, kind in ((html, MEMORY_PAGE), (hprof, HEAP_DUMP))
        )
        for output in filter(None, (page, dump)):
            output.protect(exe)
        report, graph = study(stack.enter_context(opener.open()), shows_progress=True)
        if page:
            from dbgplugin.render.html import memory

            page.file.write(memory.render(report, branches_of(graph)).encode())
        if dump:
            from dbgplugin.render import hprof as heap_dump

            dump.sources.append(PRIVATE)
            heap_dump.write(graph, dump.file)
    return report
