"""Random access to compressed sections; with zlib, without holding what they expand to."""

from __future__ import annotations

import io
import sys
import zlib
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from importlib import import_module
from threading import Thread
from typing import TYPE_CHECKING

from dbgplugin.formats.files import Read, from_bytes
from dbgplugin.model.errors import CorruptError, ReadError

if TYPE_CHECKING:
    from zlib import _Decompress

MAX_EXPANDED_SECTION = 4 << 30
MAX_ZSTD_SECTION = 1 << 30
MAX_EARLY_SECTION = 4 << 20
HOW_TO_EXPAND = "expand it with `objcopy --decompress-debug-sections`"
_BLOCK = 1 << 19
_INPUT = 1 << 16
_BLOCKS_KEPT = 8


class ZstdSection:
    """A zstd section, expanded whole when it is first read, since zstd's state cannot be copied."""

    def __init__(self, path: str, packed: Callable[[], bytes], size: int) -> None:
        self._path, self._packed, self._size = path, packed, size

    def read(self, offset: int, size: int) -> bytes:
        return self._expanded(offset, size)

    @cached_property
    def _expanded(self) -> Read:
        if self._size > MAX_ZSTD_SECTION:
            raise CorruptError(f"a section of {self._path} is larger than {MAX_ZSTD_SECTION} bytes", HOW_TO_EXPAND)
        try:
            zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
        except ImportError:  # it is compiled, so a debugger is not lent it
            raise ReadError(f"this Python cannot read the zstd in {self._path}", HOW_TO_EXPAND) from None
        try:
            with zstd.open(io.BytesIO(self._packed())) as stream:
                return from_bytes(f"a section of {self._path}", stream.read(self._size))
        except (zstd.ZstdError, EOFError) as error:
            raise CorruptError(f"a compressed section is damaged: {error}") from error


class Inflater:
    """Reads parts of a zlib stream, keeping its state at each block that it has passed, and the last few blocks."""

    def __init__(self, read: Read, start: int, size: int) -> None:
        self._read = read
        self._end = start + size
        self._starts: list[tuple[_Decompress, int]] = [(zlib.decompressobj(), start)]
        self._blocks: OrderedDict[int, bytes] = OrderedDict()

    def read(self, offset: int, size: int) -> bytes:
        if offset < 0 or size < 0 or offset + size > MAX_EXPANDED_SECTION:
            raise CorruptError(f"a compressed section is larger than {MAX_EXPANDED_SECTION} bytes")
        pieces = []
        while size:
            index, at = divmod(offset, _BLOCK)
            piece = self._block(index)[at : at + size]
            if not piece:
                raise CorruptError("a compressed section ends early")
            pieces.append(piece)
            offset += len(piece)
            size -= len(piece)
        return b"".join(pieces)

    def _block(self, index: int) -> bytes:
        if index not in self._blocks:
            for earlier in range(len(self._starts) - 1, index):
                if len(self._expand(earlier)) < _BLOCK:
                    return b""
            self._blocks[index] = self._expand(index)
            if len(self._blocks) > _BLOCKS_KEPT:
                self._blocks.popitem(last=False)
        self._blocks.move_to_end(index)
        return self._blocks[index]

    def _expand(self, index: int) -> bytes:
        state, at = self._starts[index]
        state = state.copy()
        pieces, missing = [], _BLOCK
        while missing and not state.eof:
            source = self._read(at, max(0, min(_INPUT, self._end - at)))
            try:
                pieces.append(state.decompress(source, missing))
            except zlib.error as error:
                raise CorruptError(f"a compressed section is damaged: {error}") from error
            if not source and not pieces[-1]:
                break
            at += len(source) - len(state.unconsumed_tail)
            missing -= len(pieces[-1])
        if index + 1 == len(self._starts):
            self._starts.append((state, at))
        return b"".join(pieces)


class EarlyInflater(Inflater):
    """Expands a small stream whole, on another CPU, while Python goes on. What that lacks is read the usual way."""

    def __init__(self, read: Read, start: int, size: int) -> None:
        super().__init__(read, start, size)
        self._whole = b""
        self._thread = Thread(target=self._expand_whole, args=[read(start, size)], daemon=True)
        with suppress(RuntimeError):  # at the limit of threads
            self._thread.start()

    def _expand_whole(self, packed: bytes) -> None:
        with suppress(zlib.error, MemoryError):
            self._whole = zlib.decompressobj().decompress(packed, MAX_EARLY_SECTION)

    def read(self, offset: int, size: int) -> bytes:
        if self._thread.is_alive():
            self._thread.join()
        is_at_hand = 0 <= offset <= offset + size <= len(self._whole)
        return self._whole[offset : offset + size] if is_at_hand else super().read(offset, size)
