"""How many threads had each stack: all that the page needs of the threads that did not crash."""

from __future__ import annotations

from collections import Counter
from itertools import groupby

from dbgplugin.diagnose.outages.places import places as places_in
from dbgplugin.model.frames import Kind
from dbgplugin.model.names import stable_name
from dbgplugin.model.owners import is_java
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.report import Frame, Report

_MAX_DEPTH = 400


class Call(NamedTuple):
    name: str
    kind: str  # java, native or other


class Census:
    """Counts threads by their stacks, which run from innermost to outermost with direct recursion shown once."""

    def __init__(self) -> None:
        self.counts: Counter[tuple[Call, ...]] = Counter()
        self.names: dict[tuple[Call, ...], set[str]] = {}
        self.at_work: set[tuple[Call, ...]] = set()  # only idle threads and the JVM's own have the others

    @classmethod
    def of(cls, report: Report) -> Census:
        census = cls()
        calls: dict[int, Call] = {}  # equal frames are mostly one object
        named = {tid for finding in report.findings for tid in (*finding.tids, finding.culprit)}
        named |= {crash.tid for crash in report.crashes}
        places = report.places or (places_in(report) if report.threads[1:] else ())
        named |= {tid for place in places if place.kind.is_mid_work for tid in place.tids}
        ids = {id for place in places if place.kind.is_mid_work for id in (*place.virtual_ids, *place.java_ids)}
        for thread in report.threads:
            found = (calls.get(id(frame)) or calls.setdefault(id(frame), _call(frame)) for frame in thread.frames)
            stack = [call for call, _ in groupby(found)]
            if len(stack) > _MAX_DEPTH:
                stack[_MAX_DEPTH // 2 : -_MAX_DEPTH // 2] = [Call("<more frames>", "other")]
            if not thread.complete:
                stack.append(Call("<incomplete stack>", "other"))
            census._add(tuple(stack), 1, {thread.name})
            if not report.threads[1:] or (thread.java_id in ids if thread.tid is None else thread.tid in named):
                census.at_work.add(tuple(stack))
        return census

    def update(self, other: Census) -> None:
        self.at_work |= other.at_work
        for stack, count in other.counts.items():
            self._add(stack, count, other.names[stack])

    def _add(self, stack: tuple[Call, ...], count: int, names: set[str]) -> None:
        self.counts[stack] += count
        self.names.setdefault(stack, set()).update(names)


def colour_of(frame: Frame) -> str:
    return "java" if is_java(frame) else "native" if frame.kind == Kind.NATIVE else "other"


def _call(frame: Frame) -> Call:
    return Call(stable_name(frame) if is_java(frame) or frame.symbol else frame.name, colour_of(frame))
