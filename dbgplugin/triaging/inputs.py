"""Finds the cores, crash logs and saved reports among files and folders."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from dbgplugin.formats.compression import compression_of
from dbgplugin.formats.elf import headers as elf
from dbgplugin.inputs.kinds import HEAD_SIZE, is_archive, is_core, is_text
from dbgplugin.inputs.logs import logs_at
from dbgplugin.inputs.opening import STANDARD_INPUT, head_of
from dbgplugin.inputs.reading import chosen_log
from dbgplugin.inputs.saved import is_report, looks_like_report
from dbgplugin.model.errors import InputError
from dbgplugin.model.report import Failure
from dbgplugin.process.locate import open_if_present
from dbgplugin.readers.crashlog.log import CrashLog

_NAMED, _IN_FOLDER, _DEEPER = range(3)
_TEXT_NAME = re.compile(r"err|crash|\.(log|txt|out|json)\b", re.IGNORECASE)
_CORE_NAME = re.compile(r"(^|[._-])core(dump)?([._-]|\d*$)|\.json$", re.IGNORECASE)
_COMPANION_NAME = re.compile(r"\.(class|jar|jsa|jfr|hprof|log|txt|html|debug|[ch]|so[.\d]*)(\.[\d]+)?(\.gz)?$")


@dataclass
class Inputs:
    files: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # what lies beside cores: other logs, libraries, classes
    failed: list[Failure] = field(default_factory=list)

    @property
    def has_any(self) -> bool:
        return any(name == STANDARD_INPUT or os.path.exists(chosen_log(name)[0]) for name in self.files)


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
    full_logs, excerpts = set(), {}
    for path, distance in sorted(found.values()):
        head = head_of(path)
        logs = (
            _logs_at(path)
            if is_text(head) and (distance < _DEEPER or _TEXT_NAME.search(os.path.basename(path)))
            else []
        )
        names = [f"{path}#{number + 1}" for number in range(len(logs))] if logs[1:] else [path]
        for name, log in zip(names, logs):
            keys = [(os.path.dirname(path), text) for text in (log.heading, log.message) if text]
            full_logs.update([] if log.is_excerpt else keys)
            excerpts.update({name: keys[0]} if log.is_excerpt and keys else {})
        is_input = logs or distance == _NAMED or _may_be_input(path, head, distance)
        (inputs.files if is_input else inputs.skipped).extend(names)
    # The console gets the first lines of a log too.
    repeats = {name for name, key in excerpts.items() if key in full_logs}
    inputs.files = [name for name in inputs.files if name not in repeats]
    inputs.skipped = sorted([*inputs.skipped, *repeats])
    return inputs


def is_core_or_report(path: str) -> bool:
    """Or anything else that may be a user's only record of a crash."""
    head = head_of(path)
    if is_text(head):
        return looks_like_report(head) or is_report(path) or bool(_logs_at(path))
    return is_core(head) or is_archive(head) or _is_compressed(path)


def _logs_at(path: str) -> list[CrashLog]:
    with suppress(InputError):
        return [] if is_report(path) else [found.log for found in logs_at(path)]
    return []


def _may_be_input(path: str, head: bytes, distance: int) -> bool:
    name = os.path.basename(path)
    if is_core(head) or (is_text(head) and (looks_like_report(head) or name.startswith("hs_err") or is_report(path))):
        return True
    if _COMPANION_NAME.search(name):
        return False
    if _CORE_NAME.search(name) or _is_compressed(path):
        return True
    # Deeper down may lie a whole JDK or root file system.
    return distance == _IN_FOLDER and not head.startswith(elf.MAGIC) and not is_text(head)


def _is_compressed(path: str) -> bool:
    file = open_if_present(path)
    return file is not None and compression_of(file.head(HEAD_SIZE)) is not None
