"""The one place where an input of any kind becomes a report: for explain, triage and the Python API."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING

from dbgplugin.diagnose.diagnosis import diagnose, diagnosed_report
from dbgplugin.inputs.kinds import identify, is_text
from dbgplugin.inputs.opening import Input, head_of, open_input
from dbgplugin.model.errors import InputError
from dbgplugin.model.options import FileSearch, WalkOptions
from dbgplugin.model.report import Report

if TYPE_CHECKING:
    from dbgplugin.inputs.logs import LogFile
    from dbgplugin.targets.core.core_file import Core

MAX_NEIGHBOURS = 10_000  # files beside a cut core that are searched for its log


def report_at(
    path: str, search: FileSearch, progress: bool = False, environment: bool = False, explains: bool = False
) -> Report:
    """It is diagnosed. `progress` allows a bar, `environment` a log's private parts; `explains` is WalkOptions's."""
    path, number = chosen_log(path)
    with open_input(path, search, progress) as bundle:
        if bundle.cores or not bundle.texts:
            try:
                return _of_core(bundle, WalkOptions(thorough=True, explains=explains), progress, environment)
            except InputError as error:
                if bundle.is_one_file or len(bundle.cores) != 1 or not _logs_in(bundle.texts):
                    raise
                bundle.warnings.append(f"only the log is used, because {error.cause}")
        report = _of_text(bundle, number, environment)
        return replace(report, warnings=tuple(map(bundle.shown, report.warnings)))


def chosen_log(name: str) -> tuple[str, int | None]:
    """FILE#2 is the second crash log in a file."""
    choice = None if os.path.exists(name) else re.fullmatch(r"(.+)#([1-9]\d{0,8})", name, re.DOTALL)
    return (choice[1], int(choice[2])) if choice and os.path.isfile(choice[1]) else (name, None)


def core_report(path: str, search: FileSearch, options: WalkOptions, progress: bool = False) -> Report:
    with open_input(path, search, progress) as bundle:
        return _of_core(bundle, options, progress)


def _of_core(bundle: Input, options: WalkOptions, progress: bool, environment: bool = False) -> Report:
    from dbgplugin.inputs.cores import core_in
    from dbgplugin.survey.session import core_session

    with core_in(bundle, progress) as core:
        return completion(bundle, core, options, environment)(diagnosed_report(core_session(core).walk(options)))


def completion(
    bundle: Input, core: Core, options: WalkOptions, environment: bool = False
) -> Callable[[Report], Report]:
    """What adds the process's log to the core's report. It needs the files no longer."""
    is_whole_walk = (options.mode, options.max_depth) == (WalkOptions.mode, WalkOptions.max_depth)
    is_wanted = is_whole_walk and (environment or not bundle.is_one_file or core.is_cut)
    logs = _logs_in(_beside(bundle.core) if bundle.is_one_file else bundle.texts) if is_wanted else []
    if not logs:
        return lambda report: replace(report, warnings=tuple(map(bundle.shown, report.warnings)))
    from dbgplugin.readers.crashlog.merging import is_of_process, merged

    own = next((found for found in logs if is_of_process(found.log, core)), None)
    logged = own and _log_report(own, core.search, environment)
    foreign = os.path.basename(logs[0].path) + (f" and {len(logs) - 1:,} more" if logs[1:] else "")

    def complete(report: Report) -> Report:
        if own and logged:
            private = {name: getattr(logged, name) for name in ("host", "command_line", "environment")}
            report = diagnose(replace(merged(report, logged, own.path), **private))
        else:
            report = replace(
                report,
                warnings=(*report.warnings, f"not used, being of another process as far as the core shows: {foreign}"),
            )
        return replace(report, warnings=tuple(map(bundle.shown, report.warnings)))

    return complete


def _beside(path: str) -> Iterator[str]:
    with suppress(OSError), os.scandir(os.path.dirname(path) or ".") as entries:
        yield from (entry.path for entry in islice(entries, MAX_NEIGHBOURS) if is_text(head_of(entry.path)))


def _logs_in(paths: Iterator[str] | list[str]) -> list[LogFile]:
    from dbgplugin.inputs.logs import logs_among

    return logs_among(sorted(paths))


def _of_text(bundle: Input, number: int | None, environment: bool) -> Report:
    from dbgplugin.inputs.logs import logs_at
    from dbgplugin.inputs.saved import is_report, read_report

    reports = list(filter(is_report, bundle.texts))
    texts = [path for path in bundle.texts if path not in reports]
    logs = logs_at(texts[0]) if texts and len(bundle.texts) == 1 else _logs_in(texts)
    paths = list(dict.fromkeys(found.path for found in logs)) or reports
    if len(paths) > 1:
        raise bundle.too_many("crashes", paths)
    if not paths:
        raise _no_crash(bundle)
    if not logs:
        return diagnose(read_report(paths[0]))
    if number and number > len(logs):
        raise InputError(f"{bundle.name} holds only {len(logs):,} crash log(s)", "give a lower number after the #")
    report = _log_report(logs[number - 1 if number else -1], bundle.search, environment)
    warnings = [*bundle.warnings, *(f"not used: {path} {identify(head_of(path))[0]}" for path in bundle.others)]
    if len(logs) > 1 and not number:
        warnings.append(f"this is the last of {len(logs):,} crashes in {paths[0]}; FILE#1 names the first in a file")
    return diagnose(replace(report, warnings=(*warnings, *report.warnings)))


def _log_report(found: LogFile, search: FileSearch, environment: bool) -> Report:
    from dbgplugin.readers.crashlog.options import with_environment
    from dbgplugin.readers.crashlog.report import log_report

    report = log_report(found.log, search)
    report = replace(report, warnings=(*filter(None, [found.problem]), *report.warnings))
    return with_environment(report, found.log) if environment else report


def _no_crash(bundle: Input) -> InputError:
    from dbgplugin.inputs.saved import looks_like_report, read_report

    if bundle.others or bundle.is_one_file:
        path = bundle.core
        if looks_like_report(head_of(path)):
            read_report(path)  # it says what is wrong with this JSON
        what, next_step = identify(head_of(path), "a core, a crash log or a saved report")
        return InputError(f"{path} {what}", next_step)
    return InputError(f"{bundle.name} holds no core, crash log or saved report", "check the path")
