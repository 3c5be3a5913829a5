"""gdb's side of the command."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property

import gdb

from dbgplugin.commands import completion
from dbgplugin.commands.debugger import Evaluated, Selection
from dbgplugin.commands.print import summarise
from dbgplugin.frontends import command_line
from dbgplugin.frontends.gdb.breakpoints import GdbBreakpoints
from dbgplugin.frontends.gdb.frames import JavaFrames
from dbgplugin.frontends.gdb.hooks import CAN_UNWIND, Unwinder, jni_type
from dbgplugin.frontends.gdb.sessions import GdbSessions, core_path_of
from dbgplugin.frontends.gdb.signals import SignalFilter
from dbgplugin.model.comparison import Backtrace, DebuggerFrame
from dbgplugin.model.descriptor import Arch
from dbgplugin.model.errors import InputError, JstackWalkError, TargetError
from dbgplugin.model.options import FileSearch
from dbgplugin.survey.session import Session
from dbgplugin.targets.gdb.target import GdbTarget, connection_type, output_of, pending_signal, read_registers, tid_of

_VIRTUAL_FRAMES = (gdb.INLINE_FRAME, gdb.TAILCALL_FRAME)


class Gdb(GdbSessions):
    name = "gdb"
    command = "jstack-walk"
    run = command_line.run
    complete = completion.complete

    def __init__(self, unwinder: Unwinder, stopped_thread: Callable[[], gdb.InferiorThread | None]) -> None:
        super().__init__(unwinder)
        self._stopped_thread = stopped_thread
        self.frames = JavaFrames(self)

    @cached_property
    def _signal_filter(self) -> SignalFilter:
        return SignalFilter(self)

    @cached_property
    def _breakpoints(self) -> GdbBreakpoints:
        return GdbBreakpoints(self)

    def forget_process(self) -> None:
        super().forget_process()
        self.frames.forget(files_changed=True)

    @contextmanager
    def stopped(self, search: FileSearch) -> Iterator[Session]:
        thread = gdb.selected_thread()
        if not self.has_process():
            raise InputError("there is no process", "'run' or 'attach PID' one, or open a core with 'core-file FILE'")
        if thread.is_running():
            raise InputError("the process is running", "stop it with Ctrl-C or 'interrupt'")
        if search != FileSearch():
            self._search = search
        with self._selection_kept():
            signals = {}
            for suspect in (self._stopped_thread(), thread):
                if suspect and suspect.is_valid() and suspect.is_stopped() and suspect.inferior == thread.inferior:
                    suspect.switch()
                    if signal := pending_signal():
                        signals[tid_of(suspect)] = signal
            session = self.prepared_session(signals)
            session.disassemble = self.disassemble
            yield session

    @contextmanager
    def _selection_kept(self) -> Iterator[None]:
        """Puts the user's thread and frame back afterwards. Our unwinder is off, as switching in it crashes gdb."""
        thread, frame = gdb.selected_thread(), None
        with suppress(gdb.error):  # a thread whose registers cannot be read has no frame
            frame = gdb.selected_frame()
        try:
            with self.unwinder.suspension():
                yield
        finally:
            thread.switch()
            gdb.invalidate_cached_frames()
            if frame is not None and frame.is_valid():
                frame.select()

    def core_path(self) -> str | None:
        path = core_path_of(gdb.selected_inferior())
        return path if path and os.path.isfile(path) else None

    def is_live(self) -> bool:
        return self.cache.target is not None and connection_type(gdb.selected_inferior()) != "core"

    def backtraces(self, limits: Mapping[int, int]) -> dict[int, Backtrace]:
        found = {}
        if limits:
            target = GdbTarget(gdb.selected_inferior())
            gdb.invalidate_cached_frames()
            for tid, limit in limits.items():
                with suppress(TargetError):  # the walk has said why
                    found[tid] = _backtrace(target.select(tid), limit)
        return found

    def is_in_java(self) -> bool:
        """Whether the selected thread is stopped in code that the JVM generated."""
        with suppress(JstackWalkError, gdb.error):
            frame = gdb.newest_frame()
            jvm = self.session().jvm if frame.name() is None else None
            return jvm is not None and jvm.code.contains(frame.pc())
        return False

    def disassemble(self, arch: Arch, code: bytes, pc: int) -> str | None:
        with suppress(gdb.error):
            return " ".join(str(gdb.selected_inferior().architecture().disassemble(pc)[0]["asm"]).split())
        return None

    def has_process(self) -> bool:
        return bool(gdb.selected_inferior().pid) and gdb.selected_thread() is not None

    def selection(self) -> Selection:
        try:
            frame = gdb.selected_frame()
        except gdb.error:
            return Selection(self.selected_tid() if gdb.selected_thread() else 0, None)
        return Selection(self.selected_tid(), _sp(frame), self.frames.index_of(frame))

    def breakpoints(self) -> GdbBreakpoints:
        return self._breakpoints

    def summary(self, value: int, c_type: str) -> str:
        session = self.session()
        registers = read_registers(session.process.arch, gdb.newest_frame())
        return summarise(session, value, c_type, self.selected_tid(), registers)

    def evaluate(self, expression: str) -> Evaluated:
        try:
            with _no_calls():
                value = gdb.parse_and_eval(expression)
            by_address = value.type.strip_typedefs().code in (gdb.TYPE_CODE_FUNC, gdb.TYPE_CODE_ARRAY)
            return Evaluated(int(value.address if by_address and value.address is not None else value), jni_type(value))
        except gdb.error as error:
            raise InputError(f"gdb cannot make an address of '{expression}': {error}") from None

    def c_names(self, typed: str) -> list[str]:
        if not typed.isidentifier():
            return []
        return re.findall(r"^output (\w+)$", output_of(f"complete output {typed}"), re.MULTILINE)

    def pass_signals(self, on: bool) -> None:
        self._signal_filter.switch(on)

    def show_java_frames(self, setting: str | None) -> str:
        on = setting == "on"
        unwinder = self.unwinder
        if on and not CAN_UNWIND:
            raise InputError("Java frames in gdb's own backtrace need gdb 11 or later", "use 'jstack-walk' alone")
        if setting is not None and on != unwinder.enabled:
            unwinder.enabled = on
            gdb.invalidate_cached_frames()
        return "on" if unwinder.enabled else "off"


@contextmanager
def _no_calls() -> Iterator[None]:
    allowed = gdb.parameter("may-call-functions")
    gdb.execute("set may-call-functions off")
    try:
        yield
    finally:
        gdb.execute(f"set may-call-functions {'on' if allowed else 'off'}")


def _backtrace(frame: gdb.Frame | None, limit: int) -> Backtrace:
    frames: list[DebuggerFrame] = []
    with suppress(gdb.error):  # where `bt` would end with an error
        while frame is not None:
            if len(frames) == limit:
                return Backtrace(frames, cut=True)
            name = "<signal handler called>" if frame.type() == gdb.SIGTRAMP_FRAME else frame.name()
            frames.append(DebuggerFrame(frame.pc(), _sp(frame), name, frame.type() in _VIRTUAL_FRAMES))
            frame = frame.older()
    return Backtrace(frames)


def _sp(frame: gdb.Frame) -> int | None:
    try:
        return int(frame.read_register("sp"))
    except gdb.error:
        return None
