"""Threads with the same stack, and their names in few words."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import groupby

from dbgplugin.model.frames import Kind
from dbgplugin.model.owners import is_jvm, is_libc
from dbgplugin.model.patterns import lazy_pattern
from dbgplugin.model.report import Frame, Place, Thread
from dbgplugin.render.escape import printable

_NUMBERED = lazy_pattern(r"(.*?)(0|[1-9]\d{0,17})(\D*)", re.DOTALL)
_SHORTEST_RANGE = 3


def grouped(threads: Iterable[Thread], platform_too: bool, apart: Iterable[int] = ()) -> list[list[Thread]]:
    """Groups threads that are at the same lines, however those were compiled. `apart` are tids that stay alone."""
    groups: dict[Hashable, list[Thread]] = {}
    lines: dict[Hashable, int] = {}
    by_identity: dict[int, int] = {}  # equal frames are mostly one object
    stacks: dict[Hashable, int] = {}  # and equal stacks mostly one tuple
    alone = set(apart)

    def line_of(frame: Frame) -> int:
        if id(frame) not in by_identity:
            line = frame.bci if frame.line is None else frame.line
            offset = frame.module_offset if line is None else None
            place = frame.class_name, frame.method, frame.signature, line, frame.symbol, frame.module, offset
            by_identity[id(frame)] = lines.setdefault((place, frame.guess, frame.approximate), len(lines))
        return by_identity[id(frame)]

    for number, thread in enumerate(threads):
        if thread.tid is None or (platform_too and thread.tid not in alone):
            key = id(thread.frames), thread.tid is None or thread.state in (None, "RUNNABLE")
            if key not in stacks:
                stacks[key] = lines.setdefault((tuple(map(line_of, _telling(thread))), _contents(thread)), len(lines))
            groups.setdefault((stacks[key], _rest(thread)), []).append(thread)
        else:
            groups[number] = [thread]
    return [sorted(group, key=lambda thread: thread.java_id or thread.tid or 0) for group in groups.values()]


def in_order_of(places: Sequence[Place], groups: Iterable[list[Thread]]) -> list[list[Thread]]:
    """Sorts groups as their places are, and at one place the larger first. The JVM's own come last."""
    ranks = {tid: rank for rank, place in enumerate(places) for tid in place.tids}
    virtual = {id: rank for rank, place in enumerate(places) for id in place.virtual_ids}

    def order(group: list[Thread]) -> tuple[int, int]:
        first = group[0]
        rank = virtual.get(first.java_id or 0) if first.tid is None else ranks.get(first.tid)
        return len(places) if rank is None else rank, -len(group)

    return sorted(groups, key=order)


def _telling(thread: Thread) -> Iterable[Frame]:
    """Leaves out the stubs and functions of the JVM by which compiled and interpreted code reach the same wait."""
    if thread.tid is None or thread.state in (None, "RUNNABLE") or not any(frame.method for frame in thread.frames):
        return thread.frames
    return (frame for frame in thread.frames if frame.method or not _is_the_jvms(frame))


def _is_the_jvms(frame: Frame) -> bool:
    return frame.kind == Kind.STUB or is_jvm(frame) or is_libc(frame)


def _contents(thread: Thread) -> Hashable:
    """Lists locks and locals. An address counts only if a thread owns the lock: most park on an object of their own."""
    return tuple(
        (
            frame.method,
            tuple(lock if lock.owner else (lock.relation, lock.class_name, lock.mirror_of) for lock in frame.locks),
            repr(frame.locals),
        )
        for frame in thread.frames
        if frame.locks or frame.locals
    )


def _rest(thread: Thread) -> Hashable:
    wait, blocker = thread.wait, thread.blocker
    # Many threads wait each for a task or a latch of its own.
    address = wait.address if wait and wait.pool is None else None
    awaited = wait and (wait.kind, address, wait.owner_tid, wait.owner_id, wait.pool)
    facts = thread.virtual, thread.state, thread.stop_detail, thread.compiling, thread.mounted, thread.holdup
    counts = blocker and (blocker.kind, blocker.count, blocker.capacity)
    return awaited, counts, facts, thread.pending_exception and thread.pending_exception.class_name


def names(threads: Iterable[Thread]) -> Iterator[str]:
    """Quotes all their names, with a run of numbers as its two ends and a shared name once with its count."""
    counts: dict[str, int] = defaultdict(int)
    for thread in threads:
        counts[thread.name] += 1
    series: dict[tuple[str, str | None], list[int]] = defaultdict(list)
    for name, count in counts.items():
        found = _NUMBERED.fullmatch(name) if count == 1 and len(name) < 1000 else None
        series[(found[1], found[3]) if found else (name, None)].append(int(found[2]) if found else count)
    for (before, after), numbers in series.items():
        if after is None:
            yield quoted(before) + (f" ({numbers[0]:,} times)" if numbers[0] > 1 else "")
            continue
        for _, pairs in groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0]):
            run = [quoted(f"{before}{number}{after}") for _, number in pairs]
            yield from [f"{run[0]} to {run[-1]}"] if len(run) >= _SHORTEST_RANGE else run


def quoted(name: str) -> str:
    return f'"{printable(name)}"'
