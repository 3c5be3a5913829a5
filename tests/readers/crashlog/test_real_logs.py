"""Logs that real JVMs wrote, held against the cores of the same crashes and against their own text."""

import re
import shutil

import pytest

import dbgplugin
from tests.support.cli import frame_names, jstack_walk
from tests.support.cores import core
from tests.support.crash_logs import crash_log, explained, names
from tests.support.deaths import ENDINGS, ROOMY_MALLOC, line_of
from tests.support.matrix import wide
from tests.support.new_jdks import NEWEST, new_jdk
from tests.support.oracles import hs_err_fault, hs_err_frames
from tests.support.programs import SPECIMENS, ZOO, build, jni_includes
from tests.support.tools import jdk, run

NATIVE = ["zoo_fault", "zoo_act", "Java_Zoo_inC"]


def home(version):
    return new_jdk(version) if version == NEWEST else version


def moved_log(folder, version=17):
    """Zoo's JNI crash, as it is on a machine that does not have its library."""
    path = folder / "hs_err.log"
    path.write_text(core(version).hs_err.replace(str(build(ZOO, version)), "/opt/zoo"))
    return path


def rebuilt_zoo(folder, *options):
    run("cc", "-shared", "-fPIC", *jni_includes(jdk(17)), SPECIMENS / "zoo.c", *options, "-o", folder / "libzoo.so")


@pytest.mark.parametrize("end", ["jni", "unsafe"])
@pytest.mark.parametrize("version", [8, 25, *wide(11, 17, 21, NEWEST)])
def test_a_log_gives_what_the_core_of_its_crash_does(version, end):
    sample = core(home(version), end)
    logged = dbgplugin.explain(sample.folder / "hs_err.log")
    walked = dbgplugin.walk_core(sample.path, thread="zoo-crash")
    assert (logged.source, logged.pid) == ("crash-log", walked.pid)
    for field in ("tid", "signal", "code", "address", "cause", "registers", "instruction"):
        if (field, end) != ("cause", "unsafe"):  # only a core shows that the access was Unsafe's
            assert getattr(logged.crash, field) == getattr(walked.crash, field)
    for field in ("version", "arch", "name", "collector", "build"):
        assert getattr(logged.jvm, field) == getattr(walked.jvm, field)
    assert set(walked.jvm.flags) - set(logged.jvm.flags) <= {"-XX:-BackgroundCompilation"}

    ours, theirs = logged.threads[0], walked.threads[0]
    assert (ours.name, ours.daemon, ours.address, ours.gaps) == (theirs.name, theirs.daemon, theirs.address, ())
    remaining = iter(theirs.frames[walked.crash.frame :])
    for frame in ours.frames:
        same = next(other for other in remaining if other.name == frame.name or other.kind != "inlined")
        assert (same.name, same.kind) == (frame.name, frame.kind)
        assert frame.pc in (0, same.pc) or frame.kind == "jni"
        assert frame.line in (None, same.line) and frame.bci in (None, same.bci)
    assert {"zoo-sleeping", "VM Thread"} <= {thread.name for thread in logged.threads}

    (group,) = dbgplugin.triage([sample.folder / "hs_err.log"]).groups
    (both,) = dbgplugin.triage([sample.folder]).groups
    assert (both.signature, both.cores, both.logs) == (group.signature, (str(sample.path),), group.cores)


def test_the_library_gives_the_callers_and_inlined_methods_that_the_log_lacks():
    sample = core(25)
    assert [frame["symbol"] for frame in hs_err_frames(sample.hs_err)] == ["zoo_fault"]
    report = explained(sample.folder / "hs_err.log")
    thread = report["threads"][0]
    assert frame_names(thread)[:8] == [*NATIVE, "Zoo.inC", "Zoo.inner", "Zoo.middle", "Zoo.outer", "Zoo.warmThen"]
    assert (thread["frames"][0]["file"], thread["frames"][0]["line"]) == ("zoo.c", line_of("zoo.c", "*nowhere = 1"))
    assert (report["crash"]["blame"], report["crash"]["cause"]["kind"]) == (0, "null-pointer")
    assert report["crash"]["pointees"]["r15"] == {"kind": "thread", "name": "zoo-crash", "tid": thread["tid"]}
    assert report["warnings"] == []
    text = jstack_walk("explain", sample.folder / "hs_err.log").stdout
    assert re.search(r"Blame: +#0 zoo_fault.*\nCalled by: #3 Zoo.inC", text)
    assert "Instruction: mov dword ptr [rax], 1" in text


