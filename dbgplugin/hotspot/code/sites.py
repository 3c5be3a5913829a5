"""Describes a place in generated code as the sites of its frames, innermost first."""

from __future__ import annotations

from collections.abc import Sequence

from dbgplugin.hotspot.code.codecache import Blob
from dbgplugin.hotspot.code.nmethod import Nmethod, PcRecord
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.metadata.kotlin import kotlin_lines
from dbgplugin.hotspot.metadata.methods import Method
from dbgplugin.model.errors import CorruptError
from dbgplugin.model.frames import JavaOrigin, Kind, Site

_METHOD_HANDLE = "java.lang.invoke.MethodHandle"


def stub_site(jvm: Jvm, blob: Blob, pc: int, lookup_pc: int) -> Site:
    if blob.is_nmethod:
        nmethod = jvm.nmethod(blob)
        method = jvm.methods.at(nmethod.method)
        role = "intrinsic" if is_linker(method) else nmethod.stub_role(pc)
        return Site(Kind.STUB, pc, symbol=f"{role} of {method.class_name}.{method.name}")
    if jvm.interpreter.contains(pc):
        return Site(Kind.STUB, pc, symbol=f"Interpreter: {jvm.interpreter.codelet_at(pc).name}")
    name, start, exact = jvm.stubs.name_at(blob, lookup_pc)
    return Site(Kind.STUB, pc, symbol=name, symbol_offset=pc - start, approximate=not exact)


def is_linker(method: Method) -> bool:
    """Whether it is invokeBasic or a linkTo method, which only pick a target and jump, and never have a frame."""
    return method.is_native and method.class_name == _METHOD_HANDLE and method.name not in ("invoke", "invokeExact")


def interpreted_site(jvm: Jvm, pc: int, method_address: int, bcp: int, has_frame: bool = True) -> Site:
    method = jvm.methods.at(method_address)
    origin = JavaOrigin(method_address) if has_frame else None
    if method.is_native:
        return _java_site(jvm, Kind.JNI, pc, method, origin=origin)
    # During a collection, JDK 8 keeps the index in place of the pointer.
    bci = bcp if 0 <= bcp < method.code_size else method.bci_of(bcp)
    if bci is not None:
        return _java_site(jvm, Kind.INTERPRETED, pc, method, bci, origin=origin)
    # The interpreter may borrow the register, and save what it holds, but never across a call of Java code.
    if jvm.interpreter.codelet_at(pc).is_return_entry:
        raise CorruptError(f"an interpreted frame's bytecode pointer {bcp:#x} is not in its method")
    return _java_site(jvm, Kind.INTERPRETED, pc, method, approximate=True)


def compiled_sites(
    jvm: Jvm,
    nmethod: Nmethod,
    pc: int,
    record: PcRecord,
    *,
    approximate: bool = False,
    deoptimized: bool = False,
    has_frame: bool = True,
) -> tuple[Site, ...]:
    sites = []
    for scope in nmethod.scopes(record.scope):
        method = jvm.methods.at(scope.method)
        bci = max(scope.bci, 0)
        origin = None
        if has_frame and not approximate:
            origin = JavaOrigin(scope.method, nmethod.blob.address, scope.offset, record.objects)
        kind = Kind.INLINED if scope.caller else Kind.COMPILED
        flags = {"deoptimized": deoptimized, "approximate": approximate}
        sites.append(_java_site(jvm, kind, pc, method, bci, nmethod=nmethod, origin=origin, **flags))
    return tuple(sites)


def assumed_sites(jvm: Jvm, nmethod: Nmethod, pc: int, position: Sequence[tuple[int, int]]) -> tuple[Site, ...]:
    """Describes a chain of inlining that no record gives, from each level's Method and bci, outermost first."""
    (_, root_bci), *inlined = position
    sites = [method_site(jvm, nmethod, pc, root_bci)]
    for address, bci in inlined:
        method = jvm.methods.at(address)
        sites.append(_java_site(jvm, Kind.INLINED, pc, method, bci, nmethod=nmethod, approximate=True))
    return tuple(reversed(sites))


def method_site(jvm: Jvm, nmethod: Nmethod, pc: int, bci: int | None = None, has_frame: bool = False) -> Site:
    """Describes a compiled method by itself: a native method's wrapper, or code to which no debug record applies."""
    method = jvm.methods.at(nmethod.method)
    if method.is_native:
        origin = JavaOrigin(nmethod.method, nmethod.blob.address) if has_frame else None
        return _java_site(jvm, Kind.JNI, pc, method, nmethod=nmethod, origin=origin)
    return _java_site(jvm, Kind.COMPILED, pc, method, bci, nmethod=nmethod, approximate=True)


def _java_site(
    jvm: Jvm,
    kind: str,
    pc: int,
    method: Method,
    bci: int | None = None,
    *,
    nmethod: Nmethod | None = None,
    origin: JavaOrigin | None = None,
    deoptimized: bool = False,
    approximate: bool = False,
) -> Site:
    labels, line = jvm.classes.labels(method.holder), None if method.is_native else jvm.methods.line(method, bci)
    kotlin = kotlin_lines(jvm, method, bci, line)
    file, own_line = (method.file, line) if kotlin is None else kotlin.own[:2] if kotlin.own else (method.file, None)
    return Site(
        kind,
        pc,
        class_name=method.class_name,
        method=method.name,
        signature=method.signature,
        file=file,
        line=own_line,
        bci=bci,
        tier=nmethod.tier if nmethod else 0,
        compiler=nmethod.compiler if nmethod else None,
        osr=kind == Kind.COMPILED and nmethod is not None and nmethod.is_osr,
        deoptimized=deoptimized,
        redefined=jvm.methods.is_redefined(method),
        approximate=approximate,
        inlines=kotlin.inlines if kotlin else (),
        dump_source=kotlin and f"{method.file}:{line}",
        origin=origin,
        java_module=labels.module,
        dump_suffix=labels.suffix,
    )
