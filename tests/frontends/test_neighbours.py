"""The plugin beside other tools: a JDWP debugger, OpenJDK's own unwinder, gdb's DAP and MI, and a real library."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.frontends.test_crossings import RUN, session, stops_in, with_jar
from tests.frontends.test_ides import CALLS, calls_in
from tests.support import tools
from tests.support.cache import CHECKOUT, cached
from tests.support.dap import adapter
from tests.support.debuggers import in_gdb
from tests.support.foreign_jdks import unpack
from tests.support.live import live_jvm, until, wait_for
from tests.support.programs import SPECIMENS, Program, java_command
from tests.support.things import INLINING, THINGS, line_of

pytestmark = pytest.mark.wide
AGENT = "-agentlib:jdwp=transport=dt_socket,server=y,suspend=n,address=127.0.0.1:0"
PLUGIN = "-nx", "-ix", CHECKOUT / "gdb_init.py", "-iex", "set debuginfod enabled off"


def test_jdb_steps_java_lines_into_a_breakpoint_of_gdbs(tmp_path):
    line, ready, log = line_of("Things.java", "// the call into C"), tmp_path / "ready", tmp_path / "jdb.txt"
    commands = ["jstack-walk signals", "jstack-walk break Things.inspect", f"shell touch {ready}", "continue", "bt"]
    commands += ["jstack-walk frame ship", "jstack-walk print label", "set var outer_local = 0", "detach"]
    with live_jvm(21, THINGS, [AGENT]) as jvm, ThreadPoolExecutor() as pool, log.open("w") as sink:
        port = re.search(r"address: (\d+)", jvm.log.read_text())[1]
        words = tools.jdk(21) / "bin/jdb", "-J-XX:TieredStopAtLevel=1", "-attach", f"127.0.0.1:{port}"
        with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=sink, stderr=sink, text=True) as jdb:

            def ask(command, answer):
                print(command, file=jdb.stdin, flush=True)
                wait_for(log, answer, jdb)

            try:
                ask(f"stop at Things:{line - 1}", "Set breakpoint")
                in_c = pool.submit(in_gdb, *commands, pid=jvm.pid)
                until(lambda: ready.exists() or in_c.done())
                jvm.order("go")
                wait_for(log, f"line={line - 1} ", jdb)
                ask("next", f"line={line} ")
                ask("print label", 'label = "blue widget"')
                ask("next", "")
                *_, stop, backtrace, _, label, _, _ = in_c.result()
                wait_for(log, f"line={line + 1} ", jdb)
            finally:
                jdb.kill()
                jvm.process.kill()
    assert stops_in([stop]) == [(2, "Java_Things_inspect")]
    assert re.search(rf"Things.ship \[interpreted\] \(\) at \S*Things.java:{line}\n", backtrace)
    assert label == 'label = "blue widget"'


def debians_jdk():
    """Its root, with the debug symbols and the script for gdb."""
    architecture = tools.run("dpkg", "--print-architecture").stdout.strip()
    packages = "openjdk-17-jre-headless", "openjdk-17-dbg"
    return cached("jdks/17-debian-dbg", lambda folder: unpack((architecture, "bookworm"), packages, folder))


def test_beside_the_unwinder_that_debian_loads_with_openjdk():
    """Its script fails to register in Debian's own gdb 13, so this takes the newest."""
    root = debians_jdk()
    (java,), (script,) = root.glob("usr/lib/jvm/java-17-*/bin/java"), root.rglob("server/libjvm.so-gdb.py")
    commands = [
        f"set debug-file-directory {root}/usr/lib/debug",
        "jstack-walk signals",
        "jstack-walk break Things.relay",
    ]
    commands += ["run", f"source {script}", "enable unwinder global OpenJDK", "jstack-walk break --next-native"]
    commands += ["continue", "bt", "jstack-walk bt off", "bt", "jstack-walk bt on", "bt", "up 2"]
    commands += ["jstack-walk print attempt", "kill"]
    program = [java, *java_command(THINGS, 17, INLINING)[1:]]
    *_, ours, _, theirs, _, again, _, attempt, _ = in_gdb(*commands, program=program, gdb=tools.current_gdb())
    assert calls_in(ours.replace(" () at", " at")) == CALLS and again == ours
    assert "[inlined] Things.ship" in theirs and "[inlined] Things.ship" not in ours
    assert attempt == "attempt = 7"


