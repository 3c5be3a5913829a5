"""lldb's side of the command."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import lldb

from dbgplugin.frontends.lldb.sessions import LldbSessions
from dbgplugin.model.comparison import Backtrace, DebuggerFrame
from dbgplugin.model.errors import InputError
from dbgplugin.model.options import FileSearch
from dbgplugin.targets.lldb.target import target_of
from dbgplugin.walk.session import Session

_STOPPED = (lldb.eStateStopped, lldb.eStateCrashed, lldb.eStateSuspended)
_RUNNING = (lldb.eStateRunning, lldb.eStateStepping, lldb.eStateLaunching, lldb.eStateAttaching)


class Lldb(LldbSessions):
    name = "lldb"
    command = "jwalk"

    @contextmanager
    def visit(self, search: FileSearch) -> Iterator[Session]:
        state = self.context.GetProcess().GetState()
        if state in _RUNNING:
            raise InputError("the process is running", "stop it with Ctrl-C or 'process interrupt'")
        if state not in _STOPPED:
            raise InputError("there is no process", "'run' or 'attach PID' one, or 'target create --core FILE'")
        if search != FileSearch():
            self._search = search
        yield self.session()

    def is_live(self) -> bool:
        return not target_of(self.context.GetProcess()).is_core

    def selected_tid(self) -> int:
        return int(self.context.GetThread().GetThreadID())

    def backtraces(self, limits: Mapping[int, int]) -> dict[int, Backtrace]:
        threads = {tid: self.context.GetProcess().GetThreadByID(tid) for tid in limits}
        return {tid: _backtrace(thread, limits[tid]) for tid, thread in threads.items() if thread.IsValid()}

    def evaluate(self, expression: str) -> int:
        options = lldb.SBExpressionOptions()
        options.SetAllowJIT(False)  # we run no code in the target
        options.SetSuppressPersistentResult(True)
        frame = self.context.GetFrame()
        value = frame.FindRegister(expression[1:]) if expression.startswith("$") else lldb.SBValue()
        if not value.IsValid():
            scope = frame if frame.IsValid() else self.context.GetTarget()
            value = scope.EvaluateExpression(f"(unsigned long long)({expression})", options)
        if not value.GetError().Success():
            lines = (value.GetError().GetCString() or "there is no process").splitlines()
            why = next((line for line in lines if "error:" in line), lines[0]).rpartition("error: ")[2]
            raise InputError(f"lldb cannot make an address of '{expression}': {why}")
        return int(value.GetValueAsUnsigned())

    def switch(self, feature: str, on: bool | None) -> str:
        from dbgplugin.frontends.lldb import signals as lldb_signals

        return lldb_signals.switch(self, bool(on))


def _backtrace(thread: lldb.SBThread, limit: int) -> Backtrace:
    frames: list[DebuggerFrame] = []
    held = None  # lldb gives the frame that holds an inlined call the pc at which that call starts
    for index in range(limit):
        frame = thread.GetFrameAtIndex(index)
        if not frame.IsValid():
            return Backtrace(frames)
        name = frame.GetFunctionName()
        if name and name.startswith("___lldb_unnamed_symbol"):
            name = None
        sp = None if frame.GetSP() == lldb.LLDB_INVALID_ADDRESS else frame.GetSP()
        pc = frame.GetPC() if held is None else held
        held = pc if frame.IsInlined() else None
        frames.append(DebuggerFrame(pc, sp, name, frame.IsInlined() or frame.IsArtificial()))
    return Backtrace(frames, cut=thread.GetFrameAtIndex(limit).IsValid())
