"""The `jstack-walk` program. It imports a command and a source only once the arguments have named them."""

from __future__ import annotations

import io
import os
import signal
import sys
from contextlib import suppress

from dbgplugin.commands.arguments import DEBUGGERS
from dbgplugin.commands.output import UNUSABLE, Output
from dbgplugin.commands.parser import Call, HelpRequested, shell_parser
from dbgplugin.commands.sources import Source
from dbgplugin.commands.table import DOCTOR
from dbgplugin.commands.termination import Ended, ending_cleanly
from dbgplugin.formats.demangler import DEMANGLER
from dbgplugin.model import garbage
from dbgplugin.model.errors import JstackWalkError
from dbgplugin.render.escape import printable
from dbgplugin.render.text.style import Style


def run(words: list[str]) -> int:
    """Runs a command line, and turns each way in which it can fail into a message and a status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with ending_cleanly():
            status = _run(words)
            sys.stdout.flush()
    except KeyboardInterrupt as ending:
        _discard_output()
        return 128 + (ending.number if isinstance(ending, Ended) else signal.SIGINT)
    except BrokenPipeError:
        _discard_output()
        return 128 + signal.SIGPIPE
    except JstackWalkError as error:
        with suppress(OSError):
            sys.stdout.flush()
        return _refuse(str(error))
    except OSError as error:
        _discard_output()
        return _refuse(str(error))
    return status


def _refuse(message: str) -> int:
    print(f"jstack-walk: {printable(message)}", file=sys.stderr)
    return UNUSABLE


def _discard_output() -> None:
    """Drops what is left to print, or Python would flush it at exit, and complain again or wait for a reader."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _run(words: list[str]) -> int:
    try:
        call = shell_parser(words).call(words[:1] if words and words[0] in DEBUGGERS else words)
    except HelpRequested as request:
        return _print(Output([str(request)]))
    if call.command is DOCTOR:
        from dbgplugin.frontends.shell.doctor import command

        return command.run(call.search.exe, call.debugger, Style(sys.stdout.isatty()))
    if call.command is None or call.command.function is None:
        from dbgplugin.frontends.shell import launch

        return _print(Output(f"{line}\n" for line in launch.run(call, words)))
    if call.pid and (call.debugger or call.view.compare or (sys.platform != "linux" and call.command.name != "slim")):
        from dbgplugin.frontends.shell import jobs

        with jobs.run_on_process(call.pid, call.debugger, words, sys.stdout.isatty()) as output:
            return _print(output)
    if call.core or call.pid:
        DEMANGLER.start()  # on another CPU, while we import
    source = _source(call)
    status = _print(call.run(source=source, style=Style(sys.stdout.isatty())))
    source.check_alive()
    garbage.keep_to_the_end(source)
    return status


def _print(output: Output) -> int:
    sys.stdout.writelines(output.text)
    return output.status


def _source(call: Call) -> Source:
    if call.pid and sys.platform == "linux":
        from dbgplugin.commands.sources.live import LiveSource

        return LiveSource(call.pid, call.search)
    if call.core is not None and call.view.compare:
        from dbgplugin.frontends.shell.jobs import ComparedCoreSource

        return ComparedCoreSource(call.core, call.search, call.debugger)
    if call.core is not None:
        from dbgplugin.commands.sources.core import CoreSource

        return CoreSource(call.core, call.search)
    return Source()  # the command reads files of its own
