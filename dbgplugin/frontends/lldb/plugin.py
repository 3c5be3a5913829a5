"""What lldb loads as it starts: a command that imports the rest when first used."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import lldb

from dbgplugin.commands.parser import debugger_help, debugger_parser
from dbgplugin.commands.table import PURPOSE
from dbgplugin.frontends.lldb import debugger as lldb_side
from dbgplugin.frontends.lldb import hooks
from dbgplugin.frontends.stepping import stepping_advice
from dbgplugin.model.errors import JstackWalkError
from dbgplugin.render.escape import printable

if TYPE_CHECKING:
    from dbgplugin.frontends.lldb.provider import ScriptedFrame

NAME = "jwalk"
_LONGEST_WORD = 4096
_debuggers: dict[int, lldb_side.Lldb] = {}


def load(debugger: lldb.SBDebugger) -> None:
    # lldb looks a class up by its dotted name, starting among the globals of its `script` command.
    debugger.HandleCommand(f"script import {__name__}")
    hooks.install(debugger)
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


def _lldb_in(debugger: lldb.SBDebugger, context: lldb.SBExecutionContext) -> lldb_side.Lldb:
    """Gives our object for this debugger, turned to the process and the thread of this context."""
    plugin = _lldb_of(debugger)
    plugin.turn_to(context)
    return plugin


def _lldb_of(debugger: lldb.SBDebugger) -> lldb_side.Lldb:
    if debugger.GetID() not in _debuggers:
        _debuggers[debugger.GetID()] = lldb_side.Lldb(lldb.SBDebugger.FindDebuggerWithID(debugger.GetID()))
    return _debuggers[debugger.GetID()]


def summary(value: lldb.SBValue, _: object) -> str:
    target, pointer, c_type = value.GetTarget(), value.GetValueAsUnsigned(), hooks.jni_type(value)
    if not pointer or c_type is None or not hooks.has_jvm(target):
        return ""
    thread = value.GetThread() if value.GetThread().IsValid() else target.GetProcess().GetSelectedThread()
    with suppress(JstackWalkError):  # `jwalk print` says why
        if thread.IsValid():
            return _lldb_of(target.GetDebugger()).summary(thread, pointer, c_type)
    return ""


def frame_notes(frame: lldb.SBFrame, _: object) -> str:
    """Gives what frame-format adds to a frame."""
    return _unless_resumed(frame, _as_lines)


def frame_label(frame: lldb.SBFrame, _: object) -> str:
    """Gives the same on one line, for lldb-dap's customFrameFormat."""
    return _unless_resumed(frame, _as_label)


def _unless_resumed(frame: lldb.SBFrame, describe: Callable[[lldb.SBFrame], str]) -> str:
    """Describes a frame, or gives nothing if its stop ends meanwhile.

    lldb prints a stop on a thread of its own, beside the next command. Once that has resumed the process or popped the
    frame, any question about the frame gets junk for an answer.
    """
    process = frame.GetThread().GetProcess()
    stop = process.GetStopID(True)

    def is_over() -> bool:
        return not frame.IsValid() or process.GetStopID(True) != stop

    try:
        text = describe(frame)
    except Exception:
        if is_over():
            return ""
        raise
    return "" if text and is_over() else text


def _as_lines(frame: lldb.SBFrame) -> str:
    own, *following = _notes(frame) or [""]
    indent = "\n" + " " * len(f"    frame #{frame.GetFrameID()}: 0x{'':16} ")
    notes = (own and f" {own}") + "".join(indent + line for line in following)
    if own and _lldb_of(frame.GetThread().GetProcess().GetTarget().GetDebugger()).has_just_stepped_in_java(frame):
        notes += "".join(f"\n{line}" for line in stepping_advice(NAME))
    return notes


def _as_label(frame: lldb.SBFrame) -> str:
    return "".join(f" < {line}" if at else line for at, line in enumerate(_notes(frame)))


def _notes(frame: lldb.SBFrame) -> list[str]:
    target = frame.GetThread().GetProcess().GetTarget()
    return (
        _lldb_of(target.GetDebugger()).notes.of(frame)
        if hooks.has_jvm(target) and not hooks.has_provider(target)
        else []
    )


