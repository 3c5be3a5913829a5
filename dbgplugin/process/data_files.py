"""Pages of the JVM's class-data archives that a core leaves out. No other file that is not code is ever read."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable

from dbgplugin.formats.files import File
from dbgplugin.model.errors import ReadError
from dbgplugin.model.target import MemoryRange
from dbgplugin.process.elf_module import ElfModule
from dbgplugin.process.locate import HOW_TO_SUPPLY, Locator
from dbgplugin.process.module import DELETED, Module

_ARCHIVE_MAGICS = (0xF00BABA2, 0xF00BABA8)  # of a base archive, and of one on top of it
_ARCHIVE_SUFFIXES = (".jsa", ".aot")


class DataFiles:
    """Reads pages from class-data archives. One has no build-id, so the libraries in its folder vouch for it."""

    def __init__(self, locator: Locator, warn: Callable[[str], None]) -> None:
        self._locator = locator
        self._warn = warn
        self._files: dict[str | None, File | str] = {}  # or why there is none

    def read(self, mapping: MemoryRange, address: int, size: int, modules: Iterable[Module]) -> bytes:
        if mapping.path not in self._files:
            self._files[mapping.path] = self._find(mapping, modules)
        file = self._files[mapping.path]
        if isinstance(file, str):
            if not (mapping.path or "").removesuffix(DELETED).endswith(_ARCHIVE_SUFFIXES):
                raise ReadError.at(address, f"the core leaves out {mapping.path}")  # most likely a stray pointer
            self._warn(f"{file}; {HOW_TO_SUPPLY}")
            raise ReadError.at(address, file, HOW_TO_SUPPLY)
        return file.read(mapping.file_offset + address - mapping.start, size)

    def _find(self, mapping: MemoryRange, modules: Iterable[Module]) -> File | str:
        path = (mapping.path or "").removesuffix(DELETED)
        folder = os.path.dirname(path)
        neighbours = [m for m in modules if isinstance(m, ElfModule) and os.path.dirname(m.path) == folder]
        unverified, problem = None, "it was not found"
        for file in filter(_is_archive, self._locator.candidates(mapping)):
            if file.path == self._locator.live_link(mapping):
                return file
            verdicts = {module.is_build_in(os.path.dirname(file.path)) for module in neighbours}
            if False in verdicts or (file.path == path and path != mapping.path):
                problem = f"{file.path} belongs to a different build"
            elif True in verdicts:
                return file
            else:
                unverified = unverified or file
        if unverified is None:
            return f"{path} is needed, but {problem}"
        self._warn(f"{unverified.path} is used unverified, because it has no build-id and no library lies beside it")
        return unverified


def _is_archive(file: File) -> bool:
    head = file.head(4)
    return any(int.from_bytes(head, order) in _ARCHIVE_MAGICS for order in ("little", "big"))
