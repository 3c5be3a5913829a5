"""Where a runtime stub has put its compiled caller's registers, as at a safepoint. Its oop map says."""

from __future__ import annotations

from collections.abc import Iterator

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
    """The number of HotSpot's registers, which is also the number of its first stack slot."""
    first_slot = structs.static(vm.FIRST_STACK_SLOT)
    count = structs.constant(vm.REGISTER_COUNT)
    # The field once held the number itself. Now it is a pointer, and the number is a multiple of 8.
    return first_slot if count <= first_slot < count + 8 else count + 7 & -8


def saved_registers(jvm: Jvm, pc: int) -> dict[int, int]:
    """Finds where the stub that `pc` returns to saved each register: bytes above its sp, by HotSpot's number."""
    blob = jvm.code.blob_at(pc)
    if blob is None or blob.is_nmethod:
        return {}
    callee_saved = jvm.structs.constant(vm.OOP_MAP_VALUE[2])
    entries = _stack_entries(jvm, blob, pc - blob.code_start)
    return {register: place for kind, register, place in entries if kind == callee_saved}


def argument_handles(jvm: Jvm, wrapper: Blob) -> list[int]:
    """Finds the slots to which a native method's wrapper gives C code pointers, in bytes above its sp."""
    oop = jvm.structs.constant(vm.OOP_MAP_OOP)
    return [place for kind, _, place in _stack_entries(jvm, wrapper, None) if kind == oop]


def reference_slots(jvm: Jvm, blob: Blob, pc: int) -> list[tuple[int, bool]] | None:
    """Finds a compiled frame's references: bytes above its sp, and whether each is compressed. None with no map."""
    if _oop_map(jvm.structs, blob, pc - blob.code_start) is None:
        return None
    wide, narrow = map(jvm.structs.constant, (vm.OOP_MAP_OOP, vm.OOP_MAP_NARROW_OOP))
    entries = _stack_entries(jvm, blob, pc - blob.code_start)
    return [(place, kind == narrow) for kind, _, place in entries if kind in (wide, narrow)]


def _stack_entries(jvm: Jvm, blob: Blob, offset: int | None) -> Iterator[tuple[int, int, int]]:
    """Yields each oop map entry's kind, the register that it stands for, and its place.

    With no offset, those of the first map.
    """
    structs = jvm.structs
    data, count = _oop_map(structs, blob, offset) or (0, 0)
    stream = CompressedStream(jvm.memory, data, data + _bounded(count) * _LONGEST_ENTRY, byte_bias(structs))
    type_mask, shift, callee_saved, derived = map(structs.constant, vm.OOP_MAP_VALUE)
    first_slot = register_count(structs)
    for _ in range(count):
        entry = stream.unsigned()
        register = stream.unsigned() if entry & type_mask in (callee_saved, derived) else 0
        if entry >> shift >= first_slot:
            yield entry & type_mask, register, ((entry >> shift) - first_slot) * SLOT_BYTES


def _oop_map(structs: VmStructs, blob: Blob, offset: int | None) -> tuple[int, int] | None:
    """The address of an oop map's entries, and their number."""
    field = structs.field
    maps = field(vm.BLOB_OOP_MAPS)(blob.address)
    if not maps:
        return None
    if not structs.has(vm.OOP_MAP_SET):
        count = _bounded(field(vm.OLD_MAP_SET_COUNT)(maps))
        for oop_map in structs.memory.words(field(vm.OLD_MAP_SET_DATA)(maps), count):
            if offset in (None, field(vm.OLD_MAP_PC)(oop_map)):
                return field(vm.OLD_MAP_DATA)(oop_map), field(vm.OLD_MAP_COUNT)(oop_map)
        return None
    pairs, size = maps + structs.size_of(vm.OOP_MAP_SET), structs.size_of(vm.OOP_MAP_PAIR)
    end = pairs + _bounded(field(vm.OOP_MAP_SET_COUNT)(maps)) * size
    for pair in range(pairs, end, size):
        if offset in (None, field(vm.OOP_MAP_PAIR_PC)(pair)):
            oop_map = end + field(vm.OOP_MAP_PAIR_MAP)(pair)
            return oop_map + structs.size_of(vm.OOP_MAP), field(vm.OOP_MAP_COUNT)(oop_map)
    return None


def _bounded(count: int) -> int:
    if not 0 <= count <= MAX_OOP_MAP_ENTRIES:
        raise CorruptError(f"a stub's oop maps have more than {MAX_OOP_MAP_ENTRIES} entries")
    return count
