"""Counts how much of a process's memory is really there."""

from __future__ import annotations

import re
from bisect import bisect_right

import numpy as np

from dbgplugin.model.memory import PAGE_SIZE
from dbgplugin.model.ranges import Range
from dbgplugin.targets.core.core_file import Core

_PIECE = 1 << 20
_RESIDENT = re.compile(rb"^([0-9a-f]+)-([0-9a-f]+) .*?^Rss: +(\d+) kB", re.MULTILINE | re.DOTALL)


def in_core(core: Core, spans: list[Range]) -> int:
    """Counts the pages that are not all zeros: unlike a file's holes, those outlast copying and compression."""
    pages = 0
    for start, end in spans:
        for _, size, offset in core.extents(start, end):
            for at in range(0, size - PAGE_SIZE + 1, _PIECE):
                data = np.frombuffer(core.file.read(offset + at, min(_PIECE, size - at) & -PAGE_SIZE), np.uint64)
                pages += int(np.count_nonzero(data.reshape(-1, PAGE_SIZE // 8).max(axis=1)))
    return pages * PAGE_SIZE


class Resident:
    """What the kernel says of a live process. A mapping that a span covers in part counts in proportion."""

    def __init__(self, pid: int) -> None:
        with open(f"/proc/{pid}/smaps", "rb") as file:
            rows = _RESIDENT.findall(file.read())
        self._rows = [(int(start, 16), int(end, 16), int(size) << 10) for start, end, size in rows]
        self._ends = [end for _, end, _ in self._rows]

    def __call__(self, spans: list[Range]) -> int:
        return sum(
            size * max(min(end, high) - max(start, low), 0) // (end - start)
            for low, high in spans
            for start, end, size in self._rows[bisect_right(self._ends, low) : bisect_right(self._ends, high) + 1]
        )
