"""What a report says of the JVM and of its threads, beyond their frames."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class JvmInfo:
    version: str  # such as 21.0.10
    name: str | None = None  # such as OpenJDK 64-Bit Server VM
    collector: str | None = None
    flags: tuple[str, ...] = ()  # spelled as on a command line
    at_safepoint: bool | None = None
    in_gc: bool | None = None


@dataclass(frozen=True)
class ThreadDetails:
    daemon: bool | None = None
    vm_state: str | None = None  # such as in_native
    compiling: str | None = None  # the method that a compiler thread is working on
    virtual: bool = False
