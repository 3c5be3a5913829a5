"""gdb's side of the command."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import gdb

from dbgplugin.frontends.gdb.plugin import CAN_UNWIND, Plugin
from dbgplugin.model.comparison import Backtrace, DebuggerFrame
from dbgplugin.model.errors import InputError, TargetError
from dbgplugin.model.options import FileSearch
from dbgplugin.model.target import Signal
from dbgplugin.targets.gdb.target import GdbTarget, connection_type, pending_signal, tid_of

if TYPE_CHECKING:
    from dbgplugin.commands.attachment import Attachment
    from dbgplugin.frontends.gdb.frames import JavaFrames
    from dbgplugin.frontends.gdb.signals import SignalFilter
    from dbgplugin.walk.session import Session

_VIRTUAL_FRAMES = (gdb.INLINE_FRAME, gdb.TAILCALL_FRAME)


class Gdb:
    name = "gdb"
    command = "jstack-walk"

    def __init__(self, plugin: Plugin) -> None:
        self.plugin = plugin
        self._search = FileSearch()  # the last that the user gave, which `bt` then uses too
        self._core_paths: dict[object, str | None] = {}

    @cached_property
    def frames(self) -> JavaFrames:
        from dbgplugin.frontends.gdb.frames import JavaFrames

        return JavaFrames(self)

    @cached_property
    def _signal_filter(self) -> SignalFilter:
        from dbgplugin.frontends.gdb.signals import SignalFilter

        return SignalFilter(self)

    @cached_property
    def attachment(self) -> Attachment[GdbTarget]:
        from dbgplugin.commands.attachment import Attachment

        return Attachment()

    def forget_process(self) -> None:
        self.attachment.close()
        self._core_paths.clear()
        self.frames.forget(files_changed=True)
        self._search = FileSearch()

    def session(self, signals: Mapping[int, Signal] | None = None) -> Session:
        """Selects no thread and runs no command in a live process, so it is safe inside an unwinder."""
        inferior = gdb.selected_inferior()
        process = inferior.num, inferior.pid, getattr(inferior, "connection_num", 0), inferior.progspace.filename
        if process not in self._core_paths:
            self._core_paths[process] = _core_path(inferior)
        core = self._core_paths[process]
        search = _with_settings(self._search, inferior) if core else self._search
        session = self.attachment.session((process, core), search, core, inferior.pid, lambda: GdbTarget(inferior))
        if target := self.attachment.target:
            target.stopped(signals or {})
        return session

    def prepared_session(self, signals: Mapping[int, Signal] | None = None) -> Session:
        """With the mappings that only gdb can list, which an unwinder must find ready."""
        session = self.session(signals)
        if target := self.attachment.target:
            target.list_mappings()
        return session

    @contextmanager
    def visit(self, search: FileSearch) -> Iterator[Session]:
        thread = gdb.selected_thread()
        if thread is None or not gdb.selected_inferior().pid:
            raise InputError("there is no process", "'run' or 'attach PID' one, or open a core with 'core-file FILE'")
        if thread.is_running():
            raise InputError("the process is running", "stop it with Ctrl-C or 'interrupt'")
        if search != FileSearch():
            self._search = search
        with self._selection_kept():
            signals = {}
            for suspect in (self.plugin.stopped_thread, thread):
                if suspect and suspect.is_valid() and suspect.is_stopped() and suspect.inferior == thread.inferior:
                    suspect.switch()
                    if signal := pending_signal():
                        signals[tid_of(suspect)] = signal
            yield self.prepared_session(signals)

    @contextmanager
    def _selection_kept(self) -> Iterator[None]:
        """Within it gdb unwinds unaided, since switching threads inside an unwinder would crash it."""
        thread, frame = gdb.selected_thread(), None
        with suppress(gdb.error):  # a thread whose registers cannot be read has no frame
            frame = gdb.selected_frame()
        try:
            with self.plugin.unwinder.suspension():
                yield
        finally:
            thread.switch()
            gdb.invalidate_cached_frames()
            if frame is not None and frame.is_valid():
                frame.select()

    def is_live(self) -> bool:
        return self.attachment.target is not None and connection_type(gdb.selected_inferior()) != "core"

    def selected_tid(self) -> int:
        return tid_of(gdb.selected_thread())

    def backtraces(self, limits: Mapping[int, int]) -> dict[int, Backtrace]:
        found = {}
        if limits:
            target = GdbTarget(gdb.selected_inferior())
            gdb.invalidate_cached_frames()
            for tid, limit in limits.items():
                with suppress(TargetError):  # the walk has said why
                    found[tid] = _backtrace(target.select(tid), limit)
        return found

    def evaluate(self, expression: str) -> int:
        try:
            value = gdb.parse_and_eval(expression)
            by_address = value.type.strip_typedefs().code in (gdb.TYPE_CODE_FUNC, gdb.TYPE_CODE_ARRAY)
            return int(value.address if by_address and value.address is not None else value)
        except gdb.error as error:
            raise InputError(f"gdb cannot make an address of '{expression}': {error}") from None

    def switch(self, feature: str, on: bool | None) -> str:
        if feature == "signals":
            return self._signal_filter.switch(bool(on))
        unwinder = self.plugin.unwinder
        if on and not CAN_UNWIND:
            raise InputError("Java frames in gdb's own backtrace need gdb 11 or later", "use 'jstack-walk' alone")
        if on is not None and on != unwinder.enabled:
            unwinder.enabled = on
            gdb.invalidate_cached_frames()
        return f"Java frames in gdb's own backtrace are {'on' if unwinder.enabled else 'off'}."

    def thread_names(self) -> list[str]:
        from dbgplugin.commands.completion import thread_names

        try:
            with self.visit(FileSearch()) as session:
                return thread_names(session)
        except (InputError, TargetError):
            return []


def _core_path(inferior: gdb.Inferior) -> str | None:
    if connection_type(inferior) not in ("core", None):
        return None
    found = re.search(r"Local core dump file:\s+[`'](.*)',\s+file type", gdb.execute("info target", to_string=True))
    return found[1] if found else None


def _with_settings(search: FileSearch, inferior: gdb.Inferior) -> FileSearch:
    """What the user has told gdb of where a core's files are holds for us too."""
    sysroot, exe = str(gdb.parameter("sysroot") or ""), inferior.progspace.filename or ""
    folders = filter(os.path.isdir, str(gdb.parameter("solib-search-path") or "").split(os.pathsep))
    return replace(
        search,
        exe=search.exe or (exe if os.path.isfile(exe) else None),
        sysroot=search.sysroot or (sysroot if os.path.isdir(sysroot) else None),
        lib_paths=(*search.lib_paths, *folders),
    )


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
