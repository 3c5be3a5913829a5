"""Sets of addresses, as lists of (start, end)."""

from __future__ import annotations

from collections.abc import Iterable

Span = tuple[int, int]


def clipped(spans: Iterable[Span], low: int = 0, high: int = 1 << 64) -> list[Span]:
    """Gives what the spans cover between two addresses: sorted, and with no two touching."""
    joined: list[Span] = []
    for start, end in sorted((max(start, low), min(end, high)) for start, end in spans):
        if start >= end:
            continue
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(joined[-1][1], end)
        else:
            joined.append((start, end))
    return joined


def without(spans: Iterable[Span], holes: Iterable[Span]) -> list[Span]:
    pending, left = clipped(holes)[::-1], []
    for start, end in clipped(spans):
        while pending and pending[-1][0] < end:
            low, high = pending[-1]
            if start < low:
                left.append((start, low))
            start = max(start, high)
            if high > end:
                break
            pending.pop()
        if start < end:
            left.append((start, end))
    return left


def shared(spans: list[Span], others: Iterable[Span]) -> list[Span]:
    return without(spans, without(spans, others))


def size_of(spans: Iterable[Span]) -> int:
    return sum(end - start for start, end in spans)
