"""ZGC's coloured pointers. A pointer whose colour is stale may lead to where its object used to be."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.layout.entries import Member
from dbgplugin.hotspot.layout.vmstructs import VmStructs
from dbgplugin.model.errors import CorruptError, MissingFieldError, ReadError
from dbgplugin.model.records import NamedTuple

MAX_FORWARDING_PROBES = 10_000

_WORD = 8  # ZGC runs on 64-bit CPUs only
GRANULE_SHIFT = 21
_ALL_ONES = (1 << 64) - 1
_U32 = 0xFFFFFFFF


def _slots(index: int, size: int) -> list[range]:
    """Where a forwarding table of `size` entries may keep the entry of an object: open addressing from its hash."""
    key = (~index + (index << 15)) & _U32
    key = ((key ^ key >> 12) * 5) & _U32
    key = ((key ^ key >> 4) * 2057) & _U32
    first = (key ^ key >> 16) & (size - 1)
    return [range(first, min(size, first + MAX_FORWARDING_PROBES)), range(min(first, MAX_FORWARDING_PROBES))]


class Forwarding(NamedTuple):
    """The table of where one page's objects have gone. Its methods take an entry, or an array of entries."""

    start: int  # the page's offset
    shift: int  # an object's index is its distance from there, shifted by this
    entries: int
    size: int
    is_in_page: bool = False  # as the first ZGC kept it

    def is_used(self, entry: Any) -> Any:
        return entry != _ALL_ONES if self.is_in_page else entry & 1 == 1

    def split(self, entry: Any) -> tuple[Any, Any]:
        """Gives the object's index, and its new offset."""
        return (entry >> 42, entry & (1 << 42) - 1) if self.is_in_page else (entry >> 46, entry >> 1 & (1 << 45) - 1)


class _Zgc:
    """What the ZGCs have in common. Offsets count from the start of the heap, and have no colour."""

    def __init__(self, structs: VmStructs, fields: vm.Zgc) -> None:
        self._structs = structs
        self._memory = structs.memory
        self._z = fields
        self._offset = structs.offset
        self._heap = structs.static(vm.HEAP) + self._offset(fields.heap)

    def _word(self, base: int, member: Member) -> int:
        return self._memory.word(base + self._offset(member))

    def _global_address(self, member: Member) -> int:
        return self._word(self._word(0, self._z.globals), member)

    def _global(self, member: Member) -> int:
        return self._memory.word(self._global_address(member))

    def _in_map(self, granule_map: int, offset: int) -> int:
        """What a table with an entry for each granule of the heap holds for this offset."""
        entries = self._word(granule_map, self._z.granules)
        return self._memory.word(entries + (offset >> GRANULE_SHIFT) * _WORD)

    def _forwarding(self, table: int, offset: int) -> int:
        try:
            return self._in_map(table + self._offset(self._z.forwardings), offset)
        except ReadError:
            return 0  # until something is moved the table is never written, and the kernel leaves it out of a core

    def _forwarding_in(self, table: int, offset: int) -> Forwarding | None:
        forwarding = self._forwarding(table, offset)
        if not forwarding:
            return None
        return Forwarding(
            self._word(forwarding + self._offset(self._z.forwarded_range), self._z.range_start),
            self._word(forwarding, self._z.alignment_shift) & 63,
            forwarding + self._structs.size_of(self._z.forwarding),
            self._word(forwarding + self._offset(self._z.entries), self._z.entry_count),
        )

    def _moved_to(self, forwarding: Forwarding | None, offset: int) -> int:
        """Gives the offset at which an object is now."""
        if forwarding is None:
            return offset
        index = (offset - forwarding.start) >> forwarding.shift
        for slots in _slots(index, forwarding.size):
            for slot in slots:
                entry = self._memory.word(forwarding.entries + slot * _WORD)
                self._memory.vouch(forwarding.entries + slot * _WORD, _WORD)
                if not forwarding.is_used(entry):
                    return offset
                found, moved = forwarding.split(entry)
                if found == index:
                    return int(moved)
        raise CorruptError(f"ZGC's forwarding table at {forwarding.entries:#x} has no end")


