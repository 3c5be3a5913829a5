"""Any record as plain values, spelled as its definition says."""

from __future__ import annotations

import json
import math
from typing import Any

from dbgplugin.model.schema import Form, Shape, columns


def as_json(record: Any, without: str = "") -> dict[str, Any]:
    """Turns a record into JSON's values. `without` names a field that the caller writes itself."""
    written = {}
    kind: type = type(record)
    for name, key, shape, default, is_always_written in columns(kind):
        value = getattr(record, name)
        if name != without and (value != default or (is_always_written and is_always_written(record))):
            written[key] = _value(shape, value)
    return written


def _value(shape: Shape, value: Any) -> Any:
    if value is None:
        return None
    if shape.form in (Form.SCALAR, Form.WORD):
        # JSON has no NaN or Infinity, so they become strings, spelled as in Java.
        return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value
    if shape.form is Form.ADDRESS:
        return hex(value)
    if shape.form is Form.LIST:
        return [_value(shape.of, item) for item in value]
    if shape.form is Form.MAPPING:
        return {key: _value(shape.of, item) for key, item in value.items()}
    return as_json(value)