def test_the_newest_gdbs_dap(tmp_path):
    program, *arguments = java_command(THINGS, 25, INLINING)
    setup = f"directory {SPECIMENS}", "jstack-walk signals", "jstack-walk break Things.Scale.registered"
    words = [word for command in setup for word in ("-ex", command)]
    with adapter(tools.current_gdb(), "-i", "dap", *PLUGIN, *words) as ide:
        thread = ide.start("launch", program=program, args=arguments, cwd=str(tmp_path))

        def frames():
            return ide.ask("stackTrace", threadId=thread)["stackFrames"]

        def console(command, frame):
            return ide.ask("evaluate", expression=f"jstack-walk {command}", frameId=frame["id"], context="repl")[
                "result"
            ]

        first = frames()
        assert "on_the_scale" in first[0]["name"]
        main = next(frame for frame in first if frame["name"].startswith("Things.main"))
        assert main["source"]["path"] == str(SPECIMENS / "Things.java")
        assert main["line"] == line_of("Things.java", "Scale.registered();")
        ide.ask("scopes", frameId=main["id"])
        assert console("print order.items[1]", main).strip() == 'order.items[1] = "washer"'
        console("break --next-native", first[0])
        ide.ask("continue", threadId=thread)
        ide.event("stopped")
        second = frames()[0]
        assert "Java_Things_spoil" in second["name"] and ide.variables(second)["doomed"].endswith('"doomed"')


def test_the_newest_gdbs_mi_reports_the_number_that_break_gave():
    commands = [f'-interpreter-exec console "jstack-walk {words}"' for words in ("signals", "break Scale.registered")]
    commands += ["-inferior-tty-set /dev/null", "-exec-run", "-enable-frame-filters", "-stack-list-frames", "-gdb-exit"]
    words = tools.current_gdb(), "--interpreter=mi", *PLUGIN, "--args", *java_command(THINGS, 25, ["-Xint"])
    said = tools.run(*words, input="\n".join(commands) + "\n").stdout
    number = re.search(r"Breakpoint (\d+) waits", said)[1]
    assert re.findall(r'^\*stopped,reason="breakpoint-hit".*?bkptno="(\d+)".*?func="(\w+)', said, re.M) == [
        (number, "on_the_scale")
    ]
    assert 'func="Things.main [interpreted]"' in said and "Python Exception" not in said


@pytest.mark.parametrize("name", RUN)
def test_sqlite_on_the_systems_stripped_jdk(name):
    jar = "/usr/share/java/sqlite-jdbc.jar"
    command = java_command(Program(("Query.java",), javac_options=("-cp", jar)), 11)
    program = [tools.program("java"), *with_jar(command, jar, "java.library.path")[1:]]
    commands = [RUN[name], "WALK locals main", "WALK print rows", "WALK frame NativeDB.prepare", "WALK print pointer"]
    commands += ["WALK break --callbacks", "continue", "WALK break --next-native", "continue", "kill"]
    wanted = "NativeDB.prepare_utf8", "org.sqlite.JDBC.connect"
    (prepare, plain), outputs = session(name, wanted, commands, program=program)
    assert stops_in(outputs)[0] == (prepare, "Java_org_sqlite_core_NativeDB_prepare_1utf8")
    assert f"Breakpoint {plain} will never be hit" in outputs[0]
    assert outputs[2] == 'rows = ["one"]' and re.fullmatch(r"pointer = 0x\w+ \(\d+\) -> native memory: .*", outputs[4])
    assert "calls back into Java: void org.sqlite.Function.xFunc()" in outputs[6]
    assert stops_in(outputs)[-1][1] == "Java_org_sqlite_core_NativeDB_result_1int"
