"""Lists a report's words for crashes, locks and addresses. docs/json.md says what each means."""

from __future__ import annotations

from enum import Enum
from typing import Any


class Word(str, Enum):
    """One of a report's fixed words. To a script it is the plain string that the JSON has."""

    __str__ = str.__str__
    __repr__ = str.__repr__
    __format__ = str.__format__  # type: ignore[assignment]

    @classmethod
    def _missing_(cls, value: object) -> Any:
        """Keeps a word that a later release has put into a saved report."""
        word = str.__new__(cls, value)
        word._name_ = word._value_ = str(value)
        return word


class Source(Word):
    CORE = "core"
    LIVE = "live"
    CRASH_LOG = "crash-log"
    THREAD_DUMP = "thread-dump"
    BACKTRACE = "backtrace"
    APPLE_REPORT = "apple-report"
    KERNEL_LOG = "kernel-log"
    CONSOLE = "console"


class CauseKind(Word):
    NULL_POINTER = "null-pointer"
    BAD_ADDRESS = "bad-address"
    BAD_CALL = "bad-call"
    STACK_OVERFLOW = "stack-overflow"
    TRUNCATED_FILE = "truncated-file"
    ARITHMETIC = "arithmetic"
    ILLEGAL_INSTRUCTION = "illegal-instruction"
    STACK_SMASHING = "stack-smashing"
    HEAP_CORRUPTION = "heap-corruption"
    ASSERTION = "assertion"
    PURE_VIRTUAL_CALL = "pure-virtual-call"
    UNCAUGHT_EXCEPTION = "uncaught-exception"
    PANIC = "panic"
    ABORT = "abort"
    KILLED = "killed"
    OUT_OF_MEMORY = "out-of-memory"
    JNI_FATAL_ERROR = "jni-fatal-error"
    JVM_ERROR = "jvm-error"
    UNKNOWN = "unknown"
    NO_THREAD = "no-thread"
    BAD_ACCESS = "bad-access"
    OOM_KILLED = "oom-killed"
    IN_PAGE_ERROR = "in-page-error"


class ReasonKind(Word):
    USED_AFTER_FREE = "used-after-free"
    JNI_MISUSE = "jni-misuse"
    HEAP_DAMAGED = "heap-damaged"
    LIBRARY_CHANGED = "library-changed"
    UNBOUND_SYMBOL = "unbound-symbol"
    BAD_ARGUMENT = "bad-argument"
    IN_SIGNAL_HANDLER = "in-signal-handler"
    WRITE_PROTECTED_CODE = "write-protected-code"
    EMULATION = "emulation"
    LIMIT = "limit"
    RETAINED = "retained"


class ComponentKind(Word):
    LIBRARY = "library"
    JVM = "jvm"
    AGENT = "agent"
    DRIVER = "driver"
    SYSTEM = "system"
    JAVA = "java"


class FreedKind(Word):
    """What native memory belonged to."""

    HANDLE = "handle"  # a Java object keeps its address in a long
    DIRECT_BUFFER = "direct-buffer"
    MAPPED_BUFFER = "mapped-buffer"
    SEGMENT = "segment"
    UPCALL_STUB = "upcall-stub"
    MALLOC = "malloc"  # no Java owner was found


class FreedSign(Word):
    """What shows that native memory was freed, or that the fault came of it."""

    FREE_CHUNK = "free-chunk"
    FREE_LIST_LINK = "free-list-link"  # the bad pointer is what malloc writes into a block as it frees it
    HELD_BAD_POINTER = "held-bad-pointer"
    UNMAPPED = "unmapped"
    RELEASED = "released"  # by its cleaner, its arena or the code cache
    ZEROED = "zeroed"  # the handle is 0, as its owner's close method leaves it


