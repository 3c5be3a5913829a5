"""Searches a bounded part of the Java heap for the objects that hold a value, and threads' stacks for one object.

The bytes are only peeked at. What is found is read again as an object, so a slim core keeps that and no more.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, islice

from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.threads.java_threads import JavaThread
from dbgplugin.model.errors import attempt
from dbgplugin.process.peeking import peek
from dbgplugin.process.process import Process

MAX_HEAP_SEARCHED = 128 << 20
MAX_OBJECT_SEARCHED = 4 << 20  # how far back the start of an object is sought
_PIECE = 8 << 20
_BACKWARD_PIECE = 64 << 10
_MAX_MATCHES = 100_000
_MAX_HOLDERS = 50
_MAX_PROBES = 10_000
_SMALL_OBJECT = 1 << 10
_STACK_SEARCHED = 16 << 10  # of each thread, from its innermost Java frame
_ALIGNMENT = 8


class HeapSearch:
    def __init__(self, process: Process, jvm: Jvm) -> None:
        self._process = process
        self._jvm = jvm
        self._objects = jvm.objects
        self._memory = jvm.memory

    def with_long(self, values: range) -> Iterator[int]:
        """Yields objects with a long in a range of less than 4 GiB, the highest values first."""
        long, half = self._memory.layout("Q"), self._memory.layout("I")
        skip = 4 if self._memory.arch.byte_order == "<" else 0
        highs = {half.pack(end >> 32) for end in (values.start, values[-1])}
        found = []
        for start, data, at in islice(self._matches(*sorted(highs)), _MAX_MATCHES):
            if (start + at - skip) % long.size == 0 and skip <= at <= len(data) - long.size + skip:
                value = long.unpack_from(data, at - skip)[0]
                found += [(value, start + at - skip)] if value in values else []
        for value, place in sorted(found, reverse=True)[:_MAX_HOLDERS]:
            if (oop := self.holding(place, _SMALL_OBJECT)) and self._memory.u64(place) == value:
                yield oop

    def referring_to(self, oop: int) -> Iterator[tuple[int, int]]:
        """Yields objects that refer to one, each with the address of the reference."""
        size = self._objects.reference_size
        places = (
            start + at for start, _, at in self._matches(self._objects.as_reference(oop)) if (start + at) % size == 0
        )
        for place in islice(places, _MAX_HOLDERS):
            if (holder := self.holding(place, _BACKWARD_PIECE)) and self._objects.load(place) == oop:
                yield holder, place

    def holding(self, address: int, reach: int) -> int | None:
        """Finds the object that an address lies in."""
        oop = self.last_before(address + 1, reach)
        return oop if oop and address < oop + self._objects.size(oop) else None

    def last_before(self, address: int, reach: int = MAX_OBJECT_SEARCHED) -> int | None:
        """Finds the last sound object that starts before an address."""
        objects, probed = self._objects, dict[bytes, bool]()
        klass_at = objects.klass_bytes
        for high in range(address + -address % _ALIGNMENT, address - reach, -_BACKWARD_PIECE):
            low = high - min(reach, _BACKWARD_PIECE)
            for start, data in reversed(list(peek(self._process, low, high + klass_at.stop))):
                last = min(high - 1, start + len(data) - klass_at.stop) // _ALIGNMENT * _ALIGNMENT
                for oop in range(last, start - klass_at.start - 1, -_ALIGNMENT):
                    klass = bytes(data[oop - start + klass_at.start : oop - start + klass_at.stop])
                    if klass not in probed:
                        probed[klass] = objects.is_klass(objects.decode_klass(klass))
                    if probed[klass] and oop < address and objects.is_object(oop) and not self._is_in_mirror(oop):
                        return oop
                    if len(probed) > _MAX_PROBES:
                        return None
        return None

    def threads_with(self, oop: int) -> Iterator[JavaThread]:
        """Yields the threads that have left Java code, and that have an object's address among their inner frames."""
        structs, wanted = self._jvm.structs, self._memory.layout("P").pack(oop)

        def has_it(thread: JavaThread) -> bool:
            sp = structs.field(vm.ANCHOR_SP)(thread.address + structs.offset(vm.THREAD_ANCHOR))
            end = min(sp + _STACK_SEARCHED, thread.stack_high)
            return bool(sp) and any(wanted in data for _, data in peek(self._process, sp, end))

        return islice((one for one in self._jvm.threads.all() if attempt(lambda: has_it(one))), _MAX_HOLDERS)  # noqa: B023

    def _is_in_mirror(self, oop: int) -> bool:
        """Whether what passes for a header's class pointer is one of those that a java.lang.Class has as fields."""
        objects, structs = self._objects, self._jvm.structs
        field = oop + objects.klass_bytes.start
        holders = (field - structs.static(offset) for offset in (vm.MIRROR_KLASS, vm.MIRROR_ARRAY_KLASS))
        return any(objects.is_object(one) and objects.class_name(one) == "java.lang.Class" for one in holders)

    def _matches(self, *wanted: bytes) -> Iterator[tuple[int, bytearray, int]]:
        """Yields the address of a piece, its bytes, and where in them a match starts."""
        for low, high in self._pieces():
            for start, data in peek(self._process, low, high):
                for one in wanted:
                    at = -1
                    while (at := data.find(one, at + 1)) >= 0:
                        yield start, data, at

    def _pieces(self) -> list[tuple[int, int]]:
        """Picks parts of the heap from both of its ends, since old objects lie at one and new ones at the other."""
        heap = self._objects.addresses
        parts = (
            (max(mapping.start, heap.start), min(mapping.end, heap.stop))
            for mapping in self._process.target.mappings()
            if "w" in (mapping.permissions or "w")
        )
        pieces = [(at, min(at + _PIECE, end)) for start, end in parts for at in range(start, end, _PIECE)]
        count = MAX_HEAP_SEARCHED // _PIECE // 2
        return sorted(set(chain(pieces[:count], pieces[-count:])))
