"""Finds the faults in a Windows process. Its minidump names the exception, unless the JVM gave up by itself."""

from __future__ import annotations

from collections.abc import Sequence

from dbgplugin.arch.windows_exceptions import posix_name
from dbgplugin.hotspot.code.signals import Verdict, judge
from dbgplugin.model.owners import is_jvm
from dbgplugin.model.stack import Stack
from dbgplugin.model.target import FAULTS, OsThread
from dbgplugin.survey.dumping_thread import WRITERS
from dbgplugin.survey.fault import Fault, FaultFinder, native_frames

_BREAK_IN = "DbgUiRemoteBreakin"  # what the thread runs that a debugger starts, to stop a process
_TOP_FRAMES = 2
_MAY_BE_OWN_ERROR = (
    "thread {} wrote this minidump of its own process, as the JVM does at a fatal error that raises no exception;"
    " only the hs_err log can name that error"
)


class WindowsFaultFinder(FaultFinder):
    def faults(self, threads: Sequence[OsThread], whole: Sequence[Stack]) -> list[Fault]:
        stacks = {stack.tid: stack for stack in whole}
        found: dict[int, Fault] = {}
        for thread in sorted((one for one in threads if one.signal or one.writes_dump), key=lambda one: not one.signal):
            stack = stacks.get(thread.tid) or self._whole_stack(thread)
            if fault := _raised(thread, stack) if thread.signal else self._in_jvm_filter(stack) or _reporting(stack):
                found[thread.tid] = fault
        for fault in filter(None, map(self._in_jvm_filter, whole)):
            found.setdefault(fault.tid, fault)
        if not found and (writer := next((thread for thread in threads if thread.writes_dump), None)):
            self._process.warn(_MAY_BE_OWN_ERROR.format(writer.tid))
        return list(found.values())

    def _in_jvm_filter(self, stack: Stack) -> Fault | None:
        """Finds a fault that has reached the JVM's exception filter, and is none that the JVM handles routinely."""
        fault = self._handled(stack)
        if not (fault and fault.signal and fault.frames):
            return None
        signal = fault.signal._replace(name=posix_name(fault.signal.name))
        if not any(is_jvm(frame.site) for frame in stack.frames[: fault.depth]):
            return None
        if signal.name == "SIGTRAP":  # the filter passes a breakpoint on, and the JVM then fails a check of its own
            return fault
        if signal.name not in FAULTS or self._jvm is None:
            return None
        verdict, _ = judge(self._process, self._jvm, fault.tid, signal, fault.frames[0].registers)
        return fault if verdict is Verdict.CRASH else None


def _raised(thread: OsThread, stack: Stack) -> Fault | None:
    places = ((frame.registers.pc, frame.registers.sp) for frame in stack.frames)
    depth = next((at for at, place in enumerate(places) if place == thread.raised_at), 0)
    if any(frame.site.symbol == _BREAK_IN for frame in stack.frames[depth : depth + _TOP_FRAMES]):
        return None
    return Fault(thread.tid, thread.signal, stack, depth)


def _reporting(stack: Stack) -> Fault | None:
    """Recognises the JVM as it writes a minidump, which it does only on its way to death."""
    sites = [frame.site for frame in native_frames(stack)]
    for depth, (callee, caller) in enumerate(zip(sites, sites[1:]), 1):
        if stack.tid is not None and (callee.module or "").lower() in WRITERS and is_jvm(caller):
            return Fault(stack.tid, None, stack, depth)
    return None
