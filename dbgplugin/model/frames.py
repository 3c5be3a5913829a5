"""Frames. What is the same for every frame at one place in the code is a Site, which they share."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, Final, NamedTuple

from dbgplugin.model.registers import Registers, Via
from dbgplugin.model.report import Frame, LocalValue, Lock


class Kind:
    NATIVE: Final = "native"
    SIGNAL: Final = "signal"
    STUB: Final = "stub"
    INTERPRETED: Final = "interpreted"
    COMPILED: Final = "compiled"
    INLINED: Final = "inlined"
    JNI: Final = "jni"


class JavaOrigin(NamedTuple):
    """Where the JVM keeps what it knows of a Java frame: the way to its locks and locals."""

    method: int  # Method*
    nmethod: int = 0  # 0 for an interpreted frame, and for the interpreter's own call of a native method
    scope: int = 0  # offset in the nmethod's debug information; 0 for none
    objects: int = 0  # the same, of the objects that escape analysis took apart


@dataclass(frozen=True, eq=False)
class Site(Frame):
    """What a report's frames at one place have in common, and what only a walk needs. Caches go by its identity."""

    origin: JavaOrigin | None = field(default=None, repr=False)
    java_module: str | None = None  # such as java.base@21.0.10
    class_suffix: str = ""  # what older JVMs append to an anonymous class's name in a thread dump
    unmapped: str | None = None  # the file:line of a thread dump, where Kotlin's source map gives another

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def found(self, via: str | None = None) -> Frame:
        return Frame(**{**_values(Frame, self), "via": via, "guess": via in Via.GUESSES})


@dataclass(frozen=True)
class StackLock(Lock):
    """A report's lock, and what only the JVM's own format shows."""

    monitor: int | None = None  # the ObjectMonitor that it waits at
    in_dump: bool = True  # whether the JVM's own thread dump has a line for it


class StackFrame:
    """Inlined frames share the registers of the compiled frame that holds them."""

    __slots__ = ("locals", "locks", "registers", "site")

    def __init__(self, site: Site, registers: Registers) -> None:
        self.site = site
        self.registers = registers
        self.locks: tuple[StackLock, ...] = ()
        self.locals: dict[str, LocalValue] | None = None

    @property
    def via(self) -> str:
        return self.registers.via

    @property
    def is_guess(self) -> bool:
        return self.registers.via in Via.GUESSES

    @property
    def is_java(self) -> bool:
        return self.site.method is not None

    def record(self, place: Frame | None = None) -> Frame:
        """As a report has it. `place` is what its site gave for another frame that was found the same way."""
        place = place or self.site.found(self.via)
        if not self.locks and self.locals is None:
            return place
        return replace(place, locks=tuple(Lock(**_values(Lock, lock)) for lock in self.locks), locals=self.locals)

    def __repr__(self) -> str:
        return f"StackFrame({self.site!r}, {self.registers!r})"


def _values(record: type[Frame] | type[Lock], extended: object) -> dict[str, Any]:
    return {name: getattr(extended, name) for name in record.__dataclass_fields__}
