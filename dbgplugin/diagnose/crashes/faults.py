"""Rules for an instruction that faulted. Each gives a cause, or nothing without its evidence."""

from __future__ import annotations

from collections import Counter

from dbgplugin.arch import linux_arches
from dbgplugin.arch.windows_exceptions import GUARD_PAGE, STACK_OVERFLOW
from dbgplugin.diagnose.crashes.case import Case, saying
from dbgplugin.model.bad_pointers import NEVER_MAPPED
from dbgplugin.model.frames import Kind
from dbgplugin.model.kinds import Access, CauseKind, RegionKind
from dbgplugin.model.memory import PAGE_SIZE
from dbgplugin.model.names import amount, base_name, first_few, stable_name
from dbgplugin.model.owners import ALLOCATOR
from dbgplugin.model.report import Cause, Region
from dbgplugin.model.target import SEGV_ACCERR, SEGV_MAPERR, SI_KERNEL

_GUARD_PAGES = 20 << 10  # the JVM's, and one page more
_LONGEST_PROBE = 512 << 10  # how far below sp Java code, or one large frame, may touch the stack
_DEEP = 100
_LARGEST_OFFSET = 16 << 20
_MISALIGNED, _NO_PAGE, _HARDWARE = 1, 2, (4, 5)  # si_code of SIGBUS
_INTEGER_DIVISION, _INTEGER_OVERFLOW, _FLOAT_DIVISION = 1, 2, 3  # of SIGFPE
_NO_REAL_FILE = ("/dev/zero", "/anon_hugepage", "/SYSV", "/dev/hugepages")
_NAMES_SHOWN = 4


def stack_overflow(case: Case) -> Cause | None:
    certain = _ran_out_of_stack(case)
    if not certain and not _looks_like_overflow(case):
        return None
    size = case.evidence.stack_size
    text = f"The thread's stack{f' of {amount(size)}' if size else ''} {'' if certain else 'probably '}overflowed"
    if not case.recursion:
        unseen = "" if case.thread and case.thread.complete else "recursion, "
        step = f"Look for {unseen}large local arrays or alloca, or give the thread more stack"
        return Cause(CauseKind.STACK_OVERFLOW, text, (), step)
    names = first_few(case.recursion, _NAMES_SHOWN, " and others")
    at_least = "" if case.thread and case.thread.complete else "at least "
    return Cause(
        CauseKind.STACK_OVERFLOW,
        f"{text}: {names} recursed {at_least}{_depth(case):,} calls deep",
        (),
        "Bound the recursion; if it does end, give the thread more stack, as with -Xss",
    )


def _ran_out_of_stack(case: Case) -> bool:
    crash, left, region = case.crash, case.evidence.stack_left, case.evidence.region
    if crash.signal == STACK_OVERFLOW:
        return True
    if not _is_memory_fault(case) or left is None or (crash.code == SI_KERNEL and case.evidence.pointer is not None):
        return False
    if region and region.kind == RegionKind.STACK_GUARD:
        return left < _LONGEST_PROBE
    # With no room for a handler's frame, the kernel sends a signal of its own, which has no address.
    has_no_other_place = crash.code == SI_KERNEL or (crash.address or 0) >= NEVER_MAPPED
    is_elsewhere = region is not None and left >= 0 and "w" in (region.permissions or "w")
    return left < _GUARD_PAGES and has_no_other_place and not is_elsewhere


def _looks_like_overflow(case: Case) -> bool:
    """Judges a report that lacks the stack's bounds, or all of the signal but its name."""
    crash, left = case.crash, case.evidence.stack_left
    if case.is_windows:  # which has an exception of its own for that
        return False
    if case.signal == "SIGSEGV" and crash.code is None and crash.address is None and left is not None:
        return left < _GUARD_PAGES
    if not _is_memory_fault(case) or left is not None or crash.code == SEGV_MAPERR:
        return False
    may_be_guard = crash.code == SI_KERNEL or crash.address is None or crash.address >= NEVER_MAPPED
    return may_be_guard and bool(case.recursion) and _depth(case) >= _DEEP


def _depth(case: Case) -> int:
    # Equal frames are mostly one object, and there may be millions.
    frames, counts = {id(frame): frame for frame in case.frames}, Counter(map(id, case.frames))
    return sum(count for key, count in counts.items() if stable_name(frames[key]) in case.recursion)


