"""Files on this machine, read piece by piece so that their size costs no memory."""

from __future__ import annotations

import mmap
import os
import weakref
from collections.abc import Callable

from dbgplugin.model import host
from dbgplugin.model.errors import ReadError

Read = Callable[[int, int], bytes]  # offset and size to every byte asked for, or a TargetError
FileVersion = tuple[int, int, int]  # inode, size and time of writing: a rebuilt file often gets the old inode


class File:
    """A regular file, closed when nothing refers to it any more."""

    def __init__(self, path: str, descriptor: int | None = None) -> None:
        if descriptor is None:
            descriptor = host.open_regular(path)
        self.path = path
        self._descriptor = descriptor
        self._close = weakref.finalize(self, os.close, descriptor)
        self._is_open = True
        self.size = os.fstat(descriptor).st_size
        _OPEN.add(self)

    def close(self) -> None:
        self._is_open = False
        self._close()

    def read(self, offset: int, size: int) -> bytes:
        if not self._is_open:
            raise ReadError(f"{self.path} has been closed")
        if offset < 0 or not 0 <= size <= self.size - offset:
            raise ReadError(f"{self.path} ends before offset {offset + size:#x}")
        try:
            data = host.read_at(self._descriptor, size, offset)
        except OSError as error:
            raise ReadError(f"cannot read {self.path}: {error.strerror}") from error
        if len(data) < size:
            raise ReadError(f"{self.path} ends before offset {offset + size:#x}")
        return data

    def fileno(self) -> int:
        return self._descriptor

    @property
    def descriptor_path(self) -> str:
        """A path to the file, even an unnamed one, for this process and a child that inherits its descriptor."""
        return f"{host.DESCRIPTORS}{self._descriptor}"

    @property
    def lasting_path(self) -> str:
        """A path by which this process can open the file again while it is open here, even if it has no name."""
        return os.path.abspath(self.path) if os.path.exists(self.path) else self.descriptor_path

    def mapped(self) -> mmap.mmap:
        """Maps the whole file for reading. The map outlives `close`."""
        return mmap.mmap(self._descriptor, 0, access=mmap.ACCESS_READ)

    def head(self, size: int) -> bytes:
        return self.read(0, min(size, self.size))


_OPEN: weakref.WeakSet[File] = weakref.WeakSet()


def close_files_under(folder: str) -> None:
    for file in list(_OPEN):
        if os.path.abspath(file.path).startswith(os.path.join(os.path.abspath(folder), "")):
            file.close()


def file_version(path: str) -> FileVersion | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def from_bytes(name: str, data: bytes) -> Read:
    def read(offset: int, size: int) -> bytes:
        if offset < 0 or not 0 <= size <= len(data) - offset:
            raise ReadError(f"{name} ends before offset {offset + size:#x}")
        return data[offset : offset + size]

    return read
