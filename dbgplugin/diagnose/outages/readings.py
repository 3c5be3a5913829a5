"""What two readings of one JVM show that neither does alone."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from operator import attrgetter

from dbgplugin.diagnose.outages.activity import FRAMES_CONSIDERED
from dbgplugin.model.records import replace
from dbgplugin.model.report import Holdup, Jvm, Pool, Report, Thread, Wait
from dbgplugin.model.waits import Examined, WaitKind

_line_of, _is_java = attrgetter("class_name", "method", "line"), attrgetter("method")
_COLLECTING_AT_ONCE = ("Serial", "Parallel", "G1", "CMS")


def compared(earlier: Report, later: Report, interval: float) -> Report:
    """Gives the later one, with what has lasted and how much CPU each thread has used. Neither is diagnosed yet."""
    before = {key: thread for thread in (*earlier.threads, *earlier.unlisted) for key in _identities(thread)}
    has_collected = bool(earlier.jvm and later.jvm and earlier.jvm.collections != later.jvm.collections)
    has_all_times = Examined.ALL_THREADS in earlier.examined and any(thread.cpu_seconds for thread in earlier.threads)
    places: dict[int, Hashable] = {}  # by the id of a stack, which many threads share

    def place(thread: Thread) -> Hashable:
        if id(thread.frames) not in places:
            frames = thread.frames[:FRAMES_CONSIDERED]
            places[id(thread.frames)] = tuple(map(_line_of, filter(_is_java, frames)))
        return thread.state, places[id(thread.frames)]

    def seen_twice(thread: Thread) -> Thread:
        old = next(filter(None, map(before.get, _identities(thread))), None)
        wait, holdup, blocker, share = thread.wait, thread.holdup, thread.blocker, None
        stayed = bool(old and place(old) == place(thread))
        if wait:
            was = old.wait if old and old.acting_id == thread.acting_id else None
            again = bool(stayed and was and (was.kind, was.on) == (wait.kind, wait.on))
            wait = replace(wait, lasted=_is_same_wait(was, wait), again=again)
        if holdup:
            lasted = bool(old and not has_collected and _is_same_holdup(old.holdup, holdup, interval, later.jvm))
            holdup = replace(holdup, lasted=lasted)
        if blocker and blocker.first_waiter:
            first = old and old.blocker and old.blocker.first_waiter
            blocker = replace(blocker, lasted=first == blocker.first_waiter)
        # One that has started since has used all of its time since.
        if thread.cpu_seconds is not None and interval and (old.cpu_seconds is not None if old else has_all_times):
            used = thread.cpu_seconds - ((old and old.cpu_seconds) or 0)
            share = round(min(max(used / interval, 0), 1), 3)
        return replace(thread, wait=wait, holdup=holdup, blocker=blocker, cpu_share=share, stayed=stayed)

    threads, unlisted = (tuple(map(seen_twice, group)) for group in (later.threads, later.unlisted))
    pools = tuple(_pools(earlier, later))
    return replace(later, threads=threads, unlisted=unlisted, pools=pools, interval=round(interval, 3))


def _pools(earlier: Report, later: Report) -> Iterator[Pool]:
    """Matches pools by their workers, since a collection moves them."""
    by_worker = {tid: pool for pool in earlier.pools if pool.busy >= pool.size for tid in pool.workers}
    for pool in later.pools:
        old = next(filter(None, map(by_worker.get, pool.workers)), None)
        if old:
            advance = None if pool.progress is None or old.progress is None else abs(pool.progress - old.progress)
            pool = replace(pool, advance=advance, queued_before=old.queued)
        yield pool


def _identities(thread: Thread) -> list[tuple[int | None, int | None]]:
    """Gives the ids that it has, the better first. Some thread dumps have only one of them."""
    return [key for key in ((thread.tid, None), (None, thread.java_id)) if key != (None, None)]


def _is_same_wait(old: Wait | None, new: Wait) -> bool:
    """Compares two waits, but not by address, since a collection moves Java's locks."""
    if old is None or (old.kind, old.on, old.no_owner) != (new.kind, new.on, new.no_owner):
        return False
    owners = (old.owner_tid, new.owner_tid), (old.owner_id, new.owner_id)
    return all(one == other for one, other in owners if one is not None and other is not None)


def _is_same_holdup(old: Holdup | None, new: Holdup, interval: float, jvm: Jvm | None) -> bool:
    """Tells a holdup that has lasted from one that has begun anew. The JVM's measures of it can run slow."""
    # With these collectors, the end of the last critical region starts the collection that was due, and none has begun.
    # Their measure starts again at any safepoint.
    is_counted = jvm is not None and jvm.collections is not None and jvm.collector in _COLLECTING_AT_ONCE
    is_long = new.seconds is None or new.seconds >= interval / 10 or (is_counted and new.kind is WaitKind.JNI_CRITICAL)
    return old is not None and old.kind == new.kind and is_long
