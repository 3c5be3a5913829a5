"""Several dumps, slim cores or reports of one JVM, as readings in time."""

import json
import re

import pytest

import dbgplugin
from tests.support.cli import jstack_walk
from tests.support.dumps import DUMPED, dumps_of, jcmd
from tests.support.live import live_jvm, until
from tests.support.matrix import wide
from tests.support.outages import OUTAGES, REPORTED, outage, settled


def cpu_of_spinner(dump):
    return float(re.search(r'"spinner".* cpu=([\d.]+)ms', dump)[1]) / 1000


def age(dump):
    return float(re.search(r'"Reference Handler".* elapsed=([\d.]+)s', dump)[1])


@pytest.fixture(scope="module")
def dumps(tmp_path_factory):
    """Three dumps of a JVM in which one thread spins, and twelve more threads join a queue each time."""
    folder = tmp_path_factory.mktemp("series")
    with live_jvm(25, DUMPED) as jvm:
        settled(jvm, lambda report: len(report["deadlocks"]) == 4)
        jvm.ask("spin", "DONE")
        for name in "cab":
            start = cpu_of_spinner(dump := jvm.thread_dump())
            (folder / name).write_text(dump)
            jvm.ask("grow", "DONE")
            until(lambda: cpu_of_spinner(jvm.thread_dump()) > start + 0.2)  # noqa: B023
    return [folder / name for name in "cab"]


def names(report, tids):
    return {thread.name for thread in report.threads if thread.tid in tids}


def test_who_has_not_moved_who_burns_cpu_and_what_grows(dumps):
    report, (first, _, last) = dbgplugin.explain(*sorted(dumps)), [path.read_text() for path in dumps]
    series, seconds = report.series, age(last) - age(first)
    assert [reading.name for reading in series.readings] == list(map(str, dumps)) and not report.warnings
    assert series.readings[-1].seconds == pytest.approx(seconds)
    unmoved = names(report, {tid for place in series.unmoved for tid in place.tids})
    assert {"request-0", "ledger-owner", "twin"} <= unmoved
    assert not any(name.startswith(("late", "spinner", "pool")) for name in unmoved)
    share = (cpu_of_spinner(last) - cpu_of_spinner(first)) / seconds
    assert (series.cpu[0].name, series.cpu[0].share) == ("spinner", pytest.approx(min(share, 1), abs=0.002))
    growing = {(one.kind, re.sub(r":\d+", "", one.name)): one.counts for one in series.growing}
    assert growing == {("threads", "late-*"): (0, 12, 24), ("waiters", "Dumped.post (Dumped.java)"): (5, 17, 29)}


def test_a_file_a_folder_and_a_list_give_the_same(dumps, tmp_path):
    (tmp_path / "log").write_text("".join(f"Served\n{path.read_text()}" for path in dumps))
    listed = dbgplugin.explain(dumps)
    for report in (dbgplugin.explain(tmp_path / "log"), dbgplugin.explain(dumps[0].parent)):
        assert (report.findings, report.series.growing) == (listed.findings, listed.series.growing)
    assert dbgplugin.explain(f"{tmp_path}/log#2").threads == dbgplugin.explain(dumps[1]).threads


def test_the_text_and_the_saved_report(dumps, tmp_path):
    text = jstack_walk("explain", *dumps).stdout
    assert re.search(r"Series: +3 readings over", text) and re.search(r'CPU: +"spinner" used \d+% of a CPU', text)
    assert re.search(r'Growing: +threads named "late-\*": 0 -> 12 -> 24', text) and "both readings" not in text
    (tmp_path / "saved").write_text(jstack_walk("explain", *dumps, "--json").stdout)
    assert dbgplugin.read_report(tmp_path / "saved") == dbgplugin.explain(dumps)


def test_other_jvms_are_refused_unless_they_share_a_file(dumps, tmp_path):
    other = dumps_of(25) / "quit"
    assert "are of different JVMs" in jstack_walk("explain", dumps[0], other, status=2).stderr
    (tmp_path / "log").write_text("".join(path.read_text() for path in (other, *dumps)))
    report = dbgplugin.explain(tmp_path / "log")
    assert len(report.series.readings) == 3 and "1 of the file's 4 dumps are of other JVMs" in report.warnings[0]


