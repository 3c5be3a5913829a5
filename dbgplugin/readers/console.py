"""Reads what a dying process, or the emulator around it, printed: on its own, or beside a log or a backtrace."""

from __future__ import annotations

import re
from collections.abc import Callable
from itertools import takewhile

from dbgplugin.arch.signals import signal_name
from dbgplugin.arch.windows_exceptions import signal_of
from dbgplugin.model.kinds import Emulator, LibraryState, Origin, Source
from dbgplugin.model.names import base_name
from dbgplugin.model.records import replace
from dbgplugin.model.report import BadLibrary, Crash, Evidence, Frame, Report, Resources
from dbgplugin.model.target import SI_TKILL
from dbgplugin.readers.listed import listed_thread
from dbgplugin.readers.threaddump.frames import frame_in

_LINE = r"[^\n]{0,1000}"
_OF_LIBC = (
    r"\b(?:free|malloc|realloc|munmap_chunk|mremap_chunk|malloc_consolidate|_int_\w{1,20})\(\): "
    r"(?:invalid|double|corrupted|unaligned|memory|smallbin|largebin|unsorted|mismatching|too many)[\w ()>.-]{0,100}",
    r"double free or corruption \([\w!]{1,10}\)",
    r"corrupted (?:size vs\. prev_size|double-linked list)[\w ()]{0,40}",
    r"\*\*\* (?:stack smashing|buffer overflow) detected \*\*\*(?:: terminated)?",
    rf"\*\*\* error for object 0x{_LINE}",
    r"(?m:^(?:stack buffer overflow|detected (?:source and destination buffer overlap|buffer overflow))$)",
    rf"BUG IN CLIENT OF LIB[A-Z]{{1,20}}: {_LINE}",
    rf"Assertion failed: \({_LINE}, line \d{{1,9}}\.",
)
# Each pattern's groups go to its function.
_MESSAGES: dict[str, Callable[..., Evidence]] = {
    f"({'|'.join(_OF_LIBC)})": lambda text: Evidence(Origin.LIBC, text.strip()),
    rf"(?<!\S)(\S{{1,300}}:\d{{1,9}}: {_LINE}Assertion [`']{_LINE}' failed\.)": lambda text: Evidence(
        Origin.LIBC, text
    ),
    rf"terminate called after throwing an instance of '({_LINE})'(?:(?:\n{_LINE}){{1,3}}?what\(\): +({_LINE}))?": (
        lambda name, text: Evidence(Origin.CXX, text, name)
    ),
    r"terminating (?:due to|with) uncaught exception of type ((?:[^:\n]|::){1,300})(?:: ([^\n]{1,1000}))?": (
        lambda name, text: Evidence(Origin.CXX, text, name)
    ),
    rf"FATAL ERROR in native method: ({_LINE})": lambda text: Evidence(Origin.JNI, text),
    rf"panicked at (?!\S{{0,200}}panicking\.rs)(\S{{1,300}}):(\d{{1,9}}):\d{{1,9}}:\n({_LINE})": (
        lambda file, line, text: Evidence(Origin.RUST, text, file=file, line=int(line))
    ),
}
_THREAD_ERROR = re.compile(r"(?:pthread_create|_beginthreadex) failed \((E[A-Z]{1,20})\)")
# Its text is in the system's language, and its number is ERROR_COMMITMENT_LIMIT.
_COMMIT_REFUSED = re.compile(r"\(DOS error/errno=1455\)")
_NO_THREAD = re.compile(r"(?:Cannot|[Uu]nable to|Failed to) create [\w ]{0,30}thread")
_NO_SPACE = re.compile(
    rf"initialization of VM{_LINE}\n{_LINE}?"
    r"(Could not (?:reserve enough space for|allocate (?:compressed|meta))[\w :()-]{1,100})"
)
# As IDEs, build tools and service managers give it. An exception that ends a Windows process is its exit code.
_EXIT_CODE = re.compile(
    r"(?i:exit(?:ed with)? (?:code|value|status)|Java Result)[:= ']{1,3}"
    r"(-10737\d{5}|32212\d{5}|0x[cC]0000[0-9a-fA-F]{3})\b"
)
_UNBOUND = re.compile(r"symbol lookup error: ([^\n]{1,500}?): undefined symbol: ([\w.$]{1,500})")
_QEMU = re.compile(r"qemu(?:-\w{1,20})?: uncaught target signal (\d{1,2}) ")
_ONLY_WORDS = "this is only what the process printed; an hs_err log or a {} has the stack, and would prove the cause"


