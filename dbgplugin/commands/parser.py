"""Builds the parsers from the table, and turns a command line into a call with typed values."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, NoReturn

from dbgplugin.commands.arguments import ADDRESS, add_all
from dbgplugin.commands.output import Format, Output, View
from dbgplugin.commands.table import COMMANDS, DEFAULT, PC, PURPOSE, Command
from dbgplugin.model import host
from dbgplugin.model.errors import InputError
from dbgplugin.model.options import FileSearch, WalkOptions

if TYPE_CHECKING:
    from _typeshed import SupportsWrite

_DEBUGGER_OF = {"jstack-walk": "gdb", "jwalk": "lldb"}  # by our command's name there
_WALK_OPTIONS = ("mode", "max_depth", "thread", "states", "locals", "virtual", "inlines")


class HelpRequested(Exception):
    """Carries the help, so that each front end can print it through its own stream."""


class _Formatter(argparse.HelpFormatter):
    """Has a fixed width. One is made for every argument, and asking the terminal takes an import."""

    def __init__(self, prog: str) -> None:
        super().__init__(prog, width=80)


class Call:
    """A parsed command line. Mistakes in it are raised here, before they could cost a process a pause."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        values: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in given.items()
        }
        if "paths" in values:
            values["paths"] = host.expand_wildcards(values["paths"])
        if values.get("core"):
            values["core"], *others = host.expand_wildcards([values["core"]])
            if others:
                raise InputError(f"{given['core']} matches {len(others) + 1:,} files", "name one of them")
        self.command: Command | None = values.get("command")
        self.core: str | None = values.get("core")
        self.pid: int | None = values.get("pid")
        self.debugger: str | None = values.get("debugger")
        self.expression: tuple[str, ...] | None = values.get("expression")
        self.wants_version: bool = values.get("version", False)
        self.wants_folders: bool = values.get("dependency_folders", False)
        self.search = FileSearch(values.get("exe"), values.get("sysroot"), values.get("lib_path", ()))
        self.view = View(**{name: values[name] for name in View._fields if name in values})
        if self.view.compare and self.view.format == Format.JSTACK:
            raise InputError("--compare has no place in the jstack format", "use it with --format text or json")
        if self.view.compare and self.view.group:
            raise InputError("--compare needs each thread on its own", "leave out --group")
        options = WalkOptions(**{name: values[name] for name in _WALK_OPTIONS if name in values})
        self._values = {**values, "options": options, "view": self.view, "search": self.search}

    def run(self, **context: object) -> Output:
        """Calls the command's function with the values that it names, out of the arguments and the context."""
        assert self.command
        function, values = function_of(self.command), {**self._values, **context}
        parameters = function.__code__.co_varnames[: function.__code__.co_argcount]  # `inspect` is slow to import
        return function(**{name: values[name] for name in parameters if name in values})


def function_of(command: Command) -> Callable[..., Output]:
    module, _, name = str(command.function).partition(".")
    function: Callable[..., Output] = getattr(import_module(f"{__package__}.{module}"), name)
    return function


class Parser(argparse.ArgumentParser):
    """Raises where argparse would print or exit, since either would be wrong inside a debugger."""

    def __init__(self, **settings: Any) -> None:
        # Without defaults, a command keeps the options that came before its name. The typed records have them.
        super().__init__(argument_default=argparse.SUPPRESS, formatter_class=_Formatter, **settings)

    def call(self, words: Sequence[str]) -> Call:
        return Call(vars(self.parse_args(words)))

    def error(self, message: str) -> NoReturn:
        raise InputError(message, f"see '{self.prog} --help'")

    def print_help(self, file: SupportsWrite[str] | None = None) -> NoReturn:
        raise HelpRequested(self.format_help())

    @property
    def commands(self) -> Mapping[str, Parser]:
        return next(action.choices for action in self._actions if isinstance(action, argparse._SubParsersAction))


def shell_parser(words: Sequence[str]) -> Parser:
    """Builds the shell's parser. To save time, only a command that is the first word gets its arguments."""
    parser = Parser(prog="jstack-walk", description=PURPOSE, allow_abbrev=False)
    parser.add_argument("--version", action="store_true", help="print the version")
    parser.add_argument("--dependency-folders", action="store_true", help=argparse.SUPPRESS)  # the plugin asks this
    commands = parser.add_subparsers(metavar="COMMAND", title="commands", prog=parser.prog)
    rows = [row for row in COMMANDS if row.shell is not None]
    named = next((row for row in rows if row.name in words[:1]), None)
    for row in [named] if named else rows:
        command = commands.add_parser(row.name, help=row.purpose, description=_sentence(row), allow_abbrev=False)
        if named:
            command.set_defaults(command=row)
            add_all(command, *row.shell or ())
            if row.function == DEFAULT.function:
                _add_pc(command, f"{command.prog} {row.name.upper()}")
    return parser


def _add_pc(walk: Parser, prefix: str) -> None:
    walk.usage = f"{prefix} [OPTIONS] [pc ADDRESS]"
    commands = walk.add_subparsers(metavar="pc ADDRESS", prog=prefix, help=f"{PC.purpose}, in place of a walk")
    pc = commands.add_parser(PC.name)
    pc.set_defaults(command=PC)
    ADDRESS(pc)


@cache
def debugger_parser(name: str) -> Parser:
    """Builds the parser of the debugger in which our command has this name."""
    parser = Parser(prog=name, usage=f"{name} [OPTIONS] [COMMAND ...]", description=DEFAULT.purpose, allow_abbrev=False)
    parser.set_defaults(command=DEFAULT)
    add_all(parser, *DEFAULT.debugger or ())
    commands = parser.add_subparsers(metavar="COMMAND", title="commands, in place of a walk", prog=name)
    for row in COMMANDS:
        if row.debugger is not None and row.only_in in (None, _DEBUGGER_OF[name]):
            command = commands.add_parser(row.name, help=row.purpose, description=_sentence(row))
            command.set_defaults(command=row)
            add_all(command, *row.debugger)
    return parser


def debugger_help(name: str, with_options: bool = True) -> str:
    """Writes what a debugger's `help` shows under the purpose: the walk's options, then each command's usage."""
    parser = debugger_parser(name)
    formatter = _Formatter(name)
    formatter.add_text("With no command, it walks the selected thread.")
    for group in parser._action_groups if with_options else ():
        formatter.start_section(group.title)
        formatter.add_arguments(action for action in group._group_actions if action.option_strings)
        formatter.end_section()
    lines = [formatter.format_help()]
    for command in parser.commands.values():
        usage = [word for word in command.format_usage().split()[1:] if word != "[-h]"]
        lines += " ".join(usage), f"    {command.description}"
    return "\n".join(lines)


def _sentence(row: Command) -> str:
    return f"{row.purpose[0].upper()}{row.purpose[1:]}."
