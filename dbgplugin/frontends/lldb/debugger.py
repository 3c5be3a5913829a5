"""lldb's side of the command."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

import lldb

from dbgplugin.commands.debugger import Evaluated
from dbgplugin.frontends.lldb import hooks
from dbgplugin.frontends.lldb.backtrace import FrameNotes, unaided_frames
from dbgplugin.frontends.lldb.sessions import LldbSessions
from dbgplugin.model.comparison import Backtrace
from dbgplugin.model.descriptor import Arch
from dbgplugin.model.errors import InputError
from dbgplugin.model.options import FileSearch
from dbgplugin.survey.session import Session
from dbgplugin.targets.lldb.target import target_of

if TYPE_CHECKING:
    from dbgplugin.commands.breaking import NativeBreaks
    from dbgplugin.commands.java_frames import JavaView, Selection
    from dbgplugin.frontends.lldb.provider import ProvidedFrames

_NAMESAKES = 100
_BT_STATES = {
    "on": "on",
    "off": "off",
    "frames": "frames of lldb's. So 'thread return' crashes lldb, and a script's commands can hang it at a stop",
}
_STOPPED = (lldb.eStateStopped, lldb.eStateCrashed, lldb.eStateSuspended)
_RUNNING = (lldb.eStateRunning, lldb.eStateStepping, lldb.eStateLaunching, lldb.eStateAttaching)


class Lldb(LldbSessions):
    name = "lldb"
    command = "jwalk"

    def __init__(self, debugger: lldb.SBDebugger) -> None:
        super().__init__(debugger)
        self.notes = FrameNotes(self)
        self.provided: WeakValueDictionary[tuple[int, int], ProvidedFrames] = (
            WeakValueDictionary()
        )  # by process and thread
        self._breaks: list[tuple[lldb.SBTarget, NativeBreaks]] = []

    @cached_property
    def view(self) -> JavaView:
        from dbgplugin.commands.java_frames import JavaView

        return JavaView(self.command, self.sources)

    @contextmanager
    def visit(self, search: FileSearch) -> Iterator[Session]:
        state = self.context.GetProcess().GetState()
        if state in _RUNNING:
            raise InputError("the process is running", "stop it with Ctrl-C or 'process interrupt'")
        if state not in _STOPPED:
            raise InputError("there is no process", "'run' or 'attach PID' one, or 'target create --core FILE'")
        if search != FileSearch():
            self._search = search
        session = self.session()
        session.disassemble = self.disassemble
        yield session

    def is_live(self) -> bool:
        return not target_of(self.context.GetProcess()).is_core

    def selected_tid(self) -> int:
        return int(self.context.GetThread().GetThreadID())

    def selection(self) -> Selection:
        from dbgplugin.commands.java_frames import Selection

        frame, provided = self.context.GetFrame(), self._provided_for(self.context.GetThread())
        ours = provided.ours.get(frame.GetFrameID()) if provided else self.notes.index_of(frame)
        return Selection(self.selected_tid(), frame.GetSP(), ours)

    def disassemble(self, arch: Arch, code: bytes, pc: int) -> str | None:
        target = self.context.GetTarget()
        first = target.GetInstructions(target.ResolveLoadAddress(pc), code).GetInstructionAtIndex(0)
        return f"{first.GetMnemonic(target)} {first.GetOperands(target)}".strip() if first.IsValid() else None

    def backtraces(self, limits: Mapping[int, int]) -> dict[int, Backtrace]:
        found = {}
        for tid, limit in limits.items():
            if (thread := self.context.GetProcess().GetThreadByID(tid)).IsValid():
                provided = self._provided_for(thread)
                frames = (
                    provided.unaided(limit + 1)
                    if provided
                    else [*islice(unaided_frames(thread.GetFrameAtIndex), limit + 1)]
                )
                found[tid] = Backtrace(frames[:limit], cut=len(frames) > limit)
        return found

    def _provided_for(self, thread: lldb.SBThread) -> ProvidedFrames | None:
        process = thread.GetProcess()
        if not hooks.has_provider(process.GetTarget()) or not thread.GetFrameAtIndex(0).IsValid():
            return None
        return self.provided.get((process.GetUniqueID(), thread.GetThreadID()))

    def evaluate(self, expression: str) -> Evaluated:
        options = lldb.SBExpressionOptions()
        options.SetAllowJIT(False)  # we run no code in the target
        options.SetSuppressPersistentResult(True)
        frame, target = self.context.GetFrame(), self.context.GetTarget()
        if expression == "$pc" and frame.IsValid() and not frame.FindRegister("pc").IsValid():
            return Evaluated(frame.GetPC())  # of a provided frame, which has no registers
        value = frame.FindRegister(expression[1:]) if expression.startswith("$") else lldb.SBValue()
        if expression.isidentifier():
            # To lldb's compiler, a name such as id or weak_order may be a keyword or the C++ library's.
            local = frame.FindVariable(expression)
            variables = [local] if local.IsValid() else target.FindGlobalVariables(expression, _NAMESAKES)
            value = next(filter(hooks.jni_type, variables), value)
        if not value.IsValid():
            scope = frame if frame.IsValid() else target
            value = scope.EvaluateExpression(expression, options)
            if not value.GetError().Success() or not value.GetType().GetCanonicalType().IsPointerType():
                value = scope.EvaluateExpression(f"(unsigned long long)({expression})", options)
        if not value.GetError().Success():
            lines = (value.GetError().GetCString() or "there is no process").splitlines()
            why = next((line for line in lines if "error:" in line), lines[0]).rpartition("error: ")[2]
            raise InputError(f"lldb cannot make an address of '{expression}': {why}")
        return Evaluated(int(value.GetValueAsUnsigned()), hooks.jni_type(value))

    def native_breaks(self) -> NativeBreaks:
        from dbgplugin.commands.breaking import NativeBreaks
        from dbgplugin.frontends.lldb.breakpoints import LldbBreakpoints

        target = self.debugger.GetSelectedTarget()
        if not any(target == known for known, _ in self._breaks):
            self._breaks.append((target, NativeBreaks(LldbBreakpoints(self, target))))
        return next(breaks for known, breaks in self._breaks if known == target)

    def has_process(self) -> bool:
        return self.context.GetProcess().GetState() in (*_STOPPED, *_RUNNING)

    def switch(self, feature: str, setting: str | None) -> str:
        if feature == "bt":
            if setting == "frames" and not hooks.HAS_PROVIDERS:
                raise InputError("only lldb 22 and later take frames from a script", "use 'jwalk bt on'")
            if setting is not None:
                hooks.show_java_frames(self.debugger, setting)
            return f"Java frames in lldb's own backtrace are {_BT_STATES[hooks.setting_of(self.debugger)]}."
        from dbgplugin.frontends.lldb import signals as lldb_signals

        return lldb_signals.switch(self, setting == "on")
