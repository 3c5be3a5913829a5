"""`jstack-walk signals` in gdb: a catchpoint on faults, whose condition asks whether this one is a crash."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import gdb

from dbgplugin.commands import signals
from dbgplugin.hotspot.code.signals import FAULTS, ROUTINE
from dbgplugin.model.errors import JstackWalkError
from dbgplugin.targets.gdb.target import pending_signal, read_registers

if TYPE_CHECKING:
    from dbgplugin.frontends.gdb.sessions import GdbSessions

_CONDITION = "_jstack_walk_crashed"
_HANDLING = re.compile(r"^(SIG\w+)\s+(Yes|No)\s+(Yes|No)\s+(Yes|No)", re.MULTILINE)
_ACTIONS = ("stop", "print", "pass")


class SignalFilter(gdb.Function):
    """True if the signal that has stopped this thread is a crash, and not one that the JVM handles itself."""

    def __init__(self, debugger: GdbSessions) -> None:
        super().__init__(_CONDITION)
        self._debugger = debugger
        self._catchpoint: int | None = None
        self._earlier: dict[str, str] = {}

    def switch(self, on: bool) -> str:
        if self._catchpoint is not None:
            gdb.execute(f"delete {self._catchpoint}", to_string=True)
            self._catchpoint = None
        names = (*FAULTS, *ROUTINE)
        if on:
            for name, *answers in _HANDLING.findall(gdb.execute("info signals", to_string=True)):
                actions = [action if answer == "Yes" else f"no{action}" for action, answer in zip(_ACTIONS, answers)]
                if name in names:
                    self._earlier.setdefault(name, " ".join(actions))
            gdb.execute(f"handle {' '.join(names)} nostop noprint pass", to_string=True)
            gdb.execute(f"catch signal {' '.join(FAULTS)}", to_string=True)
            self._catchpoint = int(gdb.parse_and_eval("$bpnum"))
            gdb.execute(f"condition {self._catchpoint} ${_CONDITION}()", to_string=True)
        while self._earlier and not on:
            gdb.execute("handle {} {}".format(*self._earlier.popitem()), to_string=True)
        return signals.confirmation(on)

    def invoke(self, *_: gdb.Value) -> bool:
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
