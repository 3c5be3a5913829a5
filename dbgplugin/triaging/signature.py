"""What identifies a crash, and where its fault lies."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import groupby, takewhile
from typing import Final, NamedTuple

from dbgplugin.diagnose import aborts, jvm_deaths
from dbgplugin.diagnose.case import Case
from dbgplugin.model.frames import Kind
from dbgplugin.model.names import base_name, stable_name
from dbgplugin.model.owners import (
    JNI_FUNCTION,
    is_application_java,
    is_java,
    is_jdk_library,
    is_jvm,
    is_library,
    is_machinery,
    is_system,
)
from dbgplugin.model.report import Crash, Finding, Frame, Report
from dbgplugin.model.unsafe import is_unsafe_access
from dbgplugin.triaging.hangs import hang_in

NO_CRASH = "no crash"
_SIGNATURE_FRAMES = 3
_FRAMES_CONSIDERED = 1000
_LONGEST_DETAIL = 60
# The signal says as much as these do, and whether a stale pointer is null or wild is a matter of chance.
_BY_SIGNAL = ("null-pointer", "bad-address", "arithmetic", "illegal-instruction", "abort", "jvm-error", "unknown")
_VALUES = re.compile(r"""\S*[\d/]\S*|"[^"]*"|'[^']*'""")
_DOWNCALL = re.compile("downcall|nep_invoker", re.IGNORECASE)
_SHORTAGES = {"native": "out of native memory", "metaspace": "OutOfMemoryError: Metaspace"}


class Location:
    UNSAFE: Final = "unsafe"
    JNI_LIBRARY: Final = "jni-library"
    JVM: Final = "jvm"
    JIT_CODE: Final = "jit-code"

    # Within one group, the earlier is the better informed: compiled code may hide its use of Unsafe.
    BEST_FIRST: Final = (UNSAFE, JNI_LIBRARY, JVM, JIT_CODE, None)
    TITLES: Final = {UNSAFE: "Unsafe", JNI_LIBRARY: "JNI library", JVM: "JVM", JIT_CODE: "JIT code", None: "-"}


class FaultOffsets(NamedTuple):
    """Of a fault in a library: the same with and without its symbols."""

    signal: str
    java_caller: str
    offsets: tuple[int, ...]


class Diagnosis(NamedTuple):
    signature: str
    location: str | None
    evidence: str
    stack: tuple[Frame, ...] = ()
    place: FaultOffsets | None = None
    has_gap: bool = False  # among the frames that make the signature, as in a crash log without its library
    general: str | None = None  # the signature of a report that lacks the crash's own message
    finding: Finding | None = None


def diagnose(report: Report) -> Diagnosis:
    """The report has its cause and blame."""
    if hang := hang_in(report):
        return Diagnosis(hang.signature, None, hang.finding.text, hang.stack, finding=hang.finding)
    if report.crash is None:
        deadlocks = f", with {len(report.deadlocks)} deadlock(s)" if report.deadlocks else ""
        return Diagnosis(NO_CRASH, None, f"the process was running{deadlocks}")
    crash, case = report.crash, Case(report, report.crash)
    signal = crash.signal or "SIGABRT"  # as the JVM ends once it has logged an error of its own
    kind, stack = crash.cause.kind if crash.cause else "unknown", case.frames[:_FRAMES_CONSIDERED]
    if by_cause := _by_cause_alone(case, kind, signal):
        return Diagnosis(*by_cause, stack)
    skipped = crash.blame - case.first if kind == "bad-call" and crash.blame is not None else len(case.machinery)
    frames = list(stack[skipped:] or stack)
    if not frames:
        return Diagnosis(f"{signal} with no stack", None, "the crashed thread has no frames in the report")
    location, where, culprits = _blame(crash, frames, stack)
    at = "" if crash.address is None else f" at {crash.address:#x}"
    gaps = case.thread.gaps if case.thread else ()
    title, detail = signal if kind in _BY_SIGNAL else kind, _detail(case, kind)
    if kind == "stack-overflow" and case.recursion:  # which function of a cycle runs out is a matter of chance
        calls = f"recursion of {', '.join(case.recursion)}"
    else:  # a smashed frame's callers may be lost
        calls = _calls(culprits[:1] if kind == "stack-smashing" else culprits)
    return Diagnosis(
        f"{title} ({detail}) in {calls}" if detail else f"{title} in {calls}",
        location,
        f"{signal}{at} {where}",
        stack,
        _place(signal, culprits),
        any(0 < gap - case.first < skipped + _SIGNATURE_FRAMES for gap in gaps),
        f"{title} in {calls}",
    )


