"""Makes our report of one of Apple's."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from dbgplugin.model.bad_pointers import NEVER_MAPPED
from dbgplugin.model.frames import Kind
from dbgplugin.model.kinds import Emulator, Source
from dbgplugin.model.records import replace
from dbgplugin.model.report import Crash, Evidence, Frame, Report, Thread
from dbgplugin.model.target import SEGV_MAPERR, SI_KERNEL
from dbgplugin.readers.apple.facts import AppleReport, AppleThread
from dbgplugin.readers.apple.json_form import read_json
from dbgplugin.readers.apple.text_form import read_text
from dbgplugin.readers.console import last_message, with_message
from dbgplugin.readers.listed import (
    NO_JVM,
    at_fault,
    handled_fault,
    is_nameless,
    listed_thread,
    shows_jvm,
    with_signal_frames,
)

_NO_JAVA = "macOS cannot name Java frames"
_LACKS = "Apple's report has no Java frames; an hs_err log has them, and so has a core, which macOS writes on request"
_LEAF_LOST = (
    "macOS leaves out the function that took the signal, so the first frame after the handler may be its caller"
)
_CUT_SHORT = "the report is cut short, before its list of libraries"
_SIGNALS = {"EXC_BAD_INSTRUCTION": "SIGILL", "EXC_ARITHMETIC": "SIGFPE", "EXC_BREAKPOINT": "SIGTRAP"}
_ADDRESS = re.compile(r"(KERN_\w+) at 0x([0-9a-f]{8,16})\b")
_HIGHEST_GENERATED = 1 << 40  # the JVM's code lies below it, and x86's stacks above
_LONGEST_NOTE = 400
_NOTES_SHOWN = 3


def apple_report(lines: Sequence[str]) -> Report | None:
    """Reads the text or the JSON, whichever has more: Console puts one after the other."""
    forms = read_json("\n".join(lines)), read_text(lines)
    facts = max(forms, key=lambda form: (form.has_images, bool(form.threads), bool(form.exception), form is forms[1]))
    threads = [_thread(thread) for thread in sorted(facts.threads, key=lambda thread: not thread.has_crashed)]
    has_crashed = any(thread.has_crashed for thread in facts.threads)
    if not facts.exception and not (has_crashed and threads[0].frames):
        return None
    # With no id to go by, the first thread counts as the crash's.
    threads = threads if has_crashed else []
    crash = _crash(facts, threads[0] if threads else None)
    warnings = (
        NO_JVM if facts.has_images and threads and not shows_jvm(threads) else None,
        None if facts.has_images else _CUT_SHORT,
        _LEAF_LOST if crash.frame else None,
        _LACKS,
    )
    return Report(
        tuple(threads),
        crash=crash,
        warnings=tuple(filter(None, warnings)),
        source=Source.APPLE_REPORT,
        pid=facts.pid,
        notes=tuple(note[:_LONGEST_NOTE] for note in _notes(facts, crash)),
    )


def _thread(thread: AppleThread) -> Thread:
    frames = _past_handlers(with_signal_frames(thread.frames))
    return listed_thread(None, thread.name.removeprefix("Java: "), frames, _NO_JAVA)


def _past_handlers(frames: Sequence[Frame | None]) -> Iterator[Frame | None]:
    """Corrects the frames that follow a signal handler.

    The chain of frame pointers goes from a handler to some word of the interrupted function, then to its caller.
    """
    is_unsure = False
    for callee, frame in zip([None, *frames], frames):
        if frame and callee and callee.kind == Kind.SIGNAL:
            is_unsure = True
            yield None
            if is_nameless(frame) and not NEVER_MAPPED <= frame.pc < _HIGHEST_GENERATED:
                continue
        yield replace(frame, guess=True) if frame and is_unsure else frame
        is_unsure = False


def _crash(facts: AppleReport, thread: Thread | None) -> Crash:
    fault = handled_fault(thread.frames) if thread else None
    evidence = Evidence(os="darwin", emulator=Emulator.ROSETTA if facts.is_translated else None)
    signal, code, address = _signal(facts, fault is not None)
    if fault is not None:
        evidence = replace(evidence, jvm_handled=True)
    elif facts.pid and facts.ended_by not in (None, facts.pid):
        evidence = replace(evidence, sender=facts.ended_by)
    elif signal == "SIGKILL":
        evidence = replace(evidence, sender=0)
    elif signal in ("SIGABRT", "SIGILL", "SIGTRAP"):
        evidence = with_message(evidence, last_message("\n".join(facts.said)[:4000]))
    if "stack size exceeded" in facts.message:
        evidence = replace(evidence, stack_left=0)
    crash = Crash(None, signal, address, code=code, evidence=evidence)
    return at_fault(crash, thread, fault or 0) if thread else crash


def _signal(facts: AppleReport, was_handled: bool) -> tuple[str | None, int | None, int | None]:
    """Gives the signal, its code and its address.

    Beside SIGABRT, the exception is the thread's last. Unless the JVM is still handling it, that was routine.
    """
    if facts.signal == "SIGABRT" and not was_handled:
        return "SIGABRT", None, None
    if facts.exception != "EXC_BAD_ACCESS":
        return _SIGNALS.get(facts.exception) or (None if was_handled else facts.signal or None), None, None
    if "GPFLT" in facts.subtype:
        return "SIGSEGV", SI_KERNEL, 0
    found = _ADDRESS.match(facts.subtype)
    if found and found[1] == "KERN_INVALID_ADDRESS":
        return "SIGSEGV", SEGV_MAPERR, int(found[2], 16)
    is_named = facts.signal in ("SIGSEGV", "SIGBUS")
    return facts.signal if is_named else "SIGBUS" if found else "SIGSEGV", None, found and int(found[2], 16)


def _notes(facts: AppleReport, crash: Crash) -> Iterator[str]:
    if crash.signal == "SIGABRT" and _ADDRESS.match(facts.subtype):
        yield f"The thread's last exception was {facts.subtype}; the JVM causes such faults in normal running too"
    if facts.termination:
        yield f"macOS gives the reason: {facts.termination}"
    if not (crash.evidence and crash.evidence.message):
        said = [line for line in facts.said if line.lstrip("_") != "abort() called"]
        yield from (f"The process said: {line}" for line in said[:_NOTES_SHOWN])
