"""Decodes references in bulk, as hotspot/heap/objects.py does one at a time."""

from __future__ import annotations

from functools import partial

import numpy as np

from dbgplugin.hotspot.heap.objects import LOCK_BITS, Objects
from dbgplugin.hotspot.heap.zgc import GRANULE_SHIFT, Forwarding, GenerationalZgc
from dbgplugin.memory.arrays import Array, grouped
from dbgplugin.memory.image import HeapImage
from dbgplugin.model.memory import Memory

_COLOUR_BITS, _LEAST_SHIFT = 16, 13
_DECIDING_COLOURS = 0xF030  # of generational ZGC: which generations have moved since, and whether the field is old


class Pointers:
    def __init__(self, objects: Objects, image: HeapImage) -> None:
        self._layout = layout = objects.layout
        self._image = image
        self._memory = objects.structs.memory
        self.word = f"u{self._memory.word_size}"
        self.code = f"u{layout.reference_size}"
        self._may_be_forwarded = layout.moves_concurrently or objects.in_stopping_gc
        self._tables: dict[int, tuple[Array, Array] | None] = {}  # by granule and colour
        self._moves: dict[Forwarding, tuple[Array, Array]] = {}

    def load(self, positions: Array) -> Array:
        """Gives the address that each field refers to; 0 for null."""
        raw = self._image.read(self.code, positions)
        filled = np.flatnonzero(raw)
        raw[filled] = self.decode(raw[filled])
        return raw

    def decode(self, raw: Array) -> Array:
        """Gives the addresses for fields' values, of which none is 0. ZGC's null is not, and gives 0."""
        layout = self._layout
        return self.resolve((raw << layout.oop_shift) + layout.oop_base if layout.narrow_oops else raw)

    def resolve(self, pointers: Array) -> Array:
        if self._layout.zgc:
            return self._uncoloured(pointers)
        return self._forwarded(pointers) if self._may_be_forwarded else pointers

    def guess(self, words: Array) -> Array:
        """Gives the addresses that a frame's words stand for if they are references, which most are not."""
        zgc, heap = self._layout.zgc, self._layout.heap
        is_plain = (words >= heap.start) & (words < heap.stop)
        if not isinstance(zgc, GenerationalZgc):
            return self.resolve(np.where(is_plain, words, 0))
        # They get their colours only when a collector first sees them. Tables have no rows for wild addresses.
        highest = self._image.extents[-1].address + self._image.extents[-1].size - heap.start
        offsets, is_null = _offsets(words, heap)
        is_coloured = ~is_null & (words & 15 == 0) & (words >> _LEAST_SHIFT >= heap.start) & (offsets < 2 * highest)
        return np.where(is_plain, words, self.resolve(np.where(is_coloured, words, 0)))

    def class_keys(self, positions: Array) -> Array:
        """Reads the part of each object's header that names its class."""
        layout, word = self._layout, self._memory.word_size
        if layout.compact:
            return (
                self._image.read("u8", positions) >> layout.header_klass_shift
                & (1 << 64 - layout.header_klass_shift) - 1
            )
        return self._image.read("u4" if layout.narrow_klasses else self.word, positions + word)

    def class_keys_in(self, data: Array) -> Array:
        """Gives the same for an object at every eighth byte of the data."""
        layout, order, word = self._layout, self._image.order, self._memory.word_size
        if layout.compact:
            keys: Array = data.view(order + "u8") >> np.uint64(layout.header_klass_shift)
            return keys
        size = 4 if layout.narrow_klasses else word
        return data.view(f"{order}u{size}")[word // size :: 8 // size]

    def key_of(self, klass: int) -> int:
        layout = self._layout
        return (klass - layout.klass_base) >> layout.klass_shift if layout.narrow_klasses else klass

    def _forwarded(self, pointers: Array) -> Array:
        image = self._image
        old = image.locate(pointers)
        marks = image.read(self.word, old)
        moved = np.flatnonzero((marks & LOCK_BITS == LOCK_BITS) & (old >= 0))
        copies = marks[moved] & ~7
        new = image.locate(copies)
        # A full collection marks objects in the same way before it moves them, so look for a finished copy.
        is_whole = (new >= 0) & (image.read(self.word, new) & LOCK_BITS != LOCK_BITS)
        if not self._layout.compact:
            is_whole &= self.class_keys(new) == self.class_keys(old[moved])
        pointers = pointers.copy()
        pointers[moved[is_whole]] = copies[is_whole]
        return pointers

    def _uncoloured(self, pointers: Array) -> Array:
        zgc = self._layout.zgc
        assert zgc
        view = zgc.view
        if isinstance(zgc, GenerationalZgc):
            (offsets, is_null), colours = _offsets(pointers, view), pointers & _DECIDING_COLOURS
        else:
            is_null = pointers == 0
            offsets, colours = pointers & len(view) - 1, pointers // len(view) & 15
        keys = np.where(is_null, -1, offsets >> GRANULE_SHIFT << _COLOUR_BITS | colours)
        for group in grouped(keys):
            if (key := int(keys[group[0]])) < 0:
                continue
            if key not in self._tables:
                find = partial(self._moves_for, int(pointers[group[0]]))
                self._tables[key] = self._memory.or_lose("objects that ZGC has moved", find)
            if table := self._tables[key]:
                old, new = table
                row = np.searchsorted(old[:-1], offsets[group])
                offsets[group] = np.where(old[row] == offsets[group], new[row], offsets[group])
        return np.where(is_null, 0, offsets + view.start)

    def _moves_for(self, pointer: int) -> tuple[Array, Array] | None:
        assert self._layout.zgc
        forwarding = self._layout.zgc.forwarding_for(pointer)
        if forwarding and forwarding not in self._moves:
            self._moves[forwarding] = _moves(self._memory, forwarding)
        return self._moves[forwarding] if forwarding else None


def _offsets(pointers: Array, heap: range) -> tuple[Array, Array]:
    """Takes generational ZGC's colours off, by the heap's base being the top bit. Also says which are null."""
    shift = np.frexp(pointers >> _COLOUR_BITS)[1] + _COLOUR_BITS - heap.start.bit_length()
    return pointers >> np.maximum(shift, 0) & len(heap) - 1, shift < 0


def _moves(memory: Memory, table: Forwarding) -> tuple[Array, Array]:
    """Gives the offsets from which objects were moved, in order, and those to which. A row of -1 ends them."""
    entries = np.frombuffer(memory.read(table.entries, table.size * 8), memory.arch.byte_order + "u8")
    indexes, moved_to = table.split(np.sort(entries[table.is_used(entries)]))
    return np.append(table.start + (indexes.astype(np.int64) << table.shift), -1), np.append(
        moved_to.astype(np.int64), -1
    )
