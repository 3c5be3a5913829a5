"""What a thread dump says, whichever form it came in."""

from __future__ import annotations

import re
from enum import Enum, auto
from functools import cached_property

from dbgplugin.model.kinds import Relation
from dbgplugin.model.records import NamedTuple, dataclass, field
from dbgplugin.model.report import Frame


class Form(Enum):
    PRINT = auto()  # jstack, jcmd Thread.print, kill -3, jhsdb since JDK 9, and our own
    FORCED = auto()  # jstack -F
    FILE = auto()  # jcmd Thread.dump_to_file
    BEAN = auto()  # ThreadMXBean, and the tools that ask it


class LockLine(NamedTuple):
    relation: Relation | None  # None in a list of the synchronizers that a thread holds
    class_name: str = ""
    address: int | None = None  # or the identity hash, in the forms that Java code writes
    mirror_of: str | None = None
    owner: str | None = None
    owner_id: int | None = None


@dataclass(eq=False)
class DumpedThread:
    form: Form
    name: str
    tid: int | None = None
    java_id: int | None = None
    address: int | None = None
    daemon: bool | None = None
    virtual: bool = False
    priority: int | None = None
    cpu_seconds: float | None = None
    elapsed: float | None = None
    condition: str | None = None  # what the heading says, such as "in Object.wait()"
    state: str | None = None
    activity: str | None = None
    vm_state: str | None = None
    compiling: str | None = None
    frames: list[Frame] = field(default_factory=list)
    locks: list[tuple[int, LockLine]] = field(default_factory=list)  # each with the index of its frame
    synchronizers: list[LockLine] = field(default_factory=list)
    gaps: list[int] = field(default_factory=list)
    lacks: str | None = None  # why its stack is not whole
    mounted_id: int | None = None
    mounted: str | None = None
    carrier_start: int | None = None

    @property
    def acting_name(self) -> str:
        """The name of the thread on whose behalf it runs, which for a carrier is its virtual thread."""
        return self.name if self.mounted is None else self.mounted

    def await_lock(self, class_name: str, hash: str, owner: str | None = None, owner_id: int | None = None) -> None:
        """Adds the lock that ThreadMXBean names beside the state, which alone says how the thread waits for it."""
        relation = Relation.WAITING_TO_LOCK if self.state == "BLOCKED" else Relation.WAITING_ON
        self.locks.append((0, LockLine(relation, class_name, int(hash, 16), owner=owner, owner_id=owner_id)))

    def mount(self, virtual: DumpedThread) -> None:
        """Puts a virtual thread's frames on top of this carrier's, as they are on the stack."""
        depth = len(virtual.frames)
        self.frames, self.carrier_start = virtual.frames + self.frames, depth
        self.locks = virtual.locks + [(at + depth, lock) for at, lock in self.locks]
        self.gaps = virtual.gaps + [at + depth for at in self.gaps]
        self.synchronizers += virtual.synchronizers
        self.mounted_id, self.mounted = virtual.java_id, virtual.name
        self.state, self.activity, self.lacks = virtual.state, virtual.activity, virtual.lacks


@dataclass
class Claim:
    """One thread's entry in the dump's own section on deadlocks."""

    waiter: str
    wanted: str = ""
    address: int | None = None
    owner: str | None = None


@dataclass
class Dump:
    threads: list[DumpedThread] = field(default_factory=list)
    cycles: list[list[Claim]] = field(default_factory=list)
    has_start: bool = False
    has_end: bool = False
    expects_end: bool = False  # whether whoever wrote it marks the end
    jvm_name: str | None = None
    build: str | None = None
    pid: int | None = None
    time: str | None = None
    announced: int | None = None  # how many Java threads it says that it has
    generations: dict[str, tuple[int, int]] = field(default_factory=dict)  # bytes used and reserved, by their start
    lists_synchronizers: bool = False
    lists_carriers: bool = False  # whether it says of each virtual thread which carrier it is on
    is_cut: bool = False
    is_headless: bool = False  # whether the end of a stack comes before its first thread
    has_open_section: bool = False  # whether its section on deadlocks lacks the last line
    damaged: int = 0  # lines of its own that could not be read whole
    mixed: int = 0  # stacks that an exception's frames ran into

    @property
    def form(self) -> Form:
        return self.threads[0].form

    @cached_property
    def has_virtual(self) -> bool:
        """Whether the JVM may have run virtual threads.

        With the first, it starts a thread to unblock them. Before JDK 24, only its carriers' names may be left to tell.
        """
        is_early = re.match(r"(19|2[0-3])(\.0\.|[-+]|$)", self.build or "")
        if is_early and any(re.match(r"ForkJoinPool-\d+-worker-", one.name) for one in self.threads):
            return True
        return any(one.mounted_id or one.virtual or one.name.startswith("VirtualThread-un") for one in self.threads)
