"""One stack from three accounts: our own unwinding, the log's "Native frames" and its "Java frames".

The Java frames come from the JVM's real walker, and are sure. Except on Windows, the native ones come from following
frame pointers: after a function that keeps none, that skips frames, native and Java alike, or stops.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Optional

from dbgplugin.model.frames import Kind
from dbgplugin.model.memory import PAGE_SIZE
from dbgplugin.model.names import base_name
from dbgplugin.model.options import FileSearch
from dbgplugin.model.owners import (
    JNI_FUNCTION,
    SIGNAL_TRAMPOLINES,
    THREAD_START,
    Owner,
    is_jdk_library,
    is_jvm,
    is_libc,
    is_system,
    owner_of,
)
from dbgplugin.model.records import NamedTuple, replace
from dbgplugin.model.registers import Via
from dbgplugin.model.report import Frame
from dbgplugin.model.waits import VmState
from dbgplugin.readers.crashlog.frames import VIA_LOG, Listings, frames_in, is_far_from_symbol
from dbgplugin.readers.crashlog.machine import Machine
from dbgplugin.readers.crashlog.native import NativeFrames, Unwound

_Run = Sequence[Optional[Frame]]  # None stands where frames are missing, or may be
_NATIVE_METHOD = re.compile(r"_?Java_|JVM_|Unsafe_")
_LINK_REGISTER = re.compile(
    r"^ ?lr=0x(?P<pc>[0-9a-f]{16}): (?:(?P<symbol>\S{1,1000}\+0x[0-9a-f]{1,16})|<offset \w{1,18}>) "
    r"in (?P<path>/.{1,1000}) at 0x(?P<start>[0-9a-f]{16})$",
    re.MULTILINE,
)
_CALL_ALIGNMENT = 16
_INSTRUCTION_SIZE = 4  # after a bad call, HotSpot for AArch64 gives the call's own address


class LoggedStack(NamedTuple):
    frames: tuple[Frame, ...]
    gaps: tuple[int, ...]
    is_cut: bool  # at its outer end


def crashed_stack(machine: Machine, search: FileSearch) -> tuple[LoggedStack, list[str]]:
    """Builds the crashed thread's stack, with warnings about the libraries."""
    log = machine.log
    listed: _Run = frames_in(log.section("Native frames"))
    if not any(listed[:1]):
        listed = [*filter(None, frames_in(log.problematic_frame)), None]
    listed = _with_bad_caller(machine, _from_the_fault(machine, listed))
    listed = _with_doubts(machine, _with_linked_caller(machine, listed))
    # A collector's thread lists the Java frames of the thread that it was working on.
    java = [] if log.processed_thread else frames_in(log.section("Java frames"))
    natives = NativeFrames(machine, search, list(filter(None, listed)))
    named = {frame: natives.named(frame) for frame in set(listed) if frame}
    run = _joined(machine, [frame and named[frame] for frame in listed], java, natives.unwind())
    run = _with_native_methods(run, log.thread.vm_state)
    return _finished(run, Listings(log), log.pc is not None), natives.warnings()


def java_stack(machine: Machine) -> LoggedStack:
    """The log's Java frames alone."""
    return _finished(frames_in(machine.log.section("Java frames")), Listings(machine.log), False)


def _is_native(frame: Frame | None) -> bool:
    return frame is not None and frame.kind == Kind.NATIVE


def _is_call_stub(frame: Frame | None) -> bool:
    return frame is not None and frame.kind == Kind.STUB and frame.symbol == "call_stub"


def _calls_java(frame: Frame | None) -> bool:
    return frame is not None and (frame.symbol or "").startswith("JavaCalls::call_helper")


def is_native_method(frame: Frame | None) -> bool:
    """Whether a frame is a native method's. The function that a native method calls is known by its name."""
    return frame is not None and not frame.approximate and bool(_NATIVE_METHOD.match(frame.symbol or ""))


def _from_the_fault(machine: Machine, listed: _Run) -> _Run:
    """The list with the faulting pc first. Where that is unreadable, newer JDKs begin with its caller."""
    pc, first = machine.log.pc, listed[0] if listed else None
    if pc is None:
        # The place of the JVM's error is written beside the first frame, even if that only prints the log.
        is_reporting = first and (first.symbol or "").startswith("VMError::")
        return [replace(first, file=None, line=None), *listed[1:]] if first and is_reporting else listed
    is_at_pc = first is not None and first.module is None and first.pc == pc  # a library's frame has no pc yet
    if is_at_pc and _is_native(first) and not any(frames_in(machine.log.section("Java frames"))):
        # Windows' list takes generated code for unknown C code, but the log's heading has it right.
        first = next(filter(None, frames_in(machine.log.problematic_frame)), first)
    if first is None:
        return [Frame(Kind.STUB if machine.is_generated(pc) else Kind.NATIVE, pc, VIA_LOG), *listed]
    if machine.is_bad_pc and not is_at_pc and not machine.is_generated(pc) and not _is_at(machine, first, pc):
        return [Frame(Kind.NATIVE, pc, VIA_LOG), replace(first, via=Via.BAD_CALL, guess=True), *listed[1:]]
    return [replace(first, pc=pc), *listed[1:]]


