"""The report, defined once. The JSON, the Python records and the reading of saved reports all follow from this file.

A field's name is its JSON key, and its annotation says how it is spelled and checked. One with no default is always
written, and so is one marked "always"; any other is left out while it has its default. A release may add a field at
the end of a record, and never removes, renames or reorders one. `model.schema` reads the annotations as the program
runs, so they are spelled as Python 3.9 can evaluate them.
"""

from collections.abc import Mapping
from typing import Annotated, Optional, Union

from dbgplugin.model.footprint import Holder
from dbgplugin.model.kinds import (
    Access,
    Bridge,
    CauseKind,
    ComponentKind,
    Emulator,
    FreedKind,
    FreedSign,
    InDump,
    JniProblem,
    LibraryState,
    MemoryScope,
    Origin,
    PointeeKind,
    ReasonKind,
    RegionKind,
    Relation,
    SignalUse,
    Source,
)
from dbgplugin.model.records import dataclass, field
from dbgplugin.model.stops import StopReason
from dbgplugin.model.waits import (
    BlockerKind,
    ChannelKind,
    Examined,
    Exhausted,
    Fill,
    FindingKind,
    GrowthKind,
    NoOwner,
    PlaceKind,
    PoolKind,
    WaitKind,
)

SCHEMA = 1
Address = Annotated[int, "a hex string in JSON"]
LocalValue = Union[bool, int, float, str, None]
_ALWAYS = {"always": lambda record: True}


class JavaText(str):
    """The value of a Java String or char, as opposed to our description of some other value."""

    __slots__ = ()


@dataclass(frozen=True)
class Lock:
    relation: Relation
    class_name: str
    address: Optional[Address] = None
    owner: Optional[str] = None  # a thread's name, which need not be unique
    mirror_of: Optional[str] = None
    owner_tid: Optional[int] = None
    owner_id: Optional[int] = None  # a thread's java_id
    monitor: Optional[Address] = None  # the ObjectMonitor that the thread waits at
    in_dump: Optional[InDump] = None


@dataclass(frozen=True)
class Inline:
    """A function that a C or Kotlin compiler has put into another."""

    symbol: Optional[str]
    file: Optional[str] = None
    line: Optional[int] = None


@dataclass(frozen=True)
class Frame:
    kind: str
    pc: Address
    via: Optional[str] = None
    guess: bool = False
    symbol: Optional[str] = None
    symbol_offset: Optional[Address] = None
    module: Optional[str] = None
    module_offset: Optional[Address] = None
    class_name: Optional[str] = None
    method: Optional[str] = None
    signature: Optional[str] = None
    file: Optional[str] = None
    line: Optional[int] = field(default=None, metadata={"always": lambda frame: frame.method is not None})
    bci: Optional[int] = None
    tier: Optional[int] = None
    approximate: bool = False
    locks: tuple[Lock, ...] = ()
    locals: Optional[Mapping[str, LocalValue]] = field(default=None, hash=False)
    osr: bool = False
    deoptimized: bool = False
    redefined: bool = False
    inlines: tuple[Inline, ...] = ()  # innermost first
    inlines_unread: bool = False  # then `file` and `line` may be those of a function that is inlined here
    compiler: Optional[str] = None  # Graal; the JVM's own two are told by `tier`
    java_module: Optional[str] = None  # such as java.base@21.0.10
    dump_suffix: str = ""  # what older JVMs append to an anonymous class's name in a thread dump
    dump_source: Optional[str] = None  # the file:line of a thread dump, where Kotlin's source map gives another

    @property
    def jit(self) -> Optional[str]:
        """C1, C2 or Graal, for compiled code."""
        return self.compiler or (("C2" if self.tier == 4 else "C1") if self.tier else None)

    @property
    def name(self) -> str:
        """`Class.method`, a symbol, `module+offset`, or the kind in angle brackets."""
        if self.method is not None:
            return f"{self.class_name}.{self.method}"
        if self.kind == "signal":
            return "<signal>"
        if self.symbol is not None:
            return self.symbol
        return (
            f"<{self.kind}>"
            if self.module is None
            else self.module + ("" if self.module_offset is None else f"+{self.module_offset:#x}")
        )


@dataclass(frozen=True)
class Comparison:
    debugger: str
    agreed: int
    unnamed: int
    debugger_named: int
    missed: int
    invented: int
    debugger_only: int
    cut: bool = False


