"""Keeps a session on whatever process or core gdb has selected."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

import gdb

from dbgplugin.commands.session_cache import SessionCache
from dbgplugin.commands.source_path import SourcePath
from dbgplugin.frontends.gdb.hooks import Unwinder
from dbgplugin.model.options import FileSearch
from dbgplugin.model.records import replace
from dbgplugin.model.target import Signal
from dbgplugin.survey.session import Session
from dbgplugin.targets.gdb.target import GdbTarget, connection_type, output_of, tid_of


class GdbSessions:
    def __init__(self, unwinder: Unwinder) -> None:
        self.unwinder = unwinder
        self._search = FileSearch()  # the last that the user gave, which `bt` then uses too
        self._core_paths: dict[object, str | None] = {}
        self.cache: SessionCache[GdbTarget] = SessionCache()
        self.source_path = SourcePath(_source_path)

    def forget_process(self) -> None:
        self.cache.close()
        self._core_paths.clear()
        self._search = FileSearch()

    def session(self, signals: Mapping[int, Signal] | None = None) -> Session:
        """Gives the session. It selects no thread and runs no command in a live process, so an unwinder may ask."""
        inferior = gdb.selected_inferior()
        process = inferior.num, inferior.pid, getattr(inferior, "connection_num", 0), inferior.progspace.filename
        if process not in self._core_paths:
            self._core_paths[process] = core_path_of(inferior)
        core = self._core_paths[process]
        search = _with_settings(self._search, inferior) if core else self._search
        session = self.cache.session((process, core), search, core, inferior.pid, lambda: GdbTarget(inferior))
        if target := self.cache.target:
            target.stopped(signals or {})
        return session

    def prepared_session(self, signals: Mapping[int, Signal] | None = None) -> Session:
        """Gives the session with the mappings that only gdb can list, which an unwinder must find ready."""
        session = self.session(signals)
        if target := self.cache.target:
            target.list_mappings()
        return session

    def selected_tid(self) -> int:
        return tid_of(gdb.selected_thread())


def _source_path() -> list[str]:
    places = str(gdb.parameter("directories")).split(os.pathsep)
    return [os.curdir if place == "$cwd" else place for place in places if place != "$cdir"]


def core_path_of(inferior: gdb.Inferior) -> str | None:
    if connection_type(inferior) not in ("core", None):
        return None
    found = re.search(r"Local core dump file:\s+[`'](.*)',\s+file type", output_of("info target"))
    return found[1] if found else None


def _with_settings(search: FileSearch, inferior: gdb.Inferior) -> FileSearch:
    """Adds what the user has told gdb of where a core's files are."""
    sysroot, exe = str(gdb.parameter("sysroot") or ""), inferior.progspace.filename or ""
    folders = filter(os.path.isdir, str(gdb.parameter("solib-search-path") or "").split(os.pathsep))
    return replace(
        search,
        exe=search.exe or (exe if os.path.isfile(exe) else None),
        sysroot=search.sysroot or (sysroot if os.path.isdir(sysroot) else None),
        lib_paths=(*search.lib_paths, *folders),
    )