class SingleGenerationZgc(_Zgc):
    """Resolves the pointers of ZGC without generations. The colour lies above the offset, on stacks too."""

    def __init__(self, structs: VmStructs) -> None:
        super().__init__(structs, vm.X if structs.has(vm.X_HEAP) else vm.Z)
        self._has_table = structs.has(self._z.forwarding_table)
        fixed_mask = structs.constant(vm.Z_FIXED_OFFSET_MASK) if structs.has(vm.Z_FIXED_OFFSET_MASK) else 0
        self._offset_mask = fixed_mask or self._global(self._z.offset_mask)
        self._good_at = self._global_address(self._z.good_mask)
        self._weak_bad_at = self._global_address(self._z.weak_bad_mask)
        self.addresses = range(self._offset_mask + 1, (self._offset_mask + 1) * 5)  # a view for each of three colours

    @property
    def view(self) -> range:
        """The addresses that `resolve` gives."""
        good = self._memory.word(self._good_at)
        return range(good, good + self._offset_mask + 1)

    def resolve(self, pointer: int) -> int:
        return self._moved_to(self.forwarding_for(pointer), pointer & self._offset_mask) | self._memory.word(
            self._good_at
        )

    def forwarding_for(self, pointer: int) -> Forwarding | None:
        """Finds the table in which to look a pointer up, which depends only on its colour and its granule."""
        offset = pointer & self._offset_mask
        if not pointer & self._memory.word(self._weak_bad_at):
            return None
        if self._has_table:
            return self._forwarding_in(self._heap + self._offset(self._z.forwarding_table), offset)
        return self._forwarding_in_page(offset)

    def meanings(self, address: int, thread: int, in_code: bool, on_top: bool = False) -> tuple[int, ...]:
        return (self.resolve(address),)

    def _forwarding_in_page(self, offset: int) -> Forwarding | None:
        """Finds the table that the first ZGC keeps in each page that it empties."""
        structs, memory = self._structs, self._memory
        page_table = self._heap + self._offset(vm.Z_PAGE_TABLE) + self._offset(vm.Z_PAGE_MAP)
        pages = self._word(page_table, vm.Z_PAGE_ARRAY)
        tagged = memory.word(pages + (offset >> GRANULE_SHIFT) * _WORD)
        if not tagged & 1:
            return None
        page = tagged & ~1
        if memory.u8(page + self._offset(vm.Z_PAGE_TYPE)) == structs.constant(vm.Z_SMALL_PAGE):
            shift = memory.u32(self._global_address(vm.Z_SMALL_SHIFT))
        else:
            shift = structs.constant(vm.Z_MEDIUM_SHIFT)
        start = self._word(page + self._offset(vm.Z_PAGE_RANGE), self._z.range_start)
        table = page + self._offset(vm.Z_PAGE_FORWARDING)
        entries, size = self._word(table, vm.Z_PAGE_ENTRIES), self._word(table, vm.Z_PAGE_ENTRY_COUNT)
        return Forwarding(start, shift & 63, entries, size, is_in_page=True)


