"""Finds what one program wrote within the text that it was passed on in: a console's, a container's, an e-mail.

A reader describes its text with an Outline. It gets each passage bare: out of any envelope, with no prefix before
its lines, and without the lines of other writers.
"""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import chain

from dbgplugin.inputs.envelopes import unwrapped
from dbgplugin.inputs.wrapping import LONGEST_PREFIX, Prefix, prefix_of

_MAX_WRITERS = 64  # whose passages are followed at once
_LOOK_AHEAD = 1 << 18
_NEAR = 2000
_SHORTEST_DROPPED = 1 << 16


class Outline(ABC):
    """How the passages of one kind start and end."""

    landmark: re.Pattern[str]  # is in the first line, and quick to search for
    second_line: re.Pattern[str]  # starts one of the next few lines, which proves what their prefix is
    typical_line: re.Pattern[str] | None = None  # a long stretch without one is other output, and is not kept
    last_line: re.Pattern[str] | None = None

    @abstractmethod
    def start(self, line: str, following: str) -> int | None:
        """Gives the column at which a passage starts in a line that has the landmark, or None if none does."""

    def continues(self, passage: Passage, line: str) -> bool:
        """Tells whether what looks like a start belongs to the same writer's unfinished passage."""
        return False

    def mended(self, piece: str) -> str:
        """Joins first lines that something has broken."""
        return piece


class Passage:
    def __init__(self, outline: Outline, prefix: Prefix, before: str, first_line: str, interrupts: bool) -> None:
        self.prefix = prefix
        self.before = before  # the writer's last few lines
        self.parts = [first_line]
        self.interrupts = interrupts  # an unfinished passage with the same prefix, whose rest may lie within this one
        self.is_finished = False
        self._outline = outline

    @property
    def text(self) -> str:
        return "".join(self.parts)

    def add(self, lines: str) -> None:
        own, typical, last = self.prefix.own_text(lines), self._outline.typical_line, self._outline.last_line
        if self.is_finished or not own:
            return
        if end := last and last.search(f"\n{own}"):
            own, self.is_finished = own[: end.end() - 1], True
        if len(own) < _SHORTEST_DROPPED or self.is_finished or typical is None or typical.search(own):
            self.parts.append(own)


def passages(pieces: Iterator[str], outline: Outline) -> Iterator[Passage]:
    """Gives each passage as it starts. It goes on growing, so exhaust this before reading any."""
    growing: dict[Passage, int] = {}  # with how much of the piece each has had
    for earlier, piece, later in _with_neighbours(map(outline.mended, unwrapped(pieces, outline.landmark))):
        for start, line, end in _lines_with(outline.landmark, piece):
            if (column := outline.start(line, _ahead(piece, start + len(line), later, _NEAR))) is None:
                continue
            same_writer = [passage for passage in growing if passage.prefix.starts(line)]
            for passage in same_writer:
                passage.add(piece[growing[passage] : start])
                growing[passage] = start
            unfinished = [passage for passage in same_writer if not passage.is_finished]
            if any(outline.continues(passage, line) for passage in unfinished):
                continue
            for passage in same_writer:
                del growing[passage]
            if len(growing) == _MAX_WRITERS:
                oldest = next(iter(growing))
                oldest.add(piece[growing.pop(oldest) : start])
            known = [passage.prefix for passage in same_writer if passage.prefix.line]
            prefix = prefix_of(line[:column], _ahead(piece, start, later, _LOOK_AHEAD), outline.second_line, known)
            before = prefix.own_text((earlier + piece[max(start - _NEAR, 0) : start])[-_NEAR:])
            new = Passage(outline, prefix, before, piece[start + column : end], bool(unfinished))
            growing[new] = end
            yield new
        for passage, done in growing.items():
            passage.add(piece[done:])
        growing = {passage: 0 for passage in growing if not passage.is_finished}


def _ahead(piece: str, start: int, later: str, size: int) -> str:
    text = piece[start : start + size]
    return text + later[: size - len(text)]


def _with_neighbours(pieces: Iterator[str]) -> Iterator[tuple[str, str, str]]:
    earlier, piece = "", next(pieces, "")
    for later in chain(pieces, [""]):
        yield earlier[-_NEAR:], piece, later
        earlier, piece = piece, later


def _lines_with(landmark: re.Pattern[str], piece: str) -> Iterator[tuple[int, str, int]]:
    """Gives where each such line starts, its text up to a little past the landmark, and where it ends."""
    end = 0
    while found := landmark.search(piece, end):
        near = max(found.start() - LONGEST_PREFIX - 600, end)
        start = max(piece.rfind("\n", near, found.start()) + 1, near)
        end = piece.find("\n", found.start()) + 1 or len(piece)
        yield start, piece[start : min(end, found.end() + 100)].rstrip("\n"), end
