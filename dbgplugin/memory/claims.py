"""Shares a process's mappings out among the parts of its memory, each address to the first part that claims it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator

from dbgplugin.model.footprint import BlockSize, MemoryPart, PartKind
from dbgplugin.model.names import amount
from dbgplugin.model.ranges import Range, clipped, merged, shared, size_of, without
from dbgplugin.model.records import replace
from dbgplugin.native.runtime.malloc_heaps import MallocHeaps
from dbgplugin.process.process import Process

_MOST_SIZES = 5

Present = Callable[[list[Range]], int]


class Claims:
    def __init__(self, process: Process, present: Present | None, stands_still: bool) -> None:
        self._process, self._present, self._stands_still = process, present, stands_still
        self._mappings = mappings = process.target.mappings()
        self._unclaimed = merged((one.start, one.end) for one in mappings)
        # A minidump without a map lists what is committed, and nothing else.
        closed = ("---",) if process.arch.os == "windows" else ("---", None)
        self._committed = merged((one.start, one.end) for one in mappings if one.permissions not in closed)
        self._knows_reserved = process.arch.os != "windows" or any(one.permissions for one in mappings)
        self._heaps = MallocHeaps(process.memory, stands_still)

    def malloc_sizes(self) -> tuple[BlockSize, ...]:
        sizes = sorted(self._heaps.blocks.items(), key=lambda pair: -pair[0] * pair[1])[:_MOST_SIZES]
        header = 2 * self._process.arch.word_size
        return tuple(BlockSize(size - header, count, size * count) for size, count in sizes)

    def _claim(
        self, kind: PartKind, spans: list[Range], used: int | None = None, limit: int | None = None
    ) -> MemoryPart:
        spans = shared(spans, self._unclaimed)
        self._unclaimed = without(self._unclaimed, spans)
        committed = shared(spans, self._committed)
        present = self._present(committed) if self._present and committed else None
        size = next((one for one in (used, present) if one is not None), size_of(committed))
        reserved = size_of(spans) if self._knows_reserved else None
        return MemoryPart(kind, size, limit, reserved or None, size_of(committed) or None, present)

    def _malloc(self) -> Iterator[MemoryPart]:
        if not self._process.arch.may_have_glibcs_malloc:
            self._process.warn("Windows' heaps are not read, so what malloc has is counted under 'other'")
            return
        program_break = next(((one.start, one.end) for one in self._mappings if one.path == "[heap]"), None)
        pieces = [piece for span in self._writable() for piece in clipped(self._unclaimed, *span)]
        self._heaps.search(pieces, program_break)
        if self._heaps.unwalked:
            self._process.warn(
                f"malloc's blocks could not be followed through {amount(self._heaps.unwalked)} of its heaps"
            )
        if not self._heaps.spans:
            self._process.warn("no heap of glibc's malloc was found, so what malloc has is counted under 'other'")
            return
        blocks = self._heaps.blocks if self._stands_still else Counter()
        used = sum(size * count for size, count in blocks.items()) or None
        part = self._claim(PartKind.MALLOC, [*self._heaps.spans, *self._heaps.reserved], used)
        yield replace(part, count=sum(blocks.values()) or None)

    def _writable(self) -> list[Range]:
        return [(one.start, one.end) for one in self._mappings if one.permissions == "rw-" and not one.path]

    def _rest(self) -> MemoryPart:
        files = [(one.start, one.end) for one in self._mappings if one.path and not one.path.startswith("[")]
        return self._claim(PartKind.OTHER, without(self._unclaimed, merged(files)))
