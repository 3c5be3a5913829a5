"""The `jstack-walk` program."""

from __future__ import annotations

import gc
import io
import os
import signal
import sys
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module

from dbgplugin.commands import output
from dbgplugin.commands.parser import BATCH_COMMANDS, HelpRequested, file_search, shell_parser, walk_options
from dbgplugin.model.errors import InputError, JstackWalkError
from dbgplugin.render.escape import printable
from dbgplugin.render.style import Style


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = _run(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        _discard_output()
        return 128 + signal.SIGPIPE
    except JstackWalkError as error:
        return _refuse(str(error))
    except OSError as error:
        _discard_output()
        return _refuse(str(error))
    return status


def _refuse(message: str) -> int:
    print(f"jstack-walk: {printable(message)}", file=sys.stderr)
    return output.UNUSABLE


def _discard_output() -> None:
    """Python flushes once more as it exits, and would complain a second time."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _run(words: list[str]) -> int:
    try:
        arguments = shell_parser(words).parse_args(words)
    except HelpRequested as request:
        print(request, end="")
        return 0
    if arguments.command is None:
        raise InputError("no command was given", "try 'jstack-walk core CORE', or see 'jstack-walk --help'")
    if arguments.command in BATCH_COMMANDS:
        return int(import_module(f"dbgplugin.commands.{arguments.command}").run(arguments))
    return _core(arguments)


def _core(arguments: Namespace) -> int:
    gc.disable()  # a walk makes many objects and no garbage, and the process is about to end
    from dbgplugin.targets.core import open_core
    from dbgplugin.walk.session import Session

    search = file_search(arguments, arguments.core)
    with open_core(arguments.core, search) as target:
        report = Session(target, search).report(walk_options(arguments))
        report.warnings[:0] = [warning for warning in target.warnings if warning not in report.warnings]
    sys.stdout.writelines(output.render(report, arguments, Style(sys.stdout.isatty())))
    return output.status(report, arguments)
