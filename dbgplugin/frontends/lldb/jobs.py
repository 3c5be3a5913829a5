"""Drives lldb for `jstack-walk pid` and `jstack-walk core --compare`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import lldb

from dbgplugin.frontends import job_runner
from dbgplugin.frontends.lldb.debugger import Lldb
from dbgplugin.model.errors import InputError
from dbgplugin.targets.live.proc import local_mappings

_NO_SYMBOLS = ("target.preload-symbols false", "symbols.enable-external-lookup false", "symbols.load-on-demand true")


def serve(debugger: lldb.SBDebugger) -> None:
    job_runner.serve(_Driver(debugger))


class _Driver:
    def __init__(self, debugger: lldb.SBDebugger) -> None:
        debugger.SetAsync(False)
        self._lldb = debugger
        self.debugger = Lldb(debugger)

    @contextmanager
    def attached(self, pid: int, with_symbols: bool) -> Iterator[None]:
        for setting in () if with_symbols else _NO_SYMBOLS:
            with suppress(InputError):  # not every lldb has every setting
                self.debugger.execute(f"settings set {setting}")
        # lldb shares files between targets, so it need not read these while the process waits.
        reader = self._lldb.CreateTarget("")
        for path in {mapping.path for mapping in local_mappings(pid) if mapping.executable and mapping.path}:
            reader.AddModule(path, None, None).GetNumSymbols()
        error = lldb.SBError()
        process = self._lldb.CreateTarget("").AttachToProcessWithID(self._lldb.GetListener(), pid, error)
        if error.Fail():
            raise job_runner.refusal(pid, error.GetCString())
        self.debugger.context = lldb.SBExecutionContext(process)
        try:
            yield
        finally:
            process.Detach()

    def open_core(self, core: str, exe: str | None, sysroot: str | None, folders: Sequence[str]) -> None:
        if sysroot:
            self._lldb.SetCurrentPlatformSDKRoot(sysroot)
        for folder in folders:
            quoted = folder.replace("\\", "\\\\").replace('"', '\\"').replace("`", "\\`")
            self.debugger.execute(f'settings append target.exec-search-paths "{quoted}"')
        error = lldb.SBError()
        process = self._lldb.CreateTarget(exe or "").LoadCore(core, error)
        if not process.IsValid():
            raise InputError(f"lldb cannot open the core: {error}", "leave --compare out, or try --debugger")
        self.debugger.context = lldb.SBExecutionContext(process)
