"""Finds the objects that stand for memory outside the heap: buffers, class loaders, and the uncleaned dead."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.layout.vmstructs import VmStructs
from dbgplugin.memory.arrays import Array, grouped
from dbgplugin.memory.classes import REFERENCE, JavaClass, Strength
from dbgplugin.memory.graph import Graph
from dbgplugin.memory.holders import find_holders
from dbgplugin.model.errors import attempt
from dbgplugin.model.footprint import DeadObjects, Holder, LoaderFamily
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.target import MemoryRange

_BUFFER = "java.nio.DirectByteBuffer"
# What zlib takes from malloc for one stream, with the JDK's settings.
_ZLIB_BYTES = {"java.util.zip.Deflater": (256 + 6) << 10, "java.util.zip.Inflater": (32 + 7) << 10}
_WORTH_A_HOLDER = 1 << 20
_CLASSES_MEASURED = 100  # of each family of loaders


class Buffers(NamedTuple):
    number: int = 0
    bytes: int = 0
    holders: tuple[Holder, ...] = ()


def buffers(graph: Graph, mappings: Sequence[MemoryRange]) -> tuple[Buffers, Buffers]:
    """Gives the live direct buffers, and the mapped ones. A slice or a view owns no memory."""
    nodes = graph.of_classes(graph.classes.where(lambda one: one.extends(_BUFFER)))
    nodes = nodes[_owns_memory(graph, graph.positions[nodes])]
    starts = graph.image.read("i8", graph.positions[nodes] + (graph.classes.offset(_BUFFER, "address") or 0))
    starts, first = np.unique(starts, return_index=True)  # JNI may have wrapped the same memory twice
    nodes = nodes[first]
    is_mapped = _is_set(graph, graph.positions[nodes], "fd")
    # The JVM wraps its own file of modules in a buffer, which is neither kind.
    is_in_file = _in_files(starts, mappings)

    def of(chosen: Array) -> Buffers:
        sizes = _capacities(graph, graph.positions[chosen])
        return Buffers(len(chosen), int(sizes.sum()), _holders(graph, chosen, sizes))

    return of(nodes[~is_mapped & ~is_in_file]), of(nodes[is_mapped])


def _in_files(addresses: Array, mappings: Sequence[MemoryRange]) -> Array:
    edges = [edge for one in mappings if one.path and one.path[0] != "[" for edge in (one.start, one.end)]
    is_inside: Array = np.searchsorted(np.array(edges, np.uint64), addresses.astype(np.uint64), "right") % 2 == 1
    return is_inside


def _is_set(graph: Graph, positions: Array, name: str) -> Array:
    offset = graph.classes.offset(_BUFFER, name)
    return np.zeros(len(positions), bool) if offset is None else graph.pointers.load(positions + offset) != 0


def _owns_memory(graph: Graph, positions: Array) -> Array:
    return ~_is_set(graph, positions, "att") & ~_is_set(graph, positions, "segment")


def _capacities(graph: Graph, positions: Array) -> Array:
    return np.maximum(graph.image.read("i4", positions + (graph.classes.offset(_BUFFER, "capacity") or 0)), 0)


def _holders(graph: Graph, nodes: Array, sizes: Array) -> tuple[Holder, ...]:
    if sizes.sum() < _WORTH_A_HOLDER:
        return ()
    weights = np.zeros(len(graph.kinds), np.int64)
    weights[nodes] = sizes
    return find_holders(graph, weights)


def dead_objects(graph: Graph) -> Iterator[DeadObjects]:
    """Finds what only a finalizer's or a cleaner's reference still knows of."""
    classes, image = graph.classes, graph.image
    for strength in (Strength.FINAL, Strength.PHANTOM):
        slots = graph.positions[graph.of_classes(classes.strength == strength)]
        oops = np.unique(graph.pointers.load(slots + (classes.offset(REFERENCE, "referent") or 0)))
        nodes, positions = graph.nodes_at(oops), image.locate(oops)
        positions = positions[((nodes < 0) | (nodes >= graph.dead_from)) & (positions >= 0)]
        kinds = classes.numbers(graph.pointers.class_keys(positions))
        for group in grouped(kinds):
            if kind := kinds[group[0]]:
                native = _native_bytes(graph, classes.all[kind], positions[group])
                yield DeadObjects(classes.all[kind].name, len(group), strength is Strength.FINAL, native)


def _native_bytes(graph: Graph, dead: JavaClass, positions: Array) -> int | None:
    if dead.extends(_BUFFER):
        return int(_capacities(graph, positions).sum())
    objects = graph.objects

    def is_open(oop: int) -> bool:
        return objects.get(objects.get(oop, "zsRef"), "address") != 0

    for name, size in _ZLIB_BYTES.items():
        if dead.extends(name):
            return size * sum(bool(attempt(partial(is_open, oop))) for oop in graph.image.addresses(positions).tolist())
    return None


def loaders(graph: Graph, mappings: Sequence[MemoryRange]) -> tuple[tuple[LoaderFamily, ...], tuple[Holder, ...]]:
    """Shares metaspace out among the classes of loaders, and finds what keeps those that could be unloaded."""
    objects, defined = graph.objects, defaultdict(list)
    classes = graph.classes.all[1:]
    is_archived = _in_files(np.array([one.address for one in classes], np.uint64), mappings)  # so not in metaspace
    for one, skipped in zip(classes, is_archived.tolist()):
        if not one.is_array and not skipped:
            name = attempt(partial(objects.class_name, one.loader)) if one.loader else "the boot loader"
            defined[name or "an unreadable loader"].append(one)
    families, held = [], dict[int, int]()
    for name, members in defined.items():
        sample = members[:: -(-len(members) // _CLASSES_MEASURED)]
        mean = sum(attempt(partial(_metaspace_of, objects.structs, one.address)) or 0 for one in sample) // len(sample)
        families.append(LoaderFamily(name, len({one.loader for one in members}), len(members), mean * len(members)))
        for one in members:
            if not one.is_permanent:
                held[one.loader] = held.get(one.loader, 0) + mean
    nodes, sizes = graph.nodes_at(np.array(list(held), np.int64)), np.array(list(held.values()), np.int64)
    return tuple(sorted(families, key=lambda one: -one.bytes)), _holders(graph, nodes[nodes >= 0], sizes[nodes >= 0])


def _metaspace_of(structs: VmStructs, klass: int) -> int:
    """Adds up a class's largest records: itself, its constant pool and its methods."""
    memory, field = structs.memory, structs.field
    table = field(vm.KLASS_METHODS)(klass)
    methods = memory.words(table + structs.offset(vm.METHOD_ARRAY_DATA), field(vm.ARRAY_LENGTH)(table) & 0xFFFF)
    words = field(vm.POOL_LENGTH)(field(vm.KLASS_POOL)(klass)) & 0xFFFF
    words += sum(field(vm.CONST_METHOD_WORDS)(field(vm.METHOD_CONST)(method)) & 0xFFFFFF for method in methods)
    records = structs.size_of(vm.INSTANCE_KLASS) + structs.size_of(vm.POOL) + len(methods) * structs.size_of(vm.METHOD)
    return records + words * memory.word_size
