"""`jstack-walk signals` in gdb: a catchpoint on faults, whose condition asks whether this one is a crash."""

from __future__ import annotations

import re
from contextlib import suppress

import gdb

from dbgplugin.arch import by_name
from dbgplugin.commands import signals
from dbgplugin.frontends.gdb.sessions import GdbSessions
from dbgplugin.hotspot.code.signals import ROUTINE
from dbgplugin.model.errors import JstackWalkError
from dbgplugin.model.target import FAULTS
from dbgplugin.targets.gdb.target import output_of, pending_signal, read_registers

_CONDITION = "_jstack_walk_crashed"
_HANDLING = re.compile(r"^(SIG\w+)\s+(Yes|No)\s+(Yes|No)\s+(Yes|No)", re.MULTILINE)
_ACTIONS = ("stop", "print", "pass")


class SignalFilter(gdb.Function):
    """True if the signal that has stopped this thread is a crash, and not one that the JVM handles itself."""

    def __init__(self, debugger: GdbSessions) -> None:
        super().__init__(_CONDITION)
        self._debugger = debugger
        self._catchpoints: list[int] = []
        self._passes_trap = False
        self._earlier: dict[str, str] = {}

    def switch(self, on: bool) -> None:
        while self._catchpoints:
            gdb.execute(f"delete {self._catchpoints.pop()}", to_string=True)
        self._pass_trap(False)
        names = (*FAULTS, *ROUTINE)
        if on:
            for name, *answers in _HANDLING.findall(output_of("info signals")):
                actions = [action if answer == "Yes" else f"no{action}" for action, answer in zip(_ACTIONS, answers)]
                if name in names:
                    self._earlier.setdefault(name, " ".join(actions))
            gdb.execute(f"handle {' '.join(names)} nostop noprint pass", to_string=True)
            self._catch(" ".join(FAULTS), "")
            with suppress(JstackWalkError):  # a CPU that is not supported
                if signals.shares_sigtrap(by_name(gdb.selected_inferior().architecture().name())):
                    self._catch("SIGTRAP", "1")
        while self._earlier and not on:
            gdb.execute("handle {} {}".format(*self._earlier.popitem()), to_string=True)

    def _catch(self, names: str, argument: str) -> None:
        gdb.execute(f"catch signal {names}", to_string=True)
        self._catchpoints.append(int(gdb.parse_and_eval("$bpnum")))
        gdb.execute(f"condition {self._catchpoints[-1]} ${_CONDITION}({argument})", to_string=True)

    def _pass_trap(self, on: bool) -> None:
        """Sets whether this SIGTRAP passes. Left on, gdb would pass those of its own breakpoints and steps too."""
        if on != self._passes_trap:
            gdb.execute(f"with confirm off -- handle SIGTRAP {'pass' if on else 'nopass'}", to_string=True)
            self._passes_trap = on

    def _at_trap(self) -> bool:
        whose = signals.Trap.DEBUGGER
        with suppress(JstackWalkError), self._debugger.unwinder.suspension():
            session = self._debugger.session()
            whose = signals.whose_trap(session, read_registers(session.process.arch, gdb.newest_frame()))
        self._pass_trap(whose is signals.Trap.JVM)
        return whose is signals.Trap.PROGRAM

    def invoke(self, *is_trap: gdb.Value) -> bool:
        if is_trap:
            return self._at_trap()
        signal, frame = pending_signal(), gdb.newest_frame()
        if signal is None:
            return False
        try:
            with self._debugger.unwinder.suspension():
                session = self._debugger.session()
                values = read_registers(session.process.arch, frame)
                return signals.is_crash(session, self._debugger.selected_tid(), signal, values)
        except JstackWalkError:
            return False  # if it is a crash, the JVM's abort will stop gdb
