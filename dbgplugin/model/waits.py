"""The words that a report uses for what threads wait for. docs/hangs.md says what each means."""

from __future__ import annotations

from dbgplugin.model.kinds import Word

ASLEEP = ("WAITING", "TIMED_WAITING", "BLOCKED")  # of a thread's `state`
EXECUTING = ("in_Java", "in_vm")  # of its `vm_state`


class WaitKind(Word):
    MONITOR = "monitor"
    LOCK = "lock"  # of java.util.concurrent
    JOIN = "join"
    CLASS_INIT = "class-init"
    MUTEX = "mutex"
    RWLOCK = "rwlock"
    LOADER_LOCK = "loader-lock"
    JVM_LOCK = "jvm-lock"
    SAFEPOINT = "safepoint"
    JNI_CRITICAL = "jni-critical"
    FUTURE = "future"
    OTHER = "other"  # only a thread dump's own section on deadlocks tells of it

    @property
    def is_the_jvms(self) -> bool:
        """Whether the JVM imposes it. In a healthy one, such waits come and go all the time."""
        return self in (WaitKind.JVM_LOCK, WaitKind.SAFEPOINT, WaitKind.JNI_CRITICAL)


class BlockerKind(Word):
    LATCH = "latch"
    SEMAPHORE = "semaphore"
    QUEUE = "queue"  # room in one
    FUTURE = "future"  # one whose task was not found


class PoolKind(Word):
    EXECUTOR = "executor"
    SCHEDULED = "scheduled"
    FORK_JOIN = "fork-join"
    CARRIERS = "carriers"
    FINALIZER = "finalizer"
    CLEANER = "cleaner"
    JETTY = "jetty"


class GrowthKind(Word):
    THREADS = "threads"
    WAITERS = "waiters"
    QUEUE = "queue"
    DESCRIPTORS = "descriptors"


class NoOwner(Word):
    UNRECORDED = "unrecorded"
    READERS = "readers"
    EXITED = "exited"
    UNKNOWN_THREAD = "unknown-thread"
    FREE = "free"
    UNREADABLE = "unreadable"
    UNLISTED = "unlisted"  # a thread dump that says who holds such locks has no holder for this one
    NOT_SHOWN = "not-shown"  # the dump does not say who holds such locks


class Examined(Word):
    ALL_THREADS = "all-threads"
    JAVA_LOCKS = "java-locks"
    NATIVE_LOCKS = "native-locks"
    VIRTUAL_THREADS = "virtual-threads"
    JVM_STALLS = "jvm-stalls"


class ChannelKind(Word):
    SOCKET = "socket"
    PIPE = "pipe"
    FILE = "file"
    FILE_LOCK = "file-lock"
    PROCESS = "process"


class Exhausted(Word):
    HEAP = "heap"
    DIRECT_MEMORY = "direct-memory"
    DESCRIPTORS = "descriptors"
    THREADS = "threads"


class Fill(Word):
    FULL = "full"
    EMPTY = "empty"


class PlaceKind(Word):
    BLOCKED = "blocked"
    WAITING = "waiting"
    RUNNING = "running"
    IDLE = "idle"
    JVM = "jvm"

    @property
    def is_mid_work(self) -> bool:
        return self in (PlaceKind.BLOCKED, PlaceKind.WAITING, PlaceKind.RUNNING)


class FindingKind(Word):
    """The kinds of finding, the gravest first."""

    DEADLOCK = "deadlock"
    SAFEPOINT_STALL = "safepoint-stall"
    JNI_CRITICAL = "jni-critical"
    GC_THRASH = "gc-thrash"
    LIMIT = "limit"
    SHUTDOWN = "shutdown"
    ABANDONED_LOCK = "abandoned-lock"
    PINNED = "pinned"
    CHILD_PIPE = "child-pipe"
    FILE_LOCK = "file-lock"
    SATURATED_POOL = "saturated-pool"
    CONTENTION = "contention"
    BUSY = "busy"
    ALSO_CRASHED = "also-crashed"

    @property
    def is_hang(self) -> bool:
        return self is not FindingKind.ALSO_CRASHED