@dataclass(frozen=True)
class Wait:
    """What a thread waits for."""

    kind: WaitKind
    on: str  # a Java class, a native lock's symbol or type, or the thread that is joined
    evidence: str
    address: Optional[Address] = None
    frame: Optional[int] = None  # the index of the frame that asked
    owner: Optional[str] = None  # a thread's name, which need not be unique
    owner_tid: Optional[int] = None
    owner_id: Optional[int] = None  # a thread's java_id
    no_owner: Optional[NoOwner] = None
    timed: bool = False
    guess: bool = False
    lasted: Optional[bool] = None  # whether an earlier reading had the same wait; None where there was only one
    queued: bool = False  # the "owner" does not hold the lock, but is first in line for it
    pool: Optional[int] = None  # an index in the report's pools: any of its workers will do
    again: Optional[bool] = None  # whether an earlier reading had it wait for such a lock here, whoever held that
    exited_owner: Optional[str] = None  # the name of the Java thread that ended without releasing it


@dataclass(frozen=True)
class Blocker:
    """What a thread is parked at, where that names no other thread."""

    kind: BlockerKind
    class_name: str
    address: Optional[Address] = None
    count: Optional[int] = None  # a latch's count, a semaphore's free permits, or a queue's length
    capacity: Optional[int] = None
    first_waiter: Optional[Address] = None  # a queue's record of its longest wait, which taking an item would end
    lasted: Optional[bool] = None  # whether an earlier reading had that same record
    takers: tuple[int, ...] = ()  # of a full queue: the java_id of each thread whose code suggests that it takes

    @property
    def is_full(self) -> bool:
        return bool(self.capacity) and self.count == self.capacity


@dataclass(frozen=True)
class Pool:
    """Threads that take their tasks from one queue."""

    kind: PoolKind
    name: str
    size: int
    busy: int
    workers: tuple[int, ...] = ()  # their tids
    queued: Optional[int] = None
    limit: Optional[int] = None  # the size that it may yet grow to
    class_name: Optional[str] = None
    address: Optional[Address] = None
    progress: Optional[int] = None  # grows by one with each task
    next_due: Optional[float] = None  # when a scheduled pool's first task is to run, by the report's `clock`
    # These two need an earlier reading in which all of its workers were busy.
    advance: Optional[int] = None  # how much `progress` has grown
    queued_before: Optional[int] = None
    worker_ids: tuple[int, ...] = ()  # the java_id of each worker whose tid the input does not have


@dataclass(frozen=True)
class Holdup:
    """How a thread keeps the JVM itself waiting."""

    kind: WaitKind  # safepoint or jni-critical
    evidence: str
    lasting: bool = False  # whether this one moment shows that it will not soon pass
    lasted: Optional[bool] = None  # as in a Wait
    seconds: Optional[float] = None  # the least that the JVM has waited, where it shows that
    loop_lines: tuple[int, ...] = ()  # of the top frame's method, where the JIT has left that frame no line


@dataclass(frozen=True)
class OtherProcess:
    pid: int
    program: Optional[str] = None  # never its arguments
    is_the_jvm: bool = False  # the process under study itself


@dataclass(frozen=True)
class Channel:
    """What is behind the descriptor on which a thread is blocked, or the child for which it waits."""

    kind: ChannelKind
    descriptor: Optional[int] = None  # for a process: its own, of the pipe that holds it up
    name: Optional[str] = None  # a socket's peer, or a file's path
    fill: Optional[Fill] = None  # of the pipe
    # Who holds the pipe's other end or the lock; or the child, and then any descendant of it that is held up.
    processes: tuple[OtherProcess, ...] = ()
    unread: Optional[bool] = None  # a child has written no more than its full pipe holds
    blocked_on: Optional[int] = None  # of a pipe: the first process's descriptor of another, full one to the JVM


@dataclass(frozen=True)
class Gauge:
    used: int
    limit: Optional[int] = None
    set_by: Optional[str] = None  # such as pids.max

    @property
    def share(self) -> float:
        return min(max(self.used, 0), 1 << 64) / self.limit if self.limit else 0


@dataclass(frozen=True)
class Vitals:
    """A JVM's vital signs. Sizes are in bytes, and times in seconds."""

    heap: Optional[Gauge] = None
    old_generation: Optional[Gauge] = None
    direct_memory: Optional[Gauge] = None
    threads: Optional[Gauge] = None
    descriptors: Optional[Gauge] = None
    uptime: Optional[float] = None  # of a core, the least that it can have been
    gc_seconds: Optional[float] = None
    gc_count: Optional[int] = None  # a concurrent collector counts each of its pauses
    last_was_full: bool = False  # whether the latest collection was a full one
    gc_share: Optional[float] = None  # of the time of late: over the window, or else an estimate from one moment
    gc_window: Optional[float] = None
    gc_count_in_window: Optional[int] = None


