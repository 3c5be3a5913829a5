"""The command inside a debugger, in terms that fit both gdb and lldb."""

from __future__ import annotations

import gc
import re
import shlex
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from dbgplugin.commands import comparing, signals
from dbgplugin.commands.output import Output, present
from dbgplugin.commands.parser import HelpRequested, debugger_parser, file_search, walk_options
from dbgplugin.model.errors import InputError
from dbgplugin.render.text.style import Style

if TYPE_CHECKING:
    from dbgplugin.commands.attachment import Attachment
    from dbgplugin.commands.breaking import NativeBreaks
    from dbgplugin.commands.java_frames import JavaView, Selection
    from dbgplugin.model.comparison import Backtrace
    from dbgplugin.model.options import FileSearch
    from dbgplugin.survey.session import Session

# A verdict comes unasked, so it must not keep the user waiting for a debugger that is lost in a deep stack.
MAX_VERDICT_FRAMES = 1000
_PRINT_OPTION = re.compile(r"\s(--(?:depth|length|class)(?:=|\s+)\S+|--[a-z]+(?=\s|$)|-h$)")


class Evaluated(NamedTuple):
    value: int
    jni_type: str | None = None  # jobject, jmethodID, jfieldID or JNIEnv


class Debugger(Protocol):
    name: str  # gdb or lldb
    command: str  # ours, as it is typed there

    @property
    def attachment(self) -> Attachment[Any]: ...

    @property
    def view(self) -> JavaView: ...

    def visit(self, search: FileSearch) -> AbstractContextManager[Session]:
        """A session on the stopped process, or an InputError. The user's selection is put back afterwards."""

    def is_live(self) -> bool: ...

    def selected_tid(self) -> int: ...

    def backtraces(self, limits: Mapping[int, int]) -> dict[int, Backtrace]:
        """The debugger's own, with no help from us, of at most so many frames by thread id."""

    def selection(self) -> Selection: ...

    def evaluate(self, expression: str) -> Evaluated:
        """Without calling any function in the target."""

    def has_process(self) -> bool: ...

    def native_breaks(self) -> NativeBreaks: ...

    def switch(self, feature: str, setting: str | None) -> str:
        """Sets `signals` or `bt`, or with None leaves it, and says how it now is."""


def run(debugger: Debugger, line: str | list[str], style: Style) -> Output:
    """`line` is what follows the command's name, or its words where the debugger has split them."""
    try:
        arguments = debugger_parser(debugger.command).parse_args(_words(line) if isinstance(line, str) else line)
    except HelpRequested as request:
        return Output([str(request)])
    if arguments.query == "pc":
        arguments.address = _evaluate(debugger, arguments).value
    elif arguments.query in _ABOUT_JAVA:
        return Output(_ABOUT_JAVA[arguments.query](debugger, arguments, style))
    elif arguments.query == "explain":
        arguments.all = True
    elif arguments.query is not None:
        return Output([debugger.switch(arguments.query, arguments.switch) + "\n"])
    return examine(debugger, arguments, style, interactive=True)


def examine(debugger: Debugger, arguments: Namespace, style: Style, interactive: bool) -> Output:
    """A walk, or what is at an address. Only an interactive user has a selected thread, and gets a verdict."""
    with _no_collections(), debugger.visit(file_search(arguments)) as session:
        if arguments.query == "pc":
            from dbgplugin.commands.pc import describe

            return Output([describe(session, arguments.address) + "\n"])
        walk = session.walk(walk_options(arguments, debugger.selected_tid() if interactive else None))
        if debugger.is_live():
            walk.source = "live"
            signals.excuse_harmless_signal(session, walk, debugger.command)
        if arguments.query == "explain":
            from dbgplugin.commands import explain
            from dbgplugin.diagnose.diagnosis import diagnosed_report

            return explain.present(diagnosed_report(walk), arguments, style)
        limits = comparing.frame_limits(walk)
        judged = interactive and arguments.format == "text" and len(walk.threads) == 1
        if not arguments.compare:
            limits = dict.fromkeys(limits, MAX_VERDICT_FRAMES) if judged else {}
        compared = comparing.comparisons(session, walk, arguments.mode, debugger.name, debugger.backtraces(limits))
    if arguments.compare:
        return present(walk, arguments, style, compared)
    from dbgplugin.render.text.comparison import verdict

    output = present(walk, arguments, style)
    return output._replace(text=chain(output.text, [f"{verdict(one)}\n" for one in compared.values()]))


def _print(debugger: Debugger, arguments: Namespace, _: Style) -> list[str]:
    from dbgplugin.commands.print import describe

    value, jni_type = _evaluate(debugger, arguments) if debugger.has_process() else (0, None)
    with debugger.visit(file_search(arguments)) as session:
        return describe(session, value, jni_type, debugger.selected_tid(), arguments)


def _frame(debugger: Debugger, arguments: Namespace, style: Style) -> list[str]:
    selection = debugger.selection()  # a visit hides the Java frames from gdb
    with debugger.visit(file_search(arguments)) as session:
        return debugger.view.run(session, selection, arguments, style)


def _break(debugger: Debugger, arguments: Namespace, _: Style) -> list[str]:
    if not debugger.has_process():
        return debugger.native_breaks().add(None, arguments.method)
    with debugger.visit(file_search(arguments)) as session:
        if not debugger.is_live():
            raise InputError("a core never runs, so it can have no breakpoint", "use 'break' on a live process")
        return debugger.native_breaks().add(session, arguments.method)


_ABOUT_JAVA = {"print": _print, "frame": _frame, "list": _frame, "locals": _frame, "break": _break}


@contextmanager
def _no_collections() -> Iterator[None]:
    """A walk makes many objects and no garbage."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _words(line: str) -> list[str]:
    if expression := re.fullmatch(r"\s*pc\s+([^-\s].*)", line):
        return ["pc", expression[1]]  # its quotes are the debugger's to read
    if printed := re.fullmatch(r"\s*(--json\s+)?print(\s.*)", line):
        options = _PRINT_OPTION.findall(f" {printed[1] or ''}{printed[2]}")
        rest = _PRINT_OPTION.sub("", printed[2]).strip()
        return ["print", *" ".join(options).split(), *(["--", rest] if rest else [])]
    try:
        return shlex.split(line)
    except ValueError as error:
        raise InputError(f"cannot read the arguments: {str(error).lower()}", "check the quotes") from None


def _evaluate(debugger: Debugger, arguments: Namespace) -> Evaluated:
    expression = " ".join(arguments.expression)
    if not expression:
        raise InputError("no address was given", f"try '{debugger.command} pc $pc'")
    # As /proc/PID/maps and many logs print them, with no 0x.
    if re.fullmatch(r"(?=.*[a-f]|0)\d[0-9a-f]{7,15}", expression):
        return Evaluated(int(expression, 16))
    value, jni_type = debugger.evaluate(expression)
    return Evaluated(value % (1 << 64), jni_type)
