"""Tells bytes that may be a user's data from those that are only structure, whoever read them and why."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import accumulate, repeat

from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.model.errors import TargetError, attempt
from dbgplugin.model.ranges import Range, merged
from dbgplugin.native.analysis import paths
from dbgplugin.native.analysis.decoders import decoder_for
from dbgplugin.process.process import Process

_Piece = tuple[int, bytes]  # an address, and what is there

_UNIT = 8  # bytes that are judged together, on any CPU
_IS_SIGNIFICANT = bytes([0, *[1] * 254, 0])  # by byte
_LARGE = re.compile(rb"[\4-\10]")  # so many significant bytes are no small number
_SMALL_PIECE = 256  # bytes
_BATCH = 2048  # small pieces
_SHORTEST_SHOWN = 4  # fewer bytes are in any report by chance
_TEXT = re.compile(rb"[ -~](?:[ -~]{3,}|\0(?:[ -~]\0){2,}|\0\0\0(?:[ -~]\0\0\0){3,})")  # of 1, 2 or 4 bytes a letter


class DataFinder:
    """Pointers and small numbers are structure. All else may be data: text, keys, large numbers, floats."""

    def __init__(self, process: Process, jvm: Jvm | None, shown: Container[int] = ()) -> None:
        """Takes the numbers that the report shows anyway, such as its frames' addresses."""
        self._process = process
        self._jvm = jvm
        self._shown = shown
        self._follows_call = cache(self._is_after_a_call)
        self._word = process.memory.layout("P")
        self._heap = (attempt(lambda: jvm.objects.addresses) if jvm else None) or range(0)
        self._classes: dict[int, bool] = {}
        self._pointers = {0}  # of those met so far
        self._others: set[int] = set()

    def find(self, address: int, content: bytes) -> list[Range]:
        """Gives the parts of these bytes that may be data."""
        return self.find_in([(address, content)])

    def find_in(self, pieces: Iterable[_Piece]) -> list[Range]:
        """Does the same for many pieces of memory. Most are a few bytes long, and are searched together."""
        found: list[Range] = []
        small: list[_Piece] = []
        for piece in pieces:
            if len(piece[1]) > _SMALL_PIECE:
                found += self._search([piece], *self._stack_at(piece[0]))
            else:
                small.append(piece)
        for at in range(0, len(small), _BATCH):
            found += self._search(small[at : at + _BATCH], 0, 0)
        return merged(found)

    def _search(self, pieces: Sequence[_Piece], low: int, high: int) -> Iterator[Range]:
        """Takes all words from `low` to `high` for pointers. A unit of zeros parts each piece from the next."""
        padded = [bytes(at % _UNIT) + data + bytes(-(at + len(data)) % _UNIT + _UNIT) for at, data in pieces]
        offsets, whole = [0, *accumulate(map(len, padded))], b"".join(padded)
        layout = self._process.memory.layout(f"{len(whole) // self._word.size}P")
        words = layout.unpack(whole)
        others = {word: word for word in {*words} - self._pointers if not low <= word < high and self._is_other(word)}
        rest = layout.pack(*map(others.get, words, repeat(0)))
        starts = {_UNIT * large.start() for large in _LARGE.finditer(_significant_bytes(rest))}
        for text in _TEXT.finditer(rest):
            starts.update(at for at in range(text.start() & -_UNIT, text.end(), _UNIT) if any(rest[at : at + _UNIT]))
        for at in starts:
            index = bisect_right(offsets, at) - 1
            address, content = pieces[index]
            start, following = (address & -_UNIT) + at - offsets[index], slice(at + _UNIT, at + 2 * _UNIT)
            units = 2 if self._may_end_data(address, whole[following], rest[following]) else 1
            yield max(start, address), min(start + units * _UNIT, address + len(content))

    def is_data(self, register: int) -> bool:
        return self._is_other(register) and bool(self.find(0, self._word.pack(register)))

    def jvm_structure(self, ranges: Iterable[Range]) -> Iterator[Range]:
        """Gives what in these ranges only looks like data: the JIT's code, and real objects' headers and references."""
        if self._jvm is None:
            return
        code, objects, word, is_object = self._jvm.code, self._jvm.objects, self._word.size, cache(self._is_object)
        size, header_size = objects.reference_size, objects.header_size
        for start, end in ranges:
            if code.contains(start):
                yield start, end
                continue
            for oop in range(start - start % word - word, end, word):
                if is_object(oop):
                    yield oop, oop + header_size
            for slot in range(start + -start % size, end - size + 1, size):
                if is_object(attempt(partial(objects.load, slot)) or 0):
                    yield slot, slot + size

    def _may_end_data(self, address: int, unit: bytes, rest: bytes) -> bool:
        """Whether a pointer that follows data may be an old one, over whose first bytes that data has run."""
        if unit == rest or self._word.size < _UNIT:
            return False
        (value,) = self._word.unpack(unit)
        mapping = self._process.mapping_at(value)
        if mapping is None or mapping.start <= address < mapping.end or not (value % 4 or _TEXT.match(unit)):
            return False
        return not (mapping.executable and (value in self._shown or self._follows_call(value)))

    def _is_after_a_call(self, address: int) -> bool:
        """Recognises a return address, which a debugger may need where our walk fell short."""
        decoder = decoder_for(self._process.arch.name)
        return bool(decoder and attempt(partial(paths.follows_call, decoder, self._process.memory, address)))

    def _stack_at(self, address: int) -> Range:
        """Gives the thread's stack around an address. Most distinct words in one point into it, and need no test."""
        jvm, mapping = self._jvm, self._process.mapping_at(address)
        thread = attempt(partial(jvm.threads.holding, address)) if jvm and address not in self._heap else None
        return (
            (max(thread.stack_low, mapping.start), min(thread.stack_high, mapping.end))
            if thread and mapping
            else (0, 0)
        )

    def _is_object(self, oop: int) -> bool:
        """Asks the JVM once for each class."""
        if self._jvm is None or oop not in self._heap or oop % self._word.size:
            return False
        objects = self._jvm.objects
        try:
            klass = objects.klass_of(oop)
        except TargetError:
            return False
        if klass not in self._classes:
            self._classes[klass] = objects.is_object(oop)
        return self._classes[klass]

    def _is_other(self, word: int) -> bool:
        """Whether a word is no pointer. Each is judged once."""
        if word not in self._others and word not in self._pointers:
            (self._pointers if self._is_pointer(word) else self._others).add(word)
        return word in self._others

    def _is_pointer(self, value: int) -> bool:
        mapping_at = self._process.mapping_at
        mapping = mapping_at(value - 1) or mapping_at(value)
        if mapping is None:
            unsigned = mapping_at(value & self._process.arch.code_pointer_mask)
            return unsigned is not None and unsigned.executable is not False
        # Four bytes of data, alone or over half of an old pointer, may well fall in a large reservation.
        if value in self._heap:
            return self._is_object(value)
        return mapping.permissions != "---" or value in (mapping.start, mapping.end)


