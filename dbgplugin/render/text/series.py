"""Writes the lines that `explain` has for several readings of one JVM."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

from dbgplugin.diagnose.outages.wait_graph import WaitGraph
from dbgplugin.diagnose.outages.wording import counted
from dbgplugin.model.names import first_few
from dbgplugin.model.report import CpuUse, Growth, Report, Series
from dbgplugin.model.waits import GrowthKind
from dbgplugin.render.escape import printable
from dbgplugin.render.text.groups import names

_NAMED = 3
_COUNTS_SHOWN = 6
_GROWING = {
    GrowthKind.THREADS: 'threads named "{}"',
    GrowthKind.WAITERS: "threads that wait in {}",
    GrowthKind.QUEUE: 'tasks queued in the pool "{}"',
    GrowthKind.DESCRIPTORS: "open files and sockets",
}


def lines(report: Report, series: Series) -> Iterator[tuple[str, str]]:
    readings = series.readings
    seconds = readings[-1].seconds if readings else None
    span = f" over {seconds:,.1f} s" if seconds else ""
    threads = _counts([reading.threads for reading in readings])
    yield "Series", f"{len(readings):,} readings{span}, with {threads} threads"
    yield "Unmoved", _unmoved(report, series)
    if series.cpu:
        yield "CPU", printable("; ".join(map(_use, series.cpu[:_NAMED])))
    for growth in series.growing[:_NAMED]:
        yield "Growing", printable(_growth(growth))
    now = {kind for reading in readings[-1:] for kind in reading.findings} | {one.kind for one in report.findings}
    passed = {kind: reading.name for reading in readings for kind in reading.findings if kind not in now}
    for kind, name in passed.items():
        yield "Earlier", printable(f"{name} alone shows [{kind}], which the last reading does not")


def _unmoved(report: Report, series: Series) -> str:
    graph = WaitGraph(report)
    threads = [graph.threads[at] for place in series.unmoved for at in graph.named_by(place)]
    if not threads:
        return "no thread at work was in one place through every reading"
    listed = first_few(list(islice(names(threads), _NAMED + 1)), _NAMED, " and others")
    return f"{counted(len(threads), 'at work was', 'at work were')} in one place through every reading: {listed}"


def _use(use: CpuUse) -> str:
    who = f'"{use.name}"' if use.threads == 1 else f'{use.threads:,} threads named "{use.name}"'
    return f"{who} used {use.share:.0%} of a CPU"


def _growth(growth: Growth) -> str:
    return f"{_GROWING.get(growth.kind, '{}').format(growth.name)}: {_counts(growth.counts)}"


def _counts(counts: Sequence[int]) -> str:
    words = [f"{count:,}" for count in (counts if len(set(counts)) > 1 else counts[:1])]
    if len(words) > _COUNTS_SHOWN:
        words[_COUNTS_SHOWN // 2 : -(_COUNTS_SHOWN // 2) + 1] = ["..."]
    return " -> ".join(words)
