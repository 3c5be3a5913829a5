"""Studies a cut core's memory: its parts always, and its heap if the JDK's own classes are left."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from dbgplugin.hotspot.threads.java_threads import thread_name
from dbgplugin.memory.classes import Classes
from dbgplugin.memory.cut.census import Census
from dbgplugin.memory.cut.objects import CutObjects
from dbgplugin.memory.cut.parts import CutParts, heap_among
from dbgplugin.memory.cut.tables import FreshData
from dbgplugin.memory.discovery import Progress
from dbgplugin.memory.graph import Graph
from dbgplugin.memory.heap import class_totals, heap_of
from dbgplugin.memory.image import HeapImage
from dbgplugin.memory.pointers import Pointers
from dbgplugin.memory.roots import Roots
from dbgplugin.model.errors import ReadError, TargetError, attempt
from dbgplugin.model.footprint import Heap, MemoryReport
from dbgplugin.model.kinds import Source
from dbgplugin.model.records import replace
from dbgplugin.process.elf_module import ElfModule
from dbgplugin.process.process import Process
from dbgplugin.targets.core.core_file import Core


def study(process: Process, core: Core, library: ElfModule, progress: Progress) -> tuple[MemoryReport, Graph | None]:
    heap = graph = None
    addresses = heap_among(core.mappings())
    try:
        if core.arch.word_size != 8:
            raise ReadError("a 32-bit JVM's objects cannot be found without its variables")
        objects = CutObjects(core, FreshData(process.memory, library))
        addresses = objects.layout.heap
        heap, graph = _heap(process, objects, progress)
        doubts = list(_doubts(heap, objects))
    except TargetError as error:
        doubts = [f"what is in the heap is not known: {error}"]
    parts = CutParts(process, core, addresses)
    guessed = "the JVM's variables are cut off, so each part is a guess from the list of mappings, with no limit"
    rest = f"'other' includes {'' if addresses else 'the Java heap, '}metaspace and malloc's lost heaps"
    warnings = tuple(dict.fromkeys((*core.warnings, *doubts, f"{guessed}; {rest}", *process.warnings)))
    return MemoryReport(parts.all, heap, warnings, Source.CORE, core.pid, malloc_sizes=parts.malloc_sizes()), graph


def _heap(process: Process, objects: CutObjects, progress: Progress) -> tuple[Heap, Graph | None]:
    image = HeapImage(process, objects.layout.heap)
    if not image.size:
        raise ReadError("none of it is left")
    pointers = Pointers(objects, image)
    classes = Classes(objects, pointers.key_of)
    census = Census(objects, image, pointers, classes)
    counts, sizes = census.counts, census.bytes
    heap, graph = Heap(0, 0, (), ()), None
    if objects.has_references:
        roots = Roots(objects, classes)
        for oop in _running(objects, census.threads.tolist()):
            roots.add_thread_object(attempt(partial(thread_name, objects, oop)) or "unnamed", oop)
        graph = Graph(objects, image, pointers, classes, roots, progress)
        heap, (reached, reached_sizes) = heap_of(graph), graph.totals
        counts, sizes = counts - reached, np.where(counts > reached, np.maximum(sizes - reached_sizes, 0), 0)
    holders = tuple(replace(one, guess=True) for one in heap.holders)
    return replace(heap, holders=holders, partial=True, unreached=class_totals(classes, counts, sizes)), graph


def _running(objects: CutObjects, threads: list[int]) -> list[int]:
    """Picks the Thread objects that have a thread of the JVM's; of several copies of one, the lowest."""
    natives = {attempt(partial(objects.get, oop, "eetop")): oop for oop in sorted(threads, reverse=True)}
    return [oop for native, oop in natives.items() if native]


def _doubts(heap: Heap, objects: CutObjects) -> Iterator[str]:
    if not objects.has_references:
        yield "no holder is known, because ZGC's references cannot be followed without the JVM's variables"
    else:
        yield (
            "what frames, JNI references and the JVM itself hold is not known, nor whether a collection was under way, "
            "so each holder is a guess, and other roots may hold the same objects"
        )
    if heap.broken_references:
        yield f"{heap.broken_references:,} references lead to what is cut off or is no object, and were not followed"
    texts = (
        *(row.name for row in (*heap.classes, *heap.unreached)),
        *(text for one in heap.holders for text in (one.root.name, *one.path)),
    )
    if any(mark in text for text in texts for mark in ("<class ", "<static ", "<field ")):
        yield "some names are cut off: such a class goes by its address, and a field by its offset"
