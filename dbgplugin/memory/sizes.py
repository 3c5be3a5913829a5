"""Measures objects in bulk."""

from __future__ import annotations

import numpy as np

from dbgplugin.hotspot.heap.objects import Objects
from dbgplugin.hotspot.layout import vm
from dbgplugin.memory.arrays import Array
from dbgplugin.memory.classes import CHUNK, MIRROR, Classes
from dbgplugin.memory.image import HeapImage
from dbgplugin.memory.pointers import Pointers


class Sizes:
    def __init__(self, objects: Objects, image: HeapImage, pointers: Pointers, classes: Classes) -> None:
        self._image, self._pointers, self._classes = image, pointers, classes
        self._layout, self._word = objects.layout, objects.structs.memory.word_size
        self._alignment = objects.alignment
        self._mirror, self._mirror_size = classes.named(MIRROR), objects.structs.static(vm.MIRROR_WORDS)
        self._chunk, self._chunk_size = classes.named(CHUNK), classes.offset(CHUNK, "size") or 0

    def of(self, positions: Array) -> tuple[Array, Array, Array]:
        """Gives each object's class, size and length. All are 0 for what is no whole object."""
        image, classes = self._image, self._classes
        kinds = classes.numbers(self._pointers.class_keys(positions))
        sizes, lengths = classes.base_size.take(kinds), np.zeros(len(positions), np.int64)
        arrays = np.flatnonzero(classes.is_array.take(kinds))
        lengths[arrays] = image.read("i4", positions[arrays] + self._layout.length_offset)
        sizes += lengths << classes.element_shift.take(kinds)
        word = self._word
        if (mirrors := kinds == self._mirror).any():
            sizes[mirrors] = np.maximum(image.read("i4", positions[mirrors] + self._mirror_size) * word, sizes[mirrors])
        if (chunks := kinds == self._chunk).any():
            words = lengths[chunks] = image.read("i4", positions[chunks] + self._chunk_size)
            bitmap = -(-words * (word // self._layout.reference_size) // (8 * word))
            sizes[chunks] += (words + bitmap) * word
        sizes = sizes + self._alignment - 1 & -self._alignment
        broken = (lengths < 0) | (sizes > image.room(positions))
        kinds[broken] = sizes[broken] = lengths[broken] = 0
        return kinds, sizes, lengths
