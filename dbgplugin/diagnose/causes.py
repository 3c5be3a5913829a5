"""The rules for a crash's cause, in the order in which they are tried."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from dbgplugin.diagnose import aborts, faults, jvm_deaths
from dbgplugin.diagnose.blame import blame
from dbgplugin.diagnose.case import Case
from dbgplugin.model.owners import is_java, is_jvm, is_library, is_system
from dbgplugin.model.report import Cause, Crash, Frame, Report
from dbgplugin.model.unsafe import is_unsafe_access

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


def explained(report: Report, crash: Crash) -> Crash:
    case = Case(report, crash)
    cause = next(filter(None, (rule(case) for rule in RULES)), None) or _unknown(crash)
    cause, index = jvm_deaths.with_circumstances(case, cause), blame(case, cause)
    if index is not None and index >= case.first:
        cause = _with_blame(case, cause, case.frames[: index - case.first + 1])
    return replace(crash, cause=cause, blame=index)


def _with_blame(case: Case, cause: Cause, frames: Sequence[Frame]) -> Cause:
    """The frames end with the blamed one."""
    blamed = frames[-1]
    if case.signal == "SIGABRT" and blamed.symbol is None and is_library(blamed):
        doubt = f"{blamed.module} has no symbols, so the blamed frame may still be in a runtime that is linked into it"
        return replace(cause, notes=(*cause.notes, doubt))
    if cause.kind in ("null-pointer", "bad-address"):
        return replace(cause, next_step=_step_outside_c(case.crash, frames) or cause.next_step)
    return cause


def _step_outside_c(crash: Crash, frames: Sequence[Frame]) -> str | None:
    """For a bad access that is not on the blamed line itself."""
    blamed = frames[-1]
    if crash.unsafe_sites or crash.unsafe_call or any(is_unsafe_access(one.class_name, one.method) for one in frames):
        return "Check the address that is passed to Unsafe: its memory may have been freed or unmapped, or be too small"
    if is_library(blamed):
        is_jni = any(map(is_jvm, frames))
        return "Check what the blamed line passes to JNI; -Xcheck:jni names most misuses" if is_jni else None
    return None if is_system(frames[0]) and is_java(blamed) else jvm_deaths.REPORT_IT


def _unknown(crash: Crash) -> Cause:
    text = f"Nothing at hand shows why the process got {crash.signal or 'a fatal error'}"
    return Cause("unknown", text, (), "Read the stack below, the process's output and any hs_err log")
