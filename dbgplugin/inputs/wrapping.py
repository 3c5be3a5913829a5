"""Removes what log collectors put before a program's lines, and tells one writer's lines from another's."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from operator import itemgetter

from dbgplugin.model.records import NamedTuple

LONGEST_PREFIX = 400
_LINES_TO_PROVE = 3
_MOST_WORDS = 12  # of a prefix that other output follows
_LINES_COMPARED, _LINES_COMPARED_FOR_NUMBERS = 100, 3000  # a count of milliseconds may rise slowly
_END_OF_WORD = r"(?!\w|[-./]\w|\[\d+\])"
_WORD = rf"\w+(?:[-./]\w+|\[\d+\])*{_END_OF_WORD}"
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Ju[nl]|Aug|Sep|Oct|Nov|Dec)"
_CLOCK = r"\d\d?:\d\d(?::\d\d)?(?:[.,]\d+)?(?!\d)(?:Z|[-+]\d\d:?\d\d)?"
# These differ between the lines of one writer.
_CHANGING = (
    rf"(?:\d{{4}}[-/.]\d\d[-/.]\d\d|\d\d?[-/.](?:\d\d?|{_MONTH})[-/.]\d{{4}})(?:[T_:-]?{_CLOCK})?",
    _CLOCK,
    r"(?:\d+\.\d{3,}|\d{10,})m?s?(?![\w.])",
    rf"{_MONTH}\b(?: +\d\d?(?![\d:]))?",
    r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|[AP]M)\b",
    rf"(?i:std(?:out|err)|out|err|debug|info|warn|warning|error|severe|fatal){_END_OF_WORD}",
    r"[FP](?= |$)",  # Kubernetes marks a full or a partial line
)
_FIELD = re.compile("|".join(f"({shape})" for shape in (*_CHANGING, _WORD, r"\S")))


class Prefix(NamedTuple):
    """What stands before each line of one writer."""

    line: re.Pattern[str] | None = None  # the same for all writers: its groups are the words, then the line's own text
    names: tuple[tuple[int, str], ...] = ()  # the groups that tell this writer from others, with their words

    def starts(self, line: str) -> bool:
        return self.line is None or (self._is_named_in(line) and self._is_own(self.line.match(line)))

    def own_text(self, lines: str) -> str:
        return lines if self.line is None else "".join(self.own_lines(lines))

    def own_lines(self, lines: str) -> Iterator[str]:
        assert self.line
        name, end = max((word for _, word in self.names), key=len, default=""), 0
        while end < len(lines) and (at := lines.find(name, end)) >= 0:
            found = self.line.match(lines, max(lines.rfind("\n", end, at) + 1, end))
            end = lines.find("\n", at) + 1 or len(lines)
            if found and self._is_own(found):
                yield found[self.line.groups]

    def _is_named_in(self, line: str) -> bool:
        return not self.names or self.names[0][1] in line

    def _is_own(self, found: re.Match[str] | None) -> bool:
        return found is not None and all(found[group] == word for group, word in self.names)


def prefix_of(start: str, lines: str, second_line: re.Pattern[str], known: Iterable[Prefix]) -> Prefix:
    """Works out the prefix from what stands before a passage's first line, and the lines from there on.

    Some or all of that may be other output that only happens to stand there, such as "Progress: 40%".
    The `known` prefixes are tried first.
    """
    ends = [word.end() for word in re.finditer(r"\S+", start[:LONGEST_PREFIX])]
    new = (_like(start[:end], lines) for end in reversed([*ends[:-1][:_MOST_WORDS], *ends[-1:]]))
    for prefix in chain(known, new):
        if any(second_line.match(own.lstrip()) for own in islice(prefix.own_lines(lines), 1, _LINES_TO_PROVE + 1)):
            return prefix
    return Prefix()


def _like(sample: str, lines: str) -> Prefix:
    """Builds a prefix in which times and counters may change, but no word that names the writer: app-1, java[811]."""
    shapes, words = [], []
    for field in _FIELD.finditer(sample):
        shape = (*_CHANGING, _WORD, re.escape(field[0]))[(field.lastindex or 0) - 1]
        shapes.append(f"({shape})" if shape == _WORD else shape)
        words += [field[0]] if shape == _WORD else []
    line = re.compile("^" + "".join(rf"[^\S\n]*{shape}" for shape in shapes) + r"(.*\n?)", re.MULTILINE)
    names = (
        (group, word)
        for group, word in enumerate(words, 1)
        if _is_name(word, map(itemgetter(group), line.finditer(lines)))
    )
    return Prefix(line, tuple(names))


def _is_name(word: str, seen: Iterator[str]) -> bool:
    """Tells a writer's name from a counter, which only rises, and from an id that is new on each line."""
    values: list[str] = []
    is_counter = word.isdecimal()
    for value in islice(seen, _LINES_COMPARED_FOR_NUMBERS if is_counter else _LINES_COMPARED):
        is_counter = is_counter and value.isdecimal() and (not values or _rank(values[-1]) <= _rank(value))
        if values and value == word and not is_counter:
            return True
        values.append(value)
    distinct = len(set(values))
    if is_counter and distinct > 1:
        return False
    return values.count(word) > 1 or distinct <= max(len(values) // 2, 2)


def _rank(number: str) -> tuple[int, str]:
    return len(number), number
