"""Works out what a word of C code's stands for."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from dbgplugin.hotspot.jni import ids
from dbgplugin.hotspot.jni.references import FramesOf, References
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.threads.java_threads import JavaThread
from dbgplugin.hotspot.values.contents import ValueReader
from dbgplugin.model.errors import InputError, TargetError, attempt
from dbgplugin.model.kinds import JniProblem
from dbgplugin.model.objects import Limits, Meaning, MeaningKind, Member
from dbgplugin.model.owners import is_jdk_class
from dbgplugin.model.waits import VmState

MAX_CLUES = 1000  # objects whose classes are tried for an instance field

_WILD = {
    "jobject": "not a JNI reference that the JVM has in use",
    "jmethodID": "not the jmethodID of any loaded method",
    "jfieldID": "not a jfieldID",
    "JNIEnv": "not the JNIEnv of any live thread",
    None: "not a Java object, nor a JNI reference or id that the JVM has in use",
}
_PROBLEMS = {
    JniProblem.DELETED: "it has been deleted",
    JniProblem.CLEARED: "its object has been collected, so it now equals null",
    JniProblem.STALE: "it ended when its native method returned, or its local frame was popped",
}
_NO_ARGUMENT = "it is no argument of a native method that is running. If it was one, it ended when that returned"


class Meanings:
    """Works out what words stand for, as seen from `thread`, the one that the user is looking at."""

    def __init__(self, jvm: Jvm, frames_of: FramesOf, thread: JavaThread | None, limits: Limits) -> None:
        self._jvm = jvm
        self._objects = jvm.objects
        self._references = References(jvm, frames_of)
        self._thread = thread
        self._limits = limits

    def of(self, value: int, c_type: str | None, holder: str | None = None) -> Meaning:
        """Explains a word. `c_type` is jobject, jmethodID, jfieldID or JNIEnv, if the debugger knows it as that.

        `holder` names the class that an instance field's id is meant for.
        """
        if not value:
            return Meaning(value, MeaningKind.NULL)
        readings = {
            "jobject": (self._reference, self._oop),
            "jmethodID": (lambda value: self._method(value, search=True),),
            "jfieldID": (lambda value: self._instance_field(value, holder), self._static_field),
            "JNIEnv": (self._environment,),
        }.get("jfieldID" if holder else c_type or "") or (
            *(self._oop, self._environment, self._method, self._static_field, self._reference),
            *(self._compressed_oop, self._instance_field),
        )
        failure = None
        for read in readings:
            try:
                if found := read(value):
                    return found
            except TargetError as error:
                failure = failure or error
        if failure:
            return Meaning(value, MeaningKind.INVALID, "unreadable", f"not anything that can be told here: {failure}")
        return Meaning(value, MeaningKind.INVALID, JniProblem.WILD, _WILD[c_type])

    def _reader(self) -> ValueReader:
        return ValueReader(self._jvm, self._limits)

    def _reference(self, value: int) -> Meaning | None:
        reference = self._references.find(value, self._thread)
        if reference is None:
            return None
        found, thread = Meaning(value, reference.kind, reference.problem), reference.thread
        if thread:
            found.thread, found.tid = thread.name, thread.tid
        if reference.problem is None:
            found.object = self._reader().object(reference.oop)
            if thread and self._thread and thread.address != self._thread.address:
                found.warnings.append(
                    "a local reference is valid only in its own thread, which is not the selected one"
                )
        elif thread and thread.stack_low <= value < thread.stack_high:
            found.kind = MeaningKind.INVALID
            found.detail = f'on the stack of thread "{thread.name}", but {_NO_ARGUMENT}'
        else:
            found.detail = _PROBLEMS[reference.problem]
        return found

    def _oop(self, value: int) -> Meaning | None:
        objects = self._objects
        if not objects.in_heap(value) or value % self._jvm.memory.word_size:
            return None
        oop = attempt(lambda: objects.from_frame(value)) or value
        return Meaning(value, MeaningKind.OOP, object=self._reader().object(oop)) if objects.is_object(oop) else None

    def _compressed_oop(self, value: int) -> Meaning | None:
        objects = self._objects
        if objects.reference_size == self._jvm.memory.word_size or value >> 32:
            return None
        oop = attempt(lambda: objects.widen(value))
        return (
            Meaning(value, MeaningKind.COMPRESSED_OOP, object=self._reader().object(oop))
            if oop and objects.is_object(oop)
            else None
        )

    def _environment(self, value: int) -> Meaning | None:
        thread = ids.thread_of(self._jvm, value)
        if thread is None:
            return None
        found = Meaning(value, MeaningKind.ENVIRONMENT, thread=thread.name, tid=thread.tid)
        pending = thread.details.pending_exception
        if pending and pending.address:
            found.pending_exception = self._reader().object(pending.address)
        if self._thread and thread.address != self._thread.address:
            found.warnings.append("a JNIEnv is valid only in its own thread, which is not the selected one")
        return found

    def _method(self, value: int, search: bool = False) -> Meaning | None:
        member = ids.method_of(self._jvm, value, search)
        return Meaning(value, MeaningKind.METHOD_ID, member=member) if member else None

    def _static_field(self, value: int) -> Meaning | None:
        found = attempt(lambda: ids.static_field_of(self._jvm, value))
        if found is None:
            return None
        member, address = found
        return Meaning(value, MeaningKind.FIELD_ID, member=member, object=self._reader().at(address, member.signature))

    def _instance_field(self, value: int, holder: str | None = None) -> Meaning | None:
        offset, jvm = ids.instance_offset(value), self._jvm
        if offset is None:
            return None
        if holder is None:
            return Meaning(value, MeaningKind.FIELD_ID, offset=offset, candidates=self._candidates(offset))
        klass = jvm.objects.find_class(holder)
        if klass is None:
            raise InputError(f"no class {holder} is loaded", "give its full name, such as java.util.Map$Entry")
        for member in ids.fields_at(jvm, offset, [klass]):
            return Meaning(value, MeaningKind.FIELD_ID, member=member, offset=offset)
        return Meaning(
            value,
            MeaningKind.INVALID,
            JniProblem.WILD,
            f"not a jfieldID of {holder}, which has no field at offset {offset}",
        )

    def _candidates(self, offset: int) -> list[Member]:
        """Lists the fields at an offset in the classes that the thread's C code has at hand.

        The class library's count only if no others do.
        """
        in_native = (thread for thread in self._jvm.threads.all() if thread.vm_state == VmState.IN_NATIVE)
        threads = [self._thread] if self._thread else in_native
        clues = (klass for thread in threads for klass in self._classes_at_hand(thread))
        found = ids.fields_at(self._jvm, offset, islice(clues, MAX_CLUES))
        return [member for member in found if not is_jdk_class(member.class_name)] or found

    def _classes_at_hand(self, thread: JavaThread) -> Iterator[int]:
        objects = self._objects
        for oop in self._references.objects_of(thread):
            is_class = objects.class_name(oop) == "java.lang.Class"
            if klass := objects.mirrored(oop) if is_class else objects.klass_of(oop):
                yield klass
