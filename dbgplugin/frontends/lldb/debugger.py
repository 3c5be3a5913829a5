"""lldb's side of the command."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from weakref import WeakValueDictionary

import lldb

from dbgplugin.commands import completion
from dbgplugin.commands.debugger import Evaluated, Selection
from dbgplugin.commands.print import summarise
from dbgplugin.frontends import command_line
from dbgplugin.frontends.lldb import hooks, signals
from dbgplugin.frontends.lldb.backtrace import FrameNotes, unaided_frames
from dbgplugin.frontends.lldb.breakpoints import LldbBreakpoints
from dbgplugin.frontends.lldb.provider import ProvidedFrames
from dbgplugin.frontends.lldb.sessions import LldbSessions, registers_of
from dbgplugin.model.comparison import Backtrace
from dbgplugin.model.descriptor import Arch
from dbgplugin.model.errors import InputError
from dbgplugin.model.options import FileSearch
from dbgplugin.survey.session import Session
from dbgplugin.targets.lldb.common import core_path_of
from dbgplugin.targets.lldb.target import target_of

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
    run = command_line.run
    complete = completion.complete

    def __init__(self, debugger: lldb.SBDebugger) -> None:
        super().__init__(debugger)
        self.notes = FrameNotes(self)
        # By process and thread.
        self._provided: WeakValueDictionary[tuple[int, int], ProvidedFrames] = WeakValueDictionary()
        self._breakpoints: list[LldbBreakpoints] = []
        self._advised_at = 0  # a stop's id

    @contextmanager
    def stopped(self, search: FileSearch) -> Iterator[Session]:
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

    def core_path(self) -> str | None:
        return core_path_of(self.context.GetProcess())

    def is_live(self) -> bool:
        return not target_of(self.context.GetProcess()).is_core

    def selected_tid(self) -> int:
        return int(self.context.GetThread().GetThreadID())

    def selection(self) -> Selection:
        frame, provided = self.context.GetFrame(), self._provided_for(self.context.GetThread())
        ours = provided.ours.get(frame.GetFrameID()) if provided else self.notes.index_of(frame)
        return Selection(self.selected_tid(), frame.GetSP(), ours)

    def has_just_stepped_in_java(self, frame: lldb.SBFrame) -> bool:
        """Whether a step has ended in code that the JVM generated. It says so once for each stop."""
        thread = frame.GetThread()
        process = thread.GetProcess()
        if frame.GetFrameID() or thread.GetStopReason() != lldb.eStopReasonPlanComplete:
            return False
        is_new, self._advised_at = self._advised_at != process.GetStopID(), process.GetStopID()
        return is_new and not frame.GetModule().IsValid()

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

    def provide(self, frames: lldb.SBFrameList) -> ProvidedFrames:
        thread = frames.GetThread()
        provided = self._provided[thread.GetProcess().GetUniqueID(), thread.GetThreadID()] = ProvidedFrames(
            self, frames
        )
        return provided

    def summary(self, thread: lldb.SBThread, value: int, c_type: str) -> str:
        session = self.session_of(thread.GetProcess())
        registers = registers_of(session.process.arch, thread.GetFrameAtIndex(0))
        return summarise(session, value, c_type, thread.GetThreadID(), registers)

    def _provided_for(self, thread: lldb.SBThread) -> ProvidedFrames | None:
        process = thread.GetProcess()
        if not hooks.has_provider(process.GetTarget()) or not thread.GetFrameAtIndex(0).IsValid():
            return None
        return self._provided.get((process.GetUniqueID(), thread.GetThreadID()))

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

    def c_names(self, typed: str) -> list[str]:
        variables = self.context.GetFrame().GetVariables(True, True, True, True)  # arguments, locals, statics; in scope
        return [name for variable in variables if (name := variable.GetName() or "").startswith(typed)]

    def breakpoints(self) -> LldbBreakpoints:
        target = self.debugger.GetSelectedTarget()
        if not any(target == known.target for known in self._breakpoints):
            self._breakpoints.append(LldbBreakpoints(self, target))
        return next(known for known in self._breakpoints if known.target == target)

    def has_process(self) -> bool:
        return self.context.GetProcess().GetState() in (*_STOPPED, *_RUNNING)

    def pass_signals(self, on: bool) -> None:
        signals.switch(self, on)

    def show_java_frames(self, setting: str | None) -> str:
        if setting == "frames" and not hooks.HAS_PROVIDERS:
            raise InputError("only lldb 22 and later take frames from a script", "use 'jwalk bt on'")
        if setting is not None:
            hooks.show_java_frames(self.debugger, setting)
        return _BT_STATES[hooks.setting_of(self.debugger)]
