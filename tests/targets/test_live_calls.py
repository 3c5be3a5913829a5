"""No system call of a live JVM returns early because we looked, and the threads left alone are still walked."""

import ctypes
import re
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from dbgplugin.arch import linux_arches
from dbgplugin.inputs.cores import open_core
from dbgplugin.model.options import FileSearch
from dbgplugin.native.runtime.system_calls import system_call_arguments
from dbgplugin.survey.live import LiveJvm
from dbgplugin.survey.session import core_session
from dbgplugin.targets.live import restartable, tasks
from dbgplugin.targets.live.pages import Pages
from dbgplugin.targets.live.snapshot import registers_in_call
from dbgplugin.targets.live.stop_policy import Verdict
from tests.support.cli import frame_names, jstack_walk, thread_named
from tests.support.cores import core
from tests.support.debuggers import in_gdb, report_in
from tests.support.foreign_cores import Run, user_core
from tests.support.foreign_jdks import AARCH64_25, I386_17, USUAL
from tests.support.holdings import dump_bodies, renumbered
from tests.support.live import live_jvm, started, until
from tests.support.matrix import wide
from tests.support.oracles import wrong_threads
from tests.support.programs import SPECIMENS, ZOO, Program, java_command
from tests.support.turmoil import NO_DEBUGGER, live_report, meddled, pause_of_all

FRAME_POINTERS = ("-O2", "-g", "-fno-omit-frame-pointer", "-fno-optimize-sibling-calls")
BLOCKED = Program(("Blocked.java", "blocked.c"), cflags=FRAME_POINTERS)
RESTLESS = {"ticking", "random", "yielding", "computing"}
IN_C = set(re.findall(r"ROW\((\w+)\),", (SPECIMENS / "blocked.c").read_text())) - RESTLESS
WRITING_IN_JAVA = {"java-write-socket", "java-write-pipe", "java-gather", "java-transfer"}
WAITING_IN_JAVA = {"java-read", "java-accept", "java-select", "java-receive"}  # the JDK calls these again by itself
OURS = ("in-",)


def returned(jvm):
    jvm.ask("", "LAPS")
    return set(re.findall(r"RETURNED (\S+)", jvm.log.read_text()))


def schedules(jvm):
    """The kernel's count of how often each of the specimen's threads has run."""
    ours = (tid for tid in tasks.thread_ids(jvm.pid) if (tasks.name_of(jvm.pid, tid) or "").startswith(OURS))
    return {tid: Path(f"/proc/{jvm.pid}/task/{tid}/schedstat").read_text() for tid in ours}


@contextmanager
def blocked(command, folder):
    with started(list(map(str, command)), folder) as jvm:

        def are_all_blocked():
            before = schedules(jvm)
            dump = jvm.thread_dump()
            in_native = re.findall(r'^"in-.*\n.*RUNNABLE\n.*Native Method', dump, re.M)
            is_at_rest = all(tasks.state_of(jvm.pid, tid).letter == "S" for tid in before) and schedules(jvm) == before
            assert returned(jvm) == set()
            return is_at_rest and len(in_native) == len(IN_C | WRITING_IN_JAVA | WAITING_IN_JAVA)

        try:
            until(are_all_blocked)
            yield jvm
        finally:
            for semaphore in re.findall(r"SEMAPHORE (\d+)", jvm.log.read_text()):
                ctypes.CDLL(None).semctl(int(semaphore), 0, 0)  # IPC_RMID


def stacks(report):
    """Each frame's name and pc, but for the top pc, which a debugger's stop may move."""
    return {
        thread["name"]: (frame_names(thread), [frame["pc"] for frame in thread["frames"][1:]])
        for thread in report["threads"]
        if thread["name"].startswith(OURS) or thread["name"] in ("main", "java")
    }


