"""Where on this machine a file of the process may be. The caller decides whether a candidate is the right one."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, islice

from dbgplugin.formats.elf import headers as elf
from dbgplugin.formats.elf.file import ElfFile
from dbgplugin.formats.files import File, FileVersion, file_version
from dbgplugin.model import host
from dbgplugin.model.descriptor import Arch
from dbgplugin.model.errors import TargetError
from dbgplugin.model.options import FileSearch
from dbgplugin.model.owners import Owner, owner_of
from dbgplugin.model.target import MemoryRange
from dbgplugin.process import debuginfod, jars
from dbgplugin.process.module import DELETED
from dbgplugin.process.windows_paths import AnyCase, is_on_drive, without_drive

HOW_TO_SUPPLY = "put a copy beside the core, or say where it is with --lib-path or --sysroot"
MAX_FOLDER_ENTRIES = 1000
MAX_LIB_PATH_ENTRIES = 100_000
MAX_PATH_PARTS = 64
_MAX_LINKS = 40


class Locator:
    def __init__(
        self,
        search: FileSearch,
        warn: Callable[[str], None],
        pid: int | None = None,
        class_path: Callable[[], Sequence[str]] = tuple,
    ) -> None:
        self._class_path = class_path
        self._unpacked: dict[str, list[File]] = {}  # by jar
        self._warn = warn
        self.search = search
        self._pid = pid
        self._any_case = AnyCase()

    def candidates(self, mapping: MemoryRange) -> Iterator[File]:
        """The files that exist, those that the user pointed at first."""
        return _opened(self._paths(mapping))

    def windows_candidates(self, recorded: str, store_key: str | None = None) -> Iterator[File]:
        """Finds the files that a path of Windows' may stand for. A symbol store keeps a build under `store_key`."""
        path = without_drive(recorded)
        name = path.rpartition("/")[2]
        stored = (host.join(folder, f"{name}/{store_key}/{name}") for folder in self.folders()) if store_key else ()
        as_recorded = [host.join("", recorded)] if is_on_drive(recorded) else []
        paths = chain(self._paths(MemoryRange(0, 0, path)), stored, as_recorded)
        return _opened(filter(None, map(self._any_case.find, paths)) if name and "\0" not in path else ())

    def beside(self, path: str, name: str) -> Iterator[File]:
        """Finds the file with a name of Windows' in the folder of a file on this machine."""
        found = self._any_case.find(host.join(os.path.dirname(path), name)) if "\0" not in name else None
        return _opened([found] if found else [])

    def under_other_names(self, build_id: str | None) -> Iterator[File]:
        """Finds a build under any name: an unpacked library had a random one, and a program may have any."""
        paths = chain(filter(None, [self.search.exe]), self._libraries)
        yield from filter(None, map(open_if_present, paths))
        if build_id and (file := self.download(build_id, "executable")):
            yield file

    def in_jars(self, name: str, arch: Arch) -> Iterator[File]:
        """Finds the libraries in the jars of `folders` and of the class path, if one of this name may be among them."""
        if owner_of(name) not in (Owner.APPLICATION, Owner.BINDING, Owner.AGENT):
            return
        unpacker = jars.Unpacker(arch)
        for jar in self._jars:
            if jar not in self._unpacked:
                self._unpacked[jar] = list(unpacker.libraries_in(jar))
            yield from self._unpacked[jar]

    @cached_property
    def _jars(self) -> list[str]:
        class_path = [entry for entry in self._class_path() if entry and "\0" not in entry]
        live = f"/proc/{self._pid}/root" if self._pid else None
        roots = [root for root in (self.search.sysroot, "/", live, *self.folders()) if root]
        on_windows = [entry for entry in class_path if "\\" in entry]
        class_path += map(without_drive, on_windows)  # for those that end in a star
        places = (host.join(root, entry.lstrip("/")) for entry in class_path for root in roots)
        moved = (file.path for entry in on_windows[:MAX_FOLDER_ENTRIES] for file in self.windows_candidates(entry))
        inside = (os.path.join(folder, "*") for folder in self._subfolders if folder.startswith(self.search.lib_paths))
        return jars.jars_among([*places, *moved, *self._entries, *inside])

    @cached_property
    def _entries(self) -> list[str]:
        """What lies directly in `folders`."""
        found: list[str] = []
        for folder in self.folders():
            with suppress(OSError), os.scandir(folder) as entries:
                most = MAX_LIB_PATH_ENTRIES if folder in self.search.lib_paths else MAX_FOLDER_ENTRIES
                found += sorted(entry.path for entry in islice(entries, most))
                if folder in self.search.lib_paths and next(entries, None):
                    self._warn(f"only {most:,} entries of {folder} were searched for files under other names")
        return found

    @cached_property
    def _subfolders(self) -> list[str]:
        return [path for path in self._entries if os.path.isdir(path)]

    @cached_property
    def _libraries(self) -> list[str]:
        """The files that may be libraries, sifted once, because a core's folder may hold hundreds of other cores."""
        found = []
        for file in filter(None, map(open_if_present, self._entries)):
            with suppress(TargetError):
                if file.head(2) == b"MZ" or elf.read_header(file.read).type in (elf.ET_EXEC, elf.ET_DYN):
                    found.append(file.path)
        return found

    def forget_folders(self) -> None:
        """Forgets the folders' listings, since a library that has just been loaded may be a new file."""
        for listing in ("_entries", "_subfolders", "_libraries", "_by_build_id", "_jars"):
            vars(self).pop(listing, None)

    def with_build_id(self, build_id: str) -> list[str]:
        """The files that lie loose in `folders`, under any name."""
        return self._by_build_id.get(build_id, [])

    @cached_property
    def _by_build_id(self) -> dict[str | None, list[str]]:
        found: dict[str | None, list[str]] = {}
        for file in filter(None, map(open_if_present, filter(self._may_be_debug_file, self._entries))):
            with suppress(TargetError):
                if elf.read_header(file.read).type != elf.ET_CORE:
                    found.setdefault(ElfFile(file.path, file.read).build_id, []).append(file.path)
        return found

    def _may_be_debug_file(self, path: str) -> bool:
        """Whether a path is worth opening as a debug file. There may be hundreds of files beside a core."""
        name = os.path.basename(path)
        return "debug" in name or "dbg" in name or path.startswith(self.search.lib_paths)

    def version_of(self, mapping: MemoryRange) -> FileVersion | None:
        """The version of the file that a process running on this machine has mapped."""
        link = self.live_link(mapping)
        return (file_version(link) or file_version(f"/proc/{self._pid}/root{mapping.path}")) if link else None

    def roots(self, mapping: MemoryRange) -> list[str]:
        """The folders that may be the process's root."""
        live = f"/proc/{self._pid}/root" if self.live_link(mapping) else None
        return [root for root in (self.search.sysroot, live, "/") if root]

    def folders(self) -> list[str]:
        """Where files may have been put without their own folders."""
        return [*self.search.lib_paths, *filter(None, [self.search.core_folder])]

    def live_link(self, mapping: MemoryRange) -> str | None:
        """The kernel's link to the very file that is mapped, if this is a process that runs on this machine now."""
        link = f"/proc/{self._pid}/map_files/{mapping.start:x}-{mapping.end:x}"
        try:
            return link if self._pid and os.readlink(link) == mapping.path else None
        except OSError:
            return None

    def download(self, build_id: str, kind: str) -> File | None:
        """Downloads a build's `executable` or `debuginfo` from the servers in DEBUGINFOD_URLS, and from no others."""
        path = self._debuginfod.fetch(build_id, kind) if self._debuginfod else None
        return open_if_present(path) if path else None

    @cached_property
    def _debuginfod(self) -> debuginfod.Debuginfod | None:
        # Fedora lists signature policies, such as ima:enforcing, among the servers.
        if all(word.startswith("ima:") for word in os.environ.get("DEBUGINFOD_URLS", "").split()):
            return None
        return debuginfod.Debuginfod(self._warn)

    def _paths(self, mapping: MemoryRange) -> Iterator[str]:
        recorded = (mapping.path or "").removesuffix(DELETED)
        if not recorded or recorded.startswith("[") or "\0" in recorded:
            return
        # A folder may hold the bare file, a copy of the JDK or of a part of it, or a whole file system.
        parts = [part for part in recorded.replace(os.sep, "/").split("/") if part]
        if len(parts) > MAX_PATH_PARTS:
            return
        tails = ["/".join(parts[first:]) for first in range(len(parts))]
        for folder in self.search.lib_paths:
            yield from (under_root(folder, tail) for tail in tails)
        if link := self.live_link(mapping):
            yield link
        yield from (under_root(root, recorded) for root in self.roots(mapping))
        if self.search.core_folder:
            yield from (under_root(self.search.core_folder, tail) for tail in tails)
        if self.search.exe:
            # The launcher is bin/java, and the rest of its JDK will have moved with it.
            home = os.path.dirname(os.path.dirname(os.path.realpath(self.search.exe)))
            yield from (host.join(home, tail) for tail in tails)
        for folder in self._subfolders:  # such as the JDK, copied under a name of its own
            yield from (host.join(folder, tail) for tail in tails)


def _opened(paths: Iterable[str]) -> Iterator[File]:
    seen = set()
    for path in paths:
        if path not in seen:
            seen.add(path)
            if file := open_if_present(path):
                yield file


def open_if_present(path: str) -> File | None:
    try:
        return File(path)
    except (OSError, ValueError):
        return None


def under_root(root: str, path: str) -> str:
    """Joins a root and a path, following an absolute symbolic link within the root if it leads to something there."""
    if root == "/":
        return host.join(root, path)
    done, waiting, links = root, path.split("/")[::-1], 0
    while waiting and links < _MAX_LINKS:
        step = host.join(done, waiting.pop())
        try:
            link = os.readlink(step)
        except (OSError, ValueError):  # the second is for Windows' other kinds of reparse point
            done = step
            continue
        links += 1
        waiting += link.split("/")[::-1]
        if link.startswith("/"):
            done = root
    return done if os.path.exists(done) else host.join(root, path.lstrip("/"))
