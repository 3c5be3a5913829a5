"""What gdb loads as it starts: a command, an unwinder and a frame filter that import the rest when first needed."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import gdb
import gdb.printing
import gdb.unwinder

from dbgplugin.commands.parser import debugger_help
from dbgplugin.commands.table import PURPOSE
from dbgplugin.frontends.gdb import debugger as gdb_side
from dbgplugin.frontends.gdb.hooks import FAILURES, NAME, Unwinder, jni_type, writable
from dbgplugin.frontends.stepping import stepping_advice
from dbgplugin.model.errors import JstackWalkError
from dbgplugin.render.escape import printable

_STEP_GUARD = "_jstack-walk-step"
_plugin: Plugin | None = None


def load() -> Plugin:
    global _plugin
    _plugin = _plugin or Plugin()
    return _plugin


class Plugin:
    def __init__(self) -> None:
        self.unwinder = Unwinder(self._unwind)
        self.stopped_thread: gdb.InferiorThread | None = None  # the one that caused the last stop
        self._debugger: gdb_side.Gdb | None = None
        self._has_jvm: dict[int, bool] = {}  # by inferior
        self._guards_steps = False
        _Command(self)
        gdb.unwinder.register_unwinder(None, self.unwinder, replace=True)
        gdb.frame_filters[NAME] = _FrameFilter(self)
        gdb.printing.register_pretty_printer(None, _Printers(self), replace=True)
        gdb.events.new_objfile.connect(self._on_files_changed)
        gdb.events.new_objfile.connect(self._prepare_remote)
        gdb.events.clear_objfiles.connect(self._on_files_changed)
        gdb.events.exited.connect(self._on_exit)
        gdb.events.cont.connect(self._on_resume)
        gdb.events.stop.connect(self._on_stop)
        gdb.events.before_prompt.connect(self._name_selected_frame)
        gdb.events.new_objfile.connect(self._guard_steps)
        self._prepare_remote(None)
        self._guard_steps(None)

    @property
    def debugger(self) -> gdb_side.Gdb:
        if self._debugger is None:
            self._debugger = gdb_side.Gdb(self.unwinder, lambda: self.stopped_thread)
        return self._debugger

    @property
    def aids_gdb(self) -> bool:
        """Whether Java frames belong in gdb's own stack now."""
        return self.unwinder.enabled and not self.unwinder.suspended and self.has_jvm

    @property
    def has_jvm(self) -> bool:
        inferior = gdb.selected_inferior()
        if inferior.num not in self._has_jvm:
            self._has_jvm[inferior.num] = _has_jvm(inferior)
        return self._has_jvm[inferior.num]

    def _unwind(self, pending: gdb.PendingFrame) -> gdb.UnwindInfo | None:
        if not self.aids_gdb:
            return None
        with self.unwinder.suspension():
            return self.debugger.frames.unwind(pending)

    def _on_files_changed(self, _: object) -> None:
        self._has_jvm.clear()
        if self._debugger:
            self._debugger.frames.forget(files_changed=True)
        # gdb asks the newest unwinder first, and distributions load one with libjvm.
        gdb.frame_unwinders.sort(key=lambda unwinder: unwinder is not self.unwinder)

    def _prepare_remote(self, _: object) -> None:
        inferior = gdb.selected_inferior()
        if inferior.pid and _connection(inferior) not in ("native", "core") and _has_jvm(inferior):
            with suppress(JstackWalkError, gdb.error):  # `jstack-walk` says what is wrong
                self.debugger.prepared_session()

    def _guard_steps(self, _: object) -> None:
        """Installs the guard once a JVM is loaded."""
        if not self._guards_steps and any("libjvm" in (file.filename or "") for file in gdb.objfiles()):
            self._guards_steps = True
            _StepGuard(self)

    def _on_exit(self, _: object) -> None:
        self._has_jvm.clear()
        if self._debugger:
            self._debugger.forget_process()

    def _on_resume(self, _: object) -> None:
        if self._debugger:
            self._debugger.frames.forget()

    def _on_stop(self, event: gdb.StopEvent) -> None:
        self.stopped_thread = event.inferior_thread or gdb.selected_thread()
        self._name_selected_frame()

    def _name_selected_frame(self, _: None = None) -> None:
        if self._debugger and self.aids_gdb:
            self._debugger.frames.announce_selected()


