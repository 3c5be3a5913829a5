"""Examines each core on its own, wherever an executor runs it, and merges the small results."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, as_completed
from contextlib import suppress

from dbgplugin.inputs.identity import Identity
from dbgplugin.inputs.kinds import Role, kind_of
from dbgplugin.inputs.reading import chosen_log, report_of
from dbgplugin.model.errors import JstackWalkError
from dbgplugin.model.kinds import CauseKind, Source
from dbgplugin.model.options import FileSearch
from dbgplugin.model.records import NamedTuple, dataclass
from dbgplugin.model.report import Crash, Failure, Group, Report, Triage
from dbgplugin.model.waits import FindingKind
from dbgplugin.triaging.census import Census
from dbgplugin.triaging.inputs import Inputs
from dbgplugin.triaging.processes import same_crashes
from dbgplugin.triaging.signature import Classification, FaultOffsets, Location, classify


class Triaged(NamedTuple):
    path: str
    jdk: str | None
    crash: Crash | None
    found: Classification
    census: Census | None
    identity: Identity
    kind: str  # of input, such as core or crash-log


def examine(path: str, search: FileSearch, with_census: bool) -> Triaged | Failure:
    try:
        report = report_of([path], search)
        return Triaged(
            path,
            jdk=report.jvm.version if report.jvm else None,
            crash=report.crash,
            found=classify(report),
            census=Census.of(report) if with_census else None,
            identity=Identity.of(report),
            kind=_kind(path, report),
        )
    except (JstackWalkError, OSError) as error:
        return Failure(path, str(error))
    except Exception as error:  # a bug of ours must not cost the other cores
        return Failure(path, f"jstack-walk failed with {error!r}; please report this")


def _kind(path: str, report: Report) -> str:
    is_of_process = report.source in (Source.CORE, Source.LIVE, None)
    if is_of_process and (report.source is not Source.CORE or kind_of(path).role is Role.TEXT):
        return "report"
    return str(report.source)


def examine_all(
    paths: Sequence[str], search: FileSearch, executor: Executor | None, with_census: bool = False
) -> Iterator[Triaged | Failure]:
    """Gives the outcomes in the order in which they finish."""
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
    best: Triaged
    paths: list[str]
    jdks: set[str | None]
    faults: set[FaultOffsets | None]
    census: Census

    def absorb(self, other: _Members) -> None:
        self.best = min(self.best, other.best, key=_preference)
        self.paths += other.paths
        self.jdks |= other.jdks
        self.faults |= other.faults
        self.census.update(other.census)


class Groups:
    """Groups the outcomes by crash. The result does not depend on the order in which the outcomes arrive."""

    def __init__(self, inputs: Inputs, outcomes: Iterable[Triaged | Failure]) -> None:
        self._members: dict[str, _Members] = {}
        failed, examined = list(inputs.failed), {}
        for outcome in outcomes:
            if isinstance(outcome, Failure):
                failed.append(outcome)
            else:
                examined[outcome.path] = outcome
        repeats: dict[str, list[Triaged]] = {}  # by the input that stands for their crash
        for first, *others in _by_crash(examined, inputs):
            repeats[first.path] = others
            # A cut core says less than its log.
            self._add(next((one for one in (first, *others) if one.jdk), first)._replace(path=first.path))
        self._join_those_without_messages()
        self._join_those_without_symbols()
        groups = [_group(members, repeats, examined) for members in self._members.values()]
        groups.sort(key=lambda group: (_gravity(group), -len(group.cores), group.signature))
        self.triage = Triage(tuple(groups), tuple(sorted(failed, key=lambda item: item.path)), tuple(inputs.skipped))
        self.censuses = {signature: members.census for signature, members in self._members.items()}

    def _add(self, one: Triaged) -> None:
        new = _Members(one, [one.path], {one.jdk}, {one.found.fault}, one.census or Census())
        if (known := self._members.setdefault(one.found.signature, new)) is not new:
            known.absorb(new)

    def _join_those_without_messages(self) -> None:
        """Joins a group that lacks the crash's own message, as crash logs may, to the one group that has it."""
        detailed: dict[str | None, list[_Members]] = {}
        for signature, members in self._members.items():
            if members.best.found.general != signature:
                detailed.setdefault(members.best.found.general, []).append(members)
        for general, (home, *others) in detailed.items():
            if general in self._members and not others:
                home.absorb(self._members.pop(general))

    def _join_those_without_symbols(self) -> None:
        """Merges groups that differ only in having symbols.

        A library may have been at hand for some cores of a crash, and deleted for others.
        """
        homes: dict[FaultOffsets, _Members] = {}
        for signature in sorted(self._members, key=self._best_known_first):
            members = self._members[signature]
            faults = sorted(filter(None, members.faults))
            home = next((homes[fault] for fault in faults if fault in homes), None)
            if home and (members.best.found.unnamed or members.best.found.has_gap):
                home.absorb(self._members.pop(signature))
            else:
                for fault in faults:  # without the library's unwind tables, only the first offsets are known
                    for count in range(len(fault.offsets)):
                        homes.setdefault(fault._replace(offsets=fault.offsets[: count + 1]), members)

    def _best_known_first(self, signature: str) -> tuple[bool, int, int, str]:
        members = self._members[signature]
        depth = max(len(fault.offsets) if fault else 0 for fault in members.faults)
        best = members.best.found
        return bool(best.unnamed) or best.has_gap, -depth, best.unnamed, signature


