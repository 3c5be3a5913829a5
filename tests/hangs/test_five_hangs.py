"""The ways of Hangs.java, whose culprits are known by construction, from cores and slim cores."""

import json
import re
import sys

import pytest

from tests.support.cli import core_report, jstack_walk, thread_named
from tests.support.debuggers import in_debugger, report_in
from tests.support.hangs import (
    HANGS,
    SERIAL,
    WAYS,
    assert_explains,
    explained,
    hang,
    passing_core,
    stripped_jdk,
    summaries,
)
from tests.support.matrix import wide
from tests.support.programs import SPECIMENS
from tests.support.release import FIRST_RELEASE, released
from tests.support.tools import run

FIVE = ("mixed", "mutexes", "pool", "critical", "safepoint")
USUAL = [("mixed", 25), ("pool", 25), ("critical", 25), ("safepoint", 25), ("safepoint", 8)]
EVERY = [(way, version) for way in WAYS for version in (8, 11, 17, 21, 25)]


def line_of(text):
    (number,) = (at for at, line in enumerate((SPECIMENS / "Hangs.java").read_text().splitlines(), 1) if text in line)
    return f"Hangs.java:{number})"


PLACES = {
    "mixed": [line_of('"hang-monitor"'), line_of('"hang-mutex"'), "the mutex mutexes,", "java.lang.Object"],
    "mutexes": [line_of('"hang-first"'), line_of('"hang-second"'), "the mutex mutexes+0x28,"],
    "pool": [line_of('"hang-owner"'), "200 threads wait", "is reading"],
    "critical": [line_of("new byte[16], 0)"), "is sleeping in Java_Hangs_pinForever"],
    "critical-busy": [line_of("new byte[16], 1)"), "has waited at least"],
    "critical-cycle": ["to leave a JNI critical region", "the mutex mutexes,"],
    "safepoint": [line_of("checksum(Integer.MAX_VALUE"), line_of("i < rounds"), "has waited at least"],
}


@pytest.mark.parametrize(("way", "version"), [*USUAL, *wide(*(case for case in EVERY if case not in USUAL))])
def test_a_hang_is_explained_and_so_is_its_slim_core(tmp_path, way, version):
    with passing_core(version, HANGS.with_arguments(way)) as path:
        report = explained(path)
        jstack_walk("slim", path, "-o", tmp_path / "slim")
    assert_explains(report, way)
    assert [one["kind"] for one in report["findings"][1:]] == (["jni-critical"] if way == "critical-cycle" else [])
    assert [place for place in PLACES[way] if place not in report["findings"][0]["text"]] == []
    assert [set(names) for names in report["deadlocks"]] == [WAYS[way][2]] * (WAYS[way][0] == "deadlock")
    slim = json.loads(run(sys.executable, "-m", "tests.support.no_files", "core", tmp_path / "slim", "--json").stdout)
    assert (slim["findings"], slim["warnings"]) == (report["findings"], [])


@pytest.mark.wide
@pytest.mark.parametrize(
    ("way", "version", "flags"),
    [
        *((way, version, ("-XX:+UseParallelGC",)) for way in ("critical", "safepoint") for version in (8, 25)),
        *(("critical", version, ("-XX:+UseG1GC",)) for version in (8, 17, 21)),
        *(("critical", version, ("-XX:+UseZGC",)) for version in (17, 21, 25)),
        *(
            (way, version, (*SERIAL, "-XX:-UsePerfData"))
            for way in ("critical", "safepoint")
            for version in (8, 11, 17)
        ),
    ],
)
def test_stalls_under_other_collectors_and_with_no_clock(way, version, flags):
    with passing_core(version, HANGS.with_arguments(way), flags) as path:
        kind, culprit, affected = summaries(explained(path))[0]
    assert (kind, culprit) == WAYS[way][:2] and WAYS[way][2] <= set(affected)


@pytest.mark.wide
@pytest.mark.parametrize("way", FIVE)
def test_a_jvm_without_symbols_and_a_core_from_gdb(way):
    with passing_core(stripped_jdk(17), HANGS.with_arguments(way), end="gcore") as path:
        assert_explains(explained(path), way)


def test_the_stuck_pool_is_explained_in_a_few_lines_with_the_culprit_first():
    lines = jstack_walk("explain", hang("pool").path).stdout.splitlines()
    assert len(lines) <= 150 and '"hang-owner"' in lines[0]
    headings = [line for line in lines if re.match(r"Thread |\d+ threads with", line)]
    assert [heading.split(" (")[0] for heading in headings] == [
        'Thread "hang-owner"',
        "200 threads with the stack of the first",
    ]


def test_a_plain_walk_and_a_saved_report_say_the_same(tmp_path):
    path = hang("mixed").path
    report = core_report(path)
    assert report == explained(path)
    (tmp_path / "saved").write_text(json.dumps(report))
    assert jstack_walk("explain", tmp_path / "saved").stdout == jstack_walk("explain", path).stdout
    thread = thread_named(report, "hang-monitor")
    assert thread["frames"][thread["wait"]["frame"]]["symbol"] == "Java_Hangs_lock"
    text = jstack_walk("core", path).stdout
    assert 'Waits for the mutex mutexes, held by "hang-mutex"' in text
    assert 'Deadlock: "hang-monitor" waits for "hang-mutex", which waits for "hang-monitor"' in text


def test_what_the_first_release_stored_is_explained_as_far_as_it_goes(tmp_path):
    (tmp_path / "saved").write_text(released("core", hang("pool").path, "--json", commit=FIRST_RELEASE))
    assert_explains(explained(tmp_path / "saved"), "pool")
    assert "did not cover native locks" in jstack_walk("explain", tmp_path / "saved").stdout
    released("slim", hang("mixed").path, "-o", tmp_path / "slim", commit=FIRST_RELEASE)
    assert "whose owner could not be read" in jstack_walk("explain", tmp_path / "slim").stdout


@pytest.mark.parametrize("debugger", ["gdb", *wide("lldb")])
def test_in_a_debugger(debugger):
    commands = "WALK explain --json", "WALK explain", "WALK --group --state blocked --thread 'hang-*' --thread main"
    report, text, chosen = in_debugger(debugger, *commands, core=hang("mixed"))
    assert_explains(report_in(report), "mixed")
    assert "2 threads are deadlocked" in text
    assert re.findall(r'^Thread "(.*?)"', chosen, re.MULTILINE) == ["hang-mutex"] and "Deadlock:" in chosen
