"""Where the threads are, and which of them are in the middle of work."""

import json
import re

import pytest

import dbgplugin
from tests.support.cli import jstack_walk
from tests.support.hangs import hang
from tests.support.matrix import wide
from tests.support.outages import OUTAGES, STRAINS, outage, settled, top
from tests.support.reports import crash_report, java, libjvm, native, save

PARK = "jdk.internal.misc.Unsafe.park", "java.util.concurrent.locks.LockSupport.park"
WAIT = ("java.lang.Object.wait",)
SLEEP = ("java.lang.Thread.sleep",)
TAKE = *PARK, "java.util.concurrent.LinkedBlockingQueue.take"
LATCH = *PARK, "java.util.concurrent.CountDownLatch.await"
LOCK = "java.util.concurrent.locks.ReentrantLock.lock"
RUN = ("java.lang.Thread.run",)
QUERY = tuple(f"org.orm.Session.{name}" for name in ("select", "query", "list", "find"))
REQUEST = tuple(f"org.web.Server.{name}" for name in ("service", "filter", "route", "parse", "process", "run")) + RUN


def thread(tid, state, names, name="worker"):
    frames = [java(names[0], "interpreted" if names[0].startswith("com.") else "jni"), *map(java, names[1:])]
    return {"tid": tid, "name": name, "state": state, "complete": True, "frames": frames}


def report_of(*threads, **fields):
    return {**crash_report(), "crash": None, "threads": threads, **fields}


@pytest.mark.portable
@pytest.mark.parametrize(
    ("kind", "state", "name", "names"),
    [
        ("idle", "WAITING", "w", (*TAKE, "java.util.concurrent.ThreadPoolExecutor.getTask", *RUN)),
        ("idle", "WAITING", "w", (*TAKE, "org.web.Pool.next", "org.web.Pool$Worker.run", *RUN)),
        ("idle", "TIMED_WAITING", "w", (*SLEEP, "org.web.Reaper.run", *RUN)),
        ("idle", "RUNNABLE", "w", ("sun.nio.ch.EPoll.wait", "sun.nio.ch.SelectorImpl.select", *REQUEST)),
        ("idle", "RUNNABLE", "w", ("org.web.Native.epollWait", "org.web.Loop.run", *RUN)),
        ("idle", "WAITING", "w", (*PARK, LOCK, "java.net.ServerSocket.accept")),
        ("idle", "WAITING", "main", (*LATCH, "com.shop.Main.main")),
        ("idle", "WAITING", "main", (*WAIT, "org.web.Promise.await", "org.web.Promise.sync", "com.shop.Main.main")),
        ("waiting", "WAITING", "w", (*WAIT, "org.web.Promise.await", "com.shop.Job.run", *RUN)),
        ("waiting", "WAITING", "w", (*LATCH, "com.shop.Job.run", *RUN)),
        ("waiting", "WAITING", "w", (*TAKE, "org.db.Pool.borrowObject", "com.shop.Job.run", *RUN)),
        ("waiting", "WAITING", "w", (*TAKE, "org.db.Pool.next", *REQUEST)),
        ("waiting", "TIMED_WAITING", "w", (*SLEEP, "com.shop.Cart.retry", *REQUEST)),
        ("waiting", "WAITING", "w", (*PARK, "java.util.concurrent.FutureTask.get", "com.shop.Cart.waitForTask", *RUN)),
        ("waiting", "RUNNABLE", "w", ("sun.nio.ch.SocketDispatcher.read0", "com.shop.Job.run", *RUN)),
        ("waiting", "WAITING", "w", (*TAKE, *QUERY, *REQUEST)),
        ("waiting", "WAITING", "w", (*PARK, "sun.nio.ch.Poller.poll", "sun.nio.ch.NioSocketImpl.read")),
        ("blocked", "BLOCKED", "w", ("com.shop.Cart.add", *RUN)),
        ("running", "RUNNABLE", "w", ("com.shop.Cart.add", *RUN)),
        (None, "WAITING", "w", (*WAIT, "java.lang.ref.ReferenceQueue.remove", "java.lang.ref.Finalizer.run")),
    ],
)  # fmt: skip
def test_frames_and_state_alone_tell_idle_from_at_work(tmp_path, kind, state, name, names):
    (path,) = save(tmp_path, report_of(thread(1, state, names, name)))
    assert [place.kind for place in dbgplugin.explain(path).places] == ([kind] if kind else [])


@pytest.mark.portable
def test_a_place_reaches_past_a_library_to_the_application(tmp_path):
    names = *TAKE, "org.db.Pool.borrow", "org.db.Source.getConnection", "com.shop.Cart.load", *REQUEST
    (place,) = dbgplugin.explain(*save(tmp_path, report_of(thread(1, "WAITING", names)))).places
    assert place.text == "LinkedBlockingQueue.take, from Pool.borrow, from Cart.load"
    names = *TAKE, "com.zaxxer.Bag.borrow", "com.zaxxer.Source.getConnection", "com.shop.Cart.load", *REQUEST
    (place,) = dbgplugin.explain(*save(tmp_path, report_of(thread(1, "WAITING", names)))).places
    assert place.text == "LinkedBlockingQueue.take, from Source.getConnection, from Cart.load"


