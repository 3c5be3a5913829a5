"""What a thread is doing, and where, in words."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice, takewhile

from dbgplugin.diagnose.outages import channels
from dbgplugin.model.blocking_calls import Call, c_call, has_jdk_call, jdk_call
from dbgplugin.model.frames import Kind
from dbgplugin.model.names import plural, with_article
from dbgplugin.model.owners import is_application_java, is_java, is_java_library, is_own, is_system, own_function
from dbgplugin.model.patterns import lazy_pattern
from dbgplugin.model.report import Blocker, Frame, Thread, Wait
from dbgplugin.model.waits import BlockerKind, LockType, NoOwner, VmState, WaitKind

FRAMES_CONSIDERED = 100
_DOING = {
    Call.RECEIVE_DATAGRAM: "reading a socket",
    Call.READ_SOCKET: "reading a socket",
    Call.WRITE_SOCKET: "writing to a socket",
    Call.CONNECT: "connecting a socket",
    Call.ACCEPT: "waiting for a connection",
    Call.LOOK_UP_HOST: "looking up a host's name",
    Call.SELECTOR: "waiting on a selector",
    Call.POLL: "waiting for input or output",
    Call.SELECT: "waiting for input or output",
    Call.READ_FILE: "reading a file or pipe",
    Call.WRITE_FILE: "writing a file or pipe",
    Call.OPEN_FILE: "opening a file",
    Call.LOCK_FILE: "locking a file",
    Call.READ: "reading a file, pipe or socket",
    Call.WRITE: "writing to a file, pipe or socket",
    Call.WAIT_FOR_PROCESS: "waiting for a process to end",
    Call.NEXT_TASK: "waiting for its pool's next task",
    Call.AWAIT_POOL: "waiting for a pool to end",
    Call.SLEEP: "sleeping",
    Call.RESULT: "waiting for a task's result",
    Call.TAKE: "waiting on an empty queue",
    Call.PUT: "waiting for room in a queue",
    Call.LATCH: "waiting for a latch",
    Call.PERMIT: "waiting for a permit",
    Call.SEMAPHORE: "waiting for a semaphore",
    Call.CONDITION: "waiting on a condition",
    Call.OBJECT_WAIT: "waiting to be notified",
    Call.PARK: "parked",
}
_MEANS = lazy_pattern(
    r"\.(Unsafe|LockSupport|AbstractQueued\w+(\$\w+)?|VirtualThread|Continuation)\.[^.]+$|\.(un)?managedBlock$"
)
_SYNCHRONIZER = lazy_pattern(r"^java\.util\.concurrent\.(locks\.)?|\$(Nonfair|Fair)?Sync$")
_ABSENCES: dict[NoOwner | None, str] = {
    NoOwner.UNRECORDED: "which records no owner",
    NoOwner.READERS: "which readers hold; it does not record who they are",
    NoOwner.EXITED: "whose owner has exited without releasing it",
    NoOwner.UNKNOWN_THREAD: "whose owner is no thread that could be found in this process",
    NoOwner.FREE: "which is free at this moment",
    NoOwner.UNREADABLE: "whose owner could not be read",
    NoOwner.UNLISTED: "which no thread in the dump holds",
    NoOwner.NOT_SHOWN: "whose owner the dump does not show",
}
_OBJECTS = {
    WaitKind.MONITOR: "the monitor of a {on}{at}",
    WaitKind.LOCK: "the {on}{at}",
    WaitKind.MUTEX: "the mutex {on}{at}",
    WaitKind.RWLOCK: "the read-write lock {on}{at}",
    WaitKind.LOADER_LOCK: "the dynamic loader's lock",
    WaitKind.JVM_LOCK: "a lock of the JVM's own{at}",
    WaitKind.CLASS_INIT: "the initialisation of {on}",
    WaitKind.JOIN: "the end of a thread",
    WaitKind.SAFEPOINT: "a safepoint",
    WaitKind.JNI_CRITICAL: "a collection",
    WaitKind.FUTURE: "a task",
}
_LINKS = {
    WaitKind.JOIN: "{owner} to end",
    WaitKind.CLASS_INIT: "{owner} to initialise {on}",
    WaitKind.SAFEPOINT: "{owner} to reach a safepoint",
    WaitKind.JNI_CRITICAL: "{owner} to leave a JNI critical region",
    WaitKind.FUTURE: "a task that {owner} is running",
}


def who(thread: Thread) -> str:
    if thread.virtual:
        return f'virtual thread "{thread.name}"'
    known_as = f"tid {thread.tid}" if thread.tid is not None else f"#{thread.java_id}" if thread.java_id else None
    if thread.mounted is not None:
        return f'virtual thread "{thread.acting_name}"' + (f" (on {known_as})" if known_as else "")
    return f'"{thread.name}"' + (f" ({known_as})" if known_as else "")


def awaited(wait: Wait, owner: str | None) -> str:
    """Describes a wait, to follow "waits for". `owner` is how to call the thread or pool that it waits for, if any."""
    on = _SYNCHRONIZER.sub("", wait.on) if wait.kind == WaitKind.LOCK else wait.on
    has_name = wait.kind in (WaitKind.MUTEX, WaitKind.RWLOCK) and on not in tuple(LockType)
    at = "" if wait.address is None or has_name else f" at {wait.address:#x}"
    if wait.kind in (WaitKind.MUTEX, WaitKind.RWLOCK) and not has_name:
        thing = f"the {on}{at}"
    else:
        thing = _OBJECTS.get(wait.kind, "{on}").format(on=on, at=at)
    if wait.pool is not None:
        text = f"a task that is queued in {owner or 'a pool'}"
    elif wait.exited_owner is not None:
        text = f'{thing}, whose owner "{wait.exited_owner}" has exited without releasing it'
    elif owner is None:
        text = f"{thing}, {_ABSENCES.get(wait.no_owner, 'whose owner is not in this report')}"
    elif wait.kind in _LINKS:
        text = _LINKS[wait.kind].format(owner=owner, on=on)
    else:
        text = f"{thing}, {'behind' if wait.queued else 'held by'} {owner}"
    return text + (" [with a time limit]" if wait.timed else "") + (" [guess]" if wait.guess else "")


def blocked_on(blocker: Blocker) -> str:
    """Describes a blocker, to follow "waits for"."""
    name, count = with_article(blocker.class_name.rpartition(".")[2]), blocker.count
    if blocker.kind is BlockerKind.FUTURE:
        return f"{name} that is not complete"
    if count is None:
        return name
    if blocker.kind is BlockerKind.SEMAPHORE:
        return f"{name} with {plural(count, 'permit')} free"
    if blocker.kind is BlockerKind.QUEUE:
        return f"room in {name} that holds {count:,} of {blocker.capacity or count:,}"
    return f"{name} whose count is {count:,}"


def doing(thread: Thread) -> str:
    """Describes what a thread is doing, to follow "is"."""
    call = jdk_call(jdk_calls(thread)) or c_library_call(thread.frames)
    words = _activity(thread, call)
    return channels.using(thread.channel, call, words) if thread.channel else words


def _activity(thread: Thread, call: Call | None) -> str:
    if thread.wants_carrier:
        return "waiting for a carrier"
    if is_bare_carrier(thread):
        return "in a virtual thread whose stack the dump does not show"
    if thread.vm_state == VmState.IN_JAVA:
        return "running Java code"
    if thread.blocker:
        return f"waiting for {blocked_on(thread.blocker)}"
    if call in _DOING:
        return _DOING[call]
    if thread.vm_state in (VmState.IN_VM, VmState.BLOCKED):
        return "running in the JVM" if thread.vm_state == VmState.IN_VM else "waiting in the JVM"
    if call:
        return "waiting in native code"
    return "in native code" if thread.frames else "somewhere that could not be read"


def is_bare_carrier(thread: Thread) -> bool:
    """Whether it is a carrier in a dump that lacks the frames of its virtual thread."""
    return thread.mounted is not None and thread.state is None and thread.carrier_start is None


def considered(frames: Sequence[Frame]) -> Sequence[Frame]:
    """Gives the top of a stack. It reaches the application past a recursion in the JDK, as of a regular expression."""
    if len(frames) <= FRAMES_CONSIDERED:
        return frames
    return frames[: next((at for at, frame in enumerate(frames) if is_application_java(frame)), 0) + FRAMES_CONSIDERED]


def jdk_calls(thread: Thread) -> list[str]:
    """Names the Java frames above the application's innermost one."""
    above = takewhile(lambda frame: not is_application_java(frame), thread.frames[:FRAMES_CONSIDERED])
    return [frame.name for frame in above if is_java(frame)]


