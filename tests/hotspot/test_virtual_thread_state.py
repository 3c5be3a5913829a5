"""Finding virtual threads, and their locks and locals, against the JVM's own list of them."""

import json
import re

import pytest

from tests.support.cli import core_report, thread_named
from tests.support.cores import core
from tests.support.holdings import ZGC, dump_bodies, fibers, frames_of, full_report, our_dump, waits
from tests.support.matrix import wide
from tests.support.programs import MODERN

CORES = {
    "21": (21, ()),
    "21-zgc": (21, ZGC),
    "25": (25, ()),
    "25-zgc": (25, ZGC),
    "25-compact-shifted": (25, ("-XX:+UseCompactObjectHeaders", "-XX:HeapBaseMinAddress=8g")),
}
CASES = ["21", "25", *wide("21-zgc", "25-zgc", "25-compact-shifted")]


def listed_by_jvm(made):
    containers = json.loads((made.folder / "threads.json").read_text())["threadDump"]["threadContainers"]
    threads = [thread for container in containers for thread in container["threads"]]
    return [thread for thread in threads if thread["name"] == "" or thread["name"].startswith("fiber-")]


def virtual_names(report):
    threads = report["threads"]
    return sorted(t["mounted"] if t["tid"] else t["name"] for t in threads if not t["tid"] or t.get("mounted"))


@pytest.mark.parametrize("name", CASES)
def test_every_container_is_searched(name):
    made = fibers(*CORES[name])
    report, expected = full_report(made), listed_by_jvm(made)
    assert len(expected) == 311
    assert virtual_names(report) == sorted(thread["name"] or f"#{thread['tid']}" for thread in expected)
    assert report["warnings"] == []


def test_states_equal_the_jvms():
    made = fibers(25)
    ours = {thread["name"]: thread["state"] for thread in full_report(made)["threads"] if thread["tid"] is None}
    assert ours == {thread["name"] or f"#{thread['tid']}": thread["state"] for thread in listed_by_jvm(made)}
    assert set(ours.values()) == {"WAITING", "TIMED_WAITING", "BLOCKED"}


@pytest.mark.parametrize("name", CASES)
def test_virtual_threads_own_locks_and_deadlock(name):
    report = full_report(fibers(*CORES[name]))
    assert waits(report)["platform-blocked"] == ("waiting-to-lock", "Fibers$Held", "fiber-holder")
    assert report["deadlocks"] == [["fiber-cycle-a", "fiber-cycle-b", "fiber-cycle-c"]]


def test_monitors_in_frozen_frames_equal_the_jvms():
    made = fibers(25)
    report = full_report(made)
    holders = [thread for thread in listed_by_jvm(made) if thread.get("monitorsOwned")]
    assert {"fiber-holder", "fiber-cycle-a", "fiber-cycle-c"} <= {thread["name"] for thread in holders}
    for thread in holders:
        locks = [lock for frame in thread_named(report, thread["name"])["frames"] for lock in frame.get("locks", ())]
        expected = [name.partition("@")[0] for entry in thread["monitorsOwned"] for name in entry["locks"]]
        assert [lock["class"] for lock in locks if lock["relation"] == "locked"] == expected
    assert waits(report)["fiber-waiting"] == ("waiting-on", "java.lang.Object", None)


def test_an_unmounted_owner_is_named_without_listing_virtual_threads():
    report = core_report(fibers(25).path, "--thread", "platform-blocked")
    assert waits(report) == {"platform-blocked": ("waiting-to-lock", "Fibers$Held", "fiber-holder")}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(("thread", "text", "nanos"), [("interpreted", "cold", 1 << 50), ("compiled", "hot", 1 << 51)])
def test_locals_of_frozen_frames(name, thread, text, nanos):
    frames = frames_of(thread_named(full_report(fibers(*CORES[name])), f"fiber-{thread}"), "keep")
    assert [frame["locals"] for frame in frames] == [
        {"depth": depth, "text": text, "nanos": nanos} for depth in (1, 2, 3)
    ]
    assert (frames[0]["kind"] == "interpreted") == (thread == "interpreted")


def test_untracked_threads_get_a_warning_and_the_rest_are_listed():
    report = full_report(fibers(21, ("-Djdk.trackAllThreads=false",)))
    assert {"fiber-executor", "fiber-scoped-0", "fiber-scoped-1"} <= set(virtual_names(report))
    (warning,) = report["warnings"]
    assert "up to 308 are not listed" in warning
    assert "-Djdk.trackAllThreads=true" in warning


@pytest.mark.parametrize("version", [17, 25])
def test_a_jvm_without_virtual_threads_lists_none(version):
    report = full_report(core(version))
    assert (virtual_names(report), report["warnings"]) == ([], [])


def test_a_mounted_thread_in_jstack_format():
    made = core(25, "abort", (), MODERN)
    ours, theirs = (dump_bodies(dump, ("ForkJoinPool", "modern-")) for dump in (our_dump(made), made.dump))
    assert "   Mounted virtual thread #" in made.dump
    assert ours == theirs


def test_carriers_in_jstack_format():
    made = fibers(21)
    ours, theirs = (dump_bodies(dump, "ForkJoinPool") for dump in (our_dump(made), made.dump))
    carriers = {name: lines for name, lines in theirs.items() if lines[0].startswith("   Carrying")}
    assert len(carriers) >= 4
    for name, lines in carriers.items():
        # This JDK leaves the mounted thread's frames out; later ones print them as we do.
        assert ours[name][: len(lines)] == lines
        assert re.fullmatch(r"   Mounted virtual thread #\d+", ours[name][len(lines)])
