"""Vital signs and exhaustion, against the JVM's tools and the kernel; and threads that are busy, or look it."""

import os
import re

import pytest

import dbgplugin
from dbgplugin.render.text.overview import vital_signs
from tests.support.cli import jstack_walk, thread_named
from tests.support.cores import SMALL_RESERVATIONS
from tests.support.hangs import explained, passing_core, summaries
from tests.support.live import started
from tests.support.matrix import wide
from tests.support.new_jdks import NEWEST, new_jdk
from tests.support.outages import OUTAGES, STRAINS, outage, settled, top
from tests.support.programs import java_command
from tests.support.tools import jdk, run

COLLECTORS = [
    *((at, name) for at in (8, 11, 17, 21, 25) for name in ("Serial", "Parallel", "G1")),
    *((at, name) for at in (17, 21, 25) for name in ("Z", "Shenandoah")),
    (8, "ConcMarkSweep"),
    (25, "Epsilon"),
]


def using(collector):
    return "-Xmx32m", "-XX:+UnlockExperimentalVMOptions", f"-XX:+Use{collector}GC"


def exhausted(report):
    return [(one["kind"], one.get("exhausted")) for one in report["findings"] if one["kind"] in ("limit", "gc-thrash")]


@pytest.mark.parametrize(
    ("version", "collector"), [(25, "G1"), *wide(*(pair for pair in COLLECTORS if pair != (25, "G1")))]
)
def test_the_figures_are_those_of_the_jvms_own_tools(version, collector):
    flags = *using(collector), "-Xmx64m", "-XX:MaxDirectMemorySize=8m"
    with outage(STRAINS, "healthy-half-full", version, flags) as jvm:
        report = explained("--pid", jvm.pid)
        threads, descriptors = (len(os.listdir(f"/proc/{jvm.pid}/{name}")) for name in ("task", "fd"))
        names, values = run(jdk(version) / "bin/jstat", "-gc", jvm.pid).stdout.splitlines()
    vitals, jstat = report["vitals"], dict(zip(names.split(), values.split()))
    assert report["findings"] == []
    assert vitals["heap"]["limit"] == 64 << 20 and 12 << 20 < vitals["heap"]["used"] < 22 << 20
    assert vitals["gc_seconds"] == pytest.approx(float(jstat["GCT"]), abs=0.002)
    assert vitals["direct_memory"] == {"used": 3 << 20, "limit": 8 << 20}
    assert vitals["threads"]["used"] == pytest.approx(threads, abs=2)  # compilers come and go
    assert vitals["descriptors"]["used"] == pytest.approx(descriptors, abs=1)


@pytest.mark.wide
@pytest.mark.parametrize("collector", ["Serial", "Parallel", "G1", "Z", "Shenandoah"])
def test_the_newest_jdks_heap(collector):
    with outage(STRAINS, "healthy-half-full", new_jdk(NEWEST), (*using(collector), "-XX:-UsePerfData")) as jvm:
        assert 12 << 20 < explained("--pid", jvm.pid)["vitals"]["heap"]["used"] < 22 << 20


@pytest.mark.wide
def test_without_counters_the_heap_is_still_known():
    with outage(STRAINS, "healthy-half-full", flags=["-XX:-UsePerfData"]) as jvm:
        vitals = explained("--pid", jvm.pid)["vitals"]
    assert vitals["heap"]["used"] > 12 << 20 and "gc_seconds" not in vitals


def test_a_collector_that_thrashes_and_its_slim_core(tmp_path):
    with outage(OUTAGES, "collector", flags=["-Xmx32m", "-Dpassword=hunter2-hunter2"]) as jvm:
        assert exhausted(settled(jvm, exhausted)) == [("gc-thrash", None)]
        jstack_walk("slim", "--pid", jvm.pid, "-o", tmp_path / "slim")
    assert re.search(r"collector takes \d+% of the time .* of 32 MiB \[gc-thrash]", top(tmp_path / "slim"))
    assert b"hunter2" not in (tmp_path / "slim").read_bytes()


