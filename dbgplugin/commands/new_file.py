"""The one rule for every file that a command writes.

It appears whole or not at all. It replaces only an empty file or an earlier output of its kind, anything else only by
force, and an input never. It is no more readable than what it came from.
"""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from dbgplugin.commands.permissions import PRIVATE, Permissions, restrict
from dbgplugin.inputs.cores import open_core
from dbgplugin.inputs.kinds import HEAD_SIZE, Role, identify, kind_of
from dbgplugin.inputs.opening import STANDARD_INPUT
from dbgplugin.model import host
from dbgplugin.model.errors import InputError
from dbgplugin.model.records import NamedTuple
from dbgplugin.targets.core.slim_core import SlimCore
from dbgplugin.triaging.inputs import is_core_or_report


class OutputKind(NamedTuple):
    name: str  # as in "is not a slim core"
    matches: Callable[[str, bytes], bool]  # whether the file at this path, with these first bytes, is one


def _is_slim_core(path: str, head: bytes) -> bool:
    with suppress(InputError):
        if identify(head).role == Role.CORE:
            with open_core(path) as core:
                return isinstance(core, SlimCore)
    return False


def page_kind(name: str, title: str) -> OutputKind:
    """The kind of our HTML pages that have this title."""
    tag = f"<title>{title}</title>".encode()
    return OutputKind(name, lambda _, head: head.startswith(b"<!doctype html>") and tag in head)


SLIM_CORE = OutputKind("a slim core", _is_slim_core)
TRIAGE_PAGE = page_kind("a triage page", "Crash triage")
MEMORY_PAGE = page_kind("a page about memory", "What holds the memory")
# The JVM's own dumps may be the only ones of their moment, so just ours count.
HEAP_DUMP = OutputKind(
    "a heap dump that jstack-walk wrote",
    lambda _, head: head.startswith(b"JAVA PROFILE") and b"jstack-walk" in head[:64],
)


@contextmanager
def new_file(path: str, kind: OutputKind, inputs: Sequence[str] = (), force: bool = False) -> Iterator[Output]:
    """Opens an output, and puts it in place if the block ends well.

    Enter it before any input is read: a bad path is then refused at once, and it sees which files are opened.
    """
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(f"{path} is a folder, a pipe or a device", "name a file to write")
    destination = os.path.realpath(path)
    output = Output(path, kind, force)
    for source in inputs:
        output.comes_from(source)
    output.check()
    try:
        with suppress(FileNotFoundError):
            os.stat(destination)  # a name that is too long, or that Windows forbids, would fail only at the end
        descriptor, temporary = tempfile.mkstemp(prefix=".jstack-walk-", dir=os.path.dirname(destination))
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}", "choose another name or folder") from None
    try:
        with open(descriptor, "wb") as output.file:
            host.make_private(temporary)
            yield output
            output.file.flush()
            os.fsync(descriptor)
            output.check()  # a file may have come while we worked
            replaced = [Permissions.of(destination)] if os.path.exists(destination) else []
            restrict(descriptor, [*(output.sources or [PRIVATE]), *replaced])
        os.replace(temporary, destination)
    except OSError as error:
        is_held = isinstance(error, PermissionError)
        step = "close any program that has it open, or name another file" if is_held else "check the free space there"
        raise InputError(f"{path} was not written: {error.strerror}", step) from None
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary)


class Output:
    """A file that is being written. With no source named, such as for a live process, only its owner may read it."""

    file: BinaryIO

    def __init__(self, path: str, kind: OutputKind, force: bool) -> None:
        self.sources: list[Permissions] = []
        self._path = path
        self._kind = kind
        self._force = force
        self._was_opened = False
        # Such a file may be found and read at any depth of the work, which must therefore stay in this process.
        self.is_watched = force and self._is_of_another_kind() and _could_be_input(path)
        if self.is_watched:
            sys.addaudithook(self._watch)

    def comes_from(self, source: str) -> None:
        """Names an input, which is then never replaced, and limits who may read the output."""
        self.protect(source)
        if os.path.isfile(source):
            self.sources.append(Permissions.of(source))
        elif source == STANDARD_INPUT or (os.path.exists(source) and not os.path.isdir(source)):
            self.sources.append(PRIVATE)

    def protect(self, source: str | None) -> None:
        """Names an input that says nothing of who may read the output, such as the program."""
        if source and _is_same_file(0 if source == STANDARD_INPUT else source, self._path):
            raise self._is_input()

    def check(self) -> None:
        """Raises unless what is now at the path may be replaced."""
        if self._was_opened:
            raise self._is_input()
        if not self._force and self._is_of_another_kind():
            step = "name another file, or add --force to replace it"
            raise InputError(f"{self._path} exists and is not {self._kind.name}", step)

    def _is_of_another_kind(self) -> bool:
        try:
            with open(self._path, "rb") as file:
                head = file.read(HEAD_SIZE)
        except OSError:
            return os.path.exists(self._path)
        return bool(head) and not self._kind.matches(self._path, head)

    def _watch(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and _is_same_file(arguments[0], self._path):
            self._was_opened = True

    def _is_input(self) -> InputError:
        return InputError(f"{self._path} is an input, which is never overwritten", "name another file")


def _could_be_input(path: str) -> bool:
    """Tells what a search would use from what it only looks at and passes over."""
    return kind_of(path).role == Role.LIBRARY or is_core_or_report(path)


def _is_same_file(first: str | int, second: str) -> bool:
    with suppress(OSError, ValueError):
        return os.path.samestat(os.stat(first), os.stat(second))
    return False
