"""lldb's breakpoints, as `jwalk break` needs them."""

from __future__ import annotations

import lldb

from dbgplugin.commands.debugger import Hook
from dbgplugin.frontends.lldb.sessions import LldbSessions, registers_of
from dbgplugin.model.errors import InputError, JstackWalkError
from dbgplugin.render.escape import printable

_HIDDEN = "jwalk_hook"
_hooks: dict[tuple[int, int], tuple[LldbSessions, Hook]] = {}  # by debugger and breakpoint; lldb gives nothing of ours


class LldbBreakpoints:
    """Sets the breakpoints of one target."""

    def __init__(self, plugin: LldbSessions, target: lldb.SBTarget) -> None:
        if not target.IsValid():
            raise InputError("there is no target", "make one with 'target create java', or attach to a process")
        self.target = target
        self._plugin = plugin
        self._keys: set[str] = set()
        plugin.execute(f"script import {__name__}")
        # Hooks get their callback from this name, since lldb cannot set one while another runs.
        name = lldb.SBBreakpointName(target, _HIDDEN)
        name.SetScriptCallbackFunction(f"{__name__}.call_hook")
        for allow in (name.SetAllowList, name.SetAllowDelete, name.SetAllowDisable):
            allow(False)

    def at_name(self, name: str) -> int:
        return int(self.target.BreakpointCreateByName(name).GetID())

    def at_function(self, address: int) -> int:
        place = self.target.ResolveLoadAddress(address)
        function = place.GetFunction()
        if function.IsValid() and function.GetStartAddress() == place:
            place.OffsetAddress(function.GetPrologueByteSize())
        return int(self.target.BreakpointCreateBySBAddress(place).GetID())

    def exists(self, number: int) -> bool:
        return bool(self.target.FindBreakpointByID(number).IsValid())

    def hook(self, key: str, address: int | None, hook: Hook) -> None:
        """Sets a hook, which lasts from run to run: lldb keeps an address as a place in its library."""
        if key in self._keys:
            return
        self._keys.add(key)
        target = self.target
        made = target.BreakpointCreateByName(key) if address is None else target.BreakpointCreateByAddress(address)
        _hooks[target.GetDebugger().GetID(), made.GetID()] = self._plugin, hook
        made.AddName(_HIDDEN)


def call_hook(frame: lldb.SBFrame, location: lldb.SBBreakpointLocation, _: object) -> bool:
    process = frame.GetThread().GetProcess()
    plugin, hook = _hooks[process.GetTarget().GetDebugger().GetID(), location.GetBreakpoint().GetID()]
    try:
        session = plugin.session_of(process)
        hook(session, registers_of(session.process.arch, frame))
    except JstackWalkError as error:
        print(f"jwalk: 'break' may miss a native method: {printable(str(error))}")
    return False
