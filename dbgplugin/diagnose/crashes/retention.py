"""Gives a JVM that ran out of heap or metaspace the holder of that memory, in place of the last to ask for some."""

from __future__ import annotations

from dbgplugin.diagnose import memory as memory_wording
from dbgplugin.diagnose.crashes.case import Case
from dbgplugin.diagnose.crashes.jvm_deaths import Shortage, exhausted_memory
from dbgplugin.model.footprint import Holder, MemoryReport, PartKind
from dbgplugin.model.kinds import CauseKind, ReasonKind
from dbgplugin.model.names import amount
from dbgplugin.model.records import replace
from dbgplugin.model.report import Reason, Report

_FULL = 0.5  # of its limit: a collector needs room to work, and a growing array needs its double
_MOST = 0.5  # of the live heap
_SEE_MORE = "'jstack-walk memory CORE' shows more"


def lacks_holder(report: Report) -> bool:
    """Whether reading the heap would say why the JVM died."""
    return _shortage(report) in (Shortage.HEAP, Shortage.METASPACE)


def without_blame(report: Report) -> Report:
    assert report.crash
    return replace(report, crash=replace(report.crash, blame=None, caller=None, component=None))


def with_holder(report: Report, memory: MemoryReport) -> Report:
    crash, heap, thread = report.crash, memory.heap, report.crashed_thread
    assert crash
    report = replace(report, warnings=tuple(dict.fromkeys((*report.warnings, *memory.warnings))))
    if heap is None:
        return report
    is_heap = _shortage(report) is Shortage.HEAP
    holder = next(iter(heap.holders if is_heap else memory.loader_holders), None)
    reason = _of_heap(memory, holder) if is_heap else _of_metaspace(memory)
    if reason is None:
        note = f"Live objects take only {amount(heap.bytes)} of the heap, so this request may itself be too large"
        is_whole = not (heap.broken_references or heap.partial)
        return replace(report, notes=(*report.notes, note)) if is_heap and is_whole else report
    report = replace(report, crash=replace(crash, reasons=(reason, *crash.reasons), holder=holder))
    users = [root.thread for root in (holder.root, *holder.also)] if holder else []
    return report if thread and thread.acting_name in users else without_blame(report)


def _shortage(report: Report) -> Shortage | None:
    crash = report.crash
    is_short = crash and crash.cause and crash.cause.kind is CauseKind.OUT_OF_MEMORY
    return exhausted_memory(Case(report, crash)) if crash and is_short else None


def _of_heap(memory: MemoryReport, holder: Holder | None) -> Reason | None:
    heap, part = memory.heap, memory.part(PartKind.JAVA_HEAP)
    assert heap
    # What one collector's generations or one doubling leaves unused can be most of the limit.
    if holder is None or (part and part.limit and heap.bytes < part.limit * _FULL / 2):
        return None
    if heap.partial and not (part and holder.bytes >= (part.committed or 0) * _FULL / 2):
        return None  # what filled the heap may hang from a root that is cut off
    is_full = bool(part and part.limit and heap.bytes >= part.limit * _FULL)
    is_certain = is_full and holder.bytes >= heap.bytes * _MOST and not heap.broken_references
    text = memory_wording.holder_words(holder, heap.bytes, " of the heap").removeprefix(
        "probably "
    )  # the reason says how sure
    step = f"Make that let go, or raise -Xmx if it is all needed; {_SEE_MORE}"
    return Reason(ReasonKind.RETAINED, text[0].upper() + text[1:], is_certain, step, holder.root.kind)


def _of_metaspace(memory: MemoryReport) -> Reason | None:
    text = memory_wording.loader_words(memory, is_full=True)
    step = f"Let class loaders go once they are done with, or raise the limit; {_SEE_MORE}"
    return Reason(ReasonKind.RETAINED, text, bool(memory.loader_holders), step, "class loaders") if text else None
