"""Tells from a thread's frames and state alone whether it is in the middle of work, and where."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from itertools import takewhile

from dbgplugin.diagnose.outages.activity import (
    FRAMES_CONSIDERED,
    c_library_call,
    considered,
    is_means,
    jdk_calls,
)
from dbgplugin.model.blocking_calls import Call, has_jdk_call
from dbgplugin.model.frames import Kind
from dbgplugin.model.kinds import Relation
from dbgplugin.model.names import stable_name
from dbgplugin.model.owners import (
    Owner,
    is_application,
    is_application_java,
    is_java,
    is_java_library,
    is_jdk_class,
    is_own,
    own_function,
    owner_of,
    project_of,
)
from dbgplugin.model.patterns import lazy_pattern
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.report import Frame, Thread
from dbgplugin.model.waits import ASLEEP, ChannelKind, PlaceKind, VmState, WaitKind

# A loop that waits for work lies within a few calls of its thread's start. A request has come through many more.
_SHALLOW = 4  # methods of different names, apart from the JDK's and from those that only start or wrap a task
_OUTERMOST = 20
_ENTRY = lazy_pattern(
    r"_?(main|(do|safe|internal)?([rR]un|[cC]all)\w*|invoke\w*|apply\S*|doWork|lambda\$.*|\$anonfun.*)"
)
_FOR_WORK = Call.NEXT_TASK, Call.ACCEPT, Call.SELECTOR, Call.RECEIVE_DATAGRAM
_FOR_A_RESULT = (
    *(Call.RESULT, Call.PUT, Call.AWAIT_POOL, Call.WAIT_FOR_PROCESS, Call.LOOK_UP_HOST),
    *(Call.CONNECT, Call.READ_SOCKET, Call.WRITE_SOCKET, Call.WRITE_FILE, Call.OPEN_FILE, Call.LOCK_FILE),
)
# The rest of each kind. These three are searched for in the JDK's frames on top, one on each line.
_SERVICE_LOOP = lazy_pattern(
    r"\.(mainLoop|getNextEvent|waitForReferencePendingList)$|ReferenceQueue\w*\.remove|WatchService\."
    r"|TCPTransport\.handleMessages$|DelayScheduler\.loop|EPollPort|Poller\.\w*Loop"
    r"|ForkJoinPool\.(scan|runWorker)\n\S+Thread\.run$"
    r"|\$ReferenceHandler|\.waitForProcessExit|\.takeVirtualThreadListToUnblock$",
    re.MULTILINE,
)
_HELD_UP = lazy_pattern(
    r"ForkJoinTask\.invoke|Lock\.(try)?[lL]ock|Shutdown\w*\.|\.reserveMemory|CompletionService\.|\.awaitSpace"
)
_FOR_A_SIGNAL = lazy_pattern(r"CountDownLatch\.await|Semaphore\.|CyclicBarrier\.|Phaser\.|Synchronizer\.acquire")
# What the program's own names for a wait say of it.
_NAMED_IDLE = lazy_pattern(
    r"(?i:idle|(wait|take|poll|get|next)\w{0,4}(task|job|work|event|shutdown|termination)s?$)"
    r"|^(join|accept\w*|select|e?poll(Busy)?Wait\d?|keventWait|ioUringEnter)$"
)
_TAKES = lazy_pattern(r"(take|poll|next|receive|consume|dequeue)(Next|Message|Item|Record|Batch)?|\w*[lL]oop")
_NAMED_BUSY = lazy_pattern(r"(?i:borrow|lease|checkout|acquire|publishEvent|get\w*connection)")
_PROMISE = lazy_pattern(r"(Future|Promise)\w*$")
_JDK_SERVICE = lazy_pattern(
    r"java\.lang\.(ref\.|ProcessHandleImpl|UNIXProcess|VirtualThread)|jdk\.(internal\.ref|jfr)\."
)
_OUTER_CLASS = lazy_pattern(r"^(Socket|AbstractQueued\w+)\$(?=[A-Z])")  # these add only length


class Situation(NamedTuple):
    kind: PlaceKind
    at: tuple[int, ...] = ()  # the frames that tell the place: the call, who made it, and the application's own


class Situations:
    """Finds each thread's situation, once for each distinct stack."""

    def __init__(self) -> None:
        self._known: dict[Hashable, tuple[Situation, str]] = {}
        self._shapes: dict[Hashable, int] = {}  # a number for each
        self._by_stack: dict[int, tuple[int, Sequence[Frame]]] = {}  # with the frames, so that their id stays theirs

    def of(self, thread: Thread) -> tuple[Situation, str]:
        """Gives a thread's situation, and its place in words."""
        wait, shape = thread.wait and thread.wait.kind, self._shape(thread.frames)
        key = thread.state, thread.vm_state, wait, thread.name == "main", _reads_stdin(thread), shape
        if key not in self._known:
            found = situation_of(thread)
            self._known[key] = found, place_text(thread.frames, found.at)
        return self._known[key]

    def _shape(self, frames: Sequence[Frame]) -> int:
        if id(frames) not in self._by_stack:
            shape = [(f.name, f.line, len(f.locks)) if f.locks else id(f) for f in considered(frames)]
            self._by_stack[id(frames)] = self._shapes.setdefault(tuple(shape), len(self._shapes)), frames
        return self._by_stack[id(frames)][0]


