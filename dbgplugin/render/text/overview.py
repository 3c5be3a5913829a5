"""Writes the lines that `explain` always has for a process that did not crash: its threads' places and vital signs."""

from __future__ import annotations

from collections.abc import Iterator

from dbgplugin.diagnose.outages.wording import counted
from dbgplugin.model.report import Place, Report, Thread
from dbgplugin.model.waits import PlaceKind
from dbgplugin.render.escape import printable
from dbgplugin.render.text.groups import grouped

_PLACES_SHOWN, _STACKS_SHOWN = 4, 3
_VERBS = {
    PlaceKind.BLOCKED: ("Waiting", "is blocked in", "are blocked in"),
    PlaceKind.WAITING: ("Waiting", "waits in", "wait in"),
    PlaceKind.RUNNING: ("Running", "runs in", "run in"),
}


def at_work(report: Report) -> Iterator[tuple[str, str]]:
    """Gives a labelled line for each place at which threads are in the middle of work."""
    working = [place for place in report.places if place.kind.is_mid_work]
    for place in working[:_PLACES_SHOWN]:
        yield _VERBS[place.kind][0], printable(sentence(place))
    if rest := working[_PLACES_SHOWN:]:
        others = counted(sum(place.count for place in rest), "is", "are")
        yield "", f"and {others} at work elsewhere; a walk with --group shows where"


def sentence(place: Place) -> str:
    text = f"{counted(place.count, *_VERBS[place.kind][1:])} {place.text}"
    return text + (", in both readings" if place.lasted else "") + (f": {place.detail}" if place.detail else "")


def at_rest(report: Report) -> Iterator[tuple[str, str]]:
    """Folds idle threads and the JVM's own into one line."""
    idle = sum(place.count for place in report.places if place.kind is PlaceKind.IDLE)
    own = len(report.threads) + len(report.unlisted) - sum(place.count for place in report.places)
    parts = [f"{counted(idle, 'waits', 'wait')} for work"] if idle else []
    parts += [f"{counted(own, 'is', 'are')} the JVM's own"] if own > 0 else []
    if parts:
        yield "Idle", "; ".join(parts)


def telling_stacks(report: Report) -> Iterator[list[Thread]]:
    """Gives the threads with the commonest stack at each of the first places."""
    for place in report.places[:_STACKS_SHOWN]:
        if place.kind.is_mid_work and (threads := report.threads_at(place)):
            yield max(grouped(threads, platform_too=True), key=len)
