"""Finds the JNI call that a fault came of, and checks its arguments against the JVM's own books."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import takewhile

from dbgplugin.hotspot.jni import ids
from dbgplugin.hotspot.jni.references import References
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.metadata.variables import parameter_types
from dbgplugin.model.bad_pointers import NEVER_MAPPED
from dbgplugin.model.call_shapes import jni_frame
from dbgplugin.model.errors import attempt
from dbgplugin.model.jni_functions import FAILED_LOOKUPS, JNI_FUNCTIONS, JniFunction, Parameter, jni_function
from dbgplugin.model.kinds import JniProblem
from dbgplugin.model.memory import PAGE_SIZE
from dbgplugin.model.owners import is_library
from dbgplugin.model.records import replace
from dbgplugin.model.report import JniCall
from dbgplugin.native.analysis.arguments import Arguments
from dbgplugin.native.runtime.frames import slots
from dbgplugin.survey.fault_context import FaultContext

_CLASSES = {
    Parameter.CLASS: "java.lang.Class",
    Parameter.STRING: "java.lang.String",
    Parameter.THROWABLE: "java.lang.Throwable",
}
_CALLED_FROM_C = 8  # the most Java frames between a fault and the method that got the bad argument


def jni_call(context: FaultContext) -> JniCall | None:
    """Describes the JNI function that faulted, or that gave a Java method an argument which it faulted on."""
    index = jni_frame([frame.site for frame in context.frames])
    found = None if index is None else _function_at(context, index)
    return _checked(context, index, *found) if found and index is not None else _bad_java_argument(context)


def _function_at(context: FaultContext, index: int) -> tuple[JniFunction, int | None] | None:
    """Finds the JNI function that a frame runs, and its start. A stripped JVM's is told by a JNIEnv's table."""
    jvm, site, start = context.jvm, context.frames[index].site, context.function_start(context.frames[index])
    function = jni_function(site.symbol)
    if function and start:
        return function, start
    environment = ids.environment_of(jvm, jvm.threads.addresses()[0])
    if environment is None:
        return (function, None) if function else None
    table, word = jvm.memory.word(environment), jvm.memory.word_size
    if function:
        return function, jvm.memory.word(table + function.slot * word)
    listed = [one for one in JNI_FUNCTIONS.values() if jvm.memory.word(table + one.slot * word) == start]
    return (listed[0], start) if len(listed) == 1 else None


def _checked(context: FaultContext, index: int, function: JniFunction, start: int | None) -> JniCall:
    starts = [start if at == index else one for at, one in enumerate(context.function_starts)]
    arguments = Arguments(context.jvm.memory, context.frames, starts)
    environment, *values = (
        attempt(partial(arguments.of, index, at, function.slot)) for at in range(1 + len(function.parameters))
    )
    call, threads = JniCall(function.name), context.jvm.threads
    owner = attempt(lambda: ids.thread_of(context.jvm, environment)) if environment else None
    if context.thread is None and len(threads.all()) == len(threads.addresses()):
        return replace(call, problem=JniProblem.NOT_ATTACHED, thread=owner.name if owner else None)
    if owner and context.thread and owner is not context.thread:
        return replace(call, problem=JniProblem.OTHER_THREAD, parameter="JNIEnv", thread=owner.name)
    if not function.allows_pending_exception:
        call = replace(call, exception=attempt(lambda: _pending_exception(context, index)))
    is_null = context.pointer is not None and context.pointer < NEVER_MAPPED
    for parameter, value in zip(function.parameters, values):
        if value is None and is_null and FAILED_LOOKUPS.get(call.exception or "") is parameter:
            return replace(call, problem=JniProblem.NULL, parameter=parameter.c_type)
        if value is not None and (bad := attempt(partial(_bad_argument, context, call, parameter, value))):
            return replace(bad, parameter=parameter.c_type)
    return call


def _bad_argument(context: FaultContext, call: JniCall, parameter: Parameter, value: int) -> JniCall | None:
    jvm = context.jvm
    if parameter is Parameter.OTHER:
        return None
    if not value:
        return None if parameter is Parameter.ANY else replace(call, problem=JniProblem.NULL)
    if parameter in (Parameter.METHOD, Parameter.FIELD):
        is_unreadable = context.pointer is not None and abs(context.pointer - value) < PAGE_SIZE
        return replace(call, problem=JniProblem.WILD) if is_unreadable and value >= PAGE_SIZE else None
    reference = References(jvm, context.frames_of).find(value, context.thread)
    if reference is None:
        # Agents and the JVM itself have handles that are in none of its books, but those hold an object.
        held = attempt(lambda: jvm.objects.handle(value & ~3))
        return None if held and jvm.objects.is_object(held) else replace(call, problem=JniProblem.WILD)
    call = replace(call, reference=reference.kind)
    is_stale, oop = reference.problem == JniProblem.STALE, reference.oop
    if is_stale:  # its slot may still hold the object, and then it has done no harm yet
        oop = attempt(lambda: jvm.objects.handle(value)) or 0
    if reference.problem and not (is_stale and jvm.objects.is_object(oop)):
        is_legal = reference.problem == JniProblem.CLEARED and parameter is Parameter.ANY
        return None if is_legal else replace(call, problem=reference.problem)
    if not jvm.objects.is_object(oop):
        return None
    name = jvm.objects.class_name(oop)
    if parameter in _CLASSES:
        fits = jvm.objects.is_instance(oop, _CLASSES[parameter])
    else:
        fits = parameter is not Parameter.ARRAY or name.startswith("[")
    problem = JniProblem.STALE if is_stale else JniProblem.WRONG_TYPE
    return None if fits else replace(call, problem=problem, found=name)


def _pending_exception(context: FaultContext, index: int) -> str | None:
    """Names the exception that was pending. A JNI function sets it aside in its frame, after the thread's address."""
    jvm, thread = context.jvm, context.thread
    if thread is None:
        return None
    if pending := thread.details.pending_exception:
        return pending.class_name
    words = slots(context.process, context.frames, index)
    for holder, handle, _, file in zip(words, words[1:], words[2:], words[3:]):
        if holder == thread.address and handle and jvm.library.start <= file < jvm.library.end:
            oop = attempt(partial(jvm.objects.handle, handle))
            if oop and jvm.objects.is_object(oop) and jvm.objects.is_instance(oop, "java.lang.Throwable"):
                return jvm.objects.class_name(oop)
    return None


