"""Rules for the JVM's own deaths, and for faults that are its business. Each gives a cause, or nothing."""

from __future__ import annotations

import re
from enum import Enum, auto
from itertools import takewhile

from dbgplugin.diagnose.crashes.case import Case, at_place, saying
from dbgplugin.model.kinds import CauseKind, Origin, SignalUse, Source
from dbgplugin.model.memory import PAGE_SIZE
from dbgplugin.model.names import amount, base_name, stable_name
from dbgplugin.model.owners import is_jvm, is_library, is_system
from dbgplugin.model.patterns import lazy_pattern
from dbgplugin.model.records import replace
from dbgplugin.model.report import Cause

_JAVA_MEMORY = lazy_pattern(r"OutOfMemory encountered: (.*)")
_JNI_FATAL = r"(checked_)?jni_FatalError|ReportJNIFatalError|NativeReportJNIFatalError"
_JNI_CHECK = lazy_pattern("ReportJNIFatalError|checked_jni_")
_NO_THREAD = lazy_pattern(
    r"(Cannot|[Uu]nable to|Failed to) create [\w ]{0,30}thread|(pthread_create|_beginthreadex) failed"
)
_JVM_FRAMES = 20
# Internal errors that come of how it was installed or started.
_NOT_ITS_BUG = {
    "Invalid layout of": "Take the other java.lang classes, such as Android's, off the boot class path",
    "Unable to load JVMCI shared library": "Check that file of the JDK, and the libraries that it needs",
}
_READ_THE_LOG = "Give explain the hs_err log, or else read the process's output"


class Shortage(Enum):
    HEAP = auto()
    METASPACE = auto()
    NATIVE = auto()


_STEPS = {
    Shortage.HEAP: "Raise -Xmx, or find what holds the memory: give a whole {} to 'jstack-walk memory'",
    Shortage.METASPACE: "Raise -XX:MaxMetaspaceSize or -XX:CompressedClassSpaceSize, or look for leaked class loaders",
    Shortage.NATIVE: "Check the machine's and container's limits, lower -Xmx, or use -XX:NativeMemoryTracking=summary",
    None: "The hs_err log says which memory it was",
}
_MEMORY_ON_WINDOWS = "Check the size of the page file, and what else uses memory; or lower -Xmx"
_KINDS_OF_CHECKS: dict[SignalUse | None, CauseKind] = {
    SignalUse.NULL_CHECK: CauseKind.NULL_POINTER,
    SignalUse.ANY_CHECK: CauseKind.ILLEGAL_INSTRUCTION,
    SignalUse.DIVISION_CHECK: CauseKind.ARITHMETIC,
    SignalUse.STACK_CHECK: CauseKind.STACK_OVERFLOW,
}


def exhausted_memory(case: Case) -> Shortage | None:
    """Says which memory the JVM ran out of, where that is known."""
    if case.evidence.origin == Origin.JVM_MEMORY or case.passed_through(
        "report_vm_out_of_memory|vm_exit_out_of_memory"
    ):
        return Shortage.NATIVE
    found = _JAVA_MEMORY.search(case.message(Origin.JVM) or "")
    if found and re.search("Metaspace|class space", found[1]):
        return Shortage.METASPACE
    return Shortage.HEAP if found and re.search("heap|GC overhead|array size", found[1]) else None


def no_thread(case: Case) -> Cause | None:
    """Knows a thread that could not be created, which the JVM reports as a lack of memory whatever the error."""
    message = case.message(Origin.JVM_MEMORY, Origin.JVM)
    # Each thread's guard pages take a mapping of their own.
    if case.is_out_of_mappings and any("create_stack_guard_pages" in (frame.symbol or "") for frame in case.calls):
        return Cause(CauseKind.NO_THREAD, "The JVM could not set up a thread's stack")
    if not _NO_THREAD.search(message or ""):
        return None
    return Cause(
        CauseKind.NO_THREAD,
        saying("The JVM could not create a thread", message),
        ("The JVM calls this a lack of memory whatever the error was; its output has the error's name",),
        "Use fewer threads or a smaller -Xss, or enlarge the page file"
        if case.is_windows
        else "Check `ulimit -u`, the container's pids limit and seccomp profile, and vm.max_map_count",
    )


