"""Lists the functions of a JNIEnv, as the JNI specification numbers them, with the parameters that can be checked."""

from __future__ import annotations

import re
from enum import Enum
from itertools import product

from dbgplugin.model.records import NamedTuple

_RESERVED_SLOTS = 4
_PRIMITIVES = ("Boolean", "Byte", "Char", "Short", "Int", "Long", "Float", "Double")
_SYMBOL = re.compile(r"jni_(?:fast_)?([A-Z][A-Za-z]+)\b")


class Parameter(Enum):
    """A parameter's type. The value is its letter in the table."""

    OTHER = "-"
    ANY = "n"  # a reference that may be null
    OBJECT = "o"
    CLASS = "c"
    STRING = "s"
    ARRAY = "a"
    THROWABLE = "t"
    METHOD = "m"
    FIELD = "f"

    @property
    def c_type(self) -> str:
        if self in (Parameter.METHOD, Parameter.FIELD):
            return f"j{self.name.lower()}ID"
        return "jobject" if self is Parameter.ANY else f"j{self.name.lower()}"


# What a failed lookup throws, and the parameter that its null result is then passed as.
FAILED_LOOKUPS = {
    "java.lang.NoSuchMethodError": Parameter.METHOD,
    "java.lang.NoSuchFieldError": Parameter.FIELD,
    "java.lang.NoClassDefFoundError": Parameter.CLASS,
}


class JniFunction(NamedTuple):
    name: str
    slot: int
    parameters: tuple[Parameter, ...]  # after the JNIEnv, and no more than three

    @property
    def allows_pending_exception(self) -> bool:
        return self.name.startswith(("Exception", "Release", "Delete", "MonitorExit", "PushLocal", "PopLocal"))


def _typed(pattern: str, types: tuple[str, ...] = ("Object", *_PRIMITIVES)) -> str:
    return " ".join(map(pattern.format, types))


def _calls(pattern: str) -> str:
    return " ".join(pattern.format(*words) for words in product(("Object", *_PRIMITIVES, "Void"), ("", "V", "A")))


_TABLE = f"""
GetVersion DefineClass:-n FindClass FromReflectedMethod:o FromReflectedField:o ToReflectedMethod:-m GetSuperclass:c
IsAssignableFrom:cc ToReflectedField:c Throw:t ThrowNew:c ExceptionOccurred ExceptionDescribe ExceptionClear
FatalError PushLocalFrame PopLocalFrame:n NewGlobalRef:n DeleteGlobalRef:n DeleteLocalRef:n IsSameObject:nn
NewLocalRef:n EnsureLocalCapacity AllocObject:c NewObject:cm NewObjectV:cm NewObjectA:cm GetObjectClass:o
IsInstanceOf:nc GetMethodID:c
{_calls("Call{}Method{}:nm")} {_calls("CallNonvirtual{}Method{}:n-m")}
GetFieldID:c {_typed("Get{}Field:of")} {_typed("Set{}Field:of")}
GetStaticMethodID:c {_calls("CallStatic{}Method{}:-m")}
GetStaticFieldID:c {_typed("GetStatic{}Field:-f")} {_typed("SetStatic{}Field:-f")}
NewString GetStringLength:s GetStringChars:s ReleaseStringChars NewStringUTF GetStringUTFLength:s GetStringUTFChars:s
ReleaseStringUTFChars GetArrayLength:a NewObjectArray:-cn GetObjectArrayElement:a SetObjectArrayElement:a-n
{_typed("New{}Array", _PRIMITIVES)} {_typed("Get{}ArrayElements:a", _PRIMITIVES)}
{_typed("Release{}ArrayElements:a", _PRIMITIVES)} {_typed("Get{}ArrayRegion:a", _PRIMITIVES)}
{_typed("Set{}ArrayRegion:a", _PRIMITIVES)}
RegisterNatives:c UnregisterNatives:c MonitorEnter:n MonitorExit:n GetJavaVM GetStringRegion:s GetStringUTFRegion:s
GetPrimitiveArrayCritical:a ReleasePrimitiveArrayCritical:a GetStringCritical:s ReleaseStringCritical:s
NewWeakGlobalRef:n DeleteWeakGlobalRef:n ExceptionCheck NewDirectByteBuffer GetDirectBufferAddress:n
GetDirectBufferCapacity:n GetObjectRefType GetModule IsVirtualThread:n GetStringUTFLengthAsLong:s
"""
JNI_FUNCTIONS = {
    name: JniFunction(name, slot, tuple(map(Parameter, letters)))
    for slot, (name, _, letters) in enumerate((row.partition(":") for row in _TABLE.split()), _RESERVED_SLOTS)
}


def jni_function(symbol: str | None) -> JniFunction | None:
    """Finds the function that a symbol or a stub of the JVM's implements."""
    found = _SYMBOL.match(symbol or "")
    return JNI_FUNCTIONS.get(found[1]) if found else None
