"""The `jstack-walk` program: live processes, comparisons, bad input, and where its output may go."""

import json
import os
import signal
import subprocess
from functools import partial

import pytest

from tests.support.cli import COMMAND, core_report, frame_names, jstack_walk, thread_named, with_mnemonic_alone
from tests.support.cores import core
from tests.support.debuggers import COMMANDS, in_debugger, in_gdb, report_in
from tests.support.live import live_jvm
from tests.support.oracles import wrong_threads
from tests.support.terminal import on_terminal
from tests.support.tools import program

DEBUGGERS = pytest.mark.parametrize("name", COMMANDS)


@pytest.fixture(scope="module")
def zoo():
    with live_jvm(17) as jvm:
        yield jvm


@pytest.mark.parametrize("name", ["gdb", pytest.param("lldb", marks=pytest.mark.portable)])
def test_pid_walks_a_jvm_that_then_runs_on(zoo, name):
    report = json.loads(jstack_walk("pid", zoo.pid, "--debugger", name, "--json", "--strict").stdout)
    assert wrong_threads(report, zoo.thread_dump()) == []
    assert "zoo_call_java" in frame_names(thread_named(report, "zoo-callback"))
    assert (report["crash"], report["warnings"]) == (None, [])


def test_pid_takes_the_options_of_a_walk(zoo):
    cut = jstack_walk("pid", zoo.pid, "--thread", "zoo-inlined", "--max-depth", 6, "--compare", "--strict", status=1)
    assert "gdb missed it" in cut.stdout and "Java_Zoo_inC" in cut.stdout
    assert "no thread has the id or name x" in jstack_walk("pid", zoo.pid, "--thread", "x", status=2).stderr
    with open(f"/proc/{zoo.pid}/maps") as maps:
        start = next(line for line in maps if "libzoo.so" in line).partition("-")[0]
    assert "libzoo.so" in jstack_walk("pid", zoo.pid, "pc", start).stdout
    zoo.thread_dump()


def test_pid_says_why_it_cannot(zoo, tmp_path):
    thread = max(map(int, os.listdir(f"/proc/{zoo.pid}/task")))
    assert f"a thread of process {zoo.pid}" in jstack_walk("pid", thread, status=2).stderr
    assert "there is no process" in jstack_walk("pid", 1 << 40, status=2).stderr
    compare = partial(jstack_walk, "pid", zoo.pid, "--compare", status=2, env={"PATH": str(tmp_path)})
    assert "no gdb or lldb on PATH" in compare().stderr
    (said,) = in_gdb(f"shell {COMMAND} pid {zoo.pid}", pid=zoo.pid)
    assert "is already debugging process" in said
    (tmp_path / "gdb").write_text("#!/bin/sh\necho Python scripting is not supported in this copy of GDB.\n")
    (tmp_path / "gdb").chmod(0o755)
    assert "is not supported in this" in compare().stderr


@DEBUGGERS
def test_compare_on_a_core_is_what_the_debugger_gives(name, tmp_path):
    crashed = core(21)
    awkward = tmp_path / "a 'core' `of` $HOME\nquit"
    awkward.mkdir()
    (awkward / "the core").symlink_to(crashed.path)
    (inside,) = in_debugger(name, "WALK --all --compare --json", core=crashed)
    outside = core_report(awkward / "the core", "--compare", "--debugger", name)
    assert with_mnemonic_alone(outside) == with_mnemonic_alone(report_in(inside))


def test_both_spellings_of_pc():
    crashed = core(21)
    frames = thread_named(core_report(crashed.path), "zoo-crash")["frames"]
    pc = next(frame["pc"] for frame in frames if frame.get("method") == "inner")
    said = jstack_walk("pc", pc, crashed.path).stdout
    assert "Zoo.inner" in said
    assert jstack_walk("core", crashed.path, "pc", pc.removeprefix("0x")).stdout == said


@pytest.mark.portable
@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ((), "no command was given"),
        (("walk",), "invalid choice"),
        (("core",), "required: CORE"),
        (("core", "x", "--all", "--thread", "1"), "not allowed with"),
        (("core", "x", "--max-depth", "-1"), "not a whole number"),
        (("core", "x", "--sysroot", "nowhere"), "'nowhere' is not a folder"),
        (("core", "x", "--compare", "--format", "jstack"), "no place in the jstack format"),
        (("core", "no\x1b[2Jfile"), "no\\x1b[2Jfile does not exist"),
        (("pid", "java"), "not a whole number"),
        (("pc", "main", "x"), "not an address"),
    ],
)
def test_bad_usage_gets_one_line_with_a_next_step(words, cause):
    done = jstack_walk(*words, status=2)
    assert done.stdout == ""
    assert cause in done.stderr and "; " in done.stderr and done.stderr.count("\n") == 1


@pytest.mark.portable
def test_help_and_version():
    assert all(word in jstack_walk("--help").stdout for word in ("core", "pid", "lldb", "init", "triage", "slim"))
    assert jstack_walk("--version").stdout.startswith("jstack-walk 0.")


def test_colour_only_on_a_terminal_that_wants_it():
    words = "core", core(21).path, "--thread", "zoo-crash"
    assert "\x1b[32mZoo.inner\x1b[0m" in on_terminal(COMMAND, *words)
    assert on_terminal(COMMAND, *words, env={"NO_COLOR": "1"}).replace("\r", "") == jstack_walk(*words).stdout


@DEBUGGERS
def test_colour_at_a_debuggers_prompt(name):
    crashed = core(21)
    options = {"gdb": ("-nx", "-iex", "set height 0", "-c"), "lldb": ("-x", "-c")}[name]
    said = on_terminal(COMMAND, name, *options, crashed.path, crashed.executable, typed=f"{COMMANDS[name]}\nquit\n")
    assert "\x1b[32mZoo.inner" in said


def test_a_closed_pipe_a_full_disk_and_ctrl_c_give_no_traceback():
    command = [COMMAND, "core", core(21).path, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as walker:
        walker.stdout.close()
        assert (walker.stderr.read(), walker.wait()) == (b"", 128 + signal.SIGPIPE)
    with open("/dev/full", "w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "No space left" in done.stderr
    # The report is larger than the pipe, so the program is still writing when its first byte has come.
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0) as walker:
        walker.stdout.read(1)
        walker.send_signal(signal.SIGINT)
        assert (walker.communicate()[1], walker.returncode) == (b"", 128 + signal.SIGINT)


def test_a_numbered_lldb_is_found(tmp_path):
    for number in (9, 19):
        (tmp_path / f"lldb-{number}").write_text(f'#!/bin/sh\necho {number} "$3"\n')
        (tmp_path / f"lldb-{number}").chmod(0o755)
    (tmp_path / "lldb-server-99").symlink_to(program("false"))
    assert jstack_walk("lldb", "--help", env={"PATH": str(tmp_path)}).stdout == "19 --help\n"
