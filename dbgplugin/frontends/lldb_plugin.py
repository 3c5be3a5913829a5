"""What lldb loads as it starts: a command that imports the rest when first used."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

import lldb

if TYPE_CHECKING:
    from dbgplugin.frontends.lldb_debugger import Lldb

NAME = "jwalk"
_debuggers: dict[int, Lldb] = {}


def load(debugger: lldb.SBDebugger) -> None:
    # lldb looks a class up by its dotted name, starting among the globals of its `script` command.
    debugger.HandleCommand(f"script import {__name__}")
    if debugger.GetCommandInterpreter().UserCommandExists(NAME):
        debugger.HandleCommand(f"command script delete {NAME}")
    debugger.HandleCommand(f"command script add --class {__name__}.Command {NAME}")


def side_of(debugger: lldb.SBDebugger, context: lldb.SBExecutionContext) -> Lldb:
    """Ours for this debugger, turned to the process and the thread of this context."""
    from dbgplugin.frontends.lldb_debugger import Lldb

    if debugger.GetID() not in _debuggers:
        _debuggers[debugger.GetID()] = Lldb(lldb.SBDebugger.FindDebuggerWithID(debugger.GetID()))
    side = _debuggers[debugger.GetID()]
    side.context = context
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
        self, debugger: lldb.SBDebugger, line: str, context: lldb.SBExecutionContext, result: lldb.SBCommandReturnObject
    ) -> None:
        from dbgplugin.commands.debugger import run
        from dbgplugin.model.errors import JstackWalkError
        from dbgplugin.render.escape import printable
        from dbgplugin.render.style import Style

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
