"""Fits a cause's next step to the code that is blamed, and to the reasons."""

from __future__ import annotations

from dbgplugin.diagnose.crashes.blame import STARTING_THREAD, Culprit, Route, component_of
from dbgplugin.diagnose.crashes.case import Case
from dbgplugin.diagnose.crashes.faults import may_be_truncated_file
from dbgplugin.diagnose.crashes.jni_misuse import CHECK_JNI_CALL
from dbgplugin.model.kinds import CauseKind, ComponentKind
from dbgplugin.model.owners import Owner, is_java, is_jdk_library, is_library, owner_of
from dbgplugin.model.report import Cause, Component, Reason

_BAD_ACCESSES = (CauseKind.NULL_POINTER, CauseKind.BAD_ADDRESS, CauseKind.BAD_ACCESS)
_FIRST_THREAD = ("main", STARTING_THREAD)
_CHECK_CALLERS = "Check what the native code on this stack passes to JNI; -Xcheck:jni names most misuses"
_CHECK_UNSEEN_CALLER = "Check what native code passes to this JNI function; -Xcheck:jni names most misuses"
_REPORT_IT = "Try the newest update of this JDK, rule out native code and Unsafe, then report it with the hs_err log"
_IN_THE_JVM = (Route.JVM, Route.INTERPRETER, Route.COMPILED)
# The JVM and its code also fault on what others have damaged.
_RULE_OUT = "Rule out native code, Unsafe and agents, as with -Xcheck:jni; then report it with the hs_err log"
# For one that is not on the blamed line itself.
_STEPS_FOR_BAD_ACCESS = {
    Route.UNSAFE: "Check the address that is passed to Unsafe: its memory may be freed, unmapped or too small",
    Route.JNI_CALL: CHECK_JNI_CALL,
    Route.NATIVE_CALL: "Check the arguments of this call of native code, and that their memory is still there",
    Route.PROFILER_CALL: "Update or remove the profiler that calls AsyncGetCallTrace",
}
_STEPS_FOR_COMPONENTS = {
    ComponentKind.DRIVER: "{} is a graphics driver: check the calls made to it, then update it or render in software",
    ComponentKind.AGENT: "{} is an agent: run without it, or update it",
}


def next_step(
    case: Case, cause: Cause, culprit: Culprit | None, component: Component | None, reasons: tuple[Reason, ...]
) -> str | None:
    """Chooses the most particular advice that the evidence bears out."""
    if step := next(filter(None, (reason.next_step for reason in reasons)), None):
        return step
    if component and owner_of(component.name) is Owner.INJECTED:
        return f"{component.name} was put into the process by another program, such as an overlay: run without that"
    if component and case.evidence.exiting and component.kind in (ComponentKind.LIBRARY, ComponentKind.DRIVER):
        return f"{component.name} failed as the process exited: close what uses it before System.exit, or update it"
    has_own_step = case.evidence.jvm_use or may_be_truncated_file(case)
    if cause.kind in (*_BAD_ACCESSES, CauseKind.BAD_CALL) and not has_own_step:
        if component and component.kind in _STEPS_FOR_COMPONENTS:
            return _STEPS_FOR_COMPONENTS[component.kind].format(component.name)
        if culprit and cause.kind in _BAD_ACCESSES:
            if culprit.route in _IN_THE_JVM:
                return _step_for_foreign_caller(case) or _RULE_OUT
            return _STEPS_FOR_BAD_ACCESS.get(culprit.route, cause.next_step)
        if not culprit and case.evidence.jni_call:
            return _CHECK_UNSEEN_CALLER
    if cause.kind is CauseKind.JVM_ERROR and cause.next_step is None:
        return _step_for_foreign_caller(case) or (_RULE_OUT if reasons else _REPORT_IT)
    return cause.next_step


def _step_for_foreign_caller(case: Case) -> str | None:
    """Points at native code on the stack that is not the JDK's, unless all that it did was to start the JVM."""
    calls = case.calls
    if case.thread and case.thread.name in _FIRST_THREAD:
        calls = calls[: max((at for at, frame in enumerate(calls) if is_java(frame)), default=0)]
    foreign = next((frame for frame in calls if is_library(frame) and not is_jdk_library(frame)), None)
    if foreign is None:
        return None
    whose = component_of(case, foreign)
    return _STEPS_FOR_COMPONENTS.get(whose.kind, _CHECK_CALLERS).format(foreign.module) if whose else _CHECK_CALLERS
