"""What gdb loads as it starts: a command, an unwinder and a frame filter that import the rest when first needed."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import gdb
import gdb.printing
import gdb.unwinder

from dbgplugin.frontends.gdb.hooks import NAME, Unwinder, jni_type, writable

if TYPE_CHECKING:
    from dbgplugin.frontends.gdb.debugger import Gdb

_HELP = """\
Show one stack with Java, JIT-inlined, stub and native frames in order.
Usage: jstack-walk [OPTIONS]
       jstack-walk explain
       jstack-walk print [--depth N] [--length N] [--raw] [--class NAME] [--json] EXPRESSION
       jstack-walk frame [N|CLASS.METHOD|up|down]
       jstack-walk list [--source-path PATH] [--context N] [FRAME]
       jstack-walk locals [--depth N] [--length N] [--raw] [--json] [FRAME]
       jstack-walk break CLASS.METHOD
       jstack-walk pc ADDRESS
       jstack-walk signals [on|off]
       jstack-walk bt [on|off]

With no command, it walks the selected thread.
  --all                every thread
  --thread TID|NAME    the threads with this system id, name or pattern; may be repeated
  --state STATE        only the Java threads in this state
  --virtual            add unmounted virtual threads
  --mode MODE          vmx (default), vm, dwarf or fp
  --max-depth N        cut each stack after N frames
  --format FORMAT      text (default), jstack or json; --json is short for the last
  --group              print threads with the same stack once
  --inlines            read inlined native functions in every frame
  --locals             add arguments and locals
  --compare            set gdb's own backtrace beside the walk
  --strict             fail when a stack is incomplete
  --exe FILE, --sysroot DIR, --lib-path DIR
                       where the process's files are, if they have moved

"explain" says why the JVM died or hangs.
"print" shows the Java object, method or field behind a JNI handle.
"frame" chooses a Java frame, "list" shows its source and "locals" its variables.
"break" stops in the C function behind a native method.
"pc" says what is at an address, which may be an expression such as $pc.
"signals" passes the signals that the JVM handles itself, and stops at a crash.
"bt" turns Java frames in gdb's own backtrace on or off."""
_plugin: Plugin | None = None


def load() -> Plugin:
    global _plugin
    _plugin = _plugin or Plugin()
    return _plugin


class Plugin:
    def __init__(self) -> None:
        self.unwinder = Unwinder(self._unwind)
        self.stopped_thread: gdb.InferiorThread | None = None  # the one that caused the last stop
        self._debugger: Gdb | None = None
        self._has_jvm: dict[int, bool] = {}  # by inferior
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
        self._prepare_remote(None)

    @property
    def debugger(self) -> Gdb:
        if self._debugger is None:
            from dbgplugin.frontends.gdb.debugger import Gdb

            self._debugger = Gdb(self.unwinder, lambda: self.stopped_thread)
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

    def _prepare_remote(self, _: object) -> None:
        inferior = gdb.selected_inferior()
        if inferior.pid and _connection(inferior) not in ("native", "core") and _has_jvm(inferior):
            from dbgplugin.model.errors import JstackWalkError

            with suppress(JstackWalkError, gdb.error):  # `jstack-walk` says what is wrong
                self.debugger.prepared_session()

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
    __doc__ = _HELP

    def __init__(self, plugin: Plugin) -> None:
        super().__init__(NAME, gdb.COMMAND_STACK)
        self._plugin = plugin

    def invoke(self, argument: str, from_tty: bool) -> None:
        from dbgplugin.commands.debugger import run
        from dbgplugin.model.errors import JstackWalkError
        from dbgplugin.render.escape import printable
        from dbgplugin.render.text.style import Style

        self.dont_repeat()
        terminal = from_tty and sys.__stdout__ is not None and sys.__stdout__.isatty()
        style = Style(terminal and bool(gdb.parameter("style enabled")))
        try:
            output = run(self._plugin.debugger, argument, style)
            for piece in output.text:
                gdb.write(writable(piece))
        except (JstackWalkError, ModuleNotFoundError, gdb.error) as error:
            raise gdb.GdbError(f"{NAME}: {printable(str(error))}") from None
        if output.status:
            raise gdb.GdbError(f"{NAME}: a stack is incomplete")

    def complete(self, text: str, word: str | None) -> Any:
        from dbgplugin.commands.completion import complete

        found = complete(self._plugin.debugger, text)
        if found is None:
            return gdb.COMPLETE_EXPRESSION
        # gdb breaks words at characters of its own choice, and wants only what replaces its last piece.
        typed = len(text.rpartition(" ")[2]) - len(word or "")
        return [candidate[max(typed, 0) :] for candidate in found]


class _Printers(gdb.printing.PrettyPrinter):
    """gdb asks about every value that it prints."""

    def __init__(self, plugin: Plugin) -> None:
        super().__init__(NAME)
        self._plugin = plugin

    def __call__(self, value: gdb.Value) -> Any:
        c_type = jni_type(value)
        if c_type is None or not self._plugin.has_jvm:
            return None
        from dbgplugin.model.errors import JstackWalkError

        with suppress(JstackWalkError, ModuleNotFoundError, gdb.error):  # `jstack-walk print` says why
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
        self.priority = 100
        self._wanted = True
        self._plugin = plugin

    @property
    def enabled(self) -> bool:
        """Any enabled filter changes how gdb prints frames, so without a JVM this one is not."""
        return self._wanted and self._plugin.aids_gdb

    @enabled.setter
    def enabled(self, wanted: bool) -> None:
        self._wanted = wanted

    def filter(self, frames: Iterable[Any]) -> Iterator[Any]:
        return self._plugin.debugger.frames.decorate(frames)
