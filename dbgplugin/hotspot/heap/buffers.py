"""Reads which native memory a direct buffer or a memory segment stands for, and whether it was released."""

from __future__ import annotations

from dbgplugin.hotspot.heap.objects import Objects
from dbgplugin.model.kinds import FreedKind
from dbgplugin.model.records import NamedTuple

SEGMENT = "jdk.internal.foreign.NativeMemorySegmentImpl"
_BUFFER = "java.nio.MappedByteBuffer"  # every direct one is
_MAX_VIEWS = 100


class NativeRange(NamedTuple):
    kind: FreedKind
    addresses: range
    is_released: bool
    owner: int  # the buffer that this one is a view of, or else itself


def native_range(objects: Objects, oop: int) -> NativeRange | None:
    """Describes a direct buffer or a native segment; any other object gives None."""
    if objects.is_instance(oop, SEGMENT):
        start = objects.get(oop, "min")
        return NativeRange(
            FreedKind.SEGMENT, range(start, start + objects.get(oop, "length")), _is_closed(objects, oop), oop
        )
    if not objects.is_instance(oop, _BUFFER):
        return None
    start, owner = objects.get(oop, "address"), oop
    for _ in range(_MAX_VIEWS):
        viewed = objects.get_optional(owner, "att")
        if not viewed or not objects.is_instance(viewed, _BUFFER):
            break
        owner = viewed
    segment = objects.get_optional(oop, "segment")
    is_released = _is_closed(objects, segment) if segment else _has_run(objects, objects.get(owner, "cleaner"))
    kind = FreedKind.MAPPED_BUFFER if objects.get(owner, "fd") else FreedKind.DIRECT_BUFFER
    return NativeRange(kind, range(start, start + objects.get(oop, "capacity")), is_released, owner)


def _is_closed(objects: Objects, segment: int) -> bool:
    scope = objects.get_optional(segment, "scope")
    return bool(scope and (objects.get_optional(scope, "state") or 0) < 0)


def _has_run(objects: Objects, cleaner: int) -> bool:
    """Whether a cleaner has run: it then links to itself, or in newer JDKs has dropped its buffer."""
    if not cleaner:
        return False
    own = objects.fields.declared(objects.klass_of(cleaner)).get("next")
    return objects.load(cleaner + own.offset) == cleaner if own else objects.get_optional(cleaner, "referent") == 0
