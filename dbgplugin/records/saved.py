"""Public records from JSON and back. A saved report is untrusted; keys that a later release adds are ignored."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable
from dataclasses import MISSING, fields, is_dataclass
from typing import Any, TypeVar

from dbgplugin.formats.compression import read_expanded
from dbgplugin.model.errors import InputError
from dbgplugin.records.public import Crash, Frame, Jvm, Lock, Report, Thread
from dbgplugin.render.json.json_report import SCHEMA

MAX_REPORT_SIZE = 2 << 30
_SAVE_ONE = "save one with `jstack-walk core CORE --json`"
_JSON_KEYS = {"class_name": "class"}
_ADDRESSES = frozenset({"pc", "address", "symbol_offset", "module_offset"})
# A debugger prints lines of its own before the report.
_START = re.compile(r'^\{\s*"', re.MULTILINE)
_OUR_START = re.compile(r'^\{\s*"schema"', re.MULTILINE)

Record = TypeVar("Record")
Reader = Callable[[Any], Any]


def looks_like_report(head: bytes) -> bool:
    text = _decoded(head)
    return bool(_START.match(text) or _OUR_START.search(text))


def read_report(path: str) -> Report:
    try:
        if not os.path.isfile(path):
            raise InputError(f"{path} is not a file", "check the path")
        text = _text_in(path)
        start = _OUR_START.search(text) or _START.search(text)
        document, end = json.JSONDecoder(object_hook=_frame_sharer()).raw_decode(text, start.start() if start else 0)
        if _OUR_START.search(text, end):
            raise InputError(f"{path} holds more than one report", "save each in a file of its own")
        if not isinstance(document, dict) or "schema" not in document:
            raise ValueError('it has no "schema"')
        if document["schema"] != SCHEMA:
            raise InputError(f"{path} has schema {document['schema']!r:.20}, not {SCHEMA}", "upgrade jstack-walk")
        return _report(document)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}", "check its permissions") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a whole jstack-walk report: {error}", _SAVE_ONE) from None


def as_json(value: Any, name: str = "") -> Any:
    """A record as plain values, spelled as in a report: a field that has its default is left out of a frame."""
    if is_dataclass(value):
        return {
            _JSON_KEYS.get(field.name, field.name): as_json(getattr(value, field.name), field.name)
            for field in fields(value)
            if not isinstance(value, (Frame, Lock)) or getattr(value, field.name) != field.default
        }
    if isinstance(value, tuple):
        return [as_json(item) for item in value]
    return hex(value) if name in _ADDRESSES and value is not None else value


def _text_in(path: str) -> str:
    data, problem = read_expanded(path, MAX_REPORT_SIZE) if os.path.getsize(path) < MAX_REPORT_SIZE else (None, None)
    if data is None or len(data) >= MAX_REPORT_SIZE:
        raise InputError(f"{path} is larger than {MAX_REPORT_SIZE >> 30} GiB", "save it with --max-depth")
    if problem:
        raise InputError(f"{path} {problem}", "copy it again")
    return _decoded(data)


def _decoded(data: bytes) -> str:
    return data.decode(json.detect_encoding(data), "replace")


def _frame_sharer() -> Callable[[dict[str, Any]], Any]:
    """Makes frames as they are parsed, and equal ones once, so that a big report costs little more than its text."""
    made: dict[str, Frame] = {}

    def share(item: dict[str, Any]) -> Any:
        if "via" not in item or not isinstance(item.get("pc"), str) or not item["pc"].startswith("0x"):
            return item
        key = repr(item)
        return made.get(key) or made.setdefault(key, _frame(item))

    return share


def _of(*kinds: type) -> Reader:
    def read(value: Any) -> Any:
        if type(value) not in kinds:
            raise ValueError(f"{value!r:.40} is not of type {kinds[0].__name__}")
        return value

    return read


def _each(reader: Reader) -> Reader:
    return lambda value: tuple(map(reader, _of(list)(value)))


def _address(value: Any) -> int:
    return int(_text(value)[:18], 16)


def _record(kind: type[Record], **readers: Reader) -> Callable[[Any], Record]:
    """A field with no reader is text."""
    columns = [
        (field.name, _JSON_KEYS.get(field.name, field.name), field.default is MISSING and "None" not in field.type)
        for field in fields(kind)  # type: ignore[arg-type]
    ]
    absent = {field.name: None for field in fields(kind) if field.default is MISSING}  # type: ignore[arg-type]

    def read(value: Any) -> Record:
        if isinstance(value, kind):
            return value
        item, found = _of(dict)(value), {}
        for name, key, is_required in columns:
            if item.get(key) is not None:
                found[name] = readers.get(name, _address if name in _ADDRESSES else _text)(item[key])
            elif is_required:
                raise ValueError(f'a {kind.__name__.lower()} has no "{key}"')
        return kind(**{**absent, **found})

    return read


_text, _number, _flag = _of(str), _of(int), _of(bool)
_frame = _record(
    Frame,
    guess=_flag,
    approximate=_flag,
    line=_number,
    bci=_number,
    tier=_number,
    locks=_each(_record(Lock)),
    locals=_of(dict),
)
_report = _record(
    Report,
    threads=_each(_record(Thread, tid=_number, complete=_flag, frames=_each(_frame), gaps=_each(_number))),
    jvm=_record(Jvm),
    crash=_record(Crash, tid=_number, frame=_number, code=_number),
    deadlocks=_each(_each(_text)),
    warnings=_each(_text),
)
