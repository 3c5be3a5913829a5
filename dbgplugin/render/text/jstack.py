"""The report in the format of the JVM's own thread dump, for the tools that read those."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from dbgplugin.arch import ARCHES
from dbgplugin.model.frames import Kind, Site, StackFrame, StackLock
from dbgplugin.model.walk import Stack, ThreadDetails, Walk
from dbgplugin.render.escape import printable

_RELATIONS = {
    "locked": "locked",
    "eliminated": "eliminated",
    "waiting-to-lock": "waiting to lock",
    "waiting-on": "waiting on",
    "waiting-to-relock": "waiting to re-lock in wait()",
    "parking": "parking to wait for ",
}
_IN_WAIT = ("waiting-on", "waiting-to-relock")
_CONDITIONS = {
    "parking": "waiting on condition",
    "sleeping": "waiting on condition",
    "on object monitor": "in Object.wait()",
}
# The text of a dump is not in any table of the JVM, so here alone the release decides.
_RELOCK_IN_CALLERS = range(9, 12)  # these say so of the frames that locked the object, notified or not
_FIRST_WITH_RELOCK = 12
_FIRST_WITH_DECIMAL_IDS = 19


def render(walk: Walk) -> Iterator[str]:
    """Pieces of text, each ending a line."""
    return _Dump(walk).pieces()


class _Dump:
    def __init__(self, walk: Walk) -> None:
        self._walk = walk
        number = (walk.jvm.version if walk.jvm else "").removeprefix("1.").partition(".")[0]
        self._release = int(number) if number.isdecimal() else _FIRST_WITH_DECIMAL_IDS
        self._lines: dict[Site, str] = {}
        is_narrow = walk.jvm and any(arch.name == walk.jvm.arch and arch.word_size == 4 for arch in ARCHES)
        self._hex = "#010x" if is_narrow else "#018x"

    def pieces(self) -> Iterator[str]:
        walk, jvm = self._walk, self._walk.jvm
        yield printable(
            f"Full thread dump {jvm.name or 'JVM'} ({jvm.build or jvm.version}):" if jvm else "Full thread dump:"
        )
        yield "\n\n"
        for stack in walk.threads:
            yield f"{self._heading(stack)}\n{self._body(stack)}\n"
        by_id = {stack.lock_id: stack for stack in walk.threads if stack.lock_id} if walk.deadlocks else {}
        for names, ids in zip(walk.deadlocks, walk.deadlock_ids):
            yield from self._deadlock(names, [by_id.get(java_id or 0) for java_id in ids])
        if count := len(walk.deadlocks):
            yield f"Found {count} deadlock{'s' if count > 1 else ''}.\n\n"
        for warning in walk.warnings:
            yield f"Warning: {printable(warning)}\n"

    def _heading(self, stack: Stack) -> str:
        details = stack.details or ThreadDetails()
        decimal = self._release >= _FIRST_WITH_DECIMAL_IDS
        words = [f'"{printable(stack.name)}"']
        if details.java_id is not None:
            words.append(f"#{details.java_id}" + (f" [{stack.tid}]" if decimal and stack.tid else ""))
        if details.daemon:
            words.append("daemon")
        if details.priority is not None:
            words.append(f"prio={details.priority}")
        if details.address is not None:
            words.append(f"tid={details.address:{self._hex}}")
        words.append("virtual" if stack.tid is None else f"nid={stack.tid if decimal else hex(stack.tid)}")
        if stack.state == "BLOCKED" and not _is_in_wait(stack):
            words.append("waiting for monitor entry")
        else:
            idle = "waiting on condition" if details.vm_state == "blocked" else "runnable"
            words.append(_CONDITIONS.get(details.activity or "", idle))
        if stack.state is not None:
            last_java_sp = next((frame.registers.sp for frame in stack.frames if frame.is_java), 0)
            words.append(f"[{last_java_sp & ~0xFFF:{self._hex}}]")
        return " ".join(words)

    def _body(self, stack: Stack) -> str:
        details = stack.details or ThreadDetails()
        if stack.mounted is not None:
            split = stack.carrier_start or 0
            text = f"   Carrying virtual thread #{details.mounted_id}\n{self._frames(stack.frames[split:])}"
            if split:
                text += f"   Mounted virtual thread #{details.mounted_id}\n{self._frames(stack.frames[:split])}"
        else:
            activity = f" ({details.activity})" if details.activity else ""
            text = f"   java.lang.Thread.State: {stack.state}{activity}\n" if stack.state else ""
            text += self._frames(stack.frames)
        if details.compiling:
            text += f"   Compiling: {printable(details.compiling)}\n"
        if stack.stop and stack.state:
            text += f"   Incomplete stack ({stack.stop.reason.value}): {printable(stack.stop.detail)}\n"
        return text

    def _frames(self, frames: Sequence[StackFrame]) -> str:
        lines = []
        released = None  # the object that Object.wait has let go of
        for frame in frames:
            line = self._lines.get(frame.site)
            if line is None:
                line = self._lines[frame.site] = _frame_line(frame.site)
            lines.append(line)
            for lock in frame.locks:
                if lock.in_dump:
                    lines.append(f"\t- {printable(self._lock(lock, frame.site, released))}\n")
                if lock.relation in _IN_WAIT:
                    released = lock.address
        return "".join(lines)

    def _lock(self, lock: StackLock, site: Site, released: int | None) -> str:
        if lock.relation == "waiting-to-initialize":
            return f"waiting on the Class initialization monitor for {lock.mirror_of}"
        if lock.address is None:
            return f"eliminated <owner is scalar replaced> (a {lock.class_name})"
        relation = lock.relation
        if relation in _IN_WAIT:
            if site.kind == Kind.JNI and site.origin and site.origin.nmethod:
                return "waiting on <no object reference available>"  # the JVM finds no receiver in a compiled wrapper
            if self._release < _FIRST_WITH_RELOCK:
                relation = "waiting-on"
        elif relation == "locked" and lock.address == released and self._release in _RELOCK_IN_CALLERS:
            relation = "waiting-to-relock"
        stands_for = f" for {lock.mirror_of}" if lock.mirror_of and relation != "parking" else ""
        return f"{_RELATIONS[relation]} <{lock.address:{self._hex}}> (a {lock.class_name}{stands_for})"

    def _deadlock(self, cycle: list[str], stacks: list[Stack | None]) -> Iterator[str]:
        yield "\nFound one Java-level deadlock:\n=============================\n"
        for name, stack, holder in zip(cycle, stacks, [*cycle[1:], cycle[0]]):
            wanted = _wanted(_awaited(stack) if stack else None, self._hex)
            yield f'"{printable(name)}":\n  {printable(wanted)},\n  which is held by "{printable(holder)}"\n'
        yield "\nJava stack information for the threads listed above:\n" + "=" * 51 + "\n"
        for name, stack in zip(cycle, stacks):
            if stack:
                yield f'"{printable(name)}":\n{self._frames(stack.frames)}'
        yield "\n"


def _frame_line(site: Site) -> str:
    if site.method is None or (site.method == "enterSpecial" and site.class_name == "jdk.internal.vm.Continuation"):
        return ""
    if site.kind == Kind.JNI:
        place = "Native Method"
    elif site.file is None:
        place = "Unknown Source"
    else:
        place = site.unmapped or (site.file if site.line is None else f"{site.file}:{site.line}")
    module = f"{site.java_module}/" if site.java_module else ""
    return "\tat " + printable(f"{site.class_name}{site.class_suffix}.{site.method}({module}{place})") + "\n"


def _is_in_wait(stack: Stack) -> bool:
    top = next((frame.site for frame in stack.frames if frame.is_java), None)
    return top is not None and top.class_name == "java.lang.Object"


def _awaited(stack: Stack) -> StackLock | None:
    top = next((frame for frame in stack.frames if frame.is_java), None)
    return next((lock for lock in top.locks if lock.owner), None) if top else None


def _wanted(lock: StackLock | None, spelling: str) -> str:
    if lock is None:
        return "waiting for a lock"  # its thread was not walked
    if lock.relation == "waiting-to-initialize":
        return f"waiting for the initialization of {lock.mirror_of}"
    if lock.monitor is None:
        return f"waiting for ownable synchronizer {lock.address:{spelling}}, (a {lock.class_name})"
    monitor, address = format(lock.monitor, spelling), format(lock.address, spelling)
    return f"waiting to lock monitor {monitor} (object {address}, a {lock.class_name})"
