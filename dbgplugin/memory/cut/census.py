"""Counts all that looks like an object, dead or alive, by searching the heap for headers."""

from __future__ import annotations

import numpy as np

from dbgplugin.hotspot.heap.objects import LOCK_BITS, Objects
from dbgplugin.memory.arrays import Array, joined, totals
from dbgplugin.memory.classes import Classes
from dbgplugin.memory.image import HeapImage
from dbgplugin.memory.pointers import Pointers
from dbgplugin.memory.sizes import Sizes

_BESIDE_AGE, _SMALL = 0xFFFFFF87, 4096


class Census:
    def __init__(self, objects: Objects, image: HeapImage, pointers: Pointers, classes: Classes) -> None:
        self._image, self._pointers, self._classes = image, pointers, classes
        self._sizes = Sizes(objects, image, pointers, classes)
        self.counts, self.bytes = np.zeros((2, len(classes.all)), np.int64)  # by class
        is_thread, threads = classes.where(lambda one: one.extends("java.lang.Thread")), []
        is_filler = classes.where(lambda one: "jdk.internal.vm.Filler" in one.name)
        start = end = 0
        for position, data in image.pieces():
            end = end if position >= start else 0  # positions need not rise with addresses
            start = position
            positions, kinds, sizes = self._candidates(position, data)
            is_outer, end = _outermost(positions, positions + sizes, end)
            is_moved = image.read("u8", positions) & LOCK_BITS == LOCK_BITS
            counted = is_outer & ~is_moved & ~is_filler[kinds]
            self.counts += totals(kinds[counted], None, len(classes.all))
            self.bytes += totals(kinds[counted], sizes[counted], len(classes.all))
            threads.append(positions[~is_moved & is_thread[kinds]])  # a dead array may seem to cover them
        self.threads = image.addresses(joined(threads, np.int64))

    def _candidates(self, position: int, data: Array) -> tuple[Array, Array, Array]:
        """Finds the headers in a piece whose objects end where another starts, or where nothing was allocated."""
        image, classes = self._image, self._classes
        keys = self._pointers.class_keys_in(data)
        near = np.flatnonzero((keys >= max(classes.keys[1], 1)) & (keys <= classes.keys[-1]))
        positions = position + 8 * near[classes.numbers(keys[near].astype(np.int64)) != 0]
        kinds, sizes, _ = self._sizes.of(positions)
        ends = positions + sizes
        marks, next_marks = image.read("u8", positions), image.read("u8", ends)
        # A false header may well end among zeros, so that counts only for one with a plain mark, or a small one.
        is_last = ((next_marks == 0) | (sizes == image.room(positions))) & (
            (marks & _BESIDE_AGE == 1) | (sizes < _SMALL)
        )
        is_followed = is_last | (classes.numbers(self._pointers.class_keys(ends)) != 0)
        is_sound = (kinds != 0) & (marks != 0) & is_followed
        return positions[is_sound], kinds[is_sound], sizes[is_sound]


def _outermost(starts: Array, ends: Array, covered: int) -> tuple[Array, int]:
    """Says which objects lie in no other, as its data or under a filler, and where the last of those ends."""
    is_outer, following = starts >= covered, np.searchsorted(starts, ends)
    for at in np.flatnonzero(following > np.arange(1, len(starts) + 1)).tolist():
        if is_outer[at]:
            is_outer[at + 1 : following[at]] = False
    return is_outer, int(ends[is_outer].max(initial=covered))
