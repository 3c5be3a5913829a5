"""Where a runtime stub has put its compiled caller's registers, as at a safepoint. Its oop map says."""

from __future__ import annotations

from dbgplugin.hotspot.code.codecache import Blob
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.layout.compressed import CompressedStream, byte_bias
from dbgplugin.hotspot.layout.vmstructs import VmStructs
from dbgplugin.hotspot.values.debug_values import SLOT_BYTES
from dbgplugin.model.errors import CorruptError

MAX_OOP_MAP_ENTRIES = 10_000
_LONGEST_ENTRY = 10


def register_count(structs: VmStructs) -> int:
    """HotSpot numbers stack slots on from its registers, so this is also the number of the first slot."""
    first_slot = structs.static(vm.FIRST_STACK_SLOT)
    count = structs.constant(vm.REGISTER_COUNT)
    # The field once held the number itself. Now it is a pointer, and the number is a multiple of 8.
    return first_slot if count <= first_slot < count + 8 else count + 7 & -8


def saved_registers(jvm: Jvm, pc: int) -> dict[int, int]:
    """Bytes above the sp of the stub that `pc` returns to, by HotSpot's number for the register."""
    structs, blob = jvm.structs, jvm.code.blob_at(pc)
    found = None if blob is None or blob.is_nmethod else _oop_map(structs, blob, pc - blob.code_start)
    if found is None:
        return {}
    data, count = found
    stream = CompressedStream(jvm.memory, data, data + _bounded(count) * _LONGEST_ENTRY, byte_bias(structs))
    type_mask, shift, callee_saved, derived = map(structs.constant, vm.OOP_MAP_VALUE)
    first_slot, places = register_count(structs), {}
    for _ in range(count):
        entry = stream.unsigned()
        register = stream.unsigned() if entry & type_mask in (callee_saved, derived) else 0
        if entry & type_mask == callee_saved and entry >> shift >= first_slot:
            places[register] = ((entry >> shift) - first_slot) * SLOT_BYTES
    return places


def _oop_map(structs: VmStructs, blob: Blob, offset: int) -> tuple[int, int] | None:
    """The address of its entries, and their number."""
    field = structs.field
    maps = field(vm.BLOB_OOP_MAPS)(blob.address)
    if not maps:
        return None
    if not structs.has(vm.OOP_MAP_SET):
        count = _bounded(field(vm.OLD_MAP_SET_COUNT)(maps))
        for oop_map in structs.memory.words(field(vm.OLD_MAP_SET_DATA)(maps), count):
            if field(vm.OLD_MAP_PC)(oop_map) == offset:
                return field(vm.OLD_MAP_DATA)(oop_map), field(vm.OLD_MAP_COUNT)(oop_map)
        return None
    pairs, size = maps + structs.size_of(vm.OOP_MAP_SET), structs.size_of(vm.OOP_MAP_PAIR)
    end = pairs + _bounded(field(vm.OOP_MAP_SET_COUNT)(maps)) * size
    for pair in range(pairs, end, size):
        if field(vm.OOP_MAP_PAIR_PC)(pair) == offset:
            oop_map = end + field(vm.OOP_MAP_PAIR_MAP)(pair)
            return oop_map + structs.size_of(vm.OOP_MAP), field(vm.OOP_MAP_COUNT)(oop_map)
    return None


def _bounded(count: int) -> int:
    if not 0 <= count <= MAX_OOP_MAP_ENTRIES:
        raise CorruptError(f"a stub's oop maps have more than {MAX_OOP_MAP_ENTRIES} entries")
    return count