def truncated_file(case: Case) -> Cause | None:
    region = case.evidence.region
    if case.signal != "SIGBUS" or case.crash.code != _NO_PAGE:
        return None
    if region and (region.kind != RegionKind.FILE or not region.name or region.name.startswith(_NO_REAL_FILE)):
        return None
    unnamed = () if region else ("The input lacks the part of the memory map that would name the file",)
    return Cause(
        CauseKind.TRUNCATED_FILE,
        saying("A mapped file was used past its end, as after it is cut short", region.name if region else None),
        ("A full disk or a failed read of that file gives the same signal", *unnamed),
        "Find what truncates or rewrites the file while it is mapped; replace a file by renaming a new one over it",
    )


def bad_call(case: Case) -> Cause | None:
    crash, top = case.crash, case.frames[0] if case.frames else None
    address = case.evidence.pointer if crash.code == SI_KERNEL else crash.address
    if not _is_memory_fault(case) or address is None:
        return None
    if case.evidence.access != Access.EXECUTE and not (top and top.pc == address and top.kind == Kind.NATIVE):
        return None
    if address == 0:
        step = "Check why the function pointer or virtual table that the blamed frame calls through was not set"
        return Cause(CauseKind.BAD_CALL, "A call went through a null function pointer", (), step)
    return Cause(
        CauseKind.BAD_CALL,
        f"A call, jump or return went to {address:#x}, {_whereabouts(case, address) or 'where there is no code'}",
        (),
        "Look for a freed object, an unloaded library, or an overwritten function pointer or return address",
    )


def null_pointer(case: Case) -> Cause | None:
    address, region, pointer = case.crash.address, case.evidence.region, case.evidence.pointer
    if case.signal != "SIGSEGV" or case.was_sent or address is None or case.crash.code == SI_KERNEL:
        return None
    if address >= (_LARGEST_OFFSET if pointer == 0 else PAGE_SIZE) or (region and region.kind != RegionKind.UNMAPPED):
        return None
    return Cause(
        CauseKind.NULL_POINTER,
        f"{_access(case)} went through a null pointer" + (f", at offset {address} ({address:#x})" if address else ""),
        ("A small number that is used as a pointer looks the same",) if address and pointer != 0 else _rounding(case),
        "Find which pointer on the blamed line is null, and which caller should have set it",
    )


def bad_address(case: Case) -> Cause | None:
    address, code, pointer = case.crash.address, case.crash.code, case.evidence.pointer
    if not _is_memory_fault(case) or address is None or (case.signal == "SIGBUS" and code in _HARDWARE):
        return None
    notes = [*_rounding(case)]
    if case.passed_through(ALLOCATOR):
        notes.append("A fault in the allocator mostly means a bad pointer to free, or a heap corrupted earlier")
    if code == SI_KERNEL and pointer is not None:
        text = f"An access went through the pointer {pointer:#x}, which is no address at all"
    elif code == SI_KERNEL:
        text = "A pointer that is no address at all, or a misaligned one, was used; the system does not say which"
    elif case.crash.signal == "SIGBUS" and code == _MISALIGNED:
        text = f"{_access(case)} went to the misaligned address {address:#x}"
    else:
        where = _whereabouts(case, address)
        text = f"{_access(case)} went to the bad address {address:#x}" + (f", {where}" if where else "")
        if address < NEVER_MAPPED:
            notes.append("So low an address is a small number used as a pointer, or a null one with a large offset")
    step = "Look for memory that was freed or unmapped, an index out of range, or a pointer that was never set"
    return Cause(CauseKind.BAD_ADDRESS, text, tuple(notes), step)


def bad_access(case: Case) -> Cause | None:
    if not _is_memory_fault(case) or case.crash.address is not None:
        return None
    if case.crash.signal == "EXCEPTION_DATATYPE_MISALIGNMENT":
        return Cause(
            CauseKind.BAD_ACCESS, "An access went to a misaligned address", (), "Check the blamed line's casts"
        )
    step = f"Look for a null or stale pointer in the blamed frame; a whole hs_err log or a {case.core} has the address"
    text = "A memory access faulted, at an address that the input lacks"
    if may_be_truncated_file(case):
        note = "On Linux, SIGBUS mostly means that a mapped file, such as a jar, was cut short or its disk is full"
        step = "Look for a file that was rewritten while in use, or a full disk, /tmp or /dev/shm"
        return Cause(CauseKind.BAD_ACCESS, text, (note,), step)
    return Cause(CauseKind.BAD_ACCESS, text, (), step)


