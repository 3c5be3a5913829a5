"""Divides a process's memory into parts, and says of each what is reserved, committed, present and in use."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import partial

from dbgplugin.hotspot.context import describe_jvm
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.native_memory import metaspace_usage, tracked_memory
from dbgplugin.memory.claims import Claims, Present
from dbgplugin.model.footprint import MemoryPart, MemoryReport, PartKind, ThreadFamily, Tracked
from dbgplugin.model.names import family_of
from dbgplugin.model.ranges import size_of, without
from dbgplugin.model.records import replace
from dbgplugin.process.process import Process
from dbgplugin.survey.vitals import read_vitals

_NO_LIMIT = 1 << 60
_MOST_FAMILIES = 10
_METASPACE_CATEGORIES = ("Class", "Metaspace")


def totals_of(process: Process, jvm: Jvm, present: Present | None, stands_still: bool) -> MemoryReport:
    """Gives all that needs no walk of the heap. `present` says how many of some addresses' bytes are."""
    or_lose = jvm.memory.or_lose
    tracked = or_lose("the figures of native memory tracking", partial(tracked_memory, jvm)) or ()
    parts = _Parts(process, jvm, present, stands_still, tracked)
    return MemoryReport(
        parts.all,
        pid=process.target.pid,
        tracked=tracked,
        thread_families=or_lose("the families of threads", partial(_thread_families, jvm)) or (),
        malloc_sizes=parts.malloc_sizes() if stands_still else (),
    )


def _thread_families(jvm: Jvm) -> tuple[ThreadFamily, ...]:
    counts, sizes = Counter[str](), Counter[str]()
    for thread in jvm.threads.all():
        name = family_of(thread.name or "unnamed")
        counts[name] += 1
        sizes[name] += thread.stack_high - thread.stack_low
    return tuple(ThreadFamily(name, count, sizes[name]) for name, count in counts.most_common(_MOST_FAMILIES))


class _Parts(Claims):
    def __init__(
        self, process: Process, jvm: Jvm, present: Present | None, stands_still: bool, tracked: tuple[Tracked, ...]
    ) -> None:
        super().__init__(process, present, stands_still)
        self._jvm, self._tracked = jvm, tracked
        self._vitals = read_vitals(jvm, describe_jvm(jvm).collector)
        readers = (self._heap, self._buffers, self._metaspace, self._code, self._stacks, self._malloc, self._other)
        self.all: tuple[MemoryPart, ...] = ()
        for read in readers:
            self.all += jvm.memory.or_lose("some parts of memory", partial(tuple, read())) or ()

    def _limit(self, flag: str) -> int | None:
        value = self._jvm.objects.flags.number(flag)
        return value if value and value < min(_NO_LIMIT, (1 << 8 * self._jvm.memory.word_size) - (1 << 24)) else None

    def _heap(self) -> Iterator[MemoryPart]:
        layout, gauge = self._jvm.objects.layout, self._vitals.heap
        heap = layout.zgc.view if layout.zgc else layout.heap  # ZGC may map the same memory three times
        yield self._claim(
            PartKind.JAVA_HEAP, [(heap.start, heap.stop)], gauge.used if gauge else None, self._limit("MaxHeapSize")
        )
        self._unclaimed = without(self._unclaimed, [(layout.heap.start, layout.heap.stop)])

    def _buffers(self) -> Iterator[MemoryPart]:
        gauge, objects = self._vitals.direct_memory, self._jvm.objects
        limit = gauge.limit if gauge else self._limit("MaxDirectMemorySize") or self._limit("MaxHeapSize")
        yield MemoryPart(PartKind.DIRECT_BUFFERS, gauge.used if gauge else 0, limit)
        # The JDK's own count, which also covers buffers that are dead but not yet unmapped.
        mapper = objects.find_class("sun.nio.ch.FileChannelImpl$DefaultUnmapper") or objects.find_class(
            "sun.nio.ch.FileChannelImpl$Unmapper"
        )
        size, count = ((mapper and objects.static(mapper, name)) or 0 for name in ("totalSize", "count"))
        yield MemoryPart(PartKind.MAPPED_BUFFERS, size, count=count)

    def _metaspace(self) -> Iterator[MemoryPart]:
        used, committed = metaspace_usage(self._jvm)
        rows = [row for row in self._tracked if row.name in _METASPACE_CATEGORIES]
        committed = sum(row.committed - row.malloc for row in rows) or committed
        reserved = sum(row.reserved - row.malloc for row in rows) or None
        if used or committed or self._stands_still:  # then its classes will give an estimate
            size = used or committed or 0
            yield MemoryPart(PartKind.METASPACE, size, self._limit("MaxMetaspaceSize"), reserved, committed)
        else:
            self._process.warn("the size of metaspace is unknown: libjvm has no symbols, and its counters have none")

    def _code(self) -> Iterator[MemoryPart]:
        spans = [(heap.low, heap.high) for heap in self._jvm.loaded.code_heaps]
        yield self._claim(PartKind.CODE, spans, limit=size_of(spans))

    def _stacks(self) -> Iterator[MemoryPart]:
        threads = self._jvm.threads.all()
        part = self._claim(PartKind.THREAD_STACKS, [(one.stack_low, one.stack_high) for one in threads])
        yield replace(part, count=len(threads))

    def _other(self) -> Iterator[MemoryPart]:
        """Gives the rest that no file backs: the collector's tables, other allocators, and libraries' own mappings."""
        rest = self._rest()
        # Metaspace is known by its size alone, and lies among the rest.
        inside = next((part for part in self.all if part.kind is PartKind.METASPACE), MemoryPart(PartKind.METASPACE, 0))
        committed = inside.committed or inside.bytes

        def less(size: int | None, by: int) -> int | None:
            return size and max(size - by, 0)

        yield replace(
            rest,
            bytes=less(rest.bytes, inside.bytes) or 0,
            reserved=less(rest.reserved, inside.reserved or committed),
            committed=less(rest.committed, committed),
            present=less(rest.present, inside.bytes),
        )
