"""What a user names as one crash: a file, a folder, an archive or a pipe. Its files are told by their contents."""

from __future__ import annotations

import os
import select
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import IO

from dbgplugin.formats.compression import read_expanded
from dbgplugin.inputs import kinds
from dbgplugin.model.errors import InputError
from dbgplugin.model.options import FileSearch

STANDARD_INPUT = "-"
MAX_FILES = 100_000
MAX_NESTING = 2  # a build server zips whatever it is given
_WAIT_FOR_WRITER = 3  # seconds
_NAMES_SHOWN = 3


@dataclass
class Input:
    name: str
    search: FileSearch
    is_one_file: bool = False
    cores: list[str] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)  # they may be logs or reports
    others: list[str] = field(default_factory=list)  # of a folder, only archives and cores that we cannot read
    warnings: list[str] = field(default_factory=list)
    temporary: dict[str, str] = field(default_factory=dict)  # where things were unpacked, and from what

    @property
    def core(self) -> str:
        """Without a core, the file that was most likely meant for one, so that opening it says what it is."""
        if len(self.cores) > 1:
            raise self.too_many("cores", self.cores)
        if not self.cores and not self.is_one_file and not self.others:
            step = "`jstack-walk explain` also reads a crash log" if self.texts else "check the path"
            raise InputError(f"{self.name} holds no core", step)
        return [*self.cores, *self.others, *self.texts][0]

    def too_many(self, what: str, paths: list[str]) -> InputError:
        names = ", ".join(map(os.path.basename, paths[:_NAMES_SHOWN])) + (", ..." if paths[_NAMES_SHOWN:] else "")
        where = "the unpacked folder" if self.temporary else "the folder"
        step = f"name one of them, or use `jstack-walk triage` on {where}"
        return InputError(f"{self.name} holds {len(paths):,} {what} ({names})", step)

    def shown(self, text: str) -> str:
        """With the user's own name for what was unpacked."""
        for place, name in reversed(self.temporary.items()):
            text = text.replace(place, name)
        return text


@contextmanager
def open_input(path: str, search: FileSearch, progress: bool) -> Iterator[Input]:
    """What it has unpacked is gone afterwards."""
    bundle = Input("standard input" if path == STANDARD_INPUT else path, _checked(search))
    with ExitStack() as stack:
        try:
            _fill(bundle, path, stack, progress)
            yield bundle
        except InputError as error:
            cause = "; ".join([error.cause, *(text for text in bundle.warnings if text not in error.cause)])
            raise InputError(bundle.shown(cause), error.next_step) from error


def head_of(path: str) -> bytes:
    """As it is once expanded; empty for what cannot be read."""
    with suppress(OSError, InputError):
        return read_expanded(path, kinds.HEAD_SIZE)[0][: kinds.HEAD_SIZE] if os.path.isfile(path) else b""
    return b""


def is_unpackable(head: bytes) -> bool:
    return kinds.is_tar(head) or kinds.is_zip(head)


def _fill(bundle: Input, path: str, stack: ExitStack, progress: bool) -> None:
    for _ in range(MAX_NESTING + 1):
        with _explaining(path):
            source = _stream_at(path)
            if source is None and not os.path.isdir(path):
                open(path, "rb").close()
        if source:
            with source:
                path = _unpack(bundle, source, "standard input" if path == STANDARD_INPUT else path, stack, progress)
        bundle.is_one_file = not os.path.isdir(path)
        _sort(bundle, path)
        inner = [path for path in bundle.others if is_unpackable(head_of(path))]
        if (
            bundle.is_one_file
            or bundle.cores
            or bundle.texts
            or len(inner) != 1
            or len(bundle.temporary) == MAX_NESTING
        ):
            break
        path, bundle.others = inner[0], []
    bundle.others = [other for other in bundle.others if bundle.is_one_file or not is_unpackable(head_of(other))]


