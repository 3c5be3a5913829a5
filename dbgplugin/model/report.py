"""What a walk finds, as plain records that no longer need the target."""

from __future__ import annotations

from dataclasses import dataclass, field

from dbgplugin.model.frames import Frame
from dbgplugin.model.jvm import JvmInfo, ThreadDetails
from dbgplugin.model.stops import Stop


@dataclass
class Stack:
    """One thread. Frames run from innermost to outermost."""

    tid: int | None  # None for an unmounted virtual thread
    name: str
    frames: list[Frame] = field(default_factory=list)
    stop: Stop | None = None  # the first thing that went wrong; frames may go on after a gap
    gaps: list[int] = field(default_factory=list)  # indexes of frames that have missing frames above them
    state: str | None = None  # java.lang.Thread.State; None for a thread that is not Java's
    mounted: str | None = None  # name of the virtual thread that this one carries
    carrier_start: int | None = None  # index of a carrier's first frame of its own
    details: ThreadDetails | None = None

    @property
    def complete(self) -> bool:
        return self.stop is None


@dataclass(frozen=True)
class Crash:
    """The original fault, not the abort that followed it."""

    tid: int
    signal: str
    address: int | None
    frame: int | None  # index of the faulting frame in that thread's stack
    code: int | None = None  # si_code
    unsafe_call: str | None = None  # the Unsafe method that the JIT put in place at the faulting instruction


@dataclass
class Report:
    arch: str
    jvm: JvmInfo | None  # None without a usable JVM; a warning says why
    threads: list[Stack] = field(default_factory=list)
    crash: Crash | None = None
    deadlocks: list[list[str]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
