"""Examines each core on its own, wherever an executor runs it, and merges the small results."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, as_completed
from dataclasses import dataclass, field
from typing import NamedTuple

from dbgplugin.crashes.census import Census
from dbgplugin.crashes.diagnosis import Diagnosis, Location, diagnose
from dbgplugin.crashes.inputs import Inputs, is_report
from dbgplugin.model.errors import JstackWalkError
from dbgplugin.model.options import FileSearch, WalkOptions
from dbgplugin.records.public import Crash, Failure, Group, Triage
from dbgplugin.records.saved import read_report
from dbgplugin.records.walked import walk_core


class Finding(NamedTuple):
    path: str
    jdk: str | None
    crash: Crash | None
    diagnosis: Diagnosis
    census: Census | None


def examine(path: str, search: FileSearch, with_census: bool) -> Finding | Failure:
    try:
        report = read_report(path) if is_report(path) else walk_core(path, search, WalkOptions())
        jdk = report.jvm.version if report.jvm else None
        return Finding(path, jdk, report.crash, diagnose(report), Census.of(report) if with_census else None)
    except (JstackWalkError, OSError) as error:
        return Failure(path, str(error))
    except Exception as error:  # a bug of ours must not cost the other cores
        return Failure(path, f"jstack-walk failed with {error!r}; please report this")


def examine_all(
    paths: Sequence[str], search: FileSearch, executor: Executor | None, with_census: bool = False
) -> Iterator[Finding | Failure]:
    """In the order in which they finish."""
    if executor is None:
        yield from (examine(path, search, with_census) for path in paths)
        return
    pending = {executor.submit(examine, path, search, with_census): path for path in paths}
    try:
        for future in as_completed(pending):
            path = pending.pop(future)
            try:
                yield future.result()
            except BrokenExecutor:
                yield Failure(path, "a worker was killed, perhaps for lack of memory; try again with fewer jobs")
    finally:
        for future in pending:
            future.cancel()


@dataclass
class _Members:
    best: Finding
    paths: list[str] = field(default_factory=list)
    jdks: set[str] = field(default_factory=set)


class Groups:
    """The result does not depend on the order in which findings arrive."""

    def __init__(self, inputs: Inputs) -> None:
        self.censuses: dict[str, Census] = {}  # by signature
        self._members: dict[str, _Members] = {}
        self._failed = list(inputs.failed)
        self._skipped = tuple(inputs.skipped)

    def add(self, outcome: Finding | Failure) -> None:
        if isinstance(outcome, Failure):
            self._failed.append(outcome)
            return
        signature = outcome.diagnosis.signature
        members = self._members.setdefault(signature, _Members(outcome))
        members.best = min(members.best, outcome, key=_preference)
        members.paths.append(outcome.path)
        members.jdks.update(filter(None, [outcome.jdk]))
        if outcome.census:
            self.censuses.setdefault(signature, Census()).update(outcome.census)

    def result(self) -> Triage:
        groups = sorted(map(_group, self._members.values()), key=lambda group: (-len(group.cores), group.signature))
        return Triage(tuple(groups), tuple(sorted(self._failed, key=lambda failure: failure.path)), self._skipped)


def _preference(finding: Finding) -> tuple[int, int, str]:
    return Location.BEST_FIRST.index(finding.diagnosis.location), -len(finding.diagnosis.stack), finding.path


def _group(members: _Members) -> Group:
    path, _, crash, (signature, location, evidence, stack), _ = members.best
    jdks = sorted(members.jdks, key=lambda jdk: ([int(number) for number in re.findall(r"\d{1,9}", jdk)], jdk))
    return Group(signature, tuple(sorted(members.paths)), tuple(jdks), location, evidence, path, crash, stack)