class GenerationalZgc(_Zgc):
    """Resolves generational ZGC's pointers. The colour is the low 16 bits in the heap; stacks have none.

    One of four remap bits is set (or, on some CPUs, clear). Its index has a bit for each generation, which flips
    whenever that generation starts to move objects.
    """

    _REMAP_SHIFT = 12
    _REMAP_MASK = 0xF000
    _OLD_TO_OLD = 0x30
    _YOUNG, _OLD = 1, 2
    _EDEN = 0

    def __init__(self, structs: VmStructs) -> None:
        super().__init__(structs, vm.Z)
        self._offset_mask = self._global(self._z.offset_mask)
        self._base = self._offset_mask + 1
        self._good_at = self._global_address(vm.Z_LOAD_GOOD_MASK)
        self.addresses = self.view = range(self._base, 2 * self._base)

    def resolve(self, pointer: int) -> int:
        # How far the address is shifted depends on the CPU and the colour, but its top bit is always the heap's base.
        shift = pointer.bit_length() - self._base.bit_length()
        if shift < 0:
            return 0  # null has a colour too
        return self._remap(pointer >> shift, pointer)

    def forwarding_for(self, pointer: int) -> Forwarding | None:
        """Finds the table in which to look a pointer up, which depends only on its colour and its granule."""
        shift = max(pointer.bit_length() - self._base.bit_length(), 0)
        return self._forwarding_by_colour(pointer >> shift & self._offset_mask, pointer)

    def meanings(self, address: int, thread: int, in_code: bool, on_top: bool = False) -> tuple[int, ...]:
        """Where the object may be that a frame, or the compiled code that it runs, has this plain address for.

        ZGC updates a stack only when its thread runs or is marked. Meanwhile the address may go to another object.
        What is `on_top` is updated at once: the thread's current JNI references, and its innermost Java frame.
        """
        if int(address) not in self.addresses:
            return (self.resolve(address),)  # frames that a collection has seen in a heap chunk are coloured
        colour = self._colour_of(thread) if thread else None
        is_asleep = colour is not None and self._stale_generations(colour)
        if colour is not None and is_asleep and not in_code:
            return (self._remap(address, colour),)
        offset = address & self._offset_mask
        places = (self._moved_to(self._forwarding_in(table, offset), offset) for table in self._tables.values())
        moved = next((place for place in places if place != offset), offset)
        if moved == offset:
            return (address,)
        page = self._in_map(self._heap + self._offset(vm.Z_PAGE_TABLE) + self._offset(vm.Z_PAGE_MAP), offset)
        if not page or offset >= self._word(page, vm.Z_PAGE_TOP):
            return (moved | self._base,)
        # Code that ran before the move knows no object made since. A page's age follows its type and generation.
        if is_asleep and self._memory.u8(page + self._offset(vm.Z_PAGE_TYPE) + 2) == self._EDEN:
            return (moved | self._base,)
        if colour is not None and not is_asleep and (on_top or not self._has_stale_frames(thread)):
            return (address,)
        return address, moved | self._base

    def _remap(self, address: int, colour: int) -> int:
        offset = address & self._offset_mask
        moved = self._moved_to(self._forwarding_by_colour(offset, colour), offset)
        return address if moved == offset else moved | self._base

    def _forwarding_by_colour(self, offset: int, colour: int) -> Forwarding | None:
        stale = self._stale_generations(colour)
        if not stale:
            return None
        tables = self._tables
        if stale not in tables:
            young = colour & self._OLD_TO_OLD != self._OLD_TO_OLD and self._forwarding(tables[self._YOUNG], offset)
            stale = self._YOUNG if young else self._OLD
        return self._forwarding_in(tables[stale], offset)

    def _stale_generations(self, colour: int) -> int:
        good = self._memory.word(self._good_at) & self._REMAP_MASK
        inverted = self._REMAP_MASK if good & (good - 1) else 0
        bits = ((colour & self._REMAP_MASK) ^ inverted) >> self._REMAP_SHIFT
        # Where the address overlaps the remap bits, the lowest one is the colour.
        return ((bits & -bits).bit_length() - 1 ^ ((good ^ inverted) >> self._REMAP_SHIFT).bit_length() - 1) & 3

    def _colour_of(self, thread: int) -> int | None:
        """Finds a thread's colour by its good and bad masks: not exported, but the first two words that look so."""
        words = self._memory.words(thread, 16)
        pairs = zip(words, words[1:])
        return next(
            (good for good, bad in pairs if good and bad and good + bad == good | bad == self._REMAP_MASK), None
        )

    def _has_stale_frames(self, thread: int) -> bool:
        """Whether some of a thread's frames still hold old addresses.

        A thread that wakes updates its top frames only, and leaves the address of the next as its polling word.
        """
        structs, memory = self._structs, self._memory
        high = structs.field(vm.THREAD_STACK_BASE)(thread)
        low = high - structs.field(vm.THREAD_STACK_SIZE)(thread)
        words = memory.words(thread, structs.size_of(vm.THREAD) // _WORD)
        disarmed = _ALL_ONES - 1
        return not any(
            word == disarmed and page and not page & 0xFFF and not low <= page < high
            for word, page in zip(words, words[1:])
        )

    @cached_property
    def _tables(self) -> dict[int, int]:
        """Each generation's forwarding table. They are not exported, but follow pointers to two things that are."""
        allocator, page_table = (self._heap + self._offset(part) for part in (vm.Z_PAGE_ALLOCATOR, vm.Z_PAGE_TABLE))
        words = self._memory.words(self._heap, self._structs.size_of(vm.Z_HEAP) // _WORD)
        tables = {
            (self._YOUNG, self._OLD)[self._memory.u8(self._heap + (at - 1) * _WORD) & 1]: self._heap + (at + 2) * _WORD
            for at in range(1, len(words) - 1)
            if words[at] == allocator and words[at + 1] == page_table
        }
        if len(tables) != 2:
            raise MissingFieldError("cannot find ZGC's forwarding tables", "please report the JDK's version")
        return tables
