"""`pc ADDRESS`: what is at an address."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from dbgplugin.hotspot.code.codecache import Blob
from dbgplugin.hotspot.code.nearest_record import nearest_record
from dbgplugin.hotspot.code.sites import compiled_sites, is_linker, method_site, stub_site
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.values.locals import type_of
from dbgplugin.model.errors import TargetError, attempt
from dbgplugin.model.frames import Kind, Site
from dbgplugin.model.options import WalkOptions
from dbgplugin.model.registers import Registers, Via
from dbgplugin.native.unwind.native import NativeUnwinder
from dbgplugin.render.escape import printable
from dbgplugin.render.text import frame_text
from dbgplugin.render.text.style import Style
from dbgplugin.walk.session import Session

_RED_ZONE = 512  # no ABI lets a function use more below its sp


def describe(session: Session, address: int) -> str:
    """One line, or for compiled code one more for each method of the inlining chain."""
    jvm = session.jvm
    questions = [partial(_in_library, session), partial(_on_stack, session)]
    if jvm:
        questions = [partial(_in_code_cache, jvm), partial(_in_heap, jvm), *questions, partial(_metadata, jvm)]
    failure = ""
    for question in questions:
        try:
            if answer := question(address):
                return f"{address:#x} is {answer}"
        except TargetError as error:
            failure = failure or f" (not everything could be checked: {printable(str(error))})"
    return f"{address:#x} is {_unexplained(session, address)}{failure}"


def _words(site: Site) -> str:
    return frame_text.describe(site, Style())


def _in_code_cache(jvm: Jvm, address: int) -> str | None:
    if not jvm.code.contains(address):
        return None
    blob = jvm.code.blob_at(address)
    if blob is None:
        return "in a part of the code cache that is not in use"
    if address < blob.code_start:
        owner = jvm.methods.at(jvm.nmethod(blob).method) if blob.is_nmethod else None
        name = f"the compiled method {owner.class_name}.{owner.name}" if owner else blob.name
        return f"in the header of {printable(name)}"
    if jvm.interpreter.contains(address):
        return f"in the interpreter: {printable(jvm.interpreter.codelet_at(address).name)}"
    if sites := _method_sites(jvm, blob, address):
        if sites[0].kind == Kind.JNI:
            return f"in the wrapper of the native method {frame_text.name(sites[0])}"
        chain = [f"\n  {'inlined into ' if depth else ''}{_words(site)}" for depth, site in enumerate(sites)]
        return (
            f"in the compiled method {frame_text.name(sites[-1])}, at code+{address - blob.code_start:#x}:"
            + "".join(chain)
        )
    return f"in the stub {_words(stub_site(jvm, blob, address, address))}"


def _method_sites(jvm: Jvm, blob: Blob, address: int) -> Sequence[Site]:
    if not blob.is_nmethod:
        return ()
    nmethod = jvm.nmethod(blob)
    method = jvm.methods.at(nmethod.method)
    if method.is_native and blob.name != "nmethod":
        return () if is_linker(method) else (method_site(jvm, nmethod, address),)
    if address >= nmethod.stubs_start:
        return ()
    exact = nmethod.record_at(address)
    record = exact or nearest_record(jvm.memory, nmethod, address)
    if record is None:
        return (method_site(jvm, nmethod, address),)
    return compiled_sites(jvm, nmethod, address, record, approximate=exact is None)


def _in_heap(jvm: Jvm, address: int) -> str | None:
    if not jvm.objects.in_heap(address):
        return None
    if jvm.objects.is_object(address):
        return f"a Java object: {printable(type_of(jvm.objects, address))}"
    return "in the Java heap, but not at the start of an object"


def _in_library(session: Session, address: int) -> str | None:
    if session.process.modules.at(address) is None:
        return None
    site = NativeUnwinder(session.process).site(Registers(address, 0, None, Via.REGISTERS, interrupted=True))
    return f"in {_words(site)}"


def _on_stack(session: Session, address: int) -> str | None:
    tid = _stack_owner(session, address)
    if tid is None:
        return None
    stack = session.walk(WalkOptions(tid=tid)).threads[0]
    answer = f'on the stack of thread {tid} "{printable(stack.name)}"'
    frames = [(at, frame) for at, frame in enumerate(stack.frames) if frame.via != Via.CONTINUATION]
    if frames and address < frames[0][1].registers.sp:
        return f"{answer}, beyond its top frame"
    for (at, frame), (after, caller) in zip(frames, frames[1:]):
        if frame.registers.sp <= address < caller.registers.sp and after not in stack.gaps:
            return f"{answer}, in frame #{at}: {frame_text.describe(frame.record(), Style())}"
    return answer


def _stack_owner(session: Session, address: int) -> int | None:
    """The JVM knows where its Java threads' stacks are. For other threads, the mapping that holds sp must do."""
    java_thread = session.jvm.threads.holding(address) if session.jvm else None
    mapping = session.process.mapping_at(address)
    if java_thread:
        low, high = java_thread.stack_low, java_thread.stack_high
    elif mapping:
        low, high = mapping.start, min(mapping.end, address + _RED_ZONE)
    else:
        return None
    inside = {}
    for thread in session.target.threads():
        registers = attempt(partial(session.target.registers, thread.tid))
        if registers and low <= registers[session.process.arch.sp] < high:
            inside[registers[session.process.arch.sp]] = thread.tid
    return inside[max(inside)] if inside else None


def _metadata(jvm: Jvm, address: int) -> str | None:
    """Nothing marks these structures, so each is believed only if what it points to agrees."""
    objects = jvm.objects
    if thread := next((thread for thread in jvm.threads.all() if thread.address == address), None):
        return f'the JavaThread of "{printable(thread.name or "")}"'
    if (
        attempt(lambda: objects.is_object(objects.mirror(address)) and objects.mirrored(objects.mirror(address)))
        == address
    ):
        return f"the Klass of {printable(jvm.names.klass(address))}"
    if method := attempt(lambda: jvm.methods.at(address)):
        return f"the Method of {printable(f'{method.class_name}.{method.name}{method.signature}')}"
    if objects.reference_size < jvm.memory.word_size and 0 < address < 1 << 32:
        oop = attempt(lambda: objects.widen(address))
        if oop and objects.is_object(oop):
            return f"a compressed reference to a Java object: {printable(type_of(objects, oop))} at {oop:#x}"
    return None


def _unexplained(session: Session, address: int) -> str:
    mapping = session.process.mapping_at(address)
    if mapping and mapping.path:
        return (
            f"in a mapping of {printable(mapping.path)}, at offset {address - mapping.start + mapping.file_offset:#x}"
        )
    if attempt(lambda: session.process.memory.read(address, 1)):
        return "in memory that holds no code, stack or Java object, such as the C heap"
    return "in memory that cannot be read" if mapping else "not in any memory that the process is known to have"
