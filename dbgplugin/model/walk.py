"""What a walk finds. Unlike a report, its frames have their registers. `records.walked` makes the report."""

from __future__ import annotations

from dataclasses import dataclass, field

from dbgplugin.model.frames import StackFrame
from dbgplugin.model.report import Crash, Holdup, Jvm, PendingException, Wait
from dbgplugin.model.stops import Stop

UNKNOWN_STATE = "UNKNOWN"  # of a Java thread whose state cannot be read


@dataclass(frozen=True)
class ThreadDetails:
    """What the JVM knows of a thread. Each field goes into the report's Thread, under the same name."""

    daemon: bool | None = None
    vm_state: str | None = None  # such as in_native
    compiling: str | None = None  # the method that a compiler thread is working on
    virtual: bool = False
    java_id: int | None = None  # Thread.threadId()
    priority: int | None = None
    activity: str | None = None  # what the state stands for: sleeping, parking or on object monitor
    address: int | None = None  # of the JavaThread, which the JVM's thread dump calls tid
    mounted_id: int | None = None  # java_id of the virtual thread that this one carries
    pending_exception: PendingException | None = None


@dataclass
class Stack:
    """One thread. Frames run from innermost to outermost."""

    tid: int | None  # None for an unmounted virtual thread
    name: str
    frames: list[StackFrame] = field(default_factory=list)
    stop: Stop | None = None  # the first thing that went wrong; frames may go on after a gap
    gaps: list[int] = field(default_factory=list)  # indexes of frames that have missing frames above them
    state: str | None = None  # java.lang.Thread.State or UNKNOWN_STATE; None for a thread that is not Java's
    mounted: str | None = None  # name of the virtual thread that this one carries
    carrier_start: int | None = None  # index of a carrier's first frame of its own
    details: ThreadDetails | None = None
    wait: Wait | None = None
    holdup: Holdup | None = None
    cpu_seconds: float | None = None

    @property
    def lock_id(self) -> int | None:
        """The java_id of the thread on whose behalf it takes locks."""
        return (self.details.mounted_id or self.details.java_id) if self.details else None

    @property
    def complete(self) -> bool:
        return self.stop is None


@dataclass
class Walk:
    jvm: Jvm | None  # None without a usable JVM; a warning says why
    threads: list[Stack] = field(default_factory=list)
    crash: Crash | None = None
    deadlocks: list[list[str]] = field(default_factory=list)
    deadlock_ids: list[list[int | None]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    unlisted: list[Stack] = field(default_factory=list)
    examined: list[str] = field(default_factory=list)
    source: str = "core"  # or live
    pid: int | None = None
    other_crashes: list[Crash] = field(default_factory=list)
    unabridged: Walk | None = None  # the crashes with their whole stacks, where `threads` shows less of them

    def shown_index(self, tid: int, index: int | None) -> int | None:
        """Where `threads` has a frame of `unabridged`, if at all."""
        if index is None or self.unabridged is None:
            return index
        wanted = next(stack.frames[index] for stack in self.unabridged.threads if stack.tid == tid)
        frames = next((stack.frames for stack in self.threads if stack.tid == tid), [])
        return next((at for at, frame in enumerate(frames) if _identity(frame) == _identity(wanted)), None)


def _identity(frame: StackFrame) -> tuple[object, ...]:
    return frame.registers.pc, frame.registers.sp, frame.site.class_name, frame.site.method, frame.site.bci
