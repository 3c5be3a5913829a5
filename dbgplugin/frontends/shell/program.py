"""The `jstack-walk` program. It imports a command and a source only once the arguments have named them."""

from __future__ import annotations

import os
import signal
import sys
from contextlib import suppress

from dbgplugin.commands.arguments import DEBUGGERS
from dbgplugin.commands.output import UNUSABLE, Output
from dbgplugin.commands.parser import Call, HelpRequested, shell_parser
from dbgplugin.commands.sources import Source, core, live
from dbgplugin.commands.table import DOCTOR
from dbgplugin.commands.termination import Ended, ending_cleanly
from dbgplugin.formats.demangler import DEMANGLER
from dbgplugin.frontends.shell import jobs, launch
from dbgplugin.frontends.shell.doctor import command as doctor
from dbgplugin.model import garbage, host
from dbgplugin.model.errors import InputError, JstackWalkError
from dbgplugin.render.escape import printable
from dbgplugin.render.text.style import Style


def run(words: list[str]) -> int:
    """Runs a command line, and turns each way in which it can fail into a message and a status."""
    host.prepare_output()
    try:
        with ending_cleanly():
            status = _run(words)
            sys.stdout.flush()
    except KeyboardInterrupt as ending:
        _discard_output()
        return 128 + (ending.number if isinstance(ending, Ended) else signal.SIGINT)
    except JstackWalkError as error:
        with suppress(OSError):
            sys.stdout.flush()
        return _refuse(str(error))
    except OSError as error:
        is_broken_pipe = host.is_broken_pipe(error)
        _discard_output()
        return host.BROKEN_PIPE_STATUS if is_broken_pipe else _refuse(str(error))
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
    if not host.CAN_DEBUG:
        _check_reads_only_files(call)
    if call.command is DOCTOR:
        return doctor.run(call.search.exe, call.debugger, Style(sys.stdout.isatty()))
    if call.command is None or call.command.function is None:
        return _print(Output(f"{line}\n" for line in launch.run(call, words)))
    if call.pid and (call.debugger or call.view.compare or (sys.platform != "linux" and call.command.name != "slim")):
        with jobs.run_on_process(call.pid, call.debugger, words, sys.stdout.isatty()) as output:
            return _print(output)
    if call.core or call.pid:
        DEMANGLER.start()  # on another CPU, while we import
    source = _source(call)
    status = _print(call.run(source=source, style=Style(host.is_terminal(sys.stdout))))
    source.check_alive()
    garbage.keep_to_the_end(source)
    return status


def _check_reads_only_files(call: Call) -> None:
    if call.pid:
        step = f"save a dump with 'jcmd {call.pid} Thread.print -l' or 'procdump -ma {call.pid}', and explain that"
        raise InputError("a live JVM can be read only on Linux and macOS", step)
    if call.view.compare:
        raise InputError("--compare runs a debugger, which needs Linux or macOS", "leave it out")
    if call.command and call.command.function is None:
        step = "on Windows, use the commands that read files, such as 'jstack-walk explain FILE'"
        raise InputError(f"'jstack-walk {call.command.name}' needs Linux or macOS", step)


def _print(output: Output) -> int:
    sys.stdout.writelines(output.text)
    return output.status


def _source(call: Call) -> Source:
    if call.pid and sys.platform == "linux":
        return live.LiveSource(call.pid, call.search)
    if call.core is not None and call.view.compare:
        return jobs.ComparedCoreSource(call.core, call.search, call.debugger)
    if call.core is not None:
        return core.CoreSource(call.core, call.search)
    return Source()  # the command reads files of its own
