"""Finds a saved report in a file."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from dbgplugin.formats.compression import read_expanded
from dbgplugin.model.errors import InputError
from dbgplugin.model.report import SCHEMA, Report
from dbgplugin.readers.saved.report import saved_report

MAX_REPORT_SIZE = 2 << 30
MAX_PREAMBLE = 16 << 20
_SAVE_ONE = "save one with `jstack-walk core CORE --json`"
# A debugger prints lines of its own before the report.
_START = re.compile(r'^\{\s*"', re.MULTILINE)
_OUR_START = re.compile(r'^\{\s*"schema"', re.MULTILINE)


def looks_like_report(head: bytes) -> bool:
    text = _decoded(head)
    return bool(_START.match(text) or _OUR_START.search(text))


def is_report(path: str) -> bool:
    """Plain or compressed, and perhaps after a debugger's own output."""
    with suppress(OSError, InputError):
        return bool(_OUR_START.search(_decoded(read_expanded(path, MAX_PREAMBLE)[0])))
    return False


def read_report(path: str) -> Report:
    try:
        if not os.path.isfile(path):
            raise InputError(f"{path} is not a file", "check the path")
        text = _text_in(path)
        start = _OUR_START.search(text) or _START.search(text)
        document, end = json.JSONDecoder(object_hook=_sharer()).raw_decode(text, start.start() if start else 0)
        if _OUR_START.search(text, end):
            raise InputError(f"{path} holds more than one report", "save each in a file of its own")
        if not isinstance(document, dict) or "schema" not in document:
            raise ValueError('it has no "schema"')
        if document["schema"] != SCHEMA:
            raise InputError(f"{path} has schema {document['schema']!r:.20}, not {SCHEMA}", "upgrade jstack-walk")
        return saved_report(document)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}", "check its permissions") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a whole jstack-walk report: {error}", _SAVE_ONE) from None


def _text_in(path: str) -> str:
    data, problem = read_expanded(path, MAX_REPORT_SIZE) if os.path.getsize(path) < MAX_REPORT_SIZE else (None, None)
    if data is None or len(data) >= MAX_REPORT_SIZE:
        raise InputError(f"{path} is larger than {MAX_REPORT_SIZE >> 30} GiB", "save it with --max-depth")
    if problem:
        raise InputError(f"{path} {problem}", "copy it again")
    return _decoded(data)


def _decoded(data: bytes) -> str:
    return data.decode(json.detect_encoding(data), "replace")


def _sharer() -> Callable[[dict[str, Any]], Any]:
    """Keeps equal objects once as they are parsed, so that a big report costs little more than its text."""
    known: dict[str, dict[str, Any]] = {}
    return lambda item: known.setdefault(repr(item), item) if "pc" in item else item
