"""Makes a report of a dump, and says what the dump lacks."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator

from dbgplugin.model.kinds import Source
from dbgplugin.model.names import first_few, plural, release_of
from dbgplugin.model.records import replace
from dbgplugin.model.report import Frame, Gauge, Jvm, Lock, Report, Thread, Vitals
from dbgplugin.model.stops import StopReason
from dbgplugin.model.waits import Examined, NoOwner, WaitKind
from dbgplugin.readers.threaddump.dump import Dump, DumpedThread, Form
from dbgplugin.readers.threaddump.pools import pools_in, with_own_tasks
from dbgplugin.readers.threaddump.states import HOLDING, calls_of, normalize
from dbgplugin.readers.threaddump.waits import Waits

_ALWAYS_THERE = "Reference Handler"
_AFTER_JAVA_THREADS = ("VM Thread", "VM Periodic Task Thread")
_JDK_OF_HOTSPOT = {"24": "1.7.0", "25": "1.8.0"}
_FIRST_WITH_OWNERS = 26  # in what Thread.dump_to_file writes
_NAMED = 4


def dump_report(dump: Dump) -> Report:
    """Makes the report of a dump. It changes the dump's threads, so call it once."""
    stacks: dict[Hashable, tuple[tuple[Frame, ...], str]] = {}  # equal frames are one object, and so are equal stacks
    frames, calls = {}, {}
    for thread in dump.threads:
        key = tuple(map(id, thread.frames))
        if key not in stacks:
            stacks[key] = tuple(thread.frames), calls_of(thread)
        frames[thread], calls[thread] = stacks[key]
        normalize(thread, calls[thread])
    jvm, flaws = _jvm(dump), list(_flaws(dump))
    waits = Waits(dump, calls, not flaws, _lists_owners(dump, jvm))
    locked = _Locked(waits)
    has_locks = dump.form is not Form.FORCED and (dump.form is not Form.FILE or any(one.locks for one in dump.threads))
    lacks_owners = any(wait.no_owner is NoOwner.NOT_SHOWN for wait in waits.found.values())
    covered = {
        Examined.ALL_THREADS: not flaws,
        Examined.JAVA_LOCKS: has_locks and not lacks_owners and not waits.unconfirmed,
        Examined.VIRTUAL_THREADS: not dump.has_virtual or any(thread.virtual for thread in dump.threads),
    }
    report = Report(
        tuple(_thread(thread, locked.frames(thread, frames[thread]), waits) for thread in dump.threads),
        jvm,
        warnings=(*flaws, *_doubts(dump, waits)),
        source=Source.THREAD_DUMP,
        pid=dump.pid,
        notes=tuple(_notes(dump, waits, has_locks, covered[Examined.VIRTUAL_THREADS])),
        examined=tuple(name for name, is_covered in covered.items() if is_covered),
        pools=() if flaws else tuple(pools_in(dump)),
        time=dump.time,
        vitals=_vitals(dump),
    )
    return with_own_tasks(report)


def _thread(thread: DumpedThread, frames: tuple[Frame, ...], waits: Waits) -> Thread:
    lacks = thread.lacks
    if thread.mounted_id and thread.carrier_start is None:
        lacks = "the dump lacks the frames of the virtual thread, which lie on top of these"
    elif thread.gaps:
        lacks = lacks or "some of its lines are damaged"
    return Thread(
        None if thread.virtual else thread.tid,
        thread.name,
        lacks is None,
        frames,
        thread.state,
        stop=StopReason.NOT_IN_LOG if lacks else None,
        stop_detail=lacks,
        gaps=tuple(dict.fromkeys(thread.gaps)),
        mounted=thread.mounted,
        carrier_start=thread.carrier_start,
        daemon=thread.daemon if thread.state or thread.java_id else None,
        vm_state=thread.vm_state,
        compiling=thread.compiling,
        virtual=thread.virtual,
        java_id=thread.java_id,
        priority=thread.priority,
        activity=thread.activity,
        address=thread.address,
        mounted_id=thread.mounted_id,
        wait=waits.found.get(thread),
        cpu_seconds=thread.cpu_seconds,
    )


class _Locked:
    """Puts locks into frames. Threads that queue for one lock at one line still share their stack."""

    def __init__(self, waits: Waits) -> None:
        self._waits = waits
        self._stacks: dict[Hashable, tuple[Frame, ...]] = {}

    def frames(self, thread: DumpedThread, plain: tuple[Frame, ...]) -> tuple[Frame, ...]:
        if not thread.locks or not plain:
            return plain
        wait = self._waits.found.get(thread)
        is_owned = wait and wait.kind in (WaitKind.MONITOR, WaitKind.LOCK, WaitKind.CLASS_INIT)
        owner = (wait.owner, wait.owner_tid, wait.owner_id) if wait and is_owned else (None, None, None)
        key = id(plain), owner, *thread.locks
        if key not in self._stacks:
            locks, frames = defaultdict(list), list(plain)
            for at, line in thread.locks:
                assert line.relation
                name, tid, java_id = (None, None, None) if line.relation in HOLDING else owner
                lock = Lock(
                    line.relation, line.class_name, line.address, name, line.mirror_of, owner_tid=tid, owner_id=java_id
                )
                locks[min(at, len(frames) - 1)].append(lock)
            for at, held in locks.items():
                frames[at] = replace(frames[at], locks=tuple(held))
            self._stacks[key] = tuple(frames)
        return self._stacks[key]


