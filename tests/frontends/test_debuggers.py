"""The command in gdb and in lldb, on cores and on a live JVM."""

import os
import re
import shutil

import pytest

from tests.support.cli import core_report, frame_names, jstack_walk, thread_named, with_mnemonic_alone
from tests.support.cores import Core, core
from tests.support.debuggers import COMMANDS, in_debugger, in_gdb, in_lldb, report_in
from tests.support.live import live_jvm
from tests.support.oracles import wrong_threads
from tests.support.programs import Program
from tests.support.tools import current_gdb, gdb_with_python39, program

DEBUGGERS = pytest.mark.parametrize("name", COMMANDS)


@pytest.fixture(scope="module")
def zoo():
    with live_jvm(21) as jvm:
        yield jvm


def zoo_frames(report):
    return {thread["name"]: thread["frames"] for thread in report["threads"] if thread["name"].startswith("zoo-")}


@DEBUGGERS
@pytest.mark.parametrize("version", [8, 25])
def test_a_core_gives_the_same_report_as_from_the_shell(name, version):
    crashed = core(version)
    everything, selected = map(report_in, in_debugger(name, "WALK --all --json", "WALK --json", core=crashed))
    assert with_mnemonic_alone(everything) == with_mnemonic_alone(core_report(crashed.path))
    assert wrong_threads(everything, crashed.dump) == []
    assert [thread["name"] for thread in selected["threads"]] == ["zoo-crash"]


def test_all_debuggers_give_the_same_frames_of_a_live_jvm_and_it_runs_on(zoo):
    outputs = [in_debugger(name, "WALK --all --json", pid=zoo.pid) for name in COMMANDS]
    outputs += [in_gdb("jstack-walk --all --json", pid=zoo.pid, gdb=gdb()) for gdb in (current_gdb, gdb_with_python39)]
    first, *others = (report_in(output) for (output,) in outputs)
    assert wrong_threads(first, zoo.thread_dump()) == []
    assert first["crash"] is None
    assert "zoo_call_java" in frame_names(thread_named(first, "zoo-callback"))
    for other in others:
        assert zoo_frames(other) == zoo_frames(first)


@pytest.mark.parametrize(
    ("name", "select", "where"),
    [
        ("gdb", ["thread 3", "frame 2"], ["thread", "frame"]),
        # `thread select` prints from lldb's event thread, which may be in the midst of a later command's output.
        (
            "lldb",
            ["script lldb.process.SetSelectedThreadByIndexID(3)", "frame select 2"],
            ["thread info", "frame info"],
        ),
    ],
)
def test_the_selected_thread_and_frame_stay(zoo, name, select, where):
    outputs = in_debugger(name, *select, *where, "WALK --all --compare", "WALK --thread nobody", *where, pid=zoo.pid)
    assert re.search(r"thread (is |#)3\b", outputs[2])
    assert "#2" in outputs[3]
    assert "no thread has the id or name nobody" in outputs[5]
    assert outputs[-2:] == outputs[2:4]


@DEBUGGERS
def test_a_walk_of_one_thread_ends_with_the_verdict_of_the_comparison(name):
    commands = "WALK", "WALK --compare", "WALK --compare --json", "WALK --all"
    plain, table, as_json, everything = in_debugger(name, *commands, core=core(21))
    verdict = plain.splitlines()[-1]
    (thread,) = report_in(as_json)["threads"]
    counts = thread["comparison"]
    assert verdict.startswith(
        f"Verdict: unaided {name} finds {counts['agreed']} of these {len(thread['frames'])} frames"
    )
    assert table.endswith(verdict)
    assert "Verdict" not in everything
    assert counts["debugger"] == name
    assert counts["agreed"] + counts["missed"] == len(thread["frames"])
    assert re.search(r"zoo_fault +=\ agreed +\d+ +zoo_fault", table)
    assert re.search(rf"Zoo\.inC +\? {name} has no name", table)
    assert re.search(rf"Zoo\.inner:\d+ +- {name} missed it", table)
    assert table.count(f"{name} invented it") <= counts["invented"]


def test_the_comparison_holds_every_frame_of_unaided_gdb():
    commands = "jstack-walk --compare --json", "jstack-walk bt off", "bt"
    as_json, _, backtrace = in_gdb(*commands, core=core(21))
    counts = report_in(as_json)["threads"][0]["comparison"]
    assert counts["invented"] > 0
    assert counts["agreed"] + counts["invented"] + counts["debugger_only"] == len(re.findall("^#", backtrace, re.M))