@dataclass(frozen=True)
class Place:
    """Where some threads are."""

    count: int
    tids: tuple[int, ...]
    text: str
    kind: PlaceKind
    virtual_ids: tuple[int, ...] = ()  # as in a Finding
    detail: Optional[str] = None  # what they wait for
    lasted: Optional[bool] = None  # whether an earlier reading had them all here; None where there was only one
    java_ids: tuple[int, ...] = ()  # as in a Finding


@dataclass(frozen=True)
class PendingException:
    """Thrown, and not yet seen by Java code. Its message is user data, which only `print` shows."""

    class_name: str
    address: Optional[Address] = None


@dataclass(frozen=True)
class Thread:
    tid: Optional[int]
    name: str
    complete: bool
    frames: tuple[Frame, ...]
    state: Optional[str] = field(default=None, metadata=_ALWAYS)
    stop: Optional[StopReason] = field(default=None, metadata=_ALWAYS)
    stop_detail: Optional[str] = None
    gaps: tuple[int, ...] = ()
    mounted: Optional[str] = None
    carrier_start: Optional[int] = None
    daemon: Optional[bool] = None
    vm_state: Optional[str] = None
    compiling: Optional[str] = None
    virtual: bool = False
    java_id: Optional[int] = None
    priority: Optional[int] = None
    activity: Optional[str] = None
    address: Optional[Address] = None
    mounted_id: Optional[int] = None
    comparison: Optional[Comparison] = None
    wait: Optional[Wait] = None
    holdup: Optional[Holdup] = None
    cpu_seconds: Optional[float] = None
    cpu_share: Optional[float] = None  # of one CPU, between two readings
    pending_exception: Optional[PendingException] = None
    last_java_sp: Optional[Address] = None
    blocker: Optional[Blocker] = None
    stayed: Optional[bool] = None  # whether an earlier reading had it at the same Java lines, in the same state
    channel: Optional[Channel] = None
    profile: tuple[Place, ...] = ()  # where samples of a busy thread found it; each `count` is of samples

    @property
    def acting_name(self) -> str:
        """The name of the thread on whose behalf it runs, which for a carrier is its virtual thread."""
        return self.name if self.mounted is None else self.mounted

    @property
    def acting_id(self) -> Optional[int]:
        """The `java_id` of that thread."""
        return self.mounted_id or self.java_id

    @property
    def wants_carrier(self) -> bool:
        """Whether it is a virtual thread that could run. A thread dump may list one that does, without its carrier."""
        return self.virtual and self.state == "RUNNABLE" and self.vm_state is None


@dataclass(frozen=True)
class Jvm:
    version: str
    arch: str
    name: Optional[str] = None
    collector: Optional[str] = None
    flags: tuple[str, ...] = field(default=(), metadata=_ALWAYS)
    at_safepoint: Optional[bool] = None
    in_gc: Optional[bool] = None
    build: Optional[str] = None
    collections: Optional[int] = None  # how many it has begun


@dataclass(frozen=True)
class Region:
    """What an address lies in. For one that is unmapped, the rest describes the mapping beside it, if any."""

    kind: RegionKind
    start: Optional[Address] = None
    end: Optional[Address] = None
    permissions: Optional[str] = None  # such as r-x
    name: Optional[str] = None  # a file's path


@dataclass(frozen=True)
class FreedMemory:
    """Native memory that was freed, and that the crashed code had at hand."""

    kind: FreedKind
    signs: tuple[FreedSign, ...] = ()
    class_name: Optional[str] = None  # of its owner
    handle: Optional[str] = None  # the owner's field that has its address
    flag: Optional[str] = None  # a boolean field that is as the owner's close method leaves it
    flag_value: Optional[bool] = None
    used_by: Optional[str] = None  # the class of the object in use, where that only refers to the owner
    closing_thread: Optional[str] = None
    searched: bool = False  # the owner was found in the heap, and not in the crashed thread's frames