def _bad_java_argument(context: FaultContext) -> JniCall | None:
    """Checks what the innermost call from C gave to its Java method. Only a value that the fault used counts."""
    jvm, frames, first = context.jvm, context.frames, context.first_java
    if first is None or any(is_library(frame.site) for frame in frames[:first]):
        return None
    near = range(first + 1, min(first + _CALLED_FROM_C + 1, len(frames)))
    stub = next((at for at in near if frames[at].site.pc == jvm.call_stub_return), None)
    if stub is None:
        return None
    callers = list(takewhile(lambda frame: frame.site.module == jvm.library.name, frames[stub + 1 :]))
    found = _function_at(context, stub + len(callers)) if callers else None
    if found is None:
        return None
    function, _ = found
    for number, signature, value in _java_arguments(context, stub):
        expected = signature[1:-1].replace("/", ".") if signature.startswith("L") else signature
        call = JniCall(function.name, None, expected, method=frames[stub - 1].site.name, argument=number)
        is_pointer = context.pointer is not None and 0 <= context.pointer - value < PAGE_SIZE
        if is_pointer and not jvm.objects.is_object(value):
            return replace(call, problem=JniProblem.WILD)
        if value in context.registers and jvm.objects.is_object(value) and not _is_a(jvm, value, expected):
            return replace(call, problem=JniProblem.WRONG_TYPE, found=jvm.objects.class_name(value))
    return None


def _java_arguments(context: FaultContext, stub: int) -> Iterator[tuple[int, str, int]]:
    """Yields the number, type and value of each reference that the call stub has pushed, the last one first."""
    memory, place = context.jvm.memory, context.frames[stub].registers.sp
    types = parameter_types(context.frames[stub - 1].site.signature or "")
    for number, signature in reversed(list(enumerate(types, 1))):
        if len(signature) > 1 and (value := memory.word(place)):
            yield number, signature, value
        place += memory.word_size * (2 if signature in ("J", "D") else 1)


def _is_a(jvm: Jvm, oop: int, class_name: str) -> bool:
    """Whether an object may be of a class or an interface. Arrays are told only from what is no array."""
    structs, objects = jvm.structs, jvm.objects
    if class_name.startswith("["):
        return objects.class_name(oop).startswith("[")
    supers = structs.field(vm.KLASS_INTERFACES)(objects.klass_of(oop))
    count = structs.field(vm.ARRAY_LENGTH)(supers) & 0xFFFF
    interfaces = jvm.memory.words(supers + structs.offset(vm.KLASS_ARRAY_DATA), count)
    return objects.is_instance(oop, class_name) or class_name in map(jvm.names.klass, interfaces)
