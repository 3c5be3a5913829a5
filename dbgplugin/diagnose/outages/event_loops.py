"""Finds Netty's event loops that are blocked. Each connection belongs to one loop, so no other can stand in."""

from __future__ import annotations

from collections.abc import Iterator

from dbgplugin.diagnose.outages import situations
from dbgplugin.diagnose.outages.blocking import Blocked, held_up
from dbgplugin.diagnose.outages.deadlocks import all_deadlocked
from dbgplugin.diagnose.outages.saturation import common_culprit
from dbgplugin.diagnose.outages.wait_graph import WaitGraph
from dbgplugin.diagnose.outages.wording import (
    Suspicion,
    finding_of,
    for_how_long,
    what_they_do,
)
from dbgplugin.model.report import Thread
from dbgplugin.model.waits import FindingKind, PlaceKind

_OUTERMOST = 30  # the loop is within so many frames of its thread's start
# By their endings, since many libraries carry a copy of Netty in a package of their own.
_LOOPS = tuple(f".{name}EventLoop" for name in ("nio.Nio", "Epoll", "KQueue", "IOUring", "SingleThreadIo"))


def blocked_event_loops(graph: WaitGraph) -> Iterator[Suspicion]:
    threads = graph.threads
    stacks = {id(thread.frames): thread for thread in threads}
    looping = {key for key, thread in stacks.items() if _is_event_loop(thread)}
    loops = [at for at, thread in enumerate(threads) if id(thread.frames) in looping]
    stuck = [at for at in loops if _is_stuck(graph, at)]
    if stuck:
        text = f"{len(stuck):,} of Netty's {len(loops):,} event loops" if loops[1:] else "Netty's only event loop"
        text += " are blocked" if stuck[1:] else " is blocked"
        text += for_how_long(graph.report)
        text += f", so {'their' if stuck[1:] else 'its'} connections are not served. {what_they_do(graph, stuck)}"
        finding = finding_of(graph, FindingKind.SATURATED_POOL, text, stuck, common_culprit(graph, stuck))
        yield Suspicion(finding, any(threads[at].cpu_share == 0 for at in stuck))


def _is_event_loop(thread: Thread) -> bool:
    return any(one.method == "run" and (one.class_name or "").endswith(_LOOPS) for one in thread.frames[-_OUTERMOST:])


def _is_stuck(graph: WaitGraph, at: int) -> bool:
    thread = graph.threads[at]
    if thread.stayed is False or held_up(graph, at) is Blocked.NO or at in graph.once(all_deadlocked):
        return False
    return situations.situation_of(thread).kind in (PlaceKind.BLOCKED, PlaceKind.WAITING)
