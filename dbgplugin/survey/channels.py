"""Finds in Java's objects what a thread reads, writes or waits for. A core holds no more of it than they do."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice, takewhile

from dbgplugin.hotspot.heap.objects import Objects
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.values.frame_values import FrameValues
from dbgplugin.hotspot.values.locals import Locals
from dbgplugin.model.errors import attempt
from dbgplugin.model.frames import StackFrame
from dbgplugin.model.names import endpoint
from dbgplugin.model.owners import is_jdk_class
from dbgplugin.model.report import Channel, OtherProcess
from dbgplugin.model.stack import Stack
from dbgplugin.model.waits import ChannelKind

MAX_READ = 64  # threads, each of which must be walked again
_TOP_FRAMES = 32
_LONGEST_PATH = 4096
PROCESSES = ("java.lang.ProcessImpl", "java.lang.UNIXProcess")
_FILES = (
    "java.io.FileInputStream",
    "java.io.FileOutputStream",
    "java.io.RandomAccessFile",
    "sun.nio.ch.FileChannelImpl",
)
_SOCKET_STREAMS = ("java.net.SocketInputStream", "java.net.SocketOutputStream")
_SOCKETS = ("sun.nio.ch.NioSocketImpl", "java.net.AbstractPlainSocketImpl")
_SOCKET_CHANNEL = "sun.nio.ch.SocketChannelImpl"
EVERY_CLASS = (*PROCESSES, *_FILES, *_SOCKET_STREAMS, *_SOCKETS, _SOCKET_CHANNEL)


def channels_in_objects(
    jvm: Jvm, stacks: Iterable[Stack], walk: Callable[[int], Stack], classes: tuple[str, ...] = EVERY_CLASS
) -> dict[int, Channel]:
    """Gives them by tid, for threads in a method of these classes. `walk` gives a stack with its own registers."""
    known: dict[StackFrame, bool] = {}  # by the last frame, which stacks that are alike share

    def is_in(stack: Stack) -> bool:
        if (last := stack.frames[-1]) not in known:
            known[last] = _is_in(stack, classes)
        return known[last]

    tids = (stack.tid for stack in stacks if stack.tid is not None and stack.frames and is_in(stack))
    found = {tid: attempt(lambda: _channel(jvm, walk(tid))) for tid in islice(tids, MAX_READ)}  # noqa: B023
    return {tid: channel for tid, channel in found.items() if channel}


def _is_in(stack: Stack, classes: tuple[str, ...]) -> bool:
    methods = [frame.site.method or "" for frame in _calls(stack) if frame.site.class_name in classes]
    is_reaper = any(method.startswith("waitForProcessExit") for method in methods)  # each child has one
    return not is_reaper and any("ccept" not in method for method in methods)


def _calls(stack: Stack) -> Iterator[StackFrame]:
    java = (frame for frame in stack.frames[:_TOP_FRAMES] if frame.site.class_name)
    return takewhile(lambda frame: is_jdk_class(frame.site.class_name or ""), java)


def _channel(jvm: Jvm, stack: Stack) -> Channel | None:
    objects, calls = jvm.objects, list(_calls(stack))
    values = FrameValues(jvm, stack.frames, (stack.details and stack.details.address) or 0, 0)
    Locals(jvm, lambda oop: oop).fill(calls, values)
    selves = ((frame.site, (frame.locals or {}).get("this")) for frame in calls)
    known = [(site, oop) for site, oop in selves if isinstance(oop, int) and objects.is_object(oop)]
    is_childs = any("$ProcessPipe" in objects.class_name(oop) for _, oop in known)
    for site, oop in known:
        name = site.class_name or ""
        if name in EVERY_CLASS and objects.is_instance(oop, name):
            channel = _of_object(objects, oop, name, site.method or "")
            return Channel(ChannelKind.PIPE, channel.descriptor) if is_childs else channel
    return None


def _of_object(objects: Objects, oop: int, class_name: str, method: str) -> Channel:
    get = partial(objects.get, oop)
    if class_name in PROCESSES:
        return Channel(ChannelKind.PROCESS, processes=(OtherProcess(get("pid")),))
    descriptor = objects.get(get("fd"), "fd")
    if class_name in _FILES:
        kind, path = ChannelKind.FILE_LOCK if method == "lock" else ChannelKind.FILE, get("path")
        return Channel(kind, descriptor, objects.string(path, _LONGEST_PATH) if path else None)
    if class_name == _SOCKET_CHANNEL:
        holder = get("remoteAddress") and objects.get_optional(get("remoteAddress"), "holder")
        peer = _peer(objects, objects.get(holder, "addr"), objects.get(holder, "port")) if holder else None
        return Channel(ChannelKind.SOCKET, descriptor, peer)
    socket = get("impl") if class_name in _SOCKET_STREAMS else oop
    return Channel(
        ChannelKind.SOCKET, descriptor, _peer(objects, objects.get(socket, "address"), objects.get(socket, "port"))
    )


def _peer(objects: Objects, address: int, port: int) -> str | None:
    if not address:
        return None
    if holder := objects.get_optional(address, "holder6"):
        start, _ = objects.first_element(objects.get(holder, "ipaddress"))
        return endpoint(objects.structs.memory.read(start, 16), port)
    return endpoint((objects.get(objects.get(address, "holder"), "address") & 0xFFFFFFFF).to_bytes(4, "big"), port)