def _with_bad_caller(machine: Machine, listed: _Run) -> _Run:
    """Adds the DLL that called a bad pointer, which Windows' list leaves out. The return address is still at sp."""
    arch, first = machine.arch, listed[0] if listed else None
    if arch is None or arch.os != "windows" or not machine.is_bad_pc or first is None or any(listed[1:]):
        return listed
    # After a return to a bad address, sp would be a multiple of 16.
    if not _is_native(first) or machine.registers.get(arch.sp, 0) % _CALL_ALIGNMENT != arch.word_size:
        return listed
    for back in machine.stack_words[:1]:
        for library in machine.libraries:
            if library.start < back < (library.end or 0):
                module, offset = base_name(library.path), back - library.start
                return [first, Frame(Kind.NATIVE, back, Via.BAD_CALL, True, module=module, module_offset=offset), None]
    return listed


def _with_linked_caller(machine: Machine, listed: _Run) -> _Run:
    """Adds the caller that HotSpot skips after a system function with no frame, such as objc_msgSend.

    No file can show that it has none. But had it called anything, the link register would point into its own library.
    """
    first, second = [*listed, None, None][:2]
    if machine.log.os != "bsd" or first is None or not is_system(first):
        return listed
    found = _LINK_REGISTER.search(machine.log.pointees("Register"))
    if found is None:
        return listed
    module, offset = base_name(found["path"]), int(found["pc"], 16) - int(found["start"], 16)
    if module == first.module or offset < 0 or (second and (second.module, second.module_offset) == (module, offset)):
        return listed
    return [first, *frames_in(f"\nC  [{module}+{offset:#x}]  {found['symbol'] or ''}\n")[:1], *listed[1:]]


def _is_at(machine: Machine, frame: Frame, pc: int) -> bool:
    if frame.module_offset is None or frame.module_offset > pc:
        return False
    starts = [library.start for library in machine.libraries if base_name(library.path) == frame.module]
    return pc - frame.module_offset in starts if starts else (pc - frame.module_offset) % PAGE_SIZE == 0


def _leads_on(machine: Machine, frame: Frame | None) -> bool:
    """Whether HotSpot is sure to have found this frame's own caller."""
    log = machine.log
    if frame is None or (frame.kind == Kind.NATIVE and frame.module is None):
        return False
    if frame.kind != Kind.NATIVE or (log.os == "windows" and log.cpu != "i386"):
        return True
    if frame.pc == log.pc and (frame.symbol_offset in range(_INSTRUCTION_SIZE) or machine.returns_from_top):
        return False  # it has not yet linked its frame, or never does
    if is_jvm(frame):
        return True
    if log.os == "bsd":  # there, only a function that calls no other goes without a frame pointer
        return frame.pc != log.pc
    return (log.os != "windows" and is_jdk_library(frame)) or bool(THREAD_START.match(frame.symbol or ""))


def _with_doubts(machine: Machine, listed: _Run) -> _Run:
    """Marks guesses and doubtful names, and drops the words that HotSpot took for frames and are in no code."""
    run: list[Frame | None] = []
    for callee, frame in zip([None, *listed], listed):
        if frame and frame.kind == Kind.NATIVE and frame.module is None and run:
            # On Windows, the list ends with the address that returns to Java.
            is_end = machine.log.os == "windows" and _leads_on(machine, callee) and machine.is_generated(frame.pc)
            if is_end:
                run.append(Frame(Kind.STUB, frame.pc, VIA_LOG))
            elif frame.pc:
                run.append(None)
            continue
        if frame and callee and not _leads_on(machine, callee):
            frame = replace(frame, guess=True)
        if frame and frame.symbol_offset == 0 and run:  # a call that ends its function returns to the next one
            frame = replace(frame, symbol=None, symbol_offset=None)
        # Except on Linux, the name is the nearest that the library exports, however far off.
        if frame and frame.symbol_offset and machine.log.os != "linux":
            frame = replace(frame, approximate=is_far_from_symbol(frame))
        run.append(frame)
    return run


def _joined(machine: Machine, listed: _Run, java: _Run, unwound: Unwound) -> _Run:
    # C code may call a stub, such as SafeFetch.
    stub = [frame for frame in listed[:1] if frame and frame.kind == Kind.STUB and any(map(_is_native, listed[1:2]))]
    natives = list(takewhile(_is_native, listed[len(stub) :]))
    # HotSpot may have skipped the Java frames, and gone on to the function that called them.
    inside = list(takewhile(lambda frame: not _calls_java(frame), natives)) if any(java) else []
    top: _Run = [*stub, *(inside or natives)]
    rest = list(listed[len(top) :])
    following = rest[0] if rest else None
    if unwound.java_caller is None:
        is_joined = bool(top) and _leads_on(machine, top[-1]) and following is not None
        top = _continued(unwound.frames, top)
    else:
        top, is_joined = list(unwound.frames), True
    if any(java) and (top or not any(listed[:1])):
        is_joined = is_joined or (bool(top) and is_native_method(top[-1]))
        gap = [] if is_joined else [None]
        return [*top, *gap, *_interleaved(java, rest)]
    if unwound.java_caller is None:
        return [*top, *rest]
    if following and following.pc == unwound.java_caller:
        return [*top, replace(following, guess=False), *rest[1:]]
    return [*top, None, *rest]


