"""What the commands need of a debugger, in terms that fit both gdb and lldb."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from contextlib import AbstractContextManager
from typing import Any, Protocol

from dbgplugin.commands.session_cache import SessionCache
from dbgplugin.commands.source_path import SourcePath
from dbgplugin.model.comparison import Backtrace
from dbgplugin.model.options import FileSearch
from dbgplugin.model.records import NamedTuple
from dbgplugin.survey.session import Session

Hook = Callable[[Session, Mapping[int, int]], None]  # it is given the registers


class Evaluated(NamedTuple):
    value: int
    jni_type: str | None = None  # jobject, jmethodID, jfieldID or JNIEnv


class Selection(NamedTuple):
    """The frame that the debugger has selected."""

    tid: int
    sp: int | None
    ours: int | None = None  # its index among our frames, where the debugger has it from us


class Breakpoints(Hashable, Protocol):
    """Sets a debugger's breakpoints, which are known by their numbers."""

    def at_name(self, name: str) -> int:
        """Sets one on a function. It stays pending until a library has that function."""

    def at_function(self, address: int) -> int:
        """Sets one after the function's prologue, where the debugger knows that."""

    def exists(self, number: int) -> bool: ...

    def hook(self, key: str, address: int | None, hook: Hook) -> None:
        """Has the hook called, unseen by the user, at the address or else in the function named `key`.

        A key that has a hook already keeps that one.
        """


class Debugger(Hashable, Protocol):
    name: str  # gdb or lldb
    command: str  # ours, as it is typed there
    cache: SessionCache[Any]
    source_path: SourcePath

    def stopped(self, search: FileSearch) -> AbstractContextManager[Session]:
        """Gives a session on the stopped process, or raises InputError. The user's selection is put back afterwards."""

    def has_process(self) -> bool: ...

    def is_live(self) -> bool: ...

    def core_path(self) -> str | None:
        """Gives the core that the debugger has open, if it has one and can tell."""

    def selected_tid(self) -> int: ...

    def selection(self) -> Selection: ...

    def backtraces(self, limits: Mapping[int, int]) -> dict[int, Backtrace]:
        """Gives the debugger's own, with no help from us, of at most so many frames by thread id."""

    def evaluate(self, expression: str) -> Evaluated:
        """Evaluates an expression without calling any function in the target."""

    def c_names(self, typed: str) -> list[str]:
        """Lists the debugger's own completions of a word of an expression."""

    def breakpoints(self) -> Breakpoints:
        """Gives the same object for as long as its breakpoints last."""

    def pass_signals(self, on: bool) -> None:
        """Lets the signals that the JVM handles itself go by, or treats them as before."""

    def show_java_frames(self, setting: str | None) -> str:
        """Sets whether the debugger's own backtrace has Java frames, or with None leaves it. Says how that now is."""