def _by_crash(examined: dict[str, Triaged], inputs: Inputs) -> Iterator[list[Triaged]]:
    """Gives the inputs of each crash, the fullest first: a core before its slim copy, its report and its log."""
    files = {path: _File.at(path) for path in examined}

    def fullest_first(one: Triaged) -> tuple[bool, bool, int, bool, str]:
        file = files[one.path]
        return one.identity.is_log, bool(one.found.unnamed), -file.size, file.is_link, one.path

    ordered = sorted(examined.values(), key=fullest_first)
    known = ((one.path, one.identity.with_time(inputs.times.get(one.path)), files[one.path].key) for one in ordered)
    return ([examined[path] for path in paths] for paths in same_crashes(known))


class _File(NamedTuple):
    key: object  # the same for all its links
    size: int = 0
    is_link: bool = False

    @classmethod
    def at(cls, name: str) -> _File:
        path, number = chosen_log(name)
        with suppress(OSError):
            status = os.stat(path)
            return cls((status.st_dev, status.st_ino or path, number), status.st_size, os.path.islink(path))
        return cls(name)


def _preference(one: Triaged) -> tuple[int, bool, bool, str, int, bool, int, str]:
    found, is_log = one.found, one.identity.is_log
    signature, rank = found.signature, Location.BEST_FIRST.index(found.location)
    lacks = found.unnamed, found.has_gap, signature == found.general
    return *lacks, signature, rank, is_log, -len(found.stack), one.path


def _gravity(group: Group) -> int:
    """Ranks crashes first, then findings as they are listed, then waits, and last what shows nothing wrong."""
    kinds = list(FindingKind)
    if group.finding:
        return kinds.index(group.finding.kind) if group.finding.kind in kinds else len(kinds)
    is_death = group.crash and not (group.crash.cause and group.crash.cause.kind is CauseKind.KILLED)
    return -1 if is_death else len(kinds) + (1 if group.place else 2 if group.crash else 3)


def _group(members: _Members, repeats: dict[str, list[Triaged]], examined: dict[str, Triaged]) -> Group:
    best, found = members.best, members.best.found
    jdks = sorted(filter(None, members.jdks), key=lambda jdk: (list(map(int, re.findall(r"\d{1,9}", jdk))), jdk))
    others = [one for path in members.paths for one in repeats[path]]
    return Group(
        found.signature,
        cores=tuple(sorted(members.paths)),
        jdks=tuple(jdks),
        location=found.location,
        evidence=found.evidence,
        representative=best.path,
        crash=best.crash,
        stack=found.stack,
        logs=tuple(sorted(one.path for one in others if one.identity.is_log)),
        finding=found.finding,
        copies=tuple(sorted(one.path for one in others if not one.identity.is_log)),
        place=found.place,
        inputs=dict(sorted(Counter(examined[path].kind for path in members.paths).items())),
    )
