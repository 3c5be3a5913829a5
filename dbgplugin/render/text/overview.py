"""Writes the lines that `explain` always has for a process that did not crash: its threads' places and vital signs."""

from __future__ import annotations

from collections.abc import Iterator

from dbgplugin.diagnose.outages.activity import blocked_on
from dbgplugin.diagnose.outages.exhaustion import bytes_of, collecting_share
from dbgplugin.diagnose.outages.places import idle_crowd, main_awaiting_signal, sentence
from dbgplugin.diagnose.outages.wording import counted, in_readings
from dbgplugin.model.kinds import Source
from dbgplugin.model.owners import is_application
from dbgplugin.model.records import replace
from dbgplugin.model.report import Gauge, Report, Thread, Vitals
from dbgplugin.model.waits import PlaceKind
from dbgplugin.render.escape import printable
from dbgplugin.render.text.groups import grouped

_PLACES_SHOWN, _STACKS_SHOWN = 4, 3
_WORTH_A_WORD = 0.1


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
    crowd = f", {place.count:,} of them in {place.text}" if (place := idle_crowd(report)) else ""
    parts = [f"{counted(idle, 'waits', 'wait')} for work{crowd}"] if idle else []
    parts += [f"{counted(own, 'is', 'are')} the JVM's own"] if own > 0 and knows_java else []
    for main, place in main_awaiting_signal(report):
        parts.append(f"main waits in {place.text}" + (f", for {blocked_on(main.blocker)}" if main.blocker else ""))
    if parts:
        yield "Idle", printable("; ".join(parts))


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
