"""Finds threads that wait for another process: a child whose output nobody reads, or the holder of a file lock."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from dbgplugin.diagnose.outages.activity import doing, where
from dbgplugin.diagnose.outages.wait_graph import WaitGraph
from dbgplugin.diagnose.outages.wording import (
    ONE_MOMENT,
    Suspicion,
    alike,
    finding_of,
    for_how_long,
    subject,
)
from dbgplugin.model.report import Channel, Finding
from dbgplugin.model.waits import ChannelKind, FindingKind


def unread_children(graph: WaitGraph) -> Iterator[Finding]:
    """Finds children whose output nobody reads. A full pipe is not enough, since a thread may be reading it slowly."""
    waiters = [at for at, channel in _lasting(graph, ChannelKind.PROCESS, ChannelKind.PIPE) if channel.unread]
    doubt = ONE_MOMENT if graph.report.interval is None else ""
    for group in alike(graph, waiters):
        text = f"Nobody reads a child's pipe{doubt}: {_described(graph, group)}"
        yield finding_of(graph, FindingKind.CHILD_PIPE, text, group, group[0])


def file_locks(graph: WaitGraph) -> Iterator[Suspicion]:
    waiters = [at for at, channel in _lasting(graph, ChannelKind.FILE_LOCK) if channel.processes]
    for group in alike(graph, waiters):
        text = f"A file is locked{for_how_long(graph.report)}: {_described(graph, group)}"
        has_not_run = all(graph.threads[at].cpu_share == 0 for at in group)
        yield Suspicion(finding_of(graph, FindingKind.FILE_LOCK, text, group, None), has_not_run)


def _lasting(graph: WaitGraph, *kinds: ChannelKind) -> Iterator[tuple[int, Channel]]:
    for at, thread in enumerate(graph.threads):
        if thread.channel and thread.channel.kind in kinds and thread.stayed is not False:
            yield at, thread.channel


def _described(graph: WaitGraph, group: Sequence[int]) -> str:
    """Says where these threads are, then what they do: after the other process, the place would read as that one's."""
    first = graph.threads[group[0]]
    return f"{subject(graph, group)}{where(first)} {'are' if group[1:] else 'is'} {doing(first)}"
