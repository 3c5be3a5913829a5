"""The words that a report uses for what threads wait for. docs/hangs.md says what each means."""

from __future__ import annotations

from typing import Final


class WaitKind:
    MONITOR: Final = "monitor"
    LOCK: Final = "lock"  # of java.util.concurrent
    JOIN: Final = "join"
    CLASS_INIT: Final = "class-init"
    MUTEX: Final = "mutex"
    RWLOCK: Final = "rwlock"
    LOADER_LOCK: Final = "loader-lock"
    JVM_LOCK: Final = "jvm-lock"
    SAFEPOINT: Final = "safepoint"
    JNI_CRITICAL: Final = "jni-critical"

    # The JVM imposes these, and in a healthy one they come and go all the time.
    OF_THE_JVM: Final = frozenset({JVM_LOCK, SAFEPOINT, JNI_CRITICAL})


class NoOwner:
    UNRECORDED: Final = "unrecorded"
    READERS: Final = "readers"
    EXITED: Final = "exited"
    UNKNOWN_THREAD: Final = "unknown-thread"
    FREE: Final = "free"
    UNREADABLE: Final = "unreadable"


class Examined:
    ALL_THREADS: Final = "all-threads"
    JAVA_LOCKS: Final = "java-locks"
    NATIVE_LOCKS: Final = "native-locks"
    VIRTUAL_THREADS: Final = "virtual-threads"
    JVM_STALLS: Final = "jvm-stalls"


class FindingKind:
    DEADLOCK: Final = "deadlock"
    SAFEPOINT_STALL: Final = "safepoint-stall"
    JNI_CRITICAL: Final = "jni-critical"
    CONTENTION: Final = "contention"
    BUSY: Final = "busy"

    HANGS: Final = (DEADLOCK, SAFEPOINT_STALL, JNI_CRITICAL, CONTENTION, BUSY)
