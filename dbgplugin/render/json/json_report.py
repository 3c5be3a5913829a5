"""The JSON report, streamed with one frame on each line. It is pure ASCII, so no locale or terminal can harm it."""

from __future__ import annotations

import json
from collections.abc import Iterator

from dbgplugin.model.footprint import MemoryReport
from dbgplugin.model.report import SCHEMA, Frame, Report, Triage
from dbgplugin.render.json.values import as_json

_FRAMES_PER_PIECE = 2000


def render(report: Report) -> Iterator[str]:
    """Yields pieces of text that join into one JSON document."""
    facts = "".join(f' "{key}": {json.dumps(value)},\n' for key, value in as_json(report, "threads").items())
    yield f'{{"schema": {SCHEMA},\n{facts} "threads": ['
    lines: dict[int, str] = {}  # equal frames are mostly one object
    for number, thread in enumerate(report.threads):
        yield f'{"," if number else ""}\n  {json.dumps(as_json(thread, "frames"))[:-1]}, "frames": ['
        for start in range(0, len(thread.frames), _FRAMES_PER_PIECE):
            frames = thread.frames[start : start + _FRAMES_PER_PIECE]
            yield ("," if start else "") + ",".join([lines.get(id(frame)) or _line(frame, lines) for frame in frames])
        yield "]}"
    yield "]}\n"


def render_triage(triage: Triage) -> str:
    document = {"schema": SCHEMA, **as_json(triage)}
    for group in document["groups"]:
        if group["crash"]:  # unlike a report's, these keys were released as always there
            group["crash"].setdefault("code", None)
            group["crash"].setdefault("unsafe_call", None)
    return json.dumps(document, indent=1)


def render_memory(report: MemoryReport) -> str:
    return f'{{"schema": {SCHEMA},{json.dumps(as_json(report), indent=1)[1:]}\n'


def _line(frame: Frame, lines: dict[int, str]) -> str:
    line = "\n   " + json.dumps(as_json(frame))
    if not frame.locks and frame.locals is None:
        lines[id(frame)] = line
    return line
