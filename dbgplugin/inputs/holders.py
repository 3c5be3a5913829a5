"""Reads the heap of a JVM that ran out of it, for `explain`. Only then is numpy imported."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from dbgplugin.diagnose.crashes import retention
from dbgplugin.memory import check_libraries, study
from dbgplugin.model.errors import JstackWalkError, attempt
from dbgplugin.model.footprint import MemoryReport
from dbgplugin.model.kinds import CauseKind
from dbgplugin.model.records import replace
from dbgplugin.model.report import Report

if TYPE_CHECKING:
    from dbgplugin.survey.session import Session

LARGE_HEAP = 512 << 20  # when full, it takes ten seconds or so

Meanwhile = Callable[[Report], None]  # is given the report so far, if the rest will be long in coming


def completed(report: Report, read: Callable[[], MemoryReport], meanwhile: Meanwhile | None = None) -> Report:
    """Adds the holder, where there is one to add. If the heap cannot be read, the report stands and says so."""
    if not (report.crash and report.crash.cause and report.crash.cause.kind is CauseKind.OUT_OF_MEMORY):
        return report
    if not retention.lacks_holder(report):
        return report
    if meanwhile:
        meanwhile(retention.without_blame(report))
    try:
        return retention.with_holder(report, read())
    except JstackWalkError as error:
        return replace(report, warnings=(*report.warnings, f"what holds the memory is not known: {error}"))


def completed_from(shows_progress: bool, meanwhile: Meanwhile | None, report: Report, session: Session) -> Report:
    """Does the same with a core's session. `meanwhile` is called only for a large heap."""
    jvm = session.jvm if report.crash else None
    limit = attempt(lambda: jvm.objects.flags.number("MaxHeapSize")) if jvm else None
    is_large = (limit or 0) >= LARGE_HEAP
    return completed(report, partial(read_memory, session, shows_progress), meanwhile if is_large else None)


def read_memory(session: Session, shows_progress: bool) -> MemoryReport:
    check_libraries()
    return study.study(session, shows_progress)[0]
