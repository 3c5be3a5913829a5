"""Finds what a walk needs by watching one."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from types import CodeType, FrameType

from dbgplugin.model.descriptor import Arch
from dbgplugin.model.errors import CutOffError, TargetError
from dbgplugin.model.memory import PAGE_SIZE, Memory
from dbgplugin.slim.ranges import Range, clipped, merged

Reader = tuple[CodeType, ...]  # the innermost functions that made a read

_READER_DEPTH = 5


class RecordingMemory(Memory):
    """Notes the very bytes asked for, not the pages that the cache fetches around them."""

    def __init__(self, arch: Arch, fetch: Callable[[int, int], bytes]) -> None:
        super().__init__(arch, fetch)
        self.reads: Counter[Range] = Counter()
        self.readers: dict[Range, Reader] = {}
        self.vouched: set[Range] = set()
        self._kept: set[Range] = set()
        self._held: list[Range] | None = None
        self._pieces: list[bytes] | None = None  # of the C string that is being read

    def read(self, address: int, size: int) -> bytes:
        span = address, address + size
        if span not in self._kept and self._held is not None and size and [*clipped(self._held, *span)] != [span]:
            raise CutOffError.at(address, "the slim core leaves it out")
        data = super().read(address, size)
        self._kept.add(span)
        if self._pieces is None:
            self._count(span)
        else:
            self._pieces.append(data)
        return data

    def c_string(self, address: int, limit: int = 1024) -> str:
        """Counts the string alone as read, and not what follows it in its last piece."""
        pieces = self._pieces = []
        try:
            text = super().c_string(address, limit)
        finally:
            self._pieces = None
        body, end, _ = b"".join(pieces).partition(b"\0")
        self._count((address, address + min(len(body + end), limit)))
        return text

    def _count(self, span: Range) -> None:
        self.reads[span] += 1
        if span not in self.readers:
            self.readers[span] = _reader(sys._getframe(2))

    def vouch(self, address: int, size: int) -> None:
        self.vouched.add((address, address + size))

    def keep(self, start: int, end: int) -> None:
        """Adds a range that no walk has read, up to its first page that is missing."""
        with suppress(TargetError):
            while start < end:
                size = len(super().read(start, min(end - start, PAGE_SIZE - start % PAGE_SIZE)))
                self._kept.add((start, start + size))
                start += size

    def keep_whole(self, start: int, end: int) -> None:
        """Adds a range in which there is no user data."""
        self.keep(start, end)
        self.vouch(start, end - start)

    def peek(self, start: int, end: int) -> bytes:
        """Reads with no record and no limit."""
        return super().read(start, end - start)

    def ranges(self) -> list[Range]:
        """Gives all that was read or kept."""
        return merged(self._kept)

    def limit_to(self, held: list[Range] | None) -> None:
        """Refuses from now on what a slim core of these ranges would refuse, or with None nothing."""
        self._held = held
        self._kept = set()


def _reader(frame: FrameType | None) -> Reader:
    codes: list[CodeType] = []
    while frame and len(codes) < _READER_DEPTH:
        codes.append(frame.f_code)
        frame = frame.f_back
    return tuple(codes)
