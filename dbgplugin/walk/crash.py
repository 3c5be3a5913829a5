"""Finds the fault that a crash began with. The JVM's handler ends in an abort, which hides it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from dbgplugin.hotspot.code.unsafe_calls import unsafe_call
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.model.errors import TargetError
from dbgplugin.model.frames import Kind, StackFrame
from dbgplugin.model.report import Crash
from dbgplugin.model.target import SI_USER, Signal
from dbgplugin.model.walk import Stack, Walk
from dbgplugin.native.unwind.native import NativeUnwinder
from dbgplugin.process.process import Process
from dbgplugin.walk.evidence import gather
from dbgplugin.walk.fault import Fault as Found

MAX_CRASHES = 100
# A target leaves out the SIGTRAP with which a debugger stops it.
_FATAL = frozenset({"SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE", "SIGABRT", "SIGSYS", "SIGTRAP"})


class Fault(NamedTuple):
    tid: int
    signal: Signal
    frames: Sequence[StackFrame]  # the faulting one and its caller, as far as they are known

    def in_report(self, stacks: list[Stack], jvm: Jvm | None) -> Crash:
        """The report may show that thread in another mode, cut short, or not at all."""
        frames = next((stack.frames for stack in stacks if stack.tid == self.tid), [])
        place = self.frames and (self.frames[0].registers.pc, self.frames[0].registers.sp)
        index = next((i for i, f in enumerate(frames) if (f.registers.pc, f.registers.sp) == place), None)
        # Unsafe.copyMemory becomes the call of a stub.
        code = next((frame.site for frame in self.frames if frame.site.kind != Kind.STUB), None)
        unsafe = unsafe_call(jvm, code.pc) if jvm and code else None
        return Crash(self.tid, self.signal.name, self.signal.address, index, self.signal.code, unsafe)


def is_fatal(signal: Signal | None) -> bool:
    return signal is not None and signal.name in _FATAL


def find_sender(unwinder: NativeUnwinder, stacks: Sequence[Stack], signal: Signal) -> Fault | None:
    """A crash handler may end by sending a signal to the whole process, and any thread may take that."""
    for stack in stacks if signal.code == SI_USER else ():
        fault = find_fault(unwinder, stack, signal)
        if fault and fault.signal.address is not None:
            is_sending = (stack.frames[0].site.symbol or "").endswith("kill")
            if is_sending or fault.signal.name == signal.name:
                return fault
    return None


def find_fault(unwinder: NativeUnwinder, stack: Stack, signal: Signal | None) -> Fault | None:
    """`signal` is the one that stopped or killed this thread, if any."""
    if stack.tid is None:
        return None
    fault = Fault(stack.tid, signal, stack.frames[:2]) if signal and is_fatal(signal) else None
    # The JVM also handles faults in normal running, so a handler on the stack is no crash by itself.
    is_dying = fault is not None
    for index, frame in enumerate(takewhile(lambda frame: frame.site.method is None, stack.frames)):
        is_dying = is_dying or (frame.site.symbol or "").startswith("VMError::report_and_die")
        if frame.site.kind != Kind.SIGNAL or not is_dying:
            continue
        try:
            handled = unwinder.signal_at(frame.registers)
        except TargetError:
            continue
        # Reporting a crash can fault again, so the outermost is the original.
        if handled and is_fatal(handled):
            fault = Fault(stack.tid, handled, stack.frames[index + 1 : index + 3])
    return fault


def add_crashes(walk: Walk, process: Process, jvm: Jvm | None, faults: Sequence[Found]) -> None:
    """The walk may show their threads in another mode, cut short, or not at all."""
    faults = faults[:MAX_CRASHES]
    crashes = [_crash(process, jvm, fault, fault is faults[0]) for fault in faults]
    shown = {stack.tid: stack for stack in walk.threads}
    if any(shown.get(fault.tid) is not fault.stack for fault in faults):
        walk.unabridged = Walk(walk.jvm, [fault.stack for fault in faults], crashes[0], other_crashes=crashes[1:])
        crashes = [replace(crash, frame=walk.shown_index(crash.tid, crash.frame)) for crash in crashes]
    walk.crash, *walk.other_crashes = crashes


def _crash(process: Process, jvm: Jvm | None, fault: Found, is_first: bool) -> Crash:
    signal = fault.signal
    # Unsafe.copyMemory becomes the call of a stub.
    code = next((frame.site for frame in fault.frames[:2] if frame.site.kind != Kind.STUB), None)
    return Crash(
        fault.tid,
        signal.name if signal else None,
        signal.address if signal else None,
        fault.depth if fault.frames else None,
        signal.code if signal else None,
        unsafe_call(jvm, code.pc) if jvm and code else None,
        evidence=gather(process, jvm, fault, is_first),
    )
