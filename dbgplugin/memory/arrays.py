"""Bulk operations on arrays, and on trees in which every node's number is higher than its parent's."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
BLOCK = 1 << 16  # elements at a time: temporaries stay in the CPU's cache, and a tree's depth counts only up to here


def joined(pieces: list[Array], dtype: Any) -> Array:
    """Concatenates the pieces, and empties the list to free them."""
    whole: Array = np.concatenate(pieces, dtype=dtype, casting="unsafe") if pieces else np.empty(0, dtype)
    pieces.clear()
    return whole


def run_starts(values: Array) -> Array:
    """Finds where each run of equal values begins."""
    is_first = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=is_first[1:])
    return np.flatnonzero(is_first)


def grouped(keys: Array) -> list[Array]:
    """Gives the indexes of each distinct key, in order."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, run_starts(keys[order])[1:]) if len(keys) else []


def ragged(counts: Array) -> Iterator[tuple[Array, Array]]:
    """Yields every pair (i, j) with j < counts[i], a block at a time."""
    ends = np.cumsum(counts, dtype=np.int64)
    starts, total = ends - counts, int(ends[-1]) if len(ends) else 0
    for low in range(0, total, BLOCK):
        high = min(low + BLOCK, total)
        first, last = np.searchsorted(ends, (low, high - 1), "right")
        rows = slice(first, last + 1)
        row = np.repeat(np.arange(first, last + 1), np.minimum(ends[rows], high) - np.maximum(starts[rows], low))
        yield row, np.arange(low, high) - starts[row]


def blocks(count: int) -> Iterator[slice]:
    return (slice(start, start + BLOCK) for start in range(0, count, BLOCK))


def totals(keys: Array, weights: Array | None, count: int) -> Array:
    """Adds up the weights of each key below `count`, or with None counts them."""
    sums = np.zeros(count, np.int64)
    for some in blocks(len(keys)):
        np.add.at(sums, keys[some], 1 if weights is None else weights[some].astype(np.int64))
    return sums


def subtree_sums(parent: Array, weights: Array) -> Array:
    """Gives each node the sum of its own weight and its descendants'."""
    sums = weights.astype(np.int64)
    for start in reversed(range(1, len(parent), BLOCK)):
        above, block = parent[start : start + BLOCK], sums[start : start + BLOCK]
        jump = above - start
        leaving, inner = jump < 0, np.flatnonzero(jump >= 0)
        while len(inner):  # each round doubles the depth that the sums cover
            np.add.at(block, jump[inner], block[inner])
            jump[inner] = jump[jump[inner]]
            inner = inner[jump[inner] >= 0]
        np.add.at(sums, above[leaving], block[leaving])
    return sums


def nearest_marked(parent: Array, marked: Array) -> Array:
    """Gives each node itself if it is marked, else its nearest marked ancestor, else the root."""
    nearest = parent.copy()
    nodes = np.flatnonzero(marked)
    nearest[nodes] = nodes
    for some in blocks(len(parent)):
        block = nearest[some]
        while not np.array_equal(further := nearest.take(block), block):
            block[:] = further
    return nearest
