"""Brings a saved report up to date as it is read, so that no rule has to know which release wrote it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import takewhile

from dbgplugin.model.frames import Kind
from dbgplugin.model.kinds import Relation
from dbgplugin.model.owners import is_java
from dbgplugin.model.records import replace
from dbgplugin.model.report import Crash, Evidence, Finding, Lock, Report, Thread, Wait
from dbgplugin.model.target import SI_QUEUE, SI_USER
from dbgplugin.model.waits import Examined, FindingKind, WaitKind

_WAITS = {
    Relation.WAITING_TO_LOCK: WaitKind.MONITOR,
    Relation.WAITING_TO_RELOCK: WaitKind.MONITOR,
    Relation.WAITING_TO_INITIALIZE: WaitKind.CLASS_INIT,
    Relation.PARKING: WaitKind.LOCK,
}


def upgraded(report: Report) -> Report:
    """Adds what follows from the facts that the report has. It takes nothing away."""
    return report if report.source or report.examined else _from_first_release(report)


def _from_first_release(report: Report) -> Report:
    """Upgrades a report of ee2cb85, which has no source, waits, evidence, findings or other crashes."""
    threads = tuple(_with_waits(report.threads))
    report = replace(report, threads=threads, examined=(Examined.ALL_THREADS, Examined.JAVA_LOCKS))
    linked = {thread.acting_name for thread in threads if thread.wait}
    if not all(linked.issuperset(cycle) for cycle in report.deadlocks):
        report = replace(report, findings=tuple(_deadlock(threads, cycle) for cycle in report.deadlocks))
    crash = report.crash
    if crash is None:
        return report
    if crash.code in (SI_USER, SI_QUEUE):
        crash = replace(crash, evidence=Evidence(sender=0))
    notes = (f"The faulting code may call {crash.unsafe_call}",) if crash.unsafe_call else ()
    others = _reporting_crashes([thread for thread in threads if thread.tid != crash.tid])
    return replace(report, crash=crash, other_crashes=tuple(others), notes=notes)


def _with_waits(threads: Sequence[Thread]) -> Iterator[Thread]:
    """Links threads through their locks, which name the owner. A name that threads share is no evidence by itself."""
    counts = Counter(thread.acting_name for thread in threads)
    named = {thread.acting_name: thread for thread in threads if counts[thread.acting_name] == 1}
    holders = {
        (lock.address, thread.acting_name): thread
        for thread in threads
        for lock in _locks(thread)
        if lock.relation is Relation.LOCKED
    }
    for thread in threads:
        for lock in _locks(thread):
            owner = lock.owner and (named.get(lock.owner) or holders.get((lock.address, lock.owner)))
            if owner and lock.relation in _WAITS:
                kind = _WAITS[lock.relation]
                wait = Wait(
                    kind,
                    on=lock.mirror_of if kind is WaitKind.CLASS_INIT and lock.mirror_of else lock.class_name,
                    evidence="the report lists the lock and its owner",
                    address=lock.address,
                    owner=lock.owner,
                    owner_tid=owner.tid,
                    owner_id=owner.java_id,
                    timed=thread.state == "TIMED_WAITING",
                )
                thread = replace(thread, wait=wait)
        yield thread


def _locks(thread: Thread) -> list[Lock]:
    return [lock for frame in thread.frames for lock in frame.locks]


def _deadlock(threads: Sequence[Thread], names: Sequence[str]) -> Finding:
    """Makes the finding for a cycle whose threads cannot be told from others of the same name."""
    waiting = [one for one in threads if one.acting_name in names and any(lock.owner in names for lock in _locks(one))]
    text = f"{len(names):,} threads are deadlocked: " + ", ".join(f'"{name}"' for name in names)
    return Finding(FindingKind.DEADLOCK, text, tuple(thread.tid for thread in waiting if thread.tid is not None))


def _reporting_crashes(threads: Sequence[Thread]) -> Iterator[Crash]:
    """Finds the threads that wait for their turn to report a fault."""
    for thread in threads:
        native = list(takewhile(lambda frame: not is_java(frame), thread.frames))
        signals = [at for at, frame in enumerate(native) if frame.kind == Kind.SIGNAL]
        above = native[: signals[-1]] if signals else []
        if thread.tid is not None and any((frame.symbol or "").startswith("VMError::report_and_") for frame in above):
            yield Crash(thread.tid, None, frame=signals[-1] + 1)
