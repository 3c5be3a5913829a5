"""`break` where Java and C meet: through JNI, JNA and FFM, in both directions. The debugger says where it stopped."""

import re
from pathlib import Path

import pytest

from tests.support import tools
from tests.support.debuggers import in_debugger, in_gdb
from tests.support.live import started
from tests.support.lldbs import lldb_of
from tests.support.matrix import wide
from tests.support.programs import Program, java_command
from tests.support.things import THINGS

JNA = "/usr/share/java/jna.jar"
MAPPING = Program(("Mapping.java", "crossings.c"), cflags=("-O0", "-g"), javac_options=("-cp", JNA))
LINKING = Program(("Linking.java", "crossings.c"), cflags=("-O0", "-g"))
RUN = {"gdb": "run", "lldb": "process launch -i /dev/null -o /dev/null -e /dev/null"}
NEWEST = {"gdb": tools.current_gdb, "lldb": lambda: lldb_of(22)}
_STOP = re.compile(
    r"hit (?:Temporary b|B)reakpoint (\d+)[.\d]*, (?:0x\w+ in )?([\w:]+)"
    # lldb also lists a thread that was at a breakpoint at that moment, and was not wanted there.
    r"|\* thread .*stop reason = (?:one-shot )?breakpoint (\d+).*\n +frame #0: \w+ [^`]+`(?:::)?([\w:]+)"
)


def with_jar(command, jar, native_folder_property):
    (folder,) = {library.parent for library in Path("/usr/lib").glob("*/jni/libjnidispatch.system.so")}
    java, *words = command
    words[words.index("-cp") + 1] += f":{jar}"
    return [java, f"-D{native_folder_property}={folder}", *words]


def jna_command(version, program=MAPPING):
    return with_jar(java_command(program, version, ["-XX:TieredStopAtLevel=1"]), JNA, "jna.boot.library.path")


def number_in(output):
    return int(re.findall(r"^Breakpoint (\d+) (?:waits|stops|is in)", output, re.M)[0])


def stops_in(outputs):
    """The breakpoint's number and the function of each stop. The C library has many names for strlen."""
    found = [[part for part in stop if part] for stop in _STOP.findall("\n".join(outputs))]
    return [(int(number), "strlen" if "strlen" in function else function) for number, function in found]


def session(name, wanted, commands, newest=False, **options):
    """Sets breakpoints and runs commands. Gives the breakpoints' numbers, and what each command printed."""
    setting = ["WALK signals", *(f"WALK break {text}" for text in wanted)]
    outputs = in_debugger(name, *setting, *commands, **options, **({name: NEWEST[name]()} if newest else {}))
    return [number_in(output) for output in outputs[1 : len(setting)]], outputs[len(setting) :]


@pytest.mark.parametrize(
    ("name", "version", "newest"),
    [("gdb", 17, False), *wide(("lldb", 17, False), ("gdb", 8, True), ("lldb", 25, True))],
)
def test_jna_from_the_start(name, version, newest):
    wanted = "Sums.add", "Direct.negate", "LibC.strlen", "--callbacks", "Direct.plain", "Sums.absent", "Nowhere.add"
    commands = RUN[name], "WALK break --next-native", *["continue"] * 9
    numbers, outputs = session(name, wanted, commands, newest, program=jna_command(version))
    add, negate, strlen, callback, plain, absent, nowhere = numbers
    rest = [(negate, "sums_negate"), (strlen, "strlen"), (callback, "jni_CallObjectMethod")]
    first = (add, "sums_add")
    assert stops_in(outputs) == [first, (number_in(outputs[1]), "sums_square"), *rest, first, *rest]
    assert f"Breakpoint {plain} will never be hit: Direct.plain is not native" in outputs[0]
    assert re.search(rf"Breakpoint {absent} .* there is no method Sums.absent; .* methods are add, ", outputs[0])
    assert f"Breakpoint {nowhere} was never hit: no class Nowhere was loaded" in outputs[-1]
    assert "".join(outputs).count("was never hit") == 1


@pytest.mark.parametrize(("name", "version", "newest"), wide(("gdb", 25, True), ("lldb", 25, False)))
def test_ffm_from_the_start(name, version, newest):
    """sums_apply calls sums_square too, and the JVM calls strlen, which must not stop."""
    wanted = "Linking.plus", "sums_square", "strlen", "--callbacks", "Linking.twice"
    commands = RUN[name], "continue", "continue", "WALK break --next-native", *["continue"] * 7
    numbers, outputs = session(name, wanted, commands, newest, program=java_command(LINKING, version))
    *calls, upcall = zip(numbers, ("sums_add", "sums_square", "strlen", "UpcallLinker::on_entry"))
    assert stops_in(outputs) == [*calls, (number_in(outputs[3]), "sums_apply"), upcall, *calls, upcall]
    assert f"Breakpoint {numbers[-1]} will never be hit" in outputs[0] and "exited" in outputs[-1]


@pytest.mark.parametrize(("name", "newest"), wide(("gdb", False), ("gdb", True), ("lldb", False)))
def test_a_library_that_is_unloaded_and_loaded_again(name, newest):
    program = jna_command(17, Program(("Reloading.java", "crossings.c"), (), MAPPING.cflags, MAPPING.javac_options))
    (add,), outputs = session(name, ["Sums.sums_add"], [RUN[name], "continue", "continue"], newest, program=program)
    assert stops_in(outputs) == [(add, "sums_add")] * 2
    assert not re.search("Cannot insert|never hit|Error", "".join(outputs))
    # On a busy machine, lldb may lose its server as the JVM's threads end. A crash would be a stop.
    assert re.search("exited (normally|with status = (0|-1 .* lost connection))", outputs[-1])