def _by_cause_alone(case: Case, kind: str, signal: str) -> tuple[str, str | None, str] | None:
    """For a death whose stack is a matter of chance: the signature, the location and the evidence."""
    if kind == "killed":
        return f"{signal} sent by kill", None, "the signal was sent, not caused by a fault"
    if kind == "abort" and aborts.is_bystander(case):
        return f"{signal} sent by the process itself", None, "the thread that took the signal did not send it"
    if kind == "out-of-memory":
        shortage = jvm_deaths.exhausted_memory(case) or ""
        why = "the system refused the JVM more" if shortage == "native" else "the JVM was told to crash for lack of"
        return _SHORTAGES.get(shortage, "OutOfMemoryError"), None, f"{why} memory"
    if jvm_deaths.is_unhandled_check(case):
        location = Location.JNI_LIBRARY if case.evidence.handler else None
        return f"{signal} that the JVM's handler did not get", location, "the JVM causes such faults in normal running"
    if jvm_deaths.missed_safepoint(case):
        method = next(filter(is_application_java, case.frames[:_FRAMES_CONSIDERED]), None)
        where = f" in {stable_name(method)}" if method else ""
        return f"missed safepoint{where}", None, f"the JVM sent {signal} to a thread that kept it waiting"
    if kind == "jvm-error" and case.evidence.file:
        place = f"{base_name(case.evidence.file)}:{case.evidence.line}"
        return f"{kind} at {place}", Location.JVM, f"the JVM's own check failed at {place}"
    return None


def _detail(case: Case, kind: str) -> str | None:
    """What tells two such deaths in one function apart, without the values that change from run to run."""
    evidence, detail = case.evidence, None
    if kind == "assertion":
        detail = aborts.failed_condition(case)
    elif kind == "uncaught-exception":
        detail = evidence.exception
    elif kind == "panic" and evidence.file:
        detail = f"{base_name(evidence.file)}:{evidence.line}"
    elif kind in ("panic", "jni-fatal-error"):
        detail = _VALUES.sub("_", case.message("rust", "jni") or "")
    return detail and detail[:_LONGEST_DETAIL]


def _blame(crash: Crash, frames: list[Frame], stack: Sequence[Frame]) -> tuple[str | None, str, list[Frame]]:
    """The location, the evidence for it, and the frames that tell this crash from others."""
    top = frames[0]
    in_jvm = list(takewhile(lambda frame: is_jvm(frame) or is_system(frame), frames))
    own = [frame for frame in frames if _is_own(frame) or (frame is top and is_library(frame))]
    own = own or [frame for frame in frames if is_java(frame)] or frames
    caller = f", called by {own[0].name}" if own[0] is not top else ""
    # The last system frame is the one that was called by name, such as free.
    system = [frame for frame in takewhile(lambda frame: frame is not top, stack) if is_system(frame)][-1:]
    where = "in " + ", called by ".join(map(_described, [*system, top]))

    if is_library(top):
        return Location.JNI_LIBRARY, where, own
    if in_jvm and JNI_FUNCTION.match(in_jvm[-1].symbol or "") and any(map(is_library, frames[len(in_jvm) :][:1])):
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
        if crash.unsafe_call or crash.unsafe_sites:
            return Location.UNSAFE, f"{evidence}, whose bytecode calls {crash.unsafe_call or 'Unsafe'}", own
        return Location.JIT_CODE, evidence, own
    return None, where, own


def _is_own(frame: Frame) -> bool:
    return is_application_java(frame) or (is_library(frame) and not is_machinery(frame) and not is_jdk_library(frame))


def _described(frame: Frame) -> str:
    return f"{stable_name(frame)} of {frame.module}" if frame.symbol and frame.module else frame.name


def _calls(frames: Sequence[Frame]) -> str:
    names = [name for name, _ in groupby(map(stable_name, frames))]
    # Offsets alone say too little, so a name follows them.
    named = [name for name in names if not name.startswith("+")]
    top = names[:_SIGNATURE_FRAMES]
    if named and named[0] not in top:
        top.append(named[0])
    return " < ".join(top)


def _place(signal: str, frames: Sequence[Frame]) -> FaultOffsets | None:
    offsets = tuple(frame.module_offset or 0 for frame in takewhile(is_library, frames[:_SIGNATURE_FRAMES]))
    caller = next((stable_name(frame) for frame in frames if is_java(frame)), "")
    return FaultOffsets(signal, caller, offsets) if offsets else None
