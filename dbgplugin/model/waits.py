"""The words that a report uses for what threads wait for. docs/hangs.md says what each means."""

from __future__ import annotations

from typing import Final

from dbgplugin.model.kinds import Word


class VmState:
    """The values of a thread's `vm_state` that are told apart. A JVM has more, for the passage between two."""

    NEW: Final = "new"
    IN_JAVA: Final = "in_Java"
    IN_VM: Final = "in_vm"
    IN_NATIVE: Final = "in_native"
    IN_NATIVE_TRANS: Final = "in_native_trans"
    BLOCKED: Final = "blocked"


class Activity:
    SLEEPING: Final = "sleeping"
    PARKING: Final = "parking"
    ON_OBJECT_MONITOR: Final = "on object monitor"


ASLEEP = ("WAITING", "TIMED_WAITING", "BLOCKED")  # of a thread's `state`
EXECUTING = (VmState.IN_JAVA, VmState.IN_VM)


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


class LockType(Word):
    """What a wait is `on`, where a native lock is no variable with a name."""

    MUTEX = "pthread_mutex_t"
    RWLOCK = "pthread_rwlock_t"
    CRITICAL_SECTION = "CRITICAL_SECTION"
    SLIM_RWLOCK = "SRWLOCK"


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
