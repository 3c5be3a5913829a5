"""One frame's variables, with all that they refer to."""

from __future__ import annotations

from typing import Union

from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.metadata.variables import variables_at
from dbgplugin.hotspot.values.contents import ValueReader
from dbgplugin.hotspot.values.frame_values import FrameValues
from dbgplugin.hotspot.values.locals import UNREADABLE, Locals, Oop
from dbgplugin.model.errors import InputError
from dbgplugin.model.frames import StackFrame
from dbgplugin.model.names import PRIMITIVES
from dbgplugin.model.objects import JavaValue, ValueKind

_KOTLIN_MARKER = "$i$"  # of the extent of an inlined function


Held = Union[Oop, JavaValue]  # what a variable holds: an object that is yet to be read, or all of its value


class Declared(Oop):
    """A reference with the type that the source gave it, which decides between fields of one name."""

    signature: str

    @classmethod
    def of(cls, oop: int, signature: str) -> Declared:
        made = cls(oop)
        made.signature = signature
        return made


def whole(reader: ValueReader, held: Held) -> JavaValue:
    return reader.object(int(held)) if isinstance(held, Oop) else held


def variables_of(jvm: Jvm, frames: list[StackFrame], index: int) -> dict[str, Held]:
    frame = frames[index]
    thread = next(filter(None, (jvm.threads.holding(outer.registers.sp) for outer in frames[index:])), None)
    if frame.site.origin is None or thread is None:
        raise InputError(f"{frame.site.name} is stopped where the JVM does not know its variables", "choose its caller")
    continuation = jvm.objects.get_optional(thread.thread_object, "cont") if thread.mounted else 0
    Locals(jvm, Oop).fill(frames, FrameValues(jvm, frames, thread.address, continuation or 0))
    values, frame.locals, found = frame.locals or {}, None, dict[str, Held]()
    for _, name, signature in variables_at(jvm, jvm.methods.at(frame.site.origin.method), frame.site.bci):
        value = values.get(name, UNREADABLE)
        if isinstance(value, Oop):
            found[name] = Declared.of(value, signature)
        elif type(value) is str:
            found[name] = JavaValue(ValueKind.UNKNOWN, problem=value.strip("<>"))
        else:
            found[name] = JavaValue(ValueKind.PRIMITIVE, PRIMITIVES.get(signature), value=value)
    return {name: value for name, value in found.items() if not name.startswith(_KOTLIN_MARKER)}
