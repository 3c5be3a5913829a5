"""gdb's own commands, with Java frames in its stack."""

import re
import shlex

import pytest

from tests.support import tools
from tests.support.cache import CHECKOUT
from tests.support.cli import core_report, frame_names, thread_named
from tests.support.cores import core
from tests.support.debuggers import in_gdb
from tests.support.oracles import dumped_calls
from tests.support.programs import MISHAPS, ZOO, Program, build, java_command
from tests.support.terminal import on_terminal

GDBS = pytest.mark.parametrize("gdb", [tools.gdb, tools.current_gdb, tools.gdb_with_python39])
JAVA_LINE = re.compile(r" in (\S+)\.([^.\s]+) \[(?:jni|inlined|compiled|interpreted)\] \(\)(?: at \S+:(\d+))?")
UNOPTIMISED_ZOO = Program(ZOO.sources, cflags=("-O0", "-g"))


def ledger(*cflags):
    example = Program([CHECKOUT / "examples/jni-crash" / name for name in ("Ledger.java", "ledger.c")], cflags=cflags)
    return java_command(example, 17, [f"-Djava.library.path={build(example, 17)}"])


def functions(backtrace):
    return re.findall(r"^(?:#\d+)? +(?:0x\w+ in )?(<signal handler called>|[^\s(]+)", backtrace, re.M)


@GDBS
def test_bt_on_a_core(gdb):
    crashed = core(21)
    commands = "bt", "thread apply all bt", "jstack-walk bt off", "bt", "jstack-walk bt on", "bt"
    backtrace, everything, _, unaided, _, again = in_gdb(*commands, core=crashed, gdb=gdb())
    walked = frame_names(thread_named(core_report(crashed.path), "zoo-crash"))
    shown = functions(backtrace)
    from_fault = slice(walked.index("zoo_fault"), walked.index("call_stub") + 1)
    assert shown[shown.index("zoo_fault") : shown.index("call_stub") + 1] == walked[from_fault]
    assert shown[-2] == "start_thread"
    assert "JVM_handle_linux_signal" in shown  # its return address lies past its end
    assert "??" not in everything and "Backtrace stopped" not in everything
    assert "Zoo." not in unaided and "??" in unaided
    assert again == backtrace

    lines = {
        tuple((method, int(line) if line else None) for _, method, line in JAVA_LINE.findall(thread))
        for thread in everything.split("\nThread ")
    }
    for name, calls in dumped_calls(crashed.dump).items():
        if name.startswith("zoo-"):
            assert tuple((method, line) for _, method, line in calls) in lines, name


def test_bt_needs_none_of_the_files():
    *_, backtrace = in_gdb("set sysroot /dev/null", f"core-file {core(21).path}", "bt")
    assert "Zoo.warmThen" in functions(backtrace)
    assert functions(backtrace)[-2] == "start_thread"
    assert "??" not in backtrace


@GDBS
def test_up_mi_and_the_locals_of_c_frames_below_java_frames(gdb, tmp_path):
    *_, backtrace, _, registers, _, frames = in_gdb(
        "jstack-walk signals",
        "set breakpoint pending on",
        "break zoo_call_java if depth == 0",
        "run",
        "bt",
        "up 5",
        "info registers rbx r12 r13 r14 r15",
        "interpreter-exec mi -enable-frame-filters",
        "interpreter-exec mi -stack-list-frames",
        program=java_command(UNOPTIMISED_ZOO, 17),
        gdb=gdb(),
        cwd=tmp_path,
    )
    assert re.findall(r"zoo_call_java \(env=0x\w+ JNIEnv of .*, zoo=0x\w+ class Zoo, depth=(\d)\)", backtrace) == [
        "0",
        "1",
    ]
    assert "<not saved>" not in registers
    assert 'level="3",addr="0x' in frames and 'func="Zoo.fromC [interpreted]",file="Zoo.java"' in frames
    assert 'func="start_thread"' in frames
    assert frames.count("frame={") == frames.count("frame={level=")


@GDBS
@pytest.mark.parametrize("flags", [("-Xint",), ("-Xcomp", "-XX:CompileCommand=compileonly,Zoo::*", "-XX:-Inline")])
def test_finish_goes_from_a_jni_function_through_its_java_callers(gdb, flags, tmp_path):
    *_, native, _, inner, _, middle = in_gdb(
        "jstack-walk signals",
        "set breakpoint pending on",
        "tbreak Java_Zoo_inC if action == 0",
        "run",
        *("finish", "bt 1") * 3,
        program=java_command(UNOPTIMISED_ZOO, 21, flags),
        gdb=gdb(),
        cwd=tmp_path,
    )
    assert [functions(said)[0] for said in (native, inner, middle)] == ["Zoo.inC", "Zoo.inner", "Zoo.middle"]


