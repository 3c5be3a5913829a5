"""The values of a frame's arguments and local variables."""

from __future__ import annotations

import struct
from array import array
from collections.abc import Callable
from functools import partial

from dbgplugin.hotspot.heap.objects import Objects
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.metadata.variables import Variable, variables_at
from dbgplugin.hotspot.values.debug_values import Location, ScopeValues, Value
from dbgplugin.hotspot.values.deoptimizations import Deoptimizations
from dbgplugin.hotspot.values.frame_values import FrameValues
from dbgplugin.model.errors import TargetError
from dbgplugin.model.frames import JavaOrigin, Site, StackFrame
from dbgplugin.model.names import PRIMITIVES
from dbgplugin.model.report import JavaText, LocalValue

MAX_LOCAL_STRING_LENGTH = 200

OPTIMISED_OUT = "<optimised out>"
UNAVAILABLE = "<unavailable>"  # it exists, but where it is now is not known
UNREADABLE = "<unreadable>"

_SIZES = {"Z": 4, "B": 4, "C": 4, "S": 4, "I": 4, "F": 4, "J": 8, "D": 8}


class Oop(int):
    """A reference, as distinct from a number."""


class Locals:
    """Reads the locals of frames, for one report."""

    def __init__(self, jvm: Jvm, show: Callable[[int], LocalValue] | None = None) -> None:
        """Takes a `show` that gives what stands for an oop, in place of a short description."""
        self._jvm = jvm
        self._object = show or self._in_short
        self._layouts: dict[Site, tuple[list[Variable], list[Value]]] = {}
        self._deoptimizations = Deoptimizations(jvm)
        self._lossy: set[int] = set()  # of the stack being filled, by id

    def fill(self, frames: list[StackFrame], values: FrameValues) -> None:
        self._lossy = {id(frame) for frame in self._deoptimizations.suspects(frames)}
        for frame in frames:
            if origin := frame.site.origin:
                frame.locals = self._jvm.memory.or_lose("locals", partial(self._of_frame, frame, origin, values))

    def _of_frame(self, frame: StackFrame, origin: JavaOrigin, values: FrameValues) -> dict[str, LocalValue]:
        site = frame.site
        if site not in self._layouts:
            self._layouts[site] = (
                variables_at(self._jvm, self._jvm.methods.at(origin.method), site.bci),
                ScopeValues(self._jvm, origin).locals if origin.scope else [],
            )
        variables, places = self._layouts[site]
        # Compiled code says where its values are only at calls and safepoints.
        in_doubt = frame.registers.interrupted if origin.nmethod else not values.is_whole(frame)
        if in_doubt or site.approximate:
            return {variable.name: UNAVAILABLE for variable in variables}
        found: dict[str, LocalValue] = {}
        for variable in variables:
            size = _SIZES.get(variable.signature)
            slot = variable.slot + (size == 8)
            try:
                if not origin.nmethod:
                    found[variable.name] = self._interpreted(frame, variable, values.local_address(frame, slot), values)
                else:
                    # A 32-bit JVM keeps each half of a long or a double by itself, the high one first.
                    first = variable.slot if self._jvm.memory.word_size == 4 else slot
                    parts = [
                        values.select(frame, places[at]) if at < len(places) else None for at in range(first, slot + 1)
                    ]
                    found[variable.name] = self._compiled(frame, variable, parts, values)
            except TargetError:
                found[variable.name] = UNREADABLE
        return found

    def _interpreted(self, frame: StackFrame, variable: Variable, address: int, values: FrameValues) -> LocalValue:
        size, memory = _SIZES.get(variable.signature), self._jvm.memory
        raw = (
            values.reference_at(frame, address) if size is None else (memory.u64 if size == 8 else memory.u32)(address)
        )
        if memory.is_filler(raw):
            return UNREADABLE
        value = self._object(raw) if size is None else primitive(variable.signature, raw)
        if not raw and id(frame) in self._lossy:
            return f"<{'null' if size is None else 'false' if value is False else 0} or optimised out>"
        return value

    def _compiled(self, frame: StackFrame, variable: Variable, parts: list[Value], values: FrameValues) -> LocalValue:
        size, raw = _SIZES.get(variable.signature), 0
        for place in parts:
            bits = values.reference(frame, place) if size is None else values.bits(frame, place, size // len(parts))
            if bits is None:
                return UNAVAILABLE if isinstance(place, Location) and place.in_register else OPTIMISED_OUT
            raw = raw << 32 | bits
        if self._jvm.memory.is_filler(raw):
            return UNREADABLE
        return self._object(raw) if size is None else primitive(variable.signature, raw)

    def _in_short(self, oop: int) -> LocalValue:
        objects = self._jvm.objects
        if not oop:
            return None
        if not objects.is_object(oop):
            return UNREADABLE
        if objects.class_name(oop) == "java.lang.String" and objects.get(oop, "value"):
            return JavaText(objects.string(oop, MAX_LOCAL_STRING_LENGTH))
        return f"{type_of(objects, oop)}@{oop:#x}"


def type_of(objects: Objects, oop: int) -> str:
    """Spells an object's type as Java source does, with an array's length and the class that a Class stands for."""
    name = objects.class_name(oop)
    if name == "java.lang.Class":
        return f"{name}<{objects.mirrored_name(oop)}>"
    element = name.lstrip("[")
    if element == name:
        return name
    return f"{PRIMITIVES.get(element, element[1:-1])}[{objects.length(oop)}]" + "[]" * (len(name) - len(element) - 1)


def primitive(signature: str, bits: int) -> LocalValue:
    """Decodes a value of one of Java's primitive types from the 32 or 64 bits of its slot."""
    if signature == "Z":
        return bool(bits & 0xFF)
    if signature == "C":
        return JavaText(chr(bits & 0xFFFF))
    if signature == "D":
        return float(struct.unpack("<d", bits.to_bytes(8, "little"))[0])
    if signature == "F":
        return _shortest_float(bits.to_bytes(4, "little"))
    width = {"B": 8, "S": 16, "I": 32, "J": 64}[signature]
    bits &= (1 << width) - 1
    return bits - (bits >> width - 1 << width)


def _shortest_float(data: bytes) -> float:
    """Decodes a float with the fewest digits: 0.1 rather than 0.10000000149011612."""
    exact: float = struct.unpack("<f", data)[0]
    candidates = (float(f"{exact:.{digits}g}") for digits in range(1, 10))
    # array rounds a number that is too large to infinity, where struct would refuse it.
    return next((short for short in candidates if array("f", [short])[0] == exact), exact)
