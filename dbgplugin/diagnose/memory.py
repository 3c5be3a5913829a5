"""Picks out what is notable in a report of memory, and words it."""

from __future__ import annotations

import re
from collections.abc import Iterator

from dbgplugin.model.footprint import DeadObjects, Holder, MemoryReport, PartKind, Root, RootKind
from dbgplugin.model.names import PRIMITIVES, amount, family_of
from dbgplugin.model.owners import is_jdk_class
from dbgplugin.model.records import NamedTuple, replace

_NOTABLE_BYTES = 1 << 20
_ARENA_CHUNKS, _USUAL_IN_ARENAS = range(32_704, 32_832), 64 << 20  # the blocks that the JIT works in
_NOTABLE_SHARE = 0.1
_MANY_THREADS, _MANY_LOADERS, _MANY_BLOCKS, _MANY_DEAD = 20, 10, 16, 100
_HOLDERS_ON_TOP, _FIELDS_SHOWN = 3, 3


class Remark(NamedTuple):
    label: str
    text: str
    bytes: int  # that it accounts for


def remarks(report: MemoryReport) -> list[Remark]:
    """Gives what holds memory, the largest first. A cause goes before the malloc blocks that it explains."""
    owners_of_blocks = [*_buffers(report), *_dead(report)]
    found = [*_heap(report), *owners_of_blocks, *_threads(report), *_loaders(report)]
    off_heap = max((one.bytes for one in owners_of_blocks), default=0)
    found += (one._replace(bytes=off_heap) if one.bytes < 2 * off_heap else one for one in _malloc(report))
    return sorted(found, key=lambda remark: -remark.bytes)


def type_name(name: str) -> str:
    """Spells an array's class as Java source does."""
    element = name.lstrip("[")
    return name if element == name else PRIMITIVES.get(element, element[1:-1]) + "[]" * (len(name) - len(element))


def root_words(root: Root) -> str:
    if root.kind is RootKind.STATIC:
        return f"the static field {root.name}"
    if root.kind is RootKind.THREAD:
        return f'thread "{root.name}"'
    if root.kind in (RootKind.LOCAL, RootKind.THREAD_LOCAL) and root.variable:
        return f"the {root.kind} {root.name}"
    return root.name


def holder_words(holder: Holder, whole: int, of: str = "") -> str:
    """Says in one sentence what a holder keeps, as a share of so many bytes."""
    if holder.guess:
        return "probably " + holder_words(replace(holder, guess=False), whole, of and " of what was reached")
    root, share = holder.root, f"{_percent(holder.bytes, whole)}{of} ({amount(holder.bytes)})"
    contents = f"{holder.count:,} {type_name(holder.mostly)}"
    if root.kind is RootKind.FINALIZER:
        return f"dead objects that wait for the Finalizer thread to finalize them keep {share}: {contents}"
    fields = [re.sub(r".*\.(?=[^.]+\.[^.]+$)", "", field) for field in holder.path]
    if fields[_FIELDS_SHOWN + 1 :]:
        fields[1 : -_FIELDS_SHOWN + 1] = ["..."]
    through = f", through {' > '.join(fields)}" if fields else ""
    if root.kind is RootKind.SHARED:
        who = _listed(holder.also) or root.name
        return f"{who} share {share}, which no one of them alone keeps{through}: {contents}"
    who, verb = root_words(root), "keep" if root.kind is RootKind.JNI_GLOBAL else "keeps"
    if holder.alike > 1 and root.thread:
        threads = f'{holder.alike:,} threads "{family_of(root.thread)}"'
        who, verb = (
            (threads, "keep")
            if root.kind is RootKind.THREAD
            else (who.replace(f'thread "{root.thread}"', threads), verb)
        )
    lasting = [other for other in holder.also if other.kind is not RootKind.LOCAL]
    also = f"; {_listed(lasting[:1])} holds it too" if lasting else ""
    return f"{who} {verb} {share}{through}: {contents}{also}"


def _listed(roots: tuple[Root, ...] | list[Root]) -> str:
    return " and ".join(map(root_words, roots[:2])) + (" and others" if roots[2:] else "")


def _percent(part: int, whole: int) -> str:
    return f"{100 * part // max(whole, part, 1)}%"


