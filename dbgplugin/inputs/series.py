"""Checks that several reports are readings of one JVM, and makes one report of them."""

from __future__ import annotations

from collections.abc import Sequence

from dbgplugin.diagnose.diagnosis import diagnose
from dbgplugin.diagnose.outages.series import over_time
from dbgplugin.diagnose.outages.timeline import Identity, Moment, in_order
from dbgplugin.model.errors import InputError
from dbgplugin.model.names import first_few
from dbgplugin.model.records import replace
from dbgplugin.model.report import Report
from dbgplugin.model.waits import Examined

_NAMED = 3
_WARNINGS_OF_EARLIER = 10


def series_of(named: Sequence[tuple[str, Report]]) -> Report:
    parts, warnings = [Moment(*one) for one in named], list[str]()
    parts = _comparable(parts, warnings)
    _check_one_jvm(parts, warnings)
    moments = in_order(parts)
    copies = [new.name for old, new in zip(moments, moments[1:]) if _is_copy(old, new)]
    if copies:
        warnings.append(f"not used, being the same reading as another: {first_few(copies, _NAMED)}")
        moments = [moment for moment in moments if moment.name not in set(copies)]
    *earlier, last = moments
    report = over_time(moments) if earlier else diagnose(last.report)
    if earlier and last.seconds is None:
        warnings.append("the readings have no clock in common, so the time between them and the use of CPU are unknown")
    if any(old.report.threads == new.report.threads for old, new in zip(moments, moments[1:])):
        warnings.append("two readings are alike in everything; if one is a copy, it does not show that anything lasted")
    of_earlier = [
        f"in {one.name}: {text}" for one in earlier for text in one.report.warnings if text not in report.warnings
    ]
    return replace(report, warnings=(*warnings, *report.warnings, *of_earlier[:_WARNINGS_OF_EARLIER]))


def of_last_jvm(named: Sequence[tuple[str, Report]]) -> list[Moment]:
    """Picks from one file's dumps, since a log outlives the JVMs that write to it."""
    *earlier, last = (Moment(*one) for one in named)
    identity = Identity.of(last.report)
    own = [part for part in earlier if identity.is_same(Identity.of(part.report)) is not False]
    if others := len(earlier) - len(own):
        warning = (
            f"{others:,} of the file's {len(named):,} dumps are of other JVMs than the last; FILE#1 names the first"
        )
        last = last._replace(report=replace(last.report, warnings=(warning, *last.report.warnings)))
    return [*own, last]


def _check_one_jvm(parts: Sequence[Moment], warnings: list[str]) -> None:
    identities = [Identity.of(part.report) for part in parts]
    fullest = max(range(len(parts)), key=lambda at: (bool(identities[at].addresses), bool(identities[at].pid)))
    verdicts = {part.name: identities[fullest].is_same(one) for part, one in zip(parts, identities)}
    del verdicts[parts[fullest].name]
    if other := next((name for name, is_same in verdicts.items() if is_same is False), None):
        cause = f"{parts[fullest].name} and {other} are of different JVMs"
        raise InputError(cause, "name the readings of one JVM, or use `jstack-walk triage` to group them")
    if None in verdicts.values():
        warnings.append("these readings have no process id or address in common, which would prove them one JVM's")


def _comparable(moments: Sequence[Moment], warnings: list[str]) -> list[Moment]:
    """Leaves out a small part of a dump, and a backtrace with no Java frames. They would hide what the others show."""
    with_java = [moment for moment in moments if any(thread.state for thread in moment.report.threads)] or moments
    most = max(len(moment.report.threads) for moment in with_java)
    kept = [
        moment
        for moment in with_java
        if Examined.ALL_THREADS in moment.report.examined or 2 * len(moment.report.threads) >= most
    ]
    names = {moment.name for moment in kept}
    if scraps := [moment.name for moment in moments if moment.name not in names]:
        warnings.append(f"not used, having few of the Java threads or none: {first_few(scraps, _NAMED)}")
    return kept


def _is_copy(old: Moment, new: Moment) -> bool:
    return new.seconds is not None and new.seconds == old.seconds and old.report.threads == new.report.threads
