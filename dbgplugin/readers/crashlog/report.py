"""The report of a crash log."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from dbgplugin.model.frames import Kind
from dbgplugin.model.kinds import Source
from dbgplugin.model.options import FileSearch
from dbgplugin.model.owners import is_libc
from dbgplugin.model.records import replace
from dbgplugin.model.report import Crash, Evidence, Frame, Report, Thread
from dbgplugin.model.stops import StopReason
from dbgplugin.readers.console import emulator_in, last_message, with_message
from dbgplugin.readers.crashlog.environment import with_environment
from dbgplugin.readers.crashlog.fault import crash_of
from dbgplugin.readers.crashlog.log import CrashLog, LoggedThread
from dbgplugin.readers.crashlog.machine import Machine
from dbgplugin.readers.crashlog.mistakes import with_mistakes
from dbgplugin.readers.crashlog.notes import notes
from dbgplugin.readers.crashlog.options import jvm_of
from dbgplugin.readers.crashlog.registers import with_registers
from dbgplugin.readers.crashlog.stack import LoggedStack, crashed_stack, java_stack
from dbgplugin.readers.crashlog.text import OUT_OF_MEMORY

_TASK = re.compile(r"\s(\S+)::(\S+)(?: @ -?\d+)? \((?:\d+ bytes|native)\)")
_FAILED_STEP = re.compile(
    r"\[(error|timeout) occurred during error reporting (?:\(|in step \")([^\n\"]{1,100}?)(?:\), id|\")"
)
_ALSO_CRASHED = re.compile(r"\[thread (-?\d{1,20}) also had an error\]")
_FAILED_STEPS_SHOWN = 5
_DLLS_LISTED = 128
_NEAR, _LAST_LINES = 4000, 4


def log_report(log: CrashLog, search: FileSearch) -> Report:
    """Reads the facts in a log."""
    machine = Machine(log)
    stack, warnings = crashed_stack(machine, search)
    crashed = replace(_thread(log.thread, stack), compiling=_compiling(log))
    others = [
        _thread(
            thread, java_stack(machine) if log.processed_thread and thread.tid == log.processed_thread.tid else None
        )
        for thread in log.other_threads
    ]
    if any(frame.kind == Kind.COMPILED and frame.bci is None for frame in stack.frames):
        warnings.append("the log leaves out the Java methods that were inlined in a compiled frame with no line")
    is_unplaced = any(frame.kind == Kind.NATIVE and frame.module is None for frame in stack.frames)
    if log.os == "windows" and len(machine.libraries) == _DLLS_LISTED and (is_unplaced or stack.gaps):
        warnings.append(f"the JVM knows only the first {_DLLS_LISTED} DLLs, and names no frame in any other")
    jvm = jvm_of(log)
    crash = with_environment(with_registers(crash_of(machine, stack.frames, search), machine), machine, jvm)
    crash = _with_output(crash, log, stack.frames)
    assert crash.evidence
    is_memory = log.error == OUT_OF_MEMORY or "OutOfMemory" in (log.message or "")
    return Report(
        threads=(crashed, *others) if crashed.tid or crashed.name or crashed.frames else tuple(others),
        jvm=None if jvm.version == "unknown" else jvm,
        crash=with_mistakes(crash, machine, stack.frames),
        warnings=(*_losses(log), *warnings),
        source=Source.CRASH_LOG,
        pid=log.pid,
        other_crashes=tuple(Crash(int(tid), None) for tid in dict.fromkeys(_ALSO_CRASHED.findall(log.text)[:1000])),
        notes=tuple(notes(machine, crash.evidence, is_memory)),
    )


def _with_output(crash: Crash, log: CrashLog, frames: Sequence[Frame]) -> Crash:
    """Adds what was printed around the log. An abort's message counts only if the C library then took the signal."""
    evidence, after = crash.evidence or Evidence(), log.text[:_NEAR] if log.is_excerpt else log.text[-_NEAR:]
    if crash.signal == "SIGABRT" or (crash.signal and any(map(is_libc, frames[:1]))):
        lines = [line for line in log.before.split("\n") if line.strip("# ") and "A fatal error" not in line]
        evidence = with_message(evidence, last_message("\n".join(lines[-_LAST_LINES:])))
    return replace(crash, evidence=replace(evidence, emulator=evidence.emulator or emulator_in(log.before + after)))


def _thread(logged: LoggedThread, stack: LoggedStack | None) -> Thread:
    stop, detail = StopReason.NOT_IN_LOG, None
    if stack is None:
        detail = "a crash log has only the crashed thread's stack"
    elif not stack.frames:
        detail = "the log lists no frames"
    elif stack.gaps:
        detail = "the log leaves out frames where it is marked"
    elif any(frame.guess for frame in stack.frames):
        stop, detail = StopReason.UNVERIFIED_GUESS, "frames may be missing above one that is marked as a guess"
    elif stack.is_cut:
        detail = "the log does not have the callers of the last frame"
    return Thread(
        logged.tid,
        logged.name,
        complete=detail is None,
        frames=stack.frames if stack else (),
        stop=stop if detail else None,
        stop_detail=detail,
        gaps=stack.gaps if stack else (),
        daemon=logged.daemon,
        vm_state=logged.vm_state,
        address=logged.address,
    )


def _compiling(log: CrashLog) -> str | None:
    found = _TASK.search(log.section("Current CompileTask")[:2000])
    return f"{found[1]}.{found[2]}" if found else None


def _losses(log: CrashLog) -> Iterator[str]:
    if log.is_excerpt:
        yield "this is only the top of a crash log, as the console gets it; the hs_err file itself has the stack"
    elif not log.heading and log.error != OUT_OF_MEMORY:
        lacks = "the JVM's version" if log.error else "the signal and its address"
        yield f"this is only a part of a crash log, without its top; the whole hs_err file has {lacks}"
    elif "\n------ Timeout during error reporting" in log.text:
        yield "the log is cut short, because the JVM ran out of time to write it (-XX:ErrorLogTimeout)"
    elif "[Too many errors, abort]" in log.text:
        yield "the log is cut short, because the JVM crashed again and again while writing it"
    elif not log.is_whole:
        yield "the log is cut short: the JVM died while writing it, or only its top was passed on"
    for kind, step in list(dict.fromkeys(_FAILED_STEP.findall(log.text)))[:_FAILED_STEPS_SHOWN]:
        yield f"part of the log is missing: the JVM {'crashed again' if kind == 'error' else 'timed out'} {step}"
