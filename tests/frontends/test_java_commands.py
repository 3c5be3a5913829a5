"""print, frame, list, locals and break in gdb and in lldb."""

import json
import re
import zipfile

import pytest

from tests.support import tools
from tests.support.debuggers import COMMANDS, in_debugger, in_gdb, in_lldb
from tests.support.live import live_jvm
from tests.support.lldbs import lldb_of
from tests.support.matrix import wide
from tests.support.programs import SPECIMENS, java_command
from tests.support.things import INLINING, THINGS, line_of, things_core

DEBUGGERS = pytest.mark.parametrize("name", COMMANDS)
ORDER = 'Things$Order {id = 4711, status = SHIPPED, items = ["bolt", "washer"], stock = {"bolt": 12}, self = <cycle'
VALUES = {
    "label": '"blue widget"',
    "order": ORDER,
    "global_order": ORDER,
    "weak_order": ORDER,
    "sizes": "{3, 5, 8}",
    "things": "class Things",
    "reject": "static void Things.reject()",
    "id": "[guess: long Things$Order.id]",
    "environment": '"main"',
    "deleted_local": "deleted",
    "cleared_weak": "cleared",
    "wild": "not a JNI reference",
}
NATIVES = {
    "Things.weigh": ["Java_Things_weigh__I", "Java_Things_weigh___3Ljava_lang_String_2J"],
    "Things.wéigh_all": ["Java_Things_w_000e9igh_1all"],
    "Things.Scale.registered": ["on_the_scale"],
    "Things.spoil": ["Java_Things_spoil"],
}


def on_one_line(text):
    return re.sub(r"\n *", " ", re.sub(r"{\n *", "{", text))


@DEBUGGERS
@pytest.mark.parametrize("version", [25, *wide(8, 17)])
def test_our_print_and_the_debuggers_own(name, version):
    own = "print" if name == "gdb" else "target variable"
    commands = [f"{command} {variable}" for variable in VALUES for command in ("WALK print", own)]
    more = ["WALK print --depth 1 order --json", "WALK print (long)label + 0", "WALK print no_such", "WALK print"]
    more += ["WALK print id --class Things$Order", "WALK print abs(1)"]
    *printed, shallow, by_number, unknown, nothing, field, call = in_debugger(
        name, *commands, *more, core=things_core(version, *INLINING)
    )
    for (variable, expected), ours, theirs in zip(VALUES.items(), printed[::2], printed[1::2]):
        assert expected in on_one_line(ours) and expected in theirs, variable
        assert ("Things$Order {" in ours + theirs) == (expected == ORDER)
    assert json.loads(shallow)["object"]["fields"]["items"]["omitted"] == "depth"
    assert by_number == printed[0]
    assert "cannot make an address of 'no_such'" in unknown and "cannot make an address" in call
    assert "required: EXPRESSION" in nothing
    assert field == f"{field.split()[0]} is the jfieldID of long Things$Order.id"


@DEBUGGERS
def test_frame_list_and_locals(name, tmp_path):
    with zipfile.ZipFile(tmp_path / "things-sources.jar", "w") as jar:
        jar.writestr("other/Things.java", "package other;\n" * 100)
        jar.writestr("Things.java", (SPECIMENS / "Things.java").read_bytes().replace(b"\n", b"\r\n"))
    own_path = f"directory {SPECIMENS}" if name == "gdb" else f"settings set target.source-map /build {SPECIMENS}"
    missing, _, default, variables, caller, kept, as_json, native, _, no_lines, absent, from_jar, _, moved = (
        in_debugger(
            name,
            "WALK list",
            own_path,
            "WALK list",
            "WALK locals",
            "WALK frame up",
            "WALK list --context 1",
            "WALK locals --json main",
            "WALK frame 0",
            "WALK frame Things.relay",
            "WALK list",
            "WALK frame Things.reject",
            f"WALK list ship --source-path {tmp_path}",
            "up",
            "WALK frame",
            core=things_core(25, *INLINING),
            cwd=tmp_path.parent,
        )
    )
    assert "the source of Things, Things.java, is not in" in missing and "--source-path" in missing
    line = line_of("Things.java", "// the call into C")
    heading, path, *lines = default.splitlines()
    assert re.fullmatch(rf"#\d+  Java inlined  Things.ship \(Things.java:{line}\)", heading)
    assert path == str(SPECIMENS / "Things.java")
    assert len(lines) == 11 and lines[5].startswith(f"=> {line}  ") and lines[5].endswith("// the call into C")
    assert f"order = {ORDER}" in on_one_line(variables) and '\nlabel = "blue widget"' in variables
    assert "\nattempt = 7" in variables
    assert "Java compiled  Things.dispatch" in caller and caller.endswith("// the call of ship")
    assert kept.splitlines()[3] == caller.splitlines()[-1]
    found = json.loads(as_json)
    assert (found["frame"]["method"], found["locals"]["args"]["type"]) == ("main", "java.lang.String[]")
    assert "which is not a Java frame" in native
    assert "Things.relay is a native method" in no_lines
    assert "has no frame of Things.reject" in absent
    assert from_jar.splitlines()[1:] == [f"{tmp_path}/things-sources.jar!/Things.java", *lines]
    assert moved.splitlines()[0] == heading


