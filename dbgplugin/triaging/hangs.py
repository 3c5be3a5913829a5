"""What identifies a hang: its gravest finding, without the threads' names, ids and addresses."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby, islice

from dbgplugin.diagnose.outages.contention import chain
from dbgplugin.diagnose.outages.findings import affected
from dbgplugin.diagnose.outages.wait_graph import WaitGraph
from dbgplugin.model.kinds import CauseKind
from dbgplugin.model.names import stable_name
from dbgplugin.model.owners import is_application_java, is_java, is_library
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.report import Finding, Frame, Report, Thread
from dbgplugin.model.waits import FindingKind

_SIGNATURE_FRAMES = 2
_MEMBERS_NAMED = 4
_FRAMES_KEPT = 1000


class Hang(NamedTuple):
    finding: Finding
    signature: str
    stack: tuple[Frame, ...]  # the culprit's, or else that of the first thread affected


def hang_in(report: Report) -> Hang | None:
    """A crash comes first, unless it is only the signal with which someone ended the hang."""
    finding = next((finding for finding in report.findings if finding.kind.is_hang), None)
    if finding is None or (report.crash and not (report.crash.cause and report.crash.cause.kind == CauseKind.KILLED)):
        return None
    graph = WaitGraph(report)
    waiters = [at for at in affected(graph, finding) if at in graph.waits]
    culprit = graph.find(finding.culprit, finding.culprit_id)
    if finding.kind == FindingKind.CONTENTION and waiters:
        waiters = chain(graph, waiters)[:1]
    shown = next((graph.threads[at] for at in (culprit, *waiters) if at is not None), None)
    signature = " ".join([finding.kind, *_parts(graph, finding.kind, waiters, culprit)])
    return Hang(finding, signature, shown.frames[:_FRAMES_KEPT] if shown else ())


def _parts(graph: WaitGraph, kind: FindingKind, waiters: list[int], culprit: int | None) -> Iterator[str]:
    """Where the owner of a lock runs is a matter of chance; where it sleeps is not."""
    owner = None if culprit is None else graph.threads[culprit]
    if kind == FindingKind.CONTENTION and owner and owner.vm_state in ("in_Java", "in_vm"):
        owner = None
    if owner:
        yield f"{'behind' if kind == FindingKind.CONTENTION else 'in'} {_place(owner)}"
    elif waits := sorted({f"{graph.waits[at].kind} in {_place(graph.threads[at])}" for at in waiters}):
        yield f"on {', '.join(waits[:_MEMBERS_NAMED])}"


def _place(thread: Thread) -> str:
    """Java frames come first, since they have the same names whichever files are at hand."""
    frames = thread.frames[:_FRAMES_KEPT]
    own = next(
        filter(None, (list(filter(test, frames)) for test in (is_application_java, is_library, is_java))), frames
    )
    return " < ".join(islice((name for name, _ in groupby(map(stable_name, own))), _SIGNATURE_FRAMES)) or "no frame"
