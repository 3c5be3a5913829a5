"""What several readings of one JVM show together: who has not moved, who burns CPU and what grows."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from dbgplugin.diagnose.outages.busy import profile_of, suspects
from dbgplugin.diagnose.outages.findings import with_hangs
from dbgplugin.diagnose.outages.places import places
from dbgplugin.diagnose.outages.readings import compared
from dbgplugin.diagnose.outages.timeline import Moment
from dbgplugin.diagnose.outages.wait_graph import WaitGraph
from dbgplugin.diagnose.outages.wording import ids_of
from dbgplugin.model.names import family_of
from dbgplugin.model.records import replace
from dbgplugin.model.report import CpuUse, Growth, Place, Reading, Report, Series, Thread
from dbgplugin.model.waits import Examined, FindingKind, GrowthKind, NoOwner, PlaceKind, WaitKind

_MOST_CPU_WHILE_UNMOVED = 0.002  # a thread that wakes and comes back to the same line uses more
_NOTICEABLE_CPU = 0.05
_LEAST_GROWTH = 3
_LISTED = 10


def over_time(moments: Sequence[Moment]) -> Report:
    """Diagnoses the last of two or more readings, in the light of those before it."""
    alone = [_diagnosed(moment.report) for moment in moments]
    last = moments[-1]
    views = [_compared(moment, last) for moment in moments[:-1]]
    readings = tuple(
        Reading(moment.name, len(one.threads), one.time, moment.seconds, tuple(dict.fromkeys(_kinds(one))))
        for moment, one in zip(moments, alone)
    )
    throughout = report = _diagnosed(
        replace(_sampled(_lasting(views), moments), series=Series(readings, len(readings)))
    )
    count = len(readings)
    if count > 2:  # what began after the first reading shows only in the last two
        lately = _diagnosed(replace(_sampled(_lasting(views[-1:]), moments[-2:]), series=Series(readings, 2)))
        if Counter(_kinds(lately)) - Counter(_kinds(throughout)):
            report, count = lately, 2
    series = Series(readings, count, tuple(_unmoved(throughout)), _cpu(throughout), _growing(alone))
    return replace(report, series=series)


def _compared(earlier: Moment, later: Moment) -> Report:
    seconds = (later.seconds or 0) - (earlier.seconds or 0)
    report, old, new = compared(earlier.report, later.report, seconds), earlier.report.vitals, later.report.vitals
    if not (seconds and old and new) or old.gc_seconds is None or new.gc_seconds is None:
        return report
    share = min(max((new.gc_seconds - old.gc_seconds) / seconds, 0), 1)
    count = (new.gc_count or 0) - (old.gc_count or 0)
    return replace(report, vitals=replace(new, gc_share=round(share, 3), gc_window=seconds, gc_count_in_window=count))


def _kinds(report: Report) -> Iterator[FindingKind]:
    return (finding.kind for finding in report.findings)


def _diagnosed(report: Report) -> Report:
    report = with_hangs(replace(report, findings=()))
    return replace(report, places=places(report))


def _lasting(views: Sequence[Report]) -> Report:
    """Keeps what the last reading has in common with every earlier one. Each view compares it with one of those."""
    first = views[0]
    lists_every_owner = Examined.VIRTUAL_THREADS in first.examined and Examined.ALL_THREADS in first.examined

    def through_all(*seen: Thread) -> Thread:
        thread = seen[0]
        stayed, wait, blocker, holdup = all(one.stayed for one in seen), thread.wait, thread.blocker, thread.holdup
        if wait and seen[1:]:
            waits = [one.wait for one in seen if one.wait]
            wait = replace(wait, lasted=all(one.lasted for one in waits), again=all(one.again for one in waits))
        if blocker and blocker.lasted:
            blocker = replace(blocker, lasted=all(one.blocker and one.blocker.lasted for one in seen))
        if holdup and holdup.lasted:
            holdup = replace(holdup, lasted=all(one.holdup and one.holdup.lasted for one in seen))
        # A lock that is only changing hands would have woken the first in its queue.
        is_unheld = wait and wait.kind is WaitKind.LOCK and wait.no_owner is NoOwner.UNLISTED and wait.lasted
        if wait and is_unheld and lists_every_owner and wait.address not in woken:
            wait = replace(wait, no_owner=NoOwner.EXITED, guess=True)
        if (stayed, wait, blocker, holdup) == (thread.stayed, thread.wait, thread.blocker, thread.holdup):
            return thread
        return replace(thread, stayed=stayed, wait=wait, blocker=blocker, holdup=holdup)

    woken = {one.wait.address for one in first.threads if one.wait and (one.cpu_share != 0 or not one.wait.lasted)}
    threads = tuple(map(through_all, *(view.threads for view in views)))
    return replace(first, threads=threads, unlisted=tuple(map(through_all, *(view.unlisted for view in views))))


def _sampled(report: Report, moments: Sequence[Moment]) -> Report:
    """Takes each reading as a sample of the threads that may be busy. One that serves requests rests in some."""
    tids = {report.threads[at].tid for at in suspects(report.threads)} - {None}
    if not tids:
        return report
    samples: dict[int | None, list[Thread]] = defaultdict(list)
    for thread in (thread for moment in moments for thread in moment.report.threads if thread.tid in tids):
        samples[thread.tid].append(thread)
    threads = (replace(one, profile=profile_of(samples[one.tid])) if one.tid in tids else one for one in report.threads)
    return replace(report, threads=tuple(threads))


def _unmoved(report: Report) -> Iterator[Place]:
    """Narrows each place of work to the threads that were there in every reading, and have not run meanwhile."""
    graph = WaitGraph(report)
    for place in report.places:
        threads = [graph.threads[at] for at in graph.named_by(place)] if place.kind.is_mid_work else []
        if still := [one for one in threads if one.stayed and (one.cpu_share or 0) <= _MOST_CPU_WHILE_UNMOVED]:
            tids, virtual_ids, java_ids = ids_of(still)
            yield replace(place, count=len(still), tids=tids, virtual_ids=virtual_ids, java_ids=java_ids, lasted=True)


def _cpu(report: Report) -> tuple[CpuUse, ...]:
    """Adds up each family of threads, the JVM's own too: a collector's are busy only together."""
    families: dict[str, list[Thread]] = defaultdict(list)
    for thread in report.threads:
        if thread.cpu_share:
            families[family_of(thread.name)].append(thread)
    uses = (
        CpuUse(
            name if threads[1:] else threads[0].name, len(threads), round(sum(one.cpu_share or 0 for one in threads), 3)
        )
        for name, threads in families.items()
    )
    noticeable = (use for use in uses if use.share >= _NOTICEABLE_CPU)
    return tuple(sorted(noticeable, key=lambda use: -use.share)[:_LISTED])


def _growing(reports: Sequence[Report]) -> tuple[Growth, ...]:
    """Finds what never fell and has risen. A reading that lacks threads says nothing of their number."""
    if not all(Examined.ALL_THREADS in report.examined for report in reports):
        return ()
    tallies, found = [_tally(report) for report in reports], []
    # What one kind of input cannot show did not start from nothing.
    are_alike = len({(report.source, Examined.VIRTUAL_THREADS in report.examined) for report in reports}) == 1
    for kind, name in tallies[-1]:
        counts = [tally[kind, name] for tally in tallies]
        if not counts[0] and not are_alike:
            continue
        if counts[-1] - counts[0] >= _LEAST_GROWTH and counts == sorted(counts):
            found.append(Growth(kind, name, tuple(counts)))
    return tuple(sorted(found, key=lambda growth: growth.counts[0] - growth.counts[-1])[:_LISTED])


def _tally(report: Report) -> Counter[tuple[GrowthKind, str]]:
    tally = Counter((GrowthKind.THREADS, family_of(thread.name)) for thread in report.threads)
    for place in report.places:
        if place.kind.is_mid_work and place.kind is not PlaceKind.RUNNING:
            tally[GrowthKind.WAITERS, place.text] += place.count
    if report.vitals and report.vitals.descriptors:
        tally[GrowthKind.DESCRIPTORS, "descriptors"] = report.vitals.descriptors.used
    for pool in report.pools:
        tally[GrowthKind.QUEUE, pool.name] += pool.queued or 0
    return tally
