"""`memory`: what holds a JVM's memory. A debugger imports this, so whatever needs numpy is imported where it runs."""

from __future__ import annotations

import os
from contextlib import ExitStack
from functools import partial

from dbgplugin.commands.new_file import HEAP_DUMP, MEMORY_PAGE, new_file
from dbgplugin.commands.output import Format, Output, View
from dbgplugin.commands.permissions import PRIVATE
from dbgplugin.commands.sources import Opener, Source
from dbgplugin.memory import branches, check_libraries, study
from dbgplugin.model.errors import InputError
from dbgplugin.model.footprint import MemoryReport
from dbgplugin.model.options import FileSearch
from dbgplugin.render import hprof as heap_dump
from dbgplugin.render.html import memory as memory_page
from dbgplugin.render.json import json_report
from dbgplugin.render.text import memory as memory_text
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
    if view.format == Format.JSON:
        return Output([json_report.render_memory(report)])
    return Output(memory_text.render(report, style))


def _totals(opener: Opener) -> MemoryReport:
    check_libraries()
    with opener.open() as session:
        return study.live_totals(session)


def _examine(html: str | None, hprof: str | None, force: bool, exe: str | None, opener: Opener) -> MemoryReport:
    check_libraries()
    with ExitStack() as stack:
        page, dump = (
            stack.enter_context(new_file(os.path.expanduser(path), kind, opener.inputs, force)) if path else None
            for path, kind in ((html, MEMORY_PAGE), (hprof, HEAP_DUMP))
        )
        for output in filter(None, (page, dump)):
            output.protect(exe)
        report, graph = study.study(stack.enter_context(opener.open()), shows_progress=True)
        if page:
            page.file.write(memory_page.render(report, branches.branches_of(graph)).encode())
        if dump:
            if graph is None or (report.heap and report.heap.partial):
                raise InputError("too little of the core is left for a heap dump", "leave out --hprof for the rest")
            dump.sources.append(PRIVATE)
            heap_dump.write(graph, dump.file)
    return report
