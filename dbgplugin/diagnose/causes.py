"""The rules for a crash's cause, in the order in which they are tried."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from dbgplugin.diagnose import aborts, faults, jvm_deaths
from dbgplugin.diagnose.blame import blame
from dbgplugin.diagnose.case import Case
from dbgplugin.diagnose.frames import is_library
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


def explained(report: Report, crash: Crash) -> Crash:
    case = Case(report, crash)
    cause = next(filter(None, (rule(case) for rule in RULES)), None) or _unknown(crash)
    cause, index = jvm_deaths.with_circumstances(case, cause), blame(case, cause)
    frame = case.thread.frames[index] if case.thread and index is not None else None
    if frame and case.signal == "SIGABRT" and frame.symbol is None and is_library(frame):
        doubt = f"{frame.module} has no symbols, so the blamed frame may still be in a runtime that is linked into it"
        cause = replace(cause, notes=(*cause.notes, doubt))
    return replace(crash, cause=cause, blame=index)


def _unknown(crash: Crash) -> Cause:
    text = f"Nothing at hand shows why the process got {crash.signal or 'a fatal error'}"
    return Cause("unknown", text, (), "Read the stack below, the process's output and any hs_err log")
