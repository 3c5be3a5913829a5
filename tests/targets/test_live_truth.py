"""What is read of a running JVM, with no debugger, is of one moment and agrees with the JVM's own dump."""

import sys
import time
from pathlib import Path

import pytest

from dbgplugin.model.options import FileSearch, WalkOptions
from dbgplugin.survey import live
from dbgplugin.targets.live import tasks
from tests.support.cache import CHECKOUT
from tests.support.cli import frame_names, jstack_walk, thread_named
from tests.support.debuggers import in_gdb, report_in
from tests.support.holdings import EXPERIMENTAL, dump_bodies, renumbered
from tests.support.live import live_jvm, started, until
from tests.support.matrix import wide
from tests.support.oracles import ZOO_THREADS, wrong_threads
from tests.support.programs import Program
from tests.support.tools import gdb, jdk, run
from tests.support.turmoil import NO_DEBUGGER, STILL, counts, live_report, turmoil

BUSY = ("allocate", "collect", "compile", "spawn")
# Stamps one page after another with a rising number, and then publishes the number.
STAMPER = """
import ctypes, mmap
pages = mmap.mmap(-1, 4096 * 4097, mmap.MAP_PRIVATE)
words = memoryview(pages).cast("Q")
print(ctypes.addressof(ctypes.c_char.from_buffer(pages)), "READY", flush=True)
for number in range(1 << 62):
    words[512 * (1 + number % 4096)] = number
    words[0] = number
"""


@pytest.fixture(scope="module")
def zoo():
    with live_jvm(21) as jvm:
        yield jvm


def stacks(report):
    """Without the pc of the top frame, which a system call that is begun again steps back."""
    return {
        thread["name"]: (frame_names(thread), thread["frames"][1:], thread["state"], thread["complete"])
        for thread in report["threads"]
        if thread["name"].startswith(ZOO_THREADS)
    }


def test_pid_needs_no_debugger_and_gives_what_one_does(zoo):
    report = live_report("pid", zoo.pid, "--strict", "--locals")
    assert (report["source"], report["pid"], report["crash"], report["warnings"]) == ("live", zoo.pid, None, [])
    (said,) = in_gdb("jstack-walk --all --json --locals", pid=zoo.pid)
    assert stacks(report) == stacks(report_in(said))
    assert wrong_threads(report, zoo.thread_dump()) == []


def test_the_jvm_runs_while_we_walk(zoo):
    def job(session):
        walk = session.survey(WalkOptions()).report
        return walk, {tasks.status_of(zoo.pid, tid).get("TracerPid", ["0"])[0] for tid in tasks.thread_ids(zoo.pid)}

    with live.LiveJvm(zoo.pid, FileSearch()) as jvm:
        walk, tracers = jvm.read(job, WalkOptions()).result
    assert tracers == {"0"} and all(stack.complete for stack in walk.threads)
    named = {stack.name for stack in walk.threads if stack.name.startswith(ZOO_THREADS)}
    assert named == set(dump_bodies(zoo.thread_dump(), ZOO_THREADS)) != set()


def test_slim_pid_keeps_the_same_stacks_for_a_machine_with_no_other_file(zoo, tmp_path):
    slim = tmp_path / "slim"
    done = jstack_walk("slim", "--pid", zoo.pid, "-o", slim, env=NO_DEBUGGER)
    assert (done.stderr, slim.stat().st_mode & 0o777) == ("", 0o600)
    assert slim.stat().st_size < 5 << 20
    report = report_in(run(sys.executable, "-m", "tests.support.no_files", "core", slim, "--json", cwd=CHECKOUT).stdout)
    assert (report["crash"], report["warnings"]) == (None, [])
    assert stacks(report) == stacks(live_report("pid", zoo.pid))
    assert wrong_threads(report, zoo.thread_dump()) == []
    in_a_debugger = run(gdb(), "-nx", "-batch", "-ex", "thread apply all -c bt 8", jdk(21) / "bin/java", slim).stdout
    parked = [thread for thread in report["threads"] if "Unsafe_Park" in frame_names(thread)[:8]]
    assert in_a_debugger.count(" in Unsafe_Park ") == len(parked) > 0


