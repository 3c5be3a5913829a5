"""How each field of a record is spelled in JSON, worked out from its definition."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import MISSING, fields
from functools import cache
from typing import Any, NamedTuple

from dbgplugin.model import report

_KEYWORDS = {"class_name": "class"}
_SCALARS = {"str": (str,), "int": (int,), "bool": (bool,), "float": (float, int)}


class Shape(NamedTuple):
    """An annotation, taken apart. Python 3.9 cannot evaluate `int | None`, so this reads its text."""

    form: str  # scalar, address, list, mapping or record
    of: Any  # a scalar's types in JSON, the Shape of the items, or a record's class
    nullable: bool = False


class Column(NamedTuple):
    name: str
    key: str
    shape: Shape
    default: object  # MISSING where there is none
    is_always_written: Callable[[Any], bool] | None


@cache
def columns(record: type) -> tuple[Column, ...]:
    return tuple(
        Column(f.name, _KEYWORDS.get(f.name, f.name), _shape(str(f.type)), f.default, f.metadata.get("always"))
        for f in fields(record)
    )


def is_required(column: Column) -> bool:
    return column.default is MISSING and not column.shape.nullable


def _shape(annotation: str) -> Shape:
    name = annotation.removesuffix(" | None")
    nullable = name != annotation
    if found := re.fullmatch(r"tuple\[(.*), \.\.\.]", name):
        return Shape("list", _shape(found[1]), nullable)
    if found := re.fullmatch(r"Mapping\[str, (.*)]", name):
        return Shape("mapping", _shape(found[1]), nullable)
    if name == "Address":
        return Shape("address", None, nullable)
    if name == "LocalValue":
        return Shape("scalar", (str, int, bool, float), nullable=True)
    if name in _SCALARS:
        return Shape("scalar", _SCALARS[name], nullable)
    return Shape("record", getattr(report, name), nullable)
