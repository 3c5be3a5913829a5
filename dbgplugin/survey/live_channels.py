"""Finds what is behind the descriptor on which each thread of a live process is blocked."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import takewhile

from dbgplugin.model.blocking_calls import Call, bare_symbol, c_call
from dbgplugin.model.errors import attempt
from dbgplugin.model.memory import Memory
from dbgplugin.model.owners import is_system
from dbgplugin.model.report import Channel
from dbgplugin.model.stack import Stack
from dbgplugin.targets.live import tasks
from dbgplugin.targets.live.descriptors import Descriptors

_ON_A_DESCRIPTOR = Call.READ, Call.WRITE, Call.READ_SOCKET, Call.WRITE_SOCKET, Call.CONNECT, Call.LOCK_FILE, Call.POLL
_TAKING_A_PID = "waitpid", "wait4"


def live_channels(
    pid: int, memory: Memory, stacks: Iterable[Stack], children: Mapping[int, Channel]
) -> dict[int, Channel]:
    """Gives them by tid. `children` are what Java's objects say of those that wait for a process."""
    descriptors = Descriptors(pid)
    found = {tid: descriptors.child(known.processes[0].pid) or known for tid, known in children.items()}
    for stack in stacks:
        if stack.tid is not None and (channel := _channel(pid, stack.tid, stack, memory, descriptors)):
            found[stack.tid] = channel
    return found


def _channel(pid: int, tid: int, stack: Stack, memory: Memory, descriptors: Descriptors) -> Channel | None:
    if stack.state not in (None, "RUNNABLE"):
        return None
    sites = takewhile(is_system, (frame.site for frame in stack.frames))
    symbol = next((site.symbol for site in sites if c_call(site.symbol) not in (None, Call.OTHER_WAIT)), None)
    named, is_for_child = c_call(symbol), bare_symbol(symbol) in _TAKING_A_PID
    call = tasks.blocked_call(pid, tid) if is_for_child or named in _ON_A_DESCRIPTOR else None
    if not call or not call.arguments or call.sp != stack.frames[0].registers.sp:
        return None
    first = call.arguments[0]
    if is_for_child:
        is_reaper = any((frame.site.method or "").startswith("waitForProcessExit") for frame in stack.frames[:8])
        return None if is_reaper else descriptors.child(first)
    descriptor = first
    if named is Call.POLL:  # as a read with a time limit does
        descriptor = (attempt(lambda: memory.i32(first)) or -1) if call.arguments[1] == 1 else -1
    channel = descriptors.channel(descriptor, named is Call.LOCK_FILE)
    # The pause is over, and a thread that has gone on may have closed the descriptor.
    return channel if tasks.blocked_call(pid, tid) == call else None