def lost_check(case: Case) -> Cause | None:
    if not case.is_lost_check:
        return None
    use = case.evidence.jvm_use
    what = "A read of the safepoint's polling page" if use is SignalUse.SAFEPOINT else "A check for a null reference"
    return Cause(
        CauseKind.BAD_ACCESS,
        f"{what} faulted as it should, but the signal came without its address",
        ("Nobody sent the signal, and neither the Java code nor the JIT is at fault",),
        "Look at the kernel or the emulator, which should have given the JVM the address",
    )


def out_of_memory(case: Case) -> Cause | None:
    which, message = exhausted_memory(case), case.message(Origin.JVM, Origin.JVM_MEMORY)
    if which == Shortage.NATIVE and case.is_out_of_mappings:
        return Cause(CauseKind.OUT_OF_MEMORY, f"The system refused the JVM another memory mapping{_place(case)}")
    if which == Shortage.NATIVE and case.report.source is Source.CONSOLE:
        step = "Ask for less, as with -Xmx; or check `ulimit -v`, overcommit, and whether this is a 32-bit JVM"
        return Cause(CauseKind.OUT_OF_MEMORY, saying("The JVM could not start", message), (), step)
    if which == Shortage.NATIVE:
        size = f" asking for {amount(case.evidence.size)}" if case.evidence.size else ""
        text = saying(f"The JVM ran out of native memory{size}{_place(case)}", message)
        step = _MEMORY_ON_WINDOWS if case.is_windows else _STEPS[which]
        return Cause(CauseKind.OUT_OF_MEMORY, text, ("The last request may not be what used the memory up",), step)
    found = _JAVA_MEMORY.search(message or "")
    if not found and not case.passed_through("report_java_out_of_memory"):
        return None
    return Cause(
        CauseKind.OUT_OF_MEMORY,
        saying("The JVM ran out of memory", found[1] if found else None),
        ("-XX:+CrashOnOutOfMemoryError made it a crash. The last allocation may not be what used the memory up",),
        _STEPS[which].format(case.core),
    )


def jni_fatal_error(case: Case) -> Cause | None:
    if case.evidence.origin != Origin.JNI and not (case.passed_through(_JNI_FATAL) and case.signal == "SIGABRT"):
        return None
    message = case.message(Origin.JNI)
    names = [frame.symbol or "" for frame in takewhile(lambda frame: not is_library(frame), case.frames[:_JVM_FRAMES])]
    is_check = any(map(_JNI_CHECK.search, names)) and not case.passed_through("jni_FatalError")
    return Cause(
        CauseKind.JNI_FATAL_ERROR,
        saying("-Xcheck:jni found a misuse of JNI" if is_check else "Native code called JNI's FatalError", message),
        () if message else ("Its text could not be read; standard output has it",),
        "Check the JNI call on the blamed line" if is_check else "Read the blamed code for why it gave up",
    )


def missed_safepoint(case: Case) -> Cause | None:
    """Knows the SIGILL that the JVM sends to a thread that keeps it waiting, so that the log shows that one."""
    jvm = case.report.jvm
    if case.signal != "SIGILL" or not case.was_sent or jvm is None:
        return None
    if "-XX:+AbortVMOnSafepointTimeout" in jvm.flags and not case.passed_through("raise|gsignal"):
        what, flag = "reach a safepoint", "-XX:+AbortVMOnSafepointTimeout"
    elif any(flag.startswith("-XX:HandshakeTimeout=") for flag in jvm.flags):
        what, flag = "answer a handshake", "-XX:HandshakeTimeout"
    else:
        return None
    return Cause(
        CauseKind.JVM_ERROR,
        f"The JVM sent SIGILL to this thread because it did not {what} in time ({flag})",
        ("No instruction was illegal: the blamed frame is where the thread was still running",),
        "Look for a long loop or copy with no safepoint poll, or a starved machine; or allow it more time",
    )


def internal_error(case: Case) -> Cause | None:
    if case.evidence.origin != Origin.JVM and case.crash.signal != "Internal Error" and not _aborted_in_jvm(case):
        return None
    message = case.message(Origin.JVM)
    if case.evidence.origin is None and case.signal == "SIGABRT" and _is_nameless(case):
        return Cause(
            CauseKind.ABORT, "The JVM called abort()", ("It has no symbols, so why cannot be read",), _READ_THE_LOG
        )
    text = saying(f"The JVM stopped at an internal error{_place(case)}{_compiling(case)}", message)
    notes = () if message or case.place else ("Its message could not be read; the hs_err log or the output has it",)
    step = next((step for words, step in _NOT_ITS_BUG.items() if words in (message or "")), None)
    return Cause(CauseKind.JVM_ERROR, text, notes, step or _compiler_step(case))


