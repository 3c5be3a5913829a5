"""Where the threads are, and which of them are in the middle of work."""

import json
import re

import pytest

import dbgplugin
from dbgplugin.diagnose.outages.activity import doing, where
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
POOL = "java.util.concurrent.ThreadPoolExecutor"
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
        ("waiting", "TIMED_WAITING", "main", (*PARK, f"{POOL}.awaitTermination", "com.shop.Main.main")),
        ("waiting", "WAITING", "w", (*TAKE, "java.util.concurrent.ExecutorCompletionService.take", "com.shop.Job.run")),
        ("waiting", "TIMED_WAITING", "main", (*WAIT, "java.io.PipedInputStream.awaitSpace", "com.shop.Main.main")),
        ("waiting", "TIMED_WAITING", "w", (*PARK, "org.ring.Buffer.publishEvent", "com.shop.Job.run", *RUN)),
        ("waiting", "WAITING", "w", (*WAIT, "com.shop.Pool.get", f"{POOL}.runWorker", *RUN)),
        ("idle", "WAITING", "w", (*WAIT, "com.shop.Inbox.take", "com.shop.Job.run", f"{POOL}.runWorker", *RUN)),
        ("idle", "WAITING", "w", (*TAKE, "com.shop.Inbox.get", f"{POOL}.runWorker", *RUN)),
        ("blocked", "BLOCKED", "w", ("com.shop.Cart.add", *RUN)),
        ("blocked", "BLOCKED", "w", ("sun.nio.ch.SelectorImpl.register", "com.shop.Feed.open", *RUN)),
        ("running", "RUNNABLE", "w", ("com.shop.Cart.add", *RUN)),
        (None, "RUNNABLE", "w", ("java.lang.VirtualThread.takeVirtualThreadListToUnblock", *RUN)),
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


def waiting(one, kind, owner):
    return {
        **one,
        "wait": {"kind": kind, "on": "java.lang.Object", "evidence": "", "address": "0x100", "owner_tid": owner},
    }


def explained(tmp_path, *threads, **fields):
    (path,) = save(tmp_path, report_of(*threads, examined=["all-threads", "java-locks"], **fields))
    report = dbgplugin.explain(path)
    return [finding.kind for finding in report.findings], {place.kind for place in report.places}, top(path)


@pytest.mark.portable
def test_a_place_reaches_past_a_deep_recursion_in_the_jdk(tmp_path):
    names = *["java.util.regex.Pattern$Loop.match"] * 500, "java.lang.String.matches", "com.shop.Form.check", *RUN
    assert "runs in String.matches, from Form.check" in explained(tmp_path, thread(1, "RUNNABLE", names))[2]


@pytest.mark.portable
@pytest.mark.parametrize(
    ("caller", "findings", "kind"), [("com.shop.Main.main", [], "idle"), ("com.shop.Job.run", ["deadlock"], "waiting")]
)
def test_only_main_may_join_its_own_thread(tmp_path, caller, findings, kind):
    joiner = waiting(thread(1, "WAITING", (*WAIT, "java.lang.Thread.join", caller)), "join", 1)
    assert explained(tmp_path, joiner)[:2] == (findings, {kind})


@pytest.mark.portable
@pytest.mark.parametrize(
    ("call", "holder", "waiter", "is_idle"),
    [
        (TAKE, "com.shop.Consumer.run", "com.shop.Consumer.run", True),
        (("sun.nio.ch.DatagramChannelImpl.receive0",), "com.shop.Udp.run", "com.shop.Udp.run", True),
        (TAKE, "com.shop.Inbox.nextMessage", "com.shop.Inbox.nextMessage", True),
        (TAKE, "com.shop.Consumer.run", "com.shop.Producer.run", False),
        (TAKE, "com.shop.Connections.get", "com.shop.Connections.get", False),
        (SLEEP, "com.shop.Consumer.run", "com.shop.Consumer.run", False),
    ],
)
def test_workers_that_take_turns_to_wait_for_work(tmp_path, call, holder, waiter, is_idle):
    others = [waiting(thread(tid, "BLOCKED", (waiter, *RUN)), "monitor", 1) for tid in range(2, 6)]
    findings, kinds, _ = explained(tmp_path, thread(1, "WAITING", (*call, holder, *RUN)), *others)
    assert (findings, kinds) == (([], {"idle"}) if is_idle else (["contention"], {"blocked", "waiting"}))


@pytest.mark.portable
@pytest.mark.parametrize(
    ("kind", "cpu_share", "findings"), [("join", 0, []), ("future", 0.01, []), ("future", 0, ["contention"])]
)
def test_threads_that_wait_for_one_that_talks_to_a_peer(tmp_path, kind, cpu_share, findings):
    server = {
        **thread(1, "RUNNABLE", ("sun.nio.ch.SocketDispatcher.read0", "com.shop.Feed.run")),
        "cpu_share": cpu_share,
    }
    others = [waiting(thread(tid, "WAITING", (*WAIT, "com.shop.Job.run")), kind, 1) for tid in range(2, 6)]
    assert explained(tmp_path, server, *others)[0] == findings


