"""Expands a compressed core into a sparse temporary file that has no name, and so can never be left behind."""

from __future__ import annotations

import errno
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from importlib import import_module
from itertools import chain
from typing import TYPE_CHECKING, BinaryIO, NamedTuple, NoReturn

from dbgplugin.binaries import elf
from dbgplugin.binaries.files import File, from_bytes
from dbgplugin.model.errors import InputError, TargetError
from dbgplugin.targets.core_lookalikes import refuse_unless_core

if TYPE_CHECKING:
    from tqdm import tqdm

MAX_EXPANDED_SIZE = 1 << 40
_HEADERS_SIZE = 4 << 20  # holds 65,535 program headers; section headers, which come last, need no more
_PIECE = 1 << 18
_SMALLEST_HOLE = 1 << 14
_ZEROS = bytes(_PIECE)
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


def expand(path: str, compression: Compression, report_harm: Callable[[str], None], progress: bool) -> File:
    """What comes before a cut or a damaged block is kept."""
    import tempfile

    with ExitStack() as stack:
        stream = _Stream(stack.enter_context(open(path, "rb")), compression)
        pieces = iter(stream)
        head = _take(pieces, _HEADERS_SIZE)
        if stream.problem and len(head) < 64:
            raise InputError(f"{path} {stream.problem}", "copy it again")
        if inner := compression_of(head):
            raise InputError(f"{path} is compressed twice, {inner.name} inside {compression.name}", "expand it once")
        refuse_unless_core(path, head)
        size = _declared_size(head)
        if size and size > MAX_EXPANDED_SIZE:
            raise _too_large(path)
        advance = stack.enter_context(_progress_bar(size)).update if progress and sys.stderr.isatty() else None
        try:
            sink = stack.enter_context(tempfile.TemporaryFile(buffering=0))
            _write_sparsely(chain([head], pieces), sink.fileno(), path, size, advance)
        except OSError as error:
            next_step = "set TMPDIR to a folder with more room"
            raise InputError(f"{path} cannot be expanded: {error.strerror}", next_step) from error
        if stream.problem:
            report_harm(f"{path} {stream.problem}")
        return File(path, os.dup(sink.fileno()))


def read_expanded(path: str, limit: int) -> tuple[bytes, str | None]:
    """The start of a plain or compressed file, and what kept more of it from being read."""
    with open(path, "rb") as file:
        compression = compression_of(file.peek())
        if compression is None:
            return file.read(min(limit, os.path.getsize(path))), None
        stream = _Stream(file, compression)
        return _take(iter(stream), limit), stream.problem


class _Stream:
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


def _take(pieces: Iterator[bytes], size: int) -> bytes:
    taken = bytearray()
    while len(taken) < size and (piece := next(pieces, None)):
        taken += piece
    return bytes(taken)


def _declared_size(head: bytes) -> int | None:
    read = from_bytes("the core", head)
    with suppress(TargetError):
        segments = elf.read_segments(read, elf.read_header(read))
        return max((segment.offset + segment.file_size for segment in segments), default=0)
    return None


def _progress_bar(size: int | None) -> tqdm[NoReturn]:
    from tqdm import tqdm

    return tqdm(total=size, desc="expanding", unit="B", unit_scale=True, leave=False)


def _write_sparsely(
    pieces: Iterator[bytes], descriptor: int, path: str, size: int | None, advance: Callable[[int], object] | None
) -> None:
    offset = 0
    for piece in pieces:
        if not _ZEROS.startswith(piece):
            for at in range(0, len(piece), _SMALLEST_HOLE):
                block = piece[at : at + _SMALLEST_HOLE]
                if not _ZEROS.startswith(block) and os.pwrite(descriptor, block, offset + at) < len(block):
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        offset += len(piece)
        if advance:
            advance(len(piece))
        if offset > MAX_EXPANDED_SIZE:
            raise _too_large(path)
        if size is not None and offset > size + 2 * _HEADERS_SIZE:
            break  # nothing in the core refers to the rest
    os.ftruncate(descriptor, offset)


def _too_large(path: str) -> InputError:
    return InputError(
        f"{path} expands to more than {MAX_EXPANDED_SIZE >> 40} TiB", "expand it yourself and name the result"
    )
