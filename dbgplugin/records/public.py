"""What scripts are promised. Fields are named as in the JSON, except `class_name`, and addresses are integers.

A release may add fields, and values of `kind`, `via`, `stop` and `location`; it never removes or renames one.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Lock:
    relation: str
    class_name: str
    address: int | None = None
    owner: str | None = None


@dataclass(frozen=True)
class Frame:
    kind: str
    pc: int
    via: str | None = None
    guess: bool = False
    symbol: str | None = None
    symbol_offset: int | None = None
    module: str | None = None
    module_offset: int | None = None
    class_name: str | None = None
    method: str | None = None
    signature: str | None = None
    file: str | None = None
    line: int | None = None
    bci: int | None = None
    tier: int | None = None
    approximate: bool = False
    locks: tuple[Lock, ...] = ()
    locals: Mapping[str, bool | int | float | str | None] | None = field(default=None, hash=False)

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
class Thread:
    tid: int | None
    name: str
    complete: bool
    frames: tuple[Frame, ...]
    state: str | None = None
    stop: str | None = None
    stop_detail: str | None = None
    gaps: tuple[int, ...] = ()
    mounted: str | None = None


@dataclass(frozen=True)
class Jvm:
    version: str
    arch: str


@dataclass(frozen=True)
class Crash:
    tid: int
    signal: str
    address: int | None = None
    frame: int | None = None
    code: int | None = None
    unsafe_call: str | None = None


@dataclass(frozen=True)
class Report:
    threads: tuple[Thread, ...]
    jvm: Jvm | None = None
    crash: Crash | None = None
    deadlocks: tuple[tuple[str, ...], ...] = ()
    warnings: tuple[str, ...] = ()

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
