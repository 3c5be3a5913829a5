"""Expands a compressed core into a sparse temporary file that has no name, and so can never be left behind."""

from __future__ import annotations

import errno
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from itertools import chain
from typing import TYPE_CHECKING, NoReturn

from dbgplugin.formats.compression import Compression, Expansion, compression_of, take
from dbgplugin.formats.elf import headers as elf
from dbgplugin.formats.files import File, from_bytes
from dbgplugin.model.errors import InputError, TargetError
from dbgplugin.targets.core.lookalikes import refuse_unless_core

if TYPE_CHECKING:
    from tqdm import tqdm

MAX_EXPANDED_SIZE = 1 << 40
_HEADERS_SIZE = 4 << 20  # holds 65,535 program headers; section headers, which come last, need no more
_PIECE = 1 << 18
_SMALLEST_HOLE = 1 << 14
_ZEROS = bytes(_PIECE)


def expand(path: str, compression: Compression, report_harm: Callable[[str], None], progress: bool) -> File:
    """What comes before a cut or a damaged block is kept."""
    import tempfile

    with ExitStack() as stack:
        stream = Expansion(stack.enter_context(open(path, "rb")), compression)
        pieces = iter(stream)
        head = take(pieces, _HEADERS_SIZE)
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
