"""Finds classes and their mirrors by searching a core, when the JVM's lists of them are lost."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from dbgplugin.hotspot.heap.objects import MAX_CLASSES
from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.layout.vmstructs import VmStructs
from dbgplugin.hotspot.metadata.names import Names
from dbgplugin.memory.arrays import Array
from dbgplugin.model.errors import ReadError, attempt
from dbgplugin.targets.core.core_file import Core

_PIECE = 1 << 17  # words
_MOST_FOUND = 2 * MAX_CLASSES


def find_classes(core: Core, structs: VmStructs) -> list[int]:
    """Gives each Klass that is left, java.lang.Object first. Those of the class archive need not have been loaded."""
    first, names = structs.offset(vm.KLASS_FIRST_SUPER), Names(structs)
    # Every class has java.lang.Object as its first ancestor, even that class itself.
    selves = _words(core, lambda words, at: words == np.arange(at - first, at - first + words.nbytes, 8))
    named = (klass for _, klass in selves if attempt(partial(names.klass, klass)) == "java.lang.Object")
    if (top := next(named, None)) is None:
        raise ReadError("the JDK's own classes or their names are cut off")
    super_of, children = structs.field(vm.KLASS_SUPER), defaultdict(list)
    for address, _ in _words(core, lambda words, _: words == top):
        children[attempt(partial(super_of, address - first))].append(address - first)
    found = [top]
    for klass in found:
        found += (child for child in children.pop(klass, ()) if attempt(partial(_is_klass, structs, child)))
    return found


def _is_klass(structs: VmStructs, klass: int) -> bool:
    """Tells a Klass from a table of them, which has no size where a layout helper should be."""
    layout = structs.field(vm.KLASS_LAYOUT)(klass)
    if layout < 0:
        return 12 <= layout >> 16 & 0xFF <= 32 and layout >> 8 & 0xFF < 32  # its header's size, and its elements' type
    return 8 <= layout < 1 << 20 and structs.field(vm.KLASS_VTABLE_WORDS)(klass) in range(1, 1 << 17)


def find_pointers(core: Core, classes: list[int]) -> Iterator[tuple[int, int]]:
    """Yields the address of each word that points at one of the classes, and that class."""
    wanted = np.array(sorted(classes), np.int64)

    def is_wanted(words: Array, _: int) -> Array:
        near: Array = (words >= wanted[0]) & (words <= wanted[-1])
        near[near] = wanted[np.searchsorted(wanted, words[near])] == words[near]
        return near

    return _words(core, is_wanted, 16 * _MOST_FOUND)


def _words(core: Core, test: Callable[[Array, int], Array], most: int = _MOST_FOUND) -> Iterator[tuple[int, int]]:
    """Yields the address and value of each writable word that passes a test, which takes some and their address."""
    mapped, kind = core.file.mapped(), core.arch.byte_order + "i8"
    for mapping in core.mappings():
        for address, size, offset in core.extents(mapping.start, mapping.end) if mapping.permissions == "rw-" else ():
            for at in range(0, size // 8 if address + size < 1 << 63 else 0, _PIECE):
                words = np.frombuffer(mapped, kind, min(_PIECE, size // 8 - at), offset + 8 * at)
                found = np.flatnonzero(test(words, address + 8 * at))[:most]
                most -= len(found)
                yield from zip((address + 8 * (at + found)).tolist(), words[found].tolist())