class FirstStop:
    def __init__(self, target: lldb.SBTarget, arguments: lldb.SBStructuredData, _: object) -> None:
        pass

    def handle_stop(self, context: lldb.SBExecutionContext, stream: lldb.SBStream) -> bool:
        _lldb_of(context.GetTarget().GetDebugger()).read_source_map()
        hooks.at_first_stop(context.GetTarget())
        return True


class FrameProvider:
    @staticmethod
    def applies_to_thread(thread: lldb.SBThread) -> bool:
        return hooks.has_jvm(thread.GetProcess().GetTarget())

    @staticmethod
    def get_description() -> str:
        return "Java frames from jstack-walk"

    @staticmethod
    def get_priority() -> None:
        return None

    def __init__(self, frames: lldb.SBFrameList, _: object) -> None:
        self._frames = _lldb_of(frames.GetThread().GetProcess().GetTarget().GetDebugger()).provide(frames)

    def get_frame_at_index(self, level: int) -> int | ScriptedFrame | None:
        return self._frames.at(level)


class Command:
    def __init__(self, debugger: lldb.SBDebugger, _: object) -> None:
        pass

    def get_short_help(self) -> str:
        return PURPOSE

    def get_long_help(self) -> str:
        return debugger_help(NAME)

    def get_repeat_command(self, _: str) -> str:
        return ""

    def __call__(
        self, debugger: lldb.SBDebugger, line: Any, context: lldb.SBExecutionContext, result: lldb.SBCommandReturnObject
    ) -> None:
        terminal = debugger.GetUseColor() and debugger.GetCommandInterpreter().IsInteractive() and os.isatty(1)
        try:
            output = _lldb_in(debugger, context).run(line, terminal)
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
    """Declares the options to lldb, which splits them off, and hands them on to the shared parser."""

    def __init__(self, debugger: lldb.SBDebugger, _: object) -> None:
        self._debugger = lldb.SBDebugger.FindDebuggerWithID(debugger.GetID())
        self._words: list[str] = []
        self._options = _declared_options()

    def get_long_help(self) -> str:
        return f"\n{debugger_help(NAME, with_options=False)}"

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
        # The options of a command must follow its name, and those of a walk come before any.
        words = self._words
        own = [word for word in words if word[2:].partition("=")[0] in _options_of(rest[0] if rest else "")]
        ordered = [*(word for word in words if word not in own), *rest[:1], *own, *rest[1:]]
        super().__call__(debugger, ordered, context, result)

    def handle_argument_completion(self, words: list[str], index: int, cursor: int) -> dict[str, Any]:
        """Completes an argument. lldb asks from version 20."""
        plugin = _lldb_in(self._debugger, lldb.SBExecutionContext())
        line = " ".join([*words[:index], words[index][:cursor]])
        return {"values": plugin.complete(line) or []}


def _options_of(command: str) -> set[str]:
    parser = debugger_parser(NAME).commands.get(command)
    return {spelling[2:] for action in parser._actions for spelling in action.option_strings} if parser else set()


def _declared_options() -> dict[str, dict[str, Any]]:
    kinds = {
        "N": {"value_type": lldb.eArgTypeCount},
        "FILE": {"value_type": lldb.eArgTypeFilename, "completion_type": lldb.eDiskFileCompletion},
        "PATH": {"value_type": lldb.eArgTypeFilename, "completion_type": lldb.eDiskFileCompletion},
        "DIR": {"value_type": lldb.eArgTypeDirectoryName, "completion_type": lldb.eDiskDirectoryCompletion},
    }
    options: dict[str, dict[str, Any]] = {}
    parsers = debugger_parser(NAME), *debugger_parser(NAME).commands.values()
    for action in (action for parser in parsers for action in parser._actions):
        if action.option_strings and action.option_strings[-1][2:] not in options:
            # lldb shows no short form that is unprintable, and ignores the first option that has none at all.
            short = "h" if action.dest == "help" else chr(2 + len(options))
            option: dict[str, Any] = {"help": action.help, "short_option": short}
            if action.nargs != 0:
                option |= kinds.get(str(action.metavar), {"value_type": lldb.eArgTypeValue})
            if action.choices:
                option["enum_values"] = [[choice, choice] for choice in action.choices]
            options[action.option_strings[-1].removeprefix("--")] = option
    return options
