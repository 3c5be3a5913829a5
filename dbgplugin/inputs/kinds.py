"""The table of every kind of file: how it is recognised, and its reader or else the next step.

A new kind of input is one reader and one row.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from enum import Enum, auto
from importlib import import_module
from typing import Any

from dbgplugin.formats.compression import compression_of, read_expanded
from dbgplugin.formats.elf import headers as elf
from dbgplugin.formats.files import File
from dbgplugin.inputs import text as texts
from dbgplugin.model.errors import InputError
from dbgplugin.model.records import NamedTuple

HEAD_SIZE = 4096
ANYTHING = "a core, a crash log, a thread dump or any other report that is read"
_MACH_O = (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe")
_MH_CORE = 4
_UNIVERSAL, _FIRST_CLASS_VERSION = b"\xca\xfe\xba\xbe", 45  # a Java class starts with the same bytes
_CLASS_DATA = (b"\xa2\xab\x0b\xf0", b"\xa8\xab\x0b\xf0", b"\xf0\x0b\xab\xa2", b"\xf0\x0b\xab\xa8")
_GET_A_CORE = "a core is written when the JVM crashes under `ulimit -c unlimited`, or by `gcore PID`"
_GET_SOMETHING = (
    "after a crash, look for hs_err_pid*.log or in `dmesg`; for a hang, run `jstack-walk explain --pid PID`"
)
_USE_EXPLAIN = "`jstack-walk explain` reads it"


class Role(Enum):
    """What is done with a file of some kind when it lies among others."""

    CORE = auto()  # its reader takes a File and a FileSearch, and gives a Core
    TEXT = auto()  # its reader takes a Text, and gives a list of Documents
    ARCHIVE = auto()  # unpacked
    LIBRARY = auto()  # its folder is searched for the process's files
    UNSUPPORTED = auto()  # may hold a crash, so the user is told that it was passed over
    UNRELATED = auto()


class Kind(NamedTuple):
    name: str  # completes "FILE is"; empty if there is nothing to say
    role: Role
    recogniser: Callable[[bytes], bool] | None = None  # of the first bytes, once expanded
    signs: tuple[str, ...] = ()  # a text of this kind has one of these somewhere; its reader has the last word
    reader: str = ""  # "module:function", imported only when it is needed
    next_step: str = ""  # where it is refused

    def read(self, *arguments: object) -> Any:
        module, _, function = self.reader.partition(":")
        return getattr(import_module(f"dbgplugin.{module}"), function)(*arguments)

    def refusal(self, path: str, wanted: str) -> InputError:
        step = self.next_step or (_GET_SOMETHING if wanted == ANYTHING else _GET_A_CORE)
        return InputError(f"{path} is {self.name or f'not {wanted}'}", step)


def _starts(*magics: bytes) -> Callable[[bytes], bool]:
    return lambda head: head.startswith(magics)


def _is_elf_core(head: bytes) -> bool:
    file_type = int.from_bytes(head[16:18], "big" if head[5:6] == b"\x02" else "little")
    return head.startswith(elf.MAGIC) and file_type == elf.ET_CORE


def _is_macho_core(head: bytes) -> bool:
    return head.startswith(_MACH_O) and int.from_bytes(head[12:16], "little") == _MH_CORE


def _is_library(head: bytes) -> bool:
    """Recognises programs, debug files and the JVM's class-data archive too."""
    is_universal = head.startswith(_UNIVERSAL) and int.from_bytes(head[4:8], "big") < _FIRST_CLASS_VERSION
    return is_universal or head.startswith((elf.MAGIC, *_MACH_O, *_CLASS_DATA))


