"""The rules, on reports built by hand."""

import random
from dataclasses import replace

import pytest

from dbgplugin.diagnose.diagnosis import diagnose
from dbgplugin.diagnose.outages.activity import awaited
from dbgplugin.diagnose.outages.knots import knots
from dbgplugin.diagnose.outages.readings import compared
from dbgplugin.diagnose.outages.series import over_time
from dbgplugin.diagnose.outages.timeline import Moment
from dbgplugin.model.kinds import CauseKind, Source
from dbgplugin.model.report import (
    Blocker,
    Cause,
    Crash,
    Finding,
    Frame,
    Gauge,
    Holdup,
    Jvm,
    Pool,
    Report,
    Thread,
    Vitals,
    Wait,
)
from dbgplugin.model.waits import BlockerKind, Examined, FindingKind, PoolKind, WaitKind
from dbgplugin.render.text import explanation, report
from dbgplugin.render.text.style import Style
from dbgplugin.triaging.hangs import hang_in

pytestmark = pytest.mark.portable
HOSTILE = "a\x1b[2J\n{on}\u202ez"


def thread(tid, owner=None, kind="mutex", timed=False, **more):
    wait = owner and Wait(WaitKind(kind), "m", "", owner, owner="t", owner_tid=owner, timed=timed)
    return Thread(tid, "t", True, (), wait=wait, **more)


def report_of(*threads, **more):
    return Report(threads, source=Source.CORE, examined=(Examined.ALL_THREADS,), **more)


def found(report):
    return [(finding.kind, finding.culprit, sorted(finding.tids)) for finding in diagnose(report).findings]


def test_any_graph_against_following_each_chain_by_itself():
    dice = random.Random(1)
    for _ in range(300):
        size = dice.randint(1, 14)
        owners = {tid: dice.randint(1, size) for tid in range(1, size + 1) if dice.random() < 0.85}
        timed = {tid for tid in owners if dice.random() < 0.1}
        chains = {}
        for tid in owners:
            chains[tid] = [tid]
            while len(chains[tid]) <= size and chains[tid][-1] in owners:
                chains[tid].append(owners[chains[tid][-1]])
        turning = {tid for tid, chain in chains.items() if tid in chain[1:]}
        ends = {
            tid: next(at for at in chains[tid] if at in turning or at not in owners) for tid in owners.keys() - turning
        }
        expected = {("deadlock", None, *sorted(set(chains[tid]))) for tid in turning if not timed & set(chains[tid])}
        queues = ((end, sorted(tid for tid in ends if ends[tid] == end)) for end in ends.values())
        expected |= {("contention", end, *queue) for end, queue in queues if len(queue) >= 3}
        threads = [thread(tid, owners.get(tid), timed=tid in timed) for tid in dice.sample(range(1, size + 1), size)]
        findings = [(kind, culprit, *tids) for kind, culprit, tids in found(report_of(*threads))]
        assert (set(findings), len(findings)) == (expected, len(expected))


@pytest.mark.parametrize("last_owner", [None, 1])
def test_a_very_long_chain_or_cycle_gets_a_short_explanation(last_owner):
    threads = [thread(tid, tid + 1) for tid in range(1, 5000)]
    diagnosed = diagnose(report_of(*threads, thread(5000, last_owner)))
    (finding,) = diagnosed.findings
    assert len(finding.tids) == 4999 + bool(last_owner) and len(finding.text) < 1500
    assert len("".join(explanation.render(diagnosed, Style())).splitlines()) < 60


def test_knots_against_reachability():
    dice = random.Random(2)
    for _ in range(300):
        nodes = range(dice.randint(1, 9))
        edges = {node: dice.choices(nodes, k=dice.choice((1, 1, 2, 3))) for node in nodes if dice.random() < 0.93}
        reach = {node: set(edges.get(node, ())) for node in nodes}
        for _ in nodes:
            reach = {node: reach[node].union(*(reach[other] for other in reach[node])) for node in nodes}
        turning = [node for node in edges if node in reach[node] and reach[node] <= edges.keys()]
        expected = {
            tuple(other for other in turning if other in reach[node] and node in reach[other]) for node in turning
        }
        assert sorted(tuple(sorted(knot)) for knot in knots(edges)) == sorted(expected)


