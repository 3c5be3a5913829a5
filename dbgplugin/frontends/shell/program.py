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

from dbgplugin.commands.output import UNUSABLE, Output, present
from dbgplugin.commands.parser import BATCH_COMMANDS, DEBUGGERS, HelpRequested, file_search, shell_parser, walk_options
from dbgplugin.commands.termination import Ended, ending_cleanly
from dbgplugin.model.errors import InputError, JstackWalkError
from dbgplugin.render.escape import printable
from dbgplugin.render.text.style import Style


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with ending_cleanly():
            status = _run(list(sys.argv[1:] if argv is None else argv))
            sys.stdout.flush()
    except KeyboardInterrupt as ending:
        _discard_output()
        return 128 + (ending.number if isinstance(ending, Ended) else signal.SIGINT)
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
    return UNUSABLE


def _discard_output() -> None:
    """Python flushes once more as it exits, and would complain a second time or wait for a reader."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _run(words: list[str]) -> int:
    if words and words[0] in DEBUGGERS:
        from dbgplugin.frontends.shell import launch

        launch.become(words[0], words[1:])
    try:
        arguments = shell_parser(words).parse_args(words)
    except HelpRequested as request:
        return _print(Output([str(request)]))
    if [arguments.command] != words[:1]:  # it has a parser of its own only as the first word
        arguments.command = None
    if arguments.command == "pid" or (arguments.command == "explain" and arguments.pid):
        return _pid(arguments, words)
    if arguments.command in BATCH_COMMANDS:
        return int(import_module(f"dbgplugin.commands.{arguments.command}").run(arguments))
    if arguments.command in ("core", "pc"):
        return _print(_core(arguments))
    return _print(Output(f"{line}\n" for line in _about_installation(arguments)))


def _print(output: Output) -> int:
    sys.stdout.writelines(output.text)
    return output.status


def _pid(arguments: Namespace, words: list[str]) -> int:
    from dbgplugin.frontends.shell import jobs

    jobs.complete_options(arguments)
    walk_options(arguments)  # a mistake in them should not cost the process a pause
    if sys.platform == "linux" and not (arguments.debugger or arguments.compare):
        from dbgplugin.commands import live

        with live.reading(arguments) as jvm:
            return _print(live.examine(jvm, arguments, Style(sys.stdout.isatty())))
    with jobs.walk_process(arguments.pid, arguments.debugger, words, sys.stdout.isatty()) as output:
        return _print(output)


def _about_installation(arguments: Namespace) -> list[str]:
    from dbgplugin.frontends import dependencies
    from dbgplugin.frontends.shell import launch

    if arguments.version:
        from importlib.metadata import version

        return [f"jstack-walk {version('jstack-walk')}"]
    if arguments.dependency_folders:
        return dependencies.folders_in_use()
    if arguments.command == "init":
        return [launch.init_line(arguments.debugger)]
    raise InputError("no command was given", "try 'jstack-walk core CORE', or see 'jstack-walk --help'")


def _core(arguments: Namespace) -> Output:
    gc.disable()  # a walk makes many objects and no garbage, and the process is about to end
    from dbgplugin.inputs.cores import core_in
    from dbgplugin.inputs.opening import open_input
    from dbgplugin.inputs.reading import completion
    from dbgplugin.survey.session import core_session

    options = None if arguments.query else walk_options(arguments)
    with open_input(arguments.core, file_search(arguments), True) as bundle, core_in(bundle, True) as core:
        session = core_session(core)
        if options is None:
            from dbgplugin.commands.pc import describe

            return Output([describe(session, arguments.address) + "\n"])
        walk = session.walk(options)
        compared, complete = None, completion(bundle, core, options)
        if arguments.compare:
            from dbgplugin.commands import comparing
            from dbgplugin.frontends.shell import jobs

            limits = comparing.frame_limits(walk)
            debugger, backtraces = jobs.core_backtraces(core, session.process, arguments.debugger, limits)
            compared = comparing.comparisons(session, walk, arguments.mode, debugger, backtraces)
    _never_free(session, walk)
    return present(walk, arguments, Style(sys.stdout.isatty()), compared, complete)


def _never_free(*objects: object) -> None:
    """Freeing a big walk's frames one by one, only to exit, takes a sixth of the run."""
    cycle = [*objects]
    cycle.append(cycle)
    gc.freeze()
