"""What identifies a crash, and where its fault lies."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import groupby, takewhile
from typing import Final

from dbgplugin.diagnose.crashes import aborts, jvm_deaths
from dbgplugin.diagnose.crashes.blame import Culprit, Route, find_culprit
from dbgplugin.diagnose.crashes.case import Case
from dbgplugin.diagnose.crashes.jvm_deaths import Shortage
from dbgplugin.model.frames import Kind
from dbgplugin.model.kinds import CauseKind, Origin, ReasonKind
from dbgplugin.model.names import base_name, stable_name
from dbgplugin.model.owners import (
    is_application,
    is_application_java,
    is_binding,
    is_java,
    is_jvm,
    is_library,
    is_system,
)
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.report import Finding, Frame, Place, Report
from dbgplugin.triaging.hangs import hang_in

_SIGNATURE_FRAMES = 3
_FRAMES_CONSIDERED = 1000
_LONGEST_DETAIL = 60
# The signal says as much as these do, and whether a stale pointer is null or wild is a matter of chance.
_BY_SIGNAL = (
    CauseKind.NULL_POINTER,
    CauseKind.BAD_ADDRESS,
    CauseKind.BAD_ACCESS,
    CauseKind.ARITHMETIC,
    CauseKind.ILLEGAL_INSTRUCTION,
    CauseKind.ABORT,
    CauseKind.JVM_ERROR,
    CauseKind.UNKNOWN,
)
# Where these strike is a matter of chance.
_WHEREVER = (
    ReasonKind.HEAP_DAMAGED,
    ReasonKind.LIBRARY_CHANGED,
    ReasonKind.UNBOUND_SYMBOL,
    ReasonKind.EMULATION,
    ReasonKind.LIMIT,
)
_TEMPORARY = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d{6,}")  # in an unpacked library's name
_VALUES = re.compile(r"""\S*[\d/]\S*|"[^"]*"|'[^']*'""")
_SHORTAGES = {Shortage.NATIVE: "out of native memory", Shortage.METASPACE: "OutOfMemoryError: Metaspace"}


class Location:
    UNSAFE: Final = "unsafe"
    JNI_LIBRARY: Final = "jni-library"
    JVM: Final = "jvm"
    JIT_CODE: Final = "jit-code"

    # Within one group, the earlier is the better informed: compiled code may hide its use of Unsafe.
    BEST_FIRST: Final = (UNSAFE, JNI_LIBRARY, JVM, JIT_CODE, None)
    TITLES: Final = {UNSAFE: "Unsafe", JNI_LIBRARY: "JNI library", JVM: "JVM", JIT_CODE: "JIT code", None: "-"}


_LOCATIONS = {
    **dict.fromkeys((Route.LIBRARY, Route.JNI_CALL, Route.NATIVE_CALL, Route.PROFILER_CALL), Location.JNI_LIBRARY),
    **dict.fromkeys((Route.JVM, Route.INTERPRETER), Location.JVM),
    Route.UNSAFE: Location.UNSAFE,
    Route.COMPILED: Location.JIT_CODE,
}


class FaultOffsets(NamedTuple):
    """What identifies a fault in a library, in the same way with and without its symbols."""

    signal: str
    java_caller: str
    offsets: tuple[int, ...]


class Classification(NamedTuple):
    """What triage knows of one report."""

    signature: str
    location: str | None
    evidence: str
    stack: tuple[Frame, ...] = ()
    fault: FaultOffsets | None = None
    has_gap: bool = False  # among the frames that make the signature, as in a crash log without its library
    general: str | None = None  # the signature of a report that lacks the crash's own message
    finding: Finding | None = None
    unnamed: int = 0  # how many frames of the signature go by their offsets
    place: Place | None = None


