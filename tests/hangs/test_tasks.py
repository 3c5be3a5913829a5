"""Futures, pools, latches and queues in real JVMs. The oracle is the programs, and what their pools say."""

import json
import re
from pathlib import Path

import pytest

from tests.hangs.test_live import single_readings
from tests.support.cli import core_report, jstack_walk, thread_named
from tests.support.hangs import SERIAL, cycles, explained, hung_core, passing_core, summaries
from tests.support.live import live_jvm, started
from tests.support.matrix import wide
from tests.support.new_jdks import NEWEST, home_of
from tests.support.outages import settled
from tests.support.programs import Program, java_command

TASKS = Program(("Tasks.java",))
FLOWING = Program(("Flowing.java", "Tasks.java"))
PINNING = Program(("Pinning.java", "Tasks.java"))
JARS = (
    *("guava", "HikariCP", "h2", "slf4j-api", "slf4j-nop", "logback-core", "logback-classic"),
    *("tomcat10-embed-core", "tomcat10-annotations-api"),
)
DEADLOCKS = [
    ["all-0"],
    ["async", "async-runner-0"],
    ["composed", "composed-runner-0"],
    ["forked", "forked-runner-0"],
    ["left-0", "left-1", "right-0", "right-1"],
    ["own-0", "own-1", "own-2"],
    ["stage", "stage-runner-0"],
    ["stages-0", "stages-1"],
    ["stealing", "stealing-runner-0", "stealing-runner-1"],
    ["timer-0"],
    ["wrapped-0"],
]
SATURATED_AT_ONE_MOMENT = [["near-growing-0"], ["stuck-0", "stuck-1"]]
BLOCKERS = {"latch": ("latch", 3), "stuck-0": ("semaphore", 1), "putter": ("queue", 4), "promise": ("future", None)}


def saturated(report):
    return sorted(names for _, _, names in summaries(report, "saturated-pool"))


def assert_facts(report, output):
    assert (cycles(report), report["warnings"]) == (DEADLOCKS, [])
    assert summaries(report, "abandoned-lock") == [("abandoned-lock", None, ["orphan"])]
    said = {name: list(map(int, counts.split())) for name, counts in re.findall(r"POOL (\S+) (.*)", output)}
    pools = [pool for pool in report["pools"] if pool["name"] in said]
    assert len(said) > 15 and {pool["name"]: [pool["size"], pool["busy"], pool["queued"]] for pool in pools} == said
    blockers = {name: thread_named(report, name)["blocker"] for name in BLOCKERS}
    assert {name: (blocker["kind"], blocker.get("count")) for name, blocker in blockers.items()} == BLOCKERS
    assert not {"wait", "blocker"} & thread_named(report, "taker").keys()
    assert thread_named(report, "logger")["blocker"]["takers"] == [thread_named(report, "shipper")["java_id"]]
    assert report["pools"][thread_named(report, "stuck-client")["wait"]["pool"]]["name"] == "stuck"
    owners = [thread_named(report, f"pair-{number}")["wait"]["owner"] for number in range(40)]
    assert owners == [f"pair-runner-{number}" for number in range(40)]


@pytest.mark.parametrize(
    ("version", "flags"),
    [
        (25, SERIAL),
        *wide((25, ("-Xcomp", "-XX:-TieredCompilation", "-XX:CompileOnly=java.util.concurrent.CompletableFuture*::*"))),
        *wide(*((version, SERIAL) for version in (8, 11, 17, 21, NEWEST))),
        *wide((21, ("-XX:+UseZGC",)), (25, ("-XX:+UseG1GC", "-XX:+UseCompactObjectHeaders"))),
        *wide(
            *((version, ("-Xcomp", "-XX:TieredStopAtLevel=1", "-XX:ReservedCodeCacheSize=64m")) for version in (8, 25))
        ),
    ],
)
def test_a_core_and_its_slim_core(tmp_path, version, flags):
    with passing_core(home_of(version), TASKS, flags) as path:
        report, output = explained(path), path.with_name("threads.txt").read_text()
        assert "too many values" not in jstack_walk("slim", path, "-o", tmp_path / "slim").stderr
    assert_facts(report, output)
    assert saturated(report) == SATURATED_AT_ONE_MOMENT
    assert not summaries(report, "contention")
    for finding in report["findings"]:
        assert ("one moment cannot show" in finding["text"]) == (finding["kind"] == "saturated-pool")
    slim = explained(tmp_path / "slim")
    assert (slim["findings"], slim["pools"]) == (report["findings"], report["pools"])


