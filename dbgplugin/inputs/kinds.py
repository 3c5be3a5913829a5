"""Tells a core from the files that get mistaken for one."""

from __future__ import annotations

import json

from dbgplugin.formats.elf import headers as elf
from dbgplugin.model.errors import InputError

HEAD_SIZE = 4096
MAX_TEXT_SIZE = 256 << 20  # that is searched for a crash log
_MACH_O = (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe")
_MH_CORE = 4
_UNIVERSAL, _FIRST_CLASS_VERSION = b"\xca\xfe\xba\xbe", 45  # a Java class starts with the same bytes
_CLASS_DATA = (b"\xa2\xab\x0b\xf0", b"\xa8\xab\x0b\xf0", b"\xf0\x0b\xab\xa2", b"\xf0\x0b\xab\xa8")
_OTHER_ARCHIVES = (b"7z\xbc\xaf", b"Rar!\x1a")
_GET_ONE = "a core is written when the JVM crashes under `ulimit -c unlimited`, or by `gcore PID`"
_NAME_THE_CORE = "name the core itself; the program is not needed"


def is_core(head: bytes) -> bool:
    return (head[:4] == elf.MAGIC and _elf_type(head) == elf.ET_CORE) or _is_mach_core(head)


def is_any_core(head: bytes) -> bool:
    """Those that we cannot read too."""
    return is_core(head) or head.startswith((b"MDMP", b"ProblemType:"))


def is_archive(head: bytes) -> bool:
    """Those that we cannot unpack too."""
    return is_tar(head) or is_zip(head) or head.startswith(_OTHER_ARCHIVES)


def is_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar"


def is_zip(head: bytes) -> bool:
    return head.startswith((b"PK\x03\x04", b"PK\x05\x06"))


def is_library(head: bytes) -> bool:
    """Or a program, a debug file, or the JVM's class-data archive."""
    is_universal = head.startswith(_UNIVERSAL) and int.from_bytes(head[4:8], "big") < _FIRST_CLASS_VERSION
    return (is_universal or head.startswith((elf.MAGIC, *_MACH_O, *_CLASS_DATA))) and not is_any_core(head)


def is_text(head: bytes) -> bool:
    """A few bytes may be wrong, and a file that was being written at a power cut ends in zeros."""
    text = head.decode(json.detect_encoding(head), "replace").rstrip("\0")
    return 20 * (text.count("\0") + text.count("\ufffd")) < len(text)


def refuse_unless_core(path: str, head: bytes) -> None:
    if not is_core(head):
        what, next_step = identify(head)
        raise InputError(f"{path} {what}", next_step)


def _is_mach_core(head: bytes) -> bool:
    return head[:4] in _MACH_O and int.from_bytes(head[12:16], "little") == _MH_CORE


def _elf_type(head: bytes) -> int:
    return int.from_bytes(head[16:18], "big" if head[5:6] == b"\x02" else "little")


def identify(head: bytes, wanted: str = "a core") -> tuple[str, str]:
    """What a file is instead, and the next step."""
    if not head:
        return "is empty", "check `ulimit -c` and the free disk space where the JVM ran"
    if head[:4] == elf.MAGIC and len(head) < 18:
        return "is truncated within its headers", "copy it again"
    if head[:4] in (elf.MAGIC, *_MACH_O):
        return "is a program or a library, not a core", _NAME_THE_CORE
    if is_archive(head):
        return "is an archive of a kind that is not read", "unpack it and name the folder"
    if head.startswith(b"JAVA PROFILE"):
        return "is a Java heap dump, not a core", "open it in a heap analyser such as Eclipse MAT"
    if b"A fatal error has been detected" in head or b"There is insufficient memory for the Java" in head:
        return "is the JVM's hs_err crash log, not a core", "`jstack-walk explain` reads it"
    if b"Full thread dump" in head:
        return "is a thread dump, not a core", _GET_ONE
    if head.startswith(b"MDMP"):
        return "is a minidump, which is not supported", "open it in WinDbg or lldb"
    if head.startswith(b"ProblemType:"):
        return "is an Apport report", "run `apport-unpack REPORT FOLDER` and name the CoreDump file in that folder"
    if b"1TISIGINFO" in head or b"Type=Segmentation error vmState" in head:
        return "is from OpenJ9, and only HotSpot is supported", "open its core in jdmpview"
    return f"is not {wanted}", _GET_ONE
