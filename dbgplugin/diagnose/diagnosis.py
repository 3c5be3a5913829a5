"""Runs the rules over a report of facts, to give it its causes, blame and findings."""

from __future__ import annotations

from collections.abc import Iterator

from dbgplugin.diagnose.crashes import causes
from dbgplugin.diagnose.outages import places
from dbgplugin.diagnose.outages.findings import with_hangs
from dbgplugin.model.records import replace
from dbgplugin.model.report import Crash, Finding, Report
from dbgplugin.model.waits import FindingKind
from dbgplugin.survey.report import Survey


def diagnose(report: Report, with_places: bool = True) -> Report:
    """Adds the conclusions. Those that a saved report has are kept: they may stem from more than it shows."""
    report = _with_causes(report)
    if not report.findings:
        report = with_hangs(replace(report, findings=tuple(_also_crashed(report))))
    if not with_places or report.places or (report.crash and not report.was_killed) or not report.sees_java:
        return report
    return replace(report, places=places.places(report))


def diagnosed(survey: Survey, with_places: bool = True) -> Report:
    """Diagnoses a survey's report, from the crashed threads' whole stacks however little it shows of them."""
    if survey.unabridged is None:
        return diagnose(survey.report, with_places)
    whole, shown_at = _with_causes(survey.unabridged), survey.shown_at or {}

    def shown(crash: Crash) -> Crash:
        indexes = crash.frame, crash.blame, crash.caller
        frame, blame, caller = (None if at is None else shown_at.get((crash.tid or 0, at)) for at in indexes)
        return replace(crash, frame=frame, blame=blame, caller=caller)

    assert whole.crash
    crash, *others = map(shown, (whole.crash, *whole.other_crashes))
    return diagnose(replace(survey.report, crash=crash, other_crashes=tuple(others)), with_places)


def _with_causes(report: Report) -> Report:
    if report.crash is None:
        return report
    crash, *others = (
        one if one.cause else causes.explained(report, one) for one in (report.crash, *report.other_crashes)
    )
    return replace(report, crash=crash, other_crashes=tuple(others))


def _also_crashed(report: Report) -> Iterator[Finding]:
    threads = {thread.tid: thread for thread in report.threads} if report.other_crashes else {}
    for crash in report.other_crashes:
        thread = threads.get(crash.tid)
        who = f'"{thread.name}" (tid {crash.tid})' if thread else crash.tid
        frames = thread.frames[crash.blame :] if thread and crash.blame is not None else ()
        where = f" in {frames[0].name}" if frames else ""
        why = f": {crash.cause.text}" if crash.cause and crash.signal else ""
        yield Finding(FindingKind.ALSO_CRASHED, f"Thread {who} also crashed{where}{why}", (crash.tid or 0,))
