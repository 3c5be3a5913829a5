"""Tells from its state and frames whether a thread is blocked, and whether it is only waiting for work."""

from __future__ import annotations

import re
from enum import IntEnum
from itertools import takewhile

from dbgplugin.diagnose.outages import situations
from dbgplugin.diagnose.outages.activity import FRAMES_CONSIDERED, asking_frame, c_library_frame, is_in, jdk_calls
from dbgplugin.diagnose.outages.wait_graph import WaitGraph
from dbgplugin.model.blocking_calls import Call, bare_symbol
from dbgplugin.model.owners import is_libc
from dbgplugin.model.report import Thread
from dbgplugin.model.waits import ASLEEP, BlockerKind, NoOwner, VmState, WaitKind

LONG_FOR_A_TASK = 20  # seconds
_MOST_CPU_WHILE_BLOCKED = 0.1
# The JDK's native methods that sleep in the kernel.
_SOCKET_CALL = r"(Socket\w*|Net|DatagramChannelImpl)\.(socket\w+|read0|writev?0|poll|connect0|accept0?|receive0)$"
_OTHER_CALL = (
    r"File\w*\.(readBytes0?|p?readv?0|writeBytes0?|p?writev?0|lock0|force0|sync0?|open0)$|Inet\dAddressImpl\."
    r"|EPoll\w*\.(epollW|w)ait$|KQueue\w*\.(poll|kevent0)$"
)
_LOCKING = r"pthread_(mutex|rwlock)_(timed|clock)?(rd|wr)?lock\w*"
_LISTENING = Call.ACCEPT, Call.SELECTOR, Call.RECEIVE_DATAGRAM
_AWAITING_WORK = *_LISTENING, Call.TAKE
_TALKING = Call.READ_SOCKET, Call.WRITE_SOCKET, Call.CONNECT


class Blocked(IntEnum):
    """How a thread is blocked, in the order of how long that may last."""

    NO = 0
    TIMED = 1
    UNTIMED = 2


def blocked(thread: Thread) -> Blocked:
    wait = thread.wait
    if (thread.cpu_share or 0) > _MOST_CPU_WHILE_BLOCKED:
        return Blocked.NO
    if wait:
        is_passing = wait.kind.is_the_jvms or wait.no_owner is NoOwner.FREE
        return Blocked.NO if is_passing else Blocked.TIMED if wait.timed else Blocked.UNTIMED
    if thread.state in ASLEEP:
        return Blocked.TIMED if thread.state == "TIMED_WAITING" else Blocked.UNTIMED
    if thread.virtual or thread.vm_state not in (None, VmState.IN_NATIVE) or not thread.frames:
        return Blocked.NO
    return _in_native(thread)


def _in_native(thread: Thread) -> Blocked:
    names = jdk_calls(thread)
    if names and re.search(_SOCKET_CALL, names[0]):
        if thread.mounted is not None:  # a virtual thread's sockets never block
            return Blocked.NO
        return Blocked.TIMED if any(".timed" in name for name in names) else Blocked.UNTIMED
    if names and re.search(_OTHER_CALL, names[0]):
        return Blocked.UNTIMED
    # A lock that is free is taken with no further call.
    callers = takewhile(is_libc, thread.frames[1:FRAMES_CONSIDERED]) if is_libc(thread.frames[0]) else ()
    locking = next((frame for frame in callers if re.fullmatch(_LOCKING, bare_symbol(frame.symbol))), None)
    if frame := locking or c_library_frame(thread.frames):
        return Blocked.TIMED if re.search("sleep|timed|_clock", frame.symbol or "") else Blocked.UNTIMED
    return Blocked.UNTIMED if thread.stayed and thread.cpu_share == 0 else Blocked.NO


def may_be_served(thread: Thread) -> bool:
    """Whether a blocked thread's wait may be its work: a sleep, input or output, or a future that a peer completes."""
    if thread.blocker:
        return thread.blocker.kind is BlockerKind.FUTURE
    return not thread.wait and (
        thread.state not in ASLEEP or is_in(thread, *_TALKING, Call.SLEEP, Call.WAIT_FOR_PROCESS)
    )


def is_being_served(thread: Thread) -> bool:
    """Whether it has run since an earlier reading, though it waits for what only a peer or another thread can give."""
    return bool(thread.cpu_share) and (blocked(thread) is Blocked.UNTIMED or is_in(thread, *_TALKING))


def held_up(graph: WaitGraph, at: int) -> Blocked:
    """Says how a thread is blocked, given that its wait ends when the thread or pool that it waits for moves on."""
    end = graph.end_of(at)
    kinds = [blocked(graph.threads[one]) for one in {at, end}]
    if end in graph.pools:
        kinds.append(graph.once(_least_blocked_workers)[graph.pools[end]])
    return min(kinds)


def _least_blocked_workers(graph: WaitGraph) -> list[Blocked]:
    return [
        min((blocked(graph.threads[graph.end_of(at)]) for at in graph.workers(pool)), default=Blocked.NO)
        if pool.busy >= pool.size
        else Blocked.NO
        for pool in graph.report.pools
    ]


def is_idle_wait(graph: WaitGraph, at: int) -> bool:
    """Whether a thread waits only for its turn to take new work, or for the end of one that is not stuck."""
    thread, wait, last = graph.threads[at], graph.waits[at], graph.end_of(at)
    if last in graph.waits:
        return False
    end, calls = graph.threads[last], graph.once(_calls_of_ends)[last]
    if wait.kind in (WaitKind.JOIN, WaitKind.FUTURE):
        # A server's thread talks to its peers too, and is joined for as long as it runs.
        is_for_a_peer = wait.kind is WaitKind.FUTURE and not calls.isdisjoint(_TALKING) and not is_being_served(end)
        return not is_for_a_peer and at not in graph.once(_waited_for)
    if not calls.isdisjoint(_LISTENING) and is_in(thread, *_LISTENING):
        return True
    # A request that borrows from an empty queue is in the same call as a worker that waits for its next task.
    is_turn = Call.ACCEPT in calls or (not calls.isdisjoint(_AWAITING_WORK) and situations.is_in_own_loop(thread))
    return is_turn and _shares_method(thread, end)


def _calls_of_ends(graph: WaitGraph) -> dict[int, set[Call]]:
    """Tells for each thread at the end of a chain which kinds of call it is in."""
    ends, calls = set(map(graph.end_of, graph.owners)), (*_TALKING, *_AWAITING_WORK)
    return {end: {call for call in calls if is_in(graph.threads[end], call)} for end in ends}


def _waited_for(graph: WaitGraph) -> set[int]:
    """Finds the threads that hold a lock that another wants."""
    return {owner for at, owner in graph.owners.items() if graph.waits[at].kind not in (WaitKind.JOIN, WaitKind.FUTURE)}


def _shares_method(waiter: Thread, owner: Thread) -> bool:
    asking = asking_frame(waiter.frames)
    return asking is not None and any(
        frame.name == waiter.frames[asking].name for frame in owner.frames[:FRAMES_CONSIDERED]
    )
