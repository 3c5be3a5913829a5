"""Java objects and JNI handles for scripts."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

from dbgplugin.model.objects import JavaValue, Meaning
from dbgplugin.model.report import SCHEMA, Frame, Pointee
from dbgplugin.render.json.values import as_json


def render(meaning: Meaning) -> str:
    return json.dumps({"schema": SCHEMA, **_plain(meaning)}) + "\n"


def render_variables(index: int, frame: Frame, variables: Mapping[str, JavaValue]) -> str:
    return json.dumps({"schema": SCHEMA, "index": index, "frame": as_json(frame), "locals": _plain(variables)}) + "\n"


def _plain(value: Any) -> Any:
    if isinstance(value, Frame):
        return {"class": value.class_name, "method": value.method, "file": value.file, "line": value.line}
    if isinstance(value, Pointee):
        return as_json(value)
    if is_dataclass(value):
        return {
            "class" if field.name == "class_name" else field.name: hex(held)
            if field.name == "address"
            else _plain(held)
            for field in fields(value)
            if (held := getattr(value, field.name)) is not None
        }
    if isinstance(value, Mapping):
        return {key: _plain(held) for key, held in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    # JSON has no NaN or Infinity, so they become strings, spelled as in Java.
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value
