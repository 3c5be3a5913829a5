"""What the commands need of a debugger, in terms that fit both gdb and lldb."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from dbgplugin.commands.hit import Hit
from dbgplugin.commands.session_cache import SessionCache
from dbgplugin.commands.source_path import SourcePath
from dbgplugin.model.comparison import Backtrace
from dbgplugin.model.options import FileSearch
from dbgplugin.model.records import NamedTuple
from dbgplugin.survey.session import Session

Hook = Callable[[Hit], None]
Test = Callable[[Hit], bool]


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

    def create(self, name: str, addresses: Sequence[int], tid: int | None) -> int:
        """Sets one in these functions and in any of this name. With a `tid`, it stops only that thread, and once."""

    def extend(self, number: int, name: str, addresses: Sequence[int]) -> None:
        """Adds functions to the one that was created with this name. It stops after their prologues."""

    def retract(self, addresses: Collection[int]) -> None:
        """Forgets the functions of a library that has been unloaded. Their breakpoints are disabled meanwhile."""

    def enable(self, number: int, on: bool) -> bool:
        """Enables or disables one, and says whether it was enabled."""

    def only_if(self, number: int, test: Test) -> None: ...

    def exists(self, number: int) -> bool: ...

    def set_hooks(self, hooks: Mapping[int | str, Hook]) -> None:
        """Has these hooks called, and no others, unseen by the user: each at an address, or in a named function."""

    def say(self, line: str) -> None:
        """Tells the user something while the process runs."""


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
