"""Two readings of a live JVM; and sound programs under load, which must never be said to hang."""

import os
from collections import Counter
from pathlib import Path

import pytest

from dbgplugin import explain
from dbgplugin.diagnose.diagnosis import diagnosed
from dbgplugin.model.options import FileSearch, WalkOptions
from dbgplugin.survey.live import LiveJvm
from tests.support.cli import jstack_walk, thread_named
from tests.support.cores import GDB_BATCH, SMALL_RESERVATIONS, write_core
from tests.support.hangs import HANGS, HEALTHY, SERIAL, assert_explains, explained, summaries
from tests.support.live import live_jvm, started
from tests.support.matrix import wide
from tests.support.programs import SPECIMENS, java_command
from tests.support.tools import gdb, jdk, run

HANGS_FOR_GOOD = {"deadlock", "safepoint-stall", "jni-critical"}
JARS = (
    *("jetty9-server", "jetty9-http", "jetty9-io", "jetty9-util", "servlet-api", "h2"),
    *("tomcat10-embed-core", "tomcat10-annotations-api"),
    *(f"netty-{part}" for part in ("buffer", "codec", "codec-http", "common", "resolver", "transport")),
    "jctools-core",
)
EFFORT = int(os.environ.get("JSTACK_WALK_HEALTHY_EFFORT", "1"))  # multiplies the samples


@pytest.mark.parametrize(
    ("way", "version"),
    [
        ("safepoint", 25),
        *wide(*((way, at) for way in ("mixed", "pool", "critical", "critical-busy") for at in (8, 17, 25))),
    ],
)
def test_a_hang_lasts_from_one_reading_to_the_next(way, version):
    with live_jvm(version, HANGS.with_arguments(way), SERIAL) as jvm:
        report = explained("--pid", jvm.pid)
        text = jstack_walk("explain", "--pid", jvm.pid).stdout
    assert_explains(report, way)
    assert text.startswith("Finding:") and f"[{report['findings'][0]['kind']}]" in text
    affected = [thread for thread in report["threads"] if thread["name"].startswith(("hang-", "request-"))]
    assert all((thread.get("wait") or thread.get("holdup") or {"lasted": True})["lasted"] for thread in affected)
    assert all("cpu_seconds" in thread for thread in report["threads"])
    if way == "safepoint":
        assert summaries(report, "busy") == [("busy", "hang-loop", ["hang-loop"])]
        assert thread_named(report, "hang-loop")["cpu_seconds"] > 0.5
    elif way in ("mixed", "pool"):
        assert summaries(report, "busy") == []


def hangs_in(report):
    return [finding.text for finding in report.findings if finding.kind in HANGS_FOR_GOOD] + list(report.deadlocks)


def single_readings(pid, count):
    """Each is as much as a core would show."""
    with LiveJvm(pid, FileSearch()) as jvm:
        return [diagnosed(jvm.survey(WalkOptions())) for _ in range(count)]


def assert_healthy(reports):
    assert [hang for report in reports for hang in hangs_in(report)] == []
    threads = [thread for report in reports for thread in report.threads]
    seen = Counter(thread.wait.kind for thread in threads if thread.wait)
    seen.update(f"{thread.holdup.kind} holdup" for thread in threads if thread.holdup)
    seen.update(finding.kind for report in reports for finding in report.findings)
    longest = max((thread.holdup.seconds or 0 for thread in threads if thread.holdup), default=0)
    print(f"{len(reports)} samples: {dict(seen)}; the JVM had waited up to {longest} s")
    return seen


@pytest.mark.parametrize(
    ("version", "collector", "count"),
    [(25, "Serial", 2), *wide(*((at, gc, 15) for at in (8, 17, 25) for gc in ("Serial", "G1")), (21, "Z", 15))],
)
def test_a_program_that_only_comes_near_to_hanging(version, collector, count):
    with live_jvm(version, HEALTHY, (f"-XX:+Use{collector}GC",)) as jvm:
        seen = assert_healthy(single_readings(jvm.pid, count * EFFORT))
    assert seen["lock"]


@pytest.mark.wide
@pytest.mark.parametrize("version", [8, 17, 25])
def test_its_cores(tmp_path, version):
    reports = []
    for _ in range(3 * EFFORT):
        path = write_core(java_command(HEALTHY, version, (*SMALL_RESERVATIONS, *SERIAL)), tmp_path, "abort").path
        reports.append(explain(path))
        path.unlink()
    assert assert_healthy(reports)["lock"]


def started_server(folder, server, version, collector):
    jars = [Path(f"/usr/share/java/{name}.jar") for name in JARS]
    assert all(jar.exists() for jar in jars), "scripts/test installs them"
    flags = *SMALL_RESERVATIONS, "-Xmx96m", "-XX:ReservedCodeCacheSize=64m", "-Xss512k", f"-XX:+Use{collector}GC"
    command = jdk(version) / "bin/java", *flags, "-cp", ":".join(map(str, jars)), SPECIMENS / "Servers.java", server
    return started(list(map(str, command)), folder)


def test_a_real_server_at_one_reading(tmp_path):
    with started_server(tmp_path, "h2", 17, "Parallel") as jvm:
        (report,) = single_readings(jvm.pid, 1)
    assert_healthy([report])
    clients = [thread for thread in report.threads if thread.name.startswith("client-")]
    assert [thread.complete for thread in clients] == [True] * 16
    assert all("java.lang.Thread.run" in [frame.name for frame in thread.frames] for thread in clients)
    assert any(frame.name.startswith("org.h2.") for thread in clients for frame in thread.frames)


@pytest.mark.wide
@pytest.mark.parametrize(("version", "collector"), [(17, "Parallel"), (25, "G1")])
@pytest.mark.parametrize("server", ["jetty", "tomcat", "netty", "h2"])
def test_real_servers_under_load(tmp_path, server, version, collector):
    with started_server(tmp_path, server, version, collector) as jvm:
        reports = single_readings(jvm.pid, 6 * EFFORT)
        for _ in range(EFFORT):
            assert not {kind for kind, _, _ in summaries(explained("--pid", jvm.pid))} & HANGS_FOR_GOOD
            run(gdb(), *GDB_BATCH, "-p", jvm.pid, "-ex", "gcore core", cwd=tmp_path)
            reports.append(explain(tmp_path / "core"))
            (tmp_path / "core").unlink()
        assert jvm.process.poll() is None
    assert_healthy(reports)
    assert sum(thread.name.startswith("client-") for thread in reports[-1].threads) == 16
