"""What `explain` says of a process that may hang, and which stacks it shows for that."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

from dbgplugin.diagnose.outages.contention import chain
from dbgplugin.diagnose.outages.deadlocks import deadlock_steps, deadlock_title
from dbgplugin.diagnose.outages.exiting import kept_alive
from dbgplugin.diagnose.outages.findings import affected, suspicions
from dbgplugin.diagnose.outages.stalls import holdup_text, is_stall
from dbgplugin.diagnose.outages.wait_graph import WaitGraph
from dbgplugin.diagnose.outages.wording import in_readings, step
from dbgplugin.model.kinds import (
    Source,
)
from dbgplugin.model.names import plural
from dbgplugin.model.report import Finding, Report, Thread
from dbgplugin.model.waits import Examined, FindingKind, PlaceKind
from dbgplugin.render.escape import printable
from dbgplugin.render.text.groups import grouped
from dbgplugin.render.text.report import Shown
from dbgplugin.render.text.style import Role, Style

_STEPS_SHOWN = 10
_GROUPS_OF_A_FINDING = 3
_CALLERS_OF_A_WAIT = 5
_LOCKS = {Examined.JAVA_LOCKS, Examined.NATIVE_LOCKS}
_UNEXAMINED = {
    Examined.ALL_THREADS: "the threads that the report leaves out",
    Examined.JAVA_LOCKS: "Java's locks",
    Examined.NATIVE_LOCKS: "native locks",
    Examined.JVM_STALLS: "the JVM's own waits",
    Examined.VIRTUAL_THREADS: "some unmounted virtual threads (a walk with --virtual says why)",
}


class Hangs:
    def __init__(self, report: Report) -> None:
        self._report = report
        self._graph = WaitGraph(report)

    def finding(self, finding: Finding, style: Style) -> Iterator[tuple[str, str]]:
        """Gives labelled lines. A deadlock has one for each of its threads."""
        members = [at for at in affected(self._graph, finding) if at in self._graph.waits]
        is_spelled = finding.kind is FindingKind.DEADLOCK and members and len(members) >= len(finding.tids)
        text = deadlock_title(len(members)) if is_spelled else finding.text
        role = Role.DOUBT if finding.kind in (FindingKind.CONTENTION, FindingKind.BUSY) else Role.BAD
        yield "Finding", f"{style.paint(role, printable(text))} [{printable(finding.kind)}]"
        if is_spelled:
            yield from self._steps("", deadlock_steps(self._graph, members))

    def doubts(self) -> Iterator[tuple[str, str]]:
        """Says what was seen but is no finding, and what was not looked at."""
        report, graph = self._report, self._graph
        if report.examined and not any(finding.kind.is_hang for finding in report.findings):
            yield self._verdict()
        holdups = [(at, thread.holdup) for at, thread in enumerate(graph.threads) if thread.holdup]
        passing = [at for at, holdup in holdups if not is_stall(holdup) and (holdup.lasting or holdup.lasted is None)]
        for at in passing[:_GROUPS_OF_A_FINDING]:
            yield "Maybe", f"{printable(holdup_text(graph, at))}. A healthy JVM does this too: look again"
        advice = "" if report.series and report.interval is not None else ". A healthy JVM does this too: look again"
        for finding in suspicions(graph)[:_GROUPS_OF_A_FINDING]:
            yield "Maybe", printable(finding.text) + ("" if finding.kind is FindingKind.DEADLOCK else advice)
        if alive := kept_alive(graph):
            yield "Exit", printable(alive)
        missed = {name: text for name, text in _UNEXAMINED.items() if name not in report.examined}
        if Examined.ALL_THREADS in missed:  # the virtual ones are then among those left out
            missed.pop(Examined.VIRTUAL_THREADS, None)
        if missed and report.source not in (Source.CRASH_LOG, Source.THREAD_DUMP):  # their notes say it
            yield "Unseen", f"the search for hangs did not cover {', '.join(missed.values())}"

    def _verdict(self) -> tuple[str, str]:
        """Says that no rule found anything, which is "no hang" only if all threads were seen and none waits at work."""
        report = self._report
        is_whole = Examined.JAVA_LOCKS in report.examined and Examined.ALL_THREADS in report.examined
        saw_no_locks = Examined.ALL_THREADS in report.examined and not _LOCKS.intersection(report.examined)
        if saw_no_locks or (report.source is Source.THREAD_DUMP and not is_whole):
            return "Verdict", "no deadlock was found, but this dump lacks too much to rule one out"
        threads = plural(len(self._graph.threads), "thread")
        if Examined.ALL_THREADS not in report.examined:
            return "Verdict", f"no deadlock or stall was found in the report's {threads}, but it leaves the others out"
        if any(place.kind in (PlaceKind.BLOCKED, PlaceKind.WAITING) for place in report.places):
            return "Verdict", "no deadlock or stall was found, but nothing shows that those waits will end"
        readings = "at this moment" if report.interval is None else f"in two readings {report.interval:.1f} s apart"
        readings = in_readings(report) if report.series else readings
        return "No hang", f"no deadlock, stall or contention among {threads} {readings}"

    def stacks(self, findings: Sequence[Finding]) -> Iterator[Shown]:
        """Picks each finding's culprit or cycle whole, then the top of each thread on the way there and of others."""
        graph, seen = self._graph, set[int]()
        for finding in findings:
            members = affected(graph, finding)
            culprit = graph.find(finding.culprit, finding.culprit_id)
            is_queue = finding.kind not in (FindingKind.DEADLOCK, FindingKind.BUSY)
            is_queue = is_queue or any(at in graph.pools for at in members)  # a knot's threads are much alike
            whole = [] if is_queue else members[: _STEPS_SHOWN if culprit is None else _GROUPS_OF_A_FINDING]
            waiters = members if is_queue else []
            linked = [at for at in waiters if at in graph.waits]
            between = chain(graph, linked)[1:][:_GROUPS_OF_A_FINDING] if linked else []
            for at in ([] if culprit is None else [culprit]) + whole + between[::-1]:
                if at not in seen:
                    seen.add(at)
                    yield self._shown([graph.threads[at]], is_whole=at == culprit or at in whole)
            groups = grouped([graph.threads[at] for at in waiters if at not in seen], platform_too=True)
            for group in islice(sorted(groups, key=len, reverse=True), _GROUPS_OF_A_FINDING):
                yield self._shown(group, is_whole=False)
            seen.update(waiters)

    def _shown(self, group: Sequence[Thread], is_whole: bool) -> Shown:
        wait = group[0].wait
        if is_whole or wait is None or wait.frame is None:
            return Shown(group)
        return Shown(group, max(wait.frame, 0) + 1 + _CALLERS_OF_A_WAIT)

    def _steps(self, label: str, groups: Sequence[Sequence[int]]) -> Iterator[tuple[str, str]]:
        for group in groups[:_STEPS_SHOWN]:
            yield label, printable(step(self._graph, *group))
        if more := sum(map(len, groups[_STEPS_SHOWN:])):
            yield label, f"and {more:,} more, which --json lists"
