"""Finds what a walk needs by watching one."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import CodeType, FrameType

from dbgplugin.model.descriptor import Arch
from dbgplugin.model.errors import CutOffError, TargetError
from dbgplugin.model.memory import PAGE_SIZE, Memory
from dbgplugin.model.ranges import Range, clipped, merged

Reader = tuple[CodeType, ...]  # the innermost functions that made a read

_READER_DEPTH = 5


class RecordingMemory(Memory):
    """Notes the very bytes asked for, not the pages that the cache fetches around them."""

    def __init__(self, arch: Arch, fetch: Callable[[int, int], bytes]) -> None:
        super().__init__(arch, fetch)
        self.reads: dict[Range, int] = {}  # how often each was made
        self.skimmed: set[Range] = set()
        self.vouched: set[Range] = set()
        self.readers: dict[Range, Reader] | None = None  # dear, so noted only once this is set
        self._kept: set[Range] = set()
        self._held: list[Range] | None = None
        self._is_recording = True

    def read(self, address: int, size: int) -> bytes:
        if not self._is_recording:
            return Memory.read(self, address, size)
        span, reads = (address, address + size), self.reads
        if span in reads:
            reads[span] += 1
            return Memory.read(self, address, size)
        data = self._kept_bytes(span)
        reads[span] = 1
        if self.readers is not None:
            self.readers[span] = _reader(sys._getframe(1))
        return data

    def skim(self, address: int, size: int) -> bytes:
        data = self._kept_bytes((address, address + size))
        self.skimmed.add((address, address + size))
        return data

    def c_string(self, address: int, limit: int = 1024) -> str:
        """Counts the string alone as read, and not what follows it in its last piece."""
        if not self._is_recording:
            return super().c_string(address, limit)
        reads, self.reads = self.reads, {}
        try:
            text = super().c_string(address, limit)
        finally:
            pieces, self.reads = self.reads, reads
        body, end, _ = self.peek(address, max(pieces)[1]).partition(b"\0")
        self.read(address, min(len(body + end), limit))
        return text

    def _kept_bytes(self, span: Range) -> bytes:
        start, end = span
        if span in self._kept:
            return Memory.read(self, start, end - start)
        if self._held is not None and start != end and [*clipped(self._held, start, end)] != [span]:
            raise CutOffError.at(start, "the slim core leaves it out")
        data = Memory.read(self, start, end - start)
        self._kept.add(span)
        return data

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
        return Memory.read(self, start, end - start)

    def ranges(self) -> list[Range]:
        """Gives all that was read or kept."""
        return merged(self._kept)

    def close(self) -> list[Range]:
        """Gives all that was read or kept, and from now on refuses the rest, as a slim core of it would."""
        self._held = self.ranges()
        return self._held

    def refuse_all_but(self, held: list[Range]) -> None:
        self._held = held

    @contextmanager
    def unrecorded(self) -> Iterator[None]:
        """Allows any read, and notes none."""
        self._is_recording = False
        try:
            yield
        finally:
            self._is_recording = True


def _reader(frame: FrameType | None) -> Reader:
    codes: list[CodeType] = []
    while frame and len(codes) < _READER_DEPTH:
        codes.append(frame.f_code)
        frame = frame.f_back
    return tuple(codes)
