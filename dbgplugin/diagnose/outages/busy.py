"""Finds threads that burn a CPU. One that serves requests uses a CPU too, but keeps coming back for more work."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from dbgplugin.diagnose.outages import situations
from dbgplugin.diagnose.outages.activity import where, who
from dbgplugin.diagnose.outages.exhaustion import MOST_OF_THE_TIME
from dbgplugin.diagnose.outages.wait_graph import WaitGraph
from dbgplugin.diagnose.outages.wording import counted, finding_of
from dbgplugin.model.report import Finding, Place, Thread
from dbgplugin.model.waits import FindingKind, PlaceKind

# Shares of one CPU
_FLAT_OUT = 0.8  # busy whatever it does
_NOTICEABLE = 0.2
_WHEN_CROWDED = 0.02  # all that a spinning thread may get of a crowded machine
_MOSTLY = 0.9  # of its samples
_UNSEEN = "code that could not be seen"
_NAMED = 3
_PLACES_NAMED = 2


def busy_threads(graph: WaitGraph) -> Iterator[Finding]:
    threads, candidates = graph.threads, suspects(graph.threads)
    sampled = [at for at in candidates if threads[at].profile]
    spinning = {at for at in sampled if _never_rests(threads[at].profile)}

    vitals = graph.report.vitals
    # Collections stop a thread wherever it is, and the samples then show it running.
    least = _NOTICEABLE if vitals and (vitals.gc_share or 0) >= MOST_OF_THE_TIME else _WHEN_CROWDED

    def is_busy(at: int) -> bool:
        thread, share = threads[at], threads[at].cpu_share or 0
        if share < least:
            return False
        if share >= _FLAT_OUT:
            return True
        shows_in_readings = bool(thread.stayed) or share >= _NOTICEABLE
        if at in sampled:  # a series has too few samples to go by those alone
            return at in spinning and (graph.report.series is None or shows_in_readings)
        # Only a few are sampled. The others go by those, or else by the two readings.
        is_alike = bool(spinning) if sampled else shows_in_readings
        return is_alike and situations.situation_of(thread).kind is PlaceKind.RUNNING

    if busy := list(filter(is_busy, candidates)):
        uses = [_use(threads[at]) for at in busy[:_NAMED]]
        more = f"; and {len(busy) - _NAMED:,} more" if len(busy) > _NAMED else ""
        text = f"{counted(len(busy), 'was', 'were')} busy for {graph.report.interval or 0:.1f} s: {'; '.join(uses)}"
        yield finding_of(graph, FindingKind.BUSY, text + more, busy, busy[0])


def suspects(threads: Sequence[Thread]) -> list[int]:
    """Gives the indexes of the application's threads that may be busy, the busiest first."""

    def is_suspect(thread: Thread) -> bool:
        kind = situations.situation_of(thread).kind
        return kind is PlaceKind.RUNNING or (kind is not PlaceKind.JVM and (thread.cpu_share or 0) >= _NOTICEABLE)

    active = [at for at, thread in enumerate(threads) if (thread.cpu_share or 0) >= _WHEN_CROWDED]
    return sorted((at for at in active if is_suspect(threads[at])), key=lambda at: -(threads[at].cpu_share or 0))


def profile_of(samples: Sequence[Thread]) -> tuple[Place, ...]:
    """Counts a thread's samples by method, the commonest first. Each is shown with its commonest line."""
    lines: dict[tuple[PlaceKind, str], Counter[str]] = defaultdict(Counter)
    for sample in samples:
        kind, at = situations.situation_of(sample)
        if kind is PlaceKind.JVM:
            lines[PlaceKind.RUNNING, _UNSEEN][_UNSEEN] += 1
        else:
            lines[kind, situations.place_text(sample.frames, at, with_lines=False)][
                situations.place_text(sample.frames, at)
            ] += 1
    found = (Place(sum(texts.values()), (), texts.most_common(1)[0][0], kind) for (kind, _), texts in lines.items())
    return tuple(sorted(found, key=lambda place: -place.count))


def _never_rests(profile: Sequence[Place]) -> bool:
    running = sum(place.count for place in profile if place.kind is PlaceKind.RUNNING)
    is_ever_idle = any(place.kind is PlaceKind.IDLE for place in profile)
    return not is_ever_idle and running >= _MOSTLY * sum(place.count for place in profile)


def _use(thread: Thread) -> str:
    text = f"{who(thread)} used {thread.cpu_share:.0%} of a CPU"
    if not thread.profile:
        return text + where(thread)
    first, *others = thread.profile[:_PLACES_NAMED]
    text += f", with {first.count} of {sum(place.count for place in thread.profile)} samples in {first.text}"
    return text + "".join(f" and {place.count} in {place.text}" for place in others)
