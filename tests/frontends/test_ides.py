"""Java frames in lldb's own backtrace, and what IDEs get from gdb's MI and from lldb-dap."""

import os
import re
from pathlib import Path

import pytest

from tests.support import tools
from tests.support.cache import CHECKOUT
from tests.support.cores import core
from tests.support.dap import adapter
from tests.support.debuggers import in_lldb, report_in
from tests.support.lldbs import lldb_of
from tests.support.matrix import wide
from tests.support.oracles import dumped_calls
from tests.support.programs import SPECIMENS, java_command
from tests.support.things import INLINING, THINGS, line_of, things_core

LOAD = f"command script import {CHECKOUT / 'lldb_init.py'}"
SOURCE = str(SPECIMENS / "Things.java")
CALLS = [
    ("Things.inspect", None),
    ("Things.ship", line_of("Things.java", "// the call into C")),
    ("Things.dispatch", line_of("Things.java", "// the call of ship")),
    ("Things.relay", None),
    ("Things.main", line_of("Things.java", "// the call of relay")),
]
JAVA_LINE = re.compile(r"([^\s`]+\.[^\s`]+) \[(?:jni|inlined|compiled|interpreted)\](?: at \S+:(\d+))?")
LLDBS = pytest.mark.parametrize("version", [None, *wide(14, 16, 21), 22])


def calls_in(text):
    return [(method, int(line) if line else None) for method, line in JAVA_LINE.findall(text)]


@LLDBS
def test_bt_in_lldb_has_the_frames_of_the_thread_dump(version):
    crashed = core(21)
    commands = "bt all", "jwalk --compare --json", "jwalk bt off", "bt", "jwalk --compare --json", "jwalk bt on", "bt"
    everything, compared, _, unaided, compared_unaided, _, again = in_lldb(
        *commands, core=crashed, lldb=lldb_of(version)
    )
    threads = map(calls_in, re.split(r"\n[ *] thread #", everything))
    stacks = [[(name.rpartition(".")[2], line) for name, line in calls] for calls in threads]
    for name, calls in dumped_calls(crashed.dump).items():
        if name.startswith("zoo-"):
            assert [(method, line) for _, method, line in calls] in stacks, name
    assert "Zoo." not in unaided and "Zoo.inC [jni]" in again
    assert report_in(compared) == report_in(compared_unaided)


@LLDBS
def test_lldb_steps_and_evaluates_among_java_frames(version, tmp_path):
    (tmp_path / "input").write_text("crash\n")
    anywhere = "frame variable", "p 6 * 7", "p $pc", "register read", "disassemble --pc", "jwalk frame"
    commands = ["jwalk signals", "b Java_Things_relay", "process launch -i input -o /dev/null", "next", "up", *anywhere]
    commands += ["down", "b Java_Things_inspect", "continue", "up 2", *anywhere, "frame select 0", "next", "bt"]
    commands += ["breakpoint delete", "thread return", "stepi", "bt", "stepi", "up", *anywhere, "finish", "kill"]
    program = java_command(THINGS, 17, INLINING)
    outputs = in_lldb(*commands, program=program, lldb=lldb_of(version), cwd=tmp_path)

    def of(command):
        return [output for given, output in zip(commands, outputs) if given == command]

    assert all("42" in output for output in of("p 6 * 7"))
    in_c, in_wrapper = map(calls_in, of("bt"))
    assert in_c == CALLS and in_wrapper[-4:] == CALLS[1:]
    assert "Things.main" in of("jwalk frame")[0] and "Things.ship" in of("jwalk frame")[1]


@LLDBS
def test_a_frame_that_goes_while_lldb_prints_it_gets_no_notes(version):
    commands = [
        "from dbgplugin.frontends.lldb import plugin",
        "frame = next(frame for frame in lldb.thread if not frame.GetModule().IsValid())",
        "print(repr(plugin.frame_notes(frame, None)))",
        "plugin._notes = lambda frame, read=plugin._notes: (read(frame), lldb.debugger.DeleteTarget(lldb.target))[0]",
        "print(repr(plugin.frame_notes(frame, None)))",
    ]
    scripts = (f"script {command}" for command in commands)
    outputs = in_lldb(*scripts, core=things_core(25, *INLINING), lldb=lldb_of(version))
    assert "Things.inspect [jni]" in outputs[2] and outputs[4] == "''"


def without_event_thread(*commands, core, lldb):
    """Runs commands in a second debugger. The first's event thread can deadlock with one that wants frames."""
    run = "result = lldb.SBCommandReturnObject(); _ = second.GetCommandInterpreter().HandleCommand({!r}, result)"
    show = "print(result.GetOutput(), result.GetError())"
    loading = LOAD, f"target create {core.executable} -c {core.path}"
    scripts = (f"script {run.format(command)}; {show}" for command in (*loading, *commands))
    return in_lldb("script second = lldb.SBDebugger.Create(False)", *scripts, lldb=lldb)[-len(commands) :]


