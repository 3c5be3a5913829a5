"""What identifies a hang: its gravest finding or else where threads wait, without their names, ids and addresses."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby, islice

from dbgplugin.diagnose.outages.contention import chain
from dbgplugin.diagnose.outages.findings import affected
from dbgplugin.diagnose.outages.places import sentence
from dbgplugin.diagnose.outages.wait_graph import WaitGraph
from dbgplugin.model.names import stable_name
from dbgplugin.model.owners import is_application_java, is_java, is_library
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.report import Finding, Frame, Place, Report, Thread
from dbgplugin.model.waits import EXECUTING, FindingKind, PlaceKind

_SIGNATURE_FRAMES = 2
_MEMBERS_NAMED = 4
_THREADS_COMPARED = 200
_FRAMES_KEPT = 1000


class Hang(NamedTuple):
    signature: str
    evidence: str
    stack: tuple[Frame, ...]  # the culprit's, or else that of a thread affected
    finding: Finding | None = None
    place: Place | None = None


def hang_in(report: Report) -> Hang | None:
    """Finds the hang by which a report is grouped.

    A crash comes first, unless it is only the signal with which someone ended the hang.
    """
    if report.crash and not report.was_killed:
        return None
    finding = next((finding for finding in report.findings if finding.kind.is_hang), None)
    return _by_finding(report, finding) if finding else _by_place(report)


def _by_place(report: Report) -> Hang | None:
    """Groups a process by where its threads wait.

    Where threads run is a matter of chance, so only a wait makes a group.
    """
    place = next((place for place in report.places if place.kind in (PlaceKind.BLOCKED, PlaceKind.WAITING)), None)
    if place is None or not (threads := report.threads_at(place)):
        return None
    typical = _typical(threads)
    return Hang(f"waiting in {_place(typical)}", sentence(place), typical.frames[:_FRAMES_KEPT], place=place)


def _by_finding(report: Report, finding: Finding) -> Hang:
    graph = WaitGraph(report)
    members = affected(graph, finding)
    waiters = [at for at in members if at in graph.waits]
    culprit = graph.find(finding.culprit, finding.culprit_id)
    if finding.kind == FindingKind.CONTENTION and waiters:
        waiters = chain(graph, waiters)[:1]
    shown = next((graph.threads[at] for at in (culprit, *waiters) if at is not None), None)
    parts = list(_parts(graph, finding.kind, waiters, culprit))
    if shown is None and members:
        shown = _typical([graph.threads[at] for at in members])
        parts = [f"in {_place(shown)}"]
    if finding.kind in (FindingKind.GC_THRASH, FindingKind.LIMIT):  # who allocates next is a matter of chance
        parts = [f"of {finding.exhausted}"] if finding.exhausted else []
    return Hang(" ".join([finding.kind, *parts]), finding.text, shown.frames[:_FRAMES_KEPT] if shown else (), finding)


def _typical(threads: Sequence[Thread]) -> Thread:
    """Picks a thread at the commonest place."""
    places = list(map(_place, threads[:_THREADS_COMPARED]))
    return threads[places.index(max(sorted(places), key=places.count))]


def _parts(graph: WaitGraph, kind: FindingKind, waiters: list[int], culprit: int | None) -> Iterator[str]:
    """Yields the parts of a hang's signature.

    Where the owner of a lock runs is a matter of chance; where it sleeps is not.
    """
    owner = None if culprit is None else graph.threads[culprit]
    if kind == FindingKind.CONTENTION and owner and owner.vm_state in EXECUTING:
        owner = None
    if owner:
        yield f"{'behind' if kind == FindingKind.CONTENTION else 'in'} {_place(owner)}"
    elif waits := sorted({f"{graph.waits[at].kind} in {_place(graph.threads[at])}" for at in waiters}):
        yield f"on {', '.join(waits[:_MEMBERS_NAMED])}"


def _place(thread: Thread) -> str:
    """Names where a thread waits.

    Java frames come first, since they have the same names whichever files are at hand.
    """
    frames = thread.frames[:_FRAMES_KEPT]
    own = next(
        filter(None, (list(filter(test, frames)) for test in (is_application_java, is_library, is_java))), frames
    )
    return " < ".join(islice((name for name, _ in groupby(map(stable_name, own))), _SIGNATURE_FRAMES)) or "no frame"
