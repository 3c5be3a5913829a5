"""Finds recursion: a cycle of frames that repeats."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

from dbgplugin.model.records import NamedTuple

LONGEST_CYCLE = 200
FEWEST_ROUNDS = 3
FEWEST_HIDDEN = 8


class Run(NamedTuple):
    """Items from `start` up to `end` are shown; `repeats` more rounds of the last `period` of them are not."""

    start: int
    end: int
    period: int = 0
    repeats: int = 0


def fold(items: Sequence[Hashable]) -> Iterator[Run]:
    """Runs that cover all the items, in order."""
    occurrences = Counter(items)
    start = at = 0
    while at < len(items):
        period, repeats = _cycle_at(items, at) if occurrences[items[at]] >= FEWEST_ROUNDS else (0, 0)
        if repeats:
            yield Run(start, at + period, period, repeats)
            start = at = at + period * (repeats + 1)
        else:
            at += 1
    if start < len(items):
        yield Run(start, len(items))


def _cycle_at(items: Sequence[Hashable], start: int) -> tuple[int, int]:
    """The period and further rounds of the shortest cycle that starts here and is worth folding."""
    window = items[start : start + min(LONGEST_CYCLE, (len(items) - start) // FEWEST_ROUNDS) + 1]
    period = 0
    while True:
        try:
            period = window.index(items[start], period + 1)
        except ValueError:
            return 0, 0
        cycle, end = window[:period], start + period
        while items[end : end + period] == cycle:
            end += period
        repeats = (end - start) // period - 1
        if repeats + 1 >= FEWEST_ROUNDS and repeats * period >= FEWEST_HIDDEN:
            return period, repeats
