"""How many threads had each stack: all that the page needs of the threads that did not crash."""

from __future__ import annotations

from collections import Counter
from itertools import groupby

from dbgplugin.model.frames import Kind
from dbgplugin.model.names import stable_name
from dbgplugin.model.owners import is_java
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.report import Frame, Report

MAX_CENSUS_DEPTH = 400


class Call(NamedTuple):
    name: str
    kind: str  # java, native or other


class Census:
    """Stacks run from innermost to outermost, with direct recursion shown once."""

    def __init__(self) -> None:
        self.counts: Counter[tuple[Call, ...]] = Counter()
        self.names: dict[tuple[Call, ...], set[str]] = {}

    @classmethod
    def of(cls, report: Report) -> Census:
        census = cls()
        calls: dict[int, Call] = {}  # equal frames are mostly one object
        for thread in report.threads:
            found = (calls.get(id(frame)) or calls.setdefault(id(frame), _call(frame)) for frame in thread.frames)
            stack = [call for call, _ in groupby(found)]
            if len(stack) > MAX_CENSUS_DEPTH:
                stack[MAX_CENSUS_DEPTH // 2 : -MAX_CENSUS_DEPTH // 2] = [Call("<more frames>", "other")]
            if not thread.complete:
                stack.append(Call("<incomplete stack>", "other"))
            census._add(tuple(stack), 1, {thread.name})
        return census

    def update(self, other: Census) -> None:
        for stack, count in other.counts.items():
            self._add(stack, count, other.names[stack])

    def _add(self, stack: tuple[Call, ...], count: int, names: set[str]) -> None:
        self.counts[stack] += count
        self.names.setdefault(stack, set()).update(names)


def colour_of(frame: Frame) -> str:
    return "java" if is_java(frame) else "native" if frame.kind == Kind.NATIVE else "other"


def _call(frame: Frame) -> Call:
    return Call(stable_name(frame) if is_java(frame) or frame.symbol else frame.name, colour_of(frame))
