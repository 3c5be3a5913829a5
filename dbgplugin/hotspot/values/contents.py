"""Reads a Java object and what it refers to, within limits. What cannot be read costs only itself."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import partial
from itertools import islice
from typing import TypeVar

from dbgplugin.hotspot.heap.containers import Containers, Contents
from dbgplugin.hotspot.heap.objects import FLAT
from dbgplugin.hotspot.heap.throwables import recorded_stack
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.values.buffer_bytes import buffer_of
from dbgplugin.hotspot.values.locals import primitive
from dbgplugin.model.errors import CorruptError, TargetError, attempt
from dbgplugin.model.names import PRIMITIVES
from dbgplugin.model.objects import JavaValue, Limits, Omitted, ValueKind
from dbgplugin.model.report import JavaText

MAX_NUMBER_WORDS = 400  # Python itself refuses to spell much longer numbers

_T = TypeVar("_T")
_BOXES = {
    f"java.lang.{name}": letter
    for name, letter in zip(("Boolean", "Byte", "Character", "Short", "Integer", "Long", "Float", "Double"), "ZBCSIJFD")
}
_TEXTS = ("java.lang.String", "java.lang.StringBuilder", "java.lang.StringBuffer")
_NUMBERS = ("java.math.BigInteger", "java.math.BigDecimal")
_THROWABLE = "java.lang.Throwable"
_INFLATED = -(1 << 63)  # a BigDecimal's digits are then in a BigInteger


class ValueReader:
    """Reads one value, and what it refers to."""

    def __init__(self, jvm: Jvm, limits: Limits) -> None:
        self._jvm = jvm
        self._objects = jvm.objects
        self._containers = Containers(jvm.objects)
        self._limits = limits
        self._left = limits.values
        self._open: list[int] = []  # the objects whose contents are being read

    def at(self, address: int, signature: str) -> JavaValue:
        """Reads a field or an array element."""
        try:
            raw = self._objects.value_at(address, signature)
            if self._objects.structs.memory.is_filler(raw):
                raise TargetError("the slim core leaves it out")
        except TargetError as error:
            return JavaValue(ValueKind.UNKNOWN, problem=str(error))
        if signature not in PRIMITIVES:
            return self.object(raw)
        return JavaValue(ValueKind.PRIMITIVE, PRIMITIVES[signature], value=primitive(signature, raw))

    def object(self, oop: int) -> JavaValue:
        if not oop:
            return JavaValue(ValueKind.NULL)
        found = JavaValue(ValueKind.UNKNOWN, address=oop)
        try:
            self._objects.klass_of(oop)  # so that a heap that is missing is not called damaged
            if not self._objects.is_object(oop):
                raise CorruptError(f"there is no Java object at {oop:#x}")
            found.type = self._objects.class_name(oop)
            if not self._fill_leaf(found, oop):
                self._fill_branch(found, oop)
        except TargetError as error:
            found.problem = str(error)
        return found

    def leaf(self, oop: int) -> JavaValue | None:
        """Reads null, or an object of a kind that is shown at any depth; None for any other."""
        found = JavaValue(ValueKind.NULL, self._objects.class_name(oop) if oop else None)
        return found if not oop or self._fill_leaf(found, oop) else None

    def statics(self, klass: int) -> JavaValue:
        """Reads the static fields that a class declares, as those of an object."""
        mirror, fields = self._objects.mirror(klass), self._objects.fields.declared(klass).values()
        self._open.append(mirror)
        values = {field.name: self.at(mirror + field.offset, field.signature) for field in fields if field.is_static}
        self._open.pop()
        return JavaValue(ValueKind.OBJECT, f"class {self._jvm.names.klass(klass)}", mirror, fields=values)

    def _fill_leaf(self, found: JavaValue, oop: int) -> bool:
        """Fills in an object if it is of a kind that is shown at any depth."""
        objects, name = self._objects, found.type
        if self._limits.raw and not self._open:
            return False
        if name in _TEXTS and objects.get(oop, "value"):
            self._fill_text(found, oop)
        elif name in _BOXES:
            found.kind, found.value = ValueKind.BOX, primitive(_BOXES[name], objects.get(oop, "value"))
        elif name in _NUMBERS and (number := attempt(partial(self._number, oop))) is not None:
            found.kind, found.value = ValueKind.BOX, str(number)
        elif name == "java.lang.Class":
            found.kind, found.value = ValueKind.CLASS, _in_source(objects.mirrored_name(oop) or "?")
        elif objects.is_instance(oop, "java.lang.Enum") and (constant := objects.get(oop, "name")):
            found.kind, found.value = ValueKind.ENUM, objects.string(constant)
            found.type = objects.names.klass(objects.fields.lineage(objects.klass_of(oop))[2])  # not a constant's body
        else:
            return False
        return True

    def _fill_text(self, found: JavaValue, oop: int) -> None:
        objects = self._objects
        array, coder = objects.values(oop, "value", "coder")
        room = objects.length(array) >> coder % 2
        found.length = room if found.type == _TEXTS[0] else max(0, min(room, objects.get(oop, "count")))
        shown = min(found.length, self._limits.characters)
        text = objects.string(oop, shown)
        found.kind, found.value = ValueKind.STRING, JavaText(text.removesuffix("...") if shown < room else text)
        found.omitted = Omitted.LENGTH if shown < found.length else None

    def _number(self, oop: int) -> Decimal | None:
        objects = self._objects
        is_decimal = objects.class_name(oop) == _NUMBERS[1]
        scale, digits = (objects.get(oop, "scale"), objects.get(oop, "intCompact")) if is_decimal else (0, _INFLATED)
        if digits == _INFLATED:
            integer = objects.get(oop, "intVal") if is_decimal else oop
            magnitude = objects.get(integer, "mag")
            count, memory = objects.length(magnitude), self._jvm.memory
            if count > MAX_NUMBER_WORDS:
                return None
            words = memory.unpack(memory.layout(f"{count}I"), objects.first_element(magnitude)[0])
            digits = objects.get(integer, "signum") * sum(word << 32 * at for at, word in enumerate(reversed(words)))
        return Decimal(f"{digits}E{-scale}")

    def _fill_branch(self, found: JavaValue, oop: int) -> None:
        objects, raw = self._objects, self._limits.raw
        name = objects.class_name(oop)
        # A collection that is not laid out as expected is still an object with fields.
        contents = None if raw else attempt(partial(self._containers.contents, oop))
        fill: Callable[[JavaValue, int], None]
        if name.startswith("["):
            found.kind, found.type, found.length, fill = (
                ValueKind.ARRAY,
                _in_source(name),
                objects.length(oop),
                self._fill_array,
            )
        elif contents:
            found.kind, found.length, fill = contents.kind, contents.size, partial(self._fill_container, contents)
        elif not raw and objects.is_instance(oop, _THROWABLE):
            message = objects.get(oop, "detailMessage")
            found.kind, fill = ValueKind.THROWABLE, self._fill_throwable
            found.value = JavaText(objects.string(message, self._limits.characters)) if message else None
        else:
            found.kind, fill = ValueKind.OBJECT, self._fill_fields
            found.buffer = None if raw else attempt(partial(buffer_of, objects, oop, self._limits.length))
        if oop in self._open:
            found.omitted = Omitted.CYCLE
        elif len(self._open) >= self._limits.depth and found.length != 0:
            found.omitted = Omitted.DEPTH
        else:
            self._open.append(oop)
            try:
                fill(found, oop)
            finally:
                self._open.pop()

    def _take(self, found: JavaValue, items: Iterable[_T], most: int | None = None) -> Iterable[_T]:
        """Yields as many items as the limits allow.

        Those of the outermost value are never given up for what lies within them.
        """
        for count, item in enumerate(items):
            if count == (most or self._limits.length) or (self._left <= 0 and len(self._open) > 1):
                found.omitted = Omitted.LENGTH
                return
            self._left -= 1
            yield item

    def _fill_array(self, found: JavaValue, oop: int) -> None:
        first, size = self._objects.first_element(oop)
        signature, places = self._objects.class_name(oop)[1:], range(first, first + (found.length or 0) * size, size)
        found.elements = [self.at(place, signature) for place in self._take(found, places)]

    def _fill_container(self, contents: Contents, found: JavaValue, oop: int) -> None:
        items: list[list[JavaValue]] = []
        try:
            for item in self._take(found, contents.items):
                items.append([self.object(part) for part in item])
        finally:
            if contents.kind == ValueKind.MAP:
                found.entries = [(key, value) for key, value in items]
            else:
                found.elements = [element for (element,) in items]
        if not found.omitted and found.length is None:
            found.length = len(items)
        elif not found.omitted and found.length != len(items):
            found.problem = f"its size is {found.length}, so it is being changed or is damaged"

    def _fill_fields(self, found: JavaValue, oop: int, after: str | None = None) -> None:
        """Fills in an object's fields; with `after`, only those that subclasses of that class declare."""
        objects = self._objects
        lineage = objects.fields.lineage(objects.klass_of(oop))
        names = [objects.names.klass(klass) for klass in lineage]
        declared = [
            (name, field)
            for name, klass in islice(zip(names, lineage), names.index(after) + 1 if after else 0, None)
            for field in objects.fields.declared(klass).values()
            if not field.is_static and not field.is_injected
        ]
        visible = {field.name: name for name, field in declared}
        found.fields = {
            field.name if visible[field.name] == name else f"{name}.{field.name}": (
                JavaValue(ValueKind.UNKNOWN, problem=FLAT)
                if field.is_flat
                else self.at(oop + field.offset, field.signature)
            )
            for name, field in self._take(found, declared, len(declared))
        }

    def _fill_throwable(self, found: JavaValue, oop: int) -> None:
        get = self._objects.get
        self._fill_fields(found, oop, _THROWABLE)
        cause, suppressed = get(oop, "cause"), get(oop, "suppressedExceptions")
        found.cause = self.object(cause) if cause not in (0, oop) else None
        others = self._containers.contents(suppressed) if suppressed else None
        found.suppressed = [
            self.object(other) for (other,) in self._take(found, others.items if others else ())
        ] or None
        found.stack = []
        found.stack += self._take(found, recorded_stack(self._jvm, oop))


def _in_source(name: str) -> str:
    """Spells a type as Java source does: int[][] for [[I."""
    element = name.lstrip("[")
    return name if element == name else PRIMITIVES.get(element, element[1:-1]) + "[]" * (len(name) - len(element))