@dataclass(frozen=True)
class JniCall:
    """The call of a JNI function that a fault came of, and what is wrong with it."""

    function: str
    problem: Optional[JniProblem] = None
    parameter: Optional[str] = None  # the bad argument's type: in C, or with `method` in Java
    reference: Optional[str] = None  # local, global or weak
    found: Optional[str] = None  # the class of an object of the wrong type
    thread: Optional[str] = None  # that the JNIEnv or the local reference belongs to
    exception: Optional[str] = None  # the class of one that was pending; in a log, of one that JNI had just thrown
    method: Optional[str] = None  # the Java method that was called with the bad argument
    argument: Optional[int] = None  # which of that method's, from 1


@dataclass(frozen=True)
class HeapDamage:
    """What is known of damage to the Java heap."""

    address: Optional[Address] = None  # of the first header that is no object's
    after: Optional[str] = None  # the type of the last sound object before it
    holder: Optional[str] = None  # the field, or the method with a variable, that refers to that object
    holder_thread: Optional[str] = None  # where a method holds it
    is_text: bool = False  # what was written over the header
    libraries: tuple[str, ...] = ()  # the loaded ones that are neither the JDK's nor the system's
    is_zero: bool = False  # the header is, as memory that was never used is too


@dataclass(frozen=True)
class NativeCall:
    """The call from Java into the C code that faulted."""

    bridge: Bridge
    function: Optional[str] = None
    int_argument: Optional[int] = None  # which argument, from 1, is an int that equals the bad pointer
    low_half: bool = False  # the bad pointer has 32 bits, and is the low half of an address in use


@dataclass(frozen=True)
class Resources:
    """What a process and its system used, and what they were allowed. Sizes are in bytes."""

    memory: Optional[int] = None
    free: Optional[int] = None
    available: Optional[int] = None  # free, or holding only caches
    swap: Optional[int] = None
    swap_free: Optional[int] = None
    commit_limit: Optional[int] = None  # on Windows, the memory and the page file together
    committed: Optional[int] = None
    container_limit: Optional[int] = None
    container_used: Optional[int] = None
    max_heap: Optional[int] = None
    heap_start: Optional[Address] = None
    malloc_end: Optional[Address] = None  # of the heap that grows up from the program
    address_limit: Optional[int] = None
    address_used: Optional[int] = None
    mapping_limit: Optional[int] = None
    mappings: Optional[int] = None
    task_limit: Optional[int] = None  # of the container's threads and processes
    tasks: Optional[int] = None
    user_thread_limit: Optional[int] = None
    system_thread_limit: Optional[int] = None
    threads: Optional[int] = None
    thread_error: Optional[str] = None  # of the last pthread_create that failed, such as EAGAIN
    process_committed: Optional[int] = None  # on Windows, its own share of `committed`
    commit_refused: bool = False  # Windows said that the page file is too small


@dataclass(frozen=True)
class BadLibrary:
    state: LibraryState
    name: Optional[str] = None
    symbol: Optional[str] = None  # the one that is unbound


@dataclass(frozen=True)
class OomKill:
    """What the kernel said as it killed a process for lack of memory."""

    scope: Optional[MemoryScope] = None
    resident: Optional[int] = None  # bytes


@dataclass(frozen=True)
class Evidence:
    """What the rules of `diagnose` read beside the frames. A source fills in what it has, and never a guess."""

    origin: Optional[Origin] = None
    message: Optional[str] = None
    exception: Optional[str] = None  # the type of an uncaught C++ exception
    file: Optional[str] = None  # where the JVM's error, or the panic, was raised
    line: Optional[int] = None
    size: Optional[int] = None  # of the allocation that failed
    sender: Optional[int] = None  # the process that sent the signal, if that was another; 0 for one with no known id
    access: Optional[Access] = None
    region: Optional[Region] = None  # of the fault address
    stack_size: Optional[int] = None
    stack_left: Optional[int] = None  # bytes from sp down to the stack's end, guard pages included; may be negative
    jvm_handled: Optional[bool] = None  # whether the JVM's handler got the signal
    handler: Optional[str] = None  # the library whose handler had replaced the JVM's
    ended_by: Optional[str] = None  # a signal from outside that ended the process while it reported the crash
    jvm_use: Optional[SignalUse] = None  # what the JVM causes such a fault for in normal running
    pointer: Optional[Address] = None  # the base register of the faulting access, or where a refused call would go
    runtime_frames: int = 0  # how many frames, from the faulting one, are known to be a runtime's without their names
    agents: tuple[str, ...] = ()  # by their files' names
    freed: Optional[FreedMemory] = None
    jni_call: Optional[JniCall] = None
    heap_damage: Optional[HeapDamage] = None
    native_call: Optional[NativeCall] = None
    os: Optional[str] = None
    libc: Optional[str] = None  # glibc or musl
    libc_version: Optional[str] = None
    emulator: Optional[Emulator] = None
    resources: Optional[Resources] = None
    bad_library: Optional[BadLibrary] = None
    address_lost: bool = False  # the signal looks sent, but its instruction could only fault
    main_class: Optional[str] = None  # from a log, which lacks the main thread's frames
    oom_kill: Optional[OomKill] = None
    fail_fast: Optional[int] = None  # which check ended a Windows process, as winnt.h numbers them
    io_status: Optional[int] = None  # the NTSTATUS of the read behind an in-page error
    exiting: bool = False  # the crashed thread was ending the process


