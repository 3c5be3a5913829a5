"""The JIT's record of where a scope's locals and locked objects are."""

from __future__ import annotations

from functools import cached_property
from typing import Union

from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.layout.compressed import CompressedStream
from dbgplugin.model.errors import CorruptError
from dbgplugin.model.frames import JavaOrigin
from dbgplugin.model.records import NamedTuple

MAX_OBJECT_NESTING = 200
SLOT_BYTES = 4

_LOCATION, _INT, _OOP, _LONG, _DOUBLE, _OBJECT, _OBJECT_ID, _BOX, _MARKER, _MERGE = range(10)


class Location(NamedTuple):
    holds: str  # a key of vm.LOCATION_TYPES
    in_register: bool
    place: int  # bytes above the frame's sp, or HotSpot's number for the register


class Bits(NamedTuple):
    """A primitive constant."""

    value: int
    size: int


class ConstantObject(NamedTuple):
    slot: int  # in the nmethod's table of oops; 0 for null


class ScalarReplaced(NamedTuple):
    """An object that was never allocated."""

    mirror: Value


class Merge(NamedTuple):
    """One of several scalar-replaced objects or, when the selector is -1, a real one."""

    selector: Value
    pointer: Value
    candidates: tuple[Value, ...]


Value = Union[Location, Bits, ConstantObject, ScalarReplaced, Merge, None]  # None is a value that is not kept


class ScopeMonitor(NamedTuple):
    owner: Value
    eliminated: bool


class ScopeValues:
    """One scope at one pc."""

    def __init__(self, jvm: Jvm, origin: JavaOrigin) -> None:
        blob = jvm.code.blob_at(origin.nmethod)
        if blob is None:
            raise CorruptError(f"there is no nmethod at {origin.nmethod:#x}")
        self._structs = jvm.structs
        self._origin = origin
        self._nmethod = jvm.nmethod(blob)
        self._scope = self._nmethod.scope(origin.scope)
        self._objects: dict[int, Value] = {}

    @cached_property
    def locals(self) -> list[Value]:
        """The scope's locals, by slot. A long or a double is in the second of its two."""
        if not self._scope.locals:
            return []
        stream = self._open(self._scope.locals)
        return [self._value(stream) for _ in range(stream.unsigned())]

    @cached_property
    def monitors(self) -> list[ScopeMonitor]:
        """The scope's monitors, the one that was locked last first."""
        if not self._scope.monitors:
            return []
        stream = self._open(self._scope.monitors)
        monitors = []
        for _ in range(stream.unsigned()):
            stream.unsigned()  # where the lock record is
            monitors.append(ScopeMonitor(self._value(stream), bool(stream.byte())))
        return monitors[::-1]

    def _open(self, offset: int) -> CompressedStream:
        if self._origin.objects and not self._objects:
            pool = self._nmethod.stream(self._origin.objects)
            for _ in range(pool.unsigned()):
                self._value(pool)
        return self._nmethod.stream(offset)

    def _value(self, stream: CompressedStream, depth: int = 0) -> Value:
        tag = stream.unsigned()
        if tag == _LOCATION:
            return self._location(stream.unsigned())
        if tag == _INT:
            return Bits(stream.signed() & 0xFFFFFFFF, 4)
        if tag == _OOP:
            return self._constant_object(stream.unsigned())
        if tag == _LONG:
            low, high = stream.signed() & 0xFFFFFFFF, stream.signed() & 0xFFFFFFFF
            return Bits(high << 32 | low, 8)
        if tag == _DOUBLE:
            # Each half is stored back to front, which makes round numbers short.
            return Bits(int(f"{stream.unsigned():032b}"[::-1] + f"{stream.unsigned():032b}"[::-1], 2), 8)
        if tag == _MARKER:
            return None
        if tag == _OBJECT_ID:
            return self._objects.get(stream.unsigned())
        if tag not in (_OBJECT, _BOX, _MERGE):
            raise CorruptError(f"the nmethod at {self._origin.nmethod:#x} describes a value of unknown kind {tag}")
        if depth > MAX_OBJECT_NESTING:
            raise CorruptError(f"scalar-replaced objects are nested more than {MAX_OBJECT_NESTING} deep")
        return self._object(stream, tag, depth + 1)

    def _object(self, stream: CompressedStream, tag: int, depth: int) -> Value:
        identity = stream.unsigned()
        if tag == _MERGE:
            selector, pointer = self._value(stream, depth), self._value(stream, depth)
            candidates = tuple(self._value(stream, depth) for _ in range(stream.unsigned()))
            self._objects[identity] = Merge(selector, pointer, candidates)
        else:
            # JVMs that can merge objects put a boolean before the class, whose own first byte is larger.
            if stream.byte() > 1:
                stream.position -= 1
            self._objects[identity] = ScalarReplaced(self._value(stream, depth))
            if self._structs.has(vm.VALUE_OBJECTS):
                self._value(stream, depth)  # whether a value object is null, or how an array is laid out
            for _ in range(stream.unsigned()):
                self._value(stream, depth)
        return self._objects[identity]

    def _location(self, bits: int) -> Location | None:
        constant = self._structs.constant
        code = bits & constant(vm.LOCATION_TYPE_MASK)
        holds = next((name for name, entry in vm.LOCATION_TYPES.items() if constant(entry) == code), None)
        if holds is None:
            return None
        in_register = bool(bits & constant(vm.LOCATION_WHERE_MASK))
        place = bits >> constant(vm.LOCATION_OFFSET_SHIFT)
        return Location(holds, in_register, place if in_register else place * SLOT_BYTES)

    def _constant_object(self, index: int) -> ConstantObject:
        nmethod = self._origin.nmethod
        oops = vm.NMETHOD_OOPS if self._structs.has(vm.NMETHOD_OOPS) else vm.BLOB_DATA
        table = nmethod + self._structs.field(oops)(nmethod)
        return ConstantObject(index and table + (index - 1) * self._structs.memory.word_size)
