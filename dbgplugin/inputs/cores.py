"""Opens what a user names as a core, or says what it is instead."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

from dbgplugin.formats.compression import compression_of
from dbgplugin.formats.elf.headers import MAGIC
from dbgplugin.formats.files import File
from dbgplugin.inputs.expanding import expand
from dbgplugin.inputs.kinds import HEAD_SIZE, refuse_unless_core
from dbgplugin.inputs.opening import Input, open_input
from dbgplugin.model.errors import InputError, TargetError
from dbgplugin.model.options import FileSearch
from dbgplugin.targets.core.core_file import Core
from dbgplugin.targets.core.elf_core import ElfCore

_GET_SOUND_COPY = "get a sound copy if you can"


@contextmanager
def open_core(path: str | os.PathLike[str], search: FileSearch | None = None, progress: bool = True) -> Iterator[Core]:
    """The core's `search` is the one given, with the places filled in that came with the core: pass that on.

    `progress` allows a bar on standard error, if that is a terminal, while a compressed core is expanded.
    """
    with open_input(os.fspath(path), search or FileSearch(), progress) as bundle, core_in(bundle, progress) as core:
        yield core


@contextmanager
def core_in(bundle: Input, progress: bool) -> Iterator[Core]:
    path, search, harm = bundle.core, bundle.search, [*bundle.warnings]
    file = File(path)
    try:
        if compression := compression_of(file.head(HEAD_SIZE)):
            packed, file = file, expand(path, harm.append, progress)
            packed.close()
        refuse_unless_core(path, file.head(HEAD_SIZE))
        core = _of_its_kind(file, search)
        core.warnings[:0] = [
            f"{bundle.shown(cause)}; what could be read is used, but {_GET_SOUND_COPY}" for cause in harm
        ]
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


def _of_its_kind(file: File, search: FileSearch) -> Core:
    core: Core
    if file.head(len(MAGIC)) == MAGIC:
        core = ElfCore(file, search)
    else:
        from dbgplugin.targets.core.macho_core import MachOCore

        core = MachOCore(file, search)
    if core.slim_note is None:
        return core
    from dbgplugin.targets.core.slim_core import SlimElfCore, SlimMachOCore

    return SlimElfCore(file, search) if isinstance(core, ElfCore) else SlimMachOCore(file, search)
