"""Each form of dump, against the core of the same moment."""

import json
import re
from functools import cache

import pytest

import dbgplugin
from tests.support.cli import jstack_walk
from tests.support.dumps import DUMPED, dumps_of
from tests.support.live import live_jvm
from tests.support.matrix import wide
from tests.support.new_jdks import NEWEST, home_of
from tests.support.outages import settled
from tests.support.tools import jdk, run

MONITORS, LOCKS, CLASSES, JOIN, VIRTUAL = "monitor", "twin", "init", "join", "#"
# The deadlocks of which each form has the evidence
SHOWN = {
    "quit": {MONITORS, LOCKS, CLASSES},
    "locks": {MONITORS, LOCKS, CLASSES},
    "bean": {MONITORS, LOCKS},
    "ours": {MONITORS, LOCKS, CLASSES, JOIN, VIRTUAL},
    "file": {MONITORS, VIRTUAL},
    "json": {MONITORS, VIRTUAL},
}
OLD_FORMS = ("quit", "locks", "bean", "ours")
CASES = [
    *((25, form) for form in SHOWN),
    *wide(*((version, form) for version in (8, 11, 17, 21) for form in OLD_FORMS)),
    *wide(*((NEWEST, form) for form in SHOWN)),
]


@cache
def core_of(version):
    return dbgplugin.explain(dumps_of(version) / "core")


def threads_of(report, record):
    tids, ids = set(record.tids), {*record.java_ids, *record.virtual_ids}
    every = (*report.threads, *report.unlisted)
    return frozenset(one.acting_id for one in every if one.tid in tids or one.acting_id in ids)


def findings(report):
    return {(finding.kind, threads_of(report, finding)) for finding in report.findings}


def deadlocks(report):
    return {re.match(r"monitor|twin|init|join|#", names[0])[0] for names in report.deadlocks}


def own_lines(thread):
    return [(f.name, f.file, f.line) for f in thread.frames if f.method and f.name.startswith("Dumped.")]


@pytest.mark.parametrize("version, form", CASES)
def test_a_dump_has_the_findings_of_the_core(version, form):
    report, core = dbgplugin.explain(dumps_of(version) / form), core_of(version)
    assert (report.source, report.warnings) == ("thread-dump", ())
    assert findings(report) <= findings(core)
    expected = SHOWN[form] | ({LOCKS} if version > 25 else set())
    assert deadlocks(report) == expected & deadlocks(core)
    (contention,) = (finding for finding in report.findings if finding.kind == "contention")
    assert '"ledger-owner"' in contention.text and len(threads_of(report, contention)) == 5


@pytest.mark.parametrize("version, form", [*CASES, *wide((21, "file"), (21, "json"))])
def test_a_dump_has_the_threads_and_places_of_the_core(version, form):
    report, core = dbgplugin.explain(dumps_of(version) / form), core_of(version)
    has_tids = form not in ("bean", "file", "json")
    dumped = {thread.java_id: thread for thread in report.threads}
    own = [one for one in core.threads if own_lines(one) and one.name != "main" and not one.mounted]
    assert len(own) >= 19
    for thread in own:
        twin = dumped[thread.java_id]
        assert (twin.name, twin.tid) == (thread.name, thread.tid if has_tids else None)
        assert twin.state == thread.state or (version, has_tids) == (21, False)
        assert own_lines(twin) == own_lines(thread)[: len(own_lines(twin))] and (own_lines(twin) or not twin.complete)
        if twin.wait and twin.wait.owner:
            assert (twin.wait.kind, twin.wait.owner_id) == (thread.wait.kind, thread.wait.owner_id)
    ids = {thread.java_id for thread in own if dumped[thread.java_id].complete}

    def places(of):
        return {id: place.text for place in of.places for id in threads_of(of, place) & ids}

    assert places(report) == places(core)
    assert report.jvm is None if form == "bean" else report.jvm.version == core.jvm.version
    assert report.pid == (core.pid if form in ("locks", "file", "json") else None)


def test_deadlocks_are_found_without_the_jvms_own_section(tmp_path):
    text = (dumps_of(25) / "locks").read_text()
    (tmp_path / "dump").write_text(text[: text.index("Found one Java-level deadlock")])
    assert findings(dbgplugin.explain(tmp_path / "dump")) == findings(dbgplugin.explain(dumps_of(25) / "locks"))


def test_a_cycle_with_time_limits_is_no_deadlock_though_the_jvm_says_so():
    assert '"timed-a":\n  waiting for ownable synchronizer' in (dumps_of(25) / "quit").read_text()
    report = dbgplugin.explain(dumps_of(25) / "quit")
    (waiter,) = (thread for thread in report.threads if thread.name == "timed-a")
    assert (waiter.wait.owner, waiter.wait.timed) == ("timed-b", True)
    assert not any("timed-a" in names for names in report.deadlocks)


def test_the_text_says_what_is_lacking_and_invents_no_id():
    text = jstack_walk("explain", dumps_of(25) / "json").stdout
    assert re.search(r'"monitor-b" \(#\d+\) waits in Dumped.both', text) and "tid " not in text
    assert "does not say who holds the locks of java.util.concurrent; `jcmd PID Thread.print -l` does" in text
    assert not re.search(r'Virtual thread "(monitor|ledger|request)', text)
    assert "lacks unmounted virtual threads" in jstack_walk("explain", dumps_of(25) / "quit").stdout


@pytest.mark.parametrize("form", ["bean", "quit"])
def test_a_saved_report_of_a_dump_opens_whole(form, tmp_path):
    (tmp_path / "saved").write_text(jstack_walk("explain", dumps_of(25) / form, "--json").stdout)
    assert dbgplugin.read_report(tmp_path / "saved") == dbgplugin.explain(dumps_of(25) / form)


def test_triage_groups_dumps_by_their_finding(tmp_path):
    (tmp_path / "twice.log").write_text((dumps_of(25) / "locks").read_text() + (dumps_of(25) / "quit").read_text())
    triage = json.loads(jstack_walk("triage", tmp_path, dumps_of(25) / "core", dumps_of(25) / "bean", "--json").stdout)
    assert not triage["failed"] and {group["finding"]["kind"] for group in triage["groups"]} == {"deadlock"}
    assert sum(len(group["cores"]) for group in triage["groups"]) == 3


@pytest.mark.wide
@pytest.mark.parametrize(
    "version, tool", [(8, ("jstack", "-F", "-l")), (NEWEST, ("jhsdb", "jstack", "--locks", "--pid"))]
)
def test_the_serviceability_agents_dump(version, tool, tmp_path):
    with live_jvm(home_of(version), DUMPED) as jvm:
        live = settled(jvm, lambda report: len(report["deadlocks"]) == 4)
        (tmp_path / "dump").write_text(run(jdk(home_of(version)) / "bin" / tool[0], *tool[1:], jvm.pid).stdout)
    report = dbgplugin.explain(tmp_path / "dump")
    place = next(place for place in report.places if place.text.startswith("Dumped.post"))
    assert (place.kind, list(place.tids), report.pid) == ("blocked", live["places"][0]["tids"], jvm.pid)
    if version == 8:
        assert "The dump itself reports a deadlock of" in report.notes[0]
    else:
        assert deadlocks(report) == {MONITORS, LOCKS, CLASSES}
