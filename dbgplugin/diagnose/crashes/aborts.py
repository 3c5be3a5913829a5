"""Rules for a process that ended itself, or was ended. Each gives a cause, or nothing without its evidence."""

from __future__ import annotations

import re

from dbgplugin.arch.windows_exceptions import CXX_EXCEPTION, FATAL_APP_EXIT, HEAP_CORRUPTION, FailFast
from dbgplugin.diagnose.crashes.case import Case, saying
from dbgplugin.model.kinds import CauseKind, Origin
from dbgplugin.model.names import base_name, stable_name
from dbgplugin.model.owners import (
    ALLOCATOR,
    is_musl,
    is_system,
)
from dbgplugin.model.patterns import lazy_pattern
from dbgplugin.model.report import Cause
from dbgplugin.model.target import SI_KERNEL, SI_USER

_ASSERTIONS = (
    lazy_pattern(r"(?:.*?: )?(?P<file>\S+):(?P<line>\d+): (?:.*: )?Assertion [`'](?P<condition>.*)' failed\."),
    lazy_pattern(r"Assertion failed: \((?P<condition>.*)\), (?:function .*, )?file (?P<file>.*), line (?P<line>\d+)\."),
)
_SMASHED = lazy_pattern(r"stack smashing detected|^stack buffer overflow")
_HEAP_DAMAGE = lazy_pattern(
    r"(free|malloc|realloc|munmap_chunk|mremap_chunk|malloc_consolidate|int_mallinfo|_int_\w+) ?\(\)?:|double free"
    r"|corrupted (size|double-linked)|invalid fastbin|break adjusted|\*\*\* (Error in|glibc detected)"
    r"|malloc\.c:\d+|malloc assertion failure"
    r"|\*\*\* error for object|Incorrect checksum for freed object|Heap corruption detected"  # macOS
    r"|BUG IN CLIENT OF LIBMALLOC"
)
_RAISING = r"raise|gsignal|(pthread_|tg)?kill\w*|abort|syscall|sigqueue"
_THROWING = (
    r"cxa_(throw|rethrow|call_terminate|call_unexpected)|gxx_personality_\w+|clang_call_terminate"
    r"|std::(__1::)?rethrow_exception|CxxThrowException"
)
_PANICKING = (
    r"(__rustc::)?(rust_(panic\w*|begin_unwind)|__rust_start_panic)|(std|core)::panicking::(?!try|catch_unwind).*"
)
READ_OUTPUT = "Read the process's standard error: code that aborts mostly says why first"
FIND_SENDER = "Find out who sent it and why: a watchdog, a supervisor, or someone who wanted a core"
_SANITIZER = "Run it with AddressSanitizer or Valgrind, which stop at the bad write itself"
_PAGE_HEAP = "Run it with the page heap (`gflags /p /enable java.exe /full`), which stops at the bad write itself"
_SMASHED_CHECKS = (FailFast.STACK_COOKIE, FailFast.OLD_STACK_COOKIE, FailFast.RETURN_ADDRESS)


def killed(case: Case) -> Cause | None:
    crash, sender = case.crash, case.evidence.sender
    if sender is None:
        if case.signal == "SIGXCPU":
            return Cause(
                CauseKind.KILLED, "The kernel sent SIGXCPU: the process used up its CPU time", (), "Check `ulimit -t`"
            )
        return None
    who = f"process {sender}" if sender else "outside"
    return Cause(
        CauseKind.KILLED,
        f"The process was killed by a {crash.signal} sent from {who}",
        ("The thread that took the signal did nothing to cause it",),
        FIND_SENDER,
    )


def stack_smashing(case: Case) -> Cause | None:
    message = case.message(Origin.LIBC)
    if case.evidence.fail_fast == FailFast.ARRAY_INDEX:
        text = "A write past the end of an array was stopped by the compiler's check"
        return Cause(CauseKind.STACK_SMASHING, text, (), "Check the index on the blamed line")
    is_checked = case.evidence.fail_fast in _SMASHED_CHECKS or case.passed_through(r"stack_chk_fail\w*")
    if not _SMASHED.search(message or "") and not is_checked:
        return None
    return Cause(
        CauseKind.STACK_SMASHING,
        saying("A buffer on the stack was overrun", message),
        ("It is noticed as the function returns, and its callers' frames may have been overwritten",),
        "Check the writes to the blamed function's local arrays, also by what it calls; AddressSanitizer stops at them",
    )


def heap_corruption(case: Case) -> Cause | None:
    message = case.message(Origin.LIBC)
    if message and not _HEAP_DAMAGE.search(message):
        return None
    # musl stops with an instruction that it may not run; glibc and macOS abort.
    in_musl = any(is_musl(frame.module) for frame in case.frames[:1]) and case.crash.code == SI_KERNEL
    gave_up = in_musl or case.passed_through("abort")
    is_raised = case.crash.signal == HEAP_CORRUPTION or case.evidence.fail_fast == FailFast.HEAP_METADATA
    if not (message or is_raised or (gave_up and _called_by_name(case, ALLOCATOR))):
        return None
    return Cause(
        CauseKind.HEAP_CORRUPTION,
        saying("The C heap is corrupt", message),
        ("Corruption is noticed later than it is done: the blamed frame found it, and other code may have caused it",),
        _PAGE_HEAP if case.is_windows else _SANITIZER,
    )


