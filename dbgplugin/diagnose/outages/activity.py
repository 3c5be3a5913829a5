"""What a thread is doing, and where, in words."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import islice, takewhile

from dbgplugin.diagnose.outages.channels import Io, using
from dbgplugin.model.frames import Kind
from dbgplugin.model.names import plural
from dbgplugin.model.owners import is_application_java, is_java, is_java_library, is_own, is_system
from dbgplugin.model.patterns import lazy_pattern
from dbgplugin.model.report import Blocker, Frame, Thread, Wait
from dbgplugin.model.waits import BlockerKind, NoOwner, WaitKind

FRAMES_CONSIDERED = 100
AT_EMPTY_QUEUE = r"(Queue|Deque)\.(take|poll)"
# The first that matches any of the JDK's frames on top wins, so a purpose comes before its means.
_IN_THE_JDK = {
    r"(Socket(Impl|InputStream|ChannelImpl|Dispatcher)|DatagramChannelImpl)\.(\w*[rR]ead|receive)": "reading a socket",
    r"Socket(Impl|OutputStream|ChannelImpl|Dispatcher)\.\w*[wW]rite": Io.WRITE_SOCKET,
    r"(Socket\w*|Net)\.\w*[cC]onnect": Io.CONNECT,
    r"(Socket\w*|Net)\.\w*[aA]ccept": "waiting for a connection",
    r"Inet\dAddressImpl\.": "looking up a host's name",
    r"SelectorImpl\.": "waiting on a selector",
    r"Process(Impl)?\.waitFor|UNIXProcess\.waitFor": "waiting for a process to end",
    r"File\w*\.(read|pread)": "reading a file or pipe",
    r"File\w*\.(write|pwrite|force|sync)": Io.WRITE_FILE,
    r"File\w*\.open": "opening a file",
    r"ThreadPoolExecutor\.getTask|ForkJoinPool\.awaitWork": "waiting for its pool's next task",
    r"\.awaitTermination": "waiting for a pool to end",
    r"Thread\.sleep": "sleeping",
    r"(Future\w*|ForkJoinTask)\.(get|join|await)": "waiting for a task's result",
    AT_EMPTY_QUEUE: "waiting on an empty queue",
    r"(Queue|Deque)\.(put|offer)": "waiting for room in a queue",
    r"CountDownLatch\.await": "waiting for a latch",
    r"Semaphore\.\w*[aA]cquire": "waiting for a permit",
    r"ConditionObject\.await": "waiting on a condition",
    r"lang\.Object\.wait": "waiting to be notified",
    r"LockSupport\.park": "parked",
}
_IN_THE_C_LIBRARY = {
    r"recv(from|msg)?": "reading a socket",
    r"send(to|msg)?": Io.WRITE_SOCKET,
    r"p?readv?(64)?": "reading a file, pipe or socket",
    r"p?writev?(64)?|f(data)?sync": Io.WRITE_ANY,
    r"connect": Io.CONNECT,
    r"accept4?": "waiting for a connection",
    r"getaddrinfo": "looking up a host's name",
    r"p?(poll|select)|epoll_p?wait2?": "waiting for input or output",
    r"\w*sleep|pause|sigsuspend": "sleeping",
    r"wait(pid|id|4)": "waiting for a process to end",
    r"pthread_cond_\w*wait\w*": "waiting on a condition",
    r"\w*sem_\w*wait\w*": "waiting for a semaphore",
    r"flock|lockf|fcntl(64)?": "locking a file",
}
_MEANS = lazy_pattern(
    r"\.(Unsafe|LockSupport|AbstractQueued\w+(\$\w+)?|VirtualThread|Continuation)\.[^.]+$|\.(un)?managedBlock$"
)
_SYNCHRONIZER = re.compile(r"^java\.util\.concurrent\.(locks\.)?|\$(Nonfair|Fair)?Sync$")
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
    has_name = wait.kind in (WaitKind.MUTEX, WaitKind.RWLOCK) and not on.startswith("pthread_")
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
    name, count = blocker.class_name.rpartition(".")[2], blocker.count
    if blocker.kind is BlockerKind.FUTURE:
        return f"a {name} that is not complete"
    if count is None:
        return f"a {name}"
    if blocker.kind is BlockerKind.SEMAPHORE:
        return f"a {name} with {plural(count, 'permit')} free"
    if blocker.kind is BlockerKind.QUEUE:
        article = "an" if name.startswith(tuple("AEIOU")) else "a"
        return f"room in {article} {name} that holds {count:,} of {blocker.capacity or count:,}"
    return f"a {name} whose count is {count:,}"


def doing(thread: Thread) -> str:
    """Describes what a thread is doing, to follow "is"."""
    return using(thread.channel, _activity(thread)) if thread.channel else str(_activity(thread))


def _activity(thread: Thread) -> str:
    frames = thread.frames[:FRAMES_CONSIDERED]
    if thread.wants_carrier:
        return "waiting for a carrier"
    if is_bare_carrier(thread):
        return "in a virtual thread whose stack the dump does not show"
    in_jdk = "\n".join(jdk_calls(thread))
    if thread.vm_state == "in_Java":
        return "running Java code"
    if thread.blocker:
        return f"waiting for {blocked_on(thread.blocker)}"
    if found := next((words for pattern, words in _IN_THE_JDK.items() if re.search(pattern, in_jdk)), None):
        return found
    if words := c_library_call(frames):
        return words
    if thread.vm_state in ("in_vm", "blocked"):
        return "running in the JVM" if thread.vm_state == "in_vm" else "waiting in the JVM"
    return "in native code" if frames else "somewhere that could not be read"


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


def c_library_call(frames: Sequence[Frame]) -> str | None:
    """Describes the call of the C library on top of a stack, if it is one that can block."""
    for frame in reversed(list(takewhile(is_system, frames))):
        for pattern, words in _IN_THE_C_LIBRARY.items():
            if re.fullmatch(f"(__GI_|__libc_)*_*({pattern})(_nocancel)?", frame.symbol or ""):
                return words
    return None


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
    if frame.file is None or frame.line is None:
        return frame.name
    return f"{frame.name} ({'near ' if frame.approximate else ''}{frame.file}:{frame.line})"
