"""Finds the crash log among the files that came with a core, and adds it to the core's report."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING

from dbgplugin.diagnose.diagnosis import diagnose
from dbgplugin.inputs import documents as text_documents
from dbgplugin.inputs import logs as crash_logs
from dbgplugin.inputs.kinds import CRASH_LOG, Kind, Role, kind_of
from dbgplugin.inputs.opening import Input
from dbgplugin.model.errors import InputError
from dbgplugin.model.options import WalkOptions
from dbgplugin.model.records import replace
from dbgplugin.model.report import Report
from dbgplugin.readers.crashlog import merging

if TYPE_CHECKING:
    from dbgplugin.targets.core.core_file import Core

MAX_NEIGHBOURS = 10_000  # files beside a cut core that are searched for its log


def completion(
    opened: Input, core: Core, options: WalkOptions, environment: bool = False
) -> Callable[[Report], Report]:
    """Gives a function that adds the process's log to the core's report, and needs the files no longer."""
    is_whole_walk = (options.mode, options.max_depth) == (WalkOptions.mode, WalkOptions.max_depth)
    is_wanted = is_whole_walk and (environment or not opened.is_one_file or core.needs_log)
    unused: list[str] = []
    logs = logs_among(_beside(opened.core) if opened.is_one_file else opened.texts, unused) if is_wanted else []
    warnings = [] if opened.is_one_file else replace(opened, passed_over=unused).omissions
    if not logs:
        return lambda report: with_warnings(opened, report, *warnings)
    own = next((found for found in logs if merging.is_of_process(found.log, core)), None)
    logged = own and own.report(core.search, environment)
    foreign = os.path.basename(logs[0].path) + (f" and {len(logs) - 1:,} more" if logs[1:] else "")

    def complete(report: Report) -> Report:
        if own and logged:
            private = {name: getattr(logged, name) for name in ("host", "command_line", "environment")}
            return with_warnings(
                opened, diagnose(replace(merging.merged(report, logged, own.path), **private)), *warnings
            )
        return with_warnings(
            opened, report, *warnings, f"not used, being of another process as far as the core shows: {foreign}"
        )

    return complete


def with_warnings(opened: Input, report: Report, *more_warnings: str) -> Report:
    """Adds warnings, and has all of them name files as the user knows them."""
    return replace(report, warnings=tuple(map(opened.shown, (*report.warnings, *more_warnings))))


def _beside(path: str) -> Iterator[str]:
    with suppress(OSError), os.scandir(os.path.dirname(path) or ".") as entries:
        yield from (entry.path for entry in islice(entries, MAX_NEIGHBOURS) if kind_of(entry.path).role == Role.TEXT)


def documents_among(
    paths: Iterable[str], kinds: tuple[Kind, ...], passed_over: list[str]
) -> Iterator[text_documents.Document]:
    for path in sorted(paths):
        try:
            yield from text_documents.documents_in(path, kinds)
        except InputError as error:
            passed_over.append(error.cause)


def logs_among(paths: Iterable[str], passed_over: list[str]) -> list[crash_logs.LogDocument]:
    if not (documents := list(documents_among(paths, (CRASH_LOG,), passed_over))):
        return []
    return crash_logs.fullest(documents)