def pool_of(*tids, **more):
    return Pool(PoolKind.EXECUTOR, "p", len(tids), len(tids), tids, **{"queued": 5, "limit": len(tids), **more})


def test_a_knot_through_thousands_of_pools_gets_a_short_explanation():
    threads = [
        Thread(tid, "t", True, (), wait=Wait(WaitKind.FUTURE, "f", "", pool=tid % 3000)) for tid in range(1, 3001)
    ]
    diagnosed = diagnose(report_of(*threads, pools=tuple(map(pool_of, range(1, 3001)))))
    (finding,) = diagnosed.findings
    assert (finding.kind, len(finding.tids)) == ("deadlock", 3000) and len(finding.text) < 1500


def test_a_pool_is_saturated_only_while_it_is_blocked_and_gets_nowhere():
    def reading(state="WAITING", **more):
        return report_of(thread(1, state=state), thread(2, state="WAITING"), pools=(pool_of(1, 2, **more),))

    stuck = [("saturated-pool", None, [1, 2])]
    assert found(reading()) == found(compared(reading(progress=7), reading("TIMED_WAITING", progress=7), 1)) == stuck
    assert found(reading("RUNNABLE")) == found(reading("TIMED_WAITING")) == found(reading(queued=0)) == []
    assert found(compared(reading(progress=7), reading(progress=8), 1)) == found(reading(queued=None)) == []
    assert found(compared(reading(queued=0), reading(), 1)) == found(compared(reading(queued=9), reading(), 1)) == []
    assert "Maybe:" in "".join(explanation.render(diagnose(reading("TIMED_WAITING")), Style()))


@pytest.mark.parametrize(
    ("symbols", "is_stuck"),
    [
        (["read"], True),
        (["__syscall_cancel_arch", "__GI___libc_recv"], True),
        (["__futex_abstimed_wait_common", "pthread_cond_wait"], True),
        ([None, "pthread_cond_wait"], True),
        ([None, "pthread_mutex_lock"], True),
        (["sigwait"], True),
        (["__futex_abstimed_wait_common", "pthread_cond_timedwait"], False),
        (["clock_nanosleep"], False),
        (["pthread_mutex_lock"], False),
        (["__lll_lock_wake", "pthread_mutex_unlock"], False),
        (["pthread_getspecific"], False),
        (["clock_gettime"], False),
    ],
)
def test_a_worker_in_the_c_library_is_blocked_only_in_a_call_that_waits(symbols, is_stuck):
    frames = *(Frame("native", 1, symbol=name, module="libc.so.6") for name in symbols), *java_frames("Codec.run")
    worker = Thread(1, "t", True, frames, "RUNNABLE", vm_state="in_native")
    assert found(report_of(worker, pools=(pool_of(1, progress=0),))) == (
        [("saturated-pool", None, [1])] if is_stuck else []
    )


@pytest.mark.parametrize(
    ("on", "words"),
    [(on, f"the {on} at 0x10, held") for on in ("pthread_mutex_t", "CRITICAL_SECTION")]
    + [(on, f"the mutex {on}, held") for on in ("guard", "pthread_keys_lock")],
)
def test_a_native_lock_goes_by_its_address_unless_it_has_a_name(on, words):
    assert awaited(Wait(WaitKind.MUTEX, on, "", 0x10), "b").startswith(words)


def test_a_pool_that_waits_for_a_peer_may_only_be_slow():
    def reading(size=2, top="sun.nio.ch.SocketDispatcher.read0", state="RUNNABLE", **more):
        tids = range(1, size + 1)
        threads = (Thread(tid, "t", True, java_frames(top, "Batch.fetch"), state) for tid in tids)
        return report_of(*threads, pools=(pool_of(*tids, **{"progress": 40, "queued": 5, **more}),))

    def twice(interval=1, **more):
        return compared(reading(**more), reading(**more), interval)

    asleep = {"top": "java.lang.Thread.sleep", "state": "TIMED_WAITING"}
    for slow in (reading(), reading(size=50), twice(), twice(progress=0, **asleep), twice(size=50, **asleep)):
        assert found(slow) == [] and "Maybe:" in "".join(explanation.render(diagnose(slow), Style()))
    assert found(twice(size=24, queued=5000)) == found(replace(twice(), vitals=Vitals(uptime=60))) == []
    was_quick = replace(twice(progress=1200), vitals=Vitals(uptime=60))
    assert found(was_quick) and found(twice(size=200, queued=5000, progress=900))
    growing = compared(reading(), reading(queued=7), 1)
    for stuck in (reading(progress=0), twice(progress=0), twice(size=20), twice(10), twice(20, **asleep), growing):
        assert [kind for kind, _, _ in found(stuck)] == ["saturated-pool"]