def classify(report: Report) -> Classification:
    """Works out the signature of a report that has its cause and blame."""
    if hang := hang_in(report):
        return Classification(hang.signature, None, hang.evidence, hang.stack, finding=hang.finding, place=hang.place)
    if report.crash is None:
        return Classification("no crash", None, "the process was running, and no thread waited in the middle of work")
    crash, case = report.crash, Case(report, report.crash)
    found, reason = _by_stack(case), next(iter(crash.reasons), None)
    if reason is None:
        return found
    if reason.kind in _WHEREVER:
        subject = _TEMPORARY.sub("*", reason.subject or "")
        signature = f"{reason.kind}: {subject}" if subject else str(reason.kind)
        return Classification(signature, found.location, reason.text, found.stack)
    # An input that holds too little for the reason still joins the group.
    return found._replace(signature=f"{reason.kind}: {found.signature}", general=found.general or found.signature)


def _by_stack(case: Case) -> Classification:
    crash = case.crash
    # The JVM aborts once it has logged an error of its own.
    signal = "SIGABRT" if case.trapped_in_abort else crash.signal or "SIGABRT"
    kind, stack = crash.cause.kind if crash.cause else CauseKind.UNKNOWN, tuple(case.calls)
    if by_cause := _by_cause_alone(case, kind, signal):
        return Classification(*by_cause, stack)
    if not stack:
        return Classification(f"{signal} with no stack", None, "the crashed thread has no frames in the report")
    culprit = find_culprit(case, kind) or Culprit(0, 0, Route.UNKNOWN)
    where, culprits = _evidence(case, culprit, stack)
    at = "" if crash.address is None else f" at {crash.address:#x}"
    title, detail = signal if kind in _BY_SIGNAL else kind, _detail(case, kind)
    if kind == CauseKind.STACK_OVERFLOW and case.recursion:  # which function of a cycle runs out is a matter of chance
        names = case.recursion
        calls = f"recursion of {', '.join(names)}"
    else:  # a smashed frame's callers may be lost
        names = _calls(culprits[:1] if kind == CauseKind.STACK_SMASHING else culprits)
        calls = " < ".join(names)
    return Classification(
        f"{title} ({detail}) in {calls}" if detail else f"{title} in {calls}",
        _LOCATIONS.get(culprit.route),
        f"{signal}{at} {where}",
        stack=stack,
        fault=_fault_offsets(signal, culprits),
        has_gap=any(0 < gap - case.first < culprit.top + _SIGNATURE_FRAMES for gap in case.gaps),
        general=f"{title} in {calls}",
        unnamed=len({stable_name(frame) for frame in stack if _is_unnamed(frame)}.intersection(names)),
    )


def _by_cause_alone(case: Case, kind: CauseKind, signal: str) -> tuple[str, str | None, str] | None:
    """Gives the signature, location and evidence of a death whose stack is a matter of chance."""
    if kind == CauseKind.OOM_KILLED:
        return "killed for lack of memory", None, "the kernel's OOM killer chose the process"
    if kind == CauseKind.KILLED:
        return f"{signal} sent by kill", None, "the signal was sent, not caused by a fault"
    if kind == CauseKind.ABORT and aborts.is_bystander(case):
        return f"{signal} sent by the process itself", None, "the thread that took the signal did not send it"
    if kind == CauseKind.NO_THREAD:
        return "no thread", None, "the system refused the JVM a thread"
    if kind == CauseKind.OUT_OF_MEMORY:
        shortage = jvm_deaths.exhausted_memory(case) or Shortage.HEAP
        why = (
            "the system refused the JVM more"
            if shortage is Shortage.NATIVE
            else "the JVM was told to crash for lack of"
        )
        return _SHORTAGES.get(shortage, "OutOfMemoryError"), None, f"{why} memory"
    if jvm_deaths.is_unhandled_check(case):
        location = Location.JNI_LIBRARY if case.evidence.handler else None
        return f"{signal} that the JVM's handler did not get", location, "the JVM causes such faults in normal running"
    if jvm_deaths.missed_safepoint(case):
        method = next(filter(is_application_java, case.frames[:_FRAMES_CONSIDERED]), None)
        where = f" in {stable_name(method)}" if method else ""
        return f"missed safepoint{where}", None, f"the JVM sent {signal} to a thread that kept it waiting"
    if kind == CauseKind.JVM_ERROR and case.evidence.file:
        place = f"{base_name(case.evidence.file)}:{case.evidence.line}"
        return f"{kind} at {place}", Location.JVM, f"the JVM's own check failed at {place}"
    return None


