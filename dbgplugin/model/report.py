"""The report, defined once. The JSON, the Python records and the reading of saved reports all follow from this file.

A field's name is its JSON key, and its annotation says how it is spelled and checked. One with no default is always
written, and so is one marked "always"; any other is left out while it has its default. A release may add a field at
the end of a record, and never removes, renames or reorders one.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Union

SCHEMA = 1
Address = int  # a hex string in JSON
LocalValue = Union[bool, int, float, str, None]
_ALWAYS = {"always": lambda record: True}


class JavaText(str):
    """The value of a Java String or char, as opposed to our description of some other value."""

    __slots__ = ()


@dataclass(frozen=True)
class Lock:
    relation: str
    class_name: str
    address: Address | None = None
    owner: str | None = None  # a thread's name, which need not be unique
    mirror_of: str | None = None
    owner_tid: int | None = None
    owner_id: int | None = None  # a thread's java_id


@dataclass(frozen=True)
class Inline:
    """A function that a C or Kotlin compiler has put into another."""

    symbol: str | None
    file: str | None = None
    line: int | None = None


@dataclass(frozen=True)
class Frame:
    kind: str
    pc: Address
    via: str | None = None
    guess: bool = False
    symbol: str | None = None
    symbol_offset: Address | None = None
    module: str | None = None
    module_offset: Address | None = None
    class_name: str | None = None
    method: str | None = None
    signature: str | None = None
    file: str | None = None
    line: int | None = field(default=None, metadata={"always": lambda frame: frame.method is not None})
    bci: int | None = None
    tier: int | None = None
    approximate: bool = False
    locks: tuple[Lock, ...] = ()
    locals: Mapping[str, LocalValue] | None = field(default=None, hash=False)
    osr: bool = False
    deoptimized: bool = False
    redefined: bool = False
    inlines: tuple[Inline, ...] = ()  # innermost first
    inlines_unread: bool = False  # then `file` and `line` may be those of a function that is inlined here
    compiler: str | None = None  # Graal; the JVM's own two are told by `tier`

    @property
    def jit(self) -> str | None:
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
        return f"<{self.kind}>" if self.module is None else f"{self.module}+{self.module_offset or 0:#x}"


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
    """What a thread waits for. `model.waits` lists the kinds, and the reasons for there being no owner."""

    kind: str
    on: str  # a Java class, a native lock's symbol or type, or the thread that is joined
    evidence: str
    address: Address | None = None
    frame: int | None = None  # the index of the frame that asked
    owner: str | None = None  # a thread's name, which need not be unique
    owner_tid: int | None = None
    owner_id: int | None = None  # a thread's java_id
    no_owner: str | None = None
    timed: bool = False
    guess: bool = False
    lasted: bool | None = None  # whether an earlier reading had the same wait; None where there was only one
    queued: bool = False  # the "owner" does not hold the lock, but is first in line for it


@dataclass(frozen=True)
class Holdup:
    """How a thread keeps the JVM itself waiting."""

    kind: str  # safepoint or jni-critical
    evidence: str
    lasting: bool = False  # whether this one moment shows that it will not soon pass
    lasted: bool | None = None  # as in a Wait
    seconds: float | None = None  # the least that the JVM has waited, where it shows that
    loop_lines: tuple[int, ...] = ()  # of the top frame's method, where the JIT has left that frame no line


@dataclass(frozen=True)
class PendingException:
    """Thrown, and not yet seen by Java code. Its message is user data, which only `print` shows."""

    class_name: str
    address: Address | None = None


@dataclass(frozen=True)
class Thread:
    tid: int | None
    name: str
    complete: bool
    frames: tuple[Frame, ...]
    state: str | None = field(default=None, metadata=_ALWAYS)
    stop: str | None = field(default=None, metadata=_ALWAYS)
    stop_detail: str | None = None
    gaps: tuple[int, ...] = ()
    mounted: str | None = None
    carrier_start: int | None = None
    daemon: bool | None = None
    vm_state: str | None = None
    compiling: str | None = None
    virtual: bool = False
    java_id: int | None = None
    priority: int | None = None
    activity: str | None = None
    address: Address | None = None
    mounted_id: int | None = None
    comparison: Comparison | None = None
    wait: Wait | None = None
    holdup: Holdup | None = None
    cpu_seconds: float | None = None
    cpu_share: float | None = None  # of one CPU, between two readings
    pending_exception: PendingException | None = None


@dataclass(frozen=True)
class Jvm:
    version: str
    arch: str
    name: str | None = None
    collector: str | None = None
    flags: tuple[str, ...] = field(default=(), metadata=_ALWAYS)
    at_safepoint: bool | None = None
    in_gc: bool | None = None
    build: str | None = None
    collections: int | None = None  # how many it has begun


@dataclass(frozen=True)
class Region:
    """What an address lies in. For one that is unmapped, the rest describes the mapping beside it, if any."""

    kind: str  # unmapped, file, anonymous, stack, stack-guard, java-heap or code-cache
    start: Address | None = None
    end: Address | None = None
    permissions: str | None = None  # such as r-x
    name: str | None = None  # a file's path


@dataclass(frozen=True)
class Evidence:
    """What the rules of `diagnose` read beside the frames. A source fills in what it has, and never a guess."""

    origin: str | None = None  # whose message it is: libc, c++, rust, jni, jvm, or jvm-memory for a failed allocation
    message: str | None = None
    exception: str | None = None  # the type of an uncaught C++ exception
    file: str | None = None  # where the JVM's error, or the panic, was raised
    line: int | None = None
    size: int | None = None  # of the allocation that failed
    sender: int | None = None  # the process that sent the signal, if that was another; 0 for one with no known id
    access: str | None = None  # read, write or execute
    region: Region | None = None  # of the fault address
    stack_size: int | None = None
    stack_left: int | None = None  # bytes from sp down to the stack's end, guard pages included; may be negative
    jvm_handled: bool | None = None  # whether the JVM's handler got the signal
    handler: str | None = None  # the library whose handler had replaced the JVM's
    ended_by: str | None = None  # a signal from outside that ended the process while it reported the crash
    jvm_use: str | None = None  # what the JVM causes such a fault for in normal running, as "to detect a ..."
    pointer: Address | None = None  # the base register of the faulting access, or where a refused call would go
    runtime_frames: int = 0  # how many frames, from the faulting one, are known to be a runtime's without their names


@dataclass(frozen=True)
class Cause:
    kind: str
    text: str
    notes: tuple[str, ...] = ()
    next_step: str | None = None


@dataclass(frozen=True)
class Pointee:
    """What is at an address."""

    kind: str
    name: str | None = None  # of the class, method, thread, file or piece of the interpreter
    offset: Address | None = None  # in the compiled method or the file
    frames: tuple[Frame, ...] = ()  # those that the code or the piece of stack belongs to, innermost first
    tid: int | None = None
    frame: int | None = None  # an index in that thread's frames
    address: Address | None = None  # of the object behind a compressed reference
    unchecked: str | None = None  # why it may be something more particular


@dataclass(frozen=True)
class UnsafeSite:
    """A call of Unsafe, and the method that makes it."""

    class_name: str
    method: str
    line: int | None
    call: str
    file: str | None = None
    callers: tuple[Frame, ...] = ()  # the methods that this one is inlined into, innermost first


@dataclass(frozen=True)
class Crash:
    tid: int
    signal: str | None  # None for an error that the JVM reported with no signal
    address: Address | None = field(default=None, metadata=_ALWAYS)
    frame: int | None = field(default=None, metadata=_ALWAYS)
    code: int | None = None
    unsafe_call: str | None = None
    cause: Cause | None = None
    blame: int | None = field(default=None, metadata=_ALWAYS)
    evidence: Evidence | None = None
    registers: Mapping[str, Address] | None = field(default=None, hash=False)
    pointees: Mapping[str, Pointee] | None = field(default=None, hash=False)  # by register; only for a fault
    instruction: str | None = None
    unsafe_sites: tuple[UnsafeSite, ...] = ()


@dataclass(frozen=True)
class Finding:
    kind: str
    text: str
    tids: tuple[int, ...]
    culprit: int | None = field(default=None, metadata=_ALWAYS)
    virtual_ids: tuple[int, ...] = ()  # the java_id of each virtual thread affected, mounted or not
    culprit_id: int | None = None  # the culprit's java_id, if it is a virtual thread


@dataclass(frozen=True)
class Report:
    threads: tuple[Thread, ...]
    jvm: Jvm | None = field(default=None, metadata=_ALWAYS)
    crash: Crash | None = field(default=None, metadata=_ALWAYS)
    deadlocks: tuple[tuple[str, ...], ...] = field(default=(), metadata=_ALWAYS)
    warnings: tuple[str, ...] = field(default=(), metadata=_ALWAYS)
    deadlock_ids: tuple[tuple[int | None, ...], ...] = ()  # the java_id of each name in `deadlocks`
    source: str | None = None  # core, live or crash-log
    pid: int | None = None
    findings: tuple[Finding, ...] = field(default=(), metadata=_ALWAYS)
    other_crashes: tuple[Crash, ...] = ()
    notes: tuple[str, ...] = ()  # what a crash log holds that bears on the cause
    host: str | None = None  # these three only when asked for
    command_line: str | None = None
    environment: Mapping[str, str] | None = field(default=None, hash=False)
    examined: tuple[str, ...] = ()  # what the search for hangs covered; `model.waits` lists the words
    unlisted: tuple[Thread, ...] = ()  # threads that were not asked for, but that a chain of waits runs through
    interval: float | None = None  # seconds since the first of two readings

    @property
    def crashed_thread(self) -> Thread | None:
        return next((thread for thread in self.threads if self.crash and thread.tid == self.crash.tid), None)


@dataclass(frozen=True)
class Group:
    """Cores of one crash. `crash` and `stack` are those of the core named by `representative`."""

    signature: str
    cores: tuple[str, ...]
    jdks: tuple[str, ...]
    location: str | None
    evidence: str
    representative: str
    crash: Crash | None
    stack: tuple[Frame, ...]  # from the faulting frame outwards
    logs: tuple[str, ...] = ()  # crash logs of processes that `cores` already counts
    finding: Finding | None = None  # the gravest, for a group of hangs; `stack` is then its culprit's
    copies: tuple[str, ...] = ()  # other cores and reports of crashes that `cores` already counts


@dataclass(frozen=True)
class Failure:
    path: str
    error: str


@dataclass(frozen=True)
class Triage:
    groups: tuple[Group, ...]
    failed: tuple[Failure, ...]
    skipped: tuple[str, ...]
