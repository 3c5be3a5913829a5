"""Makes the report of a debugger's backtrace."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from dbgplugin.arch.signals import signal_name
from dbgplugin.model.bad_pointers import NEVER_MAPPED
from dbgplugin.model.kinds import Origin, SignalUse, Source
from dbgplugin.model.owners import is_jvm, is_libc
from dbgplugin.model.records import replace
from dbgplugin.model.report import Crash, Evidence, Frame, Report, Thread
from dbgplugin.readers.backtrace.frames import frames_of
from dbgplugin.readers.backtrace.transcript import Stack, Transcript
from dbgplugin.readers.console import last_message
from dbgplugin.readers.listed import (
    NO_JVM,
    at_fault,
    handled_fault,
    has_aborted,
    is_dying,
    is_nameless,
    listed_thread,
    shows_jvm,
    with_signal_frames,
)

_NO_JAVA = "a debugger cannot name Java frames, and mostly loses its way at them"
_LACKS = "a backtrace has no Java frames or locks; `jstack-walk explain` has them, given the core or `--pid PID`"
_NO_SIGNAL = "the backtrace does not say that the process crashed, or of which signal; its top is taken for the fault"
_MALLOC_ARGUMENT = re.compile(r'malloc_printerr ?\([^"\n]{0,99}"([^"\n]{1,200})"')
_LAST_LINES = 4


def backtrace_report(lines: Sequence[str]) -> Report | None:
    transcript = Transcript(lines)
    threads = _threads(transcript)
    if not any(thread.frames for thread in threads.values()):
        return None
    crashed, crash = _crashed(transcript, threads), None
    if crashed:
        crash = _crash(transcript, crashed, lines)
    is_unsure = crash and not crash.signal and not is_dying(crashed.frames if crashed else ())
    warnings = (None if shows_jvm(threads.values()) else NO_JVM, _NO_SIGNAL if is_unsure else None, _LACKS)
    return Report(
        tuple(sorted(threads.values(), key=lambda thread: thread is not crashed)),
        crash=crash,
        warnings=tuple(filter(None, warnings)),
        source=Source.BACKTRACE,
        pid=transcript.pid,
    )


def _threads(transcript: Transcript) -> dict[int, Thread]:
    """Gives each stack's thread, by the stack's identity. One with no heading may repeat another, or its start."""
    listed = [(stack, _thread(stack)) for stack in transcript.stacks if stack.rows]
    starts: dict[tuple[Frame, ...], Thread] = {}
    threads = {}
    for stack, thread in sorted(listed, key=lambda pair: (_is_anonymous(pair[0]), -len(pair[1].frames))):
        if not (_is_anonymous(stack) and (thread.frames[:8] in starts or _is_echo(stack, listed))):
            threads[id(stack)] = starts[thread.frames[:8]] = thread
    return {id(stack): threads[id(stack)] for stack, _ in listed if id(stack) in threads}


def _is_anonymous(stack: Stack) -> bool:
    return stack.number is None and stack.tid is None


def _is_echo(stack: Stack, listed: Sequence[object]) -> bool:
    """Whether it is the one frame that gdb prints as it opens a core."""
    return len(stack.rows) == 1 and len(listed) > 1


def _thread(stack: Stack) -> Thread:
    return listed_thread(stack.tid, stack.name, _with_doubts(with_signal_frames(list(frames_of(stack.rows)))), _NO_JAVA)


def _with_doubts(frames: Iterable[Frame | None]) -> Iterator[Frame | None]:
    """Marks the frames that may be false.

    Past code that it does not know, a debugger takes any word on the stack for a frame.
    """
    is_lost = False
    for frame in frames:
        yield replace(frame, guess=True) if frame and is_lost else frame
        is_lost = is_lost or (frame is not None and is_nameless(frame) and frame.pc >= NEVER_MAPPED)


def _crashed(transcript: Transcript, threads: dict[int, Thread]) -> Thread | None:
    stacks = [stack for stack in transcript.stacks if id(stack) in threads]
    signalled = [transcript.current, *(stack for stack in stacks if _is_anonymous(stack) or stack.number == 1)]
    taker = next((threads[id(stack)] for stack in signalled if id(stack) in threads and transcript.signal), None)
    if taker and transcript.signal and transcript.signal.name != "SIGABRT":
        return taker
    for is_sign in (has_aborted, is_dying):
        if dying := [thread for thread in (taker, *threads.values()) if thread and is_sign(thread.frames)]:
            return dying[0]
    (first, *others) = threads.values()
    # A stack that was pasted alone is of a crash, unless it is plainly a wait.
    is_wait = transcript.pid is not None or any(is_libc(frame) or is_nameless(frame) for frame in first.frames[:1])
    return taker or (None if others or (is_wait and not transcript.signal) else first)


def _crash(transcript: Transcript, thread: Thread, lines: Sequence[str]) -> Crash:
    frames, signal = thread.frames, transcript.signal
    if (fault := handled_fault(frames)) is not None:
        return at_fault(Crash(None, _handled_signal(lines), evidence=Evidence(jvm_handled=True)), thread, fault)
    if has_aborted(frames) and (signal is None or signal.name == "SIGABRT"):
        return at_fault(Crash(None, "SIGABRT", evidence=_abort_message(transcript, frames, lines)), thread, 0)
    if signal is None:
        return at_fault(Crash(None, None), thread, 0)
    is_generated = any(is_nameless(top) and NEVER_MAPPED <= top.pc != signal.address for top in frames[:1])
    # A debugger stops at every fault, and the JVM causes many in its own code.
    is_routine = is_generated and not transcript.is_over and signal.name in ("SIGSEGV", "SIGBUS")
    evidence = Evidence(jvm_use=SignalUse.UNKNOWN) if is_routine else None
    return at_fault(Crash(None, signal.name, signal.address, code=signal.code, evidence=evidence), thread, 0)


def _handled_signal(lines: Sequence[str]) -> str | None:
    """Finds the signal that the JVM was handling.

    A JVM with debug information shows the signal's number among its handler's arguments.
    """
    found = (re.search(r"JVM_handle_\w+_signal ?\(sig=(?:sig@entry=)?(4|8|11),", line) for line in lines)
    return next((signal_name(int(number[1])) for number in found if number), None)


def _abort_message(transcript: Transcript, frames: Sequence[Frame], lines: Sequence[str]) -> Evidence | None:
    if any(frame.symbol == "malloc_printerr" for frame in frames):
        said = next(filter(None, map(_MALLOC_ARGUMENT.search, lines)), None)
        if said:
            return Evidence(Origin.LIBC, said[1])
    printed = last_message("\n".join(list(filter(None, transcript.output))[-_LAST_LINES:]))
    is_jvms = any(map(is_jvm, frames[:8]))
    return printed if printed and is_jvms == (printed.origin is Origin.JNI) else None
