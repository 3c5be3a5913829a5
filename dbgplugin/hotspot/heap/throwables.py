"""The stack that a throwable recorded when it was made."""

from __future__ import annotations

from collections.abc import Iterator

from dbgplugin.hotspot.heap.containers import Containers
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.metadata.kotlin import kotlin_lines
from dbgplugin.hotspot.metadata.methods import Method
from dbgplugin.model.errors import CorruptError
from dbgplugin.model.frames import Kind
from dbgplugin.model.report import Frame

_NATIVE_LINE = -2
_CHUNK_SLOTS = range(4, 16)
_KIND = "java"  # how a frame ran is not recorded


def recorded_stack(jvm: Jvm, throwable: int) -> Iterator[Frame]:
    """Yields a throwable's recorded frames, innermost first. A damaged one may have no end."""
    objects = jvm.objects
    elements, chunk = objects.get(throwable, "stackTrace"), objects.get(throwable, "backtrace")
    # The first is made from the second when somebody asks, and may then be replaced.
    if elements and objects.length(elements):
        return (_of_element(jvm, element) for element in Containers(objects).slots(elements))
    return _of_chunks(jvm, chunk)


def _of_element(jvm: Jvm, element: int) -> Frame:
    objects = jvm.objects
    owner, method, file = (
        objects.string(text) if (text := objects.get(element, name)) else None
        for name in ("declaringClass", "methodName", "fileName")
    )
    line = objects.get(element, "lineNumber")
    kind = Kind.JNI if line == _NATIVE_LINE else _KIND
    return Frame(kind, 0, class_name=owner, method=method, file=file, line=line if line >= 0 else None)


def _of_chunks(jvm: Jvm, chunk: int) -> Iterator[Frame]:
    """Yields the frames in chunks: Object[]s of parallel arrays (methods, bcis, mirrors...), then the next chunk."""
    objects, slots = jvm.objects, Containers(jvm.objects).slots
    while chunk:
        if objects.length(chunk) not in _CHUNK_SLOTS:
            raise CorruptError(f"the backtrace at {chunk:#x} is not laid out as expected")
        numbers, bcis, mirrors, *others = slots(chunk)
        if not objects.length(mirrors):
            return
        first_number, first_bci = objects.first_element(numbers)[0], objects.first_element(bcis)[0]
        for at, mirror in enumerate(slots(mirrors)):
            if not mirror:
                return
            number, bci = jvm.memory.u16(first_number + 2 * at), jvm.memory.u32(first_bci + 4 * at) >> 16
            yield _of_method(jvm, objects.mirrored(mirror), number, bci)
        chunk = next((other for other in others if other and objects.klass_of(other) == objects.klass_of(chunk)), 0)


def _of_method(jvm: Jvm, klass: int, number: int, bci: int) -> Frame:
    def numbered() -> dict[int, Method]:
        number_of = jvm.structs.field(vm.CONST_METHOD_NUMBER)
        return {number_of(method.const_method): method for method in jvm.methods.of(klass)}

    method = jvm.memory.now.keep((recorded_stack, klass), numbered).get(number)
    if method is None:  # its class has been redefined
        return Frame(_KIND, 0, class_name=jvm.names.klass(klass), method="<unknown>")
    file, line = method.file, jvm.methods.line(method, bci) if bci < method.code_size else None
    if (kotlin := kotlin_lines(jvm, method, bci, line)) and kotlin.own:
        file, line = kotlin.own[:2]
    kind = Kind.JNI if method.is_native else _KIND
    return Frame(kind, 0, class_name=method.class_name, method=method.name, file=file, line=line)
