"""Finds the cores and saved reports among files and folders."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from dbgplugin.formats.compression import compression_of, read_expanded
from dbgplugin.formats.elf import headers as elf
from dbgplugin.model.errors import InputError
from dbgplugin.model.report import Failure
from dbgplugin.records.saved import looks_like_report
from dbgplugin.targets.core.lookalikes import is_core

MAX_PREAMBLE = 16 << 20

_NAMED, _IN_FOLDER, _DEEPER = range(3)
_HEAD_SIZE = 1 << 16
_CORE_NAME = re.compile(r"(^|[._-])core(dump)?([._-]|\d*$)|\.json$", re.IGNORECASE)
_COMPANION_NAME = re.compile(r"\.(class|jar|jsa|jfr|hprof|log|txt|html|debug|[ch]|so[.\d]*)(\.[\d]+)?(\.gz)?$")


@dataclass
class Inputs:
    files: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # what lies beside cores: logs, libraries, classes
    failed: list[Failure] = field(default_factory=list)


def find_inputs(paths: Iterable[str]) -> Inputs:
    """The further a file is from having been named, the more it must look like an input to be tried."""
    inputs = Inputs()
    found: dict[str, tuple[str, int]] = {}

    def unreadable(error: OSError) -> None:
        inputs.failed.append(Failure(error.filename, f"the folder cannot be read: {error.strerror}"))

    for path in paths:
        if not os.path.isdir(path):
            found[os.path.abspath(path)] = path, _NAMED
            continue
        for folder, _, names in os.walk(path, onerror=unreadable):
            for file in (os.path.join(folder, name) for name in names):
                found.setdefault(os.path.abspath(file), (file, _IN_FOLDER if folder == path else _DEEPER))
    for path, distance in sorted(found.values()):
        (inputs.files if distance == _NAMED or _may_be_input(path, distance) else inputs.skipped).append(path)
    return inputs


def is_report(path: str) -> bool:
    """Plain or compressed, and perhaps after a debugger's own output."""
    if not os.path.isfile(path):
        return False
    try:
        head, _ = read_expanded(path, _HEAD_SIZE)
        if is_core(head):
            return False
        return looks_like_report(head) or (_is_text(head) and looks_like_report(read_expanded(path, MAX_PREAMBLE)[0]))
    except (OSError, InputError):
        return False


def is_core_or_report(path: str) -> bool:
    head = _head(path)
    return is_core(head) or compression_of(head) is not None or is_report(path)


def _may_be_input(path: str, distance: int) -> bool:
    head, name = _head(path), os.path.basename(path)
    if is_core(head) or looks_like_report(head) or (_is_text(head) and is_report(path)):
        return True
    if _COMPANION_NAME.search(name):
        return False
    if _CORE_NAME.search(name) or compression_of(head):
        return True
    # Deeper down may lie a whole JDK or root file system.
    return distance == _IN_FOLDER and not head.startswith(elf.MAGIC) and not _is_text(head)


def _is_text(head: bytes) -> bool:
    return bool(head) and b"\0" not in head and "\ufffd" not in head.decode(errors="replace")[:-1]


def _head(path: str) -> bytes:
    """Empty for what cannot be read; trying it as a core then says why."""
    if not os.path.isfile(path):
        return b""
    try:
        with open(path, "rb") as file:
            return file.read(_HEAD_SIZE)
    except OSError:
        return b""