def is_in(thread: Thread, *calls: Call) -> bool:
    """Whether the JDK's frames on top of a stack have one of these calls."""
    return has_jdk_call(jdk_calls(thread), calls)


def c_library_frame(frames: Sequence[Frame]) -> Frame | None:
    """Finds the outermost call that can block, among the system's frames on top of a stack."""
    calls = [frame for frame in takewhile(is_system, frames[:FRAMES_CONSIDERED]) if c_call(frame.symbol)]
    return calls[-1] if calls else None


def c_library_call(frames: Sequence[Frame]) -> Call | None:
    frame = c_library_frame(frames)
    return c_call(frame.symbol) if frame else None


def asking_frame(frames: Sequence[Frame]) -> int | None:
    """Finds the innermost frame of the program's own, or else the innermost Java frame."""
    top = considered(frames)
    is_the_jdks = next((not is_application_java(frame) for frame in top if is_java(frame)), False)
    for at, frame in enumerate(top):
        if is_application_java(frame) or (is_own(frame) and not is_the_jdks):
            return at
    return next((at for at, frame in enumerate(top) if is_java(frame)), None)


def is_means(frame: Frame) -> bool:
    """Whether it is one of the JDK's frames through which every wait goes, and so says nothing of this one."""
    return bool(_MEANS.search(frame.name))


