"""Reads the JVM's performance counters, those that jstat shows. Only numbers: the texts hold its command line."""

from __future__ import annotations

from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.layout.vmstructs import VmStructs
from dbgplugin.model.errors import CorruptError

MAX_COUNTERS = 20_000
_MAGIC = b"\xca\xfe\xc0\xc0"
_LONG = ord("J")


def read_counters(structs: VmStructs) -> dict[str, int]:
    """Gives them by name; none under -XX:-UsePerfData."""
    memory, prologue = structs.memory, structs.static(vm.COUNTERS)
    if not prologue:
        return {}
    count = structs.field(vm.COUNTER_COUNT)(prologue)
    if memory.read(prologue, len(_MAGIC)) != _MAGIC or not 0 <= count <= MAX_COUNTERS:
        raise CorruptError("the JVM's performance counters are damaged")
    size, name, value, kind, length = map(structs.field, vm.COUNTER_FIELDS)
    counters, entry = {}, prologue + structs.field(vm.FIRST_COUNTER)(prologue)
    for _ in range(count):
        if kind(entry) == _LONG and not length(entry):
            counters[memory.c_string(entry + name(entry), 128)] = memory.u64(entry + value(entry))
        entry += size(entry)
    return counters
