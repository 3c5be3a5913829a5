"""Drives gdb for `jstack-walk pid` and `jstack-walk core --compare`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import gdb

from dbgplugin.frontends import job_runner
from dbgplugin.frontends.gdb import plugin as gdb_plugin
from dbgplugin.model.errors import InputError

_QUIET = ("auto-load off", "debuginfod enabled off", "print thread-events off", "exec-file-mismatch off")
# With a root that holds no files, gdb opens no library while the process waits.
_NO_SYMBOLS = ("auto-solib-add off", f"sysroot {os.devnull}")


def serve() -> None:
    job_runner.serve(_Driver())


class _Driver:
    def __init__(self) -> None:
        plugin = gdb_plugin.load()
        plugin.unwinder.enabled = False
        self.debugger = plugin.debugger
        _set(*_QUIET)

    @contextmanager
    def attached(self, pid: int, with_symbols: bool) -> Iterator[None]:
        if not with_symbols:
            _set(*_NO_SYMBOLS)
        try:
            gdb.execute(f"attach {pid}", to_string=True)
        except gdb.error as error:
            raise job_runner.refusal(pid, str(error).strip().splitlines()[-1]) from None
        try:
            yield
        finally:
            with suppress(gdb.error):  # it has been killed meanwhile
                gdb.execute("detach", to_string=True)

    def open_core(self, core: str, exe: str | None, sysroot: str | None, folders: Sequence[str]) -> None:
        # Each file is opened under a name of our own, so that no name from a core is ever read as a command.
        try:
            if sysroot:
                _set(f"sysroot {_alias(sysroot)}")
            _set(f"solib-search-path {os.pathsep.join(map(_alias, folders))}")
            if exe:
                gdb.execute(f"file {_alias(exe)}", to_string=True)
            gdb.execute(f"core-file {_alias(core)}", to_string=True)
        except gdb.error as error:
            raise InputError(f"gdb cannot open the core: {error}", "leave --compare out, or try --debugger") from None


def _set(*settings: str) -> None:
    for setting in settings:
        with suppress(gdb.error):  # not every gdb has every setting
            gdb.execute(f"set {setting}", to_string=True)


def _alias(path: str) -> str:
    return path if re.fullmatch(r"[\w/.+-]+", path, re.ASCII) else f"/proc/self/fd/{os.open(path, os.O_RDONLY)}"
