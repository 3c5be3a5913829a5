"""Finds the call from Java into the C code that crashed: its bridge, its function, and a truncated pointer."""

from __future__ import annotations

from functools import partial

from dbgplugin.hotspot.heap.buffers import SEGMENT
from dbgplugin.hotspot.heap.containers import Containers
from dbgplugin.hotspot.metadata.methods import ACC_STATIC
from dbgplugin.hotspot.values.locals import Oop
from dbgplugin.model.bad_pointers import is_low_half, is_same_in_32_bits
from dbgplugin.model.call_shapes import bridge_of
from dbgplugin.model.errors import attempt
from dbgplugin.model.frames import Kind
from dbgplugin.model.kinds import Bridge
from dbgplugin.model.owners import JNA_NATIVE
from dbgplugin.model.report import NativeCall
from dbgplugin.native.analysis.arguments import Arguments
from dbgplugin.survey.fault_context import Argument, FaultContext

_DOWNCALL = "jdk.internal.foreign.abi.DowncallStub"
_MAX_ARGUMENTS = 256
_MAX_NAME = 200

_Call = tuple["str | None", "list[int | None]"]  # the function, and the value of each argument that is an int


def native_call(context: FaultContext) -> NativeCall | None:
    """Describes a call through JNA or FFM, and one through JNI only where an argument is at fault."""
    bridge = bridge_of([frame.site for frame in context.frames])
    if bridge is None:
        return None
    read = {Bridge.JNA: _through_jna, Bridge.FFM: _through_ffm, Bridge.JNI: _through_jni}[bridge]
    function, ints = attempt(lambda: read(context)) or (None, [])
    pointer, is_wide = context.pointer, context.process.arch.word_size == 8
    equal = (n for n, value in enumerate(ints, 1) if value and pointer and is_same_in_32_bits(pointer, value))
    number = next(equal, None) if is_wide else None
    if bridge is Bridge.JNI and number is None:
        return NativeCall(bridge, function, None, True) if attempt(lambda: _was_cut_to_c_long(context)) else None
    return NativeCall(bridge, function, number, is_wide and is_low_half(pointer, context.process.target.mappings()))


def _was_cut_to_c_long(context: FaultContext) -> bool:
    """Whether the bad pointer is half of a good one that Java passed as a long, where C's long has only 32 bits."""
    process, pointer = context.process, context.pointer
    longs = [value for kind, value in native_arguments(context) if kind == "J"] if process.arch.long_size == 4 else []
    whole = (value for value in longs if value and value >> 32 and process.mapping_at(value))
    return bool(pointer) and any(is_same_in_32_bits(pointer or 0, value) for value in whole)


def native_arguments(context: FaultContext) -> list[Argument]:
    """Reads the arguments of the native method that the crash is under, its receiver first."""
    first = context.first_java
    origin = context.frames[first].site.origin if first is not None else None
    if not first or origin is None or context.frames[first].site.kind != Kind.JNI:
        return []
    arguments = context.arguments(first)
    if not origin.nmethod:
        return arguments
    # A compiled wrapper keeps only the references, so the C function is asked. Floats use other registers.
    in_c = Arguments(context.jvm.memory, context.frames, context.function_starts)
    position = 2 if context.jvm.methods.at(origin.method).access_flags & ACC_STATIC else 1
    is_entry = (context.frames[first - 1].site.symbol or "").startswith("Java_")
    found = []
    for signature, _ in arguments:
        is_float = signature in ("F", "D")
        value = attempt(partial(in_c.of, first - 1, position)) if is_entry and not is_float else None
        if value and len(signature) > 1:
            oop = attempt(partial(context.jvm.objects.handle, value))
            value = Oop(oop) if oop and context.jvm.objects.is_object(oop) else None
        found.append(Argument(signature, value))
        position += 0 if is_float and not context.process.arch.floats_displace_arguments else 1
    return found


def _through_jni(context: FaultContext) -> _Call:
    assert context.first_java is not None
    site, arguments = context.frames[context.first_java].site, native_arguments(context)
    is_static = (site.origin and context.jvm.methods.at(site.origin.method).access_flags & ACC_STATIC) or not arguments
    return site.method, _ints(arguments if is_static else arguments[1:])


def _through_jna(context: FaultContext) -> _Call:
    """Reads a call through JNA.

    A mapped interface passes a Function and an array. A method that is mapped directly has its function's name.
    """
    objects = context.jvm.objects
    if context.first_java is None or context.frames[context.first_java].site.class_name != JNA_NATIVE:
        return _through_jni(context) if context.first_java else (None, [])
    passed = [one.value for one in native_arguments(context) if isinstance(one.value, Oop) and one.value]
    # The wrapper's own slots come first among the objects at hand.
    at_hand = [*passed, *context.objects]
    function = next((oop for oop in at_hand if objects.is_instance(oop, "com.sun.jna.Function")), None)
    array = next((oop for oop in at_hand if objects.class_name(oop) == "[Ljava.lang.Object;"), None)
    boxes = Containers(objects).slots(array, 0, min(objects.length(array), _MAX_ARGUMENTS)) if array else ()
    ints = [
        objects.get(box, "value") if box and objects.is_instance(box, "java.lang.Integer") else None for box in boxes
    ]
    return objects.string(objects.get(function, "functionName"), _MAX_NAME) if function else None, ints


def _through_ffm(context: FaultContext) -> _Call:
    """Reads a call through FFM.

    The generated method takes an allocator, the function's address as a segment, and then its arguments.
    """
    frames = enumerate(context.frames)
    index = next((at for at, frame in frames if (frame.site.class_name or "").startswith(_DOWNCALL)), None)
    arguments = context.arguments(index) if index else []
    objects, function = context.jvm.objects, None
    if len(arguments) > 1 and (target := arguments[1].value) and objects.is_instance(target, SEGMENT):
        address = objects.get(target, "min")
        module = context.process.modules.at(address)
        symbol = module.symbol_at(address) if module else None
        function = symbol.name if symbol else None
    return function, _ints(arguments[2:])


def _ints(arguments: list[Argument]) -> list[int | None]:
    return [value if signature == "I" else None for signature, value in arguments]
