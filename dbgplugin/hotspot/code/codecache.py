"""The code cache: which blob of generated code holds an address."""

from __future__ import annotations

from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.layout.vmstructs import VmStructs
from dbgplugin.model.errors import CorruptError, ReadError
from dbgplugin.model.memory import Memory
from dbgplugin.model.records import NamedTuple

MAX_CODE_HEAPS = 64
MAX_SEGMENT_HOPS = 100_000
MAX_FRAME_WORDS = 1 << 24
_FREE_SEGMENT = 0xFF
_LINK_WORDS = 2
_MAY_ENLARGE_FRAME = 0x10  # among an nmethod's flags, which follow its state and are not exported


class Blob(NamedTuple):
    address: int
    name: str
    code_start: int
    end: int
    frame_size: int  # in bytes, return address included; 0 for code that has no fixed frame
    size_slot: int = 0  # where a frame that its method may enlarge says by how much, in bytes from its sp

    def frame_size_at(self, memory: Memory, sp: int) -> int:
        """The size of the frame at `sp`, with any room made in it for value objects that were given by reference."""
        if not self.size_slot:
            return self.frame_size
        size = memory.word(sp + self.size_slot) + _LINK_WORDS * memory.word_size
        if not self.frame_size <= size <= MAX_FRAME_WORDS or size % memory.word_size:
            raise CorruptError(f"the compiled frame at {sp:#x} gives its size as {size}")
        return size

    @property
    def is_nmethod(self) -> bool:
        return self.name in ("nmethod", "native nmethod")


class CodeHeap(NamedTuple):
    low: int
    high: int
    segment_map: int
    segment_shift: int
    space: int  # its VirtualSpace


class CodeCache:
    """Finds blobs by address, for one stop."""

    def __init__(self, structs: VmStructs, heaps: list[CodeHeap]) -> None:
        self._structs = structs
        self._memory = structs.memory
        self._heaps = heaps
        self._block_header = structs.size_of(vm.BLOCK)
        self._used = structs.offset(vm.BLOCK_HEADER) + structs.offset(vm.BLOCK_USED)
        self._name = structs.field(vm.BLOB_NAME)
        self._size = structs.field(vm.BLOB_SIZE)
        self._frame_words = structs.field(vm.BLOB_FRAME_WORDS)
        structs.field(vm.BLOB_CODE)  # without it no blob can be read
        self._blobs: dict[int, Blob | None] = {}

    def contains(self, address: int) -> bool:
        return any(heap.low <= address < heap.high for heap in self._heaps)

    def blob_at(self, address: int) -> Blob | None:
        for heap in self._heaps:
            if heap.low <= address < heap.high:
                try:
                    block = self._block_at(heap, address)
                except ReadError:
                    # The segment map is committed only as far as the heap is.
                    if address < self._structs.field(vm.SPACE_COMMITTED_HIGH)(heap.space):
                        raise
                    return None
                if block is None:
                    return None
                if block not in self._blobs:
                    self._blobs[block] = self._blob_in(block)
                blob = self._blobs[block]
                return blob if blob and blob.address <= address < blob.end else None
        return None

    def _block_at(self, heap: CodeHeap, address: int) -> int | None:
        """Finds the block that holds an address. Each byte of the segment map says how far back its start lies."""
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
        code_start = self._structs.address_in(vm.BLOB_CODE, address, address)
        end = address + self._size(address)
        frame_words = self._frame_words(address)
        if not address < code_start <= end or frame_words > MAX_FRAME_WORDS:
            raise CorruptError(f"the code blob at {address:#x} is damaged")
        name = self._memory.c_string(self._name(address), 256)
        name = "SafepointBlob" if name.startswith("polling_page_") else name  # as before JDK 27
        word_size = self._memory.word_size
        size_slot = frame_words - _LINK_WORDS - 1 if name == "nmethod" and self._may_enlarge(address) else 0
        return Blob(address, name, code_start, end, max(frame_words, 0) * word_size, size_slot * word_size)

    def _may_enlarge(self, nmethod: int) -> bool:
        structs = self._structs
        flags = self._memory.u8(nmethod + structs.offset(vm.NMETHOD_STATE) + 1) if structs.has(vm.VALUE_OBJECTS) else 0
        return bool(flags & _MAY_ENLARGE_FRAME)


def code_heaps(structs: VmStructs) -> list[CodeHeap]:
    """Lists the code cache's heaps, whose reserved ranges never change."""
    return [_heap(structs, address) for address in _heap_addresses(structs)]


def _heap_addresses(structs: VmStructs) -> tuple[int, ...]:
    if not structs.has(vm.CODE_HEAPS):
        return (structs.static(vm.ONLY_CODE_HEAP),)
    array = structs.static(vm.CODE_HEAPS)
    count = structs.field(vm.GROWABLE_LENGTH)(array)
    if not 0 < count <= MAX_CODE_HEAPS:
        raise CorruptError(f"the JVM claims to have {count} code heaps")
    return structs.memory.words(structs.field(vm.GROWABLE_DATA)(array), count)


def _heap(structs: VmStructs, address: int) -> CodeHeap:
    space = address + structs.offset(vm.CODE_HEAP_MEMORY)
    low = structs.field(vm.SPACE_LOW)
    shift = structs.field(vm.CODE_HEAP_SEGMENT_SHIFT)(address)
    if not 0 < shift < 16:
        raise CorruptError(f"the code heap at {address:#x} is damaged")
    high = structs.field(vm.SPACE_HIGH)(space)
    return CodeHeap(low(space), high, low(address + structs.offset(vm.CODE_HEAP_SEGMENT_MAP)), shift, space)
