"""Reads the JSON of an .ips file, a field at a time, since a pasted one is often cut short."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypeVar

from dbgplugin.model.names import base_name
from dbgplugin.model.records import replace
from dbgplugin.model.report import Frame
from dbgplugin.readers.apple.facts import AppleReport, AppleThread, apple_frame

_T = TypeVar("_T")
_DECODER = json.JSONDecoder(strict=False)
_SEPARATOR = re.compile(r"[\s,]*")
_ADDRESSES = range(1 << 64)


def read_json(text: str) -> AppleReport:
    exception, termination = _field(text, "exception"), _field(text, "termination")
    images, said = list(_items(text, "usedImages")), _field(text, "asi")
    reason = [_get(termination, name, str) for name in ("namespace", "indicator")]
    reason += [line for line in (_get(termination, "reasons", list) or [])[:1] if isinstance(line, str)]
    pid = _field(text, "pid")
    return AppleReport(
        pid=pid if type(pid) is int else None,
        is_translated=_field(text, "translated") is True,
        exception=_get(exception, "type", str) or "",
        signal=(_get(exception, "signal", str) or "").partition(" ")[0],
        subtype=_get(exception, "subtype", str) or "",
        message=_get(exception, "message", str) or "",
        termination="" if reason[0] == "SIGNAL" else " ".join(filter(None, reason)),
        ended_by=None if _get(termination, "byProc", str) == "exc handler" else _get(termination, "byPid", int),
        said=[str(line) for name in (said if isinstance(said, dict) else ()) for line in _get(said, name, list) or ()],
        threads=[_thread(thread, images) for thread in _items(text, "threads")],
        has_images=bool(images),
    )


def _start_of(text: str, name: str) -> int | None:
    found = re.search(rf'"{name}"\s{{0,9}}:\s{{0,9}}', text)
    return found and found.end()


def _field(text: str, name: str) -> Any:
    with suppress(ValueError, RecursionError):
        return _DECODER.raw_decode(text, at)[0] if (at := _start_of(text, name)) else None
    return None


def _items(text: str, name: str) -> Iterator[Any]:
    """Gives the items of an array, as far as they are whole."""
    at = _start_of(text, name)
    if at is None or not text.startswith("[", at):
        return
    at += 1
    with suppress(ValueError, RecursionError):
        while separator := _SEPARATOR.match(text, at):
            item, at = _DECODER.raw_decode(text, separator.end())
            yield item


def _get(record: object, name: str, kind: type[_T]) -> _T | None:
    value = record.get(name) if isinstance(record, dict) else None
    return value if isinstance(value, kind) and (not isinstance(value, int) or value in _ADDRESSES) else None


def _thread(record: object, images: list[Any]) -> AppleThread:
    frames: list[Frame | None] = [_frame(frame, images) for frame in _get(record, "frames", list) or ()]
    name = _get(record, "name", str) or _get(record, "queue", str) or ""
    return AppleThread(name, bool(_get(record, "triggered", bool)), frames)


def _frame(record: object, images: list[Any]) -> Frame | None:
    index, symbol = _get(record, "imageIndex", int), _get(record, "symbol", str)
    image = images[index] if index is not None and index < len(images) else None
    start, offset = _get(image, "base", int), _get(record, "imageOffset", int) or 0
    if start is None and symbol is None:
        return None
    module = _get(image, "name", str) or base_name(_get(image, "path", str) or "") or None
    pc = 0 if start is None else start + offset
    frame = apple_frame(pc, module, start, symbol, _get(record, "symbolLocation", int))
    return replace(frame, file=_get(record, "sourceFile", str), line=_get(record, "sourceLine", int))
