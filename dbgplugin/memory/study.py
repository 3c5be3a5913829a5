"""Studies one process's memory: its totals, and then its heap."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.values.frame_roots import FrameRoots
from dbgplugin.memory import off_heap, presence
from dbgplugin.memory.claims import Present
from dbgplugin.memory.classes import MIRROR, Classes
from dbgplugin.memory.cut import study as cut_study
from dbgplugin.memory.discovery import Progress
from dbgplugin.memory.graph import Graph
from dbgplugin.memory.heap import heap_of
from dbgplugin.memory.image import HeapImage
from dbgplugin.memory.parts import totals_of
from dbgplugin.memory.pointers import Pointers
from dbgplugin.memory.roots import Roots
from dbgplugin.model.errors import InputError, attempt
from dbgplugin.model.footprint import MemoryPart, MemoryReport, PartKind
from dbgplugin.model.kinds import Source
from dbgplugin.model.names import amount
from dbgplugin.model.options import WalkOptions
from dbgplugin.model.owners import Owner, owner_of
from dbgplugin.model.ranges import within
from dbgplugin.model.records import replace
from dbgplugin.model.target import MemoryRange
from dbgplugin.process.elf_module import ElfModule
from dbgplugin.survey.session import Session
from dbgplugin.targets.core.core_file import Core


def live_totals(session: Session) -> MemoryReport:
    """Gives the totals of a JVM that runs on meanwhile."""
    report = totals_of(session.process, _jvm_of(session), _presence(session), stands_still=False)
    return replace(report, source=Source.LIVE, warnings=tuple(session.process.warnings))


def study(session: Session, shows_progress: bool = False) -> tuple[MemoryReport, Graph | None]:
    """Gives all that `memory` reports of a process that stands still, and the graph of its heap if that is left."""
    process, target = session.process, session.target
    if target.kept_facts and not target.kept_facts.needs_files:
        raise InputError("a slim core has no heap", "give the whole core, or take one with 'gcore PID'")
    if isinstance(target, Core) and target.is_cut and (library := _cut_off_jvm(session, target)):
        with _progress(shows_progress, None) as progress:
            return cut_study.study(process, target, library, progress)
    jvm = _jvm_of(session)
    report = totals_of(process, jvm, _presence(session), stands_still=True)
    used = report.part(PartKind.JAVA_HEAP)
    with _progress(shows_progress, used.bytes if used else None) as progress:
        graph = _graph(session, jvm, progress)
        report = _with_heap(report, graph, target.mappings())
    warnings = (*_doubts(graph, used.bytes if used else None), *process.warnings)
    return replace(report, source=Source.CORE if isinstance(target, Core) else Source.LIVE, warnings=warnings), graph


def _cut_off_jvm(session: Session, core: Core) -> ElfModule | None:
    """Gives libjvm, if some of its variables are lost, or they no longer lead to the heap and the classes."""
    modules = (one for one in session.process.modules if isinstance(one, ElfModule))
    library, jvm = next((one for one in modules if owner_of(one.name) is Owner.JVM), None), session.jvm
    if library is None or jvm is None or within(core.cut_off(), library.start, library.end):
        return library
    return None if attempt(lambda: jvm.objects.layout and jvm.objects.find_class(MIRROR)) else library


def _jvm_of(session: Session) -> Jvm:
    if session.jvm is None:
        error = session.no_jvm
        assert error
        causes = [f"the JVM cannot be read: {error.cause}", *session.process.warnings[:1]]
        raise InputError("; ".join(causes), error.next_step)
    return session.jvm


def _presence(session: Session) -> Present | None:
    target = session.target
    if isinstance(target, Core):
        return partial(presence.in_core, target)
    # Only for a process on this machine are the permissions of mappings known.
    with suppress(OSError):
        if target.pid and any(mapping.permissions for mapping in target.mappings()):
            return presence.Resident(target.pid)
    return None


@contextmanager
def _progress(is_wanted: bool, size: int | None) -> Iterator[Progress]:
    if not (is_wanted and sys.stderr.isatty()):
        yield lambda _: None
        return
    from tqdm import tqdm

    with tqdm(total=size, desc="reading the heap", unit="B", unit_scale=True, leave=False, delay=0.5) as bar:
        yield bar.update


def _graph(session: Session, jvm: Jvm, progress: Progress) -> Graph:
    layout = jvm.objects.layout
    heap, target = layout.zgc.view if layout.zgc else layout.heap, session.target
    image = HeapImage(session.process, heap)
    omission = target.omission_in(heap) if isinstance(target, Core) else None
    if not image.size:
        step = str(omission or "check /proc/PID/coredump_filter, and take another")
        raise InputError("the core leaves the Java heap out", step)
    if omission:
        session.process.warn(f"a part of the heap is missing: {omission}")
    pointers = Pointers(jvm.objects, image)
    classes = Classes(jvm.objects, pointers.key_of)
    roots, frame_roots = Roots(jvm.objects, classes), FrameRoots(jvm)
    roots.add_globals(jvm, pointers)
    for stack, java in session.java_stacks(WalkOptions(own_registers=True)):
        jvm.memory.or_lose("what some threads hold", partial(roots.add_thread, jvm, frame_roots, java, stack.frames))
        if not stack.complete and any(frame.is_java for frame in stack.frames):
            session.process.warn("some stacks are incomplete, so what their missing frames hold is not counted")
    return Graph(jvm.objects, image, pointers, classes, roots, progress)


def _with_heap(report: MemoryReport, graph: Graph, mappings: Sequence[MemoryRange]) -> MemoryReport:
    direct, mapped = off_heap.buffers(graph, mappings)
    loaders, loader_holders = off_heap.loaders(graph, mappings)
    in_classes = sum(family.bytes for family in loaders)

    def corrected(part: MemoryPart) -> MemoryPart:
        if part.kind is PartKind.DIRECT_BUFFERS:  # the JDK does not count those that wrap a library's own memory
            return replace(part, bytes=max(part.bytes, direct.bytes), count=direct.number)
        if part.kind is PartKind.METASPACE and in_classes > 2 * part.bytes:  # the JVM's counters are missing or old
            return replace(part, bytes=in_classes, committed=None, estimate=True)
        return part

    return replace(
        report,
        parts=tuple(map(corrected, report.parts)),
        heap=heap_of(graph),
        buffer_holders=direct.holders,
        mapping_holders=mapped.holders,
        loader_holders=loader_holders,
        dead=tuple(sorted(off_heap.dead_objects(graph), key=lambda dead: (-(dead.native_bytes or 0), -dead.count))),
        loaders=loaders,
    )


def _doubts(graph: Graph, used: int | None) -> Iterator[str]:
    size = int(graph.sizes.sum())
    read = amount(size) + (f" of the {amount(used)} in use" if used else "") + " could be read"
    if used and size > used and graph.broken_references:
        read = f"some sizes are damaged too, as they add up to more than the {amount(used)} in use"
    if graph.objects.in_stopping_gc:
        yield f"the heap was caught in a collection, so objects may be missing or misplaced; {read}"
    if graph.broken_references:
        count = f"{graph.broken_references:,} references lead outside the core or to no object"
        yield f"{count}, and what they held is not counted; {read}"
    present = graph.classes.where(lambda one: any(field.is_flat for _, field in one.fields()) or one.is_flat_array)
    if len(graph.of_classes(present)):
        yield "references inside flattened values are not followed, so what only they hold is not counted"
