"""Compressed files, told by their first bytes. What comes before a cut or a damaged block is kept."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from importlib import import_module
from typing import BinaryIO, NamedTuple

from dbgplugin.model.errors import InputError

_PIECE = 1 << 18
_LARGEST_ZSTD_WINDOW_BITS = 31


class Compression(NamedTuple):
    name: str
    magic: bytes
    module: str  # has an `open` like gzip's; imported late, because a debugger's Python may not be able to load it


_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
COMPRESSIONS = (
    Compression("zstd", b"\x28\xb5\x2f\xfd", _ZSTD),
    Compression("zstd", b"\x50\x2a\x4d\x18", _ZSTD),  # pzstd starts with a frame that is to be skipped
    Compression("lz4", b"\x04\x22\x4d\x18", "lz4.frame"),
    Compression("xz", b"\xfd7zXZ\x00", "lzma"),
    Compression("gzip", b"\x1f\x8b", "gzip"),
    Compression("bzip2", b"BZh", "bz2"),
)


def compression_of(head: bytes) -> Compression | None:
    return next((compression for compression in COMPRESSIONS if head.startswith(compression.magic)), None)


def read_expanded(path: str, limit: int) -> tuple[bytes, str | None]:
    """The start of a plain or compressed file, and what kept more of it from being read."""
    with open(path, "rb") as file:
        compression = compression_of(file.peek())
        if compression is None:
            return file.read(min(limit, os.path.getsize(path))), None
        stream = Expansion(file, compression)
        return take(iter(stream), limit), stream.problem


class Expansion:
    def __init__(self, source: BinaryIO, compression: Compression) -> None:
        self._source = source
        self._compression = compression
        self.problem: str | None = None

    def __iter__(self) -> Iterator[bytes]:
        from zlib import error as zlib_error

        name = self._compression.name
        try:
            codec = import_module(self._compression.module)
        except ImportError as error:
            raise InputError(f"this Python cannot expand {name}: {error}", f"expand the core with {name}") from error
        options = {}
        if name == "zstd":  # for `zstd --long`
            options["options"] = {codec.DecompressionParameter.window_log_max: _LARGEST_ZSTD_WINDOW_BITS}
        own_errors = [getattr(codec, error) for error in ("ZstdError", "LZMAError") if hasattr(codec, error)]
        damage = (OSError, RuntimeError, zlib_error, *own_errors)
        try:
            with codec.open(self._source, "rb", **options) as expanded:
                while piece := expanded.read1(_PIECE):
                    yield piece
        except EOFError:
            self.problem = f"is a truncated {name} file"
        except damage as error:
            self.problem = f"is a damaged {name} file ({error}), so any of its bytes may be wrong"


def take(pieces: Iterator[bytes], size: int) -> bytes:
    taken = bytearray()
    while len(taken) < size and (piece := next(pieces, None)):
        taken += piece
    return bytes(taken)
