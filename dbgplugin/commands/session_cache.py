"""Keeps one Session, and all that it has cached, for as long as a debugger has the same process."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from contextlib import ExitStack, suppress
from typing import Generic, TypeVar

from dbgplugin.inputs.cores import open_core
from dbgplugin.model.errors import InputError, JstackWalkError
from dbgplugin.model.options import FileSearch, WalkOptions
from dbgplugin.model.target import Target
from dbgplugin.survey.session import Session, core_session
from dbgplugin.targets.live.local_process import LocalProcess

DebuggerTarget = TypeVar("DebuggerTarget", bound=Target)
_THREADS_PREFETCHED = 50


class SessionCache(Generic[DebuggerTarget]):
    def __init__(self) -> None:
        self.target: DebuggerTarget | None = None  # None while we read a core ourselves
        self._key: Hashable = None
        self._session: Session | None = None
        self._prefetched: tuple[LocalProcess, Session] | None = None
        self._files = ExitStack()

    def session(
        self, process: Hashable, search: FileSearch, core: str | None, pid: int, target: Callable[[], DebuggerTarget]
    ) -> Session:
        """Gives the session on a process, which is new only if the process or the search is.

        `process` tells one process from another, and `core` is the file that the debugger says it has open.
        A live process is always taken to have run: debuggers announce neither every stop nor every change.
        """
        if self._session is None or self._key != (process, search):
            if self._key is not None:
                self.close()
            self._session = (core and self._read_directly(core, pid, search)) or self._through(target(), search)
            self._key = process, search
        if self.target:
            self._session.resumed()
        return self._session

    def close(self) -> None:
        self._session = self._key = self.target = None
        self._files.close()

    def prefetch(self, pid: int, search: FileSearch) -> None:
        """Reads the tables and symbols that a walk will need while the process still runs, to shorten its pause."""
        # Without /proc, or the right to read it, the debugger does all the reading or says why it cannot.
        with suppress(OSError, JstackWalkError):
            local = LocalProcess(pid, self._files.enter_context(open(f"/proc/{pid}/mem", "rb", buffering=0)))  # noqa: SIM115
            session = Session(local, search)
            session.survey(WalkOptions(tid=pid))
            for thread in local.threads()[:_THREADS_PREFETCHED]:
                session.stack(thread.tid)
            if not session.process.lasting_warnings:  # which may come of reading what was being changed
                self._prefetched = local, session

    def _through(self, target: DebuggerTarget, search: FileSearch) -> Session:
        self.target, prefetched, self._prefetched = target, self._prefetched, None
        if prefetched is None or prefetched[0].arch is not target.arch:
            return Session(target, search)
        prefetched[0].stopped = target
        return prefetched[1]

    def _read_directly(self, path: str, pid: int, search: FileSearch) -> Session | None:
        """Opens the debugger's core ourselves. It would serve zeros, or another build's bytes, for missing pages."""
        try:
            core = self._files.enter_context(open_core(path, search, progress=False))
        except InputError:
            return None  # it has been deleted since, or is of a kind that only the debugger reads
        if core.arch.os == "darwin":
            return None  # only lldb has the names in the shared cache
        if pid != core.pid and all(thread.tid != pid for thread in core.threads()):
            return None  # another core has taken its name
        return core_session(core)
