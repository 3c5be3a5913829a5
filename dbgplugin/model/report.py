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


@dataclass(frozen=True)
class Crash:
    tid: int
    signal: str
    address: Address | None = field(default=None, metadata=_ALWAYS)
    frame: int | None = field(default=None, metadata=_ALWAYS)
    code: int | None = None
    unsafe_call: str | None = None


@dataclass(frozen=True)
class Report:
    threads: tuple[Thread, ...]
    jvm: Jvm | None = field(default=None, metadata=_ALWAYS)
    crash: Crash | None = field(default=None, metadata=_ALWAYS)
    deadlocks: tuple[tuple[str, ...], ...] = field(default=(), metadata=_ALWAYS)
    warnings: tuple[str, ...] = field(default=(), metadata=_ALWAYS)
    deadlock_ids: tuple[tuple[int | None, ...], ...] = ()  # the java_id of each name in `deadlocks`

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


@dataclass(frozen=True)
class Failure:
    path: str
    error: str


@dataclass(frozen=True)
class Triage:
    groups: tuple[Group, ...]
    failed: tuple[Failure, ...]
    skipped: tuple[str, ...]
