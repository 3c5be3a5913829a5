"""What identifies a crash, and where its fault lies."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, takewhile
from typing import Final, NamedTuple

from dbgplugin.diagnose.frames import (
    is_application_java,
    is_java,
    is_jvm,
    is_library,
    is_system,
    stable_name,
    without_machinery,
)
from dbgplugin.model.frames import Kind
from dbgplugin.model.report import Crash, Evidence, Frame, Report
from dbgplugin.model.target import SI_KERNEL, SI_QUEUE, SI_USER
from dbgplugin.model.unsafe import is_unsafe_access

NO_CRASH = "no crash"
_SIGNATURE_FRAMES = 3
_FRAMES_CONSIDERED = 1000
_RECURSION = 100  # appearances among those
_NEAR_NULL = 1 << 16
_NO_ROOM_FOR_HANDLER = SI_KERNEL
_SENT_BY_KILL = (SI_USER, SI_QUEUE)  # raise and abort give SI_TKILL
_DOWNCALL = re.compile("downcall|nep_invoker", re.IGNORECASE)
_JNI_FUNCTION = re.compile(r"(checked_)?jni_[A-Z]")


class Location:
    UNSAFE: Final = "unsafe"
    JNI_LIBRARY: Final = "jni-library"
    JVM: Final = "jvm"
    JIT_CODE: Final = "jit-code"

    # Within one group, the earlier is the better informed: compiled code may hide its use of Unsafe.
    BEST_FIRST: Final = (UNSAFE, JNI_LIBRARY, JVM, JIT_CODE, None)
    TITLES: Final = {UNSAFE: "Unsafe", JNI_LIBRARY: "JNI library", JVM: "JVM", JIT_CODE: "JIT code", None: "-"}


class Place(NamedTuple):
    """Of a fault in a library: the same with and without its symbols."""

    signal: str
    java_caller: str
    offsets: tuple[int, ...]


class Diagnosis(NamedTuple):
    signature: str
    location: str | None
    evidence: str
    stack: tuple[Frame, ...] = ()
    place: Place | None = None
    has_gap: bool = False  # among the frames that make the signature, as in a crash log without its library


def diagnose(report: Report) -> Diagnosis:
    crash, thread = report.crash, report.crashed_thread
    if crash is None:
        deadlocks = f", with {len(report.deadlocks)} deadlock(s)" if report.deadlocks else ""
        return Diagnosis(NO_CRASH, None, f"the process was running{deadlocks}")
    crash = replace(crash, signal=crash.signal or "SIGABRT")  # as the JVM ends once it has logged an error of its own
    first = max(crash.frame or 0, 0)
    stack = thread.frames[first : first + _FRAMES_CONSIDERED] if thread else ()
    if crash.code in _SENT_BY_KILL:
        return Diagnosis(f"{crash.signal} sent by kill", None, "the signal was sent, not caused by a fault", stack)
    # Which allocation is the last is a matter of chance.
    evidence = crash.evidence or Evidence()
    if evidence.origin == "jvm-memory" or any("_vm_out_of_memory" in (frame.symbol or "") for frame in stack):
        return Diagnosis("out of native memory", None, "the system refused the JVM more memory", stack)
    if crash.cause and crash.cause.kind == "out-of-memory":
        return Diagnosis("OutOfMemoryError", None, "the JVM was told to crash when it ran out of memory", stack)
    frames = without_machinery(stack) or list(stack)
    if not frames and evidence.file:
        return Diagnosis(f"{crash.signal} at {evidence.file}:{evidence.line}", Location.JVM, "the log has no stack")
    if not frames:
        return Diagnosis(f"{crash.signal} with no stack", None, "the crashed thread has no frames in the report")
    location, where, culprits = _blame(crash, frames, stack)
    at = "" if crash.address is None else f" at {crash.address:#x}"
    reach = first + next((at for at, frame in enumerate(stack) if frame is frames[0]), 0) + _SIGNATURE_FRAMES
    has_gap = thread is not None and any(first < gap < reach for gap in thread.gaps)
    signature = _signature(crash, culprits)
    return Diagnosis(signature, location, f"{crash.signal}{at} {where}", stack, _place(crash, culprits), has_gap)


def _blame(crash: Crash, frames: list[Frame], stack: Sequence[Frame]) -> tuple[str | None, str, list[Frame]]:
    """The location, the evidence for it, and the frames that tell this crash from others."""
    top = frames[0]
    in_jvm = list(takewhile(lambda frame: is_jvm(frame) or is_system(frame), frames))
    own = [frame for frame in frames if is_library(frame) or is_application_java(frame)]
    own = own or [frame for frame in frames if is_java(frame)] or frames
    caller = f", called by {own[0].name}" if own[0] is not top else ""
    # The last system frame is the one that was called by name, such as free.
    system = [frame for frame in takewhile(lambda frame: frame is not top, stack) if is_system(frame)][-1:]
    where = "in " + ", called by ".join(map(_described, [*system, top]))

    if is_library(top):
        return Location.JNI_LIBRARY, where, own
    if in_jvm and _JNI_FUNCTION.match(in_jvm[-1].symbol or "") and any(map(is_library, frames[len(in_jvm) :][:1])):
        evidence = f"in the JNI function {stable_name(in_jvm[-1])}, called by {_described(own[0])}"
        return Location.JNI_LIBRARY, evidence, [in_jvm[-1], *own]
    in_jdk = takewhile(lambda frame: not is_library(frame) and not is_application_java(frame), frames)
    if access := next((frame for frame in in_jdk if is_unsafe_access(frame.class_name, frame.method)), None):
        return Location.UNSAFE, f"in {access.name}, called by {own[0].name}", own
    if is_jvm(top):
        return Location.JVM, where, [frame for frame in in_jvm if is_jvm(frame)]
    if top.kind == Kind.JNI or (top is not stack[0] and _DOWNCALL.search(top.symbol or "")):
        callee = _described(system[0]) if system else "native code"
        return Location.JNI_LIBRARY, f"in {callee}, called by {top.name}", own
    if top.kind == Kind.INTERPRETED:
        return Location.JVM, f"in the interpreter, running {top.name}{caller}", own
    if top.kind in (Kind.COMPILED, Kind.INLINED, Kind.STUB):
        code = "the generated stub" if top.kind == Kind.STUB else f"{top.jit or 'JIT'}-compiled"
        evidence = f"in {code} {top.name}{caller}"
        if crash.unsafe_call:
            return Location.UNSAFE, f"{evidence}, whose bytecode calls {crash.unsafe_call}", own
        return Location.JIT_CODE, evidence, own
    return None, where, own


def _described(frame: Frame) -> str:
    return f"{stable_name(frame)} of {frame.module}" if frame.symbol and frame.module else frame.name


def _signature(crash: Crash, frames: Sequence[Frame]) -> str:
    names = [stable_name(frame) for frame in frames]
    recursive = {name for name, count in Counter(names).items() if count >= _RECURSION}
    may_be_overflow = (crash.address or 0) >= _NEAR_NULL or crash.code == _NO_ROOM_FOR_HANDLER
    if may_be_overflow and recursive.intersection(names[:_SIGNATURE_FRAMES]):
        # Which function of a cycle runs out of stack is a matter of chance.
        return f"{crash.signal} in recursion of {', '.join(sorted(recursive))}"
    names = [name for name, _ in groupby(names)]
    # Offsets alone say too little, so a name follows them.
    named = [name for name in names if not name.startswith("+")]
    top = names[:_SIGNATURE_FRAMES]
    if named and named[0] not in top:
        top.append(named[0])
    return f"{crash.signal} in {' < '.join(top)}"


def _place(crash: Crash, frames: Sequence[Frame]) -> Place | None:
    offsets = tuple(frame.module_offset or 0 for frame in takewhile(is_library, frames[:_SIGNATURE_FRAMES]))
    caller = next((stable_name(frame) for frame in frames if is_java(frame)), "")
    return Place(crash.signal or "", caller, offsets) if offsets else None
