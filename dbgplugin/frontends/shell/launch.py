"""Finds the installed debuggers, and starts one with the plugin loaded."""

from __future__ import annotations

import os
import re
import shutil
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from dbgplugin.commands.parser import Call
from dbgplugin.frontends import dependencies
from dbgplugin.frontends.shell.launcher import with_real_launcher
from dbgplugin.model.errors import InputError

# Users' .gdbinit and .lldbinit name this file, so it never moves.
STARTUP_FILE = os.path.join(dependencies.HOME, "dbgplugin", "frontends", "startup", "jstack_walk_init.py")


def run(call: Call, words: Sequence[str]) -> list[str]:
    """Runs one of the commands that are about the installation, and gives the lines to print."""
    if call.wants_version:
        from importlib.metadata import version

        return [f"jstack-walk {version('jstack-walk')}"]
    if call.wants_folders:
        return dependencies.folders_in_use()
    if call.command is None:
        raise InputError("no command was given", "try 'jstack-walk core CORE', or see 'jstack-walk --help'")
    return [init_line(call.debugger)] if call.debugger else exec_debugger(call.command.name, words[1:])


def find(name: str, any_cpu: bool = False) -> str | None:
    """Finds the debugger under its own name, or else the newest of names like lldb-19."""
    if found := (any_cpu and shutil.which(f"{name}-multiarch")) or shutil.which(name):
        return found
    numbered = [
        (int(match[1]), path)
        for folder in os.get_exec_path()
        if os.access(folder, os.R_OK) and os.path.isdir(folder)
        for file in os.listdir(folder)
        if (match := re.fullmatch(rf"{name}-(\d+)", file)) and (path := shutil.which(file))
    ]
    return max(numbered)[1] if numbered else shutil.which(f"{name}-multiarch")


def choose(wanted: str | None, any_cpu: bool = False) -> tuple[str, str]:
    """Chooses a debugger, and gives its name and path."""
    names = [wanted] if wanted else ["lldb", "gdb"] if sys.platform == "darwin" else ["gdb", "lldb"]
    for name in names:
        if path := find(name, any_cpu):
            return name, path
    how = "xcode-select --install" if sys.platform == "darwin" else f"apt install {names[0]}"
    raise InputError(f"there is no {' or '.join(names)} on PATH", f"install it, as with '{how}'")


def environment() -> dict[str, str]:
    return {**os.environ, dependencies.FOLDERS_VARIABLE: os.pathsep.join(dependencies.folders_in_use())}


def loading_options(name: str) -> list[str]:
    return ["-ix", STARTUP_FILE] if name == "gdb" else ["-O", _lldb_import()]


def exec_debugger(name: str, words: Sequence[str]) -> NoReturn:
    path, words = choose(name)[1], with_real_launcher(words)
    # Python ignores these, and the debugger and its program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execve(path, [path, *loading_options(name), *words], environment())


def init_line(name: str) -> str:
    """Writes the line for an init file. It names the dependencies' folders only if the plugin would miss them."""
    folders = dependencies.folders_in_use()
    if {*map(os.path.realpath, folders)} <= {*map(os.path.realpath, dependencies.standard_folders())}:
        return f"source {STARTUP_FILE}" if name == "gdb" else _lldb_import()
    run = f"import runpy; runpy.run_path({STARTUP_FILE!r}, {{'DEPENDENCY_FOLDERS': {folders!r}}}"
    if name == "gdb":
        return f"python {run}, '__main__')"
    return f"script {run})['__lldb_init_module'](lldb.debugger, None)"


def _lldb_import() -> str:
    quoted = re.sub(r'([\\"`$])', r"\\\1", STARTUP_FILE)
    return f'command script import "{quoted}"'
