"""The one place where an input of any kind becomes a report: for explain, triage and the Python API."""

from __future__ import annotations

from dbgplugin.diagnose.diagnosis import diagnose, diagnosed_report
from dbgplugin.model.options import FileSearch, WalkOptions
from dbgplugin.model.report import Report
from dbgplugin.records.saved import read_report
from dbgplugin.triaging.inputs import is_report


def report_at(path: str, search: FileSearch, progress: bool = False) -> Report:
    """It is diagnosed. `progress` allows a bar on a terminal."""
    if is_report(path):
        return diagnose(read_report(path))
    return core_report(path, search, WalkOptions(), progress)


def core_report(path: str, search: FileSearch, options: WalkOptions, progress: bool = False) -> Report:
    from dbgplugin.targets.core.opening import open_core
    from dbgplugin.walk.session import core_session

    with open_core(path, search, progress) as core:
        return diagnosed_report(core_session(core).walk(options))
