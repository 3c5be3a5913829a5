"""The rules for a crash's cause, in the order in which they are tried."""

from __future__ import annotations

from collections.abc import Callable

from dbgplugin.diagnose.crashes import aborts, faults, jvm_deaths, native_calls
from dbgplugin.diagnose.crashes.blame import Culprit, Route, blame, component, find_culprit
from dbgplugin.diagnose.crashes.callers import find_caller
from dbgplugin.diagnose.crashes.case import Case
from dbgplugin.diagnose.crashes.reasons import reasons
from dbgplugin.model.kinds import CauseKind
from dbgplugin.model.owners import is_library
from dbgplugin.model.records import replace
from dbgplugin.model.report import Cause, Crash, Report

# A rule may take it that those before it found nothing.
RULES: tuple[Callable[[Case], Cause | None], ...] = (
    aborts.killed,
    jvm_deaths.missed_safepoint,
    jvm_deaths.unhandled_check,
    faults.stack_overflow,
    jvm_deaths.out_of_memory,
    jvm_deaths.jni_fatal_error,
    aborts.stack_smashing,
    aborts.heap_corruption,
    aborts.assertion,
    aborts.pure_virtual_call,
    aborts.panic,
    aborts.uncaught_exception,
    jvm_deaths.internal_error,
    aborts.abort,
    faults.truncated_file,
    jvm_deaths.compiler_crash,
    faults.bad_call,
    faults.null_pointer,
    faults.bad_address,
    faults.arithmetic,
    faults.illegal_instruction,
)
# For one that is not on the blamed line itself.
_STEPS_FOR_BAD_ACCESS = {
    Route.UNSAFE: "Check the address that is passed to Unsafe: its memory may be freed, unmapped or too small",
    Route.JNI_CALL: "Check what the blamed line passes to JNI; -Xcheck:jni names most misuses",
    **dict.fromkeys((Route.JVM, Route.INTERPRETER, Route.COMPILED), jvm_deaths.REPORT_IT),
}


def explained(report: Report, crash: Crash) -> Crash:
    case = Case(report, crash)
    cause = next(filter(None, (rule(case) for rule in RULES)), None) or _unknown(crash)
    cause, index = jvm_deaths.with_circumstances(case, cause), blame(case, cause.kind)
    if index is not None and index >= case.first and (culprit := find_culprit(case, cause.kind)):
        cause = _with_blame(case, cause, culprit)
    cause = replace(cause, notes=(*native_calls.notes(case), *cause.notes))
    is_chance = cause.kind is CauseKind.KILLED or aborts.is_bystander(case) or jvm_deaths.is_unhandled_check(case)
    caller = None if is_chance else find_caller(case, 0 if index is None else index - case.first)
    return replace(
        crash,
        cause=cause,
        blame=index,
        reasons=reasons(case, cause.kind),
        component=component(case, cause.kind, index),
        caller=None if caller is None else case.first + caller,
    )


def _with_blame(case: Case, cause: Cause, culprit: Culprit) -> Cause:
    """Fits a cause's notes and next step to the code that is blamed."""
    blamed = case.frames[culprit.blamed]
    if case.signal == "SIGABRT" and blamed.symbol is None and is_library(blamed):
        doubt = f"{blamed.module} has no symbols, so the blamed frame may still be in a runtime that is linked into it"
        return replace(cause, notes=(*cause.notes, doubt))
    if cause.kind in (CauseKind.NULL_POINTER, CauseKind.BAD_ADDRESS):
        return replace(cause, next_step=_STEPS_FOR_BAD_ACCESS.get(culprit.route, cause.next_step))
    return cause


def _unknown(crash: Crash) -> Cause:
    text = f"Nothing at hand shows why the process got {crash.signal or 'a fatal error'}"
    return Cause(CauseKind.UNKNOWN, text, (), "Read the stack below, the process's output and any hs_err log")
