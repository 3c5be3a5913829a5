"""Where a java.nio buffer keeps its bytes."""

from __future__ import annotations

from dbgplugin.hotspot.heap.buffers import native_range
from dbgplugin.hotspot.heap.objects import Objects
from dbgplugin.model.errors import TargetError
from dbgplugin.model.objects import Buffer

_ELEMENT_SIZES = {
    f"java.nio.{name}Buffer": size
    for name, size in {"Byte": 1, "Char": 2, "Short": 2, "Int": 4, "Float": 4, "Long": 8, "Double": 8}.items()
}


def buffer_of(objects: Objects, oop: int, most: int) -> Buffer | None:
    """Reads a buffer with at most so many bytes from its position on; None for any other object."""
    lineage = objects.fields.lineage(objects.klass_of(oop))
    size = _ELEMENT_SIZES.get(objects.names.klass(lineage[2])) if len(lineage) > 2 else None
    if size is None:
        return None
    get, memory = objects.get, objects.structs.memory
    position, limit, capacity, address = (get(oop, name) for name in ("position", "limit", "capacity", "address"))
    viewed = objects.get_optional(oop, "bb")
    array, viewed_array = get(oop, "hb"), viewed and get(viewed, "hb")
    if not 0 <= position <= limit <= capacity or not (array or address):
        return None  # it is being changed, or wraps a String
    # A view of a buffer in the heap has an offset in that buffer's array for its address.
    start = objects.first_element(array)[0] + get(oop, "offset") * size if array else (viewed_array or 0) + address
    found = Buffer(position, limit, capacity, None if array or viewed_array else address)
    try:
        if (native := native_range(objects, viewed or oop)) and native.is_released:
            raise TargetError("its memory has been released")
        data = memory.read(start + position * size, min((limit - position) * size, most))
        if data and memory.is_filler(data):
            raise TargetError("the slim core leaves them out")
        found.bytes, found.remaining = data.hex(), (limit - position) * size
    except TargetError as error:
        found.problem = str(error)
    return found
