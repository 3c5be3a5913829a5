"""Findings that are read from the graph of waits. Each says no more than its evidence shows."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence

from dbgplugin.diagnose.outages.activity import FRAMES_CONSIDERED, asking_frame, awaited, doing, where, who
from dbgplugin.diagnose.outages.wait_graph import WaitGraph, pool_of, virtual_id
from dbgplugin.model.kinds import CauseKind
from dbgplugin.model.records import replace
from dbgplugin.model.report import Finding, Holdup, Report, Thread, Wait
from dbgplugin.model.waits import Examined, FindingKind, NoOwner, WaitKind

MANY = 3  # threads behind one owner
BUSY_SHARE = 0.2  # of one CPU
_SHARE_WHEN_CROWDED = 0.02  # for a thread that was running Java code at both readings
_LINKS_SPELLED = 8
_STALLS = {WaitKind.SAFEPOINT: FindingKind.SAFEPOINT_STALL, WaitKind.JNI_CRITICAL: FindingKind.JNI_CRITICAL}


def with_hangs(report: Report) -> Report:
    """Puts these findings before any that it has, and draws `deadlocks` and each wait's frame from the graph."""
    graph = WaitGraph(report)
    deadlocks = [cycle for cycle in graph.cycles if _is_deadlock(graph, cycle)]
    findings = [_deadlock(graph, cycle) for cycle in deadlocks]
    findings += (*_stalls(graph), *_contention(graph, deadlocks), *_busy(graph))
    members = [[graph.threads[at] for at in cycle] for cycle in deadlocks]
    return replace(
        report,
        findings=(*findings, *report.findings),
        threads=tuple(_with_frames(report.threads)),
        unlisted=tuple(_with_frames(report.unlisted)),
        deadlocks=tuple(tuple(thread.acting_name for thread in cycle) for cycle in members),
        deadlock_ids=tuple(tuple(thread.acting_id for thread in cycle) for cycle in members),
    )


def is_stall(holdup: Holdup) -> bool:
    """Whether a holdup lasts. A second reading settles what one moment only suggests."""
    return holdup.lasting if holdup.lasted is None else holdup.lasted


def affected(graph: WaitGraph, finding: Finding) -> list[int]:
    """Finds a finding's threads in the graph; a deadlock's come in the order of its cycle."""
    found = (*(graph.find(tid, None) for tid in finding.tids), *(graph.find(None, id) for id in finding.virtual_ids))
    members = list(dict.fromkeys(at for at in found if at is not None))
    if finding.kind == FindingKind.DEADLOCK and members:
        return next((cycle for cycle in graph.cycles if members[0] in cycle), members)
    return members


def step(graph: WaitGraph, at: int) -> str:
    """Words one wait: `"a" (tid 1) waits in C.m (C.java:2) for the mutex m, held by "b" (tid 2)`."""
    thread = graph.threads[at]
    return f"{who(thread)} waits{where(thread)} for {_link(graph, at)}"


def _link(graph: WaitGraph, at: int) -> str:
    owner = graph.owners.get(at)
    return awaited(graph.waits[at], None if owner is None else "itself" if owner == at else who(graph.threads[owner]))


def _with_frames(threads: Sequence[Thread]) -> Iterator[Thread]:
    """Gives each wait the frame that asked. Most of those that wait do so alike."""
    known: dict[Hashable, Wait] = {}
    for thread in threads:
        if thread.wait:
            key = thread.wait, *[(one.class_name, one.method, one.symbol) for one in thread.frames[:FRAMES_CONSIDERED]]
            wait = known.get(key) or known.setdefault(key, replace(thread.wait, frame=asking_frame(thread.frames)))
            thread = replace(thread, wait=wait)
        yield thread


def _finding(graph: WaitGraph, kind: FindingKind, text: str, members: Sequence[int], culprit: int | None) -> Finding:
    threads = [graph.threads[at] for at in members]
    tids = tuple(thread.tid for thread in threads if thread.tid is not None)
    virtual_ids = tuple(filter(None, map(virtual_id, threads)))
    if culprit is None:
        return Finding(kind, text, tids, None, virtual_ids)
    return Finding(kind, text, tids, graph.threads[culprit].tid, virtual_ids, virtual_id(graph.threads[culprit]))


