"""Finds the cores and saved reports among files and folders."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from dbgplugin.binaries import elf
from dbgplugin.records.public import Failure
from dbgplugin.records.saved import looks_like_report
from dbgplugin.targets.core_compression import compression_of
from dbgplugin.targets.core_lookalikes import is_core

_HEAD_SIZE = 1 << 16
_CORE_NAME = re.compile(r"(^|[._-])core(dump)?([._-]|\d*$)|\.json$", re.IGNORECASE)
_COMPANION_NAME = re.compile(r"\.(class|jar|jsa|jfr|hprof|log|txt|html|debug|so[.\d]*)(\.[\d]+)?(\.gz)?$")


@dataclass
class Inputs:
    files: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # what lies beside cores: logs, libraries, classes
    failed: list[Failure] = field(default_factory=list)


def find_inputs(paths: Iterable[str]) -> Inputs:
    """A file that was named is always tried. One in a folder is tried unless it is plainly something else."""
    inputs = Inputs()
    found: dict[str, tuple[str, bool]] = {}

    def unreadable(error: OSError) -> None:
        inputs.failed.append(Failure(error.filename, f"the folder cannot be read: {error.strerror}"))

    for path in paths:
        if not os.path.isdir(path):
            found[os.path.abspath(path)] = path, True
            continue
        for folder, _, names in os.walk(path, onerror=unreadable):
            for file in (os.path.join(folder, name) for name in names):
                found.setdefault(os.path.abspath(file), (file, False))
    for path, was_named in sorted(found.values()):
        (inputs.files if was_named or _may_be_input(path) else inputs.skipped).append(path)
    return inputs


def is_report(path: str) -> bool:
    head = _head(path)
    return not is_core(head) and looks_like_report(head)


def is_core_or_report(path: str) -> bool:
    head = _head(path)
    return is_core(head) or compression_of(head) is not None or looks_like_report(head)


def _may_be_input(path: str) -> bool:
    head, name = _head(path), os.path.basename(path)
    if is_core(head) or looks_like_report(head):
        return True
    if _COMPANION_NAME.search(name):
        return False
    return bool(_CORE_NAME.search(name)) or not (head.startswith(elf.MAGIC) or _is_text(head))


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
