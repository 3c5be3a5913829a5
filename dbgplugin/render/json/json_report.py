"""The JSON report, streamed with one frame on each line. It is pure ASCII, so no locale or terminal can harm it."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

from dbgplugin.model.comparison import Comparison, Outcome
from dbgplugin.model.frames import Frame, LocalValue, Site
from dbgplugin.model.report import Crash, Report, Stack

SCHEMA = 1
_FRAMES_PER_PIECE = 2000

Fields = dict[str, Any]


def render(report: Report, comparisons: Mapping[int, Comparison] | None = None) -> Iterator[str]:
    """Pieces of text that join into one JSON document. Comparisons go by thread id."""
    jvm = report.jvm and {"version": report.jvm.version, "arch": report.arch, **_present(asdict(report.jvm))}
    crash = report.crash and _crash(report.crash)
    yield f'{{"schema": {SCHEMA},\n "jvm": {json.dumps(jvm)},\n "crash": {json.dumps(crash)},\n "threads": ['
    cache: dict[tuple[Site, str], str] = {}
    for number, stack in enumerate(report.threads):
        fields = _thread(stack)
        if comparisons and stack.tid is not None and stack.tid in comparisons:
            fields["comparison"] = _comparison(comparisons[stack.tid])
        yield f'{"," if number else ""}\n  {json.dumps(fields)[:-1]}, "frames": ['
        for start in range(0, len(stack.frames), _FRAMES_PER_PIECE):
            yield ("," if start else "") + _frames(stack.frames[start : start + _FRAMES_PER_PIECE], cache)
        yield "]}"
    yield f'],\n "deadlocks": {json.dumps(report.deadlocks)},\n "warnings": {json.dumps(report.warnings)}}}\n'


def _frames(frames: list[Frame], cache: dict[tuple[Site, str], str]) -> str:
    lines = []
    for frame in frames:
        key = frame.site, frame.registers.via
        line = cache.get(key)
        if line is None:
            line = cache[key] = "\n   " + json.dumps(_place(frame))
        if frame.locks or frame.locals is not None:
            line = f"{line[:-1]}, {json.dumps(_contents(frame))[1:]}"
        lines.append(line)
    return ",".join(lines)


def _present(fields: Fields) -> Fields:
    return {name: value for name, value in fields.items() if value is not None}


def _hex(value: int | None) -> str | None:
    return None if value is None else hex(value)


def _crash(crash: Crash) -> Fields:
    fields = {"tid": crash.tid, "signal": crash.signal, "address": _hex(crash.address), "frame": crash.frame}
    return {**fields, **_present({"code": crash.code, "unsafe_call": crash.unsafe_call})}


def _thread(stack: Stack) -> Fields:
    always = {
        "tid": stack.tid,
        "name": stack.name,
        "state": stack.state,
        "complete": stack.complete,
        "stop": stack.stop and stack.stop.reason.value,
    }
    optional = {
        "stop_detail": stack.stop and stack.stop.detail,
        "gaps": stack.gaps or None,
        "mounted": stack.mounted,
        "carrier_start": stack.carrier_start,
        **(vars(stack.details) if stack.details else {}),
    }
    if stack.details:
        optional.update(virtual=stack.details.virtual or None, address=_hex(stack.details.address))
    return {**always, **_present(optional)}


def _place(frame: Frame) -> Fields:
    """What is the same for every frame that has this site and was found this way."""
    site = frame.site
    fields = _present(
        {
            "kind": site.kind,
            "pc": hex(site.pc),
            "symbol": site.symbol,
            "symbol_offset": _hex(site.symbol_offset),
            "module": site.module,
            "module_offset": _hex(site.module_offset),
            "class": site.class_name,
            "method": site.method,
            "signature": site.signature,
            "file": site.file,
        }
    )
    if frame.is_java or site.line is not None:
        fields["line"] = site.line
    fields.update(_present({"bci": site.bci, "tier": site.tier, "via": frame.via}))
    marks = {
        "guess": frame.is_guess,
        "approximate": site.approximate,
        "osr": site.osr,
        "deoptimized": site.deoptimized,
        "redefined": site.redefined,
    }
    return {**fields, **{name: True for name, marked in marks.items() if marked}}


def _contents(frame: Frame) -> Fields:
    fields: Fields = {}
    if frame.locks:
        fields["locks"] = [
            _present(
                {
                    "relation": lock.relation,
                    "address": _hex(lock.address),
                    "class": lock.class_name,
                    "mirror_of": lock.mirror_of,
                    "owner": lock.owner,
                }
            )
            for lock in frame.locks
        ]
    if frame.locals is not None:
        fields["locals"] = {name: _local(value) for name, value in frame.locals.items()}
    return fields


def _local(value: LocalValue) -> LocalValue:
    """JSON has no NaN or Infinity, so they become strings, spelled as in Java."""
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value


def _comparison(comparison: Comparison) -> Fields:
    counts = comparison.counts()
    fields: Fields = {"debugger": comparison.debugger, **{outcome.value: counts[outcome] for outcome in Outcome}}
    return {**fields, "agreed": comparison.shared, **_present({"cut": comparison.backtrace.cut or None})}
