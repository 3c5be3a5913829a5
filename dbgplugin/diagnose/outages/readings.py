"""What two readings of one live JVM show that neither does alone."""

from __future__ import annotations

from dbgplugin.model.records import replace
from dbgplugin.model.report import Holdup, Report, Thread, Wait


def compared(earlier: Report, later: Report, interval: float) -> Report:
    """Gives the later one, with what has lasted and how much CPU each thread has used. Neither is diagnosed yet."""
    before = {_identity(thread): thread for thread in (*earlier.threads, *earlier.unlisted)}
    has_collected = bool(earlier.jvm and later.jvm and earlier.jvm.collections != later.jvm.collections)

    def seen_twice(thread: Thread) -> Thread:
        old = before.get(_identity(thread))
        wait, holdup, share = thread.wait, thread.holdup, None
        if wait:
            wait = replace(
                wait, lasted=bool(old and old.acting_id == thread.acting_id and _is_same_wait(old.wait, wait))
            )
        if holdup:
            lasted = bool(old and not has_collected and _is_same_holdup(old.holdup, holdup, interval))
            holdup = replace(holdup, lasted=lasted)
        if thread.cpu_seconds is not None:  # one that has started since has used all of its time since
            used = thread.cpu_seconds - ((old and old.cpu_seconds) or 0)
            share = round(min(max(used / interval, 0), 1), 3)
        return replace(thread, wait=wait, holdup=holdup, cpu_share=share)

    threads, unlisted = (tuple(map(seen_twice, group)) for group in (later.threads, later.unlisted))
    return replace(later, threads=threads, unlisted=unlisted, interval=round(interval, 3))


def _identity(thread: Thread) -> tuple[int | None, int | None]:
    return thread.tid, thread.java_id if thread.tid is None else None


def _is_same_wait(old: Wait | None, new: Wait) -> bool:
    """Compares two waits, but not by address, since a collection moves Java's locks."""
    return old is not None and all(
        getattr(old, name) == getattr(new, name) for name in ("kind", "on", "owner_tid", "owner_id", "no_owner")
    )


def _is_same_holdup(old: Holdup | None, new: Holdup, interval: float) -> bool:
    """Tells a holdup that has lasted from one that has begun anew. The JVM's measures of it can run slow."""
    return old is not None and old.kind == new.kind and (new.seconds is None or new.seconds >= interval / 10)
