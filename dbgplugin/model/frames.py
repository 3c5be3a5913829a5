"""Frames. What is the same for every frame at one place in the code is a Site, which they share."""

from __future__ import annotations

from operator import attrgetter
from typing import Final

from dbgplugin.model.records import NamedTuple, dataclass, field, replace
from dbgplugin.model.registers import Registers, Via
from dbgplugin.model.report import Frame, LocalValue, Lock

_FIELDS = attrgetter(*Frame.__match_args__)
site_of = attrgetter("site")  # of a StackFrame, with no call of Python's


class Kind:
    NATIVE: Final = "native"
    SIGNAL: Final = "signal"
    STUB: Final = "stub"
    INTERPRETED: Final = "interpreted"
    COMPILED: Final = "compiled"
    INLINED: Final = "inlined"
    JNI: Final = "jni"
    JAVA: Final = "java"  # a thread dump does not say how a method runs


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

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def found(self, via: str | None = None) -> Frame:
        """Gives the report's frame for one that was found here in this way."""
        kind, pc, _, _, *rest = _FIELDS(self)
        return Frame(kind, pc, via, via in Via.GUESSES, *rest)


class StackFrame:
    """A frame with its registers. Inlined frames share those of the compiled frame that holds them."""

    __slots__ = ("locals", "locks", "registers", "site")

    def __init__(self, site: Site, registers: Registers) -> None:
        self.site = site
        self.registers = registers
        self.locks: tuple[Lock, ...] = ()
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

    def record(self, plain: Frame | None = None) -> Frame:
        """Gives the frame as a report has it. `plain` is that of another frame at its site, found the same way."""
        plain = plain or self.site.found(self.via)
        if not self.locks and self.locals is None:
            return plain
        return replace(plain, locks=self.locks, locals=self.locals)

    def __repr__(self) -> str:
        return f"StackFrame({self.site!r}, {self.registers!r})"