@pytest.mark.parametrize("version", [25, *wide(8, 17)])
def test_threads_that_wait_for_a_connection(version):
    with outage(OUTAGES, "exhausted", version) as jvm:
        report = settled(jvm, lambda report: report["places"][0]["count"] == 20 and report["places"][0]["lasted"])
        text, dump = top("--pid", jvm.pid), jvm.thread_dump()
    (line,) = set(re.findall(r"at Outages\.borrowConnection\((Outages\.java:\d+)\)", dump))
    where = f"Semaphore.acquire, from Outages.borrowConnection ({line})"
    requests = {thread["tid"] for thread in report["threads"] if thread["name"].startswith("request-")}
    assert [(place["text"], set(place["tids"])) for place in report["places"][:1]] == [(where, requests)]
    assert text.startswith(f"Waiting: 20 threads wait in {where}, in both readings")
    assert "No hang" not in text and "Idle: 1 thread waits for work" in text and "Vitals: heap " in text


@pytest.mark.wide
@pytest.mark.parametrize("version", [8, 25])
@pytest.mark.parametrize("way", ["healthy-idle", "healthy-acceptors", "healthy-joiners"])
def test_a_healthy_jvm_has_only_idle_threads(way, version):
    with outage(OUTAGES, way, version) as jvm:
        report = settled(jvm, lambda report: {place["kind"] for place in report["places"]} == {"idle"})
        assert report["findings"] == [] and top("--pid", jvm.pid).startswith("No hang:")


def test_groups_come_in_the_order_of_places():
    headings = re.findall(r"^(?:Thread|\d+ threads) .*", jstack_walk("core", hang("pool").path, "--group").stdout, re.M)
    first = [
        next(at for at, line in enumerate(headings) if f'"{name}' in line)
        for name in ("request", "hang", "idle", "VM Thread")
    ]
    assert first == sorted(first) and first[0] == 0


@pytest.mark.portable
def test_triage_groups_by_place_and_puts_the_gravest_first(tmp_path):
    idle = thread(1, "WAITING", (*LATCH, "com.shop.Main.main"), "main")
    waiting = [thread(2, "WAITING", (*means, "org.db.Pool.borrow", *REQUEST)) for means in (TAKE, WAIT)]
    full = {"descriptors": {"used": 1024, "limit": 1024, "set_by": "ulimit -n"}}
    reports = [*[report_of(idle)] * 4, *(report_of(idle, one) for one in waiting), report_of(idle, vitals=full)]
    save(tmp_path, *reports, crash_report(native("decode")))
    groups = json.loads(jstack_walk("triage", tmp_path, "--json", "--jobs", 1).stdout)["groups"]
    assert [(group["signature"], group["inputs"]) for group in groups] == [
        ("SIGSEGV in decode", {"report": 1}),
        ("limit of descriptors", {"report": 1}),
        ("waiting in org.db.Pool.borrow < org.web.Server.service", {"report": 2}),
        ("no crash", {"report": 4}),
    ]


@pytest.mark.wide
@pytest.mark.parametrize("version", [21, 25])
def test_unmounted_virtual_threads_have_a_place(version, tmp_path):
    with outage(STRAINS, "virtual", version) as jvm:
        report = settled(jvm, lambda report: report["places"][0]["count"] == 30)
        jstack_walk("slim", "--pid", jvm.pid, "-o", tmp_path / "slim")
    place = report["places"][0]
    assert (place["kind"], place["tids"], len(place["virtual_ids"])) == ("waiting", [], 30)
    assert f"30 threads wait in {place['text']}" in top(tmp_path / "slim") and "SocketInputStream.read" in place["text"]


@pytest.mark.portable
def test_a_compiler_that_warms_up_is_not_busy(tmp_path):
    frames = [libjvm("PhaseChaitin::Split"), libjvm("CompileBroker::compiler_thread_loop")]
    compiler = {"tid": 1, "name": "C2", "state": "RUNNABLE", "complete": True, "frames": frames, "cpu_share": 1.0}
    spinner = {**thread(2, "RUNNABLE", ("com.shop.Cart.add", *RUN)), "cpu_share": 1.0}
    warming, spinning = save(tmp_path, report_of(compiler, interval=1.0), report_of(compiler, spinner, interval=1.0))
    assert dbgplugin.explain(warming).findings == ()
    assert [(finding.kind, finding.tids) for finding in dbgplugin.explain(spinning).findings] == [("busy", (2,))]
