"""lldb's breakpoints, as `jwalk break` needs them."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Mapping, Sequence

import lldb

from dbgplugin.commands.debugger import Hook, Test
from dbgplugin.commands.hit import Hit
from dbgplugin.frontends.lldb.sessions import LldbSessions, registers_of
from dbgplugin.model.errors import InputError, JstackWalkError
from dbgplugin.render.escape import printable

_HIDDEN, _TESTED = "jwalk_hook", "jwalk_test"
_LONGEST_NAME = 1 << 16
# By debugger and breakpoint, since lldb gives a callback nothing of ours.
_callbacks: dict[tuple[int, int], tuple[LldbSessions, Callable[[Hit], bool | None]]] = {}
# Addresses in no library, with the process that they hold for.
_loose: dict[tuple[int, int, int], list[int]] = {}


class LldbBreakpoints:
    """Sets the breakpoints of one target."""

    def __init__(self, plugin: LldbSessions, target: lldb.SBTarget) -> None:
        if not target.IsValid():
            raise InputError("there is no target", "make one with 'target create java', or attach to a process")
        self.target = target
        self._plugin = plugin
        self._hooks: dict[tuple[int | str, int], lldb.SBBreakpoint] = {}  # by place, and an address's process
        plugin.execute(f"script import {__name__}")
        # Breakpoints get their callback from a name, since lldb cannot set one while another runs.
        hidden = lldb.SBBreakpointName(target, _HIDDEN)
        hidden.SetScriptCallbackFunction(f"{__name__}.call_hook")
        lldb.SBBreakpointName(target, _TESTED).SetScriptCallbackFunction(f"{__name__}.call_test")
        for allow in (hidden.SetAllowList, hidden.SetAllowDelete, hidden.SetAllowDisable):
            allow(False)

    def create(self, name: str, addresses: Sequence[int], tid: int | None) -> int:
        arguments, anywhere = lldb.SBStructuredData(), lldb.SBFileSpecList()
        arguments.SetFromJSON(json.dumps({"name": name}))
        made = self.target.BreakpointCreateFromScript(f"{__name__}.Resolver", arguments, anywhere, anywhere)
        if tid is not None:
            made.SetThreadID(tid)
            made.SetOneShot(True)
        self.extend(made.GetID(), name, addresses)
        return int(made.GetID())

    def extend(self, number: int, name: str, addresses: Sequence[int]) -> None:
        """Adds locations, which last from run to run: lldb keeps an address as a place in its library."""
        made = self.target.FindBreakpointByID(number)
        for address in addresses:
            place = self.target.ResolveLoadAddress(address)
            if not place.GetSection().IsValid():
                _loose.setdefault(_in_this_process(made), []).append(address)
            error = _add_location(made, place)
            if error.Fail():
                self.say(f"lldb cannot put breakpoint {number} at {address:#x}: {error.GetCString()}")

    def retract(self, addresses: Collection[int]) -> None:
        """Does nothing: lldb itself drops the locations in a library that is unloaded."""

    def enable(self, number: int, on: bool) -> bool:
        made = self.target.FindBreakpointByID(number)
        was = bool(made.IsEnabled())
        made.SetEnabled(on)
        return was

    def only_if(self, number: int, test: Test) -> None:
        _callbacks[self.target.GetDebugger().GetID(), number] = self._plugin, test
        self.target.FindBreakpointByID(number).AddName(_TESTED)

    def exists(self, number: int) -> bool:
        return bool(self.target.FindBreakpointByID(number).IsValid())

    def set_hooks(self, hooks: Mapping[int | str, Hook]) -> None:
        target, process = self.target, self.target.GetProcess().GetUniqueID()
        wanted = {(place, 0 if isinstance(place, str) else process): hook for place, hook in hooks.items()}
        for key, made in self._hooks.items():
            if made.IsEnabled() != (key in wanted):
                made.SetEnabled(key in wanted)
        for key, hook in wanted.items():
            if key not in self._hooks:
                self._hooks[key] = self._hidden(key[0])
            _callbacks[target.GetDebugger().GetID(), self._hooks[key].GetID()] = self._plugin, hook

    def _hidden(self, place: int | str) -> lldb.SBBreakpoint:
        target = self.target
        if isinstance(place, str):
            made = target.BreakpointCreateByName(place)
        elif target.ResolveLoadAddress(place).GetSection().IsValid():
            made = target.BreakpointCreateByAddress(place)
        else:  # lldb would put a plain one in the next process too, whatever is at that address there
            made = target.FindBreakpointByID(self.create("", [place], None))
        made.AddName(_HIDDEN)
        return made

    def say(self, line: str) -> None:
        print(printable(line), flush=True)


class Resolver:
    """Finds a function by its name. Only a breakpoint with a scripted resolver can be given more locations."""

    def __init__(self, made: lldb.SBBreakpoint, arguments: lldb.SBStructuredData, _: object) -> None:
        self._breakpoint = made
        self._name = str(arguments.GetValueForKey("name").GetStringValue(_LONGEST_NAME) or "")

    def __callback__(self, context: lldb.SBSymbolContext) -> None:
        symbol = context.GetModule().FindSymbol(self._name, lldb.eSymbolTypeCode)
        if self._name and symbol.IsValid():
            _add_location(self._breakpoint, symbol.GetStartAddress())
        for address in _loose.get(_in_this_process(self._breakpoint), ()):  # lldb drops them as a library loads
            _add_location(self._breakpoint, self._breakpoint.GetTarget().ResolveLoadAddress(address))

    def get_short_help(self) -> str:
        return self._name


def _in_this_process(made: lldb.SBBreakpoint) -> tuple[int, int, int]:
    target = made.GetTarget()
    return target.GetDebugger().GetID(), target.GetProcess().GetUniqueID(), made.GetID()


def _add_location(made: lldb.SBBreakpoint, place: lldb.SBAddress) -> lldb.SBError:
    function = place.GetFunction()
    if function.IsValid() and function.GetStartAddress() == place:
        place.OffsetAddress(function.GetPrologueByteSize())
    return made.AddLocation(place)


def call_hook(frame: lldb.SBFrame, location: lldb.SBBreakpointLocation, _: object) -> bool:
    _call(frame, location)
    return False


def call_test(frame: lldb.SBFrame, location: lldb.SBBreakpointLocation, _: object) -> bool:
    return _call(frame, location) is not False


def _call(frame: lldb.SBFrame, location: lldb.SBBreakpointLocation) -> bool | None:
    thread = frame.GetThread()
    process = thread.GetProcess()
    plugin, callback = _callbacks[process.GetTarget().GetDebugger().GetID(), location.GetBreakpoint().GetID()]
    try:
        session = plugin.session_of(process)
        return callback(Hit(session, thread.GetThreadID(), registers_of(session.process.arch, frame)))
    except JstackWalkError as error:
        print(f"jwalk: 'break' may miss a call: {printable(str(error))}")
    return None
