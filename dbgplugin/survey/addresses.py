"""What is at an address."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from dbgplugin.hotspot.code.codecache import Blob
from dbgplugin.hotspot.code.nearest_record import nearest_record
from dbgplugin.hotspot.code.sites import compiled_sites, is_linker, method_site, stub_site
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.values.locals import type_of
from dbgplugin.model.errors import TargetError, attempt
from dbgplugin.model.frames import Kind, Site
from dbgplugin.model.kinds import PointeeKind
from dbgplugin.model.records import replace
from dbgplugin.model.registers import Registers, Via
from dbgplugin.model.report import Pointee
from dbgplugin.model.stack import Stack
from dbgplugin.native.unwind.naming import with_inlines
from dbgplugin.native.unwind.native import NativeUnwinder
from dbgplugin.process.process import Process

_RED_ZONE = 512  # no ABI lets a function use more below its sp


def pointee(process: Process, jvm: Jvm | None, address: int, stack_of: Callable[[int], Stack]) -> Pointee:
    """Finds what lies at an address. `stack_of` walks the thread with a given id."""
    questions = [partial(_in_library, process), partial(_on_stack, process, jvm, stack_of)]
    if jvm:
        questions = [partial(_in_code_cache, jvm), partial(_in_heap, jvm), *questions, partial(_metadata, jvm)]
    failure = None
    for question in questions:
        try:
            if answer := question(address):
                return answer
        except TargetError as error:
            failure = failure or str(error)
    return replace(_unexplained(process, address), unchecked=failure)


def with_native_inlines(process: Process, found: Pointee, address: int) -> Pointee:
    """Adds the functions inlined at an address in a library, which for a large one are read only when asked for."""
    module = process.modules.at(address) if found.kind == PointeeKind.LIBRARY else None
    if module is None:
        return found
    return _code(PointeeKind.LIBRARY, [with_inlines(_native_site(process, address), module, address)])


def _code(kind: PointeeKind, sites: Sequence[Site], offset: int | None = None) -> Pointee:
    return Pointee(kind, offset=offset, frames=tuple(site.found() for site in sites))


def _in_code_cache(jvm: Jvm, address: int) -> Pointee | None:
    if not jvm.code.contains(address):
        return None
    blob = jvm.code.blob_at(address)
    if blob is None:
        return Pointee(PointeeKind.UNUSED_CODE_CACHE)
    if address < blob.code_start:
        owner = jvm.methods.at(jvm.nmethod(blob).method) if blob.is_nmethod else None
        return (
            Pointee(PointeeKind.METHOD_HEADER, f"{owner.class_name}.{owner.name}")
            if owner
            else Pointee(PointeeKind.HEADER, blob.name)
        )
    if jvm.interpreter.contains(address):
        return Pointee(PointeeKind.INTERPRETER, jvm.interpreter.codelet_at(address).name)
    if sites := _method_sites(jvm, blob, address):
        return _code(
            PointeeKind.WRAPPER if sites[0].kind == Kind.JNI else PointeeKind.COMPILED, sites, address - blob.code_start
        )
    return _code(PointeeKind.STUB, [stub_site(jvm, blob, address, address)])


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


def _in_heap(jvm: Jvm, address: int) -> Pointee | None:
    if not jvm.objects.in_heap(address):
        return None
    return (
        Pointee(PointeeKind.OBJECT, type_of(jvm.objects, address))
        if jvm.objects.is_object(address)
        else Pointee(PointeeKind.JAVA_HEAP)
    )


def _in_library(process: Process, address: int) -> Pointee | None:
    return _code(PointeeKind.LIBRARY, [_native_site(process, address)]) if process.modules.at(address) else None


def _native_site(process: Process, address: int) -> Site:
    return NativeUnwinder(process).site(Registers(address, 0, None, Via.REGISTERS, interrupted=True))


def _on_stack(process: Process, jvm: Jvm | None, stack_of: Callable[[int], Stack], address: int) -> Pointee | None:
    tid = _stack_owner(process, jvm, address)
    if tid is None:
        return None
    stack = stack_of(tid)
    frames = [(at, frame) for at, frame in enumerate(stack.frames) if frame.via != Via.CONTINUATION]
    if frames and address < frames[0][1].registers.sp:
        return Pointee(PointeeKind.UNUSED_STACK, stack.name, tid=tid)
    for (at, frame), (after, caller) in zip(frames, frames[1:]):
        if frame.registers.sp <= address < caller.registers.sp and after not in stack.gaps:
            return Pointee(PointeeKind.STACK, stack.name, frames=(frame.site.found(frame.via),), tid=tid, frame=at)
    return Pointee(PointeeKind.STACK, stack.name, tid=tid)


def _stack_owner(process: Process, jvm: Jvm | None, address: int) -> int | None:
    """Finds the thread whose stack holds an address.

    The JVM knows where its Java threads' stacks are. For other threads, the mapping that holds sp must do.
    """
    java_thread = jvm.threads.holding(address) if jvm else None
    mapping = process.mapping_at(address)
    if java_thread:
        low, high = java_thread.stack_low, java_thread.stack_high
    elif mapping:
        low, high = mapping.start, min(mapping.end, address + _RED_ZONE)
    else:
        return None
    tids = process.memory.now.keep(_tids_by_sp, partial(_tids_by_sp, process))
    inside = [sp for sp in tids if low <= sp < high]
    return tids[max(inside)] if inside else None


def _tids_by_sp(process: Process) -> dict[int, int]:
    found = ((attempt(partial(process.target.registers, t.tid)), t.tid) for t in process.target.threads())
    return {registers[process.arch.sp]: tid for registers, tid in found if registers}


def _metadata(jvm: Jvm, address: int) -> Pointee | None:
    """Recognises a class or a method by its address.

    Nothing marks these structures, so each is believed only if what it points to agrees.
    """
    objects = jvm.objects
    if thread := next((thread for thread in jvm.threads.all() if thread.address == address), None):
        return Pointee(PointeeKind.THREAD, thread.name or "")
    if objects.is_klass(address):
        return Pointee(PointeeKind.CLASS, jvm.names.klass(address))
    if method := attempt(lambda: jvm.methods.at(address)):
        return Pointee(PointeeKind.METHOD, f"{method.class_name}.{method.name}{method.signature}")
    if objects.reference_size < jvm.memory.word_size and 0 < address < 1 << 32:
        oop = attempt(lambda: objects.widen(address))
        if oop and objects.is_object(oop):
            return Pointee(PointeeKind.COMPRESSED_REFERENCE, type_of(objects, oop), address=oop)
    return None


def _unexplained(process: Process, address: int) -> Pointee:
    mapping = process.mapping_at(address)
    if mapping and mapping.path:
        return Pointee(PointeeKind.MAPPING, mapping.path, address - mapping.start + mapping.file_offset)
    if attempt(lambda: process.memory.read(address, 1)):
        return Pointee(PointeeKind.OTHER)
    return Pointee(PointeeKind.UNREADABLE if mapping else PointeeKind.UNMAPPED)