@dataclass(frozen=True)
class Cause:
    kind: CauseKind
    text: str
    notes: tuple[str, ...] = ()
    next_step: Optional[str] = None


@dataclass(frozen=True)
class Reason:
    """Why a crash happened."""

    kind: ReasonKind
    text: str
    certain: bool  # only with proof
    next_step: Optional[str] = None
    subject: Optional[str] = None  # which limit, library or symbol, in the same words for every such crash


@dataclass(frozen=True)
class Component:
    """Whose code failed."""

    kind: ComponentKind
    name: Optional[str] = field(default=None, metadata=_ALWAYS)  # a library's file, or a Java class


@dataclass(frozen=True)
class Pointee:
    """What is at an address."""

    kind: PointeeKind
    name: Optional[str] = None  # of the class, method, thread, file or piece of the interpreter
    offset: Optional[Address] = None  # in the compiled method or the file
    frames: tuple[Frame, ...] = ()  # those that the code or the piece of stack belongs to, innermost first
    tid: Optional[int] = None
    frame: Optional[int] = None  # an index in that thread's frames
    address: Optional[Address] = None  # of the object behind a compressed reference
    unchecked: Optional[str] = None  # why it may be something more particular


@dataclass(frozen=True)
class UnsafeSite:
    """A call of Unsafe, and the method that makes it."""

    class_name: str
    method: str
    line: Optional[int]
    call: str
    file: Optional[str] = None
    callers: tuple[Frame, ...] = ()  # the methods that this one is inlined into, innermost first


@dataclass(frozen=True)
class Crash:
    tid: Optional[int]  # None where the input lacks it; the thread is then the first, if the report has it
    signal: Optional[str]  # None for an error that the JVM reported with no signal, and where the input lacks it
    address: Optional[Address] = field(default=None, metadata=_ALWAYS)
    frame: Optional[int] = field(default=None, metadata=_ALWAYS)
    code: Optional[int] = None
    unsafe_call: Optional[str] = None
    cause: Optional[Cause] = None
    blame: Optional[int] = field(default=None, metadata=_ALWAYS)
    evidence: Optional[Evidence] = None
    registers: Optional[Mapping[str, Address]] = field(default=None, hash=False)
    pointees: Optional[Mapping[str, Pointee]] = field(default=None, hash=False)  # by register; only for a fault
    instruction: Optional[str] = None
    unsafe_sites: tuple[UnsafeSite, ...] = ()
    reasons: tuple[Reason, ...] = field(default=(), metadata=_ALWAYS)  # the best first
    component: Optional[Component] = field(default=None, metadata=_ALWAYS)
    caller: Optional[int] = field(default=None, metadata=_ALWAYS)  # the application's innermost frame
    holder: Optional[Holder] = None  # of the heap or metaspace that ran out
    withheld: tuple[str, ...] = ()  # the registers that hold text, and so are left out of `registers`


@dataclass(frozen=True)
class Finding:
    kind: FindingKind
    text: str
    tids: tuple[int, ...]
    culprit: Optional[int] = field(default=None, metadata=_ALWAYS)
    virtual_ids: tuple[int, ...] = ()  # the java_id of each virtual thread affected, mounted or not
    culprit_id: Optional[int] = None  # the culprit's java_id, if it is virtual or has no tid
    exhausted: Optional[Exhausted] = None  # what is at its limit
    java_ids: tuple[int, ...] = ()  # of each platform thread affected whose tid the input does not have


@dataclass(frozen=True)
class Reading:
    """One of a series of inputs about one JVM."""

    name: str
    threads: int
    time: Optional[str] = None
    seconds: Optional[float] = None  # since the first
    findings: tuple[FindingKind, ...] = ()  # that it has by itself


@dataclass(frozen=True)
class CpuUse:
    """What a thread, or a family of threads, used between the first reading and the last."""

    name: str
    threads: int
    share: float  # of one CPU


