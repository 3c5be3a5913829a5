"""HotSpot's variable-length integers, in which it keeps line numbers and the JIT's debug information."""

from __future__ import annotations

from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.layout.vmstructs import VmStructs
from dbgplugin.model.errors import CorruptError
from dbgplugin.model.memory import Memory

_LAST_BYTE_BELOW = 192
_MAX_BYTES = 5


def byte_bias(structs: VmStructs) -> int:
    """What the encoding adds to each byte: 1 where it avoids zero bytes."""
    return 0 if structs.has(vm.ZEROS_IN_STREAMS) else 1


class CompressedStream:
    """Reads from `position` up to `end`, so no loop over it outruns its table."""

    __slots__ = ("_bias", "_end", "_memory", "position")

    def __init__(self, memory: Memory, position: int, end: int, bias: int) -> None:
        self._memory = memory
        self._end = end
        self._bias = bias
        self.position = position

    def byte(self) -> int:
        if self.position >= self._end:
            raise CorruptError(f"a compressed table of the JVM runs past its end at {self._end:#x}")
        self.position += 1
        return self._memory.u8(self.position - 1)

    def unsigned(self) -> int:
        byte = self.byte()
        value, shift = byte - self._bias, 6
        while byte >= _LAST_BYTE_BELOW and shift < 6 * _MAX_BYTES:
            byte = self.byte()
            value += (byte - self._bias) << shift
            shift += 6
        return value & 0xFFFFFFFF

    def signed(self) -> int:
        value = self.unsigned()
        return (value >> 1) ^ -(value & 1)