def may_be_truncated_file(case: Case) -> bool:
    """Whether the input lacks what would tell a SIGBUS from its usual cause."""
    return case.signal == "SIGBUS" and case.evidence.os == "linux" and case.crash.code is case.crash.address is None


def _rounding(case: Case) -> tuple[str, ...]:
    cpu = case.report.jvm and case.report.jvm.arch
    step = next((arch.fault_address_step for arch in linux_arches() if arch.name == cpu), 1)
    return (f"On {cpu} the system rounds a fault's address down to a multiple of {step:,}",) if step > 1 else ()


def _access(case: Case) -> str:
    return f"A {case.evidence.access}" if case.evidence.access in (Access.READ, Access.WRITE) else "An access"


def _whereabouts(case: Case, address: int) -> str | None:
    region = case.evidence.region
    if case.crash.signal == GUARD_PAGE:  # the page has stopped being one by now
        return "in a guard page"
    if region is None:
        codes = {SEGV_MAPERR: "which is unmapped", SEGV_ACCERR: "in protected memory"}
        return codes.get(case.crash.code or 0) if case.crash.signal == "SIGSEGV" else None
    if region.kind != RegionKind.UNMAPPED:
        return f"in {_described(region)}"
    if region.start is None or region.end is None:
        return "which is unmapped"
    after = address >= region.end
    distance = (
        f"{address - region.end:,} bytes past the end of" if after else f"{region.start - address:,} bytes before"
    )
    return f"which is unmapped, {distance} {_described(region)}"


def _described(region: Region) -> str:
    allowed = region.permissions or ""
    is_sealed, is_read_only = allowed.startswith("---"), allowed.startswith("r-")
    if region.name:
        name = base_name(region.name)
        if is_sealed:
            return f"an inaccessible part of {name}"
        if "x" in allowed:
            return f"the code of {name}"
        return f"the {'read-only ' if is_read_only else ''}data of {name}" if allowed else _file(name)
    if region.kind == RegionKind.JAVA_HEAP:
        return "a part of the Java heap that is not in use" if is_sealed else "the Java heap"
    named = {
        RegionKind.STACK: "a thread's stack",
        RegionKind.STACK_GUARD: "the guard pages of a stack",
        RegionKind.CODE_CACHE: "the code cache",
    }
    if region.kind in named:
        return named[region.kind]
    if is_sealed:
        return "a guard page or other inaccessible memory"
    return "read-only memory" if is_read_only else "data memory" if allowed.startswith("rw-") else "mapped memory"


def _file(name: str) -> str:
    return name if name.lower().endswith((".dll", ".exe")) else f"the mapped file {name}"


def arithmetic(case: Case) -> Cause | None:
    if case.signal != "SIGFPE" or case.was_sent:
        return None
    code, name = case.crash.code, case.crash.signal
    notes: tuple[str, ...] = ()
    if code == _INTEGER_DIVISION or name == "EXCEPTION_INT_DIVIDE_BY_ZERO":
        text = "An integer division by zero"
        notes = ("Dividing the most negative number by -1 gives the same signal",) if name == "SIGFPE" else ()
    elif code == _FLOAT_DIVISION or name == "EXCEPTION_FLT_DIVIDE_BY_ZERO":
        text = "A floating-point division by zero, with traps turned on"
    elif code == _INTEGER_OVERFLOW or name == "EXCEPTION_INT_OVERFLOW":
        text = "An integer overflow"
    else:
        text = "An arithmetic instruction trapped"
    return Cause(CauseKind.ARITHMETIC, text, notes, "Check the operands on the blamed line")


def illegal_instruction(case: Case) -> Cause | None:
    if case.signal not in ("SIGILL", "SIGTRAP") or case.was_sent:
        return None
    if case.signal == "SIGTRAP":
        trap = "__debugbreak" if case.is_windows else "__builtin_trap"
        step = f"Look for {trap}, a failed check or a forgotten breakpoint on the blamed line"
        return Cause(CauseKind.ILLEGAL_INSTRUCTION, "A trap instruction was reached", (), step)
    return Cause(
        CauseKind.ILLEGAL_INSTRUCTION,
        "The CPU refused an illegal instruction",
        (),
        "Check that the code was built for this CPU; compilers also plant one for __builtin_trap and unreachable code",
    )


def _is_memory_fault(case: Case) -> bool:
    return case.signal in ("SIGSEGV", "SIGBUS") and not case.was_sent