@dataclass(frozen=True)
class Growth:
    kind: GrowthKind
    name: str
    counts: tuple[int, ...]  # one for each reading


@dataclass(frozen=True)
class Series:
    """What several readings of one JVM show together."""

    readings: tuple[Reading, ...]  # the oldest first
    compared: int  # how many, from the last, the report's `interval` and all that has "lasted" span
    unmoved: tuple[Place, ...] = field(default=(), metadata=_ALWAYS)
    cpu: tuple[CpuUse, ...] = field(default=(), metadata=_ALWAYS)
    growing: tuple[Growth, ...] = field(default=(), metadata=_ALWAYS)


@dataclass(frozen=True)
class Report:
    threads: tuple[Thread, ...]
    jvm: Optional[Jvm] = field(default=None, metadata=_ALWAYS)
    crash: Optional[Crash] = field(default=None, metadata=_ALWAYS)
    deadlocks: tuple[tuple[str, ...], ...] = field(default=(), metadata=_ALWAYS)
    warnings: tuple[str, ...] = field(default=(), metadata=_ALWAYS)
    deadlock_ids: tuple[tuple[Optional[int], ...], ...] = ()  # the java_id of each name in `deadlocks`
    source: Optional[Source] = None
    pid: Optional[int] = None
    findings: tuple[Finding, ...] = field(default=(), metadata=_ALWAYS)
    other_crashes: tuple[Crash, ...] = ()
    notes: tuple[str, ...] = ()  # what a crash log holds that bears on the cause
    host: Optional[str] = None  # these three only when asked for
    command_line: Optional[str] = None
    environment: Optional[Mapping[str, str]] = field(default=None, hash=False)
    examined: tuple[Examined, ...] = ()  # what the search for hangs covered
    unlisted: tuple[Thread, ...] = ()  # threads that were not asked for, but that a chain of waits runs through
    interval: Optional[float] = None  # seconds since the first of two readings
    places: tuple[Place, ...] = field(default=(), metadata=_ALWAYS)  # the most telling first; none after a crash
    pools: tuple[Pool, ...] = ()
    clock: Optional[float] = None  # a live JVM's System.nanoTime(), in seconds
    vitals: Optional[Vitals] = None
    time: Optional[str] = None  # a thread dump's own, in ISO 8601
    series: Optional[Series] = None

    @property
    def crashes(self) -> tuple[Crash, ...]:
        """The first crash, then the others."""
        return (self.crash, *self.other_crashes) if self.crash else ()

    def threads_at(self, place: Place) -> list[Thread]:
        tids, ids = set(place.tids), {*place.virtual_ids, *place.java_ids}
        return [t for t in (*self.threads, *self.unlisted) if (t.java_id in ids if t.tid is None else t.tid in tids)]

    @property
    def was_killed(self) -> bool:
        """Whether its crash is only a signal that someone sent."""
        return bool(self.crash and self.crash.cause and self.crash.cause.kind == CauseKind.KILLED)

    @property
    def sees_java(self) -> bool:
        """Whether its source knows of Java frames at all."""
        return self.source not in (Source.BACKTRACE, Source.APPLE_REPORT, Source.KERNEL_LOG, Source.CONSOLE)

    @property
    def crashed_thread(self) -> Optional[Thread]:
        return next((thread for thread in self.threads if self.crash and thread.tid == self.crash.tid), None)


@dataclass(frozen=True)
class Group:
    """Cores of one crash. `crash` and `stack` are those of the core named by `representative`."""

    signature: str
    cores: tuple[str, ...]
    jdks: tuple[str, ...]
    location: Optional[str]
    evidence: str
    representative: str
    crash: Optional[Crash]
    stack: tuple[Frame, ...]  # from the faulting frame outwards
    logs: tuple[str, ...] = ()  # crash logs of processes that `cores` already counts
    finding: Optional[Finding] = None  # the gravest, for a group of hangs; `stack` is then its culprit's
    copies: tuple[str, ...] = ()  # other cores and reports of crashes that `cores` already counts
    place: Optional[Place] = None  # the first at which threads wait, for a group with no crash and no finding
    inputs: Optional[Mapping[str, int]] = field(default=None, hash=False)  # how many of `cores` are of each kind


@dataclass(frozen=True)
class Failure:
    path: str
    error: str


@dataclass(frozen=True)
class Triage:
    groups: tuple[Group, ...]
    failed: tuple[Failure, ...]
    skipped: tuple[str, ...]
