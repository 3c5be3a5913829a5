"""Takes a program's output out of what it was stored or published in: JSON, CSV, HTML or Markdown.

A reader's own text may be JSON, or hold what looks like markup. So the envelope is judged at the reader's landmark,
which is a pattern that its text is sure to have.
"""

from __future__ import annotations

import json
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice

from dbgplugin.formats.streams import PIECE
from dbgplugin.inputs.text import MAX_TEXT_SIZE, plain
from dbgplugin.model.records import NamedTuple

_Decoder = Callable[[Iterator[str]], Iterator[str]]
_MOST_LAYERS = 3
_NEAR = 4000
_TITLE_LINES = 4  # above a table's header
_STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"'
_FIELD = rf'"(?P<name>[^"\\\n]{{1,100}})"\s{{0,9}}:\s{{0,9}}(?P<value>{_STRING}|\d{{1,20}})'
_WRITER = re.compile(r"(?i)(.*\.|[_@])?(pid|pod|container|host|instance|task|replica|log_?stream)[-_.]?(id|name)?")
_HEADER = re.compile(r'(?m)^"?[@_A-Za-z][\w@. ()/-]{0,60}"?([,;\t])(?:"?[@_A-Za-z][\w@. ()/-]{0,60}"?(?:\1|$))+$')
_TAG = re.compile(
    r"(?i)<(?:(br|/(?:p|div|tr|li|h\d)|/?pre)|/?(?:html|head|body|p|div|span|code|font|a|b|i|em|strong|t[dr]|li))"
    r"(?: [^<>\n]{0,1000}|/)?>"
)
_ENTITY = re.compile(r"&(?:quot|lt|gt|amp|nbsp|#\w{2,4});")
_ESCAPE = re.compile(r"\\([-#_*\[\]<>`=|])")
_CURLY_LINE = re.compile(r'(?m)^[^"\n\u201c\u201d]*[\u201c\u201d][^"\n]*$')


class _Sample(NamedTuple):
    """The place where a reader's text first shows."""

    head: str  # the start of the whole text
    piece: str
    found: re.Match[str]

    @property
    def line(self) -> str:
        return self.piece[self.piece.rfind("\n", 0, self.found.start()) + 1 :].partition("\n")[0]

    def around(self, before: int, after: int) -> str:
        return self.piece[max(self.found.start() - before, 0) : self.found.end() + after]


def unwrapped(pieces: Iterator[str], landmark: re.Pattern[str]) -> Iterator[str]:
    """Gives the bare text, from the first piece with the landmark on. Where records name their writer, so do lines."""
    return map(_as_typed, _without_layers(pieces, landmark, _MOST_LAYERS))


def _without_layers(pieces: Iterator[str], landmark: re.Pattern[str], layers: int) -> Iterator[str]:
    head = ""
    for piece in pieces:
        head = head or piece[:_NEAR]
        if layers and (found := landmark.search(piece)):
            decoders = (recognise(_Sample(head, piece, found)) for recognise in (_csv, _json, _html, _markdown))
            if decoder := next(filter(None, decoders), None):
                yield from _without_layers(_in_pieces(decoder(chain([piece], pieces))), landmark, layers - 1)
                return
        yield piece


def _in_pieces(texts: Iterable[str]) -> Iterator[str]:
    held, size = [], 0
    for text in texts:
        held.append(text)
        size += len(text)
        if size >= PIECE:
            yield plain("".join(held))
            held, size = [], 0
    yield plain("".join(held))


def _as_typed(piece: str) -> str:
    """Undoes rsyslog's tabs, and a word processor's changes. A line that still has a straight quote was not changed."""
    piece = re.sub("#011(?=at |- )", "\t", piece) if "#011" in piece else piece
    if piece.isascii():
        return piece
    piece = piece.replace("\xa0", " ")
    if "\u201c" not in piece and "\u201d" not in piece:
        return piece
    return _CURLY_LINE.sub(lambda line: re.sub("[\u201c\u201d]", '"', line[0]), piece)


def _lines_of(message: str, writer: list[str]) -> str:
    prefix = f"writer{zlib.crc32(ascii(writer).encode())}| " if writer else ""
    return "".join(f"{prefix}{line}\n" for line in message.replace("\r", "").rstrip("\n").split("\n"))


