"""One crash, laid out for the rules."""

from __future__ import annotations

import re
from collections import Counter
from functools import cached_property
from itertools import takewhile

from dbgplugin.arch.windows_exceptions import FATAL_APP_EXIT, FailFast, is_exception, posix_name
from dbgplugin.model.frames import Kind
from dbgplugin.model.kinds import CauseKind, Origin, Source
from dbgplugin.model.names import stable_name
from dbgplugin.model.owners import PROFILER_ENTRY, is_abort, is_binding, is_jvm, is_library, is_machinery, is_system
from dbgplugin.model.patterns import lazy_pattern
from dbgplugin.model.report import Crash, Evidence, Frame, Report, Resources
from dbgplugin.model.waits import VmState

MAX_MESSAGE = 400
USUAL_MAPPING_LIMIT = 65_530
BAD_POINTERS = (CauseKind.NULL_POINTER, CauseKind.BAD_ADDRESS, CauseKind.BAD_CALL)  # what one leads to
_FEW_MAPPINGS = 64  # a call may need several, and some are freed as the JVM gives up
_RECURSION = 20  # appearances among the innermost frames
_INNERMOST = 1000
_TRAPS = ("SIGSEGV", "SIGILL", "SIGTRAP")
_NATIVE_METHOD = lazy_pattern("_?Java(Critical)?_")


class Case:
    def __init__(self, report: Report, crash: Crash) -> None:
        self.report = report
        self.crash = crash
        self.evidence = crash.evidence or Evidence()
        self.resources = self.evidence.resources or Resources()
        self.signal = crash.signal and posix_name(crash.signal)
        self.thread = next((thread for thread in report.threads if thread.tid == crash.tid), None)
        self.gaps = self.thread.gaps if self.thread else ()
        self.compiling = self.thread.compiling if self.thread else None
        self.first = max(crash.frame or 0, 0)
        whole = self.thread.frames if self.thread else ()
        self.frames = whole[self.first :]  # from the faulting one outwards
        self.handlers = whole[: self.first]  # what ran because of the signal
        # A container's first process ignores its own SIGABRT.
        self.trapped_in_abort = self.signal in _TRAPS and not self.was_sent and any(map(is_abort, self.frames[:1]))
        self.is_windows = self.evidence.os == "windows" or is_exception(crash.signal)
        if self.trapped_in_abort or self.evidence.fail_fast == FailFast.EXIT or crash.signal == FATAL_APP_EXIT:
            self.signal = "SIGABRT"

    @property
    def was_sent(self) -> bool:
        """Whether the signal was sent, rather than raised by an instruction."""
        return self.crash.code is not None and self.crash.code <= 0 and not self.evidence.address_lost

    @property
    def core(self) -> str:
        """What the system calls a dump of a process."""
        return "minidump" if self.is_windows else "core"

    @property
    def is_lost_check(self) -> bool:
        """Whether it is a fault that the JVM causes on purpose, and could not recognise without its address."""
        return self.evidence.address_lost and self.evidence.jvm_use is not None

    @property
    def is_out_of_mappings(self) -> bool:
        left = (self.resources.mapping_limit or USUAL_MAPPING_LIMIT) - (self.resources.mappings or 0)
        return abs(left) <= _FEW_MAPPINGS and not self.is_windows

    @cached_property
    def calls(self) -> list[Frame]:
        """The innermost frames that led to the fault. What a signal handler interrupted did not call it."""
        return list(self.frames[: self.interrupted or _INNERMOST])

    @cached_property
    def interrupted(self) -> int | None:
        """Where the frames of a signal handler end, if the fault is in one. A log may lack the signal's frame."""
        if self.is_windows:  # there a handler runs only because of the code under it
            return None
        frames = self.frames[:_INNERMOST]
        if at := next((at for at, frame in enumerate(frames) if at and frame.kind == Kind.SIGNAL), None):
            return at
        native = list(takewhile(lambda frame: frame.kind == Kind.NATIVE, frames))
        if self.report.source is not Source.CRASH_LOG or any(_NATIVE_METHOD.match(f.symbol or "") for f in native):
            return None
        if any(frame.symbol == PROFILER_ENTRY for frame in native):
            return None if any(frame.kind == Kind.JNI for frame in frames[len(native) :][:1]) else len(native)
        # Java code enters a library only through a stub or a wrapper, which first changes the thread's state.
        is_in_java = self.thread is not None and self.thread.vm_state == VmState.IN_JAVA
        is_called = any(_is_way_to_native(frame) for frame in frames[len(native) :][:2]) or any(map(is_jvm, native))
        return len(native) if is_in_java and any(map(is_library, native)) and not is_called else None

    @cached_property
    def machinery(self) -> list[Frame]:
        """The runtimes' frames between the signal and the code that brought it about."""
        known = max(self.evidence.runtime_frames, 0)
        return [*self.frames[:known], *takewhile(is_machinery, self.frames[known:_INNERMOST])]

    @cached_property
    def bindings(self) -> set[str]:
        """The libraries on the stack through which Java code calls any C function, whatever their files are named."""
        modules = {frame.module for frame in self.calls if is_binding(frame)}
        for at, (callee, frame) in enumerate(zip(self.calls, self.calls[1:]), self.first + 1):
            # The fault itself may be in the function that was called, if a log skips the frames in between.
            if frame.kind == Kind.JNI and is_binding(frame) and at not in self.gaps and at > self.first + 1:
                modules.add(None if is_system(callee) else callee.module)
        return set(filter(None, modules))

    def passed_through(self, pattern: str) -> bool:
        """Whether a function of the machinery has such a name, leaving aside glibc's prefixes."""
        return any(re.fullmatch(f"(__GI_|__libc)*_*({pattern})", stable_name(frame)) for frame in self.machinery)

    def message(self, *origins: Origin) -> str | None:
        """The process's own words on one line, if they came from one of these."""
        text = " ".join((self.evidence.message or "")[: 4 * MAX_MESSAGE].split())
        if not text or self.evidence.origin not in origins:
            return None
        return text if len(text) <= MAX_MESSAGE else f"{text[:MAX_MESSAGE]}..."

    @property
    def place(self) -> str:
        """Where the message was raised, as ` at file:line`."""
        return at_place(self.evidence.file, self.evidence.line)

    @cached_property
    def recursion(self) -> list[str]:
        """The functions that call themselves over and over near the fault, in alphabetical order."""
        counts = Counter(map(stable_name, self.frames[:_INNERMOST]))
        return sorted(name for name, count in counts.items() if count >= _RECURSION)


def _is_way_to_native(frame: Frame) -> bool:
    return frame.kind == Kind.JNI or (frame.kind == Kind.STUB and frame.symbol != "call_stub")


def at_place(file: str | None, line: int | None) -> str:
    return "" if file is None else f" at {file[-MAX_MESSAGE:]}{'' if line is None else f':{line}'}"


def saying(text: str, message: str | None) -> str:
    return f"{text}: {message}" if message else text
