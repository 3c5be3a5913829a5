"""Compressed files, told by their first bytes. What comes before a cut or a damaged block is kept."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from importlib import import_module
from typing import IO
from zlib import error as zlib_error

from dbgplugin.formats.streams import PIECE, as_file, peek, pieces_of, take
from dbgplugin.model.errors import InputError
from dbgplugin.model.records import NamedTuple

_LARGEST_ZSTD_WINDOW_BITS = 31
_BEST_GZIP_RATIO = 1032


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
    """Reads the start of a plain or compressed file, and says what kept more of it from being read."""
    with open(path, "rb") as file:
        expansion = Expansion(file, min(limit, PIECE))
        return take(iter(expansion), limit), expansion.problem


def claimed_size(path: str) -> int:
    """Gives what a gzip file's last bytes say that it expands to at least, or else 0. A cut file may claim anything."""
    with open(path, "rb") as file:
        compression = compression_of(file.read(8))
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - 4, 0))
        claimed = int.from_bytes(file.read(), "little")
    return claimed if compression and compression.name == "gzip" and claimed <= size * _BEST_GZIP_RATIO else 0


class Expansion:
    """The bytes of a file or a pipe, compressed or not. They can be read once."""

    def __init__(self, source: IO[bytes], piece: int = PIECE) -> None:
        head, self._pieces = peek(pieces_of(source, piece), 1)
        self.compression = compression_of(head)
        self.problem: str | None = None

    def __iter__(self) -> Iterator[bytes]:
        return self._expanded(self.compression) if self.compression else self._pieces

    def _expanded(self, compression: Compression) -> Iterator[bytes]:
        name = compression.name
        try:
            codec = import_module(compression.module)
        except ImportError as error:
            raise InputError(f"this Python cannot expand {name}: {error}", f"expand the file with {name}") from error
        options = {}
        if name == "zstd":  # for `zstd --long`
            options["options"] = {codec.DecompressionParameter.window_log_max: _LARGEST_ZSTD_WINDOW_BITS}
        own_errors = [getattr(codec, error) for error in ("ZstdError", "LZMAError") if hasattr(codec, error)]
        damage = (OSError, RuntimeError, zlib_error, *own_errors)
        try:
            with codec.open(as_file(self._pieces), "rb", **options) as expanded:
                while piece := expanded.read1(PIECE):
                    yield piece
        except EOFError:
            self.problem = f"is a truncated {name} file"
        except damage as error:
            self.problem = f"is a damaged {name} file ({error}), so any of its bytes may be wrong"
