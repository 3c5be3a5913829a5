"""The public functions. Import them from `dbgplugin`; docs/python-api.md is their manual."""

from __future__ import annotations

import os
from collections.abc import Iterable
from concurrent.futures import Executor

from dbgplugin.inputs import cores, holders, reading, saved
from dbgplugin.model.errors import InputError
from dbgplugin.model.footprint import MemoryReport
from dbgplugin.model.options import DEFAULT_MAX_DEPTH, MODES, STATES, FileSearch, WalkOptions
from dbgplugin.model.report import Report, Triage
from dbgplugin.survey import session
from dbgplugin.triaging.grouping import Groups, examine_all
from dbgplugin.triaging.inputs import find_inputs


def walk_core(
    path: str | os.PathLike[str],
    *,
    thread: int | str | Iterable[int | str] | None = None,
    state: str | Iterable[str] = (),
    mode: str = "vmx",
    max_depth: int | None = None,
    locals: bool = False,
    virtual: bool = False,
    inlines: bool = False,
    exe: str | os.PathLike[str] | None = None,
    sysroot: str | os.PathLike[str] | None = None,
    lib_paths: Iterable[str | os.PathLike[str]] = (),
) -> Report:
    """Reports what `jstack-walk core` does, given the same options. Raises InputError where that exits 2."""
    if mode not in MODES:
        raise InputError(f"there is no mode {mode!r}", f"choose from {', '.join(MODES)}")
    if max_depth is not None and max_depth < 1:
        raise InputError(f"a max_depth of {max_depth} leaves no frames", "give a number above 0, or None")
    chosen = () if thread is None else (str(thread),) if isinstance(thread, (int, str)) else tuple(map(str, thread))
    states = tuple(map(str.upper, [state] if isinstance(state, str) else state))
    if unknown := [name for name in states if name not in STATES]:
        raise InputError(f"there is no state {unknown[0]!r}", f"choose from {', '.join(STATES)}")
    depth = max_depth or DEFAULT_MAX_DEPTH
    options = WalkOptions(
        mode, depth, thread=chosen, states=states, locals=locals, virtual=virtual, inlines=inlines, vitals=True
    )
    return reading.core_report(os.fspath(path), _search(exe, sysroot, lib_paths), options)


def explain(
    path: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *more_paths: str | os.PathLike[str],
    environment: bool = False,
    exe: str | os.PathLike[str] | None = None,
    sysroot: str | os.PathLike[str] | None = None,
    lib_paths: Iterable[str | os.PathLike[str]] = (),
) -> Report:
    """Reports what `jstack-walk explain --json` does, of one input or several. Raises InputError where that exits 2."""
    paths = [*_paths(path), *_paths(more_paths)]
    return reading.report_of(paths, _search(exe, sysroot, lib_paths), environment=environment, reads_heap=True)


def examine_memory(
    path: str | os.PathLike[str],
    *,
    exe: str | os.PathLike[str] | None = None,
    sysroot: str | os.PathLike[str] | None = None,
    lib_paths: Iterable[str | os.PathLike[str]] = (),
) -> MemoryReport:
    """Reports what `jstack-walk memory --json` does of a core. Raises InputError where that exits 2."""
    with cores.open_core(path, _search(exe, sysroot, lib_paths), progress=False) as core:
        return holders.read_memory(session.core_session(core), shows_progress=False)


def read_report(path: str | os.PathLike[str]) -> Report:
    """Reads a report that was saved from `--json`. Raises InputError for any other file."""
    return saved.read_report(os.fspath(path))


def triage(
    paths: Iterable[str | os.PathLike[str]],
    *,
    executor: Executor | None = None,
    exe: str | os.PathLike[str] | None = None,
    sysroot: str | os.PathLike[str] | None = None,
    lib_paths: Iterable[str | os.PathLike[str]] = (),
) -> Triage:
    """Groups cores, crash logs, saved reports and folders of them by crash: on the executor, or else in this thread."""
    inputs = find_inputs(_paths(paths))
    return Groups(inputs, examine_all(inputs.files, _search(exe, sysroot, lib_paths), executor)).triage


def _search(
    exe: str | os.PathLike[str] | None,
    sysroot: str | os.PathLike[str] | None,
    lib_paths: Iterable[str | os.PathLike[str]],
) -> FileSearch:
    exe, sysroot = (os.path.abspath(path) if path else None for path in (exe, sysroot))
    return FileSearch(exe, sysroot, tuple(map(os.path.abspath, _paths(lib_paths))))


def _paths(paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]]) -> list[str]:
    """Lists one path or several. A lone string is iterable too, and its "/" would name the whole file system."""
    return [os.fspath(paths)] if isinstance(paths, (str, os.PathLike)) else [os.fspath(path) for path in paths]
