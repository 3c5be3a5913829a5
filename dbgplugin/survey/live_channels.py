"""Finds what is behind the descriptor on which each thread of a live process is blocked."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from itertools import takewhile

from dbgplugin.model.errors import attempt
from dbgplugin.model.memory import Memory
from dbgplugin.model.owners import is_system
from dbgplugin.model.report import Channel
from dbgplugin.model.stack import Stack
from dbgplugin.targets.live import tasks
from dbgplugin.targets.live.descriptors import Descriptors

# The C library's names are the same on every CPU, unlike the numbers of its calls.
_CALLS = re.compile(
    r"(__GI_|__libc_)*_*((?P<io>p?(read|write)v?(64)?|(recv|send)(from|to|msg)?|connect|f(data)?sync)"
    r"|(?P<poll>p?poll)|(?P<lock>flock|lockf|fcntl)(64)?|(?P<child>wait(pid|4)))(_nocancel)?"
)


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
    named = next(filter(None, (_CALLS.fullmatch(site.symbol or "") for site in sites)), None)
    call = tasks.blocked_call(pid, tid) if named else None
    if not named or not call or not call.arguments or call.sp != stack.frames[0].registers.sp:
        return None
    first = call.arguments[0]
    if named["child"]:
        is_reaper = any((frame.site.method or "").startswith("waitForProcessExit") for frame in stack.frames[:8])
        return None if is_reaper else descriptors.child(first)
    descriptor = first
    if named["poll"]:  # as a read with a time limit does
        descriptor = (attempt(lambda: memory.i32(first)) or -1) if call.arguments[1] == 1 else -1
    channel = descriptors.channel(descriptor, bool(named["lock"]))
    # The pause is over, and a thread that has gone on may have closed the descriptor.
    return channel if tasks.blocked_call(pid, tid) == call else None
