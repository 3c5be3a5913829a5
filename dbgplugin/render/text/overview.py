"""Writes the lines that `explain` always has for a process that did not crash: its threads' places and vital signs."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from dbgplugin.diagnose.outages.activity import blocked_on
from dbgplugin.diagnose.outages.blocking import is_in
from dbgplugin.diagnose.outages.exhaustion import bytes_of, collecting_share
from dbgplugin.diagnose.outages.places import sentence
from dbgplugin.diagnose.outages.wording import counted, in_readings
from dbgplugin.model.kinds import Source
from dbgplugin.model.owners import is_application, is_application_java, is_java_library
from dbgplugin.model.records import replace
from dbgplugin.model.report import Gauge, Report, Thread, Vitals
from dbgplugin.model.waits import ASLEEP, PlaceKind
from dbgplugin.render.escape import printable
from dbgplugin.render.text.groups import grouped

_PLACES_SHOWN, _STACKS_SHOWN = 4, 3
_WORTH_A_WORD = 0.1
_A_CROWD = 3


def at_work(report: Report) -> Iterator[tuple[str, str]]:
    """Gives a labelled line for each place at which threads are in the middle of work."""
    working = [place for place in report.places if place.kind.is_mid_work]
    told = {id for one in report.findings for id in one.tids or one.java_ids}  # what these wait for has been said
    for place in working[:_PLACES_SHOWN]:
        label = "Running" if place.kind is PlaceKind.RUNNING else "Waiting"
        is_told = bool(ids := place.tids or place.java_ids) and told.issuperset(ids)
        yield label, printable(sentence(replace(place, detail=None) if is_told else place, in_readings(report)))
    if rest := working[_PLACES_SHOWN:]:
        others = counted(sum(place.count for place in rest), "is", "are")
        way = "--json" if report.source is Source.THREAD_DUMP else "a walk with --group"
        yield "", f"and {others} at work elsewhere; {way} shows where"


def at_rest(report: Report) -> Iterator[tuple[str, str]]:
    """Folds idle threads and the JVM's own into one line."""
    idle = sum(place.count for place in report.places if place.kind is PlaceKind.IDLE)
    own = len(report.threads) + len(report.unlisted) - sum(place.count for place in report.places)
    knows_java = report.jvm is not None or report.source is not Source.CORE
    parts = [f"{counted(idle, 'waits', 'wait')} for work{_in_own_code(report)}"] if idle else []
    parts += [f"{counted(own, 'is', 'are')} the JVM's own"] if own > 0 and knows_java else []
    parts += _main_on_latch(report)
    if parts:
        yield "Idle", "; ".join(parts)


def _in_own_code(report: Report) -> str:
    """Names where a crowd waits in the program's own code. Workers do that, and so do requests at a home-made pool."""
    crowds = (place for place in report.places if place.kind is PlaceKind.IDLE and place.count >= _A_CROWD)
    for place in islice(crowds, _PLACES_SHOWN):
        thread = next(iter(report.threads_at(place)), None)
        caller = thread and next(filter(is_application_java, thread.frames), None)
        if thread and caller and thread.state in ASLEEP and not is_java_library(caller):
            return printable(f", {place.count:,} of them in {place.text}")
    return ""


def _main_on_latch(report: Report) -> Iterator[str]:
    """Says where main waits for a signal. A server's does so for good, and so does one whose signal was lost."""
    main = next((thread for thread in report.threads if thread.name == "main"), None)
    if main is None or not is_in(main, r"CountDownLatch\.|Semaphore\.|CyclicBarrier\.|Phaser\."):
        return
    for place in report.places:
        if place.kind is PlaceKind.IDLE and (main.tid in place.tids or main.java_id in place.java_ids):
            yield printable(
                f"main waits in {place.text}" + (f", for {blocked_on(main.blocker)}" if main.blocker else "")
            )


def vital_signs(vitals: Vitals, collector: str | None) -> str:
    """Gives those that are known, in one line. Direct memory is left out while it is far from its limit."""
    share, direct = collecting_share(vitals), vitals.direct_memory
    period = "its life" if vitals.gc_share is None else "the time"
    verb = "paused to collect" if collector == "ZGC" else "collecting"  # its counters leave out the concurrent work
    parts = (
        vitals.heap and f"heap {bytes_of(vitals.heap)}",
        direct and direct.share >= _WORTH_A_WORD and f"direct {bytes_of(direct)}",
        "time collecting unknown" if share is None else f"{verb} {share:.0%} of {period}",
        vitals.threads and f"{_count_of(vitals.threads)} threads",
        vitals.descriptors and f"{_count_of(vitals.descriptors)} descriptors",
    )
    return "; ".join(part for part in parts if isinstance(part, str))


def _count_of(gauge: Gauge) -> str:
    return f"{gauge.used:,}" + (f" of {gauge.limit:,}" if gauge.limit else "")


def telling_stacks(report: Report) -> Iterator[list[Thread]]:
    """Gives the threads with the commonest stack at each of the first places."""
    for place in report.places[:_STACKS_SHOWN]:
        if place.kind.is_mid_work and (threads := report.threads_at(place)):
            yield max(grouped(threads, platform_too=True), key=len)


def native_stacks(report: Report) -> list[list[Thread]]:
    """Groups threads that have no Java frames to go by: those in the application's libraries, then those in Java."""

    def telling_first(group: list[Thread]) -> tuple[bool, bool, int]:
        has_own = any(map(is_application, group[0].frames))
        return not has_own, group[0].complete, -len(group)

    return sorted(grouped(report.threads, platform_too=True), key=telling_first)[: 2 * _STACKS_SHOWN]
