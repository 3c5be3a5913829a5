"""The crash logs in a file, or among the files of a bundle."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from dbgplugin.formats.compression import read_expanded
from dbgplugin.formats.files import FileVersion, file_version
from dbgplugin.inputs.kinds import MAX_TEXT_SIZE
from dbgplugin.model.errors import InputError
from dbgplugin.readers.crashlog.log import CrashLog, read_logs
from dbgplugin.readers.crashlog.text import decoded, holds_part_of_log


class LogFile(NamedTuple):
    path: str
    log: CrashLog
    problem: str | None  # with the file's compression


def logs_at(path: str) -> list[LogFile]:
    """In their order, and none if the text has nothing to do with one."""
    return _logs_at(path, file_version(path))


@lru_cache(maxsize=1)  # triage asks for each of a container's logs in turn
def _logs_at(path: str, version: FileVersion | None) -> list[LogFile]:
    try:
        data, problem = (
            read_expanded(path, MAX_TEXT_SIZE + 1) if os.path.getsize(path) <= MAX_TEXT_SIZE else (None, None)
        )
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}", "check its permissions") from None
    if data is None or len(data) > MAX_TEXT_SIZE:
        raise InputError(f"{path} has more than {MAX_TEXT_SIZE >> 20} MiB of text", "cut the crash log out of it")
    text = decoded(data)
    logs = read_logs(text, path)
    if problem and not logs:
        raise InputError(f"{path} {problem}", "copy it again")
    if not logs and holds_part_of_log(text):
        cause = "is a part of a crash log without the line that names the error, the one with pid= and tid="
        raise InputError(f"{path} {cause}", "pass on the whole hs_err file")
    return [LogFile(path, log, problem and f"{path} {problem}") for log in logs]


def logs_among(paths: Iterable[str]) -> list[LogFile]:
    """The fullest of each crash, which may also be in the console's output and in copies."""
    by_heading: dict[str, list[LogFile]] = {}
    for path in paths:
        with suppress(InputError):
            for found in logs_at(path):
                alike = by_heading.setdefault(found.log.heading, [])
                if not any(found.log.is_part_of(other.log) for other in alike):
                    alike[:] = [*(other for other in alike if not other.log.is_part_of(found.log)), found]
    nameless = by_heading.pop("", [])  # the console gets no pid with a failed allocation
    named = [found for alike in by_heading.values() for found in alike]
    return named + [found for found in nameless if not any(found.log.is_part_of(other.log) for other in named)]
