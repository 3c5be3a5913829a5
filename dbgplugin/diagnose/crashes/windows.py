"""Rules for the deaths that only Windows has. Each gives a cause, or nothing without its evidence."""

from __future__ import annotations

from collections.abc import Iterator

from dbgplugin.arch.windows_exceptions import FAIL_FAST, IN_PAGE_ERROR, FailFast, code_of, is_exception
from dbgplugin.diagnose.crashes.aborts import READ_OUTPUT
from dbgplugin.diagnose.crashes.case import Case
from dbgplugin.model.bad_pointers import bad_pointer
from dbgplugin.model.kinds import Access, CauseKind, Origin, RegionKind
from dbgplugin.model.names import base_name
from dbgplugin.model.report import Cause

_NETWORK, _DISK = "the network connection was lost", "the disk could not be read"
_GONE = "its drive was removed"
# By the NTSTATUS of the read that failed.
_READ_ERRORS: dict[int | None, str] = {
    **dict.fromkeys((0xC00000BE, 0xC00000C4, 0xC00000C9, 0xC0000203, 0xC000020C), _NETWORK),
    **dict.fromkeys((0xC000003F, 0xC000009C, 0xC0000102, 0xC0000185), _DISK),
    **dict.fromkeys((0xC000000E, 0xC0000013, 0xC000026E, 0xC00002B6), _GONE),
    0xC0000011: "the file was cut short",
    0xC000007F: "the disk was full",
    0xC0000098: "its volume was changed from outside",
    0xC000009A: "the system was short of resources",
    0xC00000B5: "the read timed out",
}
_CHECK_CALL = "Check what the blamed frame passes to it"
_FIND_DAMAGE = "Look for an object that was freed or overwritten; the page heap (`gflags /p`) stops at the bad write"
_CHECKS: dict[int, tuple[CauseKind, str, str]] = {
    FailFast.VIRTUAL_TABLE: (CauseKind.BAD_CALL, "A call went through a bad virtual table", _FIND_DAMAGE),
    FailFast.LIST_ENTRY: (CauseKind.ABORT, "A linked list was found corrupt", _FIND_DAMAGE),
    FailFast.ARGUMENT: (CauseKind.ABORT, "The C runtime refused an invalid argument", _CHECK_CALL),
    FailFast.CALL_TARGET: (CauseKind.BAD_CALL, "Control Flow Guard refused the target of a call", _FIND_DAMAGE),
    FailFast.REFERENCE_COUNT: (CauseKind.ABORT, "A reference count was found invalid", _FIND_DAMAGE),
}
# What software raises, by code, beside C++'s exceptions.
_RAISED: dict[int | None, str] = {
    0xC0000008: "a handle was invalid",
    0xC000000D: "a parameter was invalid",
    0xC0000017: "an allocation failed",
    0xC0000025: "a handler tried to go on after an exception that allows none",
    0xC0000264: "a lock was released by a thread that did not hold it",
    0xC0000417: "the C runtime was passed an invalid argument",
    0xC000041D: "a window procedure or other callback let an exception escape",
    0xC0000420: "an assertion failed",
    0xC0000602: "code called RaiseFailFastException",
    0xC06D007E: "a delay-loaded DLL was not found",
    0xC06D007F: "a delay-loaded DLL lacks a function",
    0x0EEDFADE: "Delphi code threw it",
    0xE0434352: ".NET code threw it",
    0xE0434F4D: ".NET code threw it",
}
_FILLS = {
    **dict.fromkeys((0xDDDDDDDD, 0xFEEEFEEE), "memory that was freed"),
    **dict.fromkeys((0xCDCDCDCD, 0xBAADF00D), "heap memory that was never set"),
    0xCCCCCCCC: "a variable that was never set",
}
_LARGEST_OFFSET = 1 << 12


def in_page_error(case: Case) -> Cause | None:
    if case.crash.signal != IN_PAGE_ERROR:
        return None
    region, status = case.evidence.region, case.evidence.io_status
    name = base_name(region.name) if region and region.kind == RegionKind.FILE and region.name else None
    if name is None and case.evidence.access is Access.EXECUTE and case.frames:
        name = case.frames[0].module
    text = f"Windows could not read in a page of {name or 'a mapped file or of the page file'}"
    if status is not None:
        text += f": {_READ_ERRORS.get(status, 'the read failed')} (status {status:#x})"
    step = "Check the drive that holds it; keep the JDK, DLLs, jars and mapped files on a local disk that has room"
    return Cause(CauseKind.IN_PAGE_ERROR, text, ("The code that touched the page did nothing wrong",), step)


def is_unhandled_breakpoint(case: Case) -> bool:
    """Whether the JVM has failed a check of its own because its handler passes on breakpoints, and nothing else."""
    return "Unexpected result from topLevelExceptionFilter" in (case.message(Origin.JVM) or "")


def unhandled_breakpoint(case: Case) -> Cause | None:
    if not is_unhandled_breakpoint(case):
        return None
    return Cause(
        CauseKind.ILLEGAL_INSTRUCTION,
        "Native code reached a breakpoint instruction, and no debugger took it",
        ("The JVM reports that as an internal error of its own, but is not at fault",),
        "Look for __debugbreak, DebugBreak, or a failed check in a debug build, in the native code on this stack",
    )


def fail_fast(case: Case) -> Cause | None:
    """Explains a check that ended the process at once, unless an earlier rule knew it for an overrun or the like."""
    if case.crash.signal != FAIL_FAST:
        return None
    code = case.evidence.fail_fast
    if code == FailFast.EXIT:
        note = "The C runtime ends like this for abort(), std::terminate and a failed assert, and Rust for a panic"
        return Cause(CauseKind.ABORT, "The process aborted, with a fail-fast exception", (note,), READ_OUTPUT)
    if code is None:
        note = "Windows calls each of these a stack buffer overrun, but abort() and other checks raise it too"
        step = "Have Windows Error Reporting keep a minidump (LocalDumps), which says what check it was, and where"
        return Cause(CauseKind.ABORT, "A fail-fast check ended the process", (note,), step)
    step = "Look it up among the FAST_FAIL constants in winnt.h, and read the blamed code"
    kind, text, step = _CHECKS.get(
        code, (CauseKind.ABORT, f"The fail-fast check number {code} ended the process", step)
    )
    return Cause(kind, text, (), step)


def unhandled_exception(case: Case) -> Cause | None:
    """Explains any exception that no other rule knows."""
    name = case.crash.signal
    if not is_exception(name):
        return None
    meaning = _RAISED.get(code_of(name))
    return Cause(
        CauseKind.UNCAUGHT_EXCEPTION,
        f"Nothing handled the {name}" + (f": {meaning}" if meaning else ""),
        (),
        "Find why the blamed frame, or what it called, raised it; handle it before it leaves the native method",
    )


def notes(case: Case) -> Iterator[str]:
    crash = case.crash
    if crash.signal == FAIL_FAST:
        yield "No handler sees a fail-fast exception, so the JVM wrote no hs_err log"
    pointer = bad_pointer(crash.code, crash.address, case.evidence) if case.is_windows else None
    for fill, memory in _FILLS.items():
        if pointer and any(0 <= pointer - word < _LARGEST_OFFSET for word in (fill, fill << 32 | fill)):
            yield f"The bad pointer is the pattern with which a debug build or debugger fills {memory}"
