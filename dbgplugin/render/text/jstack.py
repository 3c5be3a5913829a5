"""The report in the format of the JVM's own thread dump, for the tools that read those."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from dbgplugin.arch import linux_arches
from dbgplugin.diagnose.outages.activity import awaited
from dbgplugin.diagnose.outages.findings import affected
from dbgplugin.diagnose.outages.wait_graph import WaitGraph
from dbgplugin.model.frames import Kind
from dbgplugin.model.kinds import InDump, Relation
from dbgplugin.model.names import release_of
from dbgplugin.model.owners import is_java
from dbgplugin.model.report import Frame, Lock, Report, Thread
from dbgplugin.model.waits import Activity, FindingKind, VmState
from dbgplugin.render.escape import printable

_RELATIONS = {
    Relation.LOCKED: "locked",
    Relation.ELIMINATED: "eliminated",
    Relation.WAITING_TO_LOCK: "waiting to lock",
    Relation.WAITING_ON: "waiting on",
    Relation.WAITING_TO_RELOCK: "waiting to re-lock in wait()",
    Relation.PARKING: "parking to wait for ",
}
_IN_WAIT = (Relation.WAITING_ON, Relation.WAITING_TO_RELOCK)
_CONDITIONS = {
    Activity.PARKING: "waiting on condition",
    Activity.SLEEPING: "waiting on condition",
    Activity.ON_OBJECT_MONITOR: "in Object.wait()",
}
# The text of a dump is not in any table of the JVM, so here alone the release decides.
_RELOCK_IN_CALLERS = range(9, 12)  # these say so of the frames that locked the object, notified or not
_FIRST_WITH_RELOCK = 12
_FIRST_WITH_DECIMAL_IDS = 19


def render(report: Report) -> Iterator[str]:
    """Gives pieces of text, each ending a line, for a report that has been diagnosed."""
    return _Dump(report).pieces()


class _Dump:
    def __init__(self, report: Report) -> None:
        self._report = report
        self._release = release_of(report.jvm) or _FIRST_WITH_DECIMAL_IDS
        self._lines: dict[int, str] = {}  # equal frames are mostly one object
        is_narrow = report.jvm and any(arch.name == report.jvm.arch and arch.word_size == 4 for arch in linux_arches())
        self._hex = "#010x" if is_narrow else "#018x"

    def pieces(self) -> Iterator[str]:
        report, jvm = self._report, self._report.jvm
        about = f" {jvm.name or 'JVM'} ({jvm.build or jvm.version})" if jvm else ""
        yield f"Full thread dump{printable(about)}:\n\n"
        for thread in report.threads:
            yield f"{self._heading(thread)}\n{self._body(thread)}\n"
        if deadlocks := [finding for finding in report.findings if finding.kind is FindingKind.DEADLOCK]:
            graph = WaitGraph(report)
            for finding in deadlocks:
                yield from self._deadlock([graph.threads[at] for at in affected(graph, finding)])
            yield f"Found {len(deadlocks)} deadlock{'s' if deadlocks[1:] else ''}.\n\n"
        for warning in report.warnings:
            yield f"Warning: {printable(warning)}\n"

    def _heading(self, thread: Thread) -> str:
        decimal = self._release >= _FIRST_WITH_DECIMAL_IDS
        words = [f'"{printable(thread.name)}"']
        if thread.java_id is not None:
            words.append(f"#{thread.java_id}" + (f" [{thread.tid}]" if decimal and thread.tid else ""))
        if thread.daemon:
            words.append("daemon")
        if thread.priority is not None:
            words.append(f"prio={thread.priority}")
        if thread.address is not None:
            words.append(f"tid={thread.address:{self._hex}}")
        words.append("virtual" if thread.tid is None else f"nid={thread.tid if decimal else hex(thread.tid)}")
        if thread.state == "BLOCKED" and not _is_in_wait(thread):
            words.append("waiting for monitor entry")
        else:
            idle = "waiting on condition" if thread.vm_state == VmState.BLOCKED else "runnable"
            words.append(_CONDITIONS.get(thread.activity or "", idle))
        if thread.state is not None:
            words.append(f"[{(thread.last_java_sp or 0) & ~0xFFF:{self._hex}}]")
        return " ".join(words)

    def _body(self, thread: Thread) -> str:
        if thread.mounted is not None:
            split = thread.carrier_start or 0
            text = f"   Carrying virtual thread #{thread.mounted_id}\n{self._frames(thread.frames[split:])}"
            if split:
                text += f"   Mounted virtual thread #{thread.mounted_id}\n{self._frames(thread.frames[:split])}"
        else:
            activity = f" ({thread.activity})" if thread.activity else ""
            text = f"   java.lang.Thread.State: {thread.state}{activity}\n" if thread.state else ""
            text += self._frames(thread.frames)
        if thread.compiling:
            text += f"   Compiling: {printable(thread.compiling)}\n"
        if thread.stop and thread.state:
            text += f"   Incomplete stack ({thread.stop}): {printable(thread.stop_detail or '')}\n"
        return text

    def _frames(self, frames: Sequence[Frame]) -> str:
        lines = []
        released = None  # the object that Object.wait has let go of
        for frame in frames:
            line = self._lines.get(id(frame))
            if line is None:
                line = self._lines[id(frame)] = _frame_line(frame)
            lines.append(line)
            for lock in frame.locks:
                if lock.in_dump is not InDump.ABSENT:
                    lines.append(f"\t- {printable(self._lock(lock, released))}\n")
                if lock.relation in _IN_WAIT:
                    released = lock.address
        return "".join(lines)

    def _lock(self, lock: Lock, released: int | None) -> str:
        relation = lock.relation
        if relation is Relation.WAITING_TO_INITIALIZE:
            return f"waiting on the Class initialization monitor for {lock.mirror_of}"
        if lock.address is None:
            return f"eliminated <owner is scalar replaced> (a {lock.class_name})"
        if lock.in_dump is InDump.NO_OBJECT:
            return "waiting on <no object reference available>"
        if relation in _IN_WAIT and self._release < _FIRST_WITH_RELOCK:
            relation = Relation.WAITING_ON
        elif relation is Relation.LOCKED and lock.address == released and self._release in _RELOCK_IN_CALLERS:
            relation = Relation.WAITING_TO_RELOCK
        stands_for = f" for {lock.mirror_of}" if lock.mirror_of and relation is not Relation.PARKING else ""
        return f"{_RELATIONS[relation]} <{lock.address:{self._hex}}> (a {lock.class_name}{stands_for})"

    def _deadlock(self, cycle: Sequence[Thread]) -> Iterator[str]:
        yield "\nFound one Java-level deadlock:\n=============================\n"
        for thread, holder in zip(cycle, [*cycle[1:], *cycle[:1]]):
            name, wanted = printable(thread.acting_name), printable(self._wanted(thread))
            if thread.wait and thread.wait.pool is not None:
                yield f'"{name}":\n  {wanted},\n  all of whose threads are stuck\n'
                continue
            held_by = thread.wait.owner if thread.wait and thread.wait.owner else holder.acting_name
            yield f'"{name}":\n  {wanted},\n  which is held by "{printable(held_by)}"\n'
        yield "\nJava stack information for the threads listed above:\n" + "=" * 51 + "\n"
        for thread in cycle:
            yield f'"{printable(thread.acting_name)}":\n{self._frames(thread.frames)}'
        yield "\n"

    def _wanted(self, thread: Thread) -> str:
        top = next(filter(is_java, thread.frames), None)
        lock = next((lock for lock in top.locks if lock.owner), None) if top else None
        if lock is None:  # the JVM itself would not see this wait
            other = "another thread" if thread.wait and thread.wait.pool is None else None
            return f"waiting for {awaited(thread.wait, other) if thread.wait else 'a lock'}"
        if lock.relation is Relation.WAITING_TO_INITIALIZE:
            return f"waiting for the initialization of {lock.mirror_of}"
        address = format(lock.address, self._hex)
        if lock.monitor is None:
            return f"waiting for ownable synchronizer {address}, (a {lock.class_name})"
        return f"waiting to lock monitor {lock.monitor:{self._hex}} (object {address}, a {lock.class_name})"


def _frame_line(frame: Frame) -> str:
    if frame.method is None or (frame.method == "enterSpecial" and frame.class_name == "jdk.internal.vm.Continuation"):
        return ""
    if frame.kind == Kind.JNI:
        place = "Native Method"
    elif frame.file is None:
        place = "Unknown Source"
    else:
        place = frame.dump_source or (frame.file if frame.line is None else f"{frame.file}:{frame.line}")
    module = f"{frame.java_module}/" if frame.java_module else ""
    return "\tat " + printable(f"{frame.class_name}{frame.dump_suffix}.{frame.method}({module}{place})") + "\n"


def _is_in_wait(thread: Thread) -> bool:
    top = next(filter(is_java, thread.frames), None)
    return top is not None and top.class_name == "java.lang.Object"
