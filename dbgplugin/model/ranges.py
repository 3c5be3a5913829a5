"""Sets of addresses, each a sorted list of ranges that do not touch."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter

from dbgplugin.model.memory import PAGE_SIZE

Range = tuple[int, int]  # start and end


def merged(ranges: Iterable[Range]) -> list[Range]:
    """Sorts ranges, and joins those that touch."""
    result: list[Range] = []
    low = high = -1
    for start, end in sorted(ranges, key=itemgetter(0)):
        if start > high:
            if low < high:
                result.append((low, high))
            low, high = start, end
        elif end > high:
            high = end
    return [*result, (low, high)] if low < high else result


def clipped(ranges: Sequence[Range], start: int, end: int) -> Iterator[Range]:
    """Gives the parts of a set that lie between two addresses."""
    for index in range(max(bisect_right(ranges, (start, start)) - 1, 0), len(ranges)):
        low, high = ranges[index]
        if low >= end:
            return
        if high > start:
            yield max(low, start), min(high, end)


def with_parts(spans: Iterable[Range], ranges: Sequence[Range]) -> Iterator[tuple[Range, list[Range]]]:
    """Gives each of many spans, sorted by their starts, with the parts of a set that lie in it."""
    first, count = 0, len(ranges)
    for span in spans:
        start, end = span
        while first < count and ranges[first][1] <= start:
            first += 1
        last = first
        while last < count and ranges[last][0] < end:
            last += 1
        parts = list(ranges[first:last])
        if parts:
            parts[0] = max(parts[0][0], start), parts[0][1]
            parts[-1] = parts[-1][0], min(parts[-1][1], end)
        yield span, parts


def without(ranges: Sequence[Range], others: Sequence[Range]) -> list[Range]:
    """Subtracts one set from another."""
    result = []
    for (start, end), parts in with_parts(ranges, others):
        for low, high in parts:
            result.append((start, low))
            start = high
        result.append((start, end))
    return [(start, end) for start, end in result if start < end]


def within(ranges: Iterable[Range], low: int = 0, high: int = 1 << 64) -> list[Range]:
    """Gives the set that any ranges cover between two addresses."""
    return list(clipped(merged(ranges), low, high)) if low < high else []


def shared(ranges: Iterable[Range], others: Sequence[Range]) -> list[Range]:
    """Gives the part of a set that any ranges cover."""
    return [part for _, parts in with_parts(merged(ranges), others) for part in parts]


def size_of(ranges: Iterable[Range]) -> int:
    return sum(end - start for start, end in ranges)


def pages_of(ranges: Iterable[Range]) -> set[int]:
    """Gives the start of each page that a set touches."""
    return {page for start, end in ranges for page in range(start & -PAGE_SIZE, end, PAGE_SIZE)}
