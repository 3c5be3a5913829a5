"""Words what is behind the descriptor on which a thread is blocked."""

from __future__ import annotations

from collections.abc import Sequence

from dbgplugin.model.blocking_calls import Call
from dbgplugin.model.names import first_few
from dbgplugin.model.report import Channel, OtherProcess
from dbgplugin.model.waits import ChannelKind, Fill

_STREAMS: dict[int | None, str] = {1: " its output", 2: " its errors"}
_NAMED = 3


def using(channel: Channel, call: Call | None, activity: str) -> str:
    """Adds what is known to the words for a thread's activity, such as "reading a socket"."""
    verb = "writing to" if call in (Call.WRITE_SOCKET, Call.WRITE_FILE, Call.WRITE) else "reading"
    if channel.kind is ChannelKind.PROCESS and channel.processes:
        return _child(channel)
    if channel.kind is ChannelKind.FILE_LOCK:
        held = f", held by {_listed(channel.processes)}" if channel.processes else ""
        return f"waiting for a lock on {channel.name or 'a file'}{held}"
    if channel.kind is ChannelKind.PIPE and channel.fill:
        holders = _listed(channel.processes) or "a process that could not be found"
        pipe = "writing to a full pipe" if channel.fill is Fill.FULL else "reading an empty pipe"
        text = f"{pipe}, whose other end is held by {holders}"
        if channel.blocked_on is None or not channel.processes:
            return text
        who = _named(channel.processes[0]) if channel.processes[1:] else "it"
        return f"{text}; {_is_held_up(who, channel.blocked_on)}"
    if channel.kind is ChannelKind.PIPE:
        return f"{verb} a child's pipe"
    if channel.name is None:
        return activity if channel.descriptor is None else f"{activity} (descriptor {channel.descriptor})"
    if channel.kind is ChannelKind.SOCKET:
        return f"{'connecting' if call is Call.CONNECT else verb} a socket to {channel.name}"
    return f"{'opening' if call is Call.OPEN_FILE else verb} {channel.name}"


def _child(channel: Channel) -> str:
    child, *below = channel.processes
    text = f"waiting for {_named(child)} to end"
    who = f"its descendant {_named(below[0])}" if below else "it"
    if channel.fill is Fill.FULL:
        return f"{text}; {_is_held_up(who, channel.descriptor)}"
    if channel.fill is Fill.EMPTY:
        return f"{text}; {who} is blocked reading an empty pipe, which this JVM must write to or close"
    return text


def _is_held_up(who: str, descriptor: int | None) -> str:
    return f"{who} is blocked writing{_STREAMS.get(descriptor, '')} to a full pipe, which this JVM must read"


def _listed(processes: Sequence[OtherProcess]) -> str:
    return first_few(list(map(_named, processes)), _NAMED, " and others")


def _named(process: OtherProcess) -> str:
    if process.is_the_jvm:
        return "this JVM"
    return f"{process.program} (pid {process.pid})" if process.program else f"process {process.pid}"
