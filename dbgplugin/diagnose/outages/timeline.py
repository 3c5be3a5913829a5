"""Tells whether readings are of one JVM, and puts them in the order in which they were taken."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timezone

from dbgplugin.model.kinds import Source
from dbgplugin.model.names import release_of
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.report import Report

# These start with the JVM, and end with it.
_PERMANENT = ("Reference Handler", "Finalizer", "Signal Dispatcher", "VM Thread")
_LAST_WITH_CLOCK = 24  # among the counters that a core holds
_Measure = Callable[[Report], "float | None"]


class Moment(NamedTuple):
    name: str
    report: Report
    seconds: float | None = None  # since the first reading


class Identity(NamedTuple):
    """What sets a JVM apart. In containers, every one may have the same pid and thread ids, but addresses differ."""

    addresses: Mapping[str, int]
    tids: Mapping[str, int]
    pid: Mapping[str, int]
    version: Mapping[str, str]
    names: Mapping[int, str]  # by java_id

    @classmethod
    def of(cls, report: Report) -> Identity:
        permanent = [thread for thread in report.threads if thread.name in _PERMANENT]
        return cls(
            {thread.name: thread.address for thread in permanent if thread.address},
            {thread.name: thread.tid for thread in permanent if thread.tid},
            {"pid": report.pid} if report.pid else {},
            {"version": report.jvm.version} if report.jvm else {},
            {thread.java_id: thread.name for thread in report.threads if thread.java_id},
        )

    def is_same(self, other: Identity) -> bool | None:
        """Whether two readings are of one JVM; None where nothing shows either."""
        # A process has other ids outside its container, so the addresses go first.
        for mine, theirs in ((self.addresses, other.addresses), (self.pid, other.pid), (self.tids, other.tids)):
            if (agrees := _agree(mine, theirs)) is not None:
                return agrees and (mine is self.addresses or _agree(self.version, other.version) is not False)
        shared = self.names.keys() & other.names.keys()
        is_renamed = 2 * sum(self.names[id] != other.names[id] for id in shared) > len(shared)
        return False if is_renamed or _agree(self.version, other.version) is False else None


def _agree(one: Mapping[str, Hashable], other: Mapping[str, Hashable]) -> bool | None:
    shared = one.keys() & other.keys()
    return all(one[key] == other[key] for key in shared) if shared else None


def in_order(moments: Sequence[Moment]) -> list[Moment]:
    """Sorts by the best clock that all have, or else by what only rises. Ties stay as they were given."""
    for clock in (lambda report: report.clock, _uptime, _utc_time, _local_time):
        if times := _measured(moments, clock):
            ordered = sorted(zip(times, moments), key=lambda pair: pair[0])
            return [moment._replace(seconds=round(time - ordered[0][0], 3)) for time, moment in ordered]
    cpu = [{one.tid: one.cpu_seconds for one in moment.report.threads if one.cpu_seconds} for moment in moments]
    lifelong = set(cpu[0]).intersection(*cpu)
    used = [sum(seconds[tid] for tid in lifelong) for seconds in cpu]
    collections = _measured(moments, lambda report: report.jvm.collections if report.jvm else None)
    least_ages = _measured(moments, lambda report: report.vitals.uptime if report.vitals else None)
    counts = zip(used, *filter(None, (collections, least_ages)))
    return [moment for _, moment in sorted(zip(counts, moments), key=lambda pair: pair[0])]


def _measured(moments: Sequence[Moment], measure: _Measure) -> list[float] | None:
    values = [value for moment in moments if (value := measure(moment.report)) is not None]
    return values if len(values) == len(moments) else None


def _uptime(report: Report) -> float | None:
    """Gives the JVM's age, unless only its least is known. Just a slim core of a live JVM has its descriptors."""
    vitals = report.vitals
    if vitals is None or (report.source is Source.CORE and vitals.descriptors is None):
        return vitals.uptime if vitals and 0 < release_of(report.jvm) <= _LAST_WITH_CLOCK else None
    return vitals.uptime


def _utc_time(report: Report) -> float | None:
    return _seconds(report.time[:-1]) if report.time and report.time.endswith("Z") else None


def _local_time(report: Report) -> float | None:
    return _seconds(report.time) if report.time and not report.time.endswith("Z") else None


def _seconds(time: str) -> float | None:
    whole, _, fraction = time.partition(".")
    with suppress(ValueError):
        return datetime.fromisoformat(whole).replace(tzinfo=timezone.utc).timestamp() + float(f"0.{fraction}")
    return None
