"""Finds virtual threads that block without leaving their carriers, until no carrier is left."""

from __future__ import annotations

from collections.abc import Iterator

from dbgplugin.diagnose.outages.activity import who
from dbgplugin.diagnose.outages.blocking import Blocked, blocked, held_up
from dbgplugin.diagnose.outages.saturation import common_culprit
from dbgplugin.diagnose.outages.wait_graph import WaitGraph
from dbgplugin.diagnose.outages.wording import (
    ONE_MOMENT,
    Suspicion,
    all_workers,
    finding_of,
    in_readings,
    what_they_do,
)
from dbgplugin.model.names import plural
from dbgplugin.model.waits import FindingKind, PoolKind


def pinned_carriers(graph: WaitGraph) -> Iterator[Suspicion]:
    threads, interval = graph.threads, graph.report.interval
    for pool in graph.report.pools:
        # A thread dump lacks the limit. There, one carrier alone may be all that was ever needed.
        is_full = pool.size >= (pool.limit or (1 if pool.queued else 2))
        carriers = graph.workers(pool) if pool.kind is PoolKind.CARRIERS and is_full else []
        if not carriers or any(threads[at].mounted is None for at in carriers):
            continue
        least = min(blocked(threads[at]) if _needs_carrier(graph, at) else held_up(graph, at) for at in carriers)
        if least is Blocked.NO or (interval is not None and not all(threads[at].stayed for at in carriers)):
            continue
        if interval is not None and pool.advance and not (pool.queued and pool.queued_before):
            continue  # they are pinned often, but keep up
        culprit = common_culprit(graph, carriers)
        is_starved = culprit is not None and _needs_carrier(graph, culprit)
        text = f"{all_workers(pool, 'carrier')} pinned"
        text += f" {in_readings(graph.report)}" if interval is not None else "" if is_starved else ONE_MOMENT
        text += f", with {plural(pool.queued, 'virtual thread')} ready to run" if pool.queued else ""
        text += f". {what_they_do(graph, carriers)}"
        if culprit is not None and is_starved:
            text += f". The {who(threads[culprit])} is waiting for a carrier"
        finding = finding_of(graph, FindingKind.PINNED, text, carriers, culprit)
        yield Suspicion(finding, interval is not None or least is Blocked.UNTIMED or bool(pool.queued))


def _needs_carrier(graph: WaitGraph, at: int) -> bool:
    """Whether a chain of waits ends at a virtual thread that could run."""
    return graph.threads[graph.end_of(at)].wants_carrier
