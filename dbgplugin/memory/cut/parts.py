"""Divides a cut core's memory into parts by its program headers, which list what is lost too."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from dbgplugin.memory import presence
from dbgplugin.memory.claims import Claims
from dbgplugin.model.footprint import MemoryPart, PartKind
from dbgplugin.model.ranges import Range, merged, shared, size_of, within, without
from dbgplugin.model.records import replace
from dbgplugin.model.target import MemoryRange
from dbgplugin.process.process import Process
from dbgplugin.targets.core.core_file import Core

_ZERO_BASED = 32 << 30  # a heap often ends here, where the class space starts
_LOW = range(2 << 30, 256 << 30)  # where the JVM puts a heap with compressed references, and the system puts nothing
_LEAST_HEAP = 8 << 20
_CLASS_ALIGNMENT = 16 << 20
_ZGC_FILE = "java_heap"
_ARCHIVES = (".jsa", ".aot")


def is_zgc(mappings: Sequence[MemoryRange]) -> bool:
    return any(_ZGC_FILE in (one.path or "") for one in mappings)


def heap_among(mappings: Sequence[MemoryRange], inside: int | None = None) -> range:
    """Guesses the Java heap: the run of mappings that has this address, or ZGC's, or the largest low one."""
    chosen = [
        one
        for one in mappings
        if one.permissions in ("rw-", "---", None)
        and (not one.path or _ZGC_FILE in one.path or one.path.endswith(_ARCHIVES))
    ]
    classes = [span for span in _class_space(chosen) if not span[0] <= (inside or -1) < span[1]]
    spans = without(merged((one.start, one.end) for one in chosen), merged(classes))
    runs = [*within(spans, high=_ZERO_BASED), *within(spans, low=_ZERO_BASED)]
    inside = inside or next((one.start for one in chosen if _ZGC_FILE in (one.path or "")), None)
    if inside:
        return next((range(*run) for run in runs if run[0] <= inside < run[1]), range(0))
    committed = merged((one.start, one.end) for one in chosen if one.permissions == "rw-")
    low = ((size_of(within(committed, *run)), run) for run in runs if run[0] in _LOW)
    size, run = max(low, default=(0, (0, 0)))
    return range(*run) if size >= _LEAST_HEAP else range(0)


def _class_space(mappings: list[MemoryRange]) -> list[Range]:
    """Finds the class archive and the class space after it, which may touch the heap. Its end is only reserved."""
    archives = [one for one in mappings if one.path and one.path.endswith(_ARCHIVES)]
    if not archives:
        return []
    start = end = min(archives, key=lambda one: one.file_offset).start  # a later part of the file lies in the heap
    for one in mappings:
        if one.start == end:
            end = one.end
            if one.permissions != "rw-" and one.end - one.start > _CLASS_ALIGNMENT:
                return [(start & -_CLASS_ALIGNMENT, end)]
    return []


class CutParts(Claims):
    def __init__(self, process: Process, core: Core, heap: range) -> None:
        super().__init__(process, partial(presence.in_core, core), stands_still=True)
        self._core, self._heap = core, heap
        self._lost = merged(core.cut_off())
        self.all = tuple(part for part in self._parts() if part.committed)

    def _parts(self) -> Iterator[MemoryPart]:
        yield self._claim(PartKind.JAVA_HEAP, [(self._heap.start, self._heap.stop)])
        code = [(one.start, one.end) for one in self._mappings if one.permissions == "rwx" and not one.path]
        pointers = (self._core.registers(one.tid).get(self._core.arch.sp) for one in self._core.threads())
        homes = (self._process.mapping_at(sp) for sp in pointers if sp)
        stacks = [(one.start, one.end) for one in homes if one]
        yield replace(self._claim(PartKind.THREAD_STACKS, merged(stacks)), count=len(stacks))
        yield self._claim(PartKind.CODE, merged(code))
        yield from self._malloc()
        yield self._rest()

    def _claim(
        self, kind: PartKind, spans: list[Range], used: int | None = None, limit: int | None = None
    ) -> MemoryPart:
        lost = size_of(shared(shared(shared(spans, self._unclaimed), self._committed), self._lost))
        # Reserved space has no mark of its owner.
        return replace(super()._claim(kind, spans, used, limit), reserved=None, estimate=True, cut_off=lost or None)

    def _writable(self) -> list[Range]:
        return [piece for span in super()._writable() for piece in without([span], self._lost)]
