"""`jstack-walk triage`."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from tqdm import tqdm

from dbgplugin.commands.new_file import TRIAGE_PAGE, new_file
from dbgplugin.commands.output import Format, Output, View
from dbgplugin.commands.workers import workers
from dbgplugin.inputs.reading import chosen_log
from dbgplugin.model import garbage
from dbgplugin.model.errors import InputError
from dbgplugin.model.options import FileSearch
from dbgplugin.model.report import Triage
from dbgplugin.render.html import page
from dbgplugin.render.json.json_report import render_triage
from dbgplugin.render.text import triage_table as table
from dbgplugin.triaging.grouping import Groups, examine_all
from dbgplugin.triaging.inputs import Inputs, find_inputs


def run(
    paths: Sequence[str],
    search: FileSearch,
    view: View,
    html: str | None = None,
    jobs: int | None = None,
    force: bool = False,
) -> Output:
    inputs = find_inputs(paths)
    if not inputs.has_any and not inputs.failed:
        raise InputError(f"there is no core, crash log or saved report at {', '.join(paths[:3])}", "check the path")
    with ExitStack() as stack:
        sources = [chosen_log(name)[0] for name in inputs.files]
        new = stack.enter_context(new_file(html, TRIAGE_PAGE, sources, force)) if html else None
        if new:
            new.protect(search.exe)
        groups = _examine(inputs, search, 1 if new and new.is_watched else jobs, with_census=bool(new))
        if new:
            new.file.write(page.render(groups.triage, groups.censuses).encode())
    return Output(_text(groups.triage, view))


def _text(triage: Triage, view: View) -> Iterator[str]:
    """Gives the result, and then fails if it has nothing but failures."""
    for line in [render_triage(triage)] if view.format == Format.JSON else table.render(triage):
        yield f"{line}\n"
    if not triage.groups:
        raise InputError("none of the inputs could be read", "see the cause that is listed for each")


def _examine(inputs: Inputs, search: FileSearch, jobs: int | None, with_census: bool) -> Groups:
    jobs = min(jobs or os.cpu_count() or 1, len(inputs.files))
    with ExitStack() as stack, garbage.collection(on=True):  # each core is garbage once it is read
        pool = stack.enter_context(workers(jobs)) if jobs > 1 and "-" not in inputs.files else None
        outcomes = examine_all(inputs.files, search, pool, with_census)
        return Groups(inputs, tqdm(outcomes, total=len(inputs.files), unit="core", leave=False, disable=None))