def last_message(text: str) -> Evidence | None:
    """Finds the last thing that the C library, a runtime or the JVM said as it aborted. Pass a few lines only."""
    found = [(match, make) for pattern, make in _MESSAGES.items() for match in re.finditer(pattern, text)]
    match, make = max(found, key=lambda pair: pair[0].start(), default=(None, None))
    return make(*match.groups()) if match and make else None


def thread_error(text: str) -> str | None:
    """Gives the error of the last pthread_create, or _beginthreadex, that failed."""
    return next(reversed(_THREAD_ERROR.findall(text)), None)


def is_commit_refused(text: str) -> bool:
    """Whether the JVM has passed on Windows' word that the page file is too small."""
    return bool(_COMMIT_REFUSED.search(text))


def emulator_in(text: str) -> Emulator | None:
    return Emulator.QEMU if _QEMU.search(text) else Emulator.ROSETTA if "rosetta error: " in text else None


def with_message(evidence: Evidence, said: Evidence | None) -> Evidence:
    """Adds a message to evidence that has none."""
    if said is None or evidence.origin:
        return evidence
    words = {name: getattr(said, name) for name in ("origin", "message", "exception", "file", "line")}
    return replace(evidence, **words)


def _java_frames(lines: list[str]) -> list[Frame]:
    """Reads the frames that the lines begin with, behind any prefix."""
    own = (re.split(r"\s(?=at )", line)[-1].strip() for line in lines if "- locked <" not in line)
    return list(filter(None, takewhile(bool, map(frame_in, own))))


def _exit_exception(text: str) -> str | None:
    """Names the exception that a process's exit code stands for, unless it is a status such as that of Ctrl-C."""
    names = (signal_of(int(code, 0) & 0xFFFFFFFF).name for code in reversed(_EXIT_CODE.findall(text)))
    return next((name for name in names if name.startswith("EXCEPTION_")), None)


def console_report(text: str) -> Report | None:
    """Reads the last lines of a process that left nothing else."""
    qemu, frames = _QEMU.search(text), []
    if evidence := last_message(text):
        crash = Crash(None, "SIGABRT", code=SI_TKILL)
        if evidence.origin is Origin.JNI:
            frames = _java_frames(text.rpartition("FATAL ERROR in native method")[2].split("\n")[1:])
    elif error := thread_error(text):
        words = _NO_THREAD.search(text) or _THREAD_ERROR.search(text)
        crash, system = Crash(None, None), "windows" if "_beginthreadex failed" in text else None
        evidence = Evidence(Origin.JVM, words and words[0], os=system, resources=Resources(thread_error=error))
    elif refused := _NO_SPACE.search(text):
        evidence = Evidence(Origin.JVM_MEMORY, refused[1].strip())
        return Report((), crash=Crash(None, None, evidence=evidence), source=Source.CONSOLE)
    elif unbound := _UNBOUND.search(text):
        library = BadLibrary(LibraryState.UNBOUND, base_name(unbound[1]), unbound[2])
        return Report((), crash=Crash(None, None, evidence=Evidence(bad_library=library)), source=Source.CONSOLE)
    elif exception := _exit_exception(text):
        crash, evidence = Crash(None, exception), Evidence(os="windows")
    elif qemu:
        crash, evidence = Crash(None, signal_name(int(qemu[1]))), Evidence()
    else:
        return None
    return Report(
        (listed_thread(None, "", [None, *frames], "the JVM prints only Java frames here"),) if frames else (),
        crash=replace(crash, frame=0 if frames else None, evidence=replace(evidence, emulator=emulator_in(text))),
        warnings=(_ONLY_WORDS.format("minidump" if evidence.os == "windows" else "core"),),
        source=Source.CONSOLE,
    )
