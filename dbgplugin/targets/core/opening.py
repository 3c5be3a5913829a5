"""Opens what a user names as a core, or says what it is instead."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from dbgplugin.formats.compression import compression_of
from dbgplugin.formats.files import File
from dbgplugin.model.errors import InputError, TargetError
from dbgplugin.model.options import FileSearch
from dbgplugin.targets.core.elf_core import ElfCore
from dbgplugin.targets.core.expanding import expand
from dbgplugin.targets.core.lookalikes import HEAD_SIZE, refuse_unless_core
from dbgplugin.targets.core.notes import SLIM_NOTE

_GET_SOUND_COPY = "get a sound copy if you can"


@contextmanager
def open_core(
    path: str | os.PathLike[str], search: FileSearch | None = None, progress: bool = True
) -> Iterator[ElfCore]:
    """The core's `search` is the one given, with the core's folder filled in: pass that on.

    `progress` allows a bar on standard error, if that is a terminal, while a compressed core is expanded.
    """
    path = os.fspath(path)
    search = _checked(search or FileSearch())
    search = replace(search, core_folder=search.core_folder or os.path.dirname(os.path.abspath(path)))
    file = _open(path)
    harm: list[str] = []
    try:
        if compression := compression_of(file.head(HEAD_SIZE)):
            packed, file = file, expand(path, compression, harm.append, progress)
            packed.close()
        refuse_unless_core(path, file.head(HEAD_SIZE))
        core = ElfCore(file, search)
        if SLIM_NOTE in core.notes.others:
            from dbgplugin.targets.core.slim_core import SlimCore

            core = SlimCore(file, search)
        core.warnings[:0] = [f"{cause}; what could be expanded is used, but {_GET_SOUND_COPY}" for cause in harm]
        if compression:
            core.path = file.descriptor_path
        core.mappings()  # so that the warnings are complete
    except BaseException as error:
        file.close()
        if harm and isinstance(error, InputError):
            raise InputError(f"{harm[0]}, and what could be expanded describes no thread", _GET_SOUND_COPY) from error
        if isinstance(error, TargetError):
            raise InputError(error.cause, "check the disk, or copy the core again") from error
        raise
    try:
        yield core
    finally:
        file.close()


def _open(path: str) -> File:
    try:
        mode = os.stat(path).st_mode
        if stat.S_ISDIR(mode):
            raise InputError(f"{path} is a folder", "name a core in it, or use `jstack-walk triage` on the folder")
        if not stat.S_ISREG(mode):
            raise InputError(f"{path} is a pipe or a device", "save the core to a file first")
        return File(path)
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
