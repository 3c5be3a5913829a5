"""Works out from a record's definition how each of its fields is spelled in JSON."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import MISSING, fields, is_dataclass
from enum import Enum, auto
from functools import cache
from typing import Any, Union, get_args, get_origin

from dbgplugin.model.kinds import Word
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.report import Address

_KEYWORDS = {"class_name": "class"}


class Form(Enum):
    SCALAR = auto()
    ADDRESS = auto()
    WORD = auto()
    LIST = auto()
    MAPPING = auto()
    RECORD = auto()


class Shape(NamedTuple):
    form: Form
    of: Any  # a scalar's types in JSON, the Shape of the items, or the class of a word or a record
    nullable: bool = False


class Column(NamedTuple):
    name: str
    key: str
    shape: Shape
    default: object  # MISSING where there is none
    is_always_written: Callable[[Any], bool] | None

    @property
    def is_required(self) -> bool:
        return self.default is MISSING and not self.shape.nullable


@cache
def columns(record: type) -> tuple[Column, ...]:
    return tuple(
        Column(f.name, _KEYWORDS.get(f.name, f.name), _shape(f.type), f.default, f.metadata.get("always"))
        for f in fields(record)
    )


def _shape(annotation: Any) -> Shape:
    container, parts = get_origin(annotation), get_args(annotation)
    if container is Union:
        types = tuple(part for part in parts if part is not type(None))
        shape = Shape(Form.SCALAR, types) if types[1:] else _shape(types[0])
        return shape._replace(nullable=types != parts)
    if container is tuple:
        return Shape(Form.LIST, _shape(parts[0]))
    if container is Mapping:
        return Shape(Form.MAPPING, _shape(parts[1]))
    if annotation == Address:
        return Shape(Form.ADDRESS, None)
    if is_dataclass(annotation):
        return Shape(Form.RECORD, annotation)
    if issubclass(annotation, Word):
        return Shape(Form.WORD, annotation)
    return Shape(Form.SCALAR, (float, int) if annotation is float else (annotation,))
