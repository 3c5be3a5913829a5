"""Runs a line that was typed in a debugger."""

from __future__ import annotations

import re
import shlex
from functools import partial

from dbgplugin.commands.debugger import Debugger, Evaluated
from dbgplugin.commands.output import Output
from dbgplugin.commands.parser import HelpRequested, debugger_parser
from dbgplugin.commands.sources.debugger import DebuggerSource
from dbgplugin.commands.table import PC
from dbgplugin.model import garbage
from dbgplugin.model.errors import InputError
from dbgplugin.render.text.style import Style

_PRINT_OPTION = r"\s(--(?:depth|length|class)(?:=|\s+)\S+|--[a-z]+(?=\s|$)|-h$)"


def run(debugger: Debugger, line: str | list[str], terminal: bool) -> Output:
    """Runs what follows our command's name, which the debugger may have split into words."""
    try:
        call = debugger_parser(debugger.command).call(_words(line) if isinstance(line, str) else line)
    except HelpRequested as request:
        return Output([str(request)])
    given: dict[str, object] = {"evaluate": partial(_evaluate, debugger)}
    if call.command is PC:
        given["address"] = _evaluate(debugger, " ".join(call.expression or ())).value
    source = DebuggerSource(debugger, call.search, interactive=True)
    with garbage.collection(on=False):
        return call.run(host=debugger, source=source, style=Style(terminal), **given)


def _words(line: str) -> list[str]:
    """Splits a line, but leaves an expression whole: its quotes are the debugger's to read."""
    if expression := re.fullmatch(r"\s*pc\s+([^-\s].*)", line):
        return ["pc", expression[1]]
    if printed := re.fullmatch(r"\s*(--json\s+)?print(\s.*)", line):
        options = re.findall(_PRINT_OPTION, f" {printed[1] or ''}{printed[2]}")
        rest = re.sub(_PRINT_OPTION, "", printed[2]).strip()
        return ["print", *" ".join(options).split(), *(["--", rest] if rest else [])]
    # The quotes of a map's key are part of the path.
    line = re.sub(r'\["[^"]*"]', lambda key: shlex.quote(key[0]), line) if line.split()[:1] == ["locals"] else line
    try:
        return shlex.split(line)
    except ValueError as error:
        raise InputError(f"cannot read the arguments: {str(error).lower()}", "check the quotes") from None


def _evaluate(debugger: Debugger, expression: str) -> Evaluated:
    if not expression:
        raise InputError("no address was given", f"try '{debugger.command} pc $pc'")
    if not debugger.has_process():
        return Evaluated(0)  # the source says what to do about that
    # As /proc/PID/maps and many logs print them, with no 0x.
    if re.fullmatch(r"(?=.*[a-f]|0)\d[0-9a-f]{7,15}", expression):
        return Evaluated(int(expression, 16))
    if re.search(r"(?<![=!<>])=(?!=)|<<=|>>=|\+\+|--", expression):
        raise InputError(f"'{expression}' would change the process", "leave out the assignment")
    value, jni_type = debugger.evaluate(expression)
    return Evaluated(value % (1 << 64), jni_type)