def _unpack(bundle: Input, source: IO[bytes], name: str, stack: ExitStack, progress: bool) -> str:
    from tempfile import TemporaryDirectory

    from dbgplugin.inputs.archives import Unpacker

    place = os.path.join(stack.enter_context(TemporaryDirectory(prefix="jstack-walk-")), "unpacked")
    bundle.temporary[place] = name
    unpacker = Unpacker(name, place, progress)
    unpacker.unpack(source)
    bundle.warnings += unpacker.warnings
    return place


def _sort(bundle: Input, path: str) -> None:
    with_libraries = {}
    for file in [path] if bundle.is_one_file else _files_under(bundle, path):
        head = head_of(file)
        if kinds.is_core(head):
            bundle.cores.append(file)
        elif kinds.is_text(head) and not kinds.is_any_core(head):
            bundle.texts.append(file)
        elif bundle.is_one_file or kinds.is_any_core(head) or (is_unpackable(head) and not file.endswith(".jar")):
            bundle.others.append(file)
        elif kinds.is_library(head):
            with_libraries[os.path.abspath(os.path.dirname(file))] = True
    search = bundle.search
    folder = os.path.abspath(os.path.dirname(path) if bundle.is_one_file else path)
    folder = search.core_folder if search.core_folder and bundle.is_one_file and not bundle.temporary else folder
    bundle.search = replace(search, core_folder=folder, lib_paths=(*search.lib_paths, *with_libraries))


def _files_under(bundle: Input, top: str) -> list[str]:
    def unreadable(error: OSError) -> None:
        bundle.warnings.append(f"{error.filename} cannot be read: {error.strerror}")

    files: dict[str, str] = {}
    count = 0
    for folder, subfolders, names in os.walk(top, onerror=unreadable):
        subfolders.sort()
        count += len(names) + len(subfolders)
        if count > MAX_FILES:
            raise InputError(f"{bundle.name} holds more than {MAX_FILES:,} files", "name the core or the log in it")
        for path in (os.path.join(folder, name) for name in sorted(names)):
            files.setdefault(os.path.realpath(path), path)
    return list(files.values())


def _stream_at(path: str) -> IO[bytes] | None:
    """None for a folder, and for a file that can be read where it is."""
    if path == STANDARD_INPUT:
        return open(0, "rb", closefd=False)
    mode = os.stat(path).st_mode
    if stat.S_ISFIFO(mode):
        return _open_pipe(path)
    if not stat.S_ISREG(mode) and not stat.S_ISDIR(mode):
        raise InputError(f"{path} is a device or a socket", "name a file, or - for standard input")
    return open(path, "rb") if is_unpackable(head_of(path)) else None


def _open_pipe(path: str) -> IO[bytes]:
    """Opening one that nothing writes to would wait for ever."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    select.select([descriptor], [], [], _WAIT_FOR_WRITER)
    os.set_blocking(descriptor, True)  # a read now waits only while there is a writer
    pipe = open(descriptor, "rb")  # noqa: SIM115 - the caller closes it
    if not pipe.peek():
        pipe.close()
        raise InputError(f"{path} is a pipe that nothing was written to", "check the command that should write it")
    return pipe


@contextmanager
def _explaining(path: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path} does not exist", "check the path; `coredumpctl list` shows systemd's cores") from None
    except PermissionError:
        raise InputError(f"{path} may not be read by this user", "run as its owner, or ask for a copy") from None
    except OSError as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}", "check the path") from None


def _checked(search: FileSearch) -> FileSearch:
    """A misspelt option would otherwise look like a missing library."""
    if search.exe and not os.path.isfile(search.exe):
        raise InputError(
            f"--exe {search.exe} is not a file", "name the program that crashed, such as the JDK's bin/java"
        )
    for option, folder in (("--sysroot", search.sysroot), *(("--lib-path", path) for path in search.lib_paths)):
        if folder and not os.path.isdir(folder):
            raise InputError(f"{option} {folder} is not a folder", "name the folder that holds the process's files")
    return search