def situation_of(thread: Thread) -> Situation:
    frames = considered(thread.frames)
    java = [at for at, frame in enumerate(frames) if is_java(frame)]
    if not java:
        return _without_java(thread, frames)
    in_jdk = list(takewhile(lambda at: is_jdk_class(frames[at].class_name or ""), java))
    own = [at for at in java if is_application_java(frames[at])]
    kind = _kind(thread, frames[java[0]], [frames[at] for at in in_jdk], [frames[at] for at in own])
    if kind is PlaceKind.IDLE and not own and any(_JDK_SERVICE.match(frames[at].name) for at in java):
        return Situation(PlaceKind.JVM)
    if not own and frames[java[-1]].class_name == "jdk.internal.vm.ThreadDumper":  # it is writing this very dump
        return Situation(PlaceKind.JVM)
    if not own:
        call = next((at for at in in_jdk if not is_means(frames[at])), java[0])
        return Situation(kind, (call,))
    native = [at for at, frame in enumerate(frames[: java[0]]) if _is_own_native(frame)]
    first = next((at for at in own if frames[at].kind != Kind.JNI), own[0])
    call = (in_jdk or native[:1] or own[:1])[-1]
    return Situation(kind, tuple(dict.fromkeys([call, *_callers(frames, own, first)])))


def awaits_signal(thread: Thread) -> bool:
    """Whether it is at a latch or the like, the JDK's or one that is built on its synchronizers."""
    return any(map(_FOR_A_SIGNAL.search, jdk_calls(thread)))


def is_in_own_loop(thread: Thread) -> bool:
    """Whether its own code is no more than the likes of `run` and `nextJob`, and so serves no request."""
    methods = (frame.method or "" for frame in considered(thread.frames) if is_application_java(frame))
    return all(_ENTRY.fullmatch(method) or _NAMED_IDLE.search(method) or _TAKES.fullmatch(method) for method in methods)


def place_text(frames: Sequence[Frame], at: Sequence[int], with_lines: bool = True) -> str:
    """Describes a place: "Semaphore.acquire, from Shop.borrow (Shop.java:49)".

    A library that was called has no line.
    """

    def word(index: int) -> str:
        frame = own_function(frames[index])
        is_lined = is_own(frame) and (index == at[-1] or not is_java_library(frame)) and frame.kind != Kind.JNI
        has_line = with_lines and is_lined and frame.file and frame.line is not None
        return _short_name(frame) + (f" ({frame.file}:{frame.line})" if has_line else "")

    return ", from ".join(map(word, at)) or "no frame"


def _short_name(frame: Frame) -> str:
    if not is_java(frame):
        return stable_name(frame) if frame.symbol else frame.name
    name = stable_name(frame).rpartition(".")[0].rpartition(".")[2]
    return f"{_OUTER_CLASS.sub('', name) if is_jdk_class(frame.class_name or '') else name}.{frame.method}"


def _callers(frames: Sequence[Frame], own: Sequence[int], first: int) -> tuple[int, ...]:
    """Finds the application's frame past the first, which may be a library's. Of a known one, its entry tells most."""
    project, is_known = project_of(frames[first]), is_java_library(frames[first])
    beyond = (at for at in own if at > first and project and project_of(frames[at]) != project)
    application = next((at for at in beyond if not is_java_library(frames[at])), None)
    if application is None:
        return (first,)
    return own[own.index(application) - 1] if is_known else first, application


def _is_own_native(frame: Frame) -> bool:
    return is_application(frame) and owner_of(frame.module) is not Owner.AGENT