def _count(threads: int, singular: str, plural: str) -> str:
    return f"1 thread {singular}" if threads == 1 else f"{threads:,} threads {plural}"


def _at_least(seconds: float) -> str:
    return f"at least {min(seconds, 1e9) * 10 // 1 / 10:,.1f} s"


def _has_crashed(graph: WaitGraph, at: int) -> bool:
    """Whether the thread is reporting its crash. Others pile up behind it meanwhile, which is no hang."""
    crashes = graph.report.crashes
    return any(c.tid == graph.threads[at].tid and not (c.cause and c.cause.kind == CauseKind.KILLED) for c in crashes)


def _is_deadlock(graph: WaitGraph, cycle: list[int]) -> bool:
    """Whether no wait of a cycle can end by itself. Threads held at a safepoint soon give their locks up."""
    for at in cycle:
        wait, holdup = graph.waits[at], graph.threads[graph.owners[at]].holdup
        if wait.timed or (wait.guess and not wait.lasted):
            return False
        if wait.kind == WaitKind.SAFEPOINT and not (holdup and is_stall(holdup)):
            return False
    return True


def _deadlock(graph: WaitGraph, cycle: list[int]) -> Finding:
    steps = [step(graph, at) for at in cycle[:_LINKS_SPELLED]]
    if more := len(cycle) - len(steps):
        steps.append(f"and so on through {more:,} more")
    return _finding(graph, FindingKind.DEADLOCK, f"{deadlock_title(len(cycle))}: {'; '.join(steps)}", cycle, None)


def deadlock_title(threads: int) -> str:
    return _count(threads, "is deadlocked with itself", "are deadlocked")


def _stalls(graph: WaitGraph) -> Iterator[Finding]:
    holders = [(at, thread.holdup) for at, thread in enumerate(graph.threads) if thread.holdup]
    for kind, finding_kind in _STALLS.items():
        stalling = [(at, holdup) for at, holdup in holders if holdup.kind == kind and is_stall(holdup)]
        if not stalling or any(_has_crashed(graph, at) for at, _ in stalling):
            continue
        direct = {at: -1 for at, wait in graph.waits.items() if wait.kind == kind}
        in_cycles = {at for cycle in graph.cycles for at in cycle}
        edges = {at: owner for at, owner in graph.owners.items() if at not in in_cycles} | direct
        held = [at for at, end in graph.ends(edges).items() if end == -1]
        culprit = max(stalling, key=lambda pair: pair[0] in graph.waits)[0]
        others = f", and so for {len(stalling) - 1:,} more" if len(stalling) > 1 else ""
        text = f"{holdup_text(graph, culprit)}{others}. {_count(len(held), 'is', 'are')} held up"
        yield _finding(graph, finding_kind, text, held, culprit)


def holdup_text(graph: WaitGraph, at: int) -> str:
    thread = graph.threads[at]
    holdup = thread.holdup
    assert holdup
    seconds = max(holdup.seconds or 0, (holdup.lasted and graph.report.interval) or 0)
    waits = f"has waited {_at_least(seconds)}" if seconds >= 0.1 else "is waiting"
    if holdup.kind == WaitKind.SAFEPOINT:
        text = f"The JVM {waits} for {who(thread)} to reach a safepoint"
    else:
        text = f"A collection {waits} for {who(thread)} to leave a JNI critical region"
    doubt = "" if seconds or holdup.seconds is not None else " (one moment cannot show for how long)"
    return f"{text}{doubt}; it {_state(graph, at)}"


def _state(graph: WaitGraph, at: int) -> str:
    thread = graph.threads[at]
    if at in graph.waits:
        return f"waits{where(thread)} for {_link(graph, at)}"
    return f"is {doing(thread)}{where(thread)}"


