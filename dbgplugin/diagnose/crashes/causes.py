"""The rules for a crash's cause, in the order in which they are tried."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from dbgplugin.diagnose.crashes import aborts, faults, jvm_deaths, native_calls, outside_accounts, windows
from dbgplugin.diagnose.crashes.blame import Culprit, blame, component, find_culprit, may_only_report
from dbgplugin.diagnose.crashes.callers import find_caller
from dbgplugin.diagnose.crashes.case import Case
from dbgplugin.diagnose.crashes.environment import emulated
from dbgplugin.diagnose.crashes.next_steps import next_step
from dbgplugin.diagnose.crashes.reasons import reasons
from dbgplugin.model.kinds import CauseKind, ReasonKind
from dbgplugin.model.owners import is_library
from dbgplugin.model.records import replace
from dbgplugin.model.report import Cause, Crash, Reason, Report

# A rule may take it that those before it found nothing.
RULES: tuple[Callable[[Case], Cause | None], ...] = (
    outside_accounts.oom_killed,
    aborts.killed,
    outside_accounts.interrupted_wait,
    outside_accounts.cut_within_abort,
    outside_accounts.refused_in_libc,
    jvm_deaths.missed_safepoint,
    jvm_deaths.unhandled_check,
    jvm_deaths.lost_check,
    windows.in_page_error,
    windows.unhandled_breakpoint,
    faults.stack_overflow,
    outside_accounts.unnamed_fault,
    jvm_deaths.no_thread,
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
    windows.fail_fast,
    faults.truncated_file,
    jvm_deaths.compiler_crash,
    faults.bad_call,
    faults.null_pointer,
    faults.bad_address,
    faults.bad_access,
    faults.arithmetic,
    faults.illegal_instruction,
    windows.unhandled_exception,
    outside_accounts.ended_by_loader,
    outside_accounts.frames_alone,
)


def explained(report: Report, crash: Crash) -> Crash:
    case = Case(report, crash)
    cause = next(filter(None, (rule(case) for rule in RULES)), None) or _unknown(crash)
    cause, index = jvm_deaths.with_circumstances(case, cause), blame(case, cause.kind)
    culprit = find_culprit(case, cause.kind) if index is not None and index >= case.first else None
    why, whose = reasons(case, cause.kind), component(case, cause.kind, index)
    notes = (*native_calls.notes(case), *cause.notes, *windows.notes(case), *_doubts(case, culprit, why))
    is_chance = cause.kind is CauseKind.KILLED or aborts.is_bystander(case) or case.evidence.jvm_use
    caller = None if is_chance else find_caller(case, 0 if index is None else index - case.first)
    return replace(
        crash,
        cause=replace(cause, notes=notes, next_step=next_step(case, cause, culprit, whose, why)),
        blame=index,
        reasons=why,
        component=whose,
        caller=None if caller is None else case.first + caller,
    )


def _doubts(case: Case, culprit: Culprit | None, why: tuple[Reason, ...]) -> Iterator[str]:
    blamed = culprit and case.frames[culprit.blamed]
    if blamed and case.signal == "SIGABRT" and blamed.symbol is None and is_library(blamed):
        yield f"{blamed.module} has no symbols, so the blamed frame may still be in a runtime that is linked into it"
    if blamed and may_only_report(case, blamed):
        yield f"{blamed.module} has no symbols, so the blamed frame may be only the one that writes the log"
    if case.evidence.emulator and not any(reason.kind is ReasonKind.EMULATION for reason in why):
        yield emulated(case)


def _unknown(crash: Crash) -> Cause:
    text = f"Nothing at hand shows why the process got {crash.signal or 'a fatal error'}"
    return Cause(CauseKind.UNKNOWN, text, (), "Read the stack below, the process's output and any hs_err log")