@pytest.mark.parametrize(
    ("top", "state"),
    [("sun.nio.ch.SocketDispatcher.read0", "RUNNABLE"), ("java.util.concurrent.LinkedBlockingQueue.take", "WAITING")],
)
def test_a_pool_whose_long_tasks_are_being_served_is_not_stuck(top, state):
    def reading(seconds):
        call, caller = java_frames(top, "Batch.copy")
        frames = replace(call, kind="jni"), caller
        threads = (Thread(tid, "t", True, frames, state, cpu_seconds=seconds) for tid in (1, 2))
        return report_of(*threads, pools=(pool_of(1, 2, progress=0),))

    assert found(compared(reading(1), reading(1), 1)) == [("saturated-pool", None, [1, 2])]
    served = compared(reading(1), reading(1.004), 1)
    assert found(served) == [] and [place.kind for place in diagnose(served).places] == ["waiting"]


def putter(tid, first_waiter, takers=()):
    blocker = Blocker(BlockerKind.QUEUE, "Queue", 16, 5, 5, first_waiter, takers=takers)
    return Thread(tid, "t", True, (), "WAITING", blocker=blocker)


def test_a_pool_that_feeds_a_full_queue_is_stuck_only_if_the_queue_is():
    def reading(first_waiter):
        return report_of(putter(1, first_waiter), pools=(pool_of(1, progress=0),))

    assert found(reading(32)) == found(compared(reading(32), reading(48), 1)) == []
    assert found(compared(reading(32), reading(32), 1)) == [("saturated-pool", None, [1]), ("contention", None, [1])]


def test_a_full_queue_whose_consumer_is_at_work_may_only_be_slow():
    def twice(state, interval=1):
        reading = report_of(putter(1, 32, takers=(7,)), Thread(2, "t", True, (), state, java_id=7))
        return compared(reading, reading, interval)

    assert found(twice("WAITING")) == found(twice("TIMED_WAITING", 20)) == [("contention", 2, [1])]
    for slow in (twice("TIMED_WAITING"), twice("RUNNABLE")):
        assert found(slow) == [] and "Maybe:" in "".join(explanation.render(diagnose(slow), Style()))


def test_a_thread_that_collections_keep_stopping_is_not_busy():
    def kinds(cpu_share, gc_share):
        spinner = Thread(1, "t", True, java_frames("Shop.add"), "RUNNABLE", cpu_share=cpu_share, stayed=True)
        return [kind for kind, _, _ in found(report_of(spinner, vitals=Vitals(gc_share=gc_share), interval=1))]

    assert (kinds(0.03, 0.9), kinds(0.03, 0.1), kinds(0.4, 0.6)) == ([], ["busy"], ["busy"])


@pytest.mark.parametrize(
    ("first", "share", "kinds"),
    [("Shop.parse", 0.3, ["busy"]), ("Shop.parse", 0.05, []), (None, 0.3, []), (None, 0.9, ["busy"])],
)
def test_a_thread_that_rests_in_a_series_is_busy_only_if_flat_out(first, share, kinds):
    def moment(seconds, name):
        frames, state = java_frames(name or "java.lang.Object.wait", "Shop.run"), "RUNNABLE" if name else "WAITING"
        return Moment("dump", report_of(Thread(1, "t", True, frames, state, cpu_seconds=1 + share * seconds)), seconds)

    assert [finding.kind for finding in over_time([moment(0, first), moment(10, "Shop.add")]).findings] == kinds