def _is_nameless(case: Case) -> bool:
    return any(is_jvm(frame) and frame.symbol is None for frame in case.frames[len(case.machinery) :][:1])


def _aborted_in_jvm(case: Case) -> bool:
    caller = next((frame for frame in case.frames if not is_system(frame)), None)
    is_own_abort = case.passed_through("abort") and case.evidence.origin is None
    return case.signal in ("SIGABRT", None) and is_own_abort and caller is not None and is_jvm(caller)


def compiler_crash(case: Case) -> Cause | None:
    code = next((frame for frame in case.frames if not is_system(frame)), None)
    if not case.compiling or case.was_sent or (code and not is_jvm(code)):
        return None
    where = f" in {stable_name(code)}" if code and code.symbol else ""
    text = f"The JIT compiler crashed with {case.crash.signal}{where}{_compiling(case)}"
    return Cause(CauseKind.JVM_ERROR, text, (), _compiler_step(case))


def _compiling(case: Case) -> str:
    return f" while compiling {case.compiling}" if case.compiling else ""


def _compiler_step(case: Case) -> str | None:
    method = case.compiling
    if not method:
        return None
    pattern = re.sub(r"\.(?=[^.]*$)", "::", method.partition("(")[0].strip()) if "::" not in method else method
    pattern = re.sub(r"/0x[0-9a-f]+(?=::)", "*", pattern)  # a hidden class has another name in each run
    return f"Work round it with -XX:CompileCommand=exclude,{pattern.split()[0]}, and report it with the hs_err log"


def _place(case: Case) -> str:
    """Says where the JVM raised its error, without the folders of the machine that built it."""
    return at_place(case.evidence.file and base_name(case.evidence.file), case.evidence.line)


def is_unhandled_check(case: Case) -> bool:
    """Whether the fault is one that the JVM causes on purpose, and its handler did not get."""
    return case.evidence.jvm_use is not None and not case.evidence.jvm_handled


def unhandled_check(case: Case) -> Cause | None:
    if not is_unhandled_check(case):
        return None
    crash, evidence = case.crash, case.evidence
    routine = f"a {crash.signal} that the JVM uses {evidence.jvm_use}"
    if evidence.jvm_handled is None:
        text = f"A debugger stopped the process at {routine}, and the JVM's handler did not run before that"
        return Cause(CauseKind.UNKNOWN, text, (), "This is no crash, unless a library has replaced that handler")
    kind = _KINDS_OF_CHECKS.get(evidence.jvm_use) or (
        CauseKind.NULL_POINTER if (crash.address or 0) < PAGE_SIZE else CauseKind.BAD_ADDRESS
    )
    why = f"{evidence.handler} had replaced it" if evidence.handler else "it was reset, replaced or blocked"
    return Cause(
        kind,
        f"The JVM's signal handler did not run, because {why}, so {routine} killed the process",
        ("Neither the Java code nor the JIT is at fault",),
        "Preload the JDK's libjsig.so, which chains handlers, or stop the library from installing one; "
        "-Xcheck:jni reports a changed handler",
    )


def with_circumstances(case: Case, cause: Cause) -> Cause:
    """Adds what bears on a crash of any kind."""
    evidence, notes = case.evidence, list(cause.notes)
    if evidence.ended_by:
        notes.insert(0, f"A {evidence.ended_by} from outside ended the JVM while it reported this; its log may be cut")
    if case.trapped_in_abort:
        notes.append(f"abort() ended on a {case.crash.signal}, as it does in a container's first process")
    elif not is_unhandled_check(case) and cause.kind not in (CauseKind.STACK_OVERFLOW, CauseKind.KILLED):
        if evidence.jvm_handled is False:
            notes.append("The JVM's signal handler did not run, or passed the signal on, so there is no hs_err log")
        if evidence.handler:
            notes.append(f"{evidence.handler} had replaced the JVM's handler for {case.crash.signal}")
    return replace(cause, notes=tuple(notes))