def _connection(inferior: gdb.Inferior) -> object:
    return getattr(getattr(inferior, "connection", None), "type", None)


def _has_jvm(inferior: gdb.Inferior) -> bool:
    if any("libjvm" in (file.filename or "") for file in inferior.progspace.objfiles()):
        return True
    if _connection(inferior) != "core":
        return False
    # gdb has no file for a library that is gone, but the core may hold all that we need.
    try:
        return "libjvm" in gdb.execute("info proc mappings", to_string=True)
    except (gdb.error, UnicodeError):
        return False


class _Command(gdb.Command):
    __doc__ = f"{PURPOSE}\n{debugger_help(NAME)}"

    def __init__(self, plugin: Plugin) -> None:
        super().__init__(NAME, gdb.COMMAND_STACK)
        self._plugin = plugin

    def invoke(self, argument: str, from_tty: bool) -> None:
        self.dont_repeat()
        terminal = from_tty and sys.__stdout__ is not None and sys.__stdout__.isatty()
        try:
            output = self._plugin.debugger.run(argument, terminal and bool(gdb.parameter("style enabled")))
            for piece in output.text:
                gdb.write(writable(piece))
        except FAILURES as error:
            raise gdb.GdbError(f"{NAME}: {printable(str(error))}") from None
        if output.status:
            raise gdb.GdbError(f"{NAME}: a stack is incomplete")

    def complete(self, text: str, word: str | None) -> Any:
        found = self._plugin.debugger.complete(text)
        if found is None:
            return gdb.COMPLETE_EXPRESSION
        # gdb breaks words at characters of its own choice, and wants only what replaces its last piece.
        typed = len(text.rpartition(" ")[2]) - len(word or "")
        return [candidate[max(typed, 0) :] for candidate in found]


class _StepGuard(gdb.Command):
    """Say what to use in place of step and next, if the thread is in Java code."""

    def __init__(self, plugin: Plugin) -> None:
        super().__init__(_STEP_GUARD, gdb.COMMAND_NONE)
        self._plugin = plugin
        for command in ("step", "next"):
            # The user's own hook stays. Asking by a command that fails would end the `run` that is under way.
            if f"hook-{command}" not in gdb.execute(f"complete hook-{command}", to_string=True).split():
                gdb.execute(f"define hook-{command}\n{_STEP_GUARD}\nend", to_string=True)

    def invoke(self, argument: str, from_tty: bool) -> None:
        # With step-mode on, the user has asked for steps through code that has no lines.
        if self._plugin.has_jvm and not gdb.parameter("step-mode") and self._plugin.debugger.is_in_java():
            raise gdb.GdbError("\n".join(stepping_advice(NAME)))


class _Printers(gdb.printing.PrettyPrinter):
    """Gives a printer for JNI values. gdb asks about every value that it prints."""

    def __init__(self, plugin: Plugin) -> None:
        super().__init__(NAME)
        self._plugin = plugin

    def __call__(self, value: gdb.Value) -> Any:
        c_type = jni_type(value)
        if c_type is None or not self._plugin.has_jvm:
            return None
        with suppress(*FAILURES):  # `jstack-walk print` says why
            if pointer := int(value):
                return _Printer(f"{pointer:#x} {self._plugin.debugger.summary(pointer, c_type)}")
        return None


class _Printer:
    def __init__(self, text: str) -> None:
        self._text = text

    def to_string(self) -> str:
        return writable(self._text)


class _FrameFilter:
    def __init__(self, plugin: Plugin) -> None:
        self.name = NAME
        self.priority = 99  # after OpenJDK's own, so that we have the last word on a Java frame
        self._wanted = True
        self._plugin = plugin

    @property
    def enabled(self) -> bool:
        """Whether gdb is to use it. Any enabled filter changes how frames are printed, so not without a JVM."""
        return self._wanted and self._plugin.aids_gdb

    @enabled.setter
    def enabled(self, wanted: bool) -> None:
        self._wanted = wanted

    def filter(self, frames: Iterable[Any]) -> Iterator[Any]:
        return self._plugin.debugger.frames.decorate(frames)
