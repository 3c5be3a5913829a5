"""Reads from a class's bytecode which of its fields say that an object has been closed."""

from __future__ import annotations

import re
from collections.abc import Iterator

from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.metadata.calls import callee_at, field_at
from dbgplugin.hotspot.metadata.fields import JavaField
from dbgplugin.hotspot.metadata.methods import ACC_STATIC, Method
from dbgplugin.model.owners import is_jdk_class
from dbgplugin.model.records import NamedTuple

_CLOSING = re.compile(
    r"_*(do|impl|internal|native)?(close|dispose|free|release|destroy|delete|clean|shutdown)"
    r"(0|e|up|now|impl|internal|native|quietly|handle|memory|resources?)?",
    re.IGNORECASE,
)
_CONSTANTS = {3: 0, 4: 1, 9: 0}  # iconst_0, iconst_1 and lconst_0
_GETFIELD, _PUTFIELD, _INVOKEVIRTUAL = 180, 181, 182
_ATOMICS = {"Ljava/util/concurrent/atomic/AtomicBoolean;": "Z", "Ljava/util/concurrent/atomic/AtomicLong;": "J"}
_SETTERS = ("set", "lazySet", "getAndSet", "compareAndSet")


class ClosedField(NamedTuple):
    name: str
    is_handle: bool  # a long that is zeroed, as opposed to a boolean
    value: int
    is_exclusive: bool  # nothing but closing gives it this value


def closed_fields(jvm: Jvm, oop: int) -> Iterator[ClosedField]:
    """Yields the fields of an object that hold the constant which one of its closing methods stores there."""
    objects = jvm.objects
    lineage = [one for one in objects.fields.lineage(objects.klass_of(oop)) if not is_jdk_class(jvm.names.klass(one))]
    fields = {f.name: f for klass in lineage for f in objects.fields.declared(klass).values() if _may_say(f)}
    methods = [m for klass in lineage if fields for m in jvm.methods.of(klass) if not m.access_flags & ACC_STATIC]
    closing = [method for method in methods if is_closing_method(method.name, method.signature)]
    for name, value in dict.fromkeys(store for method in closing for store in _stores(jvm, method)):
        if name not in fields or value is None or _value(jvm, oop, fields[name]) != value:
            continue
        others = (store for method in methods if method not in closing for store in _stores(jvm, method))
        stored = {constant for field, constant in others if field == name}
        is_handle = _ATOMICS.get(fields[name].signature, fields[name].signature) == "J"
        # A field starts as 0, so that says something only where another method has changed it.
        yield ClosedField(name, is_handle, value, value not in stored and bool(value or stored))


def is_closing_method(name: str | None, signature: str | None) -> bool:
    """Whether a method is named as one that ends its object's life, and takes no other object to act on."""
    return bool(_CLOSING.fullmatch(name or "")) and not re.match(r"\(.*[L\[].*\)", signature or "")


def _may_say(field: JavaField) -> bool:
    return not field.is_static and field.signature in ("Z", "J", *_ATOMICS)


def _value(jvm: Jvm, oop: int, field: JavaField) -> int | None:
    value = jvm.objects.value_at(oop + field.offset, field.signature)
    if field.signature in _ATOMICS:
        return jvm.objects.get(value, "value") if value else None
    return value


def _stores(jvm: Jvm, method: Method) -> Iterator[tuple[str, int | None]]:
    """Yields the name of each field that a method stores to, with the value where that is a constant."""
    constant, receiver = None, None
    for bci, opcode in jvm.bytecode(method.address).opcodes.items() if method.code_size else ():
        if opcode == _PUTFIELD:
            yield field_at(jvm, method, bci), constant
        elif opcode == _INVOKEVIRTUAL and receiver is not None and callee_at(jvm, method, bci).name in _SETTERS:
            yield field_at(jvm, method, receiver), constant
        constant = _CONSTANTS.get(opcode)
        if constant is None:
            receiver = bci if opcode == _GETFIELD else None
