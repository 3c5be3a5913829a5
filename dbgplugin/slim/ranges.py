"""Sets of addresses, each a sorted list of ranges that do not touch."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence

from dbgplugin.model.memory import PAGE_SIZE

Range = tuple[int, int]  # start and end


def merged(ranges: Iterable[Range]) -> list[Range]:
    """Sorts ranges, and joins those that touch."""
    result: list[Range] = []
    for start, end in sorted(ranges):
        if result and start <= result[-1][1]:
            result[-1] = result[-1][0], max(result[-1][1], end)
        elif start < end:
            result.append((start, end))
    return result


def clipped(ranges: Sequence[Range], start: int, end: int) -> Iterator[Range]:
    """Gives the parts of a set that lie between two addresses."""
    for index in range(max(bisect_right(ranges, (start, start)) - 1, 0), len(ranges)):
        low, high = ranges[index]
        if low >= end:
            return
        if high > start:
            yield max(low, start), min(high, end)


def without(ranges: Sequence[Range], others: Sequence[Range]) -> list[Range]:
    """Subtracts one set from another."""
    result = []
    for start, end in ranges:
        for low, high in clipped(others, start, end):
            result.append((start, low))
            start = high
        result.append((start, end))
    return [(start, end) for start, end in result if start < end]


def pages_of(ranges: Iterable[Range]) -> set[int]:
    """Gives the start of each page that a set touches."""
    return {page for start, end in ranges for page in range(start & -PAGE_SIZE, end, PAGE_SIZE)}
