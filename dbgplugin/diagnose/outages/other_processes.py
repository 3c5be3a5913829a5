"""Finds threads that wait for another process: a child whose output nobody reads, or the holder of a file lock."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from dbgplugin.diagnose.outages.activity import doing, where
from dbgplugin.diagnose.outages.wait_graph import WaitGraph
from dbgplugin.diagnose.outages.wording import ONE_MOMENT, Suspicion, alike, finding_of, in_readings, subject
from dbgplugin.model.report import Channel, Finding
from dbgplugin.model.waits import ChannelKind, FindingKind


def unread_children(graph: WaitGraph) -> Iterator[Finding]:
    """Goes by `unread`, since a child fills its pipe too when a thread does read it, but slowly."""
    waiters = [at for at, channel in _lasting(graph, ChannelKind.PROCESS) if channel.unread]
    for group in alike(graph, waiters):
        text = (
            f"Nobody reads a child's pipe{ONE_MOMENT if graph.report.interval is None else ''}: {_told(graph, group)}"
        )
        yield finding_of(graph, FindingKind.CHILD_PIPE, text, group, group[0])


def file_locks(graph: WaitGraph) -> Iterator[Suspicion]:
    report = graph.report
    waiters = [at for at, channel in _lasting(graph, ChannelKind.FILE_LOCK) if channel.processes]
    for group in alike(graph, waiters):
        when = ONE_MOMENT if report.interval is None else f" {in_readings(report)}"
        text = f"A file is locked{when}: {_told(graph, group)}"
        has_not_run = all(graph.threads[at].cpu_share == 0 for at in group)
        yield Suspicion(finding_of(graph, FindingKind.FILE_LOCK, text, group, None), has_not_run)


def _lasting(graph: WaitGraph, kind: ChannelKind) -> Iterator[tuple[int, Channel]]:
    for at, thread in enumerate(graph.threads):
        if thread.channel and thread.channel.kind is kind and thread.stayed is not False:
            yield at, thread.channel


def _told(graph: WaitGraph, group: Sequence[int]) -> str:
    """Puts the place first, since after the other process it would read as that one's."""
    first = graph.threads[group[0]]
    return f"{subject(graph, group)}{where(first)} {'are' if group[1:] else 'is'} {doing(first)}"