def _significant_bytes(content: bytes) -> bytes:
    """Counts them in each unit. The multiplication adds up each byte and the seven before it."""
    marks = int.from_bytes(content.translate(_IS_SIGNIFICANT), "little")
    return (marks * 0x0101010101010101).to_bytes(len(content) + _UNIT, "little")[_UNIT - 1 : len(content) : _UNIT]


class Shown:
    """The text and the numbers in some reports."""

    def __init__(self, reports: Sequence[object], byte_order: str) -> None:
        self.numbers: set[int] = set()
        self._texts: set[str] = set()
        self._is_big_endian = byte_order == ">"
        pending, seen = [*reports], {}
        while pending:
            value = pending.pop()
            if isinstance(value, str):
                self._texts.add(value)
            elif isinstance(value, int):
                self.numbers.add(value)
            elif id(value) not in seen:
                seen[id(value)] = value
                pending += _parts(value)
        self._all_text = "\0".join(self._texts)

    def has(self, content: bytes) -> bool:
        """Whether the reports show these bytes, as text or as one number."""
        if len(content) < _SHORTEST_SHOWN:
            return False
        if (
            len(content) <= _UNIT
            and int.from_bytes(content, "big" if self._is_big_endian else "little") in self.numbers
        ):
            return True
        encodings = "latin-1", "utf-8", "utf-16-be" if self._is_big_endian else "utf-16-le"
        texts = {content.decode(encoding, "replace").rstrip("\0\n") for encoding in encodings}
        return bool(texts & self._texts) or any(text in self._all_text for text in texts if "\0" not in text)


def _parts(value: object) -> Iterable[object]:
    if fields := getattr(value, "__dataclass_fields__", None):
        return [getattr(value, name) for name in fields]
    if isinstance(value, dict):
        return value.values()
    return value if isinstance(value, (tuple, list)) else ()