@GDBS
def test_the_callers_of_a_null_pointer_are_frames_of_gdbs(gdb, tmp_path):
    (tmp_path / "order").write_text("null-call\n")
    command = ["/bin/sh", "-c", 'exec "$@" < order', "sh", *java_command(MISHAPS, 17)]
    commands = "jstack-walk signals", "handle SIGURG SIGWINCH nostop noprint pass", "run", "bt", "up", "up"
    *_, backtrace, _, caller = in_gdb(*commands, program=command, gdb=gdb(), cwd=tmp_path)
    assert "Java_Mishaps_callNull" in caller
    assert "Mishaps.callNull" in functions(backtrace)


@GDBS
def test_bt_lists_the_java_frames_past_an_argument_that_cannot_be_read(gdb, tmp_path):
    commands = "jstack-walk signals", "set print frame-arguments all", "run", "set $rbp = 0x4141414141414141", "bt"
    *_, backtrace = in_gdb(*commands, program=ledger("-O0", "-g"), gdb=gdb(), cwd=tmp_path)
    assert "error reading variable" in backtrace
    assert {"Ledger.balanceOf", "Ledger.main"} <= set(functions(backtrace))


def test_c_locals_in_registers_survive_the_java_frames_above_them(tmp_path):
    commands = "jstack-walk signals", "run", "frame function Java_Ledger_forEachEntry", "print entry"
    *_, entry = in_gdb(*commands, program=ledger("-O2", "-g"), cwd=tmp_path)
    assert entry.endswith("= 100000")


@pytest.mark.parametrize("symbols", [(), ("-s",)])
def test_bt_crosses_a_library_with_no_unwind_tables(symbols, tmp_path):
    command = ledger("-O1", "-fomit-frame-pointer", "-fno-asynchronous-unwind-tables", *symbols)
    *_, backtrace = in_gdb("jstack-walk signals", "run", "bt", program=command, cwd=tmp_path)
    java = [method for _, method, _ in JAVA_LINE.findall(backtrace.replace(" [after missing frames]", ""))]
    assert java == ["balanceOf", "lookUp", "post", "onEntry", "forEachEntry", "audit", "main"]
    assert "??" not in backtrace


@pytest.mark.parametrize("remote", [False, True])
def test_bt_in_the_commands_of_a_breakpoint(remote, tmp_path):
    command = java_command(ZOO, 21)
    script = "set breakpoint pending on", "break zoo_call_java", "commands", "bt 4", "continue", "end"
    (tmp_path / "script").write_text("\n".join([*script, "continue" if remote else "run", ""]))
    server = tools.current_gdb().with_name("gdbserver")
    connect = ["set sysroot /", f"target remote | {shlex.join([str(server), '-', *command])}"] if remote else []
    *_, said = in_gdb(*connect, "jstack-walk signals", "source script", program=command, cwd=tmp_path)
    assert functions(said).count("Zoo.fromC") == 2
    assert "exited normally" in said


def test_up_names_the_java_frame_at_the_prompt():
    crashed = core(21)
    command = [tools.gdb(), "-nx", "-q", "-iex", "set height 0", "-ix", CHECKOUT / "gdb_init.py"]
    said = on_terminal(*command, crashed.executable, crashed.path, typed="frame function Java_Zoo_inC\nup\nup\nquit\n")
    assert "Java jni: Zoo.inC (Native Method)" in said
    assert "Java inlined: Zoo.inner (Zoo.java:" in said


def test_nothing_changes_and_no_walker_is_imported_without_a_jvm():
    commands = "set breakpoint pending on", "break nanosleep", "run", "bt", "python import sys; print(*sys.modules)"
    sleep = [tools.program("sleep"), "60"]
    *_, backtrace, modules = in_gdb(*commands, program=sleep)
    *_, unaided, _ = in_gdb(*commands, program=sleep, load=())
    assert re.sub("0x\\w+", "", backtrace) == re.sub("0x\\w+", "", unaided)
    loaded = {name.removeprefix("dbgplugin.") for name in modules.split() if name.startswith("dbgplugin.")}
    # The parser gives the help. Nothing that reads a process, and no command, is loaded.
    assert {name.partition(".")[0] for name in loaded} == {
        "imports",
        "frontends",
        "commands",
        "model",
        "render",
        "formats",
    }
    assert loaded.isdisjoint({"model.report", "commands.walk", "commands.debugger", "render.text", "formats.elf"})
