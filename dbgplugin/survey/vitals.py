"""Reads a JVM's vital signs from its own records: its heap, its direct buffers and its collections."""

from __future__ import annotations

import re
from collections.abc import Mapping

from dbgplugin.hotspot.counters import read_counters
from dbgplugin.hotspot.heap.usage import direct_memory, heap_used
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.model.errors import attempt
from dbgplugin.model.records import NamedTuple, replace
from dbgplugin.model.report import Gauge, Vitals

_SPACE_USED = re.compile(r"sun\.gc\.generation\.[01]\.space\.\d\.used")
_WITH_FULL_COLLECTIONS = ("Serial", "Parallel", "G1", "CMS")  # these count them as their second kind
_ENOUGH_FOR_A_MEAN = 3


class _Collections(NamedTuple):
    """The collections of one kind. Times are seconds since the JVM's start."""

    number: int
    seconds: float
    last_began: float
    last_ended: float

    @property
    def is_under_way(self) -> bool:
        return self.last_began > self.last_ended


def read_vitals(jvm: Jvm, collector: str | None, now: float | None = None) -> Vitals:
    """Reads as much as can be read. `now` is the time of day, where the JVM is running."""
    counters = attempt(lambda: read_counters(jvm.structs)) or {}
    used = attempt(lambda: heap_used(jvm.objects, collector or ""))
    if used is None:
        used = sum(value for name, value in counters.items() if _SPACE_USED.fullmatch(name)) or None
    return replace(
        collections_in(counters, collector, now),
        heap=None if used is None else Gauge(used, attempt(lambda: jvm.objects.flags.number("MaxHeapSize"))),
        direct_memory=attempt(lambda: direct_memory(jvm.objects)),
    )


def collections_in(counters: Mapping[str, int], collector: str | None, now: float | None) -> Vitals:
    """Gives those of the vital signs that the counters have."""
    frequency = counters.get("sun.os.hrt.frequency")
    if not frequency:
        return Vitals()

    def of_kind(prefix: str) -> _Collections:
        times = (counters.get(f"{prefix}.{name}", 0) / frequency for name in ("time", "lastEntryTime", "lastExitTime"))
        return _Collections(counters.get(f"{prefix}.invocations", 0), *times)

    young, full, other = kinds = [of_kind(f"sun.gc.collector.{number}") for number in range(3)]
    # Up to JDK 24 a counter has the clock. Otherwise a core shows only when it last collected.
    uptime = max(counters.get("sun.os.hrt.ticks", 0) / frequency, *(max(kind[2:]) for kind in kinds))
    if now and (began := counters.get("sun.rt.createVmBeginTime")):
        uptime = max(uptime, now - began / 1000)
    seconds = sum(kind.seconds + (uptime - kind.last_began if kind.is_under_way else 0) for kind in kinds)
    vitals = Vitals(uptime=round(uptime, 3), gc_seconds=round(seconds, 3), gc_count=sum(kind.number for kind in kinds))
    if collector not in _WITH_FULL_COLLECTIONS:
        return vitals
    used, limit = (counters.get(f"sun.gc.generation.1.{name}") for name in ("space.0.used", "maxCapacity"))
    return replace(
        vitals,
        old_generation=None if used is None else Gauge(used, limit),
        last_was_full=bool(full.number) and max(full[2:]) >= max(young.last_ended, other.last_ended),
        gc_share=_share_of_late(full),
    )


def _share_of_late(full: _Collections) -> float | None:
    """Sets a full collection's mean length against the time for which the one under way was put off."""
    if not full.is_under_way or full.number <= _ENOUGH_FOR_A_MEAN:
        return None
    mean = full.seconds / (full.number - 1)
    return round(mean / (mean + full.last_began - full.last_ended), 3)
