"""Tells a core from the files that get mistaken for one."""

from __future__ import annotations

from dbgplugin.formats.elf import headers as elf
from dbgplugin.model.errors import InputError

HEAD_SIZE = 4096
_MACH_O = (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe")
_MH_CORE = 4
_GET_ONE = "a core is written when the JVM crashes under `ulimit -c unlimited`, or by `gcore PID`"
_NAME_THE_CORE = "name the core itself; the program is not needed"


def is_core(head: bytes) -> bool:
    return head[:4] == elf.MAGIC and _elf_type(head) == elf.ET_CORE


def is_any_core(head: bytes) -> bool:
    """Those that we cannot read too."""
    return is_core(head) or _is_mach_core(head) or head.startswith((b"MDMP", b"ProblemType:"))


def is_archive(head: bytes) -> bool:
    return head.startswith((b"PK\x03\x04", b"7z\xbc\xaf")) or head[257:262] == b"ustar"


def refuse_unless_core(path: str, head: bytes) -> None:
    if not is_core(head):
        what, next_step = _identify(head)
        raise InputError(f"{path} {what}", next_step)


def _is_mach_core(head: bytes) -> bool:
    return head[:4] in _MACH_O and int.from_bytes(head[12:16], "little") == _MH_CORE


def _elf_type(head: bytes) -> int:
    return int.from_bytes(head[16:18], "big" if head[5:6] == b"\x02" else "little")


def _identify(head: bytes) -> tuple[str, str]:
    if not head:
        return "is empty", "check `ulimit -c` and the free disk space where the JVM ran"
    if head[:4] == elf.MAGIC and len(head) < 18:
        return "is truncated within its headers", "copy it again"
    if _is_mach_core(head):
        return "is a macOS core, which only lldb can open", "run `jstack-walk lldb -c CORE`, then `jwalk --all`"
    if head[:4] in (elf.MAGIC, *_MACH_O):
        return "is a program or a library, not a core", _NAME_THE_CORE
    if is_archive(head):
        return "is an archive, not a core", "unpack it and name the core inside"
    if head.startswith(b"JAVA PROFILE"):
        return "is a Java heap dump, not a core", "open it in a heap analyser such as Eclipse MAT"
    if b"A fatal error has been detected" in head or b"There is insufficient memory for the Java" in head:
        return "is the JVM's hs_err crash log, not a core", "its line about the core dump says where that went"
    if b"Full thread dump" in head:
        return "is a thread dump, not a core", _GET_ONE
    if head.startswith(b"MDMP"):
        return "is a minidump, which is not supported", "open it in WinDbg or lldb"
    if head.startswith(b"ProblemType:"):
        return "is an Apport report", "run `apport-unpack REPORT FOLDER` and name the CoreDump file in that folder"
    return "is not a core", _GET_ONE