# The first row that fits wins. A text may have the signs of several, and goes to the first reader that finds anything.
# fmt: off
KINDS = (
    Kind("empty", Role.UNRELATED, lambda head: not head,
         next_step="copy it again, and check the free disk space where it was written"),
    TAR := Kind("a tar archive", Role.ARCHIVE, lambda head: head[257:262] == b"ustar"),
    ZIP := Kind("a zip archive", Role.ARCHIVE, _starts(b"PK\x03\x04", b"PK\x05\x06")),
    Kind("a core", Role.CORE, _is_elf_core, reader="targets.core.slim_core:open_elf_core"),
    Kind("a macOS core", Role.CORE, _is_macho_core, reader="targets.core.macho_core:open_macho_core"),
    Kind("a minidump", Role.CORE, _starts(b"MDMP"), reader="targets.core.minidump:open_minidump"),
    Kind("truncated within its headers", Role.UNSUPPORTED, lambda head: head.startswith(elf.MAGIC) and len(head) < 18,
         next_step="copy it again"),
    Kind("a program or a library, not a core", Role.LIBRARY, _is_library,
         next_step="name the core itself; the program is not needed"),
    Kind("compressed twice", Role.UNSUPPORTED, lambda head: compression_of(head) is not None,
         next_step="expand it once"),
    Kind("an archive of a kind that is not read", Role.UNSUPPORTED, _starts(b"7z\xbc\xaf", b"Rar!\x1a"),
         next_step="unpack it and name the folder"),
    Kind("a dump of Windows' kernel, not of a process", Role.UNSUPPORTED, _starts(b"PAGEDUMP", b"PAGEDU64"),
         next_step="open it in WinDbg"),
    Kind("an Apport report", Role.UNSUPPORTED, _starts(b"ProblemType:"),
         next_step="run `apport-unpack REPORT FOLDER` and name the CoreDump file in that folder"),
    Kind("a Java heap dump, not a core", Role.UNRELATED, _starts(b"JAVA PROFILE"),
         next_step="open it in a heap analyser such as Eclipse MAT"),
    Kind("OpenJ9's heap dump", Role.UNRELATED, _starts(b"\0\x12portable heap dump"),
         next_step="open it in Eclipse MAT with IBM's DTFJ plug-in"),
    Kind("a Flight Recorder recording", Role.UNRELATED, _starts(b"FLR\0"),
         next_step="open it in JDK Mission Control; `jfr print --events ThreadDump` gives thread dumps for explain"),
    Kind("a compiled Java class", Role.UNRELATED, _starts(_UNIVERSAL), next_step="`javap -c` reads it"),
    Kind("a picture or a PDF", Role.UNRELATED, _starts(b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"%PDF"),
         next_step="pass on the text itself"),

    SAVED_REPORT := Kind("a saved report", Role.TEXT, signs=('"schema"',),
         reader="inputs.saved:reports_in", next_step=_USE_EXPLAIN),
    CRASH_LOG := Kind("the JVM's hs_err crash log", Role.TEXT,
         signs=(", tid=", "There is insufficient memory for the Java"),
         reader="inputs.logs:logs_in", next_step=_USE_EXPLAIN),
    APPLE_REPORT := Kind("Apple's crash report", Role.TEXT,
         signs=("Exception Type:", " Crashed:", "procRole", "faultingThread"),
         reader="inputs.accounts:apple_reports_in", next_step=_USE_EXPLAIN),
    BACKTRACE := Kind("a debugger's backtrace", Role.TEXT,
         signs=("#0  ", "#0 0x", "#1  ", "#1 0x", "frame #", "frame \\#", " in ?? (", "signal handler called"),
         reader="inputs.accounts:backtraces_in", next_step=_USE_EXPLAIN),
    LOG_PART := Kind("a part of a crash log", Role.TEXT,
         signs=("Problematic frame:", "Current thread (", " frames: ", "siginfo:", " at pc=0x", "Internal Error (",
                "Native memory allocation (", "C  [", "V  [", "C [", "V [", "  \\[lib", " bytes) @ 0x", ")V+"),
         reader="inputs.log_parts:parts_in", next_step=_USE_EXPLAIN),
    KERNEL_LOG := Kind("the kernel's log", Role.TEXT,
         signs=("Kill process ", "Killed process ", ": segfault at ", "] trap ", "] general protection", "ABT (lower"),
         reader="inputs.accounts:kernel_deaths_in", next_step=_USE_EXPLAIN),
    Kind("a thread dump", Role.TEXT,
         signs=("Full thread dump", " nid=", "java.lang.Thread.State", "threadDump", " Id=", " state=", "(state = ",
                "Reference Handler", "java.base/java.lang."),
         reader="inputs.dumps:dumps_in", next_step=_USE_EXPLAIN),
    REORDERED_REPORT := Kind("a saved report", Role.TEXT, signs=('"deadlocks"',),
         reader="inputs.saved:reordered_report_in", next_step=_USE_EXPLAIN),
    LAST_WORDS := Kind("a process's last output", Role.TEXT,
         signs=("free(): ", "alloc(): ", "chunk(): ", "consolidate(): ", "double free or", "corrupted size",
                "corrupted double", "smashing detected", "overflow detected", "error for object", "' failed.",
                "Assertion failed: (", "terminate called after", "uncaught exception of type", "FATAL ERROR in native",
                "non-unwinding panic", "create failed (", "uncaught target signal", "threadex failed (",
                " -10737", " 32212", "status 0xc0000", "symbol lookup error: ", "Could not reserve enough space",
                "Could not allocate compressed", "Could not allocate metaspace"),
         reader="inputs.accounts:last_words_in", next_step=_USE_EXPLAIN),
    Kind("a part of a crash log with neither its error nor a frame", Role.TEXT,
         signs=("A fatal error has been detected by the Java Runtime", "Native frames: (J=", "# JRE version: ",
                "vm_info: ", "jvm_args: ", "Top of Stack: (sp="),
         next_step="pass on the whole hs_err file"),
    Kind("from OpenJ9, and only HotSpot is supported", Role.TEXT,
         signs=("1TISIGINFO", "Type=Segmentation error vmState", "JVMDUMP0"),
         next_step="open a javacore in IBM's Thread and Monitor Dump Analyzer, and a core in jdmpview"),
    Kind("a thread dump without a thread that could be read", Role.TEXT,
         signs=("Full thread dump", '"threadDump"', "Debugger attached successfully"),
         next_step="take one with `jcmd PID Thread.print -l`"),
    Kind("a sanitizer's report, which already names the mistake", Role.TEXT, signs=("Sanitizer: ",),
         next_step="read its first stack; a JVM needs ASAN_OPTIONS=handle_segv=0"),
    Kind("a note that a process was killed for lack of memory", Role.TEXT,
         signs=("OOMKilled", "OOM killer", "oom-kill"),
         next_step="give explain the kernel's own lines, with `Killed process`, from `dmesg` or `journalctl -k`"),
    Kind("the stack trace of an OutOfMemoryError", Role.TEXT, signs=("java.lang.OutOfMemoryError",),
         next_step="use `jstack-walk memory` on a core, or open -XX:+HeapDumpOnOutOfMemoryError's file in Eclipse MAT"),
    Kind("the stack trace of a Java exception, and no crash of the JVM", Role.TEXT,
         signs=("Exception in thread ", "Caused by: ", "\tat ", "Exception: "),
         next_step='read the last "Caused by" and its first frame; an IDE links each frame to its source'),
    Kind("a garbage collector's log", Role.TEXT, signs=("][gc", "[GC (", "[GC pause", "[Full GC"),
         next_step="open it in GCViewer or JDK Mission Control"),
    Kind("a histogram of a Java heap", Role.TEXT, signs=("#instances ",),
         next_step="use `jstack-walk memory` on a core to see what holds those objects"),
    Kind("a report of Native Memory Tracking", Role.TEXT, signs=("Native Memory Tracking:",),
         next_step="compare two with `jcmd PID VM.native_memory summary.diff`"),

    TEXT := Kind("", Role.TEXT, lambda head: texts.is_text(head)),
    Kind("", Role.UNRELATED, lambda _: True),
)
# fmt: on


