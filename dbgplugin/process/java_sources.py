"""Finds the source of a class in folders, sources jars and src.zip."""

from __future__ import annotations

import glob
import hashlib
import os
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator

from dbgplugin.formats.files import FileVersion, file_version
from dbgplugin.model.errors import InputError
from dbgplugin.model.records import NamedTuple

MAX_SOURCE_BYTES = 16 << 20

_FILE_NAME = re.compile(r"[^/\\\0]+\.(java|kts?|scala|groovy|clj[cs]?)")
_PACKAGE = re.compile(r"^[ \t]*package[ \t]+([\w.`]+)", re.MULTILINE)
_LAYOUTS = ("", "src", *(f"src/{part}/{language}" for part in ("main", "test") for language in ("java", "kotlin")))
_ARCHIVES = ("*-sources.jar", "src.zip")
_UNREADABLE = (OSError, EOFError, KeyError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error)


class SourceFile(NamedTuple):
    path: str
    member: str | None = None  # if `path` is an archive

    def __str__(self) -> str:
        return self.path if self.member is None else f"{self.path}!/{self.member}"

    def read(self) -> bytes:
        try:
            if self.member is None:
                with open(self.path, "rb") as file:
                    data = file.read(MAX_SOURCE_BYTES + 1)
            else:
                with zipfile.ZipFile(self.path) as archive, archive.open(self.member) as member:
                    data = member.read(MAX_SOURCE_BYTES + 1)
        except _UNREADABLE as error:
            raise InputError(f"cannot read {self}: {error}") from None
        if len(data) > MAX_SOURCE_BYTES:
            raise InputError(f"{self} is larger than {MAX_SOURCE_BYTES >> 20} MiB")
        return data

    def lines(self) -> list[str]:
        """The source's lines, broken where a compiler counts a line and nowhere else."""
        return [line.decode("utf-8-sig", "replace") for line in self.read().splitlines()]

    def on_disk(self) -> str:
        """The path of a real file, which an IDE needs: a member of an archive is copied to the user's cache."""
        if self.member is None:
            return self.path
        cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        key = hashlib.sha256(repr((self, file_version(self.path))).encode()).hexdigest()[:16]
        path = os.path.join(cache, "jstack-walk", "sources", key, self.member.rpartition("/")[2])
        if not os.path.isfile(path):
            data = self.read()
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=os.path.dirname(path), delete=False) as copy:
                copy.write(data)
            os.replace(copy.name, path)
        return path


class JavaSources:
    def __init__(self) -> None:
        self._members: dict[tuple[str, FileVersion | None], dict[str, list[str]]] = {}

    def find(self, places: Iterable[str], package: str, name: str, problems: list[str]) -> SourceFile | None:
        """Finds a source in the first place that has it.

        The names come from the target, and so must not lead out of a place.
        """
        folders = package.split(".") if package else []
        if not _FILE_NAME.fullmatch(name) or not all(folder.replace("$", "_").isidentifier() for folder in folders):
            return None
        ending = "/".join(["", *folders, name])
        for place in places:
            for found in self._candidates(place, folders, name, problems):
                # A file that does not lie where its package says may be another of the same name.
                try:
                    if (folders and f"/{found.member or found.path}".endswith(ending)) or _package_of(found) == package:
                        return found
                except InputError as error:
                    problems.append(str(error))
        return None

    def _candidates(self, place: str, folders: list[str], name: str, problems: list[str]) -> Iterator[SourceFile]:
        if os.path.isfile(place):
            yield from (SourceFile(place, member) for member in self._index(place, problems).get(name, ()))
            return
        for root in filter(os.path.isdir, (os.path.join(place, layout) for layout in _LAYOUTS)):
            # Kotlin leaves out the folders that all of a project's packages start with.
            paths = (os.path.join(root, *folders[skipped:], name) for skipped in range(len(folders) + 1))
            yield from map(SourceFile, filter(os.path.isfile, paths))

    def _index(self, path: str, problems: list[str]) -> dict[str, list[str]]:
        key = path, file_version(path)
        if key not in self._members:
            try:
                with zipfile.ZipFile(path) as archive:
                    members = archive.namelist()
            except _UNREADABLE as error:
                problems.append(f"cannot read {path}: {error}")
                return {}
            index = self._members[key] = {}
            for member in members:
                index.setdefault(member.rpartition("/")[2], []).append(member)
        return self._members[key]


def with_archives(places: Iterable[str]) -> Iterator[str]:
    """Yields each place, and after a folder the archives of sources that lie in it."""
    for place in places:
        yield place
        yield from (path for name in _ARCHIVES for path in sorted(glob.glob(os.path.join(glob.escape(place), name))))


def _package_of(source: SourceFile) -> str:
    declared = _PACKAGE.search("\n".join(source.lines()))
    return declared[1].replace("`", "") if declared else ""
