"""Finds the C functions that JNA has looked up, and those behind its directly mapped methods."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import islice

from dbgplugin.hotspot.heap.containers import Containers
from dbgplugin.hotspot.jni.ids import instance_classes
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.metadata.methods import Method
from dbgplugin.model.errors import CorruptError, attempt

MAX_ENTRIES = 1 << 16

NATIVE = "com.sun.jna.Native"
# A mapped interface's calls go through these. The C function is their fourth argument.
INVOKERS = tuple(
    f"Java_com_sun_jna_Native_invoke{result}"
    for result in ("Void", "Int", "Long", "Float", "Double", "Pointer", "Structure", "Object")
)
_LIBRARY = "com.sun.jna.Library"
_RECORD_WORDS = 32  # a direct method's record in C is shorter on every CPU
_ARGUMENT_WORDS = 40  # registerMethod's arguments on the stack, with what an ABI puts below them


def is_library(jvm: Jvm, klass: int) -> bool:
    """Whether it is an interface that JNA maps, or a class that implements one."""
    return _LIBRARY in map(jvm.names.klass, jvm.objects.fields.interfaces(klass))


def functions(jvm: Jvm) -> dict[int, str]:
    """Names each C function that JNA has looked up, by its address."""
    objects, found = jvm.objects, {}
    for reference in _values(jvm, *_statics(jvm, "com.sun.jna.NativeLibrary", "libraries")):
        if library := objects.get(reference, "referent"):
            for function in _values(jvm, objects.get(library, "functions")):
                found[objects.get(function, "peer")] = objects.string(objects.get(function, "functionName"))
    return found


def being_registered(jvm: Jvm, sp: int) -> int | None:
    """Finds the C function among the arguments that the frame at `sp` has given to Native.registerMethod."""
    return _first_function(jvm, jvm.memory.words(sp, _ARGUMENT_WORDS))


def direct_function(jvm: Jvm, method: Method) -> int | None:
    """Finds the C function behind a directly mapped method. JNA's record of it in C holds both."""
    memory = jvm.memory
    for record in _records(jvm, jvm.objects.mirror(method.holder)):
        words = attempt(partial(memory.words, record, _RECORD_WORDS)) or ()
        names = (attempt(partial(_reflected_name, jvm, word)) for word in words)
        if next(filter(None, names), None) == method.name:
            return _first_function(jvm, words)
    return None


def _first_function(jvm: Jvm, words: tuple[int, ...]) -> int | None:
    known = jvm.memory.now.keep(functions, partial(functions, jvm))
    return next((word for word in words if word in known), None)


def _reflected_name(jvm: Jvm, handle: int) -> str | None:
    objects = jvm.objects
    oop = objects.handle(handle & ~3)
    is_method = objects.is_object(oop) and objects.class_name(oop) == "java.lang.reflect.Method"
    return objects.string(objects.get(oop, "name")) if is_method else None


def _records(jvm: Jvm, mirror: int) -> Iterator[int]:
    """Yields the addresses that JNA keeps for a class, in a WeakHashMap of long arrays."""
    objects = jvm.objects
    for classes in _statics(jvm, NATIVE, "registeredClasses"):
        entries = objects.elements(objects.get(classes, "table"))
        for entry in islice(entries, MAX_ENTRIES):
            entries += filter(None, [objects.load(entry + _own_offset(jvm, entry, "next"))])
            if objects.get(entry, "referent") == mirror and (array := objects.get(entry, "value")):
                first, size = objects.first_element(array)
                yield from (jvm.memory.u64(first + at * size) for at in range(min(objects.length(array), MAX_ENTRIES)))


def _own_offset(jvm: Jvm, oop: int, name: str) -> int:
    """Finds a field in the object's own class. A Reference has a `next` of its own, which an entry's hides."""
    field = jvm.objects.fields.declared(jvm.objects.klass_of(oop)).get(name)
    if field is None:
        raise CorruptError(f"the Java object at {oop:#x} has no field {name}")
    return field.offset


def _statics(jvm: Jvm, class_name: str, field: str) -> Iterator[int]:
    """Yields a static field's object in each class loader that has JNA."""
    klasses = (klass for klass in instance_classes(jvm) if jvm.names.klass(klass) == class_name)
    return filter(None, (jvm.objects.static(klass, field) for klass in klasses))


def _values(jvm: Jvm, *maps: int) -> Iterator[int]:
    for contents in filter(None, map(Containers(jvm.objects).contents, maps)):
        yield from (item[-1] for item in islice(contents.items, MAX_ENTRIES) if item[-1])