def test_without_its_library_a_log_has_a_gap_and_still_joins_the_cores_of_its_crash(tmp_path):
    report = dbgplugin.explain(moved_log(tmp_path))
    thread = report.threads[0]
    assert (names(report)[:2], thread.gaps, thread.complete) == (["zoo_fault", "Zoo.inC"], (1,), False)
    assert re.match("not found.*: libzoo.so; put a copy", report.warnings[0])
    (group,) = dbgplugin.triage([tmp_path, core(17, "jni", ["-XX:+UseSerialGC"]).folder / "hs_err.log"]).groups
    assert (group.signature, len(group.cores)) == ("SIGSEGV in " + " < ".join(NATIVE), 2)


def test_a_library_is_known_by_its_bytes_and_not_by_its_name(tmp_path):
    log = moved_log(tmp_path)
    rebuilt_zoo(tmp_path, "-O1", "-g")
    report = dbgplugin.explain(log)
    assert names(report)[:2] == ["zoo_fault", "Zoo.inC"]
    assert re.match("found only in a different build.*: libzoo.so", report.warnings[0])
    shutil.copy(build(ZOO, 17) / "libzoo.so", tmp_path / "unpacked1234.tmp")
    report = dbgplugin.explain(log)
    assert [(frame.name, frame.module) for frame in report.threads[0].frames[:3]] == [(n, "libzoo.so") for n in NATIVE]


def test_a_library_that_cannot_be_checked_is_called_so(tmp_path):
    log = moved_log(tmp_path)
    log.write_text(log.read_text().partition("Instructions:")[0])
    report = dbgplugin.explain(log, lib_paths=[build(ZOO, 17)])
    assert names(report)[:4] == [*NATIVE, "Zoo.inC"]
    assert any(re.match("used unverified.*: libzoo.so", warning) for warning in report.warnings)


def test_frames_that_the_log_has_only_as_offsets_get_names_lines_and_inlines(tmp_path):
    text = crash_log(25, "null").read_text()
    (tmp_path / "log").write_text(re.sub(r"(?m)^((?:# )?C  \[.*?\]).*", r"\1", text))
    top = dbgplugin.explain(tmp_path / "log").threads[0].frames[0]
    assert (top.symbol, top.line) == ("store::null_row", line_of("deaths.cpp", "void null_row"))
    assert top.inlines[-1].symbol == "store::first_size"


def _deaths(version):
    return [
        (version, "call", "bad-call", "null function pointer", "store::null_call"),
        (version, "mapped", "truncated-file", "segment.dat", "store::shrunk_file"),
        (version, "heap", "out-of-memory", "Java heap space", "Deaths.exhaustHeap"),
    ]


@pytest.mark.parametrize(
    ("version", "way", "kind", "words", "blamed"),
    [_deaths(8)[0], *_deaths(25), *wide(*_deaths(8)[1:], *_deaths(11), *_deaths(17), *_deaths(21), *_deaths(NEWEST))],
)
def test_the_rules_for_cores_find_a_logs_cause(version, way, kind, words, blamed):
    log = crash_log(home(version), way)
    report = dbgplugin.explain(log)
    crash = report.crash
    assert (crash.cause.kind, names(report)[crash.blame]) == (kind, blamed)
    assert words in crash.cause.text
    java = [f"{frame['class']}.{frame['method']}" for frame in hs_err_frames(log.read_text(), "Java frames")[:-1]]
    assert [frame.name for frame in report.threads[0].frames if frame.method] == java
    if way == "heap":  # the error's place is written beside a frame that only prints the log
        assert (report.threads[0].frames[0].file, crash.evidence.file) == (None, None if version == 8 else "debug.cpp")
    if way == "call":  # newer JDKs list the caller as if it had faulted
        assert (report.threads[0].frames[0].pc, crash.address) == (0, 0)
        assert names(report)[1:4] == ["store::null_call", "store::dispatch", "Java_Deaths_die"]