def _called_by_name(case: Case, pattern: str) -> bool:
    """Whether the C library was entered through such a function, with no other runtime's frame inside it."""
    for frame in case.machinery:
        if not is_system(frame):
            break
        if re.fullmatch(pattern, stable_name(frame)):
            return True
    return False


def assertion(case: Case) -> Cause | None:
    message = case.message(Origin.LIBC)
    found = _assertion_in(message)
    if not found and not case.passed_through(r"w?assert(_fail\w*|_rtn|_perror_fail)?|std::__glibcxx_assert_fail"):
        return None
    where = f" at {base_name(found['file'])}:{found['line']}" if found else ""
    return Cause(
        CauseKind.ASSERTION,
        saying(f"An assertion failed{where}", found["condition"] if found else message),
        () if message else ("Its text went to standard error",),
        "Find out how the blamed frame came to break this condition; its callers show what it was given",
    )


def failed_condition(case: Case) -> str | None:
    found = _assertion_in(case.message(Origin.LIBC))
    return found["condition"] if found else None


def _assertion_in(message: str | None) -> re.Match[str] | None:
    return next(filter(None, (pattern.fullmatch(message or "") for pattern in _ASSERTIONS)), None)


def pure_virtual_call(case: Case) -> Cause | None:
    if not case.passed_through("cxa_(pure|deleted)_virtual|purecall"):
        return None
    return Cause(
        CauseKind.PURE_VIRTUAL_CALL,
        "A pure virtual method was called",
        (),
        "Look for an object that is used while its constructor or destructor runs, or after it was destroyed",
    )


def uncaught_exception(case: Case) -> Cause | None:
    exception, message = case.evidence.exception, case.message(Origin.CXX)
    is_raised = case.crash.signal == CXX_EXCEPTION
    has_aborted = case.passed_through("abort") or case.evidence.fail_fast == FailFast.EXIT
    if not (exception or is_raised or (has_aborted and case.passed_through(_THROWING))):
        return None
    what = f"A C++ exception of type {exception}" if exception else "A C++ exception"
    unread = "Its text" if exception else "Its type and text"
    where = "a minidump with full memory" if is_raised else "standard error"
    return Cause(
        CauseKind.UNCAUGHT_EXCEPTION,
        saying(f"{what} was not caught", message),
        () if message else (f"{unread} could not be read; {where} may have more",),
        "Catch it before it leaves the native method, a thread or a noexcept function, and throw a Java exception",
    )


def panic(case: Case) -> Cause | None:
    if case.evidence.origin != Origin.RUST and not (case.passed_through(_PANICKING) and _ended_itself(case)):
        return None
    message, notes = case.message(Origin.RUST), []
    if case.passed_through(r"core::panicking::panic_(cannot_unwind|in_cleanup|no_unwind)"):
        notes.append("It unwound as far as the blamed function, which it may not leave; the frames inside are gone")
    elif _ended_itself(case) and not case.place and not case.passed_through(_PANICKING):
        # Only the runtime's names would tell. A panic that has not unwound mostly still has its place.
        notes.append("It may have unwound as far as the blamed function; if so, the frames inside are gone")
    if not message or not case.place:
        notes.append(f"Its {'place' if message else 'message'} could not be read; standard error has it")
    return Cause(
        CauseKind.PANIC,
        saying(f"Rust code panicked{case.place}", message),
        tuple(notes),
        "Fix the panic, or catch it with catch_unwind in the native method and throw a Java exception",
    )


def _ended_itself(case: Case) -> bool:
    """Whether the process aborted or trapped. Rust aborts through the C library, or with a trap instruction."""
    return case.signal in ("SIGABRT", "SIGILL", "SIGTRAP")


def abort(case: Case) -> Cause | None:
    message = case.message(Origin.LIBC)
    # macOS's libraries leave their message, and then run into a trap instruction.
    has_trapped = message and case.signal in ("SIGILL", "SIGTRAP") and any(map(is_system, case.frames[:1]))
    is_raised = case.signal == "SIGABRT" and case.passed_through("abort" if case.is_windows else _RAISING)
    if not (case.was_sent or has_trapped or is_raised or case.crash.signal == FATAL_APP_EXIT):
        return None
    if message:
        return Cause(
            CauseKind.ABORT, f"The C library aborted the process: {message}", (), "Check what the blamed frame passed"
        )
    if case.passed_through(r"(std::(__)?|std_)?terminate|cxxabiv1::__terminate|gnu_cxx::__verbose_terminate_handler"):
        text = "std::terminate was called"
    elif case.passed_through("abort") or case.is_windows:
        text = "abort() was called"
    elif is_bystander(case):
        note = "Another thread sent it, or a signal handler that has since returned"
        return Cause(CauseKind.ABORT, f"The process sent itself {case.crash.signal}", (note,), READ_OUTPUT)
    else:
        text = f"The process sent itself {case.crash.signal}"
    if case.thread and not (case.thread.complete or case.is_windows) and len(case.machinery) == len(case.frames):
        note = "What led to it could not be read; the JVM also ends like this after it has reported another fault"
        return Cause(CauseKind.ABORT, text, (note,), "Look for this process's hs_err log, and read its standard error")
    return Cause(CauseKind.ABORT, text, (), READ_OUTPUT)


def is_bystander(case: Case) -> bool:
    """Whether the thread merely took a signal that the process sent. Without names, only the kind of call tells."""
    if not case.was_sent or case.passed_through(_RAISING):
        return False
    return case.crash.code == SI_USER or not case.machinery or any(frame.symbol for frame in case.machinery)
