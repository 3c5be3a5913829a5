"""Finds what a walk needs by watching one."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress

from dbgplugin.model.descriptor import Arch
from dbgplugin.model.errors import TargetError
from dbgplugin.model.memory import PAGE_SIZE, Memory


class RecordingMemory(Memory):
    """Notes the very bytes asked for, not the pages that the cache fetches around them."""

    def __init__(self, arch: Arch, fetch: Callable[[int, int], bytes]) -> None:
        super().__init__(arch, fetch)
        self._sizes: dict[int, int] = {}

    def read(self, address: int, size: int) -> bytes:
        data = super().read(address, size)
        if size > self._sizes.get(address, 0):
            self._sizes[address] = size
        return data

    def keep(self, start: int, end: int) -> None:
        """As much of this range as can be read, up to the first page that cannot."""
        with suppress(TargetError):
            while start < end:
                start += len(self.read(start, min(end - start, PAGE_SIZE - start % PAGE_SIZE)))

    def ranges(self) -> list[tuple[int, int]]:
        """Start and end of all that was read."""
        return merged((start, start + size) for start, size in self._sizes.items())


def merged(ranges: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """Sorted, and with no two touching."""
    result: list[tuple[int, int]] = []
    for start, end in sorted(ranges):
        if result and start <= result[-1][1]:
            result[-1] = result[-1][0], max(result[-1][1], end)
        elif start < end:
            result.append((start, end))
    return result
