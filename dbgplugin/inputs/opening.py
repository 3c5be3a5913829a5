"""Opens what a user names as one crash: a file, a folder, an archive or a pipe."""

from __future__ import annotations

import errno
import os
import re
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO

from dbgplugin.inputs import archives as unpacking
from dbgplugin.inputs.kinds import Role, kind_of, refusal
from dbgplugin.model import host
from dbgplugin.model.errors import InputError
from dbgplugin.model.names import first_few
from dbgplugin.model.options import FileSearch
from dbgplugin.model.records import dataclass, field, replace

STANDARD_INPUT = "-"
MAX_FILES = 100_000
MAX_NESTING = 4  # a build server zips whatever it is given, and so does a ticket system
MAX_ARCHIVES = 100
_WAIT_FOR_WRITER = 3  # seconds
_NAMES_SHOWN = 3
_OMISSIONS_SHOWN = 10


@dataclass
class Input:
    """The files of one input, sorted by what they are."""

    name: str
    search: FileSearch
    is_one_file: bool = False
    cores: list[str] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)  # that may hold a crash, or were named alone, but cannot be read
    warnings: list[str] = field(default_factory=list)  # of damage
    passed_over: list[str] = field(default_factory=list)  # the cause, for each file
    temporary: dict[str, str] = field(default_factory=dict)  # where things were unpacked, and from what

    @property
    def core(self) -> str:
        """The core's path, or else that of the file that was most likely meant for one."""
        if self.cores[1:]:
            raise self.too_many("cores", self.cores)
        if not self.cores and not self.is_one_file and not self.others:
            step = "`jstack-walk explain` also reads a crash log" if self.texts else "check the path"
            raise InputError(f"{self.name} holds no core", step)
        return [*self.cores, *self.others, *self.texts][0]

    @property
    def omissions(self) -> list[str]:
        """Warnings that name what was passed over."""
        more = len(self.passed_over) - _OMISSIONS_SHOWN
        causes = [*self.passed_over[:_OMISSIONS_SHOWN], *([f"{more:,} more such files"] if more > 0 else [])]
        return [f"not used: {cause}" for cause in causes]

    def too_many(self, what: str, paths: list[str]) -> InputError:
        names = first_few([os.path.basename(path) for path in paths], _NAMES_SHOWN, ", ...")
        where = "the unpacked folder" if self.temporary else "the folder"
        step = f"name one of them, or use `jstack-walk triage` on {where}"
        return InputError(f"{self.name} holds {len(paths):,} {what} ({names})", step)

    def shown(self, text: str) -> str:
        """Puts the user's own names for what was unpacked in place of ours."""
        for place, name in reversed(self.temporary.items()):
            text = text.replace(place, name)
        return text


@contextmanager
def open_input(path: str, search: FileSearch, progress: bool) -> Iterator[Input]:
    """Finds the files of an input, and unpacks those that need it. What it has unpacked is gone afterwards."""
    opened = Input("standard input" if path == STANDARD_INPUT else path, _checked(search))
    with ExitStack() as stack:
        try:
            _Sorter(opened, stack, progress).sort(path)
            yield opened
        except InputError as error:
            causes = (*opened.warnings, *opened.omissions)
            more = (text for text in causes if text.removeprefix("not used: ") not in error.cause)
            raise InputError(opened.shown("; ".join([error.cause, *more])), error.next_step) from error


def is_code_archive(path: str) -> bool:
    """Recognises a jar, or a JDK's own sources, which hold no crash and are not worth opening."""
    return bool(re.search(r"(\.([jwea]ar|jmod)|\b(src\.zip|ct\.sym))$", path))


