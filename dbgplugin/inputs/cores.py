"""Opens what a user names as a core, or says what it is instead."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

from dbgplugin.formats.compression import compression_of
from dbgplugin.formats.files import File
from dbgplugin.inputs import expanding
from dbgplugin.inputs.kinds import HEAD_SIZE, Role, kind_of, refusal
from dbgplugin.inputs.opening import Input, open_input
from dbgplugin.model.errors import InputError, TargetError
from dbgplugin.model.options import FileSearch
from dbgplugin.targets.core.core_file import Core

_GET_SOUND_COPY = "get a sound copy if you can"


@contextmanager
def open_core(path: str | os.PathLike[str], search: FileSearch | None = None, progress: bool = True) -> Iterator[Core]:
    """Opens the core in any input. Its `search` is the one given, with the places that came with the core added.

    `progress` allows a bar on standard error, if that is a terminal, while a compressed core is expanded.
    """
    with open_input(os.fspath(path), search or FileSearch(), progress) as opened, core_in(opened, progress) as core:
        yield core


@contextmanager
def core_in(opened: Input, progress: bool) -> Iterator[Core]:
    """Opens the one core of an input, or says what the input is instead."""
    path, harm = opened.core, [*opened.warnings]
    kind = kind_of(path)
    if kind.role != Role.CORE:
        raise refusal(path, "a core")
    file = File(path)
    try:
        if compression := compression_of(file.head(HEAD_SIZE)):
            packed, file = file, expanding.expand(path, harm.append, progress)
            packed.close()
        core: Core = kind.read(file, opened.search)
        damage = (f"{cause}; what could be read is used, but {_GET_SOUND_COPY}" for cause in harm)
        core.warnings[:0] = map(opened.shown, (*damage, *opened.omissions))
        if compression:
            core.path = file.descriptor_path
        core.mappings()  # so that the warnings are complete
    except BaseException as error:
        file.close()
        if harm and isinstance(error, InputError):
            raise InputError(f"{harm[0]}, and what could be read describes no thread", _GET_SOUND_COPY) from error
        if isinstance(error, TargetError):
            raise InputError(error.cause, "check the disk, or copy the core again") from error
        raise
    try:
        yield core
    finally:
        file.close()