def identify(head: bytes) -> Kind:
    """Tells a file's kind from its first bytes. Every text is just TEXT, since its signs may come anywhere."""
    head = head[:HEAD_SIZE]
    return next(kind for kind in KINDS if kind.recogniser and kind.recogniser(head))


def kinds_in(text: str, kinds: Iterable[Kind] = KINDS) -> list[Kind]:
    """Lists the kinds that this text has signs of."""
    return [kind for kind in kinds if any(map(text.__contains__, kind.signs))]


def kind_of(path: str) -> Kind:
    """Identifies a plain or compressed file. What cannot be read counts as empty."""
    with suppress(OSError, InputError):
        return identify(read_expanded(path, HEAD_SIZE)[0] if os.path.isfile(path) else b"")
    return identify(b"")


def is_compressed(path: str) -> bool:
    with suppress(OSError):
        return compression_of(File(path).head(HEAD_SIZE)) is not None
    return False


def refusal(path: str, wanted: str) -> InputError:
    """Says what a file is instead of what was wanted, going by its first bytes."""
    head, problem = read_expanded(path, HEAD_SIZE)
    if problem:
        return InputError(f"{path} {problem}", "copy it again")
    kind = identify(head)
    return [*(kinds_in(texts.decoded(head[:HEAD_SIZE])) if kind is TEXT else ()), kind][0].refusal(path, wanted)
