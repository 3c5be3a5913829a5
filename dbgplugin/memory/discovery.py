"""Follows references out from the roots, a whole level at a time, and notes every object and edge that it meets.

That needs nothing of any collector's own layout. It may meet more than is alive; graph.py decides what is.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from dbgplugin.hotspot.heap.objects import Objects
from dbgplugin.hotspot.values.frame_values import CHUNK_HAS_BITMAP
from dbgplugin.memory.arrays import BLOCK, Array, joined, ragged, run_starts
from dbgplugin.memory.classes import CHUNK, MIRROR, REFERENCE, Classes, Strength
from dbgplugin.memory.image import ALIGNMENT, HeapImage
from dbgplugin.memory.pointers import Pointers
from dbgplugin.memory.sizes import Sizes
from dbgplugin.model.errors import CorruptError, InputError

MAX_OBJECTS = 2_000_000_000  # and edges: both are numbered in 32 bits
_NARROW = 2048  # objects in a level that costs more to start than to read
_LARGEST_GUESS = 4096

Progress = Callable[[int], object]  # is told of so many more bytes of objects


class Marks:
    """A bit for each position at which an object can begin."""

    def __init__(self, end: int) -> None:
        self._words = np.zeros((end >> 9) + 2, np.uint64)
        self._words[-1] = 1 << 63  # position -1 counts as seen

    def has(self, positions: Array) -> Array:
        return (self._words.take(positions >> 9) & _bits(positions)).astype(bool)

    def add(self, positions: Array) -> Array:
        """Marks the positions, and gives those that are new: in order, and each once."""
        fresh = positions[~self.has(positions)]
        fresh.sort()
        fresh = fresh[run_starts(fresh)]
        np.add.at(self._words, fresh >> 9, _bits(fresh))
        return fresh

    def ranks(self, positions: Array) -> Array:
        """Counts the marks below each position, once all are made."""
        word = positions >> 9
        ranks: Array = self._before.take(word) + np.bitwise_count(
            self._words.take(word) & _bits(positions) - np.uint64(1)
        )
        return ranks

    @cached_property
    def _before(self) -> Array:
        counts = np.bitwise_count(self._words)
        before: Array = np.cumsum(counts, dtype=np.int32) - counts
        return before


def unpacked(positions: Array) -> Array:
    return positions.astype(np.int64) * ALIGNMENT


def _bits(positions: Array) -> Array:
    return np.uint64(1) << (positions >> 3 & 63).view(np.uint64)


class Discovery:
    def __init__(
        self, objects: Objects, image: HeapImage, pointers: Pointers, classes: Classes, progress: Progress
    ) -> None:
        self._memory, self._image, self._pointers, self._classes = objects.structs.memory, image, pointers, classes
        self._progress = progress
        self._layout = objects.layout
        self._sizes = Sizes(objects, image, pointers, classes)
        self._chunk = classes.named(CHUNK)
        self._referent = classes.offset(REFERENCE, "referent") or 0
        self._chunk_fields = [classes.offset(CHUNK, name) or 0 for name in ("sp", "flags")]
        self._pending: list[Array] = []
        self._slots_left = min(image.size // 2, MAX_OBJECTS)  # more than a sound heap can have
        self._count = 0
        self.marks = Marks(image.end)
        self.objects: list[
            tuple[Array, Array, Array]
        ] = []  # packed positions, classes, and sizes in units of ALIGNMENT
        # The number of an object in order of discovery, and the packed position that it refers to or -1.
        self.edges: dict[Strength, list[tuple[Array, Array]]] = {
            Strength.NONE: [],
            Strength.SOFT: [],
            Strength.FINAL: [],
        }
        self.in_chunks: list[Array] = []  # positions of what virtual threads' frames hold

    def add(self, addresses: Array) -> Array:
        """Has the objects visited, and gives their positions."""
        positions = self._image.locate(addresses)
        self._pending.append(self.marks.add(positions))
        return positions

    def run(self) -> None:
        # A long list has as many levels as links. Once those have cost as much as a search of the whole heap would,
        # everything that looks like one of its links is taken at once.
        patience, narrow = 100 + (self._image.size >> 19), 0
        recent, searched = np.zeros((2, len(self._classes.all)), bool)
        while len(level := joined(self._pending, np.int64)):
            for start in range(0, len(level), BLOCK):
                self._visit(level[start : start + BLOCK])
            if len(level) < _NARROW:
                narrow += 1
                recent[self.objects[-1][1]] = narrow > patience // 2
            if narrow > patience:
                self._guess(recent & ~searched)
                searched |= recent
                recent[:], narrow = False, 0

    def _guess(self, wanted: Array) -> None:
        classes = self._classes
        wanted &= (classes.field_count > 0) | classes.holds_references
        wanted &= classes.where(lambda one: one.name not in ("java.lang.String", MIRROR, CHUNK))
        for position, data in self._image.pieces() if wanted.any() else ():
            keys = np.ascontiguousarray(self._pointers.class_keys_in(data))
            found = np.flatnonzero(np.isin(keys, classes.keys[wanted].astype(keys.dtype), kind="sort")) * 8 + position
            self._pending.append(self.marks.add(found[self._sizes.of(found)[1] <= _LARGEST_GUESS]))

    def _visit(self, positions: Array) -> None:
        classes, first = self._classes, self._count
        kinds, sizes, lengths = self._sizes.of(positions)
        self._count += len(positions)
        if self._count > MAX_OBJECTS:
            raise InputError(f"the heap has more than {MAX_OBJECTS:,} objects", "take a core before it grows so far")
        self.objects.append((self._packed(positions), kinds, (sizes // ALIGNMENT).astype(np.uint32)))
        self._progress(int(sizes.sum()))

        fields = classes.first_field.take(kinds)
        for row, index in ragged(self._affordable(classes.field_count.take(kinds))):
            self._follow(first + row, positions.take(row) + classes.field_offsets.take(fields.take(row) + index))
        if len(arrays := np.flatnonzero(classes.holds_references.take(kinds))):
            starts = positions[arrays] + classes.base_size[kinds[arrays]]
            for row, index in ragged(self._affordable(lengths[arrays])):
                self._follow(first + arrays[row], starts[row] + index * self._layout.reference_size)
        if (strengths := classes.strength.take(kinds)).any():
            for strength in (Strength.SOFT, Strength.FINAL):
                row = np.flatnonzero(strengths == strength)
                self._follow(first + row, positions[row] + self._referent, strength)
        if len(row := np.flatnonzero(classes.kept_mirror.take(kinds))):
            self._link(first + row, classes.kept_mirror[kinds[row]])
        if len(row := np.flatnonzero(kinds == self._chunk)):
            self._visit_chunks(first + row, positions[row], lengths[row])

    def _packed(self, positions: Array) -> Array:
        return (positions // ALIGNMENT).astype(np.int32 if self._image.end < ALIGNMENT << 31 else np.int64)

    def _affordable(self, counts: Array) -> Array:
        if (total := int(counts.sum())) > self._slots_left:
            self._memory.lose("some objects", CorruptError("objects overlap, so the heap is damaged"))
            return counts[:0]
        self._slots_left -= total
        return counts

    def _follow(self, sources: Array, slots: Array, strength: Strength = Strength.NONE) -> None:
        raw = self._image.read(self._pointers.code, slots)
        filled = np.flatnonzero(raw)
        self._link(sources.take(filled), self._pointers.decode(raw.take(filled)), strength)

    def _link(self, sources: Array, addresses: Array, strength: Strength = Strength.NONE) -> None:
        if self._layout.zgc:
            sources, addresses = sources[addresses != 0], addresses[addresses != 0]
        if len(sources):
            self.edges[strength].append((sources.astype(np.int32), self._packed(self.add(addresses))))

    def _visit_chunks(self, sources: Array, positions: Array, words: Array) -> None:
        """Follows the frames of virtual threads. Until a collector has mapped a chunk, any word may be a reference."""
        image, pointers, word = self._image, self._pointers, self._memory.word_size
        size, (sp, flags) = self._layout.reference_size, self._chunk_fields
        stacks = positions + self._classes.base_size[self._chunk]
        first = np.clip(image.read("i4", positions + sp), 0, words) * (word // size)
        is_mapped = (image.read("u1", positions + flags) & CHUNK_HAS_BITMAP).astype(bool)
        for row, index in ragged(self._affordable(words * (word // size) - first)):
            index = index + first[row]
            slots, bitmaps = stacks[row] + index * size, stacks[row] + words[row] * word
            bits = image.read(pointers.word, bitmaps + index // (8 * word) * word) >> index % (8 * word) & 1
            exact, unsure = is_mapped[row] & (bits == 1), ~is_mapped[row] & (slots % word == 0)
            guessed = pointers.guess(image.read(pointers.word, slots[unsure]))
            addresses = np.concatenate((pointers.load(slots[exact]), guessed))
            found = image.locate(addresses)
            is_object = found >= 0
            is_object[is_object] = self._sizes.of(found[is_object])[0] != 0
            self._link(sources[np.concatenate((row[exact], row[unsure]))[is_object]], addresses[is_object])
            self.in_chunks.append(found[is_object])
