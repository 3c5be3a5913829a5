"""Runs the rules over a report. A new cause or finding is one function, and a line in a table here."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from dbgplugin.diagnose.also_crashed import also_crashed, other_crashes
from dbgplugin.model.report import Crash, Finding, Report

if TYPE_CHECKING:
    from dbgplugin.model.comparison import Alignment
    from dbgplugin.model.walk import Walk

# The gravest first.
FINDERS: tuple[Callable[[Report], Iterable[Finding]], ...] = (also_crashed,)


def diagnose(report: Report) -> Report:
    """With its causes, blame and findings. Those that it has are kept: they may stem from more than it shows."""
    if report.crash:
        others = tuple(_explained(report, crash) for crash in other_crashes(report))
        report = replace(report, crash=_explained(report, report.crash), other_crashes=others)
    if report.findings:
        return report
    report = replace(report, findings=tuple(found for find in FINDERS for found in find(report)))
    if report.examined and not any(
        one.wait or one.holdup or one.cpu_share for one in (*report.threads, *report.unlisted)
    ):
        return report
    from dbgplugin.diagnose.hangs import with_hangs

    return with_hangs(report)


def diagnosed_report(walk: Walk, alignments: Mapping[int, Alignment] | None = None) -> Report:
    """The cause is drawn from the crashed thread's whole stack, however little of it the walk was asked to show."""
    from dbgplugin.survey.report import report_of

    report = report_of(walk, alignments)
    if walk.crash and walk.unabridged:
        whole = diagnose(report_of(walk.unabridged))
        assert whole.crash
        crash, *others = (
            replace(
                crash, frame=walk.shown_index(crash.tid, crash.frame), blame=walk.shown_index(crash.tid, crash.blame)
            )
            for crash in (whole.crash, *whole.other_crashes)
        )
        report = replace(report, crash=crash, other_crashes=tuple(others))
    return diagnose(report)


def _explained(report: Report, crash: Crash) -> Crash:
    if crash.cause:
        return crash
    from dbgplugin.diagnose.causes import explained  # a walk with no crash does not wait for the rules to load

    return explained(report, crash)
