"""Holds what either form of Apple's crash report says."""

from __future__ import annotations

from dbgplugin.model.frames import Kind
from dbgplugin.model.records import dataclass, field, replace
from dbgplugin.model.report import Frame
from dbgplugin.readers.crashlog.frames import function_name, is_far_from_symbol

VIA_APPLE = "apple-report"


@dataclass
class AppleThread:
    name: str = ""
    has_crashed: bool = False
    frames: list[Frame | None] = field(default_factory=list)  # None stands for frames that are missing


@dataclass
class AppleReport:
    pid: int | None = None
    is_translated: bool = False  # by Rosetta
    exception: str = ""  # such as EXC_BAD_ACCESS
    signal: str = ""
    subtype: str = ""  # such as "KERN_INVALID_ADDRESS at 0x10"
    message: str = ""  # the system's, on the exception
    termination: str = ""  # the reason, where that is more than a signal
    ended_by: int | None = None  # a process
    said: list[str] = field(default_factory=list)  # by the process's libraries
    threads: list[AppleThread] = field(default_factory=list)
    has_images: bool = False  # which come last


def apple_frame(pc: int, module: str | None, start: int | None, symbol: str | None, offset: int | None) -> Frame:
    """Makes a frame of a report's values. In a stripped library, the report gives the nearest exported name."""
    frame = Frame(Kind.NATIVE, pc, VIA_APPLE, module=module)
    if module and start is not None and start <= pc:
        frame = replace(frame, module_offset=pc - start)
    if symbol:
        frame = replace(frame, symbol=function_name(symbol[:2000]), symbol_offset=offset)
    return replace(frame, approximate=is_far_from_symbol(frame))
