"""Makes one report of several files about one death, and leaves out those of another process."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from dbgplugin.diagnose.diagnosis import diagnose
from dbgplugin.inputs.documents import FULLEST_FIRST, Part
from dbgplugin.inputs.identity import faulting_frame, is_same_process
from dbgplugin.model.kinds import Source
from dbgplugin.model.owners import is_libc
from dbgplugin.model.records import replace
from dbgplugin.model.report import Crash, Evidence, Frame, Report, Resources
from dbgplugin.readers.crashlog.merging import merged, with_native_frames

# These hold for the process, at whichever moment of its death they were read.
_OF_PROCESS = ("agents", "os", "libc", "libc_version", "emulator", "resources", "main_class")
_MESSAGE = ("origin", "message", "exception", "file", "line")


def one_death(parts: Sequence[Part]) -> Report:
    """Starts from the fullest account, and fills in what it lacks from the others."""
    base, *others = sorted(parts, key=_fullest_first)
    report, used, warnings = base.report, [base], []
    for part in (_of_same_process(base.report, other) for other in others):
        verdicts = [is_same_process(one.report, part.report) for one in used]
        if part.report.crash is None:
            warnings.append(f"not used: {part.name} shows no death, so explain it by itself")
        elif False in verdicts:
            warnings.append(f"not used: {part.name} is of another process than {used[verdicts.index(False)].name}")
        else:
            if True not in verdicts and part.name != base.name:
                warnings.append(f"nothing proves that {part.name} is of the same process as {base.name}")
            report = _with(report, part)
            used.append(part)
    if names := list(dict.fromkeys(part.name for part in used if part.name != base.name)):
        warnings.append(f"this is from {base.name}, together with {', '.join(names)}")
    return diagnose(replace(report, warnings=(*dict.fromkeys(warnings), *report.warnings)))


def _of_same_process(report: Report, part: Part) -> Part:
    """Picks the death that belongs to a report, from a text with several."""
    same = (one for one in (part.report, *reversed(part.earlier)) if is_same_process(report, one))
    return part._replace(report=next(same, part.report))


def _fullest_first(part: Part) -> tuple[bool, int, int]:
    report = part.report
    rank = FULLEST_FIRST.index(report.source) if report.source in FULLEST_FIRST else -1
    return report.crash is None, rank, -sum(len(thread.frames) + 1 for thread in report.threads)


def _with(report: Report, part: Part) -> Report:
    other = part.report
    if other.source is Source.CRASH_LOG and report.source is Source.CORE and other.threads:
        report = merged(report, other, part.name)
    elif report.source is Source.CRASH_LOG and other.source in (Source.BACKTRACE, Source.APPLE_REPORT):
        report = with_native_frames(report, other)
    assert report.crash and other.crash
    crash = _filled_crash(report.crash, other.crash, faulting_frame(report), faulting_frame(other))
    wanted = {
        name: getattr(report, name) or getattr(other, name) for name in ("jvm", "host", "command_line", "environment")
    }
    notes = () if other.source is Source.KERNEL_LOG else other.notes
    return replace(report, crash=crash, notes=tuple(dict.fromkeys((*report.notes, *notes))), **wanted)


def _filled_crash(crash: Crash, other: Crash, fault: Frame | None, other_fault: Frame | None) -> Crash:
    ours, theirs = crash.evidence or Evidence(), other.evidence or Evidence()
    names = list(_OF_PROCESS)
    filled = crash
    is_same_fault = fault and other_fault and (fault.pc == other_fault.pc or theirs.jvm_handled)
    if is_same_fault and crash.address is None and crash.signal in (None, other.signal):
        filled = replace(crash, signal=other.signal, address=other.address, code=other.code)
        names += ["access", "region", "stack_left"]
    if ours.origin is None and (crash.signal == "SIGABRT" or (fault and is_libc(fault))) and not ours.jvm_handled:
        names += _MESSAGE
    if theirs.oom_kill:
        names.append("oom_kill")
    evidence = replace(ours, **{name: _filled(getattr(ours, name), getattr(theirs, name)) for name in names})
    # With more evidence, the rules must run again.
    is_new = filled is not crash or evidence != ours
    return replace(filled, evidence=evidence, cause=None) if is_new else crash


def _filled(ours: Any, theirs: Any) -> Any:
    if isinstance(ours, Resources) and theirs:
        return replace(
            ours, **{name: _filled(getattr(ours, name), getattr(theirs, name)) for name in ours.__match_args__}
        )
    return theirs if ours in (None, ()) else ours