def _jvm(dump: Dump) -> Jvm | None:
    """Describes the JVM that wrote the dump.

    Up to JDK 8, a dump has the version of HotSpot, which for 7 and 8 holds the JDK's.
    """
    if not dump.build:
        return None
    if old := re.match(r"(1\d|2[0-5])\.(\d+)-b\d", dump.build):
        is_telling = old[1] == "25" or (old[1] == "24" and old[2] != "0")
        version = f"{_JDK_OF_HOTSPOT[old[1]]}_{old[2]:0>2}" if is_telling else f"HotSpot {dump.build}"
    else:
        version = re.split(r"[-+]", dump.build)[0]
    return Jvm(version, "unknown", dump.jvm_name, build=dump.build)


def _vitals(dump: Dump) -> Vitals | None:
    """Takes the JVM's age from a thread that is as old. The main thread may end before it does."""
    uptime = next((thread.elapsed for thread in dump.threads if thread.name == _ALWAYS_THERE), None)
    sizes = dump.generations.values()
    heap = Gauge(sum(used for used, _ in sizes), sum(most for _, most in sizes)) if sizes else None
    return None if uptime is None and heap is None else Vitals(heap, uptime=uptime)


def _lists_owners(dump: Dump, jvm: Jvm | None) -> bool:
    """Whether it says who holds the locks of java.util.concurrent."""
    if dump.form is Form.FILE:
        return release_of(jvm) >= _FIRST_WITH_OWNERS
    return dump.lists_synchronizers or dump.form is Form.BEAN


def _flaws(dump: Dump) -> Iterator[str]:
    """Describes each sign that threads or lines are missing."""
    names = {thread.name for thread in dump.threads}
    has_end = dump.has_end or (dump.expects_end and not names.isdisjoint(_AFTER_JAVA_THREADS))
    listed = sum(1 for thread in dump.threads if thread.java_id or thread.state)
    if not has_end and (dump.is_cut or (dump.expects_end and dump.form is not Form.BEAN)):
        yield f'the dump is cut short at the thread "{dump.threads[-1].name}", so later ones are missing'
    elif dump.is_headless or (dump.form in (Form.PRINT, Form.FILE) and not dump.has_start):
        yield "the dump's start is missing, so threads may be too"
    elif dump.announced and listed < dump.announced:
        yield f"the dump has only {listed:,} of the {dump.announced:,} Java threads that it announces"
    elif dump.form is not Form.FORCED and _ALWAYS_THERE not in names:
        yield "the dump has only some of the JVM's threads"
    if dump.damaged:
        count = "1 line of the dump is" if dump.damaged == 1 else f"{dump.damaged:,} lines of the dump are"
        yield f"{count} cut short or mixed with other text, so threads, frames or locks may be missing"
    if dump.mixed:
        yield "an exception's stack trace was written into the dump, so some frames may be missing or not its own"


def _doubts(dump: Dump, waits: Waits) -> Iterator[str]:
    if dump.has_open_section:
        yield "the dump is cut short in its section on deadlocks, which may have named the owners of more locks"
    lost = {wait.address for wait in waits.found.values() if wait.no_owner is NoOwner.UNLISTED}
    if lost and not dump.expects_end:
        count = plural(len(lost), "lock")
        yield f"no thread in the dump holds {count} that others wait for; such a dump does not show whether it is whole"


def _notes(dump: Dump, waits: Waits, has_locks: bool, has_virtual: bool) -> Iterator[str]:
    if names := [f'"{claim.waiter}"' for cycle in waits.unconfirmed for claim in cycle if claim.owner is not None]:
        listed = first_few(names, _NAMED)
        yield f"The dump itself reports a deadlock of {listed}, which its stacks are not enough to confirm"
    unowned = any(wait.kind is WaitKind.LOCK and wait.no_owner is NoOwner.NOT_SHOWN for wait in waits.found.values())
    if not has_locks:
        yield "This dump has no locks, so it cannot show who waits for whom; `jcmd PID Thread.print -l` has them"
    elif unowned:
        yield "This dump does not say who holds the locks of java.util.concurrent; `jcmd PID Thread.print -l` does"
    if has_locks and any(wait.kind is WaitKind.CLASS_INIT and wait.no_owner for wait in waits.found.values()):
        yield "A thread waits for a class to be initialised, and this dump does not show by whom"
    if not has_virtual:
        yield "This dump lacks unmounted virtual threads; `jcmd PID Thread.dump_to_file -format=json FILE` has them"
    if dump.form is Form.BEAN and any(thread.lacks for thread in dump.threads):
        yield "ThreadInfo.toString() keeps only 8 frames of a stack; `jcmd PID Thread.print -l` has them all"
    yield "A thread dump has no native locks, queues or sockets' peers; `jstack-walk explain --pid PID` reads those"