def _heap(report: MemoryReport) -> Iterator[Remark]:
    heap = report.heap
    if heap is None:
        return
    unreached = sum(row.bytes for row in heap.unreached)
    for index, holder in enumerate(heap.holders[:_HOLDERS_ON_TOP]):
        if not (index or heap.partial) or holder.bytes >= (heap.bytes + unreached) * _NOTABLE_SHARE:
            yield Remark("Holder", holder_words(holder, heap.bytes, " of the heap"), holder.bytes)
    if unreached > heap.bytes * _NOTABLE_SHARE:
        most = [row for row in heap.unreached if row.bytes >= unreached * _NOTABLE_SHARE / 5]
        own = [row for row in most if row.name[0] != "[" and not is_jdk_class(row.name)]
        rows = ", ".join(f"{row.count:,} {type_name(row.name)}" for row in dict.fromkeys((*own[:2], *most[:2])))
        text = f"about {amount(unreached)} was not reached, and is garbage or is held by what is cut off"
        yield Remark("Rest", f"{text}: {rows}" if rows else text, unreached)
    if heap.soft_bytes >= heap.bytes * _NOTABLE_SHARE and not heap.partial:
        text = f"only soft references reach {amount(heap.soft_bytes)}, which the collector frees when it must"
        yield Remark("Soft", text, 0)


def _buffers(report: MemoryReport) -> Iterator[Remark]:
    for kind, holders, of in (
        (PartKind.DIRECT_BUFFERS, report.buffer_holders, " of the direct buffers"),
        (PartKind.MAPPED_BUFFERS, report.mapping_holders, " of the mapped buffers"),
    ):
        if holders and (part := report.part(kind)):
            yield Remark("Buffers", holder_words(holders[0], part.bytes, of), holders[0].bytes)


def _dead(report: MemoryReport) -> Iterator[Remark]:
    holders = report.heap.holders[:_HOLDERS_ON_TOP] if report.heap else ()
    named = [holder.mostly for holder in holders if holder.root.kind is RootKind.FINALIZER]
    for dead in report.dead[:2]:
        if (dead.native_bytes or 0) >= _NOTABLE_BYTES or (dead.count >= _MANY_DEAD and dead.name not in named):
            yield Remark("Dead", dead_words(dead), dead.native_bytes or 0)


def dead_words(dead: DeadObjects) -> str:
    until = f"a collection has their {'finalizer' if dead.has_finalizer else 'cleaner'} run"
    if dead.native_bytes:
        return f"{dead.count:,} dead {dead.name} own about {amount(dead.native_bytes)} of native memory until {until}"
    return f"{dead.count:,} dead {dead.name} wait until {until}"


def _threads(report: MemoryReport) -> Iterator[Remark]:
    for family in report.thread_families[:1]:
        if family.count >= _MANY_THREADS and (part := report.part(PartKind.THREAD_STACKS)):
            total, stacks = part.count or family.count, amount(family.stack_bytes)
            text = f'{family.count:,} of {total:,} threads are "{family.name}", and reserve {stacks} of stacks'
            yield Remark("Threads", text, part.bytes * family.count // total)


def _loaders(report: MemoryReport) -> Iterator[Remark]:
    part = report.part(PartKind.METASPACE)
    is_full = bool(part and part.limit and (part.committed or part.bytes) >= 0.8 * part.limit)
    if text := loader_words(report, is_full):
        yield Remark("Loaders", text, part.bytes if part else 0)


def loader_words(report: MemoryReport, is_full: bool) -> str | None:
    """Says which loaders fill metaspace and what keeps them, where it is full or they are many."""
    family = next((one for one in report.loaders if one.count >= _MANY_LOADERS and one.bytes >= _NOTABLE_BYTES), None)
    family = family or (report.loaders[0] if is_full and report.loaders else None)
    if family is None:
        return None
    who = f"{family.count:,} {family.name} have" if family.count > 1 else f"{family.name} has"
    holder = next((one for one in report.loader_holders if one.mostly == family.name), None)
    kept = ""
    if holder and holder.count >= family.count * _NOTABLE_SHARE:
        verb = "share" if holder.root.kind is RootKind.SHARED else "keeps"
        kept = f"; {root_words(holder.root)} {verb} {holder.count:,} of those loaders"
    return f"{who} {family.classes:,} classes, about {amount(family.bytes)} of metaspace{kept}"


def _malloc(report: MemoryReport) -> Iterator[Remark]:
    part = report.part(PartKind.MALLOC)
    unusual = (one for one in report.malloc_sizes if one.size not in _ARENA_CHUNKS or one.bytes > _USUAL_IN_ARENAS)
    size = next((one for one in unusual if one.count >= _MANY_BLOCKS), None)
    if part and size and size.bytes >= max(_NOTABLE_BYTES, part.bytes * _NOTABLE_SHARE):
        share = f"{_percent(size.bytes, part.bytes)} of malloc's {amount(part.bytes)}"
        exactly = f" ({size.size:,} bytes)" if size.size >= 1 << 10 else ""
        yield Remark("Malloc", f"{size.count:,} blocks of {amount(size.size)}{exactly} take {share}", size.bytes)
