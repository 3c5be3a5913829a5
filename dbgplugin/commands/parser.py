"""The one command line that gdb, lldb and the shell share."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, NoReturn

from dbgplugin.model.errors import InputError
from dbgplugin.model.options import DEFAULT_MAX_DEPTH, MODES, STATES, FileSearch, WalkOptions

if TYPE_CHECKING:
    from _typeshed import SupportsWrite

FORMATS = ("text", "jstack", "json")
DEBUGGERS = ("gdb", "lldb")
# Each is a module beside this one, with add_arguments(parser) and run(arguments); it is imported only when named.
BATCH_COMMANDS = ("explain", "triage", "slim", "print")

_PURPOSE = "Show one stack with Java, JIT-inlined, stub and native frames in order."
_PC_HELP = "say what is at an address"
_PRINT_HELP = "show the Java object, class, method or field behind a JNI handle or an address"
_EXPLAIN_HELP = "say why the JVM died and which frame to blame, then show the stacks that matter"
_SHELL_COMMANDS = {
    "explain": _EXPLAIN_HELP,
    "core": "walk the threads of a core, with no debugger and no JDK",
    "pid": "walk the threads of a live JVM, which is paused briefly and runs on",
    "pc": f"{_PC_HELP} in a core",
    "print": f"{_PRINT_HELP} in a core",
    "gdb": "start gdb with the plugin loaded; all further arguments are gdb's",
    "lldb": "start lldb with the plugin loaded; all further arguments are lldb's",
    "init": "print the line for ~/.gdbinit or ~/.lldbinit",
    "triage": "group many cores by crash",
    "slim": "write a small core that walks the same",
}


class HelpRequested(Exception):
    """Carries the text, so that each front end can print it through its own stream."""


class Parser(argparse.ArgumentParser):
    """Never prints and never exits, because either would be wrong inside a debugger."""

    def error(self, message: str) -> NoReturn:
        raise InputError(message, f"see '{self.prog} --help'")

    def print_help(self, file: SupportsWrite[str] | None = None) -> NoReturn:
        raise HelpRequested(self.format_help())


def shell_parser(words: Sequence[str]) -> Parser:
    parser = Parser(prog="jstack-walk", description=_PURPOSE, allow_abbrev=False)
    parser.add_argument("--version", action="store_true", help="print the version")
    parser.add_argument("--dependency-folders", action="store_true", help=argparse.SUPPRESS)  # the plugin asks this
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", title="commands")
    # Building a command's parser takes time, and a batch command's takes an import, so only the named one is built.
    named = words[0] if words and words[0] in _SHELL_COMMANDS else None
    for name in [named] if named else _SHELL_COMMANDS:
        purpose = _SHELL_COMMANDS[name]
        description = f"{purpose[0].upper()}{purpose[1:]}."
        command = commands.add_parser(name, help=purpose, description=description, allow_abbrev=False)
        if named:
            _add_arguments(name, command)
    return parser


def _add_arguments(name: str, command: Parser) -> None:
    if name in BATCH_COMMANDS:
        import_module(f"dbgplugin.commands.{name}").add_arguments(command)
    elif name == "init":
        command.add_argument("debugger", choices=DEBUGGERS)
    elif name == "pc":
        command.add_argument("address", metavar="ADDRESS", type=address, help="in hexadecimal")
        command.add_argument("core", metavar="CORE")
        command.set_defaults(query="pc")
        add_file_options(command)
    elif name in ("core", "pid"):
        if name == "core":
            command.add_argument("core", metavar="CORE", help="a core, plain or compressed")
        else:
            command.add_argument("pid", metavar="PID", type=positive, help="the id of the process")
        _add_walk_options(command)
        command.add_argument("--debugger", choices=DEBUGGERS, help="the one to run, where one is needed")
        prefix = f"{command.prog} {name.upper()}"
        command.usage = f"{prefix} [OPTIONS] [pc ADDRESS]"
        queries = command.add_subparsers(
            dest="query", metavar="pc ADDRESS", prog=prefix, help=f"{_PC_HELP}, in place of a walk"
        )
        queries.add_parser("pc").add_argument("address", metavar="ADDRESS", type=address, help="in hexadecimal")


@cache
def debugger_parser(name: str) -> Parser:
    parser = Parser(prog=name, description=f"{_PURPOSE} It walks the selected thread by default.", allow_abbrev=False)
    _add_walk_options(parser)
    commands = parser.add_subparsers(dest="query", metavar="COMMAND", title="commands, in place of a walk")
    # With no defaults of its own, it keeps the options that came before its name.
    explain = commands.add_parser("explain", help=_EXPLAIN_HELP, argument_default=argparse.SUPPRESS)
    explain.add_argument("--json", dest="format", action="store_const", const="json", help="print the full report")
    add_file_options(explain)
    pc = commands.add_parser("pc", help=_PC_HELP)
    pc.add_argument(
        "expression", metavar="ADDRESS", nargs=argparse.REMAINDER, help="a number, or an expression such as $pc"
    )
    signals = commands.add_parser("signals", help="pass the signals that the JVM handles itself, and stop at a crash")
    signals.add_argument("switch", nargs="?", choices=("on", "off"), default="on")
    bt = commands.add_parser("bt", help="turn Java frames in the debugger's own backtrace on or off")
    settings = ("on", "off", "frames") if name == "jwalk" else ("on", "off")
    bt.add_argument("switch", nargs="?", choices=settings, help="left out, says which it is")
    _add_java_commands(commands)
    return parser


def _add_java_commands(commands: argparse._SubParsersAction[Parser]) -> None:
    printing = commands.add_parser("print", help=_PRINT_HELP)
    printing.add_argument("expression", metavar="EXPRESSION", nargs="+", help="any of the debugger's")
    add_print_options(printing, argparse.SUPPRESS)
    for name, purpose in (
        ("frame", "choose a Java frame of the selected thread"),
        ("list", "show the source around a Java frame's line"),
        ("locals", "show a Java frame's variables"),
    ):
        command = commands.add_parser(name, help=purpose)
        command.add_argument("frame", metavar="FRAME", nargs="?", help="its number in a walk, CLASS.METHOD, up or down")
        if name == "locals":
            _add_value_options(command, argparse.SUPPRESS)
        else:
            where = "a folder or a jar of Java sources; may be repeated"
            command.add_argument("--source-path", metavar="PATH", type=_path, action="append", help=where)
        if name == "list":
            command.add_argument("--context", metavar="N", type=positive, default=5, help="lines to list on each side")
    stopping = commands.add_parser("break", help="stop in the C function behind a native method")
    stopping.add_argument("method", metavar="CLASS.METHOD", help="a signature such as (I) picks one overload")


def add_print_options(parser: argparse.ArgumentParser, form: str = "text") -> None:
    _add_value_options(parser, form)
    parser.add_argument("--class", dest="holder", metavar="NAME", help="the class that a jfieldID is meant for")


def _add_value_options(parser: argparse.ArgumentParser, form: str) -> None:
    parser.add_argument("--json", dest="format", action="store_const", const="json", default=form, help="print JSON")
    parser.add_argument("--depth", metavar="N", type=positive, default=4, help="levels of objects to show")
    parser.add_argument("--length", metavar="N", type=positive, default=100, help="elements of each to show")
    parser.add_argument("--raw", action="store_true", help="show collections and throwables by their fields")


def add_file_options(parser: argparse.ArgumentParser) -> None:
    """The options that `file_search` reads."""
    files = parser.add_argument_group("where the process's files are, when they are needed and have moved")
    files.add_argument("--exe", metavar="FILE", type=_file, help="the program that was running")
    files.add_argument("--sysroot", metavar="DIR", type=_folder, help="a copy of its root file system")
    files.add_argument(
        "--lib-path", metavar="DIR", type=_folder, action="append", help="a folder of its libraries; may be repeated"
    )


def file_search(arguments: argparse.Namespace, core: str | None = None) -> FileSearch:
    folder = None if core is None else os.path.dirname(os.path.abspath(core))
    return FileSearch(arguments.exe, arguments.sysroot, tuple(arguments.lib_path or ()), folder)


def walk_options(arguments: argparse.Namespace, selected: int | None = None) -> WalkOptions:
    """`selected` is the thread to walk when the arguments ask for no others."""
    if arguments.compare and arguments.format == "jstack":
        raise InputError("--compare has no place in the jstack format", "use it with --format text or json")
    if arguments.compare and arguments.group:
        raise InputError("--compare needs each thread on its own", "leave out --group")
    chosen = arguments.all or arguments.virtual or arguments.thread or arguments.state or arguments.group
    return WalkOptions(
        mode=arguments.mode,
        max_depth=arguments.max_depth,
        tid=None if chosen else selected,
        thread=tuple(arguments.thread or ()),
        states=tuple(arguments.state or ()),
        thorough=arguments.query == "explain",
        registers=arguments.query == "explain" or arguments.format == "json",
        locals=arguments.locals,
        virtual=arguments.virtual,
        inlines=arguments.inlines or arguments.compare,
        explains=arguments.query == "explain" and arguments.format != "json",
    )


def _add_walk_options(parser: argparse.ArgumentParser) -> None:
    what = parser.add_argument_group("what to walk")
    threads = what.add_mutually_exclusive_group()
    threads.add_argument("--all", action="store_true", help="every thread")
    threads.add_argument(
        "--thread",
        metavar="TID|NAME",
        action="append",
        help="the threads with this system id, name or pattern such as 'pool-*'; may be repeated",
    )
    what.add_argument(
        "--state",
        metavar="STATE",
        type=str.upper,
        choices=STATES,
        action="append",
        help="only the Java threads in this state, such as BLOCKED; may be repeated",
    )
    what.add_argument("--virtual", action="store_true", help="add unmounted virtual threads")
    what.add_argument(
        "--mode",
        choices=MODES,
        default="vmx",
        help="vmx (default): all frames, interleaved; vm: the native frames on top, then Java frames only; "
        "dwarf, fp: as vm, by unwind tables only or by frame pointers only",
    )
    what.add_argument(
        "--max-depth", metavar="N", type=positive, default=DEFAULT_MAX_DEPTH, help="cut each stack after N frames"
    )
    output = parser.add_argument_group("output")
    output.add_argument("--format", choices=FORMATS, default="text", help="jstack is the JVM's own thread dump format")
    output.add_argument("--json", dest="format", action="store_const", const="json", help="the same as --format json")
    output.add_argument("--group", action="store_true", help="in text, print threads with the same stack once")
    output.add_argument("--locals", action="store_true", help="add arguments and locals, which may hold secrets")
    output.add_argument("--inlines", action="store_true", help="read inlined native functions in every frame; slower")
    output.add_argument("--compare", action="store_true", help="set the debugger's own backtrace beside the walk")
    output.add_argument("--strict", action="store_true", help="fail when a stack is incomplete")
    add_file_options(parser)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def address(text: str) -> int:
    if not re.fullmatch("(0x)?[0-9a-f]{1,16}", text.lower()):
        raise argparse.ArgumentTypeError(f"'{text}' is not an address in hexadecimal")
    return int(text, 16)


def _file(text: str) -> str:
    path = os.path.abspath(os.path.expanduser(text))
    if not os.path.isfile(path):
        raise argparse.ArgumentTypeError(f"'{text}' is not a file")
    return path


def _path(text: str) -> str:
    return _folder(text) if os.path.isdir(os.path.expanduser(text)) else _file(text)


def _folder(text: str) -> str:
    path = os.path.abspath(os.path.expanduser(text))
    if not os.path.isdir(path):
        raise argparse.ArgumentTypeError(f"'{text}' is not a folder")
    return path
