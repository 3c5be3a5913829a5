"""Lines of Kotlin's inline functions, which the class file numbers past the end of the source."""

import re
import shutil

import pytest

from dbgplugin.formats.smap import SourceMap, SourcePosition
from tests.support.cache import cached, digest
from tests.support.cli import jstack_walk, thread_named
from tests.support.debuggers import in_gdb, report_in
from tests.support.live import started
from tests.support.programs import SPECIMENS, Program, build
from tests.support.things import line_of
from tests.support.tools import conda_environment, jdk, run

SOURCES = SPECIMENS / "Inlined.kt", SPECIMENS / "Helpers.kt"
# The attribute is kept only for an agent, and then it is read in place of the annotation.
AGENT = "-agentlib:jdwp=transport=dt_socket,server=y,suspend=n,address=127.0.0.1:0"


def frames_of(jvm):
    frames = thread_named(report_in(jstack_walk("pid", jvm.pid, "--json").stdout), "main")["frames"]
    return {frame["method"]: frame for frame in frames if "method" in frame}


def test_a_source_map_in_its_old_and_new_spellings_and_damaged():
    for call in ("7#1:20,3", "7#1,3:20"):
        text = f"SMAP\nA.kt\nKotlin\n*S Kotlin\n*F\n+ 1 A.kt\np/AKt\n2 B.kt\n*L\n1#1,19:1\n4#2,3:20\n9,2:30,2\n*S KotlinDebug\n*F\n+ 1 A.kt\np/AKt\n*L\n{call}\n*E\n"  # noqa: E501
        lines = SourceMap(text)
        written = [lines.written_at(line) for line in (5, 22, 31, 32, 25)]
        assert written == [
            SourcePosition("A.kt", 5, "p/AKt"),
            *(SourcePosition("B.kt", line, "") for line in (6, 9, 10)),
            None,
        ]
        assert [lines.called_at(line) for line in (5, 22)] == [None, SourcePosition("A.kt", 7, "p/AKt")]
    for end in range(len(text)):
        assert SourceMap(text[:end]).written_at(5) in (None, SourcePosition("A.kt", 5, "p/AKt"))


def test_a_class_made_to_look_like_kotlins(tmp_path):
    """javac puts the map among the constants, where Kotlin's annotation has it. The source's name is then changed."""
    compiled = (build(Program(("Mapped.java",)), 17) / "Mapped.class").read_bytes()
    (tmp_path / "Mapped.class").write_bytes(compiled.replace(b"Mapped.java", b"Imitated.kt"))
    with started([jdk(17) / "bin/java", "-Xmx32m", "Mapped"], tmp_path) as jvm:
        main = frames_of(jvm)["main"]
        as_dump = jstack_walk("pid", jvm.pid, "--format", "jstack").stdout
        said = re.search(r"\tat Mapped.main.*", jvm.thread_dump())[0]
    assert (main["file"], main["line"]) == ("Imitated.kt", 2)
    assert main["inlines"] == [{"symbol": "pause", "file": "Pauses.kt", "line": 40}]
    assert said in as_dump


@pytest.mark.wide
@pytest.mark.parametrize(("version", "flags"), [(8, []), (25, ["-Xcomp", "-XX:CompileOnly=shop.*::*"]), (17, [AGENT])])
def test_classes_of_the_real_compiler(version, flags, tmp_path):
    home = conda_environment("tools/kotlin", "kotlin", "openjdk=21") / "libexec/kotlin"

    def compile_into(folder):
        environment = {"JAVA_HOME": str(jdk(21)), "PATH": "/usr/bin:/bin"}
        run(home / "bin/kotlinc", "-J-XX:TieredStopAtLevel=1", "-nowarn", "-d", folder, *SOURCES, env=environment)

    classes = cached(f"builds/kotlin-{digest(*SOURCES)}", compile_into)
    path = f"{classes}:{home / 'lib/kotlin-stdlib.jar'}"
    for source in SOURCES:
        shutil.copy(source, tmp_path)
    with started([jdk(version) / "bin/java", "-Xmx32m", *flags, "-cp", path, "shop.InlinedKt"], tmp_path) as jvm:
        frames = frames_of(jvm)
        library = f"jstack-walk list viaLibrary --source-path {home / 'lib'}"
        commands = (
            "thread 2",
            "jstack-walk",
            "bt",
            "jstack-walk list viaHelper",
            library,
            "jstack-walk locals viaHelper",
        )
        _, walk, backtrace, helper, mapping, variables = in_gdb(*commands, pid=jvm.pid, cwd=tmp_path)
    calls = {"await": "// in await", "viaHelper": "of twice", "viaLambda": "// in the lambda", "viaLibrary": "of map"}
    for method, ending in calls.items():
        assert (frames[method]["file"], frames[method]["line"]) == ("Inlined.kt", line_of("Inlined.kt", ending))
    body = line_of("Helpers.kt", "// in once")
    inlines = frames["viaHelper"]["inlines"]
    assert inlines == [{"symbol": "once", "file": "Helpers.kt", "line": body}, {"symbol": "twice"}]
    assert [inline["symbol"] for inline in frames["viaLibrary"]["inlines"]] == ["mapTo", "map"]
    assert re.search(rf"Kotlin inlined +once \(Helpers.kt:{body}\)", walk)
    assert f"[in once (Helpers.kt:{body})]" in backtrace
    assert re.findall(r"^=>.*// (.*)", helper, re.M) == ["the call of twice", "in once"]
    assert re.search(r"^=> \d+ +for \(item in this\)", mapping, re.M)
    assert "input = " in variables and "$i$" not in variables
