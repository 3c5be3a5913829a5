"""Divides a process's memory into parts, and says of each what is reserved, committed, present and in use."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from dbgplugin.hotspot.context import describe_jvm
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.native_memory import metaspace_usage, tracked_memory
from dbgplugin.memory.spans import Span, clipped, shared, size_of, without
from dbgplugin.model.footprint import BlockSize, MemoryPart, MemoryReport, PartKind, ThreadFamily, Tracked
from dbgplugin.model.names import amount, family_of
from dbgplugin.model.records import replace
from dbgplugin.native.runtime.malloc_heaps import MallocHeaps
from dbgplugin.process.process import Process
from dbgplugin.survey.vitals import read_vitals

_NO_LIMIT = 1 << 60
_MOST_SIZES, _MOST_FAMILIES = 5, 10
_METASPACE_CATEGORIES = ("Class", "Metaspace")

Present = Callable[[list[Span]], int]


def totals_of(process: Process, jvm: Jvm, present: Present | None, stands_still: bool) -> MemoryReport:
    """Gives all that needs no walk of the heap. `present` says how many of some addresses' bytes are."""
    or_lose = jvm.memory.or_lose
    tracked = or_lose("the figures of native memory tracking", partial(tracked_memory, jvm)) or ()
    parts = _Parts(process, jvm, present, stands_still, tracked)
    sizes = sorted(parts.malloc.blocks.items(), key=lambda pair: -pair[0] * pair[1])[:_MOST_SIZES]
    header = 2 * jvm.memory.word_size
    return MemoryReport(
        parts.all,
        pid=process.target.pid,
        tracked=tracked,
        thread_families=or_lose("the families of threads", partial(_thread_families, jvm)) or (),
        malloc_sizes=tuple(BlockSize(size - header, count, size * count) for size, count in sizes if stands_still),
    )


def _thread_families(jvm: Jvm) -> tuple[ThreadFamily, ...]:
    counts, sizes = Counter[str](), Counter[str]()
    for thread in jvm.threads.all():
        name = family_of(thread.name or "unnamed")
        counts[name] += 1
        sizes[name] += thread.stack_high - thread.stack_low
    return tuple(ThreadFamily(name, count, sizes[name]) for name, count in counts.most_common(_MOST_FAMILIES))


class _Parts:
    def __init__(
        self, process: Process, jvm: Jvm, present: Present | None, stands_still: bool, tracked: tuple[Tracked, ...]
    ) -> None:
        self._process, self._jvm, self._present, self._tracked = process, jvm, present, tracked
        self._stands_still = stands_still
        self._mappings = mappings = process.target.mappings()
        self._unclaimed = clipped((one.start, one.end) for one in mappings)
        # A minidump without a map lists what is committed, and nothing else.
        closed = ("---",) if process.arch.os == "windows" else ("---", None)
        self._committed = clipped((one.start, one.end) for one in mappings if one.permissions not in closed)
        self._knows_reserved = process.arch.os != "windows" or any(one.permissions for one in mappings)
        self._vitals = read_vitals(jvm, describe_jvm(jvm).collector)
        self.malloc = MallocHeaps(jvm.memory, stands_still)
        readers = (self._heap, self._buffers, self._metaspace, self._code, self._stacks, self._malloc, self._other)
        self.all: tuple[MemoryPart, ...] = ()
        for read in readers:
            self.all += jvm.memory.or_lose("some parts of memory", partial(tuple, read())) or ()

    def _claim(
        self, kind: PartKind, spans: list[Span], used: int | None = None, limit: int | None = None
    ) -> MemoryPart:
        spans = shared(spans, self._unclaimed)
        self._unclaimed = without(self._unclaimed, spans)
        committed = shared(spans, self._committed)
        present = self._present(committed) if self._present and committed else None
        size = next((one for one in (used, present) if one is not None), size_of(committed))
        reserved = size_of(spans) if self._knows_reserved else None
        return MemoryPart(kind, size, limit, reserved or None, size_of(committed) or None, present)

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

    def _malloc(self) -> Iterator[MemoryPart]:
        if self._process.arch.os == "windows":
            self._process.warn("Windows' heaps are not read, so what malloc has is counted under 'other'")
            return
        writable = [(one.start, one.end) for one in self._mappings if one.permissions == "rw-" and not one.path]
        program_break = next(((one.start, one.end) for one in self._mappings if one.path == "[heap]"), None)
        pieces = [piece for span in writable for piece in _within(span, self._unclaimed)]
        self.malloc.search(pieces, program_break)
        if self.malloc.unwalked:
            self._process.warn(
                f"malloc's blocks could not be followed through {amount(self.malloc.unwalked)} of its heaps"
            )
        if not self.malloc.spans:
            self._process.warn("no heap of glibc's malloc was found, so what malloc has is counted under 'other'")
            return
        blocks = self.malloc.blocks if self._stands_still else Counter()
        used = sum(size * count for size, count in blocks.items()) or None
        part = self._claim(PartKind.MALLOC, [*self.malloc.spans, *self.malloc.reserved], used)
        yield replace(part, count=sum(blocks.values()) or None)

    def _other(self) -> Iterator[MemoryPart]:
        """Gives the rest that no file backs: the collector's tables, other allocators, and libraries' own mappings."""
        files = [(one.start, one.end) for one in self._mappings if one.path and not one.path.startswith("[")]
        rest = self._claim(PartKind.OTHER, without(self._unclaimed, files))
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


def _within(span: Span, spans: list[Span]) -> list[Span]:
    first = max(bisect_right(spans, (span[0], 1 << 64)) - 1, 0)
    return clipped(spans[first : bisect_right(spans, (span[1], 0))], *span)
