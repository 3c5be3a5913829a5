"""Each row of the table of commands fits the function that it names."""

import inspect
import sys

import pytest

from dbgplugin.commands.parser import debugger_parser, function_of, shell_parser
from dbgplugin.commands.table import COMMANDS
from tests.support.tools import run

pytestmark = pytest.mark.portable
EVERYWHERE = {"options", "view", "search", "source", "style"}


@pytest.mark.parametrize("row", [row for row in COMMANDS if row.function], ids=lambda row: row.name)
def test_a_function_gets_all_that_it_names(row):
    places = []
    if row.shell is not None:
        places.append((shell_parser([row.name]).commands[row.name], EVERYWHERE))
    if row.debugger is not None:
        parser = debugger_parser("jwalk" if row.only_in == "lldb" else "jstack-walk")
        places.append((parser.commands[row.name], {*EVERYWHERE, "host", "address", "evaluate"}))
    parameters = inspect.signature(function_of(row)).parameters
    required = {name for name, one in parameters.items() if one.default is one.empty}
    declared = set()
    for parser, context in places:
        always = {action.dest for action in parser._actions if action.required or action.default != "==SUPPRESS=="}
        assert required <= always | context
        declared |= {action.dest for action in parser._actions} | context
    assert set(parameters) <= declared


def test_a_command_keeps_the_options_before_its_name():
    call = debugger_parser("jstack-walk").call(["--json", "--sysroot", "/", "explain"])
    assert (call.command.name, call.view.format, call.search.sysroot) == ("explain", "json", "/")


def test_the_parser_imports_no_command():
    """A debugger builds it as it starts."""
    script = "import sys, dbgplugin.commands.parser as p; p.debugger_help('jwalk'); print(*sys.modules)"
    modules = run(sys.executable, "-c", script).stdout.split()
    layers = {name.split(".")[1] for name in modules if name.startswith("dbgplugin.")}
    assert layers == {"imports", "commands", "model"} and "dbgplugin.model.report" not in modules
