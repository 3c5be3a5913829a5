"""Builds a record from parsed JSON, which is untrusted. Keys that a later release adds are ignored."""

from __future__ import annotations

from dataclasses import MISSING
from typing import Any, TypeVar

from dbgplugin.model.schema import Form, Shape, columns

_T = TypeVar("_T")


def loaded(kind: type[_T], document: object) -> _T:
    """Builds a record of this kind, or raises ValueError if the document is not whole."""
    record: _T = _Reader().record(kind, document)
    return record


class _Reader:
    """Builds records, and takes the type of each value from where it stands, never from what it looks like."""

    def __init__(self) -> None:
        self._made: dict[tuple[type, int], Any] = {}

    def record(self, kind: type, value: object) -> Any:
        made = self._made.get((kind, id(value)))
        if made is None:
            item, found = _checked(value, dict), {}
            for column in columns(kind):
                if item.get(column.key) is not None:
                    found[column.name] = self._value(column.shape, item[column.key])
                elif column.is_required:
                    raise ValueError(f'a {kind.__name__.lower()} has no "{column.key}"')
                elif column.default is MISSING:
                    found[column.name] = None
            made = self._made[kind, id(value)] = kind(**found)
        return made

    def _value(self, shape: Shape, value: object) -> Any:
        if value is None and shape.nullable:
            return None
        if shape.form is Form.RECORD:
            return self.record(shape.of, value)
        if shape.form is Form.LIST:
            return tuple([self._value(shape.of, item) for item in _checked(value, list)])
        if shape.form is Form.MAPPING:
            return {key: self._value(shape.of, item) for key, item in _checked(value, dict).items()}
        if shape.form is Form.WORD:
            return shape.of(_checked(value, str))
        return int(_checked(value, str)[:18], 16) if shape.form is Form.ADDRESS else _checked(value, *shape.of)


def _checked(value: object, *kinds: type) -> Any:
    if type(value) not in kinds:
        raise ValueError(f"{value!r:.40} is not of type {kinds[0].__name__}")
    return value
