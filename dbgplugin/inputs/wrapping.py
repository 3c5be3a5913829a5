"""Undoes what log collectors put around a program's lines, and tells one writer's lines from another's."""

from __future__ import annotations

import json
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from dbgplugin.inputs.text import plain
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
_WRITER_KEY = re.compile(r"(?i)_?(pid|pod|container|host|instance|task|replica|log_?stream)[-_.]?(id|name)?")


class Prefix(NamedTuple):
    """What stands before each line of one writer."""

    line: re.Pattern[str] | None = None  # its group is the writer's own text; None if the lines are bare
    name: str = ""  # is in every such line

    def starts(self, line: str) -> bool:
        return self.line is None or bool(self.line.match(line))

    def own_text(self, lines: str) -> str:
        if self.line is None:
            return lines
        return "".join(self.line.findall(lines)) if self.name in lines else ""


def prefix_of(start: str, lines: str, second_line: re.Pattern[str]) -> Prefix:
    """Works out the prefix from what stands before a passage's first line, and the lines from there on.

    Some or all of that may be other output that only happens to stand there, such as "Progress: 40%".
    """
    ends = [word.end() for word in re.finditer(r"\S+", start[:LONGEST_PREFIX])]
    for end in reversed([*ends[:-1][:_MOST_WORDS], *ends[-1:]]):
        line, name = _like(start[:end], lines)
        if any(second_line.match(own[1].lstrip()) for own in islice(line.finditer(lines), 1, _LINES_TO_PROVE + 1)):
            return Prefix(line, name)
    return Prefix()


def _like(sample: str, lines: str) -> tuple[re.Pattern[str], str]:
    """Builds a prefix in which times and counters may change, but no word that names the writer: app-1, java[811]."""
    shapes, words = [], {}
    for index, field in enumerate(_FIELD.finditer(sample)):
        shape = (*_CHANGING, _WORD, re.escape(field[0]))[(field.lastindex or 0) - 1]
        shapes.append(shape)
        if shape == _WORD:
            words[index] = field[0]
    any_writer = _joined([f"({shape})" if shape == _WORD else shape for shape in shapes])
    count = _LINES_COMPARED_FOR_NUMBERS if any(map(str.isdecimal, words.values())) else _LINES_COMPARED
    seen = [line.groups() for line in islice(re.finditer(any_writer, lines, re.MULTILINE), count)]
    names = {index: word for (index, word), values in zip(words.items(), zip(*seen)) if _is_name(word, values)}
    for index, word in names.items():
        shapes[index] = re.escape(word) + _END_OF_WORD
    return re.compile(_joined(shapes) + r"(.*\n?)", re.MULTILINE), max(names.values(), key=len, default="")


def _joined(shapes: list[str]) -> str:
    return "^" + "".join(rf"[^\S\n]*{shape}" for shape in shapes)


def _is_name(word: str, values: Sequence[str]) -> bool:
    """Tells a writer's name from a counter, which only rises, and from an id that is new on each line."""
    if all(value.isdecimal() and len(value) < 20 for value in values):
        numbers = list(map(int, values))
        if numbers == sorted(numbers) and len(set(numbers)) > 2:
            return False
    return values.count(word) > 1 or len(set(values)) <= max(len(values) // 2, 2)


def out_of_json(pieces: Iterator[str], landmark: re.Pattern[str]) -> Iterator[str]:
    """Unwraps lines of JSON, as Docker and log collectors keep them, from the first piece with the landmark in one."""
    key = None
    for piece in pieces:
        if key is None and (found := landmark.search(piece)):
            line = piece[piece.rfind("\n", 0, found.start()) + 1 :].partition("\n")[0]
            strings = ((name, value) for name, value in _record(line).items() if isinstance(value, str))
            key = next((name for name, value in strings if landmark.search(value)), None)
        yield piece if key is None else plain("".join(_message(line, key) for line in piece.rstrip("\n").split("\n")))


def _record(line: str) -> dict[str, Any]:
    if line.startswith("{"):
        with suppress(ValueError, RecursionError):
            return dict(json.loads(line))
    return {}


def _message(line: str, key: str) -> str:
    """Gives a record's text. Where its other fields name the writer, they become a prefix."""
    if not (record := _record(line)):
        return f"{line}\n"
    nested = (item for value in record.values() if isinstance(value, dict) for item in value.items())
    writer = [value for name, value in (*record.items(), *nested) if _WRITER_KEY.fullmatch(name)]
    prefix = f"writer{zlib.crc32(ascii(writer).encode())}| " if writer else ""
    lines = str(record.get(key, "")).replace("\r", "").rstrip("\n").split("\n")
    return "".join(f"{prefix}{text}\n" for text in lines)