def _contention(graph: WaitGraph, deadlocks: list[list[int]]) -> Iterator[Finding]:
    """Finds queues. A chain ends at a wait that is the JVM's own or has not lasted, and where it meets a cycle."""
    in_cycles = {at for cycle in graph.cycles for at in cycle}
    lasting = ((at, wait) for at, wait in graph.waits.items() if wait.lasted is not False)
    queued = {at: wait for at, wait in lasting if not wait.kind.is_the_jvms}
    edges = {at: graph.owners[at] for at in queued if at in graph.owners and at not in in_cycles}
    ends = graph.ends(edges)
    # What threads queue behind: a thread, or the address of a lock that has no known owner.
    queues: dict[tuple[int | None, int | None], list[int]] = defaultdict(list)
    for at in queued:
        end = ends.get(at, at)
        last = queued.get(end)
        if at in in_cycles:
            continue
        if last is None or end in graph.owners or last.address is None:
            queues[end, None] += [] if end == at else [at]
        elif last.no_owner != NoOwner.FREE:
            queues[None, last.address].append(at)
    deadlocked = {at for cycle in deadlocks for at in cycle}
    for (culprit, _), waiters in sorted(queues.items(), key=lambda queue: -len(queue[1])):
        is_starved = _pin_every_carrier(graph, waiters, culprit)
        if (len(waiters) >= MANY or is_starved) and (culprit is None or not _has_crashed(graph, culprit)):
            text = _queue_text(graph, waiters, deadlocked)
            text += ". Those that wait for it have pinned every carrier" if is_starved else ""
            yield _finding(graph, FindingKind.CONTENTION, text, waiters, culprit)


def _pin_every_carrier(graph: WaitGraph, waiters: list[int], end: int | None) -> bool:
    """Whether the virtual thread that they wait for could run, if only one of them gave its carrier up."""
    threads = graph.threads
    if end is None or not threads[end].virtual or threads[end].state != "RUNNABLE":
        return False
    pinned = [threads[at].name for at in waiters if threads[at].mounted is not None]
    return bool(pinned) and len(pinned) == graph.pool_sizes[pool_of(pinned[0])]


def chain(graph: WaitGraph, waiters: Sequence[int]) -> list[int]:
    """Follows the owners from a waiter for the most wanted thing, up to the first that is no waiter."""
    wanted = Counter(_wanted(graph, at) for at in waiters).most_common(1)[0][0]
    path, left = [next(at for at in waiters if _wanted(graph, at) == wanted)], set(waiters)
    while path[-1] in left and path[-1] in graph.owners:
        left.remove(path[-1])
        path.append(graph.owners[path[-1]])
    return path


def _wanted(graph: WaitGraph, at: int) -> tuple[int | None, int | None]:
    return graph.waits[at].address, graph.owners.get(at)


def _queue_text(graph: WaitGraph, waiters: list[int], deadlocked: set[int]) -> str:
    path = chain(graph, waiters)
    last = path[-1]
    direct = sum(_wanted(graph, at) == _wanted(graph, path[0]) for at in waiters)
    interval = graph.report.interval
    is_part = graph.report.examined and Examined.ALL_THREADS not in graph.report.examined
    text = f"{'At least ' if is_part else ''}{len(waiters):,} threads " + (
        "wait" if interval is None else f"have waited {_at_least(interval)}"
    )
    text += "" if direct == len(waiters) else f" in one chain, {direct:,} of them"
    links = [_link(graph, at) for at in path[:-1]] or [_link(graph, last)]
    if len(links) > _LINKS_SPELLED:
        links[_LINKS_SPELLED - 1 : -1] = [f"{len(links) - _LINKS_SPELLED:,} more in turn, the last of"]
    text += f" for {', which waits for '.join(links)}"
    if len(path) > 1:
        text += f", which {'is deadlocked' if last in deadlocked else _state(graph, last)}"
    if interval is None and last not in graph.waits and graph.threads[last].vm_state in ("in_Java", "in_vm"):
        text += ". It is running, so this may soon pass"
    return text


def _busy(graph: WaitGraph) -> Iterator[Finding]:
    def is_busy(thread: Thread) -> bool:
        return (thread.cpu_share or 0) >= (_SHARE_WHEN_CROWDED if thread.vm_state == "in_Java" else BUSY_SHARE)

    threads = graph.threads
    busy = sorted(
        (at for at, thread in enumerate(threads) if is_busy(thread)), key=lambda at: -(threads[at].cpu_share or 0)
    )
    if not busy:
        return
    uses = [f"{who(threads[at])} used {threads[at].cpu_share:.0%} of a CPU{where(threads[at])}" for at in busy[:MANY]]
    more = f"; and {len(busy) - MANY:,} more" if len(busy) > MANY else ""
    text = f"{_count(len(busy), 'was', 'were')} busy for {graph.report.interval or 0:.1f} s: {'; '.join(uses)}{more}"
    yield _finding(graph, FindingKind.BUSY, text, busy, busy[0])