def _without_java(thread: Thread, frames: Sequence[Frame]) -> Situation:
    own = next((at for at, frame in enumerate(frames) if _is_own_native(frame)), None)
    if own is None or frames[own].symbol in ("main", "_start"):  # the launcher's
        return Situation(PlaceKind.JVM)
    if thread.wait and thread.wait.kind is not WaitKind.JOIN:
        return Situation(PlaceKind.BLOCKED, (own,))
    return Situation(PlaceKind.IDLE if thread.wait or c_library_call(frames) else PlaceKind.RUNNING, (own,))


def _kind(thread: Thread, top: Frame, in_jdk: Sequence[Frame], own: Sequence[Frame]) -> PlaceKind:
    names = [frame.name for frame in in_jdk]
    calls = "\n".join(names)
    is_asleep = thread.state in ASLEEP
    waits_for = thread.wait.kind if thread.wait and thread.wait.kind is not WaitKind.JVM_LOCK else None  # that passes
    if not is_asleep and not waits_for and (top.kind != Kind.JNI or thread.vm_state == VmState.IN_JAVA):
        return PlaceKind.RUNNING
    is_own_poll = not in_jdk and not waits_for and top.kind == Kind.JNI and _NAMED_IDLE.search(top.method or "")
    if is_own_poll or has_jdk_call(names, _FOR_WORK) or _SERVICE_LOOP.search(calls):
        return PlaceKind.IDLE
    if thread.state == "BLOCKED" or waits_for in (WaitKind.MONITOR, WaitKind.MUTEX):
        return PlaceKind.BLOCKED
    if has_jdk_call(names, _FOR_A_RESULT) or _HELD_UP.search(calls) or waits_for not in (None, WaitKind.JOIN):
        return PlaceKind.WAITING
    if not is_asleep and "FileInputStream.read" not in calls and not c_library_call(thread.frames):
        return PlaceKind.RUNNING
    return PlaceKind.WAITING if _is_mid_work(thread, calls, own) else PlaceKind.IDLE


def _is_mid_work(thread: Thread, calls: str, own: Sequence[Frame]) -> bool:
    """Judges a wait that an idle thread might be in as well: a sleep, a condition, a latch or an empty queue."""
    if thread.channel:
        return not _reads_stdin(thread)
    if "FileInputStream.read" in calls and _holds_childs_pipe(thread):
        return True
    methods = {frame.method or "" for frame in own if not _ENTRY.fullmatch(frame.method or "")}
    if any(_NAMED_BUSY.match(method) for method in methods):
        return True
    # A request may call a getTask or a select too.
    may_be_a_loop = thread.name == "main" or len(methods) <= 2 * _SHALLOW
    if may_be_a_loop and any(_NAMED_IDLE.search(frame.method or "") for frame in own[:_SHALLOW]):
        return False
    if len(methods) > _SHALLOW or _holds_a_lock(thread, own):
        return True
    if thread.name == "main" or thread.state == "TIMED_WAITING":  # it keeps the JVM alive, or wakes now and then
        return False
    is_in_own_call = bool(own) and own[0].kind == Kind.JNI and not calls
    is_promised = bool(own and _PROMISE.search(own[0].class_name or ""))
    if is_in_own_call or is_promised or _FOR_A_SIGNAL.search(calls) or "FileInputStream.read" in calls:
        return True
    # A pool's threads have its queue to wait at, so a task that waits at a monitor or a condition lacks something.
    is_task = any(frame.method == "runWorker" for frame in thread.frames[-_OUTERMOST:])
    return is_task and not has_jdk_call([calls], [Call.TAKE]) and not is_in_own_loop(thread)


def _holds_childs_pipe(thread: Thread) -> bool:
    """Tells a child's output from the standard input where no descriptor is known, as in a thread dump."""
    locks = (lock for frame in thread.frames[:_OUTERMOST] for lock in frame.locks)
    return any(lock.class_name.endswith("$ProcessPipeInputStream") for lock in locks)


def _reads_stdin(thread: Thread) -> bool | None:
    """Whether it reads its standard input; None if it is blocked on no descriptor that is known."""
    channel = thread.channel
    return None if channel is None else channel.descriptor == 0 and channel.kind is not ChannelKind.PROCESS


def _holds_a_lock(thread: Thread, own: Sequence[Frame]) -> bool:
    """Whether its own code holds a monitor, other than the one that Object.wait has let go of."""
    held = {lock.address for frame in own for lock in frame.locks if lock.relation == Relation.LOCKED}
    locks = (lock for frame in thread.frames[:FRAMES_CONSIDERED] for lock in frame.locks)
    waited = {lock.address for lock in locks if lock.relation == Relation.WAITING_ON}
    return bool(held - waited) and None not in waited
