"""Native methods, and the C functions behind them."""

from __future__ import annotations

import re
from collections.abc import Iterator

from dbgplugin.hotspot.jni.ids import environment_of, instance_classes
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.metadata.methods import ACC_NATIVE, Method
from dbgplugin.hotspot.metadata.names import ends_with
from dbgplugin.model.errors import InputError
from dbgplugin.model.jni_functions import JNI_FUNCTIONS

MAX_REGISTERED = 1 << 16

_ESCAPES = {".": "_", "/": "_", "_": "_1", ";": "_2", "[": "_3"}
_NAME = re.compile(r"((?:[\w$]+[./])*[\w$]+)\.([\w$]+)(?:\(([\w$/;\[]*)\)[\w$/;\[]*)?")


def mangled(name: str) -> str:
    """Spells a name in C as the JNI specification does."""
    units = name.encode("utf-16-be", "surrogatepass")
    letters = (chr(high << 8 | low) for high, low in zip(units[::2], units[1::2]))
    return "".join(c if c.isascii() and c.isalnum() else _ESCAPES.get(c) or f"_0{ord(c):04x}" for c in letters)


def exported_names(method: Method) -> tuple[str, str]:
    """The two C names of a native method, in the order in which the JVM looks for them."""
    short = f"Java_{mangled(method.class_name)}_{mangled(method.name)}"
    return short, f"{short}__{mangled(method.signature[1:].partition(')')[0])}"


def bound_function(jvm: Jvm, method: Method) -> int | None:
    """Finds the C function that a native method is bound to.

    Until it is bound, a method has a function that throws. MethodHandle.invokeBasic keeps that for good.
    """

    def function_of(native: Method) -> int:
        return jvm.memory.word(native.address + jvm.structs.size_of(vm.METHOD))

    klass = jvm.objects.find_class("java.lang.invoke.MethodHandle")
    never_bound, address = klass and jvm.methods.named(klass, "invokeBasic"), function_of(method)
    return None if never_bound and address == function_of(never_bound) else address or None


def declared(jvm: Jvm, klass: int) -> Iterator[Method]:
    """Yields a class's native methods, without reading the names of its others."""
    flags = jvm.structs.field(vm.METHOD_ACCESS)
    return (jvm.methods.at(address) for address in jvm.methods.addresses(klass) if flags(address) & ACC_NATIVE)


def jni_function_address(jvm: Jvm, name: str) -> int | None:
    memory, environment = jvm.memory, environment_of(jvm, jvm.threads.addresses()[0])
    return environment and memory.word(memory.word(environment) + JNI_FUNCTIONS[name].slot * memory.word_size)


def registered(jvm: Jvm, thread: int, handle: int, table: int, count: int) -> Iterator[tuple[str, str, str, int]]:
    """The class, name, signature and function of each method, for the arguments of a call of RegisterNatives."""
    memory, objects = jvm.memory, jvm.objects
    owner = objects.mirrored_name(objects.from_frame(memory.word(handle & ~3), thread)) or ""
    rows = iter(memory.words(table, 3 * min(count & 0x7FFFFFFF, MAX_REGISTERED)))
    for name, signature, function in zip(rows, rows, rows):
        yield owner, memory.c_string(name), memory.c_string(signature), function


class MethodPattern:
    """CLASS.METHOD as a user types it. The package may be left out, and a signature may follow."""

    def __init__(self, text: str) -> None:
        parts = _NAME.fullmatch(text)
        if parts is None:
            raise InputError(
                f"'{text}' does not name a method", "give CLASS.METHOD, or CLASS.METHOD(I) for one overload"
            )
        self.text = text
        self.owner, self.name, self._arguments = parts[1].replace("/", "."), parts[2], parts[3]
        arguments = "" if self._arguments is None else f"__{mangled(self._arguments)}"
        self.c_name = f"Java_{mangled(self.owner)}_{mangled(self.name)}{arguments}"
        owner = "(_|_00024)".join(map(mangled, re.split(r"[.$]", self.owner)))
        overload = r"(?![01])\w*" if self._arguments is None else mangled(self._arguments)
        self._exported = re.compile(rf"Java_(\w+(_|_00024))?{owner}_{mangled(self.name)}(__{overload})?", re.ASCII)

    def with_owner(self, class_name: str) -> MethodPattern:
        return MethodPattern(class_name + self.text[len(self.owner) :])

    def has_owner(self, class_name: str) -> bool:
        return ends_with(class_name, self.owner)

    def matches(self, class_name: str, name: str, signature: str) -> bool:
        return self.matches_member(name, signature) and self.has_owner(class_name)

    def matches_member(self, name: str, signature: str) -> bool:
        return name == self.name and (self._arguments is None or signature.startswith(f"({self._arguments})"))

    def matches_export(self, symbol: str) -> bool:
        return bool(self._exported.fullmatch(symbol))

    def loaded_owners(self, jvm: Jvm) -> list[int]:
        return [klass for klass in instance_classes(jvm) if self.has_owner(jvm.names.klass(klass))]
