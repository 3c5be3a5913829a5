"""The JVM's own signals pass, a crash stops the debugger, and a walk knows which is which."""

import re

import pytest

from tests.support.cli import frame_names
from tests.support.debuggers import in_debugger, in_gdb, report_in
from tests.support.live import live_jvm
from tests.support.matrix import wide
from tests.support.programs import FAULTS, ZOO, Program, build, java_command
from tests.support.tools import current_gdb, jdk, run

FLAGS = ("-Xss256k", "-XX:+UseSerialGC", "-XX:CompileCommand=dontinline,Faults::*")
# Walks at every stop, with gdb's own handling of signals, until a walk reports a crash.
EVERY_STOP = """
import json
gdb.execute("jstack-walk bt off")
gdb.execute("run")
while not (report := json.loads(gdb.execute("jstack-walk --json", to_string=True)))["crash"]:
    print("NOTE", *report["warnings"])
    gdb.execute("continue")
print("CRASH", json.dumps(report))
"""


def ordered(name, order, folder):
    """The command that gives the program its line of input, and the one that runs it."""
    (folder / "order").write_text(f"{order}\n")
    if name == "gdb":
        return "set print frame-info short-location", "run"
    return f"settings set target.input-path {folder / 'order'}", "run"


def with_input(name, command, folder):
    return ["/bin/sh", "-c", 'exec "$@" < order', "sh", *command] if name == "gdb" else command


@pytest.mark.parametrize(
    ("name", "version", "order", "top", "address"),
    [
        ("gdb", 8, "unsafe", "Zoo.peek", "0x10"),
        ("gdb", 25, "jni", "zoo_fault", "0x0"),
        ("lldb", 17, "unsafe", "Zoo.peek", "0x10"),
        ("lldb", 21, "jni", "zoo_fault", "0x0"),
    ],
)
def test_it_stops_only_at_the_instruction_that_crashes(name, version, order, top, address, tmp_path):
    command = with_input(name, java_command(FAULTS, version, FLAGS), tmp_path)
    *_, said = in_debugger(
        name, "WALK signals", *ordered(name, order, tmp_path), "WALK --json", program=command, cwd=tmp_path
    )
    report = report_in(said)
    assert (report["crash"]["signal"], report["crash"]["address"], report["crash"]["frame"]) == ("SIGSEGV", address, 0)
    assert top in frame_names(report["threads"][0])[:2]
    assert report["warnings"] == []


@pytest.mark.parametrize("version", [8, 25, *wide(11, 17, 21)])
def test_a_walk_calls_each_harmless_signal_harmless_and_the_crash_a_crash(version, tmp_path):
    (tmp_path / "order").write_text("unsafe\n")
    (tmp_path / "every_stop.py").write_text(EVERY_STOP)
    command = with_input("gdb", java_command(FAULTS, version, FLAGS), tmp_path)
    (said,) = in_gdb("source every_stop.py", program=command, cwd=tmp_path)
    notes = re.findall("^NOTE.*", said, re.M)
    assert all("is harmless" in note and "'jstack-walk signals'" in note for note in notes)
    for purpose in ("test the CPU", "null reference", "stack overflow", "safepoint"):
        assert any(purpose in note for note in notes), (purpose, said[-3000:])
    assert "SURVIVED" in said
    assert re.search(r'^CRASH.*"address": "0x10"', said, re.M)


@pytest.mark.parametrize("version", [8, 25])
def test_an_interpreted_division_by_zero_is_shown_at_its_own_bytecode(version, tmp_path):
    (tmp_path / "order").write_text("exit\n")
    command = with_input("gdb", java_command(FAULTS, version, FLAGS), tmp_path)
    *_, said = in_gdb("handle SIGSEGV nostop noprint pass", "run", "jstack-walk --json", program=command, cwd=tmp_path)
    top = report_in(said)["threads"][0]["frames"][0]
    listing = run(jdk(version) / "bin/javap", "-c", "-p", "-cp", build(FAULTS, version), "Faults").stdout
    assert (top["method"], top["bci"]) == ("divide", int(re.search(r"(\d+): idiv", listing)[1]))


def test_a_program_that_does_not_crash_runs_to_its_end_and_off_puts_gdb_back(tmp_path):
    (tmp_path / "order").write_text("exit\n")
    command = with_input("gdb", java_command(FAULTS, 21, FLAGS), tmp_path)
    state = "info signals SIGSEGV", "info signals SIGPIPE", "info breakpoints"
    commands = *state, "jstack-walk signals", "jstack-walk signals", "run", "jstack-walk signals off", *state
    outputs = in_gdb("handle SIGPIPE nostop print nopass", *commands, program=command, gdb=current_gdb(), cwd=tmp_path)
    assert "SURVIVED" in outputs[6] and "exited normally" in outputs[6]
    assert outputs[-3:] == outputs[1:4]


def test_lldb_still_stops_at_breakpoints_and_off_stops_at_a_harmless_signal(tmp_path):
    *_, at_breakpoint, _, _, _, harmless = in_debugger(
        "lldb",
        "jwalk signals",
        "breakpoint set --name zoo_act",
        "run",
        "jwalk",
        "jwalk signals off",
        "process kill",
        "run",
        "jwalk",
        program=java_command(ZOO, 21),
        cwd=tmp_path,
    )
    assert "Java_Zoo_inC" in at_breakpoint and "Crash" not in at_breakpoint
    assert "is harmless" in harmless and "'jwalk signals'" in harmless and "Crash" not in harmless


@pytest.mark.wide
def test_the_page_that_jdk_8_uses_as_a_memory_barrier_stops_nothing():
    _, said = in_gdb("jstack-walk signals", "run", program=java_command(Program(("Fencing.java",)), 8))
    assert "exited normally" in said


def test_a_signal_that_was_sent_is_no_harmless_fault():
    with live_jvm(21) as jvm:
        commands = "jstack-walk signals", f"shell kill -SEGV {jvm.pid}", "continue", "jstack-walk --json"
        *_, said = in_gdb(*commands, pid=jvm.pid)
    assert report_in(said)["crash"]["signal"] == "SIGSEGV"
    assert report_in(said)["crash"]["address"] is None
