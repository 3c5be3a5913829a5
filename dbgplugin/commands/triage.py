"""`jstack-walk triage`."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack

from tqdm import tqdm

from dbgplugin.commands.new_file import TRIAGE_PAGE, add_force_option, new_file
from dbgplugin.commands.parser import add_file_options, file_search, positive
from dbgplugin.commands.workers import workers
from dbgplugin.inputs.reading import chosen_log
from dbgplugin.model.errors import InputError
from dbgplugin.render.html import page
from dbgplugin.render.json.json_report import render_triage
from dbgplugin.render.text import triage_table as table
from dbgplugin.triaging.grouping import Groups, examine_all
from dbgplugin.triaging.inputs import Inputs, find_inputs


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "paths", metavar="PATH", nargs="+", help="a core, crash log, saved report or archive, or a folder of them"
    )
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    parser.add_argument("--html", metavar="FILE", help="also write a page with groups, stacks and a flame graph")
    parser.add_argument("--jobs", metavar="N", type=positive, help="how many to read at once (default: one per CPU)")
    add_force_option(parser)
    add_file_options(parser)


def run(arguments: Namespace) -> int:
    inputs = find_inputs(arguments.paths)
    if not inputs.has_any and not inputs.failed:
        raise InputError(
            f"there is no core, crash log or saved report at {', '.join(arguments.paths[:3])}", "check the path"
        )
    with ExitStack() as stack:
        sources = [chosen_log(name)[0] for name in inputs.files]
        html = arguments.html and stack.enter_context(new_file(arguments.html, TRIAGE_PAGE, sources, arguments.force))
        if html:
            html.protect(arguments.exe)
        groups = _examine(inputs, arguments, 1 if html and html.is_watched else arguments.jobs)
        if html:
            html.file.write(page.render(groups.triage, groups.censuses).encode())
    if arguments.json:
        print(render_triage(groups.triage))
    else:
        print(*table.render(groups.triage), sep="\n")
    return 0


def _examine(inputs: Inputs, arguments: Namespace, jobs: int | None) -> Groups:
    jobs = min(jobs or os.cpu_count() or 1, len(inputs.files))
    with ExitStack() as stack:
        pool = stack.enter_context(workers(jobs)) if jobs > 1 and "-" not in inputs.files else None
        outcomes = examine_all(inputs.files, file_search(arguments), pool, with_census=bool(arguments.html))
        return Groups(inputs, tqdm(outcomes, total=len(inputs.files), unit="core", leave=False, disable=None))
