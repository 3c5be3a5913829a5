"""The code cache: which blob of generated code holds an address."""

from __future__ import annotations

from typing import NamedTuple

from dbgplugin.hotspot.layout.vmstructs import VmStructs
from dbgplugin.model.errors import CorruptError

MAX_CODE_HEAPS = 64
MAX_SEGMENT_HOPS = 100_000
MAX_FRAME_WORDS = 1 << 24
_FREE_SEGMENT = 0xFF


class Blob(NamedTuple):
    address: int
    name: str
    code_start: int
    end: int
    frame_size: int  # in bytes, return address included; 0 for code that has no fixed frame

    @property
    def is_nmethod(self) -> bool:
        return self.name in ("nmethod", "native nmethod")


class _Heap(NamedTuple):
    low: int
    high: int
    segment_map: int
    segment_shift: int


class CodeCache:
    """The heaps' reserved ranges live as long as the process; blobs, for one stop."""

    def __init__(self, structs: VmStructs) -> None:
        self._structs = structs
        self._memory = structs.memory
        self._heaps = [self._heap(address) for address in self._heap_addresses()]
        self._block_header = structs.size_of("HeapBlock")
        self._used = structs.offset("HeapBlock::_header") + structs.offset("HeapBlock::Header::_used")
        self._name = structs.field("CodeBlob::_name")
        self._size = structs.field("CodeBlob::_size")
        self._frame_words = structs.field("CodeBlob::_frame_size")
        self._code = structs.field("CodeBlob::_code_begin", "CodeBlob::_code_offset")
        self._code_is_offset = not structs.has("CodeBlob::_code_begin")
        self._blobs: dict[int, Blob | None] = {}

    def resumed(self) -> None:
        self._blobs.clear()

    def contains(self, address: int) -> bool:
        return any(heap.low <= address < heap.high for heap in self._heaps)

    def blob_at(self, address: int) -> Blob | None:
        for heap in self._heaps:
            if heap.low <= address < heap.high:
                block = self._block_at(heap, address)
                if block is None:
                    return None
                if block not in self._blobs:
                    self._blobs[block] = self._blob_in(block)
                blob = self._blobs[block]
                return blob if blob and blob.address <= address < blob.end else None
        return None

    def _block_at(self, heap: _Heap, address: int) -> int | None:
        """Each byte of the segment map says how far to go back towards its block's first segment."""
        segment = (address - heap.low) >> heap.segment_shift
        for _ in range(MAX_SEGMENT_HOPS):
            distance = self._memory.u8(heap.segment_map + segment)
            if distance == 0:
                return heap.low + (segment << heap.segment_shift)
            if distance == _FREE_SEGMENT or distance > segment:
                return None
            segment -= distance
        raise CorruptError(f"the code cache's segment map has no block for {address:#x}")

    def _blob_in(self, block: int) -> Blob | None:
        if not self._memory.u8(block + self._used):
            return None
        address = block + self._block_header
        code_start = self._code(address) + (address if self._code_is_offset else 0)
        end = address + self._size(address)
        frame_words = self._frame_words(address)
        if not address < code_start <= end or frame_words > MAX_FRAME_WORDS:
            raise CorruptError(f"the code blob at {address:#x} is damaged")
        name = self._memory.c_string(self._name(address), 256)
        return Blob(address, name, code_start, end, max(frame_words, 0) * self._memory.word_size)

    def _heap_addresses(self) -> tuple[int, ...]:
        structs = self._structs
        if structs.has("CodeCache::_heap"):
            return (structs.static("CodeCache::_heap"),)
        array = structs.static("CodeCache::_heaps")
        count = structs.field("GrowableArrayBase::_len", "GenericGrowableArray::_len")(array)
        if not 0 < count <= MAX_CODE_HEAPS:
            raise CorruptError(f"the JVM claims to have {count} code heaps")
        return self._memory.words(structs.field("GrowableArray<int>::_data")(array), count)

    def _heap(self, address: int) -> _Heap:
        structs = self._structs
        space = address + structs.offset("CodeHeap::_memory")
        low = structs.field("VirtualSpace::_low_boundary")
        shift = structs.field("CodeHeap::_log2_segment_size")(address)
        if not 0 < shift < 16:
            raise CorruptError(f"the code heap at {address:#x} is damaged")
        high = structs.field("VirtualSpace::_high_boundary")(space)
        return _Heap(low(space), high, low(address + structs.offset("CodeHeap::_segmap")), shift)
