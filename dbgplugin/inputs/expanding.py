"""Copies a core that is compressed, or comes through a pipe, into a sparse temporary file."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, NoReturn

from dbgplugin.formats.compression import Expansion
from dbgplugin.formats.elf import headers as elf
from dbgplugin.formats.files import File, from_bytes
from dbgplugin.formats.streams import peek, write_sparsely
from dbgplugin.model.errors import InputError, TargetError

if TYPE_CHECKING:
    from tqdm import tqdm

MAX_EXPANDED_SIZE = 1 << 40
MORE_ROOM = "set TMPDIR to a folder with more room"
_HEADERS_SIZE = 4 << 20  # holds 65,535 program headers; section headers, which come last, need no more


def expand(path: str, report_harm: Callable[[str], None], progress: bool) -> File:
    """Expands a core into a file with no name, which can never be left behind. What comes before any damage is kept."""
    import tempfile

    with ExitStack() as stack:
        stream = Expansion(stack.enter_context(open(path, "rb")))
        try:
            sink = stack.enter_context(tempfile.TemporaryFile(buffering=0))
            copy_core(path, iter(stream), sink.fileno(), progress)
        except OSError as error:
            raise InputError(f"{path} cannot be expanded: {error.strerror}", MORE_ROOM) from error
        if stream.problem:
            report_harm(f"{path} {stream.problem}")
        return File(path, os.dup(sink.fileno()))


def copy_core(name: str, pieces: Iterator[bytes], descriptor: int, progress: bool) -> None:
    head, pieces = peek(pieces, _HEADERS_SIZE)
    size = _declared_size(head)
    if size and size > MAX_EXPANDED_SIZE:
        raise _too_large(name)
    with ExitStack() as stack:
        bar = stack.enter_context(_progress_bar(size)) if progress and sys.stderr.isatty() else None
        for done in write_sparsely(pieces, descriptor):
            if bar is not None:
                bar.update(done - bar.n)
            if done > MAX_EXPANDED_SIZE:
                raise _too_large(name)
            if size is not None and done > size + 2 * _HEADERS_SIZE:
                break  # nothing in the core refers to the rest


def _declared_size(head: bytes) -> int | None:
    read = from_bytes("the core", head)
    with suppress(TargetError):
        segments = elf.read_segments(read, elf.read_header(read))
        return max((segment.offset + segment.file_size for segment in segments), default=0)
    return None


def _progress_bar(size: int | None) -> tqdm[NoReturn]:
    from tqdm import tqdm

    return tqdm(total=size, desc="expanding", unit="B", unit_scale=True, leave=False)


def _too_large(path: str) -> InputError:
    return InputError(
        f"{path} expands to more than {MAX_EXPANDED_SIZE >> 40} TiB", "expand it yourself and name the result"
    )
