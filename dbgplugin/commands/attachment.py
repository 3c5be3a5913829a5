"""Keeps one Session, and all that it has cached, for as long as a debugger has the same process."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from contextlib import ExitStack

from dbgplugin.model.errors import InputError
from dbgplugin.model.options import FileSearch
from dbgplugin.model.target import Target
from dbgplugin.targets.core import open_core
from dbgplugin.targets.core_file import ElfCore
from dbgplugin.walk.session import Session


def core_session(core: ElfCore) -> Session:
    session = Session(core, core.search)
    for warning in core.warnings:
        session.process.warn(warning)
    return session


class Attachment:
    def __init__(self) -> None:
        self._key: Hashable = None
        self._session: Session | None = None
        self._files = ExitStack()

    def session(
        self, process: Hashable, search: FileSearch, core: str | None, pid: int, target: Callable[[], Target]
    ) -> Session:
        """`process` tells one process from another, and `core` is the file that the debugger says it has open."""
        if self._session is None or self._key != (process, search):
            self.close()
            self._session = (core and self._read_directly(core, pid, search)) or Session(target(), search)
            self._key = process, search
        return self._session

    def close(self) -> None:
        self._session = None
        self._files.close()

    def _read_directly(self, path: str, pid: int, search: FileSearch) -> Session | None:
        """A debugger serves zeros, or another build's bytes, for the pages that a core leaves out. We don't."""
        try:
            core = self._files.enter_context(open_core(path, search, progress=False))
        except InputError:
            return None  # it has been deleted since, or is of a kind that only the debugger reads
        if pid != core.pid and all(thread.tid != pid for thread in core.threads()):
            return None  # another core has taken its name
        return core_session(core)