def where(thread: Thread) -> str:
    """Describes the asking frame, and the nearest Java line if it has none: " in f (a.c:1), from C.m (C.java:2)"."""
    first = asking_frame(thread.frames)
    if first is None or is_bare_carrier(thread):
        return ""
    frame = thread.frames[first]
    if is_means(frame):  # the stack is all the JDK's
        frame = next((one for one in thread.frames[first:] if is_java(one) and not is_means(one)), frame)
        return f" in {_placed(frame)}"
    text = f" in {_placed(frame)}"
    if frame.line is None and thread.holdup and thread.holdup.loop_lines and frame is thread.frames[0]:
        lines = ", ".join(map(str, thread.holdup.loop_lines))
        text = f" in {frame.name} (which loops at {frame.file or 'line'}:{lines})"
    callers = islice(thread.frames, first + 1, first + FRAMES_CONSIDERED)
    if is_java(frame) and frame.line is not None:
        own = (caller for caller in callers if is_application_java(caller) and not is_java_library(caller))
        caller = next(own, None) if is_java_library(frame) else None
        return f"{text}, from {_placed(caller)}" if caller else text
    lined = [caller for caller in callers if is_java(caller) and caller.kind != Kind.JNI and caller.line is not None]
    caller = next(filter(is_application_java, lined), None) or next(iter(lined), None)
    return f"{text}, from {_placed(caller)}" if caller else text


def _placed(frame: Frame) -> str:
    frame = own_function(frame)
    if frame.file is None or frame.line is None:
        return frame.name
    return f"{frame.name} ({'near ' if frame.approximate else ''}{frame.file}:{frame.line})"