@pytest.mark.parametrize("version", [25, *wide(8, 17)])
def test_two_readings_prove_what_one_only_suggests(version):
    with live_jvm(version, TASKS) as jvm:
        report = explained("--pid", jvm.pid)
        assert_facts(report, jvm.log.read_text())
    proved = [["near-timed-0"], ["overdue-0"]]  # near-mixed has a thread that sleeps, and so may only be slow
    assert saturated(report) == sorted([*SATURATED_AT_ONE_MOMENT, *proved])
    queues = sorted(summaries(report, "contention"), key=str)
    assert queues == [("contention", "shipper", ["logger"]), ("contention", None, ["putter"])]


def test_a_knot_is_no_chain_in_any_format(tmp_path):
    path = hung_core(25, TASKS).path
    text = jstack_walk("core", path, "--thread", "left-0").stdout
    assert "Deadlock: 4 threads are deadlocked" in text and ", which waits for" not in text
    assert cycles(core_report(path, "--thread", "async")) == [["async", "async-runner-0"]]
    dump = jstack_walk("core", path, "--format", "jstack").stdout
    assert '"own-0":\n  waiting for a task that is queued in a pool,\n  all of whose threads are stuck' in dump
    (tmp_path / "saved").write_text(json.dumps(core_report(path)))
    said = jstack_walk("explain", tmp_path / "saved").stdout
    assert said == jstack_walk("explain", path).stdout and re.search("Maybe: .*It is full", said)


@pytest.mark.parametrize(("version", "count"), [(25, 2), *wide((8, 10), (17, 10), (25, 10))])
def test_full_pools_and_queues_that_move_are_no_finding(version, count):
    with live_jvm(version, FLOWING) as jvm:
        moments = single_readings(jvm.pid, count)
        twice = [explained("--pid", jvm.pid) for _ in range(count // 2)]
    assert [finding.text for report in moments for finding in report.findings] == []
    assert [finding["text"] for report in twice for finding in report["findings"] if finding["kind"] != "busy"] == []
    backlog = next(pool for pool in twice[0]["pools"] if pool["name"] == "backlog")
    assert backlog["queued"] > 40 and twice[0]["warnings"] == []
    assert sum(bool(thread.wait) for thread in moments[0].threads if thread.name.startswith("channel")) == 3


@pytest.mark.parametrize(
    ("way", "version"),
    [
        ("latch", 25),
        *wide(*((way, at) for way in ("sleep", "read") for at in (21, 25)), ("latch", 21), ("latch", NEWEST)),
    ],
)
def test_carriers_that_are_all_pinned(way, version):
    with live_jvm(home_of(version), PINNING.with_arguments(way)) as jvm:
        report, (moment,) = explained("--pid", jvm.pid), single_readings(jvm.pid, 1)
    assert summaries(report) == [("pinned", None, ["pinned-0", "pinned-1"])]
    assert "5 virtual threads ready to run" in report["findings"][0]["text"]
    assert [finding.kind for finding in moment.findings] == ["pinned"] and "one moment" in moment.findings[0].text


@pytest.mark.parametrize("version", wide(21, 25))
@pytest.mark.parametrize(
    ("way", "expected"),
    [
        ("one", []),
        ("futures", [("deadlock", None, ["task-0", "task-1"])]),
        ("cleaner", [("saturated-pool", "Cleaner-0", ["Cleaner-0"])]),
    ],
)
def test_one_pinned_carrier_virtual_tasks_and_a_cleaner(way, expected, version):
    with live_jvm(version, PINNING.with_arguments(way)) as jvm:
        report = explained("--pid", jvm.pid)
    assert summaries(report) == expected


@pytest.mark.parametrize("version", wide(17, 25))
def test_tomcats_pool_hikari_guava_and_logback(tmp_path, version):
    jars = [f"/usr/share/java/{name}.jar" for name in JARS]
    assert all(Path(jar).exists() for jar in jars), "scripts/test installs them"
    command = java_command(Program(("Frameworks.java", "Tasks.java"), javac_options=("-cp", ":".join(jars))), version)
    command[-2] = ":".join([command[-2], *jars])
    with started(command, tmp_path) as jvm:
        report = settled(jvm, lambda report: len(report["findings"]) >= 5)
    assert cycles(report) == [["guava-0", "guava-1"], ["listener", "listener-runner-0"], ["tomcat-1", "tomcat-2"]]
    assert summaries(report)[3:] == [
        ("saturated-pool", None, [f"http-{number}" for number in range(1, 5)]),
        ("contention", "AsyncAppender-Worker-audit", [f"logger-{number}" for number in range(3)]),
    ]
    assert "with 6 tasks queued" in report["findings"][3]["text"]
    print(*(finding["text"] for finding in report["findings"]), sep="\n")
