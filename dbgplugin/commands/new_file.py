"""Writes a file whole or not at all."""

from __future__ import annotations

import os
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from dbgplugin.model.errors import InputError


@contextmanager
def new_file(path: str, like: os.stat_result | None = None) -> Iterator[BinaryIO]:
    """Opened before the work starts, so that a bad path is refused at once. It gets the permissions of `like`."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(f"{path} is a folder, a pipe or a device", "name a file to write")
    destination = os.path.realpath(path)
    try:
        descriptor, temporary = tempfile.mkstemp(prefix=".jstack-walk-", dir=os.path.dirname(destination))
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}", "choose another folder") from None
    earlier = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        with open(descriptor, "wb") as file:
            _permit(descriptor, like)
            yield file
            file.flush()
            os.fsync(descriptor)
        os.replace(temporary, destination)
    except OSError as error:
        raise InputError(f"{path} was not written: {error.strerror}", "check the free space there") from None
    finally:
        signal.signal(signal.SIGTERM, earlier)
        with suppress(FileNotFoundError):
            os.unlink(temporary)


def _permit(descriptor: int, like: os.stat_result | None) -> None:
    if like is None:
        umask = os.umask(0o077)
        os.umask(umask)
        mode = 0o666 & ~umask
    else:
        mode = like.st_mode & 0o777
        try:
            os.fchown(descriptor, like.st_uid if os.geteuid() == 0 else -1, like.st_gid)
        except OSError:
            mode &= ~0o070  # these were meant for another group
    os.fchmod(descriptor, mode)
