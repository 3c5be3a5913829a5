"""Bytes that can be read only once and in order, as from a pipe, and may be too many to keep."""

from __future__ import annotations

import errno
import io
import os
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import IO, TYPE_CHECKING

from dbgplugin.model import host

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

PIECE = 1 << 18
_SMALLEST_HOLE = 1 << 14
_ZEROS = bytes(PIECE)


def pieces_of(file: IO[bytes], size: int = PIECE) -> Iterator[bytes]:
    return iter(partial(file.read, size), b"")


def take(pieces: Iterator[bytes], size: int) -> bytes:
    """Joins whole pieces until there is that much."""
    taken = bytearray()
    while len(taken) < size and (piece := next(pieces, None)):
        taken += piece
    return bytes(taken)


def peek(pieces: Iterator[bytes], size: int) -> tuple[bytes, Iterator[bytes]]:
    """Gives the start, and all the pieces again."""
    head = take(pieces, size)
    return head, chain([head] if head else [], pieces)


def as_file(pieces: Iterator[bytes]) -> IO[bytes]:
    return io.BufferedReader(_Reader(pieces), PIECE)


class _Reader(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = pieces
        self._left = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: WriteableBuffer) -> int:
        self._left = self._left or memoryview(next(self._pieces, b""))
        size = min(len(memoryview(buffer)), len(self._left))
        memoryview(buffer)[:size], self._left = self._left[:size], self._left[size:]
        return size


def write_sparsely(pieces: Iterator[bytes], descriptor: int) -> Iterator[int]:
    """Writes with holes for zeros, giving the size after each piece. The file is whole wherever the caller stops."""
    offset = 0
    host.allow_holes(descriptor)
    for piece in pieces:
        host.extend(descriptor, offset + len(piece))
        if not _ZEROS.startswith(piece):
            for at in range(0, len(piece), _SMALLEST_HOLE):
                block = piece[at : at + _SMALLEST_HOLE]
                if not _ZEROS.startswith(block) and host.write_at(descriptor, block, offset + at) < len(block):
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        offset += len(piece)
        yield offset