@DEBUGGERS
def test_options_and_mistakes(name):
    crashed = core(21)
    cut, jstack, at_pc, at_sum, no_address, unknown, quotes, usage = in_debugger(
        name,
        "WALK --thread 'Signal Dispatcher' --max-depth=2 --strict",
        "WALK --all --format jstack",
        "WALK pc $pc",
        "WALK pc $pc + 1",
        "WALK pc no_such_name",
        "WALK --mode wrong",
        "WALK --max-depth 0",
        "WALK --help",
        core=crashed,
    )
    assert "Incomplete (max-depth)" in cut
    assert cut.endswith("a stack is incomplete")
    assert "\tat Zoo.inner(Zoo.java:" in jstack
    pc = int(thread_named(core_report(crashed.path), "zoo-crash")["frames"][0]["pc"], 16)
    assert hex(pc) in at_pc and "libc" in at_pc
    assert hex(pc + 1) in at_sum
    assert "cannot make an address of 'no_such_name'" in no_address
    assert "invalid choice" in unknown
    assert "not a whole number above 0" in quotes
    assert usage.startswith(f"usage: {COMMANDS[name]}")


@DEBUGGERS
def test_help_names_every_option(name):
    own_help, usage = in_debugger(name, "help WALK", "WALK --help")
    for word in {*re.findall(r"--[a-z-]+", usage), "pc", "signals"} - {"--help"}:
        assert word in own_help


def test_completion_in_gdb():
    lines = "--mo", "--mode v", "si", "bt o", "--thread zoo-dead", "--sysroot /et", "pc zoo_fau"
    outputs = in_gdb(*(f"complete jstack-walk {line}" for line in lines), core=core(21))
    assert [
        [line.split()[-1].rstrip("/") for line in output.splitlines() if "jstack" in line] for output in outputs
    ] == [
        ["--mode"],
        ["vm", "vmx"],
        ["signals"],
        ["off", "on"],
        ["zoo-deadlock-a", "zoo-deadlock-b"],
        ["/etc"],
        ["zoo_fault"],
    ]


def test_completion_in_lldb():
    ask = "found = lldb.SBStringList(); "
    ask += "lldb.debugger.GetCommandInterpreter().HandleCompletion({0!r}, len({0!r}), 0, -1, found)"
    lines = "jwalk --mo", "jwalk --format js"
    version, *outputs = in_lldb("version", *(f"script {ask.format(line)}; print(*list(found)[1:])" for line in lines))
    # Older versions have no way to complete a script's options.
    expected = [["--mode"], ["jstack", "json"]] if int(re.search(r"version (\d+)", version)[1]) >= 19 else [[], []]
    assert [[word for word in output.split() if not word.isdigit()] for output in outputs] == expected


def test_names_that_the_locale_cannot_show_are_escaped():
    script = "python print(repr(gdb.execute('jstack-walk --all', to_string=True)))"
    ascii_only = {**os.environ, "LC_ALL": "C", "PYTHONIOENCODING": "ascii"}
    with live_jvm(21, Program(("Accents.java",))) as jvm:
        captured, backtraces = in_gdb(script, "thread apply all bt", pid=jvm.pid, env=ascii_only)
        from_shell = jstack_walk("pid", jvm.pid, env=ascii_only).stdout
        (as_they_are,) = in_lldb("jwalk --all", pid=jvm.pid)
    assert "\n" not in captured and "\\x1b" not in captured
    assert "Accents.gr\\\\xf6\\\\xdfe" in captured
    assert "Accents.gr\\xf6\\xdfe" in backtraces and "Accents.gr\\xf6\\xdfe" in from_shell
    assert "Accents.größe" in as_they_are and '"üüüüüüüüüü"' in as_they_are


@DEBUGGERS
def test_no_process(name):
    (said,) = in_debugger(name, "WALK")
    assert "there is no process" in said


def test_a_running_process_in_gdb(zoo):
    *_, said = in_gdb("continue &", "jstack-walk", pid=zoo.pid)
    assert "the process is running" in said
    zoo.thread_dump()


def test_a_running_process_in_lldb(zoo):
    resume = "script lldb.debugger.SetAsync(True); lldb.process.Continue()"
    *_, said = in_lldb(resume, "jwalk", pid=zoo.pid)
    assert "the process is running" in said
    zoo.thread_dump()


@pytest.mark.parametrize(("name", "stop"), [("gdb", "break nanosleep"), ("lldb", "b clock_nanosleep")])
def test_native_frames_of_a_process_with_no_jvm(name, stop):
    pending = "set breakpoint pending on" if name == "gdb" else "version"
    *_, said = in_debugger(name, pending, stop, "run", "WALK", program=[program("sleep"), "60"])
    assert "no HotSpot JVM" in said
    assert "__libc_start_main" in said
    assert "Incomplete" not in said


@DEBUGGERS
def test_a_core_deleted_after_the_debugger_opened_it_is_read_through_the_debugger(name, tmp_path):
    crashed = core(21)
    try:
        os.link(crashed.path, tmp_path / "core")
    except OSError:
        shutil.copy(crashed.path, tmp_path / "core")
    delete = f"{'shell' if name == 'gdb' else 'platform shell'} rm {tmp_path / 'core'}"
    off = "jstack-walk bt off" if name == "gdb" else "version"
    *_, said = in_debugger(name, off, delete, "WALK --all --json", core=Core(tmp_path, crashed.executable))
    report = report_in(said)
    assert wrong_threads(report, crashed.dump) == []
    assert report["crash"]["signal"] == "SIGSEGV"