class JniProblem(Word):
    NULL = "null"
    DELETED = "deleted"
    CLEARED = "cleared"
    STALE = "stale"
    WILD = "wild"
    WRONG_TYPE = "wrong-type"
    OTHER_THREAD = "other-thread"
    NOT_ATTACHED = "not-attached"


class Bridge(Word):
    """How Java code called a C function."""

    JNI = "JNI"
    JNA = "JNA"
    FFM = "FFM"


class MemoryScope(Word):
    """Whose memory was used up."""

    CONTAINER = "container"  # or any other cgroup
    MACHINE = "machine"
    NODES = "nodes"  # of a cpuset or a NUMA policy


class Emulator(Word):
    QEMU = "qemu"
    ROSETTA = "rosetta"
    UNKNOWN = "unknown"


class LibraryState(Word):
    """What is wrong with a library."""

    REWRITTEN = "rewritten"  # its memory is as the file has it, without what the loader did
    UNBOUND = "unbound"  # one symbol has no definition
    UNRELOCATED = "unrelocated"  # a call went to a bare offset, which either of those can cause
    UNLOADED = "unloaded"  # a call went to a gap among the libraries


class Origin(Word):
    """Whose message a dying process left."""

    LIBC = "libc"
    CXX = "c++"
    RUST = "rust"
    JNI = "jni"
    JVM = "jvm"
    JVM_MEMORY = "jvm-memory"  # an allocation of the JVM's own has failed


class Access(Word):
    READ = "read"
    WRITE = "write"
    EXECUTE = "execute"


class RegionKind(Word):
    UNMAPPED = "unmapped"
    FILE = "file"
    ANONYMOUS = "anonymous"
    STACK = "stack"
    STACK_GUARD = "stack-guard"
    JAVA_HEAP = "java-heap"
    CODE_CACHE = "code-cache"


class SignalUse(Word):
    """What the JVM raises a signal for in normal running."""

    NULL_CHECK = "to detect a null reference"
    DIVISION_CHECK = "to detect a division by zero"
    STACK_CHECK = "to detect a stack overflow"
    ANY_CHECK = "for safepoints and for checks of references, indexes and types"
    SAFEPOINT = "to bring a thread to a safepoint"
    CPU_PROBE = "to test the CPU as it starts"
    SAFE_FETCH = "to test whether an address can be read"
    SUSPEND = "to suspend a thread"
    CLOSED_PIPE = "to learn of a closed pipe or socket"
    LARGE_FILE = "to learn of a file that is too large"
    THREAD_DUMP = "to print a thread dump"
    WAKE = "to wake a thread that is blocked in I/O"
    UNKNOWN = "at times in normal running"


class Relation(Word):
    """What a frame has to do with a lock."""

    LOCKED = "locked"
    ELIMINATED = "eliminated"
    WAITING_TO_LOCK = "waiting-to-lock"
    WAITING_ON = "waiting-on"
    WAITING_TO_RELOCK = "waiting-to-relock"
    WAITING_TO_INITIALIZE = "waiting-to-initialize"
    PARKING = "parking"


class InDump(Word):
    """How the JVM's own thread dump falls short for a lock."""

    ABSENT = "absent"
    NO_OBJECT = "no-object"  # it finds no receiver in a compiled wrapper


class PointeeKind(Word):
    LIBRARY = "library"
    STUB = "stub"
    WRAPPER = "wrapper"
    COMPILED = "compiled"
    INTERPRETER = "interpreter"
    HEADER = "header"
    METHOD_HEADER = "method-header"
    UNUSED_CODE_CACHE = "unused-code-cache"
    OBJECT = "object"
    COMPRESSED_REFERENCE = "compressed-reference"
    JAVA_HEAP = "java-heap"
    STACK = "stack"
    UNUSED_STACK = "unused-stack"
    THREAD = "thread"
    CLASS = "class"
    METHOD = "method"
    MAPPING = "mapping"
    OTHER = "other"
    UNREADABLE = "unreadable"
    UNMAPPED = "unmapped"
