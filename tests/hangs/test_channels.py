"""What is behind the descriptor on which a thread is blocked."""

import re
from pathlib import Path

import pytest

from tests.support.cli import jstack_walk
from tests.support.cores import GDB_BATCH, SMALL_RESERVATIONS
from tests.support.hangs import explained
from tests.support.matrix import wide
from tests.support.outages import OUTAGES, REPORTED, STRAINS, outage, settled, top
from tests.support.programs import Program
from tests.support.tools import gdb, run

BLOCKED = ("timed-read", "channel-read", "pipe-read", "pipe-write", "wait-for")


def channels(report):
    return {thread["name"]: thread["channel"] for thread in report["threads"] if "channel" in thread}


def has_all(report):
    found = channels(report)
    return found.keys() >= set(BLOCKED) and "fill" in found["wait-for"] and "blocked_on" in found["pipe-write"]


def programs(channel):
    """Each must be what the kernel calls that process."""
    for process in channel["processes"]:
        assert Path(f"/proc/{process['pid']}/comm").read_text().strip() == process["program"]
    return [process["program"] for process in channel["processes"]]


@pytest.mark.parametrize("version", [25, *wide(8, 11, 17, 21)])
def test_sockets_pipes_and_children(version, tmp_path):
    with outage(STRAINS, "blocked", version) as jvm:
        peer = "127.0.0.1:" + re.search(r"PORT (\d+)", jvm.log.read_text())[1]
        report = settled(jvm, has_all)
        found = channels(report)
        assert not [name for name in found if name.startswith("process reaper")]
        assert found["timed-read"]["name"] == found["channel-read"]["name"] == peer
        assert (found["pipe-read"]["fill"], programs(found["pipe-read"])) == ("empty", ["grep"])
        assert (found["pipe-write"]["fill"], sorted(programs(found["pipe-write"]))) == ("full", ["seq", "sh"])
        assert (found["pipe-write"]["blocked_on"], "blocked_on" in found["pipe-read"]) == (1, False)
        assert (found["wait-for"]["fill"], programs(found["wait-for"])) == ("full", ["sh", "seq"])
        jstack_walk("slim", "--pid", jvm.pid, "-o", tmp_path / "slim")
    details = " ".join(place.get("detail", "") for place in report["places"])
    assert f"reading a socket to {peer}" in details and "blocked writing its output to a full pipe" in details
    assert channels(explained(tmp_path / "slim")) == found
    assert "s3cret" not in str(report) and b"s3cret" not in (tmp_path / "slim").read_bytes()


@pytest.mark.wide
@pytest.mark.parametrize("version", [8, 11, 17, 25])
def test_a_core_has_what_javas_objects_hold(version, tmp_path):
    with outage(STRAINS, "blocked", version, SMALL_RESERVATIONS) as jvm:
        live = channels(settled(jvm, has_all))
        run(gdb(), *GDB_BATCH, "-p", jvm.pid, "-ex", "gcore core", cwd=tmp_path)
    found = channels(explained(tmp_path / "core"))
    (tmp_path / "core").unlink()
    assert (found["timed-read"], found["channel-read"]) == (live["timed-read"], live["channel-read"])
    assert found["pipe-read"] == {"kind": "pipe", "descriptor": live["pipe-read"]["descriptor"]}
    assert found["wait-for"]["processes"] == [{"pid": live["wait-for"]["processes"][0]["pid"]}]


@pytest.mark.parametrize(
    ("specimen", "way", "words"),
    [
        (REPORTED, "file-lock", r"Reported\.fileLock .* on /\S+/store\.lock, held by python3 .*\[file-lock\]"),
        (STRAINS, "errors-unread", r"empty pipe, .* python3 .*; it is blocked writing its errors .*\[child-pipe\]"),
        *wide(
            (STRAINS, "errors-of-a-script", r"empty pipe, .*; seq \(pid \d+\) is blocked writing .*\[child-pipe\]"),
            (REPORTED, "child-pipe", r"Reported\.childPipe .* seq \(pid \d+\) to end; .* a full pipe.*\[child-pipe\]"),
            (OUTAGES, "child", r"Outages\.main .* head \(pid \d+\) to end; .* a full pipe.*\[child-pipe\]"),
            (OUTAGES, "peer", r"reading a socket to 127\.0\.0\.1:\d+ in Outages\.askBilling"),
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and " " not in value else "",
)
def test_the_top_names_the_other_side(specimen, way, words):
    with outage(specimen, way) as jvm:
        settled(jvm, lambda report: channels(report) and (specimen is not STRAINS or report["findings"]))
        text = top("--pid", jvm.pid)
    assert re.search(words, text) and "No hang" not in text


@pytest.mark.wide
def test_slow_work_is_no_finding():
    """A child whose output is read slowly has a full pipe, and a batch job a pool with a queue."""
    with outage(Program(("Plodding.java",)), "") as jvm:
        report = settled(jvm, lambda report: "fill" in channels(report).get("main", {}))
        said = top("--pid", jvm.pid)
    assert (report["findings"], channels(report)["main"]["unread"]) == ([], False)
    assert re.search('Maybe: All 4 threads of the pool "pool-1-thread" are blocked, with 96 tasks queued', said), said
