"""What a report says of the JVM and of its threads, beyond their frames."""

from __future__ import annotations

from dataclasses import dataclass


class JavaText(str):
    """The value of a Java String or char, as opposed to our description of some other value."""

    __slots__ = ()


@dataclass(frozen=True)
class JvmInfo:
    version: str  # such as 21.0.10
    name: str | None = None  # such as OpenJDK 64-Bit Server VM
    collector: str | None = None
    flags: tuple[str, ...] = ()  # spelled as on a command line
    at_safepoint: bool | None = None
    in_gc: bool | None = None  # a collection that stops the world
    build: str | None = None  # such as 21.0.10+7-LTS


@dataclass(frozen=True)
class ThreadDetails:
    daemon: bool | None = None
    vm_state: str | None = None  # such as in_native
    compiling: str | None = None  # the method that a compiler thread is working on
    virtual: bool = False
    java_id: int | None = None  # Thread.threadId()
    priority: int | None = None
    activity: str | None = None  # what the state stands for: sleeping, parking or on object monitor
    address: int | None = None  # of the JavaThread, which the JVM's thread dump calls tid
    mounted_id: int | None = None  # java_id of the virtual thread that this one carries