def _json(sample: _Sample) -> _Decoder | None:
    """Recognises records of JSON: one on each line, as Docker keeps them, or all in one document."""
    for field in re.finditer(_FIELD, sample.line):
        if sample.found.re.search(_string(field["value"])):
            return partial(_json_messages, field["name"])
    return None


def _string(literal: str) -> str:
    with suppress(ValueError):
        return str(json.loads(literal, strict=False))
    return ""


def _json_messages(key: str, pieces: Iterator[str]) -> Iterator[str]:
    """Goes by tokens, so that a document need be neither whole nor held in memory."""
    other_line = rf'(?P<other>^(?![ \t]*["{{}}\]]|\[\s*[{{\n]|.*"{re.escape(key)}").*\n)'
    tokens = re.compile(rf'{other_line}|{_FIELD}|{_STRING}|".*|(?P<open>(?::\s{{0,9}})?{{)|}}', re.MULTILINE)
    message: str | None = None
    writer: dict[str, str] = {}
    is_record: list[bool] = []  # for each open object; one that is a field's value is only a part of a record
    for token in chain.from_iterable(map(tokens.finditer, _between_records(pieces))):
        name, ends_record = token["name"], token[0] == "}" and (not is_record or is_record.pop())
        if message is not None and (ends_record or name == key):
            yield _lines_of(message, list(writer.values()))
            message, writer = None, {}
        if token["other"]:
            yield token[0]
        elif token["open"]:
            is_record.append(token[0] == "{")
        elif name == key:
            message = _string(token["value"])
        elif name and _WRITER.fullmatch(name):
            writer[name] = token["value"]
    if message is not None:
        yield _lines_of(message, list(writer.values()))


def _between_records(pieces: Iterator[str]) -> Iterator[str]:
    """Moves the end of a piece that is only a part of a very long line."""
    rest = ""
    for piece in pieces:
        piece = rest + piece
        end = len(piece) if piece.endswith("\n") else piece.rfind("},") + 1 or len(piece)
        yield piece[:end]
        rest = piece[end:]
    yield rest


def _csv(sample: _Sample) -> _Decoder | None:
    """Recognises a table by its header, and by a row of that width with the landmark in one cell."""
    header = _HEADER.search("\n".join(sample.head.split("\n")[: _TITLE_LINES + 1]))
    if header is None:
        return None
    names = next(_rows([header[0]], header[1]))
    row = next((row for row in _rows([sample.piece], header[1]) if any(map(sample.found.re.search, row))), [])
    if len(row) != len(names):
        return None
    column = next(at for at, cell in enumerate(row) if sample.found.re.search(cell))
    writers = [at for at, name in enumerate(names) if _WRITER.fullmatch(name)]

    def messages(pieces: Iterator[str]) -> Iterator[str]:
        rows = (row for row in _rows(pieces, header[1]) if len(row) > column and row != names)
        return (_lines_of(row[column], [row[at] for at in writers if at < len(row)]) for row in rows)

    return messages


def _rows(pieces: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    import csv

    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_SIZE))  # one cell may hold a whole log
    lines = (line[0] for piece in pieces for line in re.finditer(r".*\n|.+", piece.replace("\r", "")))
    return csv.reader(lines, delimiter=delimiter)


def _html(sample: _Sample) -> _Decoder | None:
    is_escaped = _ENTITY.search(sample.around(_NEAR, _NEAR)) and '"' not in sample.around(0, _NEAR)
    if not (is_escaped or _TAG.search(sample.around(_NEAR, 200)) or re.match(r"(?i)\s*<(!doctype )?html", sample.head)):
        return None
    import html

    # Only known tags go: a log that was pasted into a page has its own, such as <init>.
    return partial(map, lambda piece: html.unescape(_TAG.sub(lambda tag: "\n" if tag[1] else "", piece)))


def _markdown(sample: _Sample) -> _Decoder | None:
    marks = list(islice(re.finditer(r"(\\)?[#_\[\]]", sample.around(100, _NEAR)), 40))
    if 2 * sum(bool(mark[1]) for mark in marks) <= len(marks):
        return None
    return partial(map, partial(_ESCAPE.sub, r"\1"))
