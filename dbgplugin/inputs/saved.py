"""Finds a saved report in a text."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable
from itertools import islice
from typing import Any

from dbgplugin.formats.compression import claimed_size
from dbgplugin.inputs.documents import Document, documents_in
from dbgplugin.inputs.kinds import REORDERED_REPORT, SAVED_REPORT
from dbgplugin.inputs.passages import Outline, Passage, passages
from dbgplugin.inputs.text import Text, TooLargeError
from dbgplugin.model.errors import InputError
from dbgplugin.model.options import FileSearch
from dbgplugin.model.records import dataclass
from dbgplugin.model.report import SCHEMA, Report
from dbgplugin.readers.saved.report import saved_report

MAX_REPORT_SIZE = 2 << 30
_SAVE_ONE = "save one with `jstack-walk core CORE --json`"


def read_report(path: str) -> Report:
    """Reads a file that must be a saved report."""
    if not os.path.isfile(path):
        raise InputError(f"{path} is not a file", "check the path")
    for document in documents_in(path, (SAVED_REPORT, REORDERED_REPORT)):
        return document.report(FileSearch(), environment=True)
    raise InputError(f'{path} is not a whole jstack-walk report: it has no "schema"', _SAVE_ONE)


class _ReportOutline(Outline):
    landmark = re.compile(r'\{\s{0,100}"schema"\s{0,9}:\s{0,9}\d')
    second_line = re.compile('"')

    def start(self, line: str, following: str) -> int | None:
        """Skips other JSON with that key: a local variable's value, or something that the application logs."""
        column = line.index("{")
        is_ours = column == 0 or ('"' not in line[:column] and '"jvm":' in line + following[:1000])
        return column if is_ours and self.landmark.match(line + following, column) else None

    def continues(self, passage: Passage, line: str) -> bool:
        return passage.prefix.line is None and not line.startswith("{")


class _ReorderedOutline(_ReportOutline):
    landmark = re.compile(r'^\{\s{0,100}"', re.MULTILINE)


def reports_in(text: Text) -> list[SavedDocument]:
    """Finds a report as we write it, with "schema" first. A debugger prints lines of its own before it."""
    if not any(passages(text.pieces(MAX_REPORT_SIZE), _ReportOutline())):
        return []
    return [SavedDocument(text.path, _ReportOutline())]


def reordered_report_in(text: Text) -> list[SavedDocument]:
    """Finds a report whose keys another tool has put in its own order."""
    if len(list(islice(passages(text.pieces(), _ReorderedOutline()), 2))) != 1:
        return []
    return [SavedDocument(text.path, _ReorderedOutline())]


@dataclass
class SavedDocument(Document):
    """A report, which is read only when it is wanted."""

    path: str
    outline: Outline

    def report(self, search: FileSearch, environment: bool) -> Report:
        try:
            document = json.JSONDecoder(object_hook=_sharer()).raw_decode(self._json())[0]
            if "schema" not in document:
                raise ValueError('it has no "schema"')
            if document["schema"] != SCHEMA:
                cause = f"{self.path} has schema {document['schema']!r:.20}, not {SCHEMA}"
                raise InputError(cause, "upgrade jstack-walk")
            return saved_report(document)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{self.path} is not a whole jstack-walk report: {error}", _SAVE_ONE) from None
        except MemoryError:
            raise InputError(f"{self.path} needs more memory than this process may have", "raise `ulimit -v`") from None

    def _json(self) -> str:
        text, too_large = Text(self.path), f"{self.path} is larger than {MAX_REPORT_SIZE >> 30} GiB"
        if claimed_size(self.path) > MAX_REPORT_SIZE:
            raise InputError(f"{too_large}, or its end is missing", "save it with --max-depth, or copy it again")
        try:
            text.check_size(MAX_REPORT_SIZE)
        except TooLargeError:
            raise InputError(too_large, "save it with --max-depth") from None
        if text.problem:
            raise InputError(text.problem, "copy it again")
        found = list(islice(passages(text.pieces(MAX_REPORT_SIZE), self.outline), 2))
        if found[1:]:
            raise InputError(f"{self.path} holds more than one report", "save each in a file of its own")
        return found[0].text if found else ""


def _sharer() -> Callable[[dict[str, Any]], Any]:
    """Keeps equal objects once as they are parsed, so that a big report costs little more than its text."""
    known: dict[str, dict[str, Any]] = {}
    return lambda item: known.setdefault(repr(item), item) if "pc" in item else item