@pytest.mark.portable
def test_a_lock_that_a_task_left_to_its_idle_worker(tmp_path):
    names = *PARK, "java.util.concurrent.ForkJoinPool.managedBlock", TAKE[-1], f"{POOL}.getTask", *RUN
    others = [waiting(thread(tid, "WAITING", (*PARK, LOCK, "com.shop.Job.run")), "lock", 1) for tid in range(2, 6)]
    text = explained(tmp_path, thread(1, "WAITING", names), *others)[2]
    assert f"which is waiting for its pool's next task in {TAKE[-1]}" in text
    assert "1 thread waits in LinkedBlockingQueue.take" in text
    text = explained(tmp_path, thread(1, "WAITING", names), others[0])[2]
    assert text.startswith("Waiting: 1 thread waits in ReentrantLock.lock, from Job.run")


@pytest.mark.portable
@pytest.mark.parametrize(
    ("owner", "count", "is_named"), [("com.shop", 3, True), ("com.shop", 2, False), ("io.netty", 3, False)]
)
def test_a_crowd_that_looks_idle_in_the_programs_own_code_is_shown(tmp_path, owner, count, is_named):
    threads = [thread(tid + 1, "WAITING", (*WAIT, f"{owner}.Pool.get", *RUN)) for tid in range(count)]
    crowd = ", 3 of them in Object.wait, from Pool.get" if is_named else " No crash"
    assert f"Idle: {count} threads wait for work{crowd}" in explained(tmp_path, *threads)[2]


@pytest.mark.portable
@pytest.mark.parametrize(("stream", "kind"), [("lang.ProcessImpl$ProcessPipe", "waiting"), ("io.Buffered", "idle")])
def test_a_dump_tells_a_childs_output_from_the_standard_input(tmp_path, stream, kind):
    (tmp_path / "dump").write_text(
        '"main" #1 prio=5 tid=0x00007f00 nid=0x10 runnable\n   java.lang.Thread.State: RUNNABLE\n'
        "\tat java.io.FileInputStream.readBytes(Native Method)\n"
        "\tat java.io.BufferedInputStream.read(BufferedInputStream.java:318)\n"
        f"\t- locked <0x00000000ffdc5cc0> (a java.{stream}InputStream)\n\tat Shop.main(Shop.java:20)\n"
    )
    assert [place.kind for place in dbgplugin.explain(tmp_path / "dump").places] == [kind]


@pytest.mark.portable
def test_carriers_in_a_dump_that_lacks_their_virtual_threads(tmp_path):
    def said(release, *lines):
        head = f"Full thread dump OpenJDK 64-Bit Server VM ({release}.0.1+12 mixed mode):\n\n"
        name = '"ForkJoinPool-1-worker-1" #19 daemon prio=5 tid=0x00007f00 nid=0x10\n'
        (tmp_path / "dump").write_text(head + name + "\n".join(lines) + "\n")
        return dbgplugin.explain(tmp_path / "dump")

    idle = "   java.lang.Thread.State: WAITING (parking)", "\tat java.util.concurrent.ForkJoinPool.awaitWork(F.java:1)"
    assert ["lacks unmounted" in " ".join(said(release, *idle).notes) for release in (17, 21)] == [False, True]
    (carrier,) = said(21, "   Carrying virtual thread #18", "\tat jdk.internal.vm.Continuation.run(C.java:1)").threads
    assert doing(carrier) + where(carrier) == "in a virtual thread whose stack the dump does not show"


@pytest.mark.portable
@pytest.mark.parametrize(
    ("call", "shown"),
    [
        (LATCH, "; main waits in CountDownLatch.await, from Main.main"),
        ((*PARK, "java.util.concurrent.locks.AbstractQueuedSynchronizer.acquireShared"), "; main waits in Abstract"),
        (WAIT, " No crash"),
    ],
)
def test_main_on_a_latch_is_idle_but_is_shown(tmp_path, call, shown):
    text = explained(tmp_path, thread(1, "WAITING", (*call, "com.shop.Main.main"), "main"))[2]
    assert f"Idle: 1 thread waits for work{shown}" in text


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
    borrowers = [thread(2, "WAITING", (*means, "org.db.Pool.borrow", *REQUEST)) for means in (TAKE, WAIT)]
    full = {"descriptors": {"used": 1024, "limit": 1024, "set_by": "ulimit -n"}}
    reports = [*[report_of(idle)] * 4, *(report_of(idle, one) for one in borrowers), report_of(idle, vitals=full)]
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
