"""Reads the message that a process left as it aborted: the C library's, a runtime's or the JVM's."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile

from dbgplugin.hotspot.fatal_errors import error_without_names, internal_error, jni_fatal_error
from dbgplugin.model.errors import TargetError
from dbgplugin.model.frames import Kind, StackFrame
from dbgplugin.model.report import Evidence
from dbgplugin.native.runtime import cxx, darwin, libc, rust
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
