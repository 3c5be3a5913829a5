"""Tells from a thread's stack who is crossing between Java and C."""

from __future__ import annotations

import re
from functools import cached_property, partial
from itertools import product

from dbgplugin.commands.hit import Hit
from dbgplugin.hotspot.jni import ids, jna
from dbgplugin.hotspot.jni.natives import MethodPattern
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.metadata.methods import Method
from dbgplugin.model.errors import attempt
from dbgplugin.model.frames import Kind, StackFrame
from dbgplugin.model.owners import Owner, is_binding, is_jdk_library, is_jvm, is_upcall, owner_of_class
from dbgplugin.model.waits import VmState
from dbgplugin.process.module import Module
from dbgplugin.render.text.objects import declaration

_PROXY = re.compile(r"\$Proxy\d+$")


class JavaCaller:
    """The Java method for which JNA or FFM is making a call. Finding it takes a walk, so that waits until asked."""

    def __init__(self, hit: Hit, jvm: Jvm) -> None:
        self._hit = hit
        self._jvm = jvm

    @cached_property
    def method(self) -> Method | None:
        for frame in self._hit.frames:
            name, origin = frame.site.class_name or "", frame.site.origin
            if origin and (_PROXY.search(name) or is_application_class(name)):
                return self._jvm.methods.at(origin.method)
        return None

    def matching(self, pattern: MethodPattern) -> str | None:
        """Names it, if it is the method that is meant. A proxy stands for its interfaces."""
        method, jvm = self.method, self._jvm
        if method is None or not pattern.matches_member(method.name, method.signature):
            return None
        owners = jvm.objects.fields.interfaces(method.holder) if _PROXY.search(method.class_name) else [method.holder]
        owner = next(filter(pattern.has_owner, map(jvm.names.klass, owners)), None)
        return owner and f"{owner}.{method.name}{method.signature}"


def is_application_class(name: str) -> bool:
    """Whether a class is neither the JDK's nor that of a binding such as JNA."""
    return owner_of_class(name) not in (Owner.JDK, Owner.BINDING)


def is_jna(module: Module) -> bool:
    """Whether it is JNA's own library, which is unpacked under any name."""
    return bool(attempt(partial(module.address_of, jna.INVOKERS[0])))


def is_called_by_java(hit: Hit) -> bool:
    """Whether the innermost function was called for Java code, and not by other C code."""
    jvm = hit.session.jvm
    thread = jvm.threads.find(hit.tid, hit.sp) if jvm else None
    if thread is None or thread.vm_state not in (VmState.IN_NATIVE, VmState.IN_JAVA):  # which spares most walks
        return False
    for caller in hit.frames[1:2]:
        return caller.site.kind in (Kind.STUB, Kind.JNI) or (
            _is_bridge(hit, caller) and _may_be_libffi(caller.site.symbol)
        )
    return False


def callback_words(hit: Hit) -> str | None:
    """Says what is called, if the application's C code is calling Java through the JVM's innermost function."""
    jvm, caller = hit.session.jvm, next((frame for frame in hit.frames if not is_jvm(frame.site)), None)
    if jvm is None or caller is None or caller.is_java or is_jdk_library(caller.site):
        return None
    if caller.site.kind == Kind.STUB:
        return "C code calls back into Java, through an upcall stub." if is_upcall(caller.site) else None
    # A call that is not virtual has a class before its method.
    tries = product((False, True), hit.arguments[2:])
    member = next(filter(None, (attempt(partial(ids.method_of, jvm, value, search)) for search, value in tries)), None)
    if member is None:
        return "C code calls back into Java."
    if _is_bridge(hit, caller) and not is_application_class(member.class_name) and member.name != "callback":
        return None  # JNA is only converting a value
    return f"C code calls back into Java: {declaration(member)}"


def _is_bridge(hit: Hit, frame: StackFrame) -> bool:
    module = hit.session.process.modules.at(frame.site.pc)
    return is_binding(frame.site) or (module is not None and is_jna(module))


def _may_be_libffi(symbol: str | None) -> bool:
    return symbol is None or symbol.lstrip("_").startswith("ffi_call")