def _detail(case: Case, kind: CauseKind) -> str | None:
    """What tells two such deaths in one function apart, without the values that change from run to run."""
    evidence, detail = case.evidence, None
    if kind == CauseKind.ASSERTION:
        detail = aborts.failed_condition(case)
    elif kind == CauseKind.UNCAUGHT_EXCEPTION:
        detail = evidence.exception
    elif kind == CauseKind.PANIC and evidence.file:
        detail = f"{base_name(evidence.file)}:{evidence.line}"
    elif kind in (CauseKind.PANIC, CauseKind.JNI_FATAL_ERROR):
        detail = _VALUES.sub("_", case.message(Origin.RUST, Origin.JNI) or "")
    return detail and detail[:_LONGEST_DETAIL]


def _evidence(case: Case, culprit: Culprit, stack: Sequence[Frame]) -> tuple[str, list[Frame]]:
    """Describes where the fault was, and picks the frames that tell this crash from others."""
    crash = case.crash
    frames, route, through = list(stack[culprit.top :]), culprit.route, culprit.through
    top = frames[0]
    own = [frame for frame in frames if is_application(frame) or (frame is top and is_library(frame))]
    own = [frame for frame in own if not is_binding(frame) and frame.module not in case.bindings] or own
    own = own or [frame for frame in frames if is_java(frame)] or frames
    caller = f", called by {own[0].name}" if own[0] is not top else ""
    # The last system frame is the one that was called by name, such as free.
    system = [frame for frame in stack[: culprit.top] if is_system(frame)][-1:]
    if through and route is Route.JNI_CALL:
        return f"in the JNI function {stable_name(through)}, called by {_described(own[0])}", [through, *own]
    if through:
        return f"in {through.name}, called by {own[0].name}", own
    if route is Route.NATIVE_CALL:
        return f"in {_described(system[0]) if system else 'native code'}, called by {stack[culprit.blamed].name}", own
    if route is Route.INTERPRETER:
        return f"in the interpreter, running {top.name}{caller}", own
    if route in (Route.COMPILED, Route.UNSAFE):
        code = "the generated stub" if top.kind == Kind.STUB else f"{top.jit or 'JIT'}-compiled"
        unsafe = f", whose bytecode calls {crash.unsafe_call or 'Unsafe'}" if route is Route.UNSAFE else ""
        return f"in {code} {top.name}{caller}{unsafe}", own
    if route is Route.JVM:
        own = list(filter(is_jvm, takewhile(lambda frame: is_jvm(frame) or is_system(frame), frames)))
    return "in " + ", called by ".join(map(_described, [*system, top])), own


def _described(frame: Frame) -> str:
    return f"{stable_name(frame)} of {frame.module}" if frame.symbol and frame.module else frame.name


def _is_unnamed(frame: Frame) -> bool:
    return frame.kind == Kind.NATIVE and frame.symbol is None and frame.module_offset is not None


def _calls(frames: Sequence[Frame]) -> list[str]:
    names = [name for name, _ in groupby(map(stable_name, frames))][:_SIGNATURE_FRAMES]
    # Offsets alone say too little, so a name follows them.
    named = next((stable_name(frame) for frame in frames if not _is_unnamed(frame)), None)
    return [*names, named] if named and named not in names else names


def _fault_offsets(signal: str, frames: Sequence[Frame]) -> FaultOffsets | None:
    offsets = tuple(frame.module_offset or 0 for frame in takewhile(is_library, frames[:_SIGNATURE_FRAMES]))
    caller = next((stable_name(frame) for frame in frames if is_java(frame)), "")
    return FaultOffsets(signal, caller, offsets) if offsets else None