@pytest.mark.wide
@pytest.mark.parametrize(("version", "collector"), [pair for pair in COLLECTORS[:-1] if pair[0] in (8, 17, 25)])
def test_every_collector_thrashes(version, collector):
    with outage(STRAINS, "thrash", version, using(collector)) as jvm:
        settled(jvm, lambda report: exhausted(report) == [("gc-thrash", None)])


@pytest.mark.wide
@pytest.mark.parametrize("version", [17, 25])
def test_a_core_shows_a_full_heap_and_so_does_its_slim_core(version, tmp_path):
    with passing_core(version, STRAINS.with_arguments("heap"), using("G1")) as path:
        report = explained(path)
        jstack_walk("slim", path, "-o", tmp_path / "slim")
    assert exhausted(report) in ([("limit", "heap")], [("gc-thrash", None)])  # filling it was most of its life
    assert explained(tmp_path / "slim")["vitals"] == report["vitals"]


@pytest.mark.parametrize(
    ("way", "flags", "resource_name", "words"),
    [
        ("descriptors", (), "descriptors", "File descriptors are at their limit: 200 of 200 (ulimit -n)"),
        *wide(
            ("heap", using("G1"), "heap", "The heap is at its limit"),
            ("heap", using("Serial"), "heap", "of 32 MiB (-Xmx), after a full collection"),
            ("direct", ["-XX:MaxDirectMemorySize=8m"], "direct-memory", "at its limit: 8 MiB of 8 MiB"),
        ),
    ],
)
def test_a_resource_at_its_limit(tmp_path, way, flags, resource_name, words):
    command = java_command(STRAINS.with_arguments(way), 25, flags)
    with started(["prlimit", "--nofile=200", *command], tmp_path) as jvm:
        report = explained("--pid", jvm.pid)
    assert exhausted(report) == [("limit", resource_name)] and words in report["findings"][0]["text"]


@pytest.mark.wide
def test_threads_at_their_limit(tmp_path):
    """The limit does not bind root, so root's JVM runs as a user of its own that may read anything."""
    reads = "--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"
    as_other = ["setpriv", "--reuid=61234", *reads] if os.getuid() == 0 else []
    in_use = 0 if as_other else len(run("ps", "-L", "-U", os.getuid(), "-o", "tid=").stdout.split())
    command = java_command(STRAINS.with_arguments("threads"), 25, [*SMALL_RESERVATIONS, "-XX:-UsePerfData"])
    with started(["prlimit", f"--nproc={in_use + 80}", *as_other, *command], tmp_path) as jvm:
        report = settled(jvm, exhausted)
    assert exhausted(report) == [("limit", "threads")] and "(ulimit -u)" in report["findings"][0]["text"]


@pytest.mark.parametrize("way", ["healthy-selector", *wide("healthy-collecting")])
def test_a_look_alike_is_no_finding(way):
    with outage(STRAINS, way) as jvm:
        report = explained("--pid", jvm.pid)
    assert report["findings"] == []
    if way == "healthy-selector":
        assert thread_named(report, "selector")["cpu_share"] > 0


@pytest.mark.parametrize("version", [25, *wide(8, 17)])
def test_samples_say_where_a_busy_thread_spends_its_time(version):
    with outage(STRAINS, "spin", version) as jvm:
        report = settled(jvm, lambda report: "profile" in thread_named(report, "spinner"))
    assert summaries(report) == [("busy", "spinner", ["spinner"])]
    assert re.search(r"with \d+ of \d+ samples in Strains\.hash \(Strains\.java:\d+\)", report["findings"][0]["text"])


@pytest.mark.parametrize(("collector", "words"), [("ZGC", "paused to collect 1%"), ("G1", "collecting 1%")])
def test_zgcs_pauses_are_not_passed_off_as_all_of_its_collecting(collector, words):
    assert vital_signs(dbgplugin.Vitals(gc_share=0.01), collector) == f"{words} of the time"