def test_a_critical_region_has_lasted_if_no_collection_began_though_a_safepoint_just_did():
    def lasted(kind=WaitKind.JNI_CRITICAL, collector="Serial", counts=(5, 5)):
        holder = Thread(1, "t", True, (), holdup=Holdup(kind, "", seconds=0.01))
        jvms = (Jvm("1.8.0", "x86_64", collector=collector, collections=count) for count in counts)
        return compared(*(replace(report_of(holder), jvm=jvm) for jvm in jvms), 1).threads[0].holdup.lasted

    assert lasted()
    assert not (lasted(counts=(5, 6)) or lasted(counts=(None, None)) or lasted(collector="ZGC"))
    assert not lasted(WaitKind.SAFEPOINT)


def test_threads_that_shenandoah_paces_show_thrashing_only_with_a_full_heap_and_no_rest():
    def kinds(used, share):
        paced = Thread(1, "t", True, (Frame("native", 16, symbol="ShenandoahPacer::pace_for_alloc"),))
        vitals = Vitals(heap=Gauge(used, 100), gc_share=share, gc_count_in_window=100)
        reading = replace(report_of(paced), jvm=Jvm("17", "x86_64", collector="Shenandoah"), vitals=vitals)
        return [kind for kind, _, _ in found(reading)]

    assert (kinds(89, 1), kinds(93, 0.15), kinds(60, 1)) == (["gc-thrash"], [], [])


def test_an_event_loop_is_blocked_only_if_it_has_not_run():
    def reading(seconds, top="sun.nio.ch.SocketDispatcher.read0"):
        call, *callers = java_frames(top, "Shop.channelRead", "shaded.io.netty.channel.epoll.EpollEventLoop.run")
        frames = replace(call, kind="jni"), *callers
        return report_of(Thread(1, "loop", True, frames, "RUNNABLE", cpu_seconds=seconds))

    assert found(compared(reading(1), reading(1), 1)) == [("saturated-pool", None, [1])]
    assert found(compared(reading(1), reading(1.01), 1)) == found(reading(1)) == []
    idle = reading(1, "sun.nio.ch.EPollSelectorImpl.doSelect")
    assert found(compared(idle, idle, 1)) == []


def java_frames(*names):
    parts = (name.rpartition(".") for name in names)
    return tuple(Frame("interpreted", 1, class_name=class_name, method=method) for class_name, _, method in parts)


def test_a_finalizer_that_keeps_up_is_not_stuck():
    def reading(queued, state="TIMED_WAITING", seconds=1):
        names = "Shop.finalize", "java.lang.ref.Finalizer.runFinalizer", "java.lang.ref.Finalizer$FinalizerThread.run"
        pool = Pool(PoolKind.FINALIZER, "Finalizer", 1, 1, (1,), queued)
        return report_of(Thread(1, "Finalizer", True, java_frames(*names), state, cpu_seconds=seconds), pools=(pool,))

    assert found(compared(reading(5), reading(9), 1)) == found(reading(0, "WAITING")) == [("saturated-pool", 1, [1])]
    assert found(compared(reading(9), reading(5), 1)) == found(compared(reading(0), reading(0), 1)) == []
    assert found(reading(9)) == found(compared(report_of(), reading(500, "RUNNABLE"), 1)) == []
    assert found(compared(reading(5), reading(9, seconds=1.004), 1)) == []


def test_shutdown_hooks_that_run_one_after_another_are_no_finding():
    def reading(hook, state="RUNNABLE"):
        frames = java_frames("java.lang.Thread.join", "java.lang.ApplicationShutdownHooks.runHooks")
        return report_of(replace(thread(1, hook, "join"), frames=frames), thread(hook, state=state))

    assert found(compared(reading(2), reading(2), 1)) == found(reading(2, "WAITING")) == [("shutdown", 2, [1])]
    assert found(compared(reading(2), reading(3), 1)) == found(reading(2)) == found(reading(2, "TIMED_WAITING")) == []


def test_a_long_queue_is_contention_though_its_head_changes():
    def queue(owner, length):
        wait = Wait(WaitKind.MONITOR, "m", "", 8, owner="t", owner_tid=owner)
        return report_of(thread(1), thread(2), *(Thread(tid, "t", True, (), wait=wait) for tid in range(3, 3 + length)))

    assert found(compared(queue(1, 8), queue(2, 8), 1)) == [("contention", 2, [*range(3, 11)])]
    assert found(compared(queue(1, 7), queue(2, 20), 1)) == []


