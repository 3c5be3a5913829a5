"""Frames. What is the same for every frame at one place in the code is a Site, which they share."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Final, NamedTuple, Union

from dbgplugin.model.registers import Registers, Via

LocalValue = Union[bool, int, float, str, None]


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
class Site:
    """Compared and hashed by identity, so that renderers can cache by it cheaply."""

    kind: str
    pc: int
    symbol: str | None = None  # a native function, demangled, or a stub's name
    symbol_offset: int | None = None
    module: str | None = None  # file name, without its folder
    module_offset: int | None = None
    class_name: str | None = None  # dotted
    method: str | None = None
    signature: str | None = None  # the JVM's descriptor, such as (I)V
    file: str | None = None
    line: int | None = None
    bci: int | None = None
    tier: int | None = None  # 0 interpreted, 1 to 3 C1, 4 C2 or JVMCI
    osr: bool = False
    deoptimized: bool = False
    redefined: bool = False  # an old version of its class: file and line are those of the old source
    approximate: bool = False  # line, bci and inlining are those of the nearest debug record
    origin: JavaOrigin | None = field(default=None, repr=False)
    java_module: str | None = None  # such as java.base@21.0.10
    class_suffix: str = ""  # what older JVMs append to an anonymous class's name in a thread dump


class Lock(NamedTuple):
    relation: str  # locked, eliminated, parking, waiting-on, or waiting-to- lock, relock or initialize
    address: int | None  # None for an object that the JIT took apart
    class_name: str
    mirror_of: str | None = None  # for a java.lang.Class, the class that it stands for
    owner: str | None = None  # the thread that holds what this frame waits for
    monitor: int | None = None  # the ObjectMonitor that it waits at
    in_dump: bool = True  # whether the JVM's own thread dump has a line for it


class Frame:
    """Inlined frames share the registers of the compiled frame that holds them."""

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

    def __repr__(self) -> str:
        return f"Frame({self.site!r}, {self.registers!r})"
