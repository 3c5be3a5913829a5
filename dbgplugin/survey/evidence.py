"""Gathers from a process what the rules for a crash's cause read beside its frames."""

from __future__ import annotations

from dbgplugin.arch.windows_exceptions import is_exception, posix_name
from dbgplugin.hotspot.code import signals
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.model.errors import attempt
from dbgplugin.model.frames import Kind
from dbgplugin.model.kinds import (
    Access,
    RegionKind,
    SignalUse,
)
from dbgplugin.model.owners import Owner, is_abort, owner_of
from dbgplugin.model.records import replace
from dbgplugin.model.report import Evidence
from dbgplugin.model.target import FAULTS, Signal
from dbgplugin.process.process import Process
from dbgplugin.survey import fault_facts, last_words
from dbgplugin.survey.fault import Fault

_FRAMES_PAST_GUARD = 4


def gather(process: Process, jvm: Jvm | None, fault: Fault, is_first: bool) -> Evidence:
    """Gathers a fault's evidence. A process keeps one message of each kind, so only its first crash gets any."""
    signal, evidence = fault.signal, Evidence()
    if signal and is_exception(signal.name):
        return _of_exception(process, jvm, fault, signal)
    is_own_end = signal is None or signal.name in ("SIGABRT", "SIGILL", "SIGTRAP") or _is_in_abort(fault)
    if is_first and fault.sender is None and is_own_end:
        evidence = last_words.last_words(process, fault.frames) or evidence
    evidence = replace(evidence, sender=fault.sender, ended_by=fault.ended_by)
    if signal is None or signal.name not in FAULTS or not fault.frames:
        return evidence
    if signal.address is None:
        machine = process.memory, fault.frames[0].registers
        if lost := fault_facts.lost_fault(evidence, signal, _ProcessSpace(process, jvm), machine):
            return lost
    if jvm:
        evidence = _with_handler(process, jvm, fault, evidence)
    # qemu's cores give only the signal's number.
    if signal.name not in ("SIGSEGV", "SIGBUS") or (signal.address is None and signal.code is not None):
        return evidence
    return fault_facts.with_fault_facts(evidence, _fault_state(process, jvm, fault, signal))


def _of_exception(process: Process, jvm: Jvm | None, fault: Fault, signal: Signal) -> Evidence:
    if posix_name(signal.name) in ("SIGSEGV", "SIGBUS") and fault.frames:
        evidence = fault_facts.with_fault_facts(Evidence(), _fault_state(process, jvm, fault, signal))
    else:
        evidence = last_words.thrown_on_windows(process, signal, fault.frames) or Evidence()
    return fault_facts.with_exception_facts(evidence, signal)


def _fault_state(process: Process, jvm: Jvm | None, fault: Fault, signal: Signal) -> fault_facts.FaultState:
    registers, stack = fault.frames[0].registers, _stack_bounds(process, jvm, fault)
    reach = min([_FRAMES_PAST_GUARD, *(gap - fault.depth for gap in fault.stack.gaps if gap > fault.depth)])
    return fault_facts.FaultState(
        signal,
        _ProcessSpace(process, jvm),
        access=attempt(lambda: _access(process, fault)),
        machine=(process.memory, registers),
        sp=registers.sp,
        stack=stack,
        has_caller_on_stack=any(frame.registers.sp in (stack or ()) for frame in fault.frames[:reach]),
    )


def _is_in_abort(fault: Fault) -> bool:
    return any(is_abort(frame.site) for frame in fault.frames[:1])


class _ProcessSpace:
    """A process's memory map, as an AddressSpace."""

    def __init__(self, process: Process, jvm: Jvm | None) -> None:
        self.os = process.arch.os
        self.mappings = process.target.mappings()
        self.has_whole_map = process.target.has_whole_map
        self._modules = process.modules
        self._jvm = jvm

    def use_of(self, address: int) -> RegionKind | None:
        jvm = self._jvm
        if jvm is None or self._modules.at(address):
            return None
        if attempt(lambda: jvm.code.contains(address)):
            return RegionKind.CODE_CACHE
        if attempt(lambda: jvm.threads.holding(address)):
            return RegionKind.STACK
        return RegionKind.JAVA_HEAP if attempt(lambda: jvm.objects.in_heap(address)) else None

    def library_at(self, address: int) -> str | None:
        module = self._modules.at(address)
        return module.path if module else None


def _with_handler(process: Process, jvm: Jvm, fault: Fault, evidence: Evidence) -> Evidence:
    """Adds whose handler got the signal. With no handler and no death, a debugger has merely stopped the thread."""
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
        verdict, purpose = signals.judge(process, jvm, fault.tid, signal, top.registers)
        is_jvms = top.site.kind != Kind.NATIVE or top.site.module == jvm.library.name
        if verdict is signals.Verdict.HARMLESS:
            use = purpose
        elif verdict is signals.Verdict.UNSURE and is_jvms and handled is None:
            use = SignalUse.UNKNOWN
    return replace(evidence, jvm_handled=handled, handler=replacement, jvm_use=use)


def _access(process: Process, fault: Fault) -> Access | None:
    """Reads the kind of access from the error code that x86 saves of a page fault."""
    memory, layout = process.memory, process.arch.signal_frame
    record = layout.fault if layout else None
    if not fault.depth or record is None or fault.signal is None:
        return None
    context = fault.stack.frames[fault.depth - 1].registers.sp
    error, trap = memory.word(context + record.error_offset), memory.word(context + record.trap_offset)
    if trap != record.address_trap or memory.word(context + record.address_offset) != fault.signal.address:
        return None
    return fault_facts.page_fault_access(error)


def _stack_bounds(process: Process, jvm: Jvm | None, fault: Fault) -> range | None:
    outermost = fault.frames[-1].registers.sp
    if jvm and (thread := attempt(lambda: jvm.threads.find(fault.tid, outermost))):
        return range(thread.stack_low, thread.stack_high) if thread.stack_high - thread.stack_low < 1 << 62 else None
    if process.arch.maps_stacks_as_they_grow:
        return None
    mapping = process.mapping_at(outermost)
    return range(mapping.start, mapping.end) if mapping and "w" in (mapping.permissions or "w") else None