def test_a_stall_needs_evidence_that_it_lasts():
    def stalled(seconds=None, lasting=False, collections=1):
        holder = thread(1, holdup=Holdup(WaitKind("safepoint"), "", lasting, seconds=seconds))
        return report_of(holder, thread(2, 1, "safepoint"), thread(3, 2), jvm=Jvm("", "", collections=collections))

    stall = [("safepoint-stall", 1, [2, 3])]
    assert (
        found(stalled(0.3, True)) == found(stalled(lasting=True)) == found(compared(stalled(), stalled(), 1)) == stall
    )
    assert found(stalled(0.1)) == found(stalled()) == found(compared(stalled(0.01), stalled(0.01), 1)) == []
    assert found(compared(stalled(), stalled(lasting=True, collections=2), 1)) == []
    assert "Maybe:" in "".join(explanation.render(diagnose(stalled()), Style()))
    assert "one moment cannot show" in diagnose(stalled(lasting=True)).findings[0].text


def test_a_cycle_through_a_passing_safepoint_is_no_deadlock():
    def crossed(seconds):
        holder = thread(1, 2, "jvm-lock", holdup=Holdup(WaitKind("safepoint"), "", seconds > 1, seconds=seconds))
        return found(report_of(holder, thread(2, 1, "safepoint")))

    assert crossed(0.001) == [] and crossed(5)[0] == ("deadlock", None, [1, 2])


def test_two_readings_drop_a_queue_that_moves_and_find_who_burns_cpu():
    def queue(owner, seconds):
        frames = (Frame("compiled", 1, class_name="Shop", method="sum"),)
        running = Thread(1, "t", True, frames, "RUNNABLE", cpu_seconds=seconds)
        return report_of(running, thread(2, cpu_seconds=9), *(thread(t, owner) for t in (3, 4, 5)))

    assert found(compared(queue(1, 5), queue(2, 5.01), 1)) == []
    assert found(compared(queue(1, 5), queue(1, 5.9), 1)) == [("contention", 1, [3, 4, 5]), ("busy", 1, [1])]


def test_the_queue_behind_a_thread_that_reports_its_crash_is_no_hang():
    queue = report_of(thread(1), *(thread(tid, 1) for tid in (2, 3, 4)))
    assert found(replace(queue, crash=Crash(1, "SIGSEGV", cause=Cause(CauseKind("null-pointer"), "")))) == []
    assert len(found(replace(queue, crash=Crash(1, "SIGABRT", cause=Cause(CauseKind("killed"), ""))))) == 1


def test_a_saved_report_may_say_anything():
    frames = (Frame("compiled", 1, class_name=HOSTILE, method=HOSTILE, file=HOSTILE),)
    holdup = Holdup(WaitKind(HOSTILE), HOSTILE, seconds=float("inf"), loop_lines=(1,))
    threads = [
        Thread(
            tid,
            HOSTILE,
            True,
            frames,
            holdup=holdup,
            wait=Wait(WaitKind(kind), HOSTILE, HOSTILE, 1, -9, HOSTILE, owner),
        )
        for tid, kind, owner in ((1, "mutex", 2), (2, HOSTILE, 1), (3, "rwlock", 99), (4, "join", 1))
    ]
    threads[2:2] = [replace(threads[0], tid=5, wait=Wait(WaitKind.FUTURE, HOSTILE, "", pool=at)) for at in (-1, 0, 9)]
    pools = Pool(PoolKind.EXECUTOR, HOSTILE, 1, 9, (5,), 1), Pool(PoolKind(HOSTILE), HOSTILE, -1, 0, (77, 77), -1, 0)
    made_up = tuple(
        Finding(FindingKind(kind), HOSTILE, (1, 3, 77), 88) for kind in ("deadlock", "contention", "busy", HOSTILE)
    )
    for findings in ((), made_up, made_up[1:], (Finding(FindingKind("contention"), "", ()),)):
        diagnosed = diagnose(report_of(*threads, findings=findings, pools=pools))
        said = "".join([*explanation.render(diagnosed, Style()), *report.render(diagnosed, group=True)])
        assert not {"\x1b", "\u202e"} & set(said) and "[2J\n" not in said
        assert hang_in(diagnosed).signature.startswith(diagnosed.findings[0].kind)
