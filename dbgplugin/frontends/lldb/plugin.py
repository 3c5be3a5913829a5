"""What lldb loads as it starts: a command that imports the rest when first used."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import lldb

if TYPE_CHECKING:
    from dbgplugin.frontends.lldb.debugger import Lldb

NAME = "jwalk"
_LONGEST_WORD = 4096
_COMMANDS_HELP = """
With no command, it walks the selected thread. The commands are:

    pc ADDRESS        Say what is at an address, such as $pc.
    signals [on|off]  Pass the JVM's own signals, and stop at a crash.
"""
_debuggers: dict[int, Lldb] = {}


def load(debugger: lldb.SBDebugger) -> None:
    # lldb looks a class up by its dotted name, starting among the globals of its `script` command.
    debugger.HandleCommand(f"script import {__name__}")
    interpreter = debugger.GetCommandInterpreter()
    # From version 19, lldb completes and describes the options of a command that declares them.
    for command in (
        f"command script add --overwrite --parsed --class {__name__}.DeclaredCommand {NAME}",
        f"command script add --overwrite --class {__name__}.Command {NAME}",
    ):
        result = lldb.SBCommandReturnObject()
        interpreter.HandleCommand(command, result)
        if result.Succeeded():
            return
    debugger.HandleCommand(f"command script add --class {__name__}.Command {NAME}")


def side_of(debugger: lldb.SBDebugger, context: lldb.SBExecutionContext) -> Lldb:
    """Ours for this debugger, turned to the process and the thread of this context."""
    from dbgplugin.frontends.lldb.debugger import Lldb

    if debugger.GetID() not in _debuggers:
        _debuggers[debugger.GetID()] = Lldb(lldb.SBDebugger.FindDebuggerWithID(debugger.GetID()))
    side = _debuggers[debugger.GetID()]
    side.turn_to(context)
    return side


class Command:
    def __init__(self, debugger: lldb.SBDebugger, _: object) -> None:
        pass

    def get_short_help(self) -> str:
        return "Show one stack with Java, JIT-inlined, stub and native frames in order."

    def get_long_help(self) -> str:
        from dbgplugin.commands.parser import debugger_parser

        return debugger_parser(NAME).format_help()

    def get_repeat_command(self, _: str) -> str:
        return ""

    def __call__(
        self, debugger: lldb.SBDebugger, line: Any, context: lldb.SBExecutionContext, result: lldb.SBCommandReturnObject
    ) -> None:
        from dbgplugin.commands.debugger import run
        from dbgplugin.model.errors import JstackWalkError
        from dbgplugin.render.escape import printable
        from dbgplugin.render.text.style import Style

        style = Style(debugger.GetUseColor() and debugger.GetCommandInterpreter().IsInteractive() and os.isatty(1))
        try:
            output = run(side_of(debugger, context), line, style)
            for piece in output.text:
                result.Print(piece)
        except (JstackWalkError, ModuleNotFoundError) as error:
            result.SetError(f"{NAME}: {printable(str(error))}")
        except KeyboardInterrupt:
            result.SetError(f"{NAME}: interrupted")
        else:
            if output.status:
                result.SetError(f"{NAME}: a stack is incomplete")
            else:
                result.SetStatus(lldb.eReturnStatusSuccessFinishResult)


class DeclaredCommand(Command):
    """lldb splits the options off, and they are handed on to the parser that the other front ends use."""

    def __init__(self, debugger: lldb.SBDebugger, _: object) -> None:
        self._words: list[str] = []
        self._options = _declared_options()

    def get_long_help(self) -> str:
        return _COMMANDS_HELP

    def get_options_definition(self) -> dict[str, dict[str, Any]]:
        return self._options

    def get_args_definition(self) -> list[list[dict[str, Any]]]:
        return [[{"arg_type": lldb.eArgTypeCommand, "repeat": "star"}]]

    def option_parsing_started(self) -> None:
        self._words = []

    def set_option_value(self, context: lldb.SBExecutionContext, name: str, value: str) -> bool:
        is_flag = "value_type" not in self._options[name]
        self._words.append(f"--{name}" if is_flag else f"--{name}={value}")
        return True

    def __call__(
        self, debugger: lldb.SBDebugger, line: Any, context: lldb.SBExecutionContext, result: lldb.SBCommandReturnObject
    ) -> None:
        rest = [line.GetItemAtIndex(at).GetStringValue(_LONGEST_WORD) for at in range(line.GetSize())]
        super().__call__(debugger, [*self._words, *rest], context, result)


def _declared_options() -> dict[str, dict[str, Any]]:
    from dbgplugin.commands.parser import debugger_parser

    kinds = {
        "N": {"value_type": lldb.eArgTypeCount},
        "FILE": {"value_type": lldb.eArgTypeFilename, "completion_type": lldb.eDiskFileCompletion},
        "DIR": {"value_type": lldb.eArgTypeDirectoryName, "completion_type": lldb.eDiskDirectoryCompletion},
    }
    options: dict[str, dict[str, Any]] = {}
    for action in debugger_parser(NAME)._actions:
        if action.option_strings:
            # lldb shows no short form that is unprintable, and ignores the first option that has none at all.
            short = "h" if action.dest == "help" else chr(2 + len(options))
            option: dict[str, Any] = {"help": action.help, "short_option": short}
            if action.nargs != 0:
                option |= kinds.get(str(action.metavar), {"value_type": lldb.eArgTypeName})
            if action.choices:
                option["enum_values"] = [[choice, choice] for choice in action.choices]
            options[action.option_strings[-1].removeprefix("--")] = option
    return options
