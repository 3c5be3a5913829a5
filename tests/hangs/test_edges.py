"""Each kind of wait in a real process, in a deadlock and in a near miss. The programs are their own oracle."""

import json
import re
from pathlib import Path

import pytest

from dbgplugin import explain
from dbgplugin.render.json import json_report
from tests.support.cache import cached, digest
from tests.support.cli import core_report, jstack_walk, thread_named
from tests.support.cores import GDB_BATCH, SMALL_RESERVATIONS, core_of_command
from tests.support.hangs import (
    CYCLES,
    SERIAL,
    VIRTUAL_WAITS,
    WAITS,
    cycles,
    every_thread,
    explained,
    hung_core,
    passing_core,
    summaries,
)
from tests.support.live import started
from tests.support.matrix import wide
from tests.support.new_jdks import NEWEST, new_jdk
from tests.support.programs import SPECIMENS, java_command
from tests.support.tools import gdb, program, run

# The kind, what it is on, and the owner or the reason for there being none.
EDGES = {
    "write-a": ("lock", "java.util.concurrent.locks.ReentrantLock$NonfairSync", "write-b"),
    "write-b": ("lock", "java.util.concurrent.locks.ReentrantReadWriteLock$NonfairSync", "write-a"),
    "join-joiner": ("join", "java.lang.Thread", "join-worker"),
    "join-worker": ("monitor", "java.lang.Object", "join-joiner"),
    "init-a": ("mutex", "store::guards", "init-b"),
    "init-b": ("class-init", "Waits$Config", "init-a"),
    "shared-b": ("rwlock", "store::tables", "shared-a"),
    "behind-writer": ("rwlock", "store::tables", "shared-a"),
    "loader-b": ("loader-lock", "_rtld_global", "loader-a"),
    "stamped-0": ("lock", "java.util.concurrent.locks.StampedLock", "unrecorded"),
    "near-writer": ("rwlock", "store::tables", "readers"),
    "near-orphan": ("mutex", "store::guards", "exited"),
    "near-holder": ("monitor", "java.lang.Object", "near-waiting"),
}
TIMED = {"near-try-a", "near-join-joiner", "near-timed-a"}
IDLE = (
    "near-waiting",
    "near-not-joining",
    "near-condition",
    "near-recursive",
    "near-pool",
    "near-permit",
    "near-latch",
)
QUEUES = [
    ("abandoned-lock", None, ["near-orphan"]),
    ("contention", "chain-end", [*(f"chain-client-{number}" for number in range(6)), "chain-middle"]),
    ("contention", None, [f"stamped-{number}" for number in range(4)]),
]


def edge(thread):
    wait = thread["wait"]
    return wait["kind"], wait["on"].partition("+")[0], wait.get("owner") or wait["no_owner"]


def assert_every_edge(report):
    assert cycles(report) == CYCLES
    assert summaries(report)[len(CYCLES) :] == QUEUES
    assert {name: edge(thread_named(report, name)) for name in EDGES} == EDGES
    assert {thread["name"] for thread in report["threads"] if thread.get("wait", {}).get("timed")} == TIMED
    assert [
        thread["name"] for thread in report["threads"] if thread["name"].startswith(IDLE) and "wait" in thread
    ] == []


@pytest.mark.parametrize("version", [25, *wide(8, 11, 17, 21)])
def test_every_cycle_is_found_and_no_near_miss(version):
    with passing_core(version, WAITS) as path:
        report = explained(path)
    assert_every_edge(report)
    assert len(report["deadlocks"]) == len(CYCLES) and ["twin", "twin"] in report["deadlocks"]
    assert not any("std::" in one["text"] for one in (*report["findings"], *report["places"]))
    assert any(re.search(r"operator\(\) \(waits.cpp:\d+\)", finding["text"]) for finding in report["findings"])
    assert any(place["text"].startswith("Java_Waits_inNativeThread::operator() (") for place in report["places"])
    assert "is reading a socket" in report["findings"][-2]["text"]
    assert "records no owner" in report["findings"][-1]["text"]
    assert not any("holdup" in thread for thread in report["threads"])
    threads = {thread["tid"]: thread for thread in report["threads"]}
    for tids in (finding["tids"] for finding in report["findings"][: len(CYCLES)]):
        assert [threads[tid]["wait"]["owner_tid"] for tid in tids] == [*tids[1:], tids[0]]


