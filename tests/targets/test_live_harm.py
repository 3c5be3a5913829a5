"""Whatever happens to us or to it meanwhile, a live JVM goes on as it would have."""

import json
import os
import signal
import subprocess
import threading

import pytest

from dbgplugin.targets.live import tasks
from tests.support.cli import frame_names, jstack_walk, thread_named
from tests.support.live import until
from tests.support.matrix import wide
from tests.support.oracles import wrong_threads
from tests.support.turmoil import STILL, counts, live_report, meddled, meddling, pause_of_all, thread_states, turmoil


def assert_unharmed(jvm):
    """Each signal is still handled exactly once, its own SIGSEGVs among them."""
    until(lambda: not thread_states(jvm.pid) & {"t", "T"})
    before = counts(jvm)
    until(lambda: all(count > before[name] for name, count in counts(jvm).items() if name != "wrong"))
    assert counts(jvm)["wrong"] == 0


def test_no_signal_is_lost_or_added_while_threads_start_and_end():
    with turmoil("fault", "signal", "spawn") as jvm:
        caught = []

        def has_caught_enough():
            with pause_of_all(jvm.pid) as pause:
                living = {tid for tid in tasks.thread_ids(jvm.pid) if tasks.is_alive(jvm.pid, tid)}
                assert living <= {*pause.registers, *pause.stuck}
                # The last field is the signal that a stopped thread is about to take.
                caught.extend(int(tasks.read_entry(jvm.pid, tid, "stat").split()[-1]) for tid in pause.registers)
            return caught.count(signal.SIGSEGV) >= 2 and caught.count(signal.SIGRTMIN + 2) >= 2

        until(has_caught_enough)
        assert_unharmed(jvm)


@pytest.mark.parametrize(
    "endings",
    [
        [("half-stopped", "SIGKILL"), ("paused", "SIGKILL"), ("half-stopped", "SIGINT"), ("paused", "SIGTERM")],
        *wide([(at, name) for at in ("half-stopped", "copied", "walked") for name in ("SIGHUP", "SIGINT", "SIGKILL")]),
    ],
)
def test_it_runs_on_however_we_end(endings):
    with turmoil("fault", "signal") as jvm:
        for moment, name in endings:
            done, number = meddled([f"at:{moment}:{name}:0"], "pid", jvm.pid), signal.Signals[name]
            assert done.returncode == (-number if name == "SIGKILL" else 128 + number)
            assert_unharmed(jvm)


@pytest.fixture(scope="module")
def quiet():
    with turmoil() as jvm:
        yield jvm


def test_ctrl_z_stops_us_only_once_it_runs_again(quiet):
    command = [*meddling("at:paused:SIGTSTP:0"), "pid", str(quiet.pid)]
    # A process with no parent in its session ignores Ctrl-Z.
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=os.setpgrp) as walker:
        try:
            until(lambda: thread_states(walker.pid) == {"T"})
            assert "t" not in thread_states(quiet.pid)
        finally:
            walker.send_signal(signal.SIGCONT)
        assert "Turmoil.hold" in walker.communicate()[0]


def test_a_pause_ends_by_itself_if_we_hang(quiet):
    with pause_of_all(quiet.pid) as pause:
        assert thread_states(quiet.pid) == {"t"}
        pause.allow(0.01)
        until(lambda: "t" not in thread_states(quiet.pid))
        assert not pause.is_holding
    counts(quiet)


@pytest.mark.parametrize("debugger", [None, "lldb", *wide("gdb")])
def test_a_stopped_jvm_stays_stopped(quiet, debugger):
    dump = quiet.thread_dump()
    quiet.process.send_signal(signal.SIGSTOP)
    try:
        until(lambda: thread_states(quiet.pid) == {"T"})
        words = ("--debugger", debugger) if debugger else ()
        report = json.loads(jstack_walk("explain", "--pid", quiet.pid, "--json", *words).stdout)
        until(lambda: thread_states(quiet.pid) == {"T"})
    finally:
        quiet.process.send_signal(signal.SIGCONT)
    assert wrong_threads(report, dump, STILL) == []
    assert report["source"] == "live" and not report.get("interval")
    assert debugger or "the process is stopped" in report["warnings"][0]


def test_a_thread_that_will_not_stop_is_reported_and_let_go(tmp_path):
    with turmoil("stick") as jvm:
        until(lambda: "D" in thread_states(jvm.pid))
        report = live_report("pid", jvm.pid)
        stuck = thread_named(report, "stick")
        (warning,) = report["warnings"]
        assert f"thread {stuck['tid']} did not stop: it waits in the kernel" in warning
        assert "Turmoil.waitInKernel" in frame_names(stuck)
        assert wrong_threads(report, jvm.thread_dump(), STILL) == []
        assert tasks.status_of(jvm.pid, stuck["tid"])["TracerPid"] == ["0"]
        assert warning in jstack_walk("slim", "--pid", jvm.pid, "-o", tmp_path / "slim").stderr
        assert "Turmoil.waitInKernel" in frame_names(thread_named(live_report("core", tmp_path / "slim"), "stick"))


@pytest.mark.parametrize(
    ("moment", "is_shown"),
    [("half-stopped", False), ("between-readings", True), *wide(("dry-run", False), ("paused", True))],
)
def test_a_jvm_that_dies_meanwhile_is_said_to_have_died(moment, is_shown):
    with turmoil() as jvm:
        dump = jvm.thread_dump()
        done = meddled([f"at:{moment}:SIGKILL:{jvm.pid}"], "explain", "--pid", jvm.pid, "--json")
    assert done.returncode == 2 and f"process {jvm.pid} died while it was being read" in done.stderr
    if is_shown:
        report = json.loads(done.stdout)
        assert any(f"process {jvm.pid} died" in warning for warning in report["warnings"])
        assert wrong_threads(report, dump, STILL) == []


@pytest.mark.parametrize("debugger", wide("gdb", "lldb"))
def test_a_jvm_that_dies_under_a_debugger_is_said_to_have_died(debugger):
    with turmoil() as jvm:

        def kill_once_held():
            until(lambda: thread_states(jvm.pid) == {"t"})
            jvm.process.kill()

        threading.Thread(target=kill_once_held, daemon=True).start()
        said = jstack_walk("pid", jvm.pid, "--debugger", debugger, "--compare", status=2).stderr
    assert f"process {jvm.pid} died" in said or f"process {jvm.pid} has ended" in said