def test_lldb_22_takes_java_frames_as_its_own_only_when_asked():
    commands = "bt", "jwalk bt frames", "bt", "jwalk bt on", "bt"
    crashed = things_core(25, *INLINING)
    before, said, provided, _, after = without_event_thread(*commands, core=crashed, lldb=lldb_of(22))
    assert calls_in(before) == calls_in(provided) == calls_in(after) == CALLS
    assert "Java`Things.ship [inlined]" in provided and "Java`" not in before + after
    assert "'thread return' crashes" in said
    assert "only lldb 22 and later" in in_lldb("jwalk bt frames", lldb=lldb_of(None))[0]


@pytest.mark.parametrize("gdb", [tools.gdb, tools.current_gdb])
def test_gdbs_machine_interface(gdb, tmp_path):
    crashed = things_core(25, *INLINING)
    commands = ["enable-pretty-printing", "enable-frame-filters", f"environment-directory {SPECIMENS}"]
    commands += ["stack-list-frames", "var-create - * label", "thread-select 2", "stack-list-frames 0 0"]
    commands += ['interpreter-exec console "thread apply all bt"', "gdb-exit"]
    words = gdb(), "--interpreter=mi", "-nx", "-ix", CHECKOUT / "gdb_init.py", crashed.executable, crashed.path
    script = "".join(f"{number}-{command}\n" for number, command in enumerate(commands))
    said = tools.run(*words, input=script, env={**os.environ, "XDG_CACHE_HOME": str(tmp_path)}).stdout
    replies = dict(re.findall(r"^(\d+)\^(.*)", said, re.M))
    frames = re.findall(r'func="(Things\.\w+) \[\w+\]"(?:,file="([^"]*)",line="(\d+)")?', replies["3"])
    assert frames == [(name, SOURCE if line else "", str(line or "")) for name, line in CALLS]
    assert r"\"blue widget\"" in replies["4"]
    path, line = re.search(r"Reference\.processPendingReferences \[\w+\] \(\) at (\S+):(\d+)", said).groups()
    assert Path(path).is_relative_to(tmp_path)
    assert "waitForReferencePendingList" in Path(path).read_text().splitlines()[int(line) - 1]


def test_the_systems_lldb_dap_names_java_frames():
    crashed = things_core(25, *INLINING)
    label = "{${function.name}}${script.frame:dbgplugin.frontends.lldb.plugin.frame_label}"
    with adapter(lldb_of(None, "lldb-dap")) as ide:
        files = {"program": str(crashed.executable), "coreFile": str(crashed.path)}
        thread = ide.start("attach", **files, initCommands=[LOAD], customFrameFormat=label)
        frames = ide.ask("stackTrace", threadId=thread)["stackFrames"]
        variables = ide.variables(next(frame for frame in frames if "Java_Things_inspect" in frame["name"]))
    assert [name for name, _ in calls_in(" ".join(frame["name"] for frame in frames))] == [name for name, _ in CALLS]
    assert variables["text"].endswith('"blue widget"')


@pytest.mark.parametrize("request_name", ["launch", "attach"])
def test_lldb_dap_22_has_java_frames_with_their_sources(request_name, tmp_path):
    if request_name == "attach":
        crashed = things_core(25, *INLINING)
        target = {"program": str(crashed.executable), "coreFile": str(crashed.path)}
    else:
        program, *arguments = java_command(THINGS, 25, INLINING)
        target = {"program": program, "args": arguments, "cwd": str(tmp_path), "stdio": [os.devnull] * 3}
        target |= {"preRunCommands": ["jwalk signals"], "breakpoints": ["Java_Things_relay"]}
    with adapter(lldb_of(22, "lldb-dap"), env={**os.environ, "XDG_CACHE_HOME": str(tmp_path)}) as ide:
        thread = ide.start(
            request_name, **target, initCommands=[LOAD, "jwalk bt frames"], sourceMap=[["/build", str(SPECIMENS)]]
        )
        if request_name == "launch":
            ide.ask("setFunctionBreakpoints", breakpoints=[{"name": "Java_Things_inspect"}])
            for step in ("continue", "next"):
                ide.ask(step, threadId=thread)
                ide.event("stopped")
        frames = ide.ask("stackTrace", threadId=thread)["stackFrames"]
        java = [frame for frame in frames if frame["name"].startswith("Things.")]
        for frame in java:
            assert ide.variables(frame) == {}
            assert ide.ask("evaluate", expression="6 * 7", frameId=frame["id"], context="watch")["result"] == "42"
        variables = ide.variables(next(frame for frame in frames if "Java_Things_inspect" in frame["name"]))
    assert [frame["name"].split()[0] for frame in java] == [name for name, _ in CALLS]
    for frame, (_, line) in zip(java, CALLS):
        assert line is None or (frame["source"]["path"], frame["line"]) == (SOURCE, line)
    assert variables["array"].endswith("{3, 5, 8}")
