"""Recognises by their frames a call from Java into C, a call of JNI, and a collector at work. Innermost come first."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from itertools import filterfalse, islice, takewhile

from dbgplugin.model.frames import Kind
from dbgplugin.model.jni_functions import jni_function
from dbgplugin.model.kinds import Bridge
from dbgplugin.model.names import base_name
from dbgplugin.model.owners import JNA_NATIVE, Owner, is_binding, is_java, is_jvm, is_machinery, is_system, owner_of
from dbgplugin.model.report import Frame

DOWNCALL = re.compile("downcall|nep_invoker", re.IGNORECASE)
_VISITS_OBJECTS = re.compile(
    r"oop_iterate|OopOopIterate|copy_(unmarked_)?to_survivor|::do_oop|oopDesc::size|size_given_klass|::block_size"
    r"|::(follow_(stack|object|array|contents|root|marking)|mark_(object|obj|and_push|loop|through_ref)|adjust_pointer)"
    r"|::(trim_queue|drain_(stacks|local_queue|stack)|steal_and_trim|process_grey|scan_and_|object_iterate)"
    r"|G1FullGCMarker::|Shenandoah\w*Mark::do_(task|chunked)|ZMark::(follow|mark_and|drain)"
    r"|^SerialFullGC::invoke_at_safepoint|Compacter::|::prepare_for_compaction"  # the first has the second inlined
)
_VISITS_ROOTS = re.compile(r"nmethod::|OopMap(Set|Do)")  # a bad one is the JIT's mistake, and no damage to the heap
_COLLECTOR_THREAD = re.compile(
    r"GC Thread#|GC task thread|G1 (Conc|Refine)#|Gang worker|ParGC|[XZ]Worker|Shenandoah GC"
)
_COLLECTION = re.compile(r"(Gen|G1|Serial(GC)?|Parallel(GC)?)(Collect|FailedAllocation|SystemGC)")
_SYSTEM_FOLDER = re.compile(r"/(usr/)?lib(32|64)?/([\w.]+-linux-\w+/)?[^/]+$|/System/|(?i:.:/windows/)|.*/libz\.so")
_LIBRARY_FILE = re.compile(r"/lib[^/]+$|\.(so(\.\d+)*|dylib|jnilib|dll|tmp)$", re.IGNORECASE)


def bridge_of(frames: Sequence[Frame]) -> Bridge | None:
    """Says how Java code called the C code that the innermost frame is in."""
    native = list(takewhile(lambda frame: not is_java(frame), frames))
    if not native or any(map(is_jvm, native)):
        return None
    if any(frame.kind == Kind.STUB and DOWNCALL.search(frame.symbol or "") for frame in native):
        return Bridge.FFM
    method = frames[len(native)] if frames[len(native) :] else None
    if method is None or method.kind != Kind.JNI:
        return None
    if method.class_name == JNA_NATIVE:  # which also reads and writes memory for its callers
        return Bridge.JNA if (method.method or "").startswith("invoke") else None
    is_mapped = is_binding(native[-1]) and any(re.match(r"(lib)?(jna|jnidispatch)", f.module or "") for f in native)
    return Bridge.JNA if is_mapped else Bridge.JNI


def jni_frame(frames: Sequence[Frame]) -> int | None:
    """Finds the frame of the JNI function that the innermost frames run in. A stripped JVM has no name for it."""
    inside = list(takewhile(lambda frame: frame.kind == Kind.STUB or is_jvm(frame) or is_system(frame), frames))
    while inside and is_system(inside[-1]):
        inside.pop()
    return len(inside) - 1 if inside and (inside[-1].symbol is None or jni_function(inside[-1].symbol)) else None


def visits_objects(frames: Sequence[Frame], thread_name: str | None, vm_operation: str = "") -> bool:
    """Whether the innermost frames are a collector's, as it follows references. Without symbols, its thread tells."""
    inner = list(takewhile(is_jvm, islice(filterfalse(is_machinery, frames), 2)))
    if inner and all(frame.symbol is None for frame in inner):
        is_collecting = thread_name == "VM Thread" and _COLLECTION.match(vm_operation)
        return bool(is_collecting or _COLLECTOR_THREAD.match(thread_name or ""))
    names = " ".join(frame.symbol or "" for frame in inner)
    return bool(_VISITS_OBJECTS.search(names)) and not _VISITS_ROOTS.search(names)


def foreign_libraries(paths: Iterable[str]) -> tuple[str, ...]:
    """Names the libraries that belong neither to the JDK nor to the system."""
    plain = [path.removesuffix(" (deleted)").replace("\\", "/") for path in paths]
    jdks = tuple(path.rsplit("/", 2)[0] + "/" for path in plain if owner_of(base_name(path)) is Owner.JVM)
    others = (path for path in plain if not path.startswith(jdks) and not _SYSTEM_FOLDER.match(path))
    names = (base_name(path) for path in others if _LIBRARY_FILE.search(path))
    ours = (Owner.APPLICATION, Owner.BINDING, Owner.AGENT, Owner.INJECTED)
    return tuple(dict.fromkeys(name for name in names if owner_of(name) in ours))
