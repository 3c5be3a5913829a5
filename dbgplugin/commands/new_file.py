"""Writes a file whole or not at all."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from dbgplugin.formats.compression import compression_of
from dbgplugin.model.errors import InputError
from dbgplugin.targets.core.lookalikes import HEAD_SIZE, is_any_core, is_archive
from dbgplugin.targets.core.opening import open_core
from dbgplugin.targets.core.slim_core import SlimCore

_NAME_ANOTHER = "name another file, or delete this one first"


@contextmanager
def new_file(path: str, like: os.stat_result | None = None) -> Iterator[BinaryIO]:
    """Opened before the work starts, so that a bad path is refused at once.

    It gets the permissions of the file that it replaces, or else of `like`, and never more than either has.
    """
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(f"{path} is a folder, a pipe or a device", "name a file to write")
    destination = os.path.realpath(path)
    _refuse_to_replace_a_core(path)
    try:
        descriptor, temporary = tempfile.mkstemp(prefix=".jstack-walk-", dir=os.path.dirname(destination))
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}", "choose another folder") from None
    try:
        with open(descriptor, "wb") as file:
            _permit(descriptor, os.stat(path) if os.path.exists(path) else like, like)
            yield file
            file.flush()
            os.fsync(descriptor)
        _refuse_to_replace_a_core(path)  # one may have come while we worked
        os.replace(temporary, destination)
    except OSError as error:
        raise InputError(f"{path} was not written: {error.strerror}", "check the free space there") from None
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary)


def _refuse_to_replace_a_core(path: str) -> None:
    """A full core may be the only evidence of a crash. We compress nothing, so a packed file is never our output."""
    try:
        with open(path, "rb") as file:
            head = file.read(HEAD_SIZE)
    except FileNotFoundError:
        return
    except OSError as error:
        raise InputError(f"{path} is not replaced, as it cannot be read: {error.strerror}", _NAME_ANOTHER) from None
    if compression_of(head) or is_archive(head):
        raise InputError(f"{path} is packed and may hold a core, so it is never overwritten", _NAME_ANOTHER)
    if is_any_core(head) and not _is_slim(path):
        raise InputError(f"{path} is a full core, which is never overwritten", _NAME_ANOTHER)


def _is_slim(path: str) -> bool:
    with suppress(InputError), open_core(path) as core:
        return isinstance(core, SlimCore)
    return False


def _permit(descriptor: int, model: os.stat_result | None, limit: os.stat_result | None) -> None:
    if model is None:
        umask = os.umask(0o077)
        os.umask(umask)
        mode = 0o666 & ~umask
    else:
        mode = model.st_mode & (limit or model).st_mode & 0o777
        with suppress(OSError):
            os.fchown(descriptor, model.st_uid if os.geteuid() == 0 else -1, model.st_gid)
        if {model.st_gid, (limit or model).st_gid} != {os.fstat(descriptor).st_gid}:
            mode &= ~0o070  # these were meant for another group
    os.fchmod(descriptor, mode)
