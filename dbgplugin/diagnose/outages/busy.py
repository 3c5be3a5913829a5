"""Finds threads that burn a CPU."""

from __future__ import annotations

from collections.abc import Iterator

from dbgplugin.diagnose.outages.activity import where, who
from dbgplugin.diagnose.outages.wait_graph import WaitGraph
from dbgplugin.diagnose.outages.wording import counted, finding_of
from dbgplugin.model.report import Finding, Thread
from dbgplugin.model.waits import FindingKind

BUSY_SHARE = 0.2  # of one CPU
_SHARE_WHEN_CROWDED = 0.02  # for a thread that was running Java code at both readings
_NAMED = 3


def busy_threads(graph: WaitGraph) -> Iterator[Finding]:
    def is_busy(thread: Thread) -> bool:
        return (thread.cpu_share or 0) >= (_SHARE_WHEN_CROWDED if thread.vm_state == "in_Java" else BUSY_SHARE)

    threads = graph.threads
    busy = sorted(
        (at for at, thread in enumerate(threads) if is_busy(thread)), key=lambda at: -(threads[at].cpu_share or 0)
    )
    if not busy:
        return
    uses = [f"{who(threads[at])} used {threads[at].cpu_share:.0%} of a CPU{where(threads[at])}" for at in busy[:_NAMED]]
    more = f"; and {len(busy) - _NAMED:,} more" if len(busy) > _NAMED else ""
    text = f"{counted(len(busy), 'was', 'were')} busy for {graph.report.interval or 0:.1f} s: {'; '.join(uses)}{more}"
    yield finding_of(graph, FindingKind.BUSY, text, busy, busy[0])