@pytest.mark.wide
def test_the_c_library_of_debians_unstable_release(tmp_path):
    """The newest JDK runs on it. From glibc 2.43, pthread_join sleeps on the thread's state and not on its id."""
    with passing_core(new_jdk(NEWEST), WAITS) as path:
        assert_every_edge(explained(path))
        jstack_walk("slim", path, "-o", tmp_path / "slim")
    assert_every_edge(explained(tmp_path / "slim"))


def test_a_c_library_without_debug_symbols(monkeypatch):
    monkeypatch.setattr("dbgplugin.process.elf_module.find_debug_file", lambda *arguments: None)
    report = json.loads("".join(json_report.render(explain(hung_core(25, WAITS).path))))
    assert "symbol" not in thread_named(report, "near-timed-a")["frames"][1]
    assert_every_edge(report)


def test_chosen_threads_lead_to_their_owners():
    report = core_report(hung_core(25, WAITS).path, "--thread", "behind-writer", "--thread", "attached", "--locals")
    assert cycles(report) == [["attached", "native"], ["shared-a", "shared-b"]]
    assert (len(report["threads"]), len(report["unlisted"])) == (2, 3)
    assert not any("locals" in frame for thread in report["unlisted"] for frame in thread["frames"])
    assert "all-threads" not in report["examined"]


@pytest.mark.wide
def test_owners_in_another_pid_namespace(tmp_path):
    """gdb's core has this namespace's ids, and the locks have the process's own."""
    unshare = program("unshare"), "--map-root-user", "--pid", "--kill-child", "--mount-proc"
    command = *unshare, *java_command(WAITS, 25, (*SMALL_RESERVATIONS, *SERIAL, "-XX:-UsePerfData"))
    with started(list(map(str, command)), tmp_path) as outer:
        pid = Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text().strip()
        run(gdb(), *GDB_BATCH, "-p", pid, "-ex", "gcore core", cwd=tmp_path)
        live = json.loads(jstack_walk("pid", pid, "--json").stdout)
    for report in (explained(tmp_path / "core"), live):
        assert_every_edge(report)
        wait = thread_named(report, "shared-a")["wait"]
        assert int(re.search(r"records thread (\d+)", wait["evidence"])[1]) != wait["owner_tid"]
    (tmp_path / "core").unlink()


@pytest.mark.parametrize("version", [25, *wide(21)])
def test_virtual_threads(tmp_path, version):
    with passing_core(version, VIRTUAL_WAITS) as path:
        report, listed = explained(path), core_report(path, "--virtual")
        jstack_walk("slim", path, "-o", tmp_path / "slim")
    assert cycles(report) == [["joined", "joiner"], ["pinned", "platform"], ["unmounted-a", "unmounted-b"]]
    assert summaries(report)[3:] == [("contention", "sleeper", sorted(f"request-{number}" for number in range(50)))]
    assert "is sleeping" in report["findings"][3]["text"]
    assert len(report["unlisted"]) == sum(thread["tid"] is None for thread in listed["threads"])
    assert (listed["findings"], len(every_thread(listed))) == (report["findings"], len(listed["threads"]))
    assert "50 virtual threads with the stack of the first" in jstack_walk("explain", tmp_path / "slim").stdout
    assert explained(tmp_path / "slim")["findings"] == report["findings"]


@pytest.mark.parametrize("version", wide(21, 25))
def test_pinned_threads_that_leave_no_carrier_for_the_one_they_wait_for(version):
    with passing_core(version, VIRTUAL_WAITS.with_arguments("starved")) as path:
        report = explained(path)
    assert summaries(report) == [("pinned", "first-in-line", ["pinned-0", "pinned-1"])]
    assert re.search("Both carriers .* are pinned.* is waiting for a carrier", report["findings"][0]["text"])


@pytest.mark.wide
def test_musl():
    source = SPECIMENS / "musl_locks.c"
    folder = cached(f"builds/musl-{digest(source)}", lambda to: run(program("musl-gcc"), source, "-o", to / "locks"))
    report = explained(core_of_command("musl", [folder / "locks"], "abort", thread_dump=False).path)
    assert cycles(report) == [["native", "native"]] * 2
    assert sum(thread.get("wait", {}).get("kind") == "join" for thread in report["threads"]) == 1
    edges = sorted(edge(thread) for thread in report["threads"] if thread.get("wait", {}).get("no_owner"))
    assert edges == [("mutex", "plain", "unrecorded"), ("rwlock", "table", "unrecorded")]
