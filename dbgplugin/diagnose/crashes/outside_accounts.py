"""Rules for a death that is known only from another program's account: the kernel's, a debugger's or Apple's."""

from __future__ import annotations

from dbgplugin.diagnose.crashes.aborts import FIND_SENDER
from dbgplugin.diagnose.crashes.case import Case
from dbgplugin.model.kinds import CauseKind, MemoryScope, ReasonKind, Source
from dbgplugin.model.names import amount
from dbgplugin.model.owners import is_libc
from dbgplugin.model.report import Cause, Reason
from dbgplugin.model.target import SI_KERNEL

_SCOPES = {
    MemoryScope.CONTAINER: "because its container reached its memory limit",
    MemoryScope.MACHINE: "because the machine ran out of memory",
    MemoryScope.NODES: "because the memory nodes that it may use were full",
    None: "for lack of memory",
}
_LISTED = (Source.BACKTRACE, Source.APPLE_REPORT)
_WAITS = r"\w*(futex|wait|poll|select|sleep|mach_msg|kevent|accept|syscall_cancel)\w*"
_GET_THE_LOG = "Give explain the hs_err log too: it has the signal, the address and the Java frames"


def oom_killed(case: Case) -> Cause | None:
    kill = case.evidence.oom_kill
    if kill is None:
        return None
    held = f"; it held {amount(kill.resident)}" if kill.resident else ""
    return Cause(
        CauseKind.OOM_KILLED,
        f"The kernel killed the process {_SCOPES.get(kill.scope, _SCOPES[None])}{held}",
        ("This is no OutOfMemoryError: the JVM had no warning, and could write no log, core or heap dump",),
        "Lower -Xmx or add memory; -XX:NativeMemoryTracking=summary shows what lies outside the heap",
    )


def memory_limit(case: Case, kind: CauseKind) -> Reason | None:
    """Says which limit the kernel killed for, and whether the JVM was what filled it."""
    kill, has = case.evidence.oom_kill, case.resources
    if kill is None or kill.scope not in (MemoryScope.CONTAINER, MemoryScope.MACHINE):
        return None
    if kill.scope is MemoryScope.CONTAINER:
        subject, whole, step = "container", has.container_limit, "Raise the container's memory limit"
        text = f"The container may use {amount(whole)}" if whole else "A container's or cgroup's memory limit was hit"
    else:
        subject, whole, step = "memory", has.memory, "Add memory or swap"
        text = f"The machine has {amount(whole)} of memory, and all was in use" if whole else "No memory was left"
    if whole and kill.resident is not None and 2 * kill.resident < whole:
        text += "; the JVM held less than half of it"
        step = f"Find what else held the memory, in the kernel's list of tasks; or {step[0].lower()}{step[1:]}"
    else:
        step += ", or lower -Xmx to leave room for what lies outside the heap"
    return Reason(ReasonKind.LIMIT, text, True, step, subject)


def unnamed_fault(case: Case) -> Cause | None:
    """Knows a signal that the JVM found fatal. Its own abort has since replaced the signal's name."""
    if case.crash.signal is not None or not case.evidence.jvm_handled:
        return None
    if case.crash.frame is None:
        return Cause(
            CauseKind.UNKNOWN, "The JVM aborted after a fatal error that the stack does not show", (), _GET_THE_LOG
        )
    if case.passed_through(rf"{_WAITS}|raise|\w*kill\w*"):
        return Cause(CauseKind.UNKNOWN, "The JVM aborted at a signal that was probably sent to it", (), _GET_THE_LOG)
    text = "An instruction faulted, probably on a bad pointer, and the JVM aborted; the input lacks the signal"
    return Cause(CauseKind.BAD_ACCESS, text, (), _GET_THE_LOG)


def cut_within_abort(case: Case) -> Cause | None:
    """Knows a stack that breaks off among the frames with which the JVM ends, whatever went wrong."""
    end = case.first + len(case.machinery)
    if case.report.source not in _LISTED or case.thread is None or not case.passed_through("os::abort"):
        return None
    is_cut = len(case.thread.frames) <= end + 1 or any(gap <= end + 1 for gap in case.gaps)
    if not is_cut or case.passed_through(r"report_\w+|\w*FatalError|vm_\w+"):
        return None
    return Cause(
        CauseKind.UNKNOWN, "The JVM aborted after a fatal error, whose own frames are missing", (), _GET_THE_LOG
    )


def interrupted_wait(case: Case) -> Cause | None:
    """Knows a signal that no instruction causes, in a thread that was only waiting."""
    if (
        case.report.source not in _LISTED
        or case.signal not in ("SIGABRT", "SIGQUIT")
        or not case.passed_through(_WAITS)
    ):
        return None
    if case.passed_through("abort|raise"):
        return None
    return Cause(
        CauseKind.KILLED,
        f"The process was killed by a {case.signal} that was sent to it; the input does not say by whom",
        ("The thread that took the signal was only waiting",),
        FIND_SENDER,
    )


def ended_by_loader(case: Case) -> Cause | None:
    if case.report.source is not Source.CONSOLE or case.evidence.bad_library is None:
        return None
    text = "The dynamic loader ended the process at a call that it could not bind"
    return Cause(CauseKind.BAD_CALL, text, ("That is an exit, so there is no crash log or core",))


def frames_alone(case: Case) -> Cause | None:
    if case.crash.signal or case.evidence.origin or case.report.source not in (Source.CRASH_LOG, *_LISTED):
        return None
    step = f"Start at the blamed frame; the whole hs_err log, or a {case.core}, has the signal and its address"
    return Cause(CauseKind.UNKNOWN, "The input shows where the process failed, but not how", (), step)


def refused_in_libc(case: Case) -> Cause | None:
    """Explains a protection fault that the kernel logged in libc.

    The kernel has the same words for a wild pointer and for the instruction on which abort() ends.
    """
    is_refused = case.report.source is Source.KERNEL_LOG and case.crash.code == SI_KERNEL
    if not is_refused or not any(map(is_libc, case.frames[:1])):
        return None
    return Cause(
        CauseKind.UNKNOWN,
        "The C library used a wild pointer, or else abort() was called in a container's first process",
        (),
        "Look for an hs_err log, and read the process's last output: after an abort, they have the cause",
    )