@pytest.mark.parametrize("name", wide("gdb", "lldb"))
@pytest.mark.parametrize("bridge", ["JNA", "FFM"])
def test_functions_that_were_bound_before_the_debugger_came(name, bridge, tmp_path):
    wanted = ("Sums.add", "Direct.square", "strlen") if bridge == "JNA" else ("Linking.plus", "sums_square")
    with started(jna_command(21) if bridge == "JNA" else java_command(LINKING, 25), tmp_path) as jvm:
        order = f"{'python' if name == 'gdb' else 'script'} open('/proc/{jvm.pid}/fd/0', 'wb', 0).write(b'go\\n')"
        numbers, outputs = session(name, wanted, [order, *["continue"] * len(wanted), "detach"], pid=jvm.pid)
        assert jvm.process.wait(120) == 0
    assert stops_in(outputs) == list(zip(numbers, ("sums_add", "sums_square", "strlen")))


@pytest.mark.parametrize(("name", "newest"), [("gdb", True), *wide(("gdb", False), ("lldb", False), ("lldb", True))])
def test_crossing_both_ways_through_jni(name, newest):
    """One number serves both overloads. The JDK's own calls into Java do not stop."""
    wanted = "Things.weigh", "Scale.registered", "--callbacks", "java.io.BufferedReader.readLine"
    commands = RUN[name], "continue", "finish", "next", "continue", "continue", "WALK break --next-native", "continue"
    numbers, outputs = session(name, wanted, [*commands, "kill"], newest, program=java_command(THINGS, 17, ["-Xint"]))
    weigh, registered, callback, plain = numbers
    assert stops_in(outputs) == [
        (weigh, "Java_Things_weigh__I"),
        (weigh, "Java_Things_weigh___3Ljava_lang_String_2J"),
        (registered, "on_the_scale"),
        (callback, "jni_CallStaticVoidMethodV"),
        (number_in(outputs[6]), "Java_Things_inspect"),
    ]
    assert "break --next-native" in outputs[3] and "Cannot find bounds" not in outputs[3]
    assert "C code calls back into Java: static void Things.dispatch(Things$Order)" in outputs[5]
    assert f"Breakpoint {plain} will never be hit" in outputs[5]


@pytest.mark.parametrize("name", ["gdb", *wide("lldb")])
def test_an_inherited_method_and_a_class_that_is_named_like_the_jdks(name):
    program = java_command(Program(("Heirs.java", "heirs.c"), cflags=("-O0", "-g")), 17, ["-Xint"])
    (size, clear), outputs = session(name, ["Sub.size", "Buffer.clear"], [RUN[name], "continue"], program=program)
    assert stops_in(outputs) == [(size, "Java_Heirs_00024Base_size"), (clear, "Java_Heirs_00024Buffer_clear")]
    assert "since java.nio.Buffer.clear is not native" in outputs[0] and "never" not in "".join(outputs)


@pytest.mark.parametrize("gdb", [tools.gdb, tools.current_gdb, *wide(tools.gdb_with_python39)])
def test_gdb_keeps_one_breakpoint_from_run_to_run(gdb, tmp_path):
    """The places are one function of the C library's and one of the program's, at addresses that change."""
    (tmp_path / "main.c").write_text(
        "#include <stdio.h>\nvoid start(void) {}\nstatic void own(int n) {}\n"
        'int main() { start(); puts("a"); puts("b"); own(1); }\n'
    )
    tools.run("cc", "-g", "main.c", cwd=tmp_path)
    (tmp_path / "script.py").write_text(
        "from dbgplugin.frontends.gdb import plugin\n"
        "ours = plugin.load().debugger.breakpoints()\n"
        "number = ours.create('both', [], None)\n"
        "places = lambda: [int(gdb.parse_and_eval(f'(long)&{name}')) for name in ('puts', 'own')]\n"
        "ours.set_hooks({'start': lambda hit: ours.extend(number, 'both', places())})\n"
    )
    commands = "set disable-randomization off", "source script.py", "ignore 1 1", "run", "continue", "continue", "run"
    outputs = in_gdb(*commands, "run", "kill", "info breakpoints", program=["./a.out"], gdb=gdb(), cwd=tmp_path)
    stops = [re.findall(r"Breakpoint (\d)[.\d]*, \w*(puts|own)", output) for output in outputs[3:8]]
    own = "2" if "a number of its own" in outputs[3] else "1"
    assert stops == [[("1", "puts")], [(own, "own")], [], [("1", "puts")], [("1", "puts")]]
    assert re.search(r"^1 +breakpoint +keep y +<PENDING> +both", outputs[-1], re.M)


@pytest.mark.wide
def test_gdb_runs_the_commands_and_the_condition_of_a_breakpoint_that_is_bound_late(tmp_path):
    script = "condition 2 value == 2\ncommands 2\njstack-walk locals round\ncontinue\nend\nrun\n"
    (tmp_path / "script").write_text(script)
    _, (said,) = session("gdb", ["Direct.negate"], [f"source {tmp_path / 'script'}"], program=jna_command(17))
    assert re.findall(r"^number = (\d)", said, re.M) == ["2"] and "exited normally" in said