class _Sorter:
    def __init__(self, opened: Input, stack: ExitStack, progress: bool) -> None:
        self._input = opened
        self._stack = stack
        self._progress = progress
        self._unpacker: unpacking.Unpacker | None = None
        self._library_folders: dict[str, None] = {}

    def sort(self, path: str) -> None:
        opened, search = self._input, self._input.search
        with _explaining(path):
            source = _stream_at(path)
            if source is None and not os.path.isdir(path):
                open(path, "rb").close()
        if source:
            with source:
                path = self._unpack(source, opened.name)
        opened.is_one_file = not os.path.isdir(path)
        if opened.is_one_file:
            {Role.CORE: opened.cores, Role.TEXT: opened.texts}.get(kind_of(path).role, opened.others).append(path)
            folder = search.core_folder if search.core_folder and not source else os.path.dirname(path)
        else:
            self._sort_nested(folder := path)
        lib_paths = (*search.lib_paths, *self._library_folders)
        opened.search = replace(search, core_folder=os.path.abspath(folder), lib_paths=lib_paths)

    def _sort_nested(self, top: str) -> None:
        """Sorts a folder, then the archives in it, then the archives in those."""
        opened, folders = self._input, [top]
        for depth in range(len(opened.temporary), MAX_NESTING + 1):
            archives, folders = [archive for folder in folders for archive in self._sort_folder(folder)], []
            for archive in archives:
                if depth == MAX_NESTING or len(opened.temporary) >= MAX_ARCHIVES:
                    limit = f"{MAX_ARCHIVES} archives, {MAX_NESTING} deep"
                    opened.passed_over.append(f"{archive} is past the limit of {limit}")
                    continue
                try:
                    with _explaining(archive), open(archive, "rb") as source:
                        folders.append(self._unpack(source, archive))
                except InputError as error:
                    opened.passed_over.append(error.cause)

    def _sort_folder(self, folder: str) -> Iterator[str]:
        """Sorts the files under a folder, and gives the archives among them."""
        opened = self._input
        for file in self._files_under(folder):
            role = kind_of(file).role
            if role == Role.CORE:
                opened.cores.append(file)
            elif role == Role.TEXT:
                opened.texts.append(file)
            elif role == Role.LIBRARY:
                self._library_folders[os.path.abspath(os.path.dirname(file))] = None
            elif role == Role.ARCHIVE and not is_code_archive(file):
                yield file
            elif role == Role.UNSUPPORTED:
                opened.others.append(file)
                opened.passed_over.append(refusal(file, "").cause)
            elif os.path.isfile(file) and not os.access(file, os.R_OK):
                opened.passed_over.append(f"{file} may not be read by this user")

    def _files_under(self, top: str) -> list[str]:
        def unreadable(error: OSError) -> None:
            self._input.passed_over.append(f"{error.filename} cannot be read: {error.strerror}")

        files: dict[str, str] = {}
        count = 0
        for folder, subfolders, names in os.walk(top, onerror=unreadable):
            subfolders.sort()
            count += len(names) + len(subfolders)
            if count > MAX_FILES:
                cause = f"{self._input.name} holds more than {MAX_FILES:,} files"
                raise InputError(cause, "name the core or the log in it")
            for path in (os.path.join(folder, name) for name in sorted(names)):
                files.setdefault(os.path.realpath(path), path)
        return list(files.values())

    def _unpack(self, source: IO[bytes], name: str) -> str:
        opened = self._input
        self._unpacker = self._unpacker or unpacking.Unpacker(opened.warnings, opened.passed_over, self._progress)
        place = os.path.join(self._stack.enter_context(unpacking.temporary_folder()), "unpacked")
        opened.temporary[place] = name
        self._unpacker.unpack(source, name, place, wants_cores=not opened.cores)
        return place


def _stream_at(path: str) -> IO[bytes] | None:
    """Opens what must be unpacked. Gives None for a folder, and for a file that can be read where it is."""
    if path == STANDARD_INPUT:
        return open(0, "rb", closefd=False)
    mode = os.stat(path).st_mode
    if stat.S_ISFIFO(mode):
        return _open_pipe(path)
    if not stat.S_ISREG(mode) and not stat.S_ISDIR(mode):
        raise InputError(f"{path} is a device or a socket", "name a file, or - for standard input")
    return open(path, "rb") if kind_of(path).role == Role.ARCHIVE else None


def _open_pipe(path: str) -> IO[bytes]:
    """Opens a pipe, without waiting for ever if nothing writes to it."""
    pipe = open(host.open_pipe(path, _WAIT_FOR_WRITER), "rb")  # noqa: SIM115 - the caller closes it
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
        if error.errno == errno.EINVAL and "*" in path:  # which Windows allows in no name
            raise InputError(f"{path} matches no file", "check the path") from None
        raise InputError(f"{path} cannot be opened: {error.strerror}", "check the path") from None


def _checked(search: FileSearch) -> FileSearch:
    """Refuses a misspelt option, which would otherwise look like a missing library."""
    if search.exe and not os.path.isfile(search.exe):
        raise InputError(
            f"--exe {search.exe} is not a file", "name the program that crashed, such as the JDK's bin/java"
        )
    for option, folder in (("--sysroot", search.sysroot), *(("--lib-path", path) for path in search.lib_paths)):
        if folder and not os.path.isdir(folder):
            raise InputError(f"{option} {folder} is not a folder", "name the folder that holds the process's files")
    return search
