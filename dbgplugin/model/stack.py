"""Holds one thread while it is being walked. Unlike a report's, its frames have their registers."""

from __future__ import annotations

from dbgplugin.model.frames import StackFrame
from dbgplugin.model.records import NamedTuple, dataclass, field
from dbgplugin.model.report import Blocker, Holdup, PendingException, Wait
from dbgplugin.model.stops import Stop

UNKNOWN_STATE = "UNKNOWN"  # of a Java thread whose state cannot be read


class ThreadDetails(NamedTuple):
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
    shared_from: int | None = None  # from this index on, its frames are another thread's, registers included
    blocker: Blocker | None = None

    @property
    def own_frames(self) -> list[StackFrame]:
        return self.frames if self.shared_from is None else self.frames[: self.shared_from]

    @property
    def lock_id(self) -> int | None:
        """The java_id of the thread on whose behalf it takes locks."""
        return (self.details.mounted_id or self.details.java_id) if self.details else None

    @property
    def complete(self) -> bool:
        return self.stop is None
