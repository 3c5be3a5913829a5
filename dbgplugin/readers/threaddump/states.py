"""Gives each thread the state and the locks that a live JVM would, where a form of dump words them otherwise."""

from __future__ import annotations

import re
from itertools import takewhile

from dbgplugin.model.frames import Kind
from dbgplugin.model.kinds import Relation
from dbgplugin.model.owners import is_java, is_jdk_class
from dbgplugin.model.report import Frame
from dbgplugin.model.waits import EXECUTING, VmState
from dbgplugin.readers.threaddump.dump import DumpedThread, Form, LockLine

HOLDING = (Relation.LOCKED, Relation.ELIMINATED)
_TOP_FRAMES = 32
_PARKED = re.compile(r"\S*\.(Unsafe\.park|VirtualThread\.(park\w*|yieldContinuation)|Continuation\.yield0?)\n")
_UNMOUNTED = re.compile(r"\S*\.(VirtualThread\.(park(Nanos)?|\w*[yY]ield\w*)|Continuation\.yield0?)\n")
_VIRTUAL_ROOT = re.compile(r"java\.lang\.VirtualThread(\$|\.run$)|jdk\.internal\.vm\.Continuation\.enter")
_CONDITIONS = {"runnable": "RUNNABLE", "waiting for monitor entry": "BLOCKED"}


def calls_of(thread: DumpedThread) -> str:
    """Lists the JDK's frames on top of a stack, each on a line."""
    java = filter(is_java, thread.frames[:_TOP_FRAMES])
    return "".join(f"{frame.name}\n" for frame in takewhile(lambda frame: is_jdk_class(frame.class_name or ""), java))


def normalize(thread: DumpedThread, calls: str) -> None:
    top = next(filter(is_java, thread.frames), None)
    if thread.form is Form.FILE and thread.frames and _VIRTUAL_ROOT.match(thread.frames[-1].name):
        thread.virtual, thread.name = True, thread.name or f"#{thread.java_id}"  # JSON did not say so at first
    if top and thread.state is None and not thread.gaps:
        thread.state = _state(thread, top, calls)
    if thread.locks:
        _normalize_locks(thread, calls)
    if top is None or thread.state != "RUNNABLE" or thread.vm_state or thread.condition not in (None, "runnable"):
        return
    if thread.virtual and (thread.form is Form.PRINT or _UNMOUNTED.match(calls)):
        return  # it waits for a carrier
    if top.kind != Kind.JNI or thread.virtual:
        thread.vm_state = VmState.IN_NATIVE if top.kind == Kind.JNI else VmState.IN_JAVA


def _state(thread: DumpedThread, top: Frame, calls: str) -> str | None:
    """Tells a state from the frames. A thread at a line of Java may be running or blocked, which they don't show."""
    if _PARKED.match(calls):
        return "TIMED_WAITING" if re.search(r"\.park(Nanos|Until)\n", calls) else "WAITING"
    if calls.startswith("java.lang.Thread.sleep"):
        return "TIMED_WAITING"
    if calls.startswith("java.lang.Object.wait"):
        # The methods without a time limit call those that have one.
        least = 2 if top.method == "wait" else 3
        is_untimed = calls.count("Object.wait") >= least or calls.count("Thread.join\n") > 1
        return "WAITING" if is_untimed else "TIMED_WAITING"
    if any(lock.relation is Relation.WAITING_TO_LOCK for _, lock in thread.locks):
        return "BLOCKED"
    if top.kind == Kind.JNI or thread.vm_state in EXECUTING or thread.carrier_start:
        return "RUNNABLE"
    return "BLOCKED" if thread.vm_state == VmState.BLOCKED else _CONDITIONS.get(thread.condition or "")


def _normalize_locks(thread: DumpedThread, calls: str) -> None:
    """Leaves a thread one lock that it waits for, on top, and those that it has locked."""
    held = [(at, lock) for at, lock in thread.locks if lock.relation in HOLDING and lock.class_name]
    wanted = [(at, lock) for at, lock in thread.locks if lock.relation not in HOLDING]
    awaited: LockLine | None = next((lock for _, lock in wanted if lock.address is not None or lock.mirror_of), None)
    if calls.startswith("java.lang.Object.wait"):
        # JDK 9 to 11 say "re-lock" of the frames that locked it. Compiled code may not know the object at all.
        held += [(at, lock._replace(relation=Relation.LOCKED)) for at, lock in wanted if at and lock.class_name]
        awaited = awaited or next((lock for _, lock in held), None)
        relation = Relation.WAITING_TO_RELOCK if thread.state == "BLOCKED" else Relation.WAITING_ON
        awaited = awaited and awaited._replace(relation=relation)
    elif awaited and awaited.class_name == "java.lang.VirtualThread" and awaited.owner_id:
        thread.mounted_id, thread.mounted = awaited.owner_id, awaited.owner or f"#{awaited.owner_id}"
        thread.state = awaited = None  # that is how ThreadMXBean shows a carrier
    elif awaited and awaited.relation is Relation.WAITING_ON and _PARKED.match(calls):
        awaited = awaited._replace(relation=Relation.PARKING)
    thread.locks = [(0, awaited), *held] if awaited else held