def _continued(ours: Sequence[Frame], logged: _Run) -> list[Frame | None]:
    """Our frames, then those of the log that lie beyond them."""
    taken, meets = 0, True
    for frame in ours:
        same = (at for at, other in enumerate(logged) if other and 0 <= frame.pc - other.pc <= _INSTRUCTION_SIZE)
        index = next((at for at in same if at >= taken), None)
        taken, meets = taken if index is None else index + 1, index is not None
    beyond = logged[taken:]
    gap = [None] if beyond and not meets else []
    return [*ours, *gap, *beyond]


def _interleaved(java: _Run, listed: _Run) -> _Run:
    """The Java frames, with the native ones that called each stretch of them."""
    callers: list[tuple[Frame | None, list[Frame | None]]] = []  # each with the Java frame that it called
    for index, frame in enumerate(listed):
        before = listed[index - 1] if index else None
        if _is_call_stub(frame):
            callers.append((before, []))
        elif _calls_java(frame) and not _is_call_stub(before):  # HotSpot has skipped the whole stretch
            callers.append((None, [frame]))
        elif callers and (frame is None or _is_native(frame)) and (_is_native(before) or _is_call_stub(before)):
            callers[-1][1].append(frame)
    run: list[Frame | None] = []
    for index, frame in enumerate(java):
        run.append(frame)
        if _is_call_stub(frame):
            called = _identity(java[index - 1]) if index else None
            if callers and (callers[0][0] is None or _identity(callers[0][0]) == called):
                natives = callers.pop(0)[1]
                # Unless the log got back to Java from there, it stopped somewhere in between.
                run += natives if natives and (callers or index == len(java) - 1) else [*natives, None]
            else:
                run.append(None)
    if not _is_call_stub(java[-1]):  # the log was cut within them, and the native list may go further
        identities, last = list(map(_identity, listed)), _identity(java[-1])
        if last and identities.count(last) == 1:
            run += listed[identities.index(last) + 1 :]
    return run


def _identity(frame: Frame | None) -> tuple[str | None, ...] | None:
    return (frame.class_name, frame.method, frame.signature, frame.symbol) if frame else None


def _with_native_methods(run: _Run, state: str | None) -> _Run:
    """Marks the native methods.

    The log shows a native method that the interpreter called as a method at its first bytecode.
    """
    result = list(run)
    is_from_native_method = state in (VmState.IN_NATIVE, VmState.IN_NATIVE_TRANS)
    for index, frame in enumerate(run):
        if frame is None:
            continue
        if frame.kind == Kind.NATIVE:
            if is_native_method(frame) or JNI_FUNCTION.match(frame.symbol or ""):
                is_from_native_method = True
            elif state == VmState.IN_VM and frame.symbol is None and owner_of(frame.module) is Owner.APPLICATION:
                is_from_native_method = True  # it has called a JNI function, which has no name without symbols
            elif is_jvm(frame) and "Runtime" in (frame.symbol or "").partition("::")[0]:
                is_from_native_method = False
            continue
        is_unsafe = (frame.class_name or "").endswith(".misc.Unsafe") and index and _is_native(run[index - 1])
        if frame.kind == Kind.INTERPRETED and frame.bci == 0 and (is_from_native_method or is_unsafe):
            result[index] = replace(frame, kind=Kind.JNI, bci=None)
        is_from_native_method = False
    return result


def _finished(run: _Run, listings: Listings, has_fault: bool) -> LoggedStack:
    frames: list[Frame] = []
    gaps = {}
    for frame in run:
        if frame is None:
            gaps[len(frames)] = True
        elif frame.kind == Kind.COMPILED:
            frames += listings.frames_at(frame, is_call=bool(frames or gaps) or not has_fault)
        elif frames and frame.symbol in SIGNAL_TRAMPOLINES:
            frames.append(replace(frame, kind=Kind.SIGNAL))
        else:
            frames.append(frame)
    is_cut = gaps.pop(len(frames), False) or not _reaches_thread_start(frames)
    return LoggedStack(tuple(frames), tuple(gaps), is_cut)


def _reaches_thread_start(frames: Sequence[Frame]) -> bool:
    if len(frames) < 2:
        return False
    callee, last = frames[-2:]
    if last.symbol:
        return bool(THREAD_START.match(last.symbol))
    return owner_of(callee.module) in (Owner.JVM, Owner.LAUNCHER, Owner.KERNEL) and is_libc(last)
