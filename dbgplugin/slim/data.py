"""Tells bytes that may be a user's data from those that are only structure, whoever read them and why."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.model.errors import attempt
from dbgplugin.process.process import Process
from dbgplugin.slim.ranges import Range, merged

_UNIT = 8  # bytes that are judged together, on any CPU
_MOST_BYTES_OF_A_NUMBER = 3  # not counting 0x00 and 0xff
_SHORTEST_SHOWN = 4  # fewer bytes are in any report by chance
_TEXT = re.compile(rb"[ -~]{4,}|(?:[ -~]\0){3,}|(?:[ -~]\0\0\0){4,}")


class DataFinder:
    """Pointers and small numbers are structure. All else may be data: text, keys, large numbers, floats."""

    def __init__(self, process: Process, jvm: Jvm | None) -> None:
        self._process = process
        self._jvm = jvm
        self._word = process.memory.layout("P")
        self._without_pointers: dict[bytes, bytes] = {}

    def find(self, address: int, content: bytes) -> list[Range]:
        """Gives the parts of these bytes that may be data."""
        first, end = address - address % _UNIT, address + len(content)
        padded = bytes(address - first) + content + bytes(-end % _UNIT)
        known = self._without_pointers
        units = [padded[at : at + _UNIT] for at in range(0, len(padded), _UNIT)]
        rest = [known.get(unit) or self._clear_pointers(unit) for unit in units]
        large = {unit for unit in set(rest) if len(unit.translate(None, b"\0\xff")) > _MOST_BYTES_OF_A_NUMBER}
        indexes = {index for index, unit in enumerate(rest) if unit in large}
        for text in _TEXT.finditer(b"".join(rest)):
            indexes.update(range(text.start() // _UNIT, (text.end() - 1) // _UNIT + 1))
        indexes = {index for index in indexes if any(rest[index])}
        following = (index + 1 for index in indexes if index + 1 < len(units) and index + 1 not in indexes)
        indexes |= {index for index in following if self._may_end_data(address, units[index], rest[index])}
        starts = (first + index * _UNIT for index in indexes)
        return merged((max(start, address), min(start + _UNIT, end)) for start in starts)

    def is_data(self, register: int) -> bool:
        return bool(self.find(0, self._word.pack(register)))

    def _may_end_data(self, address: int, unit: bytes, rest: bytes) -> bool:
        """Whether a pointer that follows data may be an old one, over whose first bytes that data has run."""
        if unit == rest or self._word.size < _UNIT:
            return False
        (value,) = self._word.unpack(unit)
        mapping = self._process.mapping_at(value)
        if mapping is None or mapping.executable or mapping.start <= address < mapping.end:
            return False
        return bool(value % 4 or _TEXT.match(unit))

    def _clear_pointers(self, unit: bytes) -> bytes:
        words = (0 if self._is_pointer(word) else word for (word,) in self._word.iter_unpack(unit))
        rest = self._without_pointers[unit] = b"".join(map(self._word.pack, words))
        return rest

    def _is_pointer(self, value: int) -> bool:
        mapping_at = self._process.mapping_at
        mapping = mapping_at(value - 1) or mapping_at(value)
        if mapping is None:
            unsigned = mapping_at(value & self._process.arch.code_pointer_mask)
            return unsigned is not None and unsigned.executable is not False
        # Four bytes of data, alone or over half of an old pointer, may well fall in a large reservation.
        jvm = self._jvm
        if jvm and attempt(partial(jvm.objects.in_heap, value)):
            return jvm.objects.is_object(value)
        return mapping.permissions != "---" or value in (mapping.start, mapping.end)


def jvm_structure(jvm: Jvm, ranges: Iterable[Range]) -> Iterator[Range]:
    """Gives what in these ranges only looks like data: the JIT's code, and real objects' headers and references."""
    objects, word = jvm.objects, jvm.memory.word_size
    for start, end in ranges:
        if jvm.code.contains(start):
            yield start, end
            continue
        for oop in range(start - start % word - word, end, word):
            if objects.is_object(oop):
                yield oop, oop + objects.header_size
        size = objects.reference_size
        for slot in range(start + -start % size, end - size + 1, size):
            if objects.is_object(attempt(partial(objects.load, slot)) or 0):
                yield slot, slot + size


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
