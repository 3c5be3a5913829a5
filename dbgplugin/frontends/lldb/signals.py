"""`jwalk signals` in lldb: a stop hook that goes on unless a thread has crashed."""

from __future__ import annotations

import re
from contextlib import suppress

import lldb

from dbgplugin.commands import signals
from dbgplugin.frontends.lldb.sessions import LldbSessions
from dbgplugin.hotspot.code.signals import ROUTINE
from dbgplugin.model.errors import InputError, JstackWalkError
from dbgplugin.model.target import FAULTS
from dbgplugin.targets.lldb.target import target_of

_MACH_SETTING = "platform.plugin.darwin.ignored-exceptions"
_TOO_LATE = "jwalk: lldb is keeping this fault from the JVM; detach, give 'jwalk signals', and attach again\n"
_NO_REASON = (lldb.eStopReasonNone, lldb.eStopReasonInvalid)
_SIGTRAP = 5
_hooks: dict[int, str] = {}  # by debugger
_plugins: dict[int, LldbSessions] = {}  # lldb makes the hook, and gives it nothing of ours


def switch(plugin: LldbSessions, on: bool) -> None:
    if hook := _hooks.pop(plugin.debugger.GetID(), None):
        with suppress(InputError):  # the user may have deleted it, or its target
            plugin.execute(f"target stop-hook delete {hook}")
    known = plugin.debugger.GetSelectedPlatform().GetUnixSignals()
    # A real-time signal's name depends on the version of lldb, and Darwin has none.
    for name in filter(None, (known.GetSignalAsCString(int(n[3:])) if n[3:].isdigit() else n for n in ROUTINE)):
        with suppress(InputError):  # before version 15, lldb needs a process for this
            plugin.execute(f"process handle --pass true --stop {not on} --notify {not on} {name}")
    # Darwin turns a fault into a signal only if the debugger lets its Mach exception go by.
    with suppress(InputError):
        exceptions = "EXC_BAD_ACCESS|EXC_BAD_INSTRUCTION|EXC_ARITHMETIC"
        plugin.execute(f"settings set {_MACH_SETTING} {exceptions}" if on else f"settings clear {_MACH_SETTING}")
    if on:
        _plugins[plugin.debugger.GetID()] = plugin
        plugin.execute(f"script import {__name__}")
        added = plugin.execute(f"target stop-hook add --script-class {__name__}.PassTheJvmsSignals")
        _hooks[plugin.debugger.GetID()] = re.sub(r"\D", "", added)


def _has_sigtrap(thread: lldb.SBThread) -> bool:
    """Tells whether a thread stopped at a SIGTRAP that lldb does not know as its own."""
    return bool(thread.GetStopReason() == lldb.eStopReasonSignal and thread.GetStopReasonDataAtIndex(0) == _SIGTRAP)


class PassTheJvmsSignals:
    def __init__(self, target: lldb.SBTarget, arguments: lldb.SBStructuredData, _: object) -> None:
        pass

    def handle_stop(self, context: lldb.SBExecutionContext, stream: lldb.SBStream) -> bool:
        """Whether to stay stopped. lldb goes on if any call says so, so each call answers for all the threads."""
        process = context.GetProcess()
        stopped = [thread for thread in process if thread.GetStopReason() not in _NO_REASON]
        try:
            target = target_of(process)
            for thread in stopped:
                signal, tid = target.signal_of(thread), thread.GetThreadID()
                is_trap = signals.shares_sigtrap(target.arch) and _has_sigtrap(thread)
                if target.is_core or not (is_trap or (signal and signal.name in (*FAULTS, *ROUTINE))):
                    return True
                plugin = _plugins[process.GetTarget().GetDebugger().GetID()]
                plugin.turn_to(context)
                if signal is None:
                    is_jvms = signals.whose_trap(plugin.session(), target.registers(tid)) is signals.Trap.JVM
                    process.GetUnixSignals().SetShouldSuppress(_SIGTRAP, not is_jvms)
                    if is_jvms:
                        continue
                    return True
                if signals.is_crash(plugin.session(), tid, signal, target.registers(tid)):
                    return True
                if thread.GetStopReason() == lldb.eStopReasonException:
                    stream.Print(_TOO_LATE)  # going on would only fault again
                    return True
        except JstackWalkError:
            return True
        return not stopped
