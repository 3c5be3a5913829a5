"""Gathers from a process what the rules for a crash's cause read beside its frames."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from dbgplugin.hotspot.code.signals import FAULTS, Verdict, judge
from dbgplugin.hotspot.fatal_errors import error_without_names, internal_error, jni_fatal_error
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.model.errors import TargetError, attempt
from dbgplugin.model.frames import Kind, StackFrame
from dbgplugin.model.owners import Owner, owner_of
from dbgplugin.model.report import Evidence, Region
from dbgplugin.model.target import SI_KERNEL
from dbgplugin.native.runtime import cxx, darwin, libc, operands, rust
from dbgplugin.process.process import Process
from dbgplugin.survey.fault import Fault
from dbgplugin.survey.regions import region_of

_LAST_WORDS = (
    darwin.crash_message,
    libc.abort_message,
    cxx.uncaught_exception,
    jni_fatal_error,
    internal_error,
    error_without_names,
    rust.panic,
)
_FRAMES_READ = 40
_GUARD_REACH = 1 << 18  # the JVM's guard pages, at the largest page size
_RED_ZONE = 512
_LARGEST_FRAME, _FRAMES_PAST_GUARD = 1 << 30, 4
_PAGE_FAULT_WRITE, _PAGE_FAULT_FETCH = 2, 16


def gather(process: Process, jvm: Jvm | None, fault: Fault, is_first: bool) -> Evidence:
    """A process keeps one message of each kind, so only its first crash is given any."""
    signal, evidence = fault.signal, Evidence()
    if is_first and fault.sender is None and (signal is None or signal.name in ("SIGABRT", "SIGILL", "SIGTRAP")):
        evidence = _last_words(process, fault.frames) or evidence
    evidence = replace(evidence, sender=fault.sender, ended_by=fault.ended_by)
    if signal is None or signal.name not in FAULTS or not fault.frames:
        return evidence
    if jvm:
        evidence = _with_handler(process, jvm, fault, evidence)
    if signal.name in ("SIGSEGV", "SIGBUS") and signal.address is not None:
        registers, address = fault.frames[0].registers, None if signal.code == SI_KERNEL else signal.address
        evidence = operands.with_pointer(evidence, process.memory, registers, address)
        if address is not None:
            access, region = attempt(lambda: _access(process, fault)), region_of(process, jvm, address)
            evidence = replace(evidence, access=access, region=region)
        evidence = _with_stack(process, jvm, fault, address, evidence)
    elif signal.name == "SIGSEGV" and signal.code is None:  # qemu's cores give only the signal's number
        evidence = _with_stack(process, jvm, fault, None, evidence)
    return evidence


def _last_words(process: Process, frames: Sequence[StackFrame]) -> Evidence | None:
    native = list(takewhile(lambda frame: frame.site.kind == Kind.NATIVE, frames[:_FRAMES_READ]))
    for read in _LAST_WORDS if native else ():
        try:
            if found := read(process, native):
                return found
        except TargetError as error:
            process.warn(f"the crash's own message cannot be read: {error}")
    return None


def _with_handler(process: Process, jvm: Jvm, fault: Fault, evidence: Evidence) -> Evidence:
    """With neither a handler on the stack nor a death, a debugger has merely stopped the thread at the signal."""
    signal, top = fault.signal, fault.frames[0]
    assert signal
    handlers = [frame.site.module for frame in fault.stack.frames[: max(fault.depth - 1, 0)]]
    handled, replacement = None, None
    if handlers:
        handled = jvm.library.name in handlers
        if handlers[-1] != jvm.library.name and owner_of(handlers[-1]) not in (None, Owner.LIBC):
            replacement = handlers[-1]
    elif fault.was_killed and signal.address is not None:
        handled = False
    use = None
    if not handled:
        verdict, purpose = judge(process, jvm, fault.tid, signal, top.registers)
        is_jvms = top.site.kind != Kind.NATIVE or top.site.module == jvm.library.name
        if verdict is Verdict.HARMLESS:
            use = purpose
        elif verdict is Verdict.UNSURE and is_jvms and handled is None:
            use = "at times in normal running"
    return replace(evidence, jvm_handled=handled, handler=replacement, jvm_use=use)


def _access(process: Process, fault: Fault) -> str | None:
    """x86 saves a page fault's error code."""
    memory, layout = process.memory, process.arch.signal_frame
    record = layout.fault if layout else None
    if not fault.depth or record is None or fault.signal is None:
        return None
    context = fault.stack.frames[fault.depth - 1].registers.sp
    error, trap = memory.word(context + record.error_offset), memory.word(context + record.trap_offset)
    if trap != record.address_trap or memory.word(context + record.address_offset) != fault.signal.address:
        return None
    return "execute" if error & _PAGE_FAULT_FETCH else "write" if error & _PAGE_FAULT_WRITE else "read"


def _with_stack(process: Process, jvm: Jvm | None, fault: Fault, address: int | None, evidence: Evidence) -> Evidence:
    sp, stack = fault.frames[0].registers.sp, _stack_bounds(process, jvm, fault)
    if stack is None or sp >= stack.stop:
        return evidence
    # One large frame may take sp far past the guard pages. A coroutine has a stack of its own making.
    reach = min([_FRAMES_PAST_GUARD, *(gap - fault.depth for gap in fault.stack.gaps if gap > fault.depth)])
    has_jumped = any(frame.registers.sp in stack for frame in fault.frames[:reach])
    if stack.start - sp > (_LARGEST_FRAME if has_jumped else _GUARD_REACH):
        return evidence
    region = evidence.region
    # Their permissions say nothing: the JVM's handler opens them to get room.
    guarded = range(min(sp - _RED_ZONE, stack.start), min(stack.start + _GUARD_REACH, stack.stop))
    if region and address is not None and address in guarded and address != fault.frames[0].registers.pc:
        region = Region("stack-guard", region.start, region.end, region.permissions)
    return replace(evidence, region=region, stack_size=len(stack), stack_left=sp - stack.start)


def _stack_bounds(process: Process, jvm: Jvm | None, fault: Fault) -> range | None:
    outermost = fault.frames[-1].registers.sp
    if jvm and (thread := attempt(lambda: jvm.threads.find(fault.tid, outermost))):
        return range(thread.stack_low, thread.stack_high) if thread.stack_high - thread.stack_low < 1 << 62 else None
    mapping = process.mapping_at(outermost)
    return range(mapping.start, mapping.end) if mapping and "w" in (mapping.permissions or "w") else None
