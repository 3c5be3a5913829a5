"""Finds the `long`s that are addresses, as those in which Java code keeps a native object are."""

from __future__ import annotations

import re
from functools import cache, partial

from dbgplugin.formats.demangle import demangle
from dbgplugin.model.errors import attempt
from dbgplugin.model.kinds import PointeeKind
from dbgplugin.model.objects import JavaValue, PointedAt
from dbgplugin.survey.addresses import pointee
from dbgplugin.survey.session import Session

_BYTES_SHOWN = 16
_LOWEST = {4: 1 << 24, 8: 1 << 32}  # by word size; below it, a count or a size is far likelier
_VTABLE = "_ZTV"


def mark_addresses(session: Session, values: list[JavaValue]) -> None:
    """Fills in `points_at` for these values and for the fields within them."""
    pointed_at, pending = cache(partial(_pointed_at, session)), [(value, True) for value in values]
    while pending:
        value, is_named = pending.pop()
        if is_named and value.type == "long" and isinstance(value.value, int):
            value.points_at = pointed_at(value.value)
        pending += ((part, value.fields is not None) for part in value.parts())


def _pointed_at(session: Session, address: int) -> PointedAt | None:
    process, jvm = session.process, session.jvm
    memory = process.memory
    if not _LOWEST[memory.word_size] <= address < 1 << 8 * memory.word_size or (jvm and jvm.objects.in_heap(address)):
        return None
    mapping = process.mapping_at(address)
    if mapping and not (mapping.permissions or "r").startswith("r"):
        return None
    data = attempt(lambda: memory.read(address, min(_BYTES_SHOWN, mapping.end - address) if mapping else _BYTES_SHOWN))
    if data is None and mapping is None:
        return None
    found = PointedAt(address, pointee(process, jvm, address, session.stack))
    if data and found.pointee.kind in (PointeeKind.OTHER, PointeeKind.MAPPING) and not memory.is_filler(data):
        found.bytes, found.cpp_class = data.hex(), attempt(lambda: _cpp_class(session, address))
    return found


def _cpp_class(session: Session, address: int) -> str | None:
    table = session.process.memory.word(address)
    module = session.process.modules.at(table)
    symbol = module.symbol_at(table) if module else None
    if symbol is None or not symbol.name.startswith(_VTABLE):
        return None
    spelled = re.fullmatch(r"{vtable\((.*)\)}|vtable for (.*)", demangle(symbol.name))
    return spelled[1] or spelled[2] if spelled else symbol.name
