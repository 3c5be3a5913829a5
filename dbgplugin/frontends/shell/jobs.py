"""The shell's side of a job that needs a debugger. The two talk through files in a private folder."""

from __future__ import annotations

import json
import os
import platform
import re
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dbgplugin.commands.comparison import alignments, frame_limits
from dbgplugin.commands.output import Output
from dbgplugin.commands.sources.core import CoreSource
from dbgplugin.frontends.shell import launch
from dbgplugin.model.comparison import Alignment, Backtrace, DebuggerFrame
from dbgplugin.model.errors import InputError
from dbgplugin.model.options import FileSearch
from dbgplugin.model.stack import Stack
from dbgplugin.process.pe_module import PeModule
from dbgplugin.process.process import Process
from dbgplugin.survey.session import Session
from dbgplugin.targets.core.core_file import Core
from dbgplugin.targets.live.access import check_process

FOLDER_VARIABLE = "JSTACK_WALK_JOB"
REQUEST, ANSWER, TEXT = "request.json", "answer.json", "text"
_OPTIONS = {
    "gdb": ["-nx", "-batch", "-ex", "python from dbgplugin.frontends.gdb.jobs import serve; serve()"],
    "lldb": ["-x", "-b", "-o", "script from dbgplugin.frontends.lldb.jobs import serve; serve(lldb.debugger)"],
}
_PIECE = 1 << 20


@contextmanager
def run_on_process(pid: int, wanted: str | None, words: Sequence[str], terminal: bool) -> Iterator[Output]:
    """Runs a command line in a debugger that attaches to the process, and lets it go before making the text."""
    check_process(pid)
    with (
        _job(*launch.choose(wanted), {"words": words, "terminal": terminal}) as (answer, folder),
        open(folder / TEXT, encoding="utf-8", errors="surrogatepass", newline="") as text,
    ):
        yield Output(iter(lambda: text.read(_PIECE), ""), answer["status"])
    if "died" in answer:  # what was read before that has been shown
        raise InputError(answer["died"])


class ComparedCoreSource(CoreSource):
    """A core whose stacks are set beside those of a debugger, which is run on it."""

    def __init__(self, path: str, search: FileSearch, debugger: str | None) -> None:
        super().__init__(path, search)
        self._debugger = debugger

    def _align(self, core: Core, session: Session, stacks: Sequence[Stack], mode: str) -> dict[int, Alignment]:
        name, backtraces = _core_backtraces(self._debugger, core, session.process, frame_limits(stacks))
        return alignments(session, stacks, mode, name, backtraces)


def _core_backtraces(
    wanted: str | None, core: Core, process: Process, limits: Mapping[int, int]
) -> tuple[str, dict[int, Backtrace]]:
    """Runs a debugger on a core, and gives its name and its own backtraces."""
    wanted = wanted or (None if core.arch.os == "linux" else "lldb")
    name, path = launch.choose(wanted, any_cpu=core.arch.name != platform.machine())
    request = {
        "core": core.path,
        "exe": core.search.exe or _executable(core, process),
        "sysroot": core.search.sysroot,
        "folders": [*core.search.lib_paths, core.search.core_folder, *_dll_folders(process)],
        "limits": list(limits.items()),
    }
    with _job(name, path, request, [core.file.fileno()]) as (answer, _):
        return name, {
            tid: Backtrace([DebuggerFrame(*f) for f in frames], cut) for tid, (frames, cut) in answer["stacks"]
        }


def _executable(core: Core, process: Process) -> str | None:
    """Finds the core's program, without which a debugger finds no library."""
    program = next((module.path for module in process.modules if not re.search(r"\.so\b|^\[", module.name)), "")
    folders = filter(None, (*core.search.lib_paths, core.search.core_folder))
    moved = [os.path.join(folder, os.path.basename(program)) for folder in folders]
    return next(filter(os.path.isfile, [(core.search.sysroot or "") + program, *moved]), None)


def _dll_folders(process: Process) -> Iterable[str]:
    """Lists where the DLLs were found. lldb on another system does not follow a path of Windows'."""
    files = (module.file for module in process.modules if isinstance(module, PeModule))
    return dict.fromkeys(os.path.dirname(file.path) for file in files if file and os.path.isfile(file.path))


@contextmanager
def _job(
    name: str, path: str, request: Mapping[str, object], inherited: Sequence[int] = ()
) -> Iterator[tuple[Any, Path]]:
    with tempfile.TemporaryDirectory(prefix="jstack-walk-") as temporary:
        folder = Path(temporary)
        (folder / REQUEST).write_text(json.dumps(request))
        with subprocess.Popen(
            [path, *launch.loading_options(name), *_OPTIONS[name]],
            env={**launch.environment(), FOLDER_VARIABLE: temporary},
            pass_fds=inherited,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as debugger:
            try:
                said = debugger.communicate()[0]
            except KeyboardInterrupt:
                if "core" in request:
                    debugger.kill()
                debugger.communicate()  # one that holds a process must live to let it go on
                raise
        if not (folder / ANSWER).exists():
            last = said.decode(errors="replace").strip().rpartition("\n")[2] or f"status {debugger.returncode}"
            raise InputError(f"{path} failed: {last}", "check that it has Python 3.9 or later, or try --debugger")
        answer = json.loads((folder / ANSWER).read_text())
        if "error" in answer:
            raise InputError(answer["error"])
        yield answer, folder
