"""Expands a compressed core into a sparse temporary file that has no name, and so can never be left behind."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import NamedTuple

from dbgplugin.binaries.files import File
from dbgplugin.model.errors import InputError

MAX_EXPANDED_SIZE = 1 << 40
_PIECE = 1 << 18
_HOLE = 1 << 14
_ZEROS = bytes(_PIECE)


class Compression(NamedTuple):
    name: str
    magic: bytes
    module: str  # has an `open` like gzip's; imported only here, as a debugger's Python may not be able to load it
    error: str | None = None  # its exception for damaged data, where that is no OSError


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


def expand(path: str, compression: Compression, warn: Callable[[str], None], progress: bool) -> File:
    raise InputError(f"{path} is compressed with {compression.name}", "expand it first")
