"""Reads memory for a search, past the cache and without a record. A slim core keeps only what is then read again."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from functools import partial

from dbgplugin.model.errors import attempt
from dbgplugin.model.memory import PAGE_SIZE
from dbgplugin.model.target import Target
from dbgplugin.process.process import Process

_PIECE = 64 * PAGE_SIZE


def peek(process: Process, start: int, end: int) -> Iterator[tuple[int, bytearray]]:
    """Yields the address and the bytes of each readable part of a range."""
    at, joined = start, bytearray()
    for low, data in _pieces(process.target, max(start, 0), end):
        if low != at + len(joined):
            yield at, joined
            at, joined = low, bytearray()
        joined += data
    yield at, joined


def _pieces(target: Target, start: int, end: int) -> Iterator[tuple[int, bytes]]:
    held = (target.kept_facts and target.kept_facts.held) or [(start, end)]
    for low, high in held[max(bisect_left(held, (start, start)) - 1, 0) : bisect_left(held, (end, end))]:
        yield from _readable(target, max(low, start), min(high, end), _PIECE)


def _readable(target: Target, start: int, end: int, step: int) -> Iterator[tuple[int, bytes]]:
    for at in range(start - start % step, end, step) if start < end else ():
        low, high = max(at, start), min(at + step, end)
        if data := attempt(partial(target.read, low, high - low)):
            yield low, data
        elif step > PAGE_SIZE:
            yield from _readable(target, low, high, PAGE_SIZE)
