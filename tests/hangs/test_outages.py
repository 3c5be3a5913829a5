"""The ways of Outages.java and Reported.java that are waits: each has its answer in the first twelve lines."""

import pytest

from tests.support.cli import jstack_walk
from tests.support.matrix import wide
from tests.support.outages import OUTAGES, REPORTED, outage, settled, top

# The specimen, the kind of the first finding, and what the top must say.
WAYS = {
    "own-pool": (OUTAGES, "deadlock", ["4 threads are deadlocked", "Outages.renderPage", 'the same pool "worker"']),
    "future-cycle": (OUTAGES, "deadlock", ['a task that "worker-0"', 'held by "main"']),
    "dead-owner": (OUTAGES, "abandoned-lock", ['"request-0"', 'whose owner "died" has exited']),
    "convoy": (OUTAGES, "contention", ["Outages.post"]),
    "peer": (OUTAGES, "saturated-pool", ["All 4 threads", "196 tasks queued", "Outages.askBilling"]),
    "hook": (OUTAGES, "shutdown", ['"flush-hook"', "CountDownLatch whose count is 1", "Outages.flush"]),
    "exhausted": (OUTAGES, None, ["20 threads", "Outages.borrowConnection", "Semaphore with 0 permits"]),
    "no-exit": (OUTAGES, None, ["main has returned", '"worker-0"', "not shut down"]),
    "healthy-acceptors": (OUTAGES, None, ["No hang"]),
    "healthy-joiners": (OUTAGES, None, ["No hang"]),
    "init-parallel": (REPORTED, "deadlock", ["to initialise Reported$Squares", "Reported$Squares.<clinit>"]),
    "log-queue": (REPORTED, "contention", ["It is full", 'consumer, "log-shipper"', "to put too"]),
    "exit-hook": (REPORTED, "deadlock", ['"stop-services-hook"', "[shutdown]"]),
    "idle-pool": (REPORTED, None, ["main has returned", '"metrics-collector"']),
    "finalizer": (REPORTED, "saturated-pool", ['"Finalizer"', "Reported$Connection.finalize"]),
}
USUAL = [("init-parallel", 25)]
EVERY = [(way, version) for way in WAYS for version in (8, 17, 25)]


@pytest.mark.parametrize(("way", "version"), [*USUAL, *wide(*(case for case in EVERY if case not in USUAL))])
def test_a_live_jvm_and_its_slim_core(way, version):
    specimen, kind, words = WAYS[way]
    with outage(specimen, way, version, ("-XX:ActiveProcessorCount=2",)) as jvm:
        settled(jvm, lambda report: [one["kind"] for one in report["findings"][:1]] == ([kind] if kind else []))
        jstack_walk("slim", "--pid", jvm.pid, "-o", jvm.folder / "slim")
        for said in (top("--pid", jvm.pid), top(jvm.folder / "slim")):
            assert [word for word in words if word not in said] == [], said
            assert f"[{kind}]" in said if kind else "Finding:" not in said


@pytest.mark.wide
def test_the_threads_behind_a_map_that_spins_in_its_own_loader():
    """Later JDKs throw an exception instead."""
    with outage(REPORTED, "map-recursion", 8) as jvm:
        settled(jvm, lambda report: "contention" in [finding["kind"] for finding in report["findings"]])
        said = top("--pid", jvm.pid)
    assert 'held by "main"' in said and "Reported.lambda$mapRecursion" in said
