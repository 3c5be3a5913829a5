"""Where a live JVM can be read from, and what is said where it cannot."""

import json
import os
import shlex
import sys
from contextlib import contextmanager

import pytest

from tests.support.cli import COMMAND, frame_names, jstack_walk, thread_named
from tests.support.hangs import HANGS
from tests.support.live import PATIENCE_SECONDS, live_jvm, started, until
from tests.support.matrix import wide
from tests.support.oracles import hs_err_fault
from tests.support.programs import java_command
from tests.support.tools import program
from tests.support.turmoil import NO_DEBUGGER, live_report, meddled, pause_of_all, thread_states

POWERLESS = "libc.capset(struct.pack('Ii', 0x20080522, 0), bytes(24))"
UNDUMPABLE = "libc.prctl(4, 0, 0, 0, 0)"


@contextmanager
def waiting(folder, *statements):
    """A refusal comes before any look for a JVM, so a small process does."""
    lines = (
        "import ctypes, os, struct",
        "libc = ctypes.CDLL(None)",
        *statements,
        "print('READY', flush=True)",
        "libc.pause()",
    )
    with started([sys.executable, "-S", "-c", "\n".join(lines)], folder) as process:
        yield process


def refusal(pid, *ways, words=()):
    done = meddled(ways, "pid", pid, *words)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1), done
    return done.stderr


@pytest.mark.parametrize(
    ("scope", "cause", "remedy"),
    [
        (0, "a seccomp filter forbids ptrace", "SYS_PTRACE"),
        (1, "Yama lets only a parent attach", "sysctl kernel.yama.ptrace_scope=0"),
        *wide((2, "Yama lets only an administrator attach", "SYS_PTRACE"), (3, "Yama lets nobody", "only a reboot")),
    ],
)
def test_a_ban_on_ptrace_is_traced_to_its_source(scope, cause, remedy, tmp_path):
    (tmp_path / "scope").write_text(f"{scope}\n")
    with waiting(tmp_path, POWERLESS) as process:
        said = refusal(process.pid, "powerless", "no-ptrace", f"yama:{tmp_path / 'scope'}")
    assert cause in said and remedy in said


def test_a_lacking_permission_is_named(tmp_path):
    cases = {"is not dumpable": (POWERLESS, UNDUMPABLE)}
    if os.geteuid() == 0:  # nobody else can make these
        cases |= {"belongs to another user (id 65534)": ("os.setuid(65534)",), "has capabilities that we lack": ()}
    for cause, statements in cases.items():
        with waiting(tmp_path, *statements) as process:
            said = refusal(process.pid, "powerless")
        assert "no permission" in said and cause in said and "Yama" not in said
        assert ("sudo" in said) == (os.geteuid() != 0)


@pytest.mark.parametrize("words", [(), ("--debugger", "gdb")])
def test_another_tracer_and_an_ended_process_are_no_matter_for_sudo(words, tmp_path):
    with waiting(tmp_path) as process:
        with pause_of_all(process.pid):
            traced = refusal(process.pid, words=words)
        process.process.kill()
        until(lambda: thread_states(process.pid) == {"Z"})
        ended = refusal(process.pid, words=words)
    assert f"process {os.getpid()} (" in traced and "is already debugging" in traced
    assert f"process {process.pid} has ended" in ended
    assert "sudo" not in traced + ended


def test_a_native_deadlock_in_other_pid_and_mount_namespaces(tmp_path):
    """A mutex holds its owner's id in the JVM's namespace. A slim core has those ids too, as any core does."""
    unshare = [program("unshare"), *(["--map-root-user"] if os.getuid() else []), "--mount", "--pid", "--kill-child"]
    java = java_command(HANGS.with_arguments("mixed"), 17, ["-XX:-UsePerfData"])
    with started([*unshare, "--mount-proc", *java], tmp_path) as outer:
        with open(f"/proc/{outer.pid}/task/{outer.pid}/children") as children:
            pid = int(children.read())
        live = live_report("explain", "--pid", pid)
        jstack_walk("slim", "--pid", pid, "-o", tmp_path / "slim", env=NO_DEBUGGER)
    slim = live_report("explain", tmp_path / "slim")
    assert (live["threads"][0]["tid"], slim["threads"][0]["tid"]) == (pid, 1)
    for report in (live, slim):
        cycle = {thread_named(report, name)["tid"] for name in ("hang-monitor", "hang-mutex")}
        assert (report["findings"][0]["kind"], set(report["findings"][0]["tids"])) == ("deadlock", cycle)
        assert report["warnings"] == []


EXPLAINING, SLIMMING = "WALK explain --pid %p", "WALK slim --pid %p -o slim && WALK explain slim"


@pytest.mark.parametrize(("version", "command"), [(25, EXPLAINING), *wide((8, EXPLAINING), (17, SLIMMING))])
def test_a_crashing_jvm_explains_itself_through_on_error(version, command):
    hook = f"-XX:OnError={command.replace('WALK', shlex.quote(str(COMMAND)))} --json > report.json"
    with live_jvm(version, flags=[hook], env={"PATH": os.devnull}) as jvm:
        jvm.order("jni")
        jvm.process.wait(PATIENCE_SECONDS)
        report = json.loads((jvm.folder / "report.json").read_text())
        logged = hs_err_fault((jvm.folder / "hs_err.log").read_text(errors="replace"))
    crash, thread = report["crash"], thread_named(report, "zoo-crash")
    assert (crash["tid"], crash["signal"], crash["cause"]["kind"]) == (thread["tid"], logged["signal"], "null-pointer")
    assert thread["frames"][crash["frame"]]["pc"] == logged["pc"]
    assert frame_names(thread)[crash["frame"] :][:3] == ["zoo_fault", "zoo_act", "Java_Zoo_inC"]
    assert thread["complete"] and report["warnings"] == []