@pytest.mark.parametrize(
    ("version", "cflags"),
    [
        (21, FRAME_POINTERS),
        *wide(
            (8, ("-O0",)),
            (11, (*FRAME_POINTERS, "-s")),
            (17, ("-O0", "-fno-asynchronous-unwind-tables")),
            (25, ("-O2", "-fomit-frame-pointer")),
        ),
    ],
)
def test_no_blocked_call_is_disturbed_and_every_stack_is_whole(version, cflags, tmp_path):
    with blocked(java_command(replace(BLOCKED, cflags=cflags), version), tmp_path) as jvm:
        dump, before = jvm.thread_dump(), schedules(jvm)
        report = live_report("pid", jvm.pid, "--strict")
        explained = live_report("explain", "--pid", jvm.pid)
        as_jstack = jstack_walk("pid", jvm.pid, "--format", "jstack", env=NO_DEBUGGER).stdout
        jstack_walk("slim", "--pid", jvm.pid, "-o", tmp_path / "slim", env=NO_DEBUGGER)
        meddled([f"at:paused:SIGWINCH:{jvm.pid}"], "pid", jvm.pid)  # one that it ignores must wake nobody
        assert schedules(jvm) == before and returned(jvm) == set()

        # gdb has all the registers. Its stop also shows that these are calls which a stop disturbs.
        (said,) = in_gdb("jstack-walk --all --json", pid=jvm.pid)
        until(lambda: returned(jvm) >= IN_C | WRITING_IN_JAVA - {"java-transfer"})
    assert report["warnings"] == explained["warnings"] == []
    assert wrong_threads(report, dump, OURS) == []
    assert renumbered(dump_bodies(as_jstack, OURS)) == renumbered(dump_bodies(dump, OURS))
    assert stacks(report) == stacks(report_in(said))
    slim = live_report("core", tmp_path / "slim", "--strict")
    assert stacks(report) == stacks(slim) | {"java": stacks(report)["java"]}
    (poller,) = (thread for thread in report["threads"] if thread["name"].startswith("iou-sqp"))
    assert (poller["frames"], poller["complete"]) == ([], True)


@pytest.mark.wide
def test_a_32_bit_jvm_on_a_64_bit_kernel(tmp_path):
    with blocked([*I386_17.unemulated, *I386_17.arguments(BLOCKED, ["-Xmx128m"])], tmp_path) as jvm:
        dump, before = jvm.thread_dump(), schedules(jvm)
        report = live_report("pid", jvm.pid, "--strict")
        assert schedules(jvm) == before and returned(jvm) == set()
    assert wrong_threads(report, dump, OURS) == []
    assert {"in_alloca", "in_under_alloca"} < set(frame_names(thread_named(report, "in-under_alloca")))


@pytest.mark.wide
@pytest.mark.parametrize("end", ["abort", "gcore"])
def test_io_urings_threads_are_no_broken_stacks_in_a_core(end):
    report = live_report("core", core(21, end, program=BLOCKED.with_arguments("io_uring_enter")).path, "--strict")
    assert [thread["frames"] for thread in report["threads"]].count([]) == 1


# POWER calls it through a stub that needs another register. On ARM it has no unwind table.
LOST_ABOVE_A_LEAF = {("ppc64le", "in-over_leaf"), ("arm", "in-over_leaf")}


def places(stack):
    return [(frame.site.pc, frame.site.method, frame.registers.sp) for frame in stack.frames]


@pytest.mark.parametrize("foreign", [*USUAL, *wide(AARCH64_25)], ids=str)
@pytest.mark.parametrize(
    "run",
    [
        Run("jni", specimen=ZOO),
        *wide(Run("abort", specimen=BLOCKED.with_arguments("under_alloca", "over_leaf", "aligned"))),
    ],
    ids=lambda run: run.specimen.main_class,
)
def test_sp_and_pc_are_enough_on_other_cpus(foreign, run):
    with open_core(user_core(foreign, run).path, FileSearch(sysroot=str(foreign.sysroot))) as opened:
        session, compared = core_session(opened), 0
        for thread in opened.threads():
            whole = session.stack(thread.tid)
            top = whole.frames[0].registers
            if (arguments := system_call_arguments(session.process.memory, top)) is None:
                continue
            ours = session.stack(
                thread.tid,
                registers_in_call(
                    opened.arch, session.process.memory.read, tasks.BlockedCall(0, arguments, top.sp, top.pc)
                ),
            )
            if (foreign.cpu.name, whole.name) in LOST_ABOVE_A_LEAF:
                assert not ours.complete
            else:
                assert (places(ours), ours.stop) == (places(whole), whole.stop), whole.name
                compared += 1
    assert compared >= 10


def laps(jvm):
    return int(jvm.ask("", "LAPS").split()[-2])


@pytest.mark.parametrize(("activity", "java_frame"), [("random", "Blocked.call"), ("java-stream", "Blocked.fill")])
def test_a_thread_that_runs_inside_a_long_call_is_not_disturbed(activity, java_frame):
    with live_jvm(21, BLOCKED.with_arguments(activity)) as jvm:
        until(lambda: laps(jvm) > 3)
        for command in (["pid"], ["explain", "--pid"]):  # the second samples it too
            report = live_report(*command, jvm.pid)
            thread = thread_named(report, f"in-{activity}")
            assert {java_frame, "java.lang.Thread.run"} <= set(frame_names(thread))
            assert thread["complete"] or any(str(thread["tid"]) in warning for warning in report["warnings"])
        assert returned(jvm) == set()
        until(lambda: is_disturbed_by_a_stop(jvm, activity))


