"""What a jmethodID, a jfieldID or a JNIEnv* stands for. Each is believed only if its owner lists it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.metadata.fields import JavaField
from dbgplugin.hotspot.metadata.methods import ACC_STATIC, Method
from dbgplugin.hotspot.threads.java_threads import JavaThread
from dbgplugin.model.errors import attempt
from dbgplugin.model.objects import Member

MAX_MEMBERS = 1 << 16
MAX_INSTANCE_BYTES = 1 << 20

_TAGS, _INSTANCE_TAG = 3, 2
_ENVIRONMENT_REACH = 4  # words after a thread's anchor


def method_of(jvm: Jvm, value: int, search: bool) -> Member | None:
    """Finds a jmethodID's method. An id points at a Method*, or in newer JVMs is a number to seek in all classes."""
    pointed = attempt(lambda: jvm.methods.at(jvm.memory.word(value)))
    method = pointed and attempt(lambda: _listed_method(jvm, pointed.holder, value))
    if method is None and search:
        method = next(filter(None, (_listed_method(jvm, klass, value) for klass in instance_classes(jvm))), None)
    return method and Member(method.class_name, method.name, method.signature, bool(method.access_flags & ACC_STATIC))


def instance_classes(jvm: Jvm) -> Iterator[int]:
    layout = jvm.structs.offset(vm.KLASS_LAYOUT)
    return (klass for klass in jvm.objects.loaded_classes() if jvm.memory.i32(klass + layout) >= 0)


def _listed_method(jvm: Jvm, klass: int, value: int) -> Method | None:
    """Finds the method for which a class lists this id. The ids follow their count, by the methods' numbers."""
    table, memory = jvm.structs.field(vm.KLASS_METHOD_IDS)(klass), jvm.memory
    ids = memory.words(table + memory.word_size, min(memory.word(table), MAX_MEMBERS)) if table else ()
    if value not in ids:
        return None
    number_of, number = jvm.structs.field(vm.CONST_METHOD_NUMBER), ids.index(value)
    return next((method for method in jvm.methods.of(klass) if number_of(method.const_method) == number), None)


def static_field_of(jvm: Jvm, value: int) -> tuple[Member, int] | None:
    """Finds the static field, and its address, for a jfieldID, which is the address of a JNIid."""
    field = jvm.structs.field
    klass = field(vm.FIELD_ID_HOLDER)(value)
    listed = field(vm.KLASS_FIELD_IDS)(klass)
    for _ in range(MAX_MEMBERS):
        if listed in (0, value):
            break
        listed = field(vm.FIELD_ID_NEXT)(listed)
    offset = field(vm.FIELD_ID_OFFSET)(value)
    for found in jvm.objects.fields.declared(klass).values() if listed == value else ():
        if found.is_static and found.offset == offset:
            return _member(jvm, klass, found), jvm.objects.mirror(klass) + offset
    return None


def instance_offset(value: int) -> int | None:
    """Decodes the jfieldID of an instance field, which holds only an offset."""
    return value >> 2 if value & _TAGS == _INSTANCE_TAG and 0 < value >> 2 < MAX_INSTANCE_BYTES else None


def fields_at(jvm: Jvm, offset: int, klasses: Iterable[int]) -> list[Member]:
    """Lists the fields that an instance of any of these classes has at an offset."""
    fields = jvm.objects.fields
    return [
        _member(jvm, klass, field)
        for klass in dict.fromkeys(ancestor for klass in klasses for ancestor in fields.lineage(klass))
        for field in fields.declared(klass).values()
        if field.offset == offset and not field.is_static and not field.is_injected
    ]


def _member(jvm: Jvm, klass: int, field: JavaField) -> Member:
    return Member(jvm.names.klass(klass), field.name, field.signature, field.is_static)


def environment_of(jvm: Jvm, thread: int) -> int | None:
    """Finds a JavaThread's JNIEnv. It follows the anchor, and points at a table that starts with reserved nulls."""
    memory, library = jvm.memory, jvm.library
    start = thread + jvm.structs.offset(vm.THREAD_ANCHOR) + jvm.structs.size_of(vm.ANCHOR)
    for at, table in enumerate(memory.words(start, _ENVIRONMENT_REACH)):
        if library.start <= table < library.end and attempt(lambda: memory.words(table, 3)) == (0, 0, 0):  # noqa: B023
            return start + at * memory.word_size
    return None


def thread_of(jvm: Jvm, environment: int) -> JavaThread | None:
    size = jvm.structs.size_of(vm.THREAD)
    for address in jvm.threads.addresses():
        if 0 < environment - address < size and environment_of(jvm, address) == environment:
            return next((thread for thread in jvm.threads.all() if thread.address == address), None)
    return None
