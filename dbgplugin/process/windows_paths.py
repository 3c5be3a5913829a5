"""Finds a file on this machine by a path of Windows', which has a drive, backslashes and no fixed case."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from itertools import islice

from dbgplugin.model import host
from dbgplugin.model.patterns import lazy_pattern

MAX_LISTED = 100_000
_PREFIX = lazy_pattern(r"(//[?.]/|/\?\?/)?([A-Za-z]:)?")


def without_drive(path: str) -> str:
    """Spells a path with slashes, from its drive's root. That of a share becomes a local one, so no server is asked."""
    path = path.replace("\\", "/")
    prefix = _PREFIX.match(path)
    return re.sub("/+", "/", path[prefix.end() if prefix else 0 :])


def is_on_drive(path: str) -> bool:
    """Whether this machine takes a path as it stands for one on a drive of its own, as only Windows does."""
    return os.path.splitdrive(path)[0][1:] == ":"


class AnyCase:
    """Gives the spelling that a path has on disk. It lists each folder at most once."""

    def __init__(self) -> None:
        self._listings: dict[str, dict[str, str]] = {}

    def find(self, path: str) -> str | None:
        if path.startswith(host.DESCRIPTORS):  # as for a DLL out of a jar
            return path
        missing: list[str] = []
        while path and not os.path.exists(path):
            path, name = os.path.split(path)
            if not name:
                return None
            missing.append(name)
        for name in reversed(missing):
            spelled = name if os.path.exists(os.path.join(path, name)) else self._listing(path).get(name.lower())
            if spelled is None:
                return None
            path = os.path.join(path, spelled)
        return path

    def _listing(self, folder: str) -> dict[str, str]:
        if folder not in self._listings:
            self._listings[folder] = {}
            with suppress(OSError), os.scandir(folder or ".") as entries:
                self._listings[folder] = {entry.name.lower(): entry.name for entry in islice(entries, MAX_LISTED)}
        return self._listings[folder]
