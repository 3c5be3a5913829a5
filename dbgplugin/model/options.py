"""What a caller may ask of a walk."""

from __future__ import annotations

from typing import Final

from dbgplugin.model.records import dataclass


class Mode:
    """Which frames a walk gives, and how it finds the native ones."""

    MIXED: Final = "vmx"
    JAVA: Final = "vm"
    UNWIND_TABLES: Final = "dwarf"
    FRAME_POINTERS: Final = "fp"


MODES = Mode.MIXED, Mode.JAVA, Mode.UNWIND_TABLES, Mode.FRAME_POINTERS
STATES = ("NEW", "RUNNABLE", "BLOCKED", "WAITING", "TIMED_WAITING", "TERMINATED", "UNKNOWN")
# A 1 GiB stack of the smallest frames that real recursion makes stays below this.
DEFAULT_MAX_DEPTH = 50_000_000


@dataclass(frozen=True)
class WalkOptions:
    mode: str = Mode.MIXED
    max_depth: int = DEFAULT_MAX_DEPTH
    tid: int | None = None  # only this thread
    thread: str | tuple[str, ...] | None = None  # only the threads with such a name, pattern or id, as typed
    locals: bool = False
    virtual: bool = False
    inlines: bool = False  # of every native frame, whatever that costs
    registers: bool = True  # a crash's, with what they point to, and its instruction
    states: tuple[str, ...] = ()  # only the threads in one of these
    thorough: bool = False  # also what is dear and explains: every virtual thread's wait, large libraries' inlines
    vitals: bool = False  # also vital signs, and what is behind descriptors, unless the process has crashed
    own_registers: bool = False  # of every frame; else threads with one stack may share its frames
    sample: frozenset[int] | None = None  # only the threads with these ids, for slim; no pool leads it to others

    def looks_at(self, tid: int) -> bool:
        """Whether a thread may be among the chosen, as far as its id tells."""
        return self.tid in (None, tid) and (self.sample is None or tid in self.sample)

    @property
    def takes_all(self) -> bool:
        """Whether no platform thread is left out."""
        return self.tid is None and self.sample is None and not self.words and not self.states

    @property
    def takes_vitals(self) -> bool:
        """Whether they are asked for, in a walk of all that there is."""
        return self.vitals and self.takes_all and (self.mode, self.max_depth) == (Mode.MIXED, DEFAULT_MAX_DEPTH)

    @property
    def words(self) -> tuple[str, ...]:
        return (self.thread,) if isinstance(self.thread, str) else self.thread or ()


@dataclass(frozen=True)
class FileSearch:
    """Where the files of a process are, when they are needed and have moved."""

    exe: str | None = None
    sysroot: str | None = None
    lib_paths: tuple[str, ...] = ()
    core_folder: str | None = None