@pytest.mark.parametrize(
    ("version", "collector", "readings"),
    [
        (25, "G1", 2),
        *wide((8, "Parallel", 4), (11, "G1", 4), (17, "Serial", 4), (21, "Z", 4), (25, "Shenandoah", 4)),
    ],
)
def test_frames_and_locks_are_right_while_the_collector_and_the_jit_are_busy(version, collector, readings):
    with turmoil(version=version, flags=(EXPERIMENTAL, f"-XX:+Use{collector}GC")) as jvm:
        expected = renumbered(dump_bodies(jvm.thread_dump(), STILL))
        assert len(expected) == 40
        for activity in BUSY:
            counts(jvm, activity)
        right = []

        def has_enough():
            ours = jstack_walk("pid", jvm.pid, "--format", "jstack", env=NO_DEBUGGER).stdout
            # On a loaded machine, every pause may fall in a collection. A report that says so does not count.
            if "the collector is moving objects" not in ours:
                assert renumbered(dump_bodies(ours, STILL)) == expected
                right.append(ours)
            return len(right) == readings

        until(has_enough)


@pytest.mark.wide
def test_a_slim_core_of_a_busy_jvm_is_whole_and_keeps_no_secret(tmp_path):
    with turmoil("allocate", "compile", "spawn", flags=["-Dkey=hunter2"]) as jvm:
        for _ in range(4):
            jstack_walk("slim", "--pid", jvm.pid, "-o", tmp_path / "slim")
            report = live_report("core", tmp_path / "slim")
            assert wrong_threads(report, jvm.thread_dump(), STILL) == []
            assert "Turmoil.step" in frame_names(thread_named(report, "allocate"))
            assert "not copied" not in str(report) and "leaves it out" not in str(report)
            assert b"hunter2" not in (tmp_path / "slim").read_bytes()


@pytest.mark.wide
def test_a_jvm_that_compiles_java_is_walked_whole():
    with live_jvm(21, Program(("Busy.java",)), ["-XX:+BackgroundCompilation"]) as jvm:
        for _ in range(10):
            report = live_report("pid", jvm.pid)
            main = thread_named(report, "main")
            java = [f"{frame['class']}.{frame['method']}" for frame in main["frames"] if "method" in frame]
            assert main["complete"] and java[-1] == "Busy.main" and frame_names(main)[-2] == "start_thread"
            assert "not copied" not in str(report)


def test_memory_that_no_dry_run_can_foresee_is_still_of_one_moment(tmp_path):
    def job(session):
        number = session.process.memory.u64(start)
        return number, session.process.memory.u64(start + 4096 * (1 + number % 4096))

    with started([sys.executable, "-S", "-c", STAMPER], tmp_path) as stamper:
        start = int(stamper.log.read_text().split()[0])
        with live.LiveJvm(stamper.pid, FileSearch()) as process:
            readings = [process.read(job, None) for _ in range(3)]
    published, stamped = zip(*(reading.result for reading in readings))
    assert published == stamped and published[0] < published[1] < published[2]
    assert [reading.warnings for reading in readings] == [[], [], []]


def cpu_times(pid):
    files = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return {int(path.parent.name): int(path.read_text().split()[0]) / 1e9 for path in files}


def test_explain_looks_twice_and_finds_who_burns_the_cpu():
    with turmoil("fault") as jvm:
        before, began = cpu_times(jvm.pid), time.monotonic()
        report = live_report("explain", "--pid", jvm.pid)
        after, took = cpu_times(jvm.pid), time.monotonic() - began
    burner, waiter = thread_named(report, "fault"), thread_named(report, "still-waiter-3")
    assert 1 <= report["interval"] < took
    least, most = before[burner["tid"]], after[burner["tid"]]
    assert least < burner["cpu_seconds"] < most
    # The rest of its time was spent outside the interval. The margin is for rounding.
    used, margin = burner["cpu_share"] * report["interval"], 0.02 * took
    assert max(most - least - (took - report["interval"]) - margin, 0) < used < most - least + margin
    assert waiter["cpu_share"] == 0
    assert (waiter["wait"]["owner"], waiter["wait"]["lasted"]) == ("still-owner-3", True)
