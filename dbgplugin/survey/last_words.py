"""Reads the message that a process left as it aborted: the C library's, a runtime's or the JVM's."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile

from dbgplugin.arch.windows_exceptions import CXX_EXCEPTION, code_of, signal_of
from dbgplugin.hotspot.fatal_errors import error_without_names, internal_error, jni_fatal_error
from dbgplugin.model.errors import TargetError
from dbgplugin.model.frames import Kind, StackFrame
from dbgplugin.model.report import Evidence
from dbgplugin.model.target import Signal
from dbgplugin.native.runtime import cxx, darwin, libc, msvc, rust
from dbgplugin.native.runtime.frames import index_of, slots
from dbgplugin.process.process import Process

_LAST_WORDS = (
    darwin.crash_message,
    libc.abort_message,
    cxx.uncaught_exception,
    jni_fatal_error,
    internal_error,
    error_without_names,
    rust.panic,
)
_FRAMES_READ = 40


def last_words(process: Process, frames: Sequence[StackFrame]) -> Evidence | None:
    native = list(takewhile(lambda frame: frame.site.kind == Kind.NATIVE, frames[:_FRAMES_READ]))
    for read in _LAST_WORDS if native else ():
        try:
            if found := read(process, native):
                return found
        except TargetError as error:
            process.warn(f"the crash's own message cannot be read: {error}")
    return None


def thrown_on_windows(process: Process, signal: Signal, frames: Sequence[StackFrame]) -> Evidence | None:
    """Reads the C++ exception that was raised, or that was still being raised when std::terminate ended the process."""
    try:
        raised = signal if signal.name == CXX_EXCEPTION else _being_raised(process, frames[:_FRAMES_READ])
        if raised is None:
            return None
        if len(raised.parameters) == 1:  # MinGW's
            return cxx.exception_at(process, raised.parameters[0])
        return msvc.thrown_exception(process.memory, raised.parameters)
    except TargetError as error:
        process.warn(f"the C++ exception cannot be read: {error}")
        return None


def _being_raised(process: Process, frames: Sequence[StackFrame]) -> Signal | None:
    """Finds the exception record that RaiseException keeps in its frame, if C++ is what raised it."""
    at = index_of(frames, "RaiseException")
    words = () if at is None else slots(process, frames, at)
    for start, word in enumerate(words):
        # The code and the flags, two pointers, the number of parameters, and those.
        if word & 0xFFFFFFFF == code_of(CXX_EXCEPTION) and len(record := words[start : start + 8]) == 8:
            return signal_of(word & 0xFFFFFFFF, record[4:]) if record[4] in msvc.MAGIC_NUMBERS else None
    return None
