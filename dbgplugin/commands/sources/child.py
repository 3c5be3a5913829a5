"""Runs a debugger's bulk work in the Python that installed us, since the debugger's own cannot import numpy.

The child opens a core by itself. Of any other process, it asks the debugger for what it needs, through a pipe.
"""

from __future__ import annotations

import os
import pickle
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from subprocess import PIPE, Popen
from tempfile import TemporaryFile
from typing import IO, Any, TypeVar

import dbgplugin
from dbgplugin import arch
from dbgplugin.commands.sources import Opener
from dbgplugin.commands.sources.core import CoreSource
from dbgplugin.commands.termination import ending_cleanly
from dbgplugin.formats.demangler import installing_python
from dbgplugin.model.errors import InputError, JstackWalkError
from dbgplugin.model.options import FileSearch
from dbgplugin.model.target import MemoryRange, OsThread, Target
from dbgplugin.survey.session import Session

_CHILD = f"import sys; sys.path[:0] = sys.argv[1:]; from {__name__} import main; main()"
_PROTOCOL = 4  # which both Pythons have
_QUESTIONS = ("read", "threads", "registers", "mappings")
_T = TypeVar("_T")


def run_in_child(job: Callable[[Opener], _T], core: str | None, target: Target, search: FileSearch) -> _T:
    """Runs a job, which must be one that can be pickled."""
    found = installing_python()
    if found is None:
        step = "put the bin folder of jstack-walk's environment on PATH, or run 'jstack-walk memory CORE' in the shell"
        raise InputError("the Python that installed jstack-walk was not found", step)
    python, packages = found
    command = python, "-I", "-c", _CHILD, os.path.dirname(os.path.dirname(dbgplugin.__file__)), packages
    with TemporaryFile() as errors, Popen(command, stdin=PIPE, stdout=PIPE, stderr=errors) as child:
        assert child.stdin and child.stdout
        try:
            _send(child.stdin, (job, core, search, target.arch.name, target.arch.os, target.pid))
            while (message := pickle.load(child.stdout))[0] in _QUESTIONS:
                _send(child.stdin, _outcome(partial(getattr(target, message[0]), *message[1])))
        except (EOFError, OSError, pickle.UnpicklingError):
            errors.seek(0)
            last = errors.read().decode(errors="replace").strip().rpartition("\n")[2] or "it was ended"
            raise InputError(
                f"{python} did not finish: {last}", "check the installation, and the free memory"
            ) from None
        finally:
            child.terminate()
            with suppress(OSError):
                child.stdin.close()
    result: _T = _result(message)
    return result


def _send(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe, _PROTOCOL)
    pipe.flush()


def _outcome(call: Callable[[], object]) -> tuple[str, Any]:
    try:
        return "result", call()
    except JstackWalkError as error:
        return "error", (type(error), error.cause, error.next_step)


def _result(outcome: tuple[str, Any]) -> Any:
    if outcome[0] == "error":
        kind, cause, next_step = outcome[1]
        raise kind(cause, next_step)
    return outcome[1]


def _ask(name: str, *arguments: object) -> Any:
    _send(sys.stdout.buffer, (name, arguments))
    return _result(pickle.load(sys.stdin.buffer))


class _DebuggersTarget(Target):
    def __init__(self, cpu: str, system: str, pid: int | None) -> None:
        self.arch = arch.by_name(cpu, system)
        self.pid = pid
        self._ask_once = cache(_ask)

    def read(self, address: int, size: int) -> bytes:
        return bytes(_ask("read", address, size))

    def threads(self) -> Sequence[OsThread]:
        return list(self._ask_once("threads"))

    def registers(self, tid: int) -> Mapping[int, int]:
        return dict(_ask("registers", tid))

    def mappings(self) -> Sequence[MemoryRange]:
        mappings: Sequence[MemoryRange] = self._ask_once("mappings")
        return mappings


def main() -> None:
    job, core, search, *process = pickle.load(sys.stdin.buffer)

    @contextmanager
    def through_debugger() -> Iterator[Session]:
        yield Session(_DebuggersTarget(*process), search)

    with ending_cleanly():
        run = partial(CoreSource(core, search).in_bulk, job) if core else partial(job, Opener(through_debugger))
        outcome = _outcome(run)
    _send(sys.stdout.buffer, outcome)
