"""Finds the deaths among the kernel's lines, and picks those of JVMs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from dbgplugin.model.owners import Owner, owner_of
from dbgplugin.model.records import NamedTuple, replace
from dbgplugin.model.report import Report
from dbgplugin.readers.kernel.faults import fault_report
from dbgplugin.readers.kernel.names import is_jvm_task, may_be_java_thread
from dbgplugin.readers.kernel.oom import OomKiller

_UNSURE = "the kernel names only the thread, and nothing shows that it was a JVM's"
_OF_JVM = (Owner.JVM, Owner.JDK, Owner.LAUNCHER, Owner.AGENT)


class Death(NamedTuple):
    name: str
    report: Report
    is_jvms: bool
    may_be_jvms: bool = False


def deaths_in(lines: Iterable[str]) -> Iterator[Death]:
    killer, chosen = OomKiller(), None
    for line in lines:
        if victim := killer.read(line):
            death = Death(victim.name, victim.report, is_jvm_task(victim.name))
            if chosen and victim.is_only_chosen:
                yield chosen
            chosen = death if victim.is_only_chosen else None
            if not victim.is_only_chosen:
                yield death
        elif report := fault_report(line):
            name, module = report.threads[0].name, report.threads[0].frames[0].module or ""
            is_jvms = is_jvm_task(name) or owner_of(module) in _OF_JVM or "jni" in module.lower()
            if not is_jvms:
                report = replace(report, warnings=(_UNSURE, *report.warnings))
            yield Death(name, report, is_jvms, may_be_java_thread(name) and not module.startswith(name))
    if chosen:
        yield chosen
