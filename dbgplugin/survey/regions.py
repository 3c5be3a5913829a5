"""What an address lies in, or beside."""

from __future__ import annotations

from bisect import bisect_right

from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.model.errors import attempt
from dbgplugin.model.report import Region
from dbgplugin.model.target import MemoryRange
from dbgplugin.process.process import Process

_BESIDE = 1 << 16


def region_of(process: Process, jvm: Jvm | None, address: int) -> Region:
    if mapping := process.mapping_at(address):
        return _region(process, jvm, mapping, address)
    mappings = process.target.mappings()
    index = bisect_right([mapping.start for mapping in mappings], address)
    near = [(min(abs(address - m.end), abs(m.start - address)), m) for m in mappings[max(index - 1, 0) : index + 1]]
    distance, nearest = min(near, key=lambda pair: pair[0], default=(_BESIDE, None))
    if nearest is None or distance >= _BESIDE:
        return Region("unmapped")
    return Region("unmapped", nearest.start, nearest.end, nearest.permissions, _file(process, nearest, nearest.start))


def _region(process: Process, jvm: Jvm | None, mapping: MemoryRange, address: int) -> Region:
    name = _file(process, mapping, address)
    kind = "file" if name else "stack" if mapping.path == "[stack]" else "anonymous"
    if jvm and attempt(lambda: jvm.code.contains(address)):
        kind, name = "code-cache", None
    elif jvm and not name and attempt(lambda: jvm.threads.holding(address)):
        kind = "stack-guard" if mapping.permissions == "---" else "stack"
    elif jvm and not process.modules.at(address) and attempt(lambda: jvm.objects.in_heap(address)):
        kind, name = "java-heap", None
    return Region(kind, mapping.start, mapping.end, mapping.permissions, name)


def _file(process: Process, mapping: MemoryRange, address: int) -> str | None:
    """A library's zeroed variables lie past the last page of its file."""
    if mapping.path and not mapping.path.startswith("["):
        return mapping.path
    module = process.modules.at(address)
    return module.path if module else None