@DEBUGGERS
@pytest.mark.parametrize("version", [21, *wide(8)])
def test_live_objects_the_jdks_own_source_and_a_method_that_is_bound_already(name, version):
    """The debugger's own choice of a Java frame is followed, too."""
    thread = "thread 2" if name == "gdb" else "script lldb.process.SetSelectedThreadByIndexID(2)"
    with live_jvm(version, THINGS) as jvm:
        handle = re.search(r"^EXHIBIT builder (\w+)", jvm.log.read_text(), re.M)[1]
        _, builder, listed, variables, overloads, one, registered, not_native, unknown = in_debugger(
            name,
            thread,
            f"WALK print 0x{handle}",
            "WALK list BufferedReader.readLine",
            "WALK locals Things.main",
            "WALK break Things.weigh",
            "WALK break Things.weigh(I)",
            "WALK break Scale.registered",
            "WALK break Things.ship",
            "WALK break Things.nothing",
            pid=jvm.pid,
        )
        jvm.thread_dump()
    assert builder.endswith('"ab12"')
    assert re.search(r"src\.zip!/(java\.base/)?java/io/BufferedReader\.java\n", listed)
    assert re.search(r"^=> \d+ +(fill\(\)|return implReadLine\(.*\));$", listed, re.M)
    assert ORDER in on_one_line(variables)
    assert sorted(re.findall(r"is in (\w+), behind", overloads)) == sorted(NATIVES["Things.weigh"])
    assert re.findall(r"is in (\w+), behind", one) == ["Java_Things_weigh__I"]
    assert "on_the_scale" in registered and "waits" not in overloads + registered
    assert "Things.ship is not native" in not_native and "inspect, keep, relay" in unknown


@pytest.mark.parametrize(
    ("name", "version", "other"),
    [
        ("gdb", 17, None),
        ("lldb", 17, None),
        *wide(("gdb", 8, tools.current_gdb), ("gdb", 25, tools.gdb_with_python39), ("lldb", 8, 14), ("lldb", 25, 22)),
    ],
)
def test_break_waits_for_the_library_however_a_method_is_bound(name, version, other):
    functions = [function for functions in NATIVES.values() for function in functions]
    where, run = ("frame", "run") if name == "gdb" else ("frame info", "process launch -i /dev/null -o /dev/null")
    commands = ["WALK signals", *(f"WALK break {method}" for method in NATIVES), run]
    commands += [command for _ in functions for command in (where, "continue")][:-1]
    again = [run, where, "kill"]
    options = {} if other is None else {"gdb": other()} if name == "gdb" else {"lldb": lldb_of(other)}
    outputs = in_debugger(name, *commands, *again, program=java_command(THINGS, version, ["-Xint"]), **options)
    stops = [output for command, output in zip(commands + again, outputs) if command == where]
    assert all("waits for" in output for output in outputs[1 : 1 + len(NATIVES)])
    assert [re.search(r"(Java_\w+|on_the_scale) ?\(", stop)[1] for stop in stops] == [*functions, functions[0]]
    assert re.search(r'doomed=(0x\w+ )?"doomed"', stops[-2])


def test_completion_in_gdb():
    lines = (
        "br",
        "print --de",
        "print glob",
        "frame Things.d",
        "break Things.we",
        "break Sca",
        "print id --class Things$O",
    )
    outputs = in_gdb(*(f"complete jstack-walk {line}" for line in lines), core=things_core(25, *INLINING))
    found = [[line.split()[-1] for line in output.splitlines() if "jstack" in line] for output in outputs]
    assert "global_order" in found.pop(2)
    assert found == [["break"], ["--depth"], ["Things.dispatch"], ["Things.weigh"], [], ["Things$Order"]]


@pytest.mark.parametrize("version", [None, *wide(21, 22)])
def test_completion_in_lldb(version):
    ask = "script found = lldb.SBStringList(); "
    ask += "lldb.debugger.GetCommandInterpreter().HandleCompletion({0!r}, len({0!r}), 0, -1, found); "
    ask += "print(*list(found)[1:])"
    lines = "jwalk print --dep", "jwalk loc", "jwalk frame Things.d"
    said, *outputs = in_lldb("version", *map(ask.format, lines), core=things_core(25, *INLINING), lldb=lldb_of(version))
    found = [[word for word in output.split() if not word.isdigit()] for output in outputs]
    # Before version 20, lldb lets a script complete only its options.
    words = [["locals"], ["Things.dispatch"]] if int(re.search(r"version (\d+)", said)[1]) >= 20 else [[], []]
    assert found == [["--depth"], *words]


@DEBUGGERS
def test_an_expression_may_compare_but_not_assign(name):
    commands = (f"{COMMANDS[name]} pc {text}" for text in ("$sp=0", "$sp<<=1", "$sp++", "($sp>=0)+($sp==0)+($sp!=0)"))
    *refused, compared = in_debugger(name, *commands, core=things_core(25, *INLINING))
    assert all("would change the process" in text for text in refused)
    assert "0x2" in compared
