"""Turns an input of any kind into a report: for explain, triage and the Python API."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING

from dbgplugin.diagnose.diagnosis import diagnosed
from dbgplugin.formats.demangler import DEMANGLER
from dbgplugin.inputs import combining, companions, cores, holders, series
from dbgplugin.inputs import documents as text_documents
from dbgplugin.inputs import logs as crash_logs
from dbgplugin.inputs.core_logs import completion, documents_among, logs_among, with_warnings
from dbgplugin.inputs.kinds import ANYTHING, KINDS, TEXT, refusal
from dbgplugin.inputs.opening import Input, open_input
from dbgplugin.model.errors import InputError
from dbgplugin.model.options import FileSearch, WalkOptions
from dbgplugin.model.records import replace
from dbgplugin.model.report import Report
from dbgplugin.survey import session as sessions

if TYPE_CHECKING:
    Finish = Callable[[Report, sessions.Session], Report]


def report_of(
    paths: Sequence[str],
    search: FileSearch,
    progress: bool = False,
    environment: bool = False,
    reads_heap: bool = False,
    meanwhile: holders.Meanwhile | None = None,
) -> Report:
    """Gives one diagnosed report of these inputs.

    `progress` allows a bar, `environment` a log's private parts, and `reads_heap` a study of a heap that ran out.
    """
    if not paths:
        raise InputError("no input was named", "name a file")
    finish = partial(holders.completed_from, progress, meanwhile) if reads_heap else None
    parts = (_parts_at(path, search, progress, environment, finish) for path in dict.fromkeys(paths))
    return combining.combined([part for some in parts for part in some])


def _parts_at(
    name: str, search: FileSearch, progress: bool, environment: bool, finish: Finish | None
) -> list[text_documents.Part]:
    path, number = chosen_log(name)
    with open_input(path, search, progress) as opened:
        if not opened.cores and not opened.texts:
            raise _nothing_in(opened)
        if opened.cores:
            try:
                options = WalkOptions(thorough=True, vitals=True)
                return [text_documents.Part(opened.name, _of_core(opened, options, progress, environment, finish))]
            except InputError as error:
                if opened.is_one_file or len(opened.cores) != 1 or not logs_among(opened.texts, []):
                    raise
                opened.warnings.append(f"only the log is used, because {error.cause}")
        parts = _of_text(opened, number, environment)
        return [
            text_documents.Part(opened.shown(name), with_warnings(opened, report), earlier)
            for name, report, earlier in parts
        ]


def chosen_log(name: str) -> tuple[str, int | None]:
    """Splits FILE#2, which names the second crash log in a file."""
    choice = None if os.path.exists(name) else re.fullmatch(r"(.+)#([1-9]\d{0,8})", name, re.DOTALL)
    return (choice[1], int(choice[2])) if choice and os.path.isfile(choice[1]) else (name, None)


def core_report(path: str, search: FileSearch, options: WalkOptions) -> Report:
    with open_input(path, search, False) as opened:
        return _of_core(opened, options, False)


def _of_core(
    opened: Input, options: WalkOptions, progress: bool, environment: bool = False, finish: Finish | None = None
) -> Report:
    DEMANGLER.start()  # on another CPU, while we import
    with cores.core_in(opened, progress) as core:
        session = sessions.core_session(core)
        report = completion(opened, core, options, environment)(diagnosed(session.survey(options)))
        return finish(report, session) if finish and not core.kept_facts else report


def _of_text(opened: Input, number: int | None, environment: bool) -> list[text_documents.Part]:
    documents = _documents_of(opened)
    is_series, warnings = documents[0].is_reading, [*opened.warnings, *opened.omissions]
    if number and number > len(documents):
        cause = f"{opened.name} holds only {len(documents):,} {'thread dump' if is_series else 'crash log'}(s)"
        raise InputError(cause, "give a lower number after the #")
    if is_series:
        warnings += companions.deaths_beside(documents, opened)
    others: list[text_documents.Part] = []
    if number or not is_series or not documents[1:]:
        chosen = documents[number - 1 if number else -1]
        name = f"{opened.name}#{number}" if number else opened.name if opened.is_one_file else chosen.path
        parts = [companions.with_earlier(name, [chosen] if number else documents, opened, environment)]
        others = [] if number or is_series else list(companions.companions(opened, chosen))
        if documents[1:] and not number:
            count = f"{len(documents):,} crashes in {chosen.path}"
            warnings.append(f"this is the last of {count}; FILE#1 names the first in a file")
    else:
        parts = [part for _, own in groupby(documents, lambda one: one.path) for part in _readings(opened, list(own))]
    warned = [part._replace(report=replace(part.report, warnings=(*warnings, *part.report.warnings))) for part in parts]
    return [*warned, *others]


def _readings(opened: Input, documents: Sequence[text_documents.Document]) -> list[text_documents.Part]:
    """Gives one file's thread dumps."""
    names = [f"{one.path}#{at}" if documents[1:] else one.path for at, one in enumerate(documents, 1)]
    reports = [one.report(opened.search, False) for one in documents]
    return [text_documents.Part(name, report) for name, report, _ in series.of_last_jvm(list(zip(names, reports)))]


def _documents_of(opened: Input) -> Sequence[text_documents.Document]:
    """Picks the text that has the crash, or else all thread dumps. A crash log goes before any other kind."""
    if not opened.texts[1:]:
        documents = text_documents.documents_in(opened.texts[0])
    else:
        documents = list(documents_among(opened.texts, KINDS, opened.passed_over))
        if logs := crash_logs.fullest(documents):
            others = dict.fromkeys(one.path for one in documents if one.source is None)
            opened.passed_over += [f"{path} lies beside a crash log, which goes first" for path in others]
            documents = logs
        elif records := [one for one in documents if not one.is_reading]:
            others = dict.fromkeys(one.path for one in documents if one.is_reading)
            opened.passed_over += [f"{path} lies beside {records[0].path}, which goes first" for path in others]
            documents = companions.leading(records)
    paths = list(dict.fromkeys(document.path for document in documents))
    if paths[1:] and not documents[0].is_reading:
        raise opened.too_many("crashes", paths)
    if not paths and opened.is_one_file:
        raise TEXT.refusal(opened.name, ANYTHING)
    if not paths:
        raise _nothing_in(opened)
    return documents


def _nothing_in(opened: Input) -> InputError:
    if opened.others:
        return refusal(opened.others[0], ANYTHING)
    return InputError(f"{opened.name} holds no core, crash log or saved report", "check the path")
