"""What a caller may ask of a walk."""

from __future__ import annotations

from dbgplugin.model.records import dataclass

MODES = ("vmx", "vm", "dwarf", "fp")
STATES = ("NEW", "RUNNABLE", "BLOCKED", "WAITING", "TIMED_WAITING", "TERMINATED", "UNKNOWN")
# A 1 GiB stack of the smallest frames that real recursion makes stays below this.
DEFAULT_MAX_DEPTH = 50_000_000


@dataclass(frozen=True)
class WalkOptions:
    mode: str = "vmx"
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

    @property
    def takes_vitals(self) -> bool:
        """Whether they are asked for, in a walk of all that there is."""
        is_chosen = self.tid is not None or self.words or self.states
        return self.vitals and not is_chosen and (self.mode, self.max_depth) == (MODES[0], DEFAULT_MAX_DEPTH)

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