def test_a_copy_or_a_scrap_is_no_reading(dumps, tmp_path):
    (tmp_path / "copy").write_text(dumps[0].read_text())
    (tmp_path / "scrap").write_text(dumps[1].read_text()[:4000])
    report = dbgplugin.explain(dumps[0], tmp_path / "copy", tmp_path / "scrap")
    assert (report.series, report.interval, len(report.warnings)) == (None, None, 2)


def test_readings_of_different_kinds_and_without_a_clock():
    folder = dumps_of(25)
    report = dbgplugin.explain(folder / "bean", folder / "locks")
    assert report.interval == 0 and any("no clock in common" in warning for warning in report.warnings)
    (contention,) = (finding for finding in report.findings if finding.kind == "contention")
    assert contention.text.startswith("5 threads have waited since an earlier reading") and not report.series.cpu
    filed = dbgplugin.explain(folder / "json", folder / "file")
    assert [reading.name for reading in filed.series.readings] == [str(folder / "file"), str(folder / "json")]
    assert filed.interval > 0 and sum(len(place.java_ids) for place in filed.series.unmoved) >= 10


@pytest.mark.wide
@pytest.mark.parametrize("kind, version", [("slim", 25), ("report", 25), ("jcmd", 25), ("jcmd", 8)])
def test_slim_cores_and_reports(kind, version, tmp_path):
    with live_jvm(version, DUMPED) as jvm:
        settled(jvm, lambda report: len(report["deadlocks"]) == 4)
        jvm.ask("spin", "DONE")
        for path in (tmp_path / "b", tmp_path / "a"):
            if kind == "slim":
                jstack_walk("slim", "--pid", jvm.pid, "-o", path)
            elif kind == "report":
                path.write_text(jstack_walk("pid", jvm.pid, "--json").stdout)
            else:
                path.write_text(jcmd(version, jvm, "Thread.print"))
                until(lambda: jcmd(version, jvm, "Thread.print")[:40] != path.read_text()[:40])  # noqa: B023
            jvm.ask("grow", "DONE")
    series = json.loads(jstack_walk("explain", tmp_path / "a", tmp_path / "b", "--json").stdout)["series"]
    assert [reading["name"][-1] for reading in series["readings"]] == ["b", "a"] and series["readings"][1]["seconds"]
    assert {"kind": "threads", "name": "late-*", "counts": [0, 12]} in series["growing"]
    assert [use["name"] for use in series["cpu"][:1]] == ([] if (kind, version) == ("jcmd", 8) else ["spinner"])


@pytest.mark.parametrize(
    "specimen, way, alone, together",
    [
        (OUTAGES, "own-pool", [], ["deadlock"]),
        *wide(
            (OUTAGES, "future-cycle", [], ["deadlock"]),
            (OUTAGES, "dead-owner", [], ["abandoned-lock"]),
            (OUTAGES, "convoy", ["contention"], ["contention"]),
            (OUTAGES, "hook", ["shutdown"], ["shutdown"]),
            (REPORTED, "init-parallel", ["deadlock"], ["deadlock"]),
        ),
    ],
)
def test_a_series_settles_what_one_dump_only_suggests(specimen, way, alone, together, tmp_path):
    with outage(specimen, way, flags=["-XX:+PrintConcurrentLocks"]) as jvm:
        for name in "ab":
            settled(jvm, lambda report: [finding["kind"] for finding in report["findings"]] == together)
            (tmp_path / name).write_text(jvm.thread_dump())
    assert [finding.kind for finding in dbgplugin.explain(tmp_path / "b").findings] == alone
    assert alone or "Maybe:" in jstack_walk("explain", tmp_path / "b").stdout
    assert [finding.kind for finding in dbgplugin.explain(tmp_path).findings] == together


@pytest.mark.wide
@pytest.mark.parametrize("way", ["healthy-idle", "healthy-acceptors", "healthy-joiners"])
def test_a_healthy_jvm_has_no_finding(way, tmp_path):
    with outage(OUTAGES, way, flags=["-XX:+PrintConcurrentLocks"]) as jvm:
        for name in "ab":
            settled(jvm, lambda report: all(place["kind"] == "idle" for place in report["places"]))
            (tmp_path / name).write_text(jvm.thread_dump())
    for path in (tmp_path, tmp_path / "b"):
        assert jstack_walk("explain", path).stdout.count("No hang:") == 1