def test_a_thread_that_was_resting_before_the_pause_is_judged_by_its_past():
    """No thread is watched here, as none is that sleeps between its long calls."""
    with live_jvm(21, BLOCKED.with_arguments("random", "computing")) as jvm, LiveJvm(jvm.pid, FileSearch()) as live:
        until(lambda: sum(tasks.cpu_seconds(jvm.pid, tid) > 0.3 for tid in schedules(jvm)) == 2)
        judge = live.process.policy.judge
        verdicts = {tasks.name_of(jvm.pid, tid): judge(tid, is_last_look=True) for tid in schedules(jvm)}
    assert verdicts == {"in-random": Verdict.LEAVE, "in-computing": Verdict.STOP}


def is_disturbed_by_a_stop(jvm, activity):
    with pause_of_all(jvm.pid):
        pass
    return activity in returned(jvm)


def test_a_thread_that_keeps_waking_is_walked_whole_and_one_that_computes_is_stopped():
    with live_jvm(21, BLOCKED.with_arguments("ticking", "computing")) as jvm:
        until(lambda: laps(jvm) > 3)
        for _ in range(2):
            report = live_report("pid", jvm.pid, "--strict")
            assert frame_names(thread_named(report, "in-ticking"))[:3] == [
                "epoll_wait",
                "in_ticking",
                "Java_Blocked_call",
            ]
            assert frame_names(thread_named(report, "in-computing"))[:2] == ["in_computing", "Java_Blocked_call"]
        assert returned(jvm) == set()


@pytest.mark.wide
def test_a_thread_that_spins_on_short_calls_is_stopped():
    with live_jvm(21, BLOCKED.with_arguments("yielding")) as jvm:
        until(lambda: laps(jvm) > 3)
        until(lambda: "in_yielding" in frame_names(thread_named(live_report("pid", jvm.pid), "in-yielding")))


# For each line of input it adds one to a word, and goes back into the very same read.
COUNTER = """
import ctypes, os
word = ctypes.c_uint64()
print(ctypes.addressof(word), "READY", flush=True)
while os.read(0, 1):
    word.value += 1
    print(word.value, "COUNTED", flush=True)
"""


@pytest.mark.parametrize("wakings", [1, 1000])
def test_a_thread_that_wakes_during_the_copy_and_makes_the_same_call_is_noticed(wakings, tmp_path, monkeypatch):
    copy, counts = Pages.copy, [0]

    def copy_and_wake(*arguments, **keywords):
        failed = copy(*arguments, **keywords)
        if len(counts) <= wakings:
            counts.append(int(counter.ask("", "COUNTED").split()[0]))
            until(lambda: tasks.blocked_call(counter.pid, counter.pid))
        return failed

    def job(session):
        return session.process.memory.u64(address)

    with started([sys.executable, "-S", "-c", COUNTER], tmp_path) as counter, LiveJvm(counter.pid, FileSearch()) as jvm:
        address = int(counter.log.read_text().split()[0])
        until(lambda: tasks.blocked_call(counter.pid, counter.pid))
        jvm.dry_run(job)
        monkeypatch.setattr(Pages, "copy", copy_and_wake)
        reading = jvm.read(job, None)
    if wakings == 1:
        assert (reading.result, reading.warnings) == (1, [])
    else:
        (warning,) = reading.warnings
        assert warning.startswith(f"thread {counter.pid} ran on during the pause") and reading.result == counts[-2]


@pytest.mark.parametrize("cpu", [arch.name for arch in linux_arches()])
def test_the_numbers_of_restartable_calls_are_those_that_gdb_knows(cpu):
    name = {"x86_64": "amd64", "ppc64le": "ppc64", "mips64el": "mips-n64"}.get(cpu, cpu)
    calls = ElementTree.parse(f"/usr/share/gdb/syscalls/{name}-linux.xml").iter("syscall")
    theirs = {call.get("name"): int(call.get("number")) for call in calls}
    ours = restartable.numbers_on(cpu)
    assert {"futex", "clock_nanosleep", "ppoll", "restart_syscall"} <= ours.keys() & theirs.keys()
    assert all(theirs[name] == number for name, number in ours.items() if name in theirs)
    assert not {theirs[name] for name in theirs.keys() - ours.keys()} & set(ours.values())