@pytest.mark.parametrize("version", [25, *wide(8, 17)])
def test_a_compiler_threads_crash_names_its_method(version):
    log = crash_log(version, "compiler", ENDINGS)
    report = dbgplugin.explain(log)
    assert (report.crash.cause.kind, report.threads[0].compiling) == ("jvm-error", "Endings.compileMe")
    assert report.crash.address == int(hs_err_fault(log.read_text())["address"], 16)


def test_an_internal_error_has_its_place_and_message():
    flags = ["-XX:+UnlockDiagnosticVMOptions", "-XX:AbortVMOnException=java.lang.IllegalMonitorStateException"]
    log = crash_log(25, "internal", ENDINGS, flags)
    report = dbgplugin.explain(log)
    place = re.search(r"Internal Error \((.*?)\)", log.read_text())[1]
    assert (report.crash.signal, report.crash.cause.kind) == (None, "jvm-error")
    assert f"{place}: fatal error: Saw java.lang.IllegalMonitorStateException" in report.crash.cause.text


@pytest.mark.parametrize("version", [21, *wide(11, 25)])
def test_a_failed_allocation_has_its_size_in_the_log_and_on_the_console(version):
    log = crash_log(version, "native-memory", ENDINGS, ["-Xms4m"], ROOMY_MALLOC)
    size = int(re.search(r"failed to \w+ (\d+) bytes", log.read_text())[1])
    for path in (log, log.with_name("threads.txt"), log.parent):
        crash = dbgplugin.explain(path).crash
        assert (crash.cause.kind, crash.evidence.size) == ("out-of-memory", size)
    assert any(note.startswith("Free at the time") for note in dbgplugin.explain(log).notes)
    assert [group.cores for group in dbgplugin.triage([log.parent]).groups] == [(str(log),)]


def test_a_second_fault_or_a_timeout_is_reported_as_a_loss(tmp_path):
    text = core(17).hs_err.partition("Register to memory mapping")[0]
    endings = {
        "\n[error occurred during error reporting (printing register info), id 0xb, SIGSEGV (0xb)]\n": "crashed again",
        "\n------ Timeout during error reporting after 120 s. ------\n": "ran out of time",
        "": "is cut short",
    }
    for ending, words in endings.items():
        (tmp_path / "log").write_text(text + ending)
        report = dbgplugin.explain(tmp_path / "log")
        assert (report.crash.cause.kind, names(report)[0]) == ("null-pointer", "zoo_fault")
        assert words in " ".join(report.warnings)


def test_what_bears_on_the_cause_is_shown_and_secrets_only_when_asked_for(tmp_path):
    agent = "-agentlib:jdwp=transport=dt_socket,server=y,suspend=n,address=127.0.0.1:0,onthrow=Hush1,launch=Hush2"
    flags = [agent, "-Dpassword=Hush3", "-XX:OnOutOfMemoryError=Hush4", "-Xcheck:jni"]
    text = crash_log(11, "handler-chains", ENDINGS, flags, {"CLASSPATH": "Hush5"}).read_text()
    container = "memory_limit_in_bytes: 524288 k\nmemory_usage_in_bytes: 393216 k\n"
    (tmp_path / "log").write_text(text.replace("\nOS:", f"\n{container}OS:"))
    for form in ([], ["--json"]):
        shown = jstack_walk("explain", tmp_path / "log", *form).stdout
        assert "Hush" not in shown
        assert "memory limit is 512 MiB, of which 384 MiB was in use" in shown
        assert "handler for SIGSEGV had been replaced or changed by other code" in shown
        assert "into the JVM: jdwp" in shown
        assert "With -Xcheck:jni" in shown and "-XX:MaxHeapSize=33554432" in shown
    asked = explained(tmp_path / "log", "--environment")
    assert asked["environment"]["CLASSPATH"] == "Hush5"
    assert "-Dpassword=Hush3" in asked["command_line"] and "cores" in asked["host"]
