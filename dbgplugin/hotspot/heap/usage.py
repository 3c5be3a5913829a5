"""Reads how many bytes of the Java heap and of direct buffers are in use, garbage included."""

from __future__ import annotations

from dbgplugin.hotspot.heap.objects import Objects
from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.layout.entries import Member
from dbgplugin.hotspot.layout.vmstructs import VmStructs
from dbgplugin.model.report import Gauge

MAX_PARTITIONS = 1024
_PARTITION_STRIDE = 4096  # of ZGC's values for each NUMA node


def heap_used(objects: Objects, collector: str) -> int | None:
    """Adds up the collector's own figures. Gives None for a layout that only the counters describe."""
    structs = objects.structs
    heap = structs.static(vm.HEAP)
    if collector == "ZGC":
        return _of_zgc(structs, heap, structs.has(vm.X_HEAP) and not objects.flags.is_on("ZGenerational"))
    if collector in vm.HEAP_SPACES:
        paths, (bottom, top) = vm.HEAP_SPACES[collector]
        spaces = [space for path in paths if (space := _follow(structs, heap, path))]
        sizes = (structs.field(top)(space) - structs.field(bottom)(space) for space in spaces)
        return sum(sizes) if len(spaces) == len(paths) else None
    totals = (_follow(structs, heap, path) for path in vm.HEAP_TOTALS.get(collector, ()))
    return next((total for total in totals if total is not None), None)


def direct_memory(objects: Objects) -> Gauge | None:
    """Gives what java.nio.Bits counts against -XX:MaxDirectMemorySize; None before the first direct buffer."""
    bits = objects.find_class("java.nio.Bits")
    total = bits and (objects.static(bits, "TOTAL_CAPACITY") or objects.static(bits, "totalCapacity"))
    if not bits or not total or not objects.is_object(total):
        return None
    return Gauge(objects.get(total, "value"), objects.static(bits, "MAX_MEMORY") or objects.static(bits, "maxMemory"))


def _follow(structs: VmStructs, value: int, path: tuple[Member, ...]) -> int | None:
    if not all(map(structs.exports, path)):
        return None
    for member in path:
        value = structs.static(member) if structs.is_static(member) else structs.field(member)(value)
    return value


def _of_zgc(structs: VmStructs, heap: int, is_x: bool) -> int:
    embedded, allocator, used = (
        (vm.X.heap, vm.X_PAGE_ALLOCATOR, vm.X_USED) if is_x else (vm.Z.heap, vm.Z_PAGE_ALLOCATOR, vm.Z_USED)
    )
    base = heap + structs.offset(embedded) + structs.offset(allocator)
    if structs.exports(used):
        return structs.field(used)(base)
    first = structs.field(vm.Z_FIRST_PARTITION)(base + structs.offset(vm.Z_PARTITIONS))
    count = min(structs.static(vm.Z_PARTITION_COUNT), MAX_PARTITIONS)
    return sum(structs.field(vm.Z_PARTITION_USED)(first + index * _PARTITION_STRIDE) for index in range(count))
