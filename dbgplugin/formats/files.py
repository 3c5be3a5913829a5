"""Files on this machine, read piece by piece so that their size costs no memory."""

from __future__ import annotations

import mmap
import os
import stat
import weakref
from collections.abc import Callable

from dbgplugin.model.errors import ReadError

Read = Callable[[int, int], bytes]  # offset and size to every byte asked for, or a TargetError
FileVersion = tuple[int, int, int]  # inode, size and time of writing: a rebuilt file often gets the old inode


class File:
    """A regular file, closed when nothing refers to it any more."""

    def __init__(self, path: str, descriptor: int | None = None) -> None:
        if descriptor is None:
            # The path may come from a core. Opening a device or a FIFO could hang, or act on the device.
            if not stat.S_ISREG(os.stat(path).st_mode):
                raise OSError(0, "Not a regular file", path)
            descriptor = os.open(path, os.O_RDONLY)
        self.path = path
        self._descriptor = descriptor
        self.close = weakref.finalize(self, os.close, descriptor)
        self.size = os.fstat(descriptor).st_size

    def read(self, offset: int, size: int) -> bytes:
        if not self.close.alive:
            raise ReadError(f"{self.path} has been closed")
        if offset < 0 or not 0 <= size <= self.size - offset:
            raise ReadError(f"{self.path} ends before offset {offset + size:#x}")
        try:
            data = os.pread(self._descriptor, size, offset)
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
        return f"/dev/fd/{self._descriptor}"

    @property
    def lasting_path(self) -> str:
        """A path by which this process can open the file again while it is open here, even if it has no name."""
        return os.path.abspath(self.path) if os.path.exists(self.path) else self.descriptor_path

    def mapped(self) -> mmap.mmap:
        """Maps the whole file for reading. The map outlives `close`."""
        return mmap.mmap(self._descriptor, 0, access=mmap.ACCESS_READ)

    def head(self, size: int) -> bytes:
        return self.read(0, min(size, self.size))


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
