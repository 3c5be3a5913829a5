"""Threads and the JVM's own state, against its thread dump and its crash log."""

import re

import pytest

from dbgplugin.hotspot.threads.java_threads import activity_of, state_of
from dbgplugin.inputs.cores import open_core
from dbgplugin.model.options import WalkOptions
from dbgplugin.survey.session import Session
from tests.hotspot.test_locks import CASES, CORES, USUAL, WAITS
from tests.support.cli import core_report, jstack_walk, thread_named
from tests.support.cores import core, kernel_writes_cores_here
from tests.support.holdings import full_report, holdings, waits
from tests.support.matrix import wide
from tests.support.tools import LTS_JDKS

LONG_NAME = "held-\xe9\u4e16\U0001f600 with a name that is too long for the system"
COLLECTORS = {
    "8-biased-wide": "CMS",
    "17-c1-heap-base": "Serial",
    "25-stack-locks": "Parallel",
    "17-zgc": "ZGC",
    "25-shenandoah": "Shenandoah",
}


@pytest.mark.parametrize("name", CASES)
def test_every_thread_in_the_dump_has_its_name_and_state(name):
    made = holdings(*CORES[name])
    ours = {thread["tid"]: (thread["name"], thread["state"]) for thread in full_report(made)["threads"]}
    dumped = re.findall(r'^"(.*)" .*nid=(\w+) .*\n(?:   java.lang.Thread.State: (\w+))?', made.dump, re.MULTILINE)
    assert "VM Thread" in [thread for thread, _, _ in dumped]
    for thread, tid, state in dumped:
        assert ours[int(tid, 0)] == (thread if thread.isascii() else LONG_NAME, state or None)


@pytest.mark.parametrize("version", LTS_JDKS)
def test_version_and_name_are_those_of_the_crash_log(version):
    made = core(version)
    jvm = full_report(made)["jvm"]
    assert re.search(rf"# JRE version: .*\({re.escape(jvm['version'].removeprefix('1.'))}[-+)]", made.hs_err)
    assert re.search(rf"# Java VM: {jvm['name']}.* \({re.escape(jvm['build'])}[, ]", made.hs_err)
    assert re.search("VM state: ?not at safepoint", made.hs_err)
    assert (jvm["at_safepoint"], jvm["in_gc"]) == (False, False)


@pytest.mark.parametrize("name", [name if name in USUAL else wide(name)[0] for name in COLLECTORS])
def test_collector_and_flags(name):
    version, flags, end = CORES[name]
    jvm = full_report(holdings(version, flags, end))["jvm"]
    assert jvm["collector"] == COLLECTORS[name]
    assert {flag.replace("=64g", f"={64 << 30}") for flag in flags} <= set(jvm["flags"])
    assert f"-XX:MaxHeapSize={(128 if kernel_writes_cores_here() else 32) << 20}" in jvm["flags"]


def test_text_from_the_command_line_is_withheld():
    made = core(21)
    assert "-XX:ErrorFile=hs_err.log" in made.hs_err
    output = jstack_walk("core", made.path, "--json").stdout
    assert "-XX:ErrorFile=..." in output
    assert "hs_err.log" not in output


@pytest.mark.parametrize(("version", "flags"), [*wide((8, ())), (25, ("-XX:+UseCompactObjectHeaders",))])
def test_a_crash_half_way_through_a_collection(version, flags):
    made = holdings(version, ("-XX:+UseSerialGC", *flags), "corrupt")
    report = full_report(made)
    assert re.search("VM state: ?at safepoint", made.hs_err)
    assert (report["jvm"]["at_safepoint"], report["jvm"]["in_gc"]) == (True, True)
    assert report["threads"][0]["name"] == "VM Thread"
    assert {thread: wait for thread, wait in waits(report).items() if thread.startswith("held-")} == WAITS
    assert len(report["deadlocks"]) == 2


@pytest.mark.parametrize("version", [8, 25, *wide(17)])
def test_a_safepoint_that_is_no_collection(version):
    """The JVM's thread dump runs at a safepoint, and here faults as it reads a smashed object."""
    made = holdings(version, (), "dump")
    jvm = full_report(made)["jvm"]
    assert re.search("VM state: ?at safepoint", made.hs_err)
    assert (jvm["at_safepoint"], jvm["in_gc"]) == (True, False)


def test_the_method_that_a_crashed_compiler_was_compiling():
    made = core(25, "unsafe", ("-XX:CompileCommand=MemLimit,Zoo::peek,1k~crash",))
    assert re.search(r"Current CompileTask:\n.* Zoo::peek ", made.hs_err)
    crashed, *others = core_report(made.path)["threads"]
    assert (crashed["name"], crashed["compiling"]) == ("C1 CompilerThread0", "Zoo.peek")
    assert not any("compiling" in thread for thread in others)


def test_threads_are_found_by_stack_when_ids_differ_and_by_id_off_the_stack():
    with open_core(str(core(17).path)) as target:
        session = Session(target, target.search)
        stack = session.survey(WalkOptions(thread="zoo-gate")).stacks[0]
        sp = stack.frames[0].registers.sp
        other = thread_named(full_report(core(17)), "main")["tid"]
        for _ in range(2):  # the second time, from the hint that outlives a stop
            threads = session.jvm.threads
            assert threads.find(other, sp).name == threads.find(stack.tid, 0x1000).name == "zoo-gate"
            session.resumed()
        assert threads.find(1, 0x1000) is None


def test_states_follow_the_jvms_own_constants():
    with open_core(str(core(17).path)) as target:
        constants = Session(target, target.search).jvm.structs.constants
    statuses = {name.partition("::")[2]: n for name, n in constants.items() if name.startswith("JavaThreadStatus::")}
    assert {name: (state_of(status), activity_of(status)) for name, status in statuses.items()} == {
        "NEW": ("NEW", None),
        "RUNNABLE": ("RUNNABLE", None),
        "SLEEPING": ("TIMED_WAITING", "sleeping"),
        "IN_OBJECT_WAIT": ("WAITING", "on object monitor"),
        "IN_OBJECT_WAIT_TIMED": ("TIMED_WAITING", "on object monitor"),
        "PARKED": ("WAITING", "parking"),
        "PARKED_TIMED": ("TIMED_WAITING", "parking"),
        "BLOCKED_ON_MONITOR_ENTER": ("BLOCKED", "on object monitor"),
        "TERMINATED": ("TERMINATED", None),
    }
