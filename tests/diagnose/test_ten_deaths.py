"""The ten deaths of Deaths.java, against the specimen's source and what the process itself said."""

import json
import re
import shlex
import sys
from dataclasses import replace
from functools import cache

import pytest

import dbgplugin
from tests.support.cache import CHECKOUT
from tests.support.cli import core_report, jstack_walk
from tests.support.cores import write_core
from tests.support.deaths import DEATHS, FLAGS, blamed, death, line_of
from tests.support.debuggers import in_debugger, report_in
from tests.support.hangs import stripped_jdk
from tests.support.matrix import wide
from tests.support.programs import java_command
from tests.support.release import FIRST_RELEASE, released
from tests.support.tools import run

# The kind, words of the cause, the blamed function, and the text on its line.
WAYS = {
    "null": ("null-pointer", "A read went through a null pointer, at offset 8", "store::null_row", "void null_row"),
    "assert": ("assertion", 'deaths.cpp:27: sink > 0 && "the table is open"', "store::failed_assert", "assert(sink"),
    "throw": (
        "uncaught-exception",
        "out_of_range was not caught: row 41 is past the end",
        "store::uncaught",
        "throw s",
    ),
    "free": ("heap-corruption", "free(): double free detected", "store::double_free", "malloc(24)"),
    "smash": ("stack-smashing", "stack smashing detected", "store::smashed", "memset("),
    "call": ("bad-call", "null function pointer", "store::null_call", "hook();"),
    "overflow": ("stack-overflow", "1 MiB overflowed: store::overflow recursed 1,1", "store::overflow", "page[900]"),
    "mapped": ("truncated-file", "/segment.dat", "store::shrunk_file", "mapped[4096]"),
    "fatal": ("jni-fatal-error", "FatalError: the index is corrupt", "store::dispatch", "FatalError"),
    "heap": ("out-of-memory", "Java heap space", "Deaths.exhaustHeap", "hoard.add"),
}
NEXT_STEPS = {
    "null": "which pointer",
    "assert": "this condition",
    "throw": "Catch it",
    "free": "Valgrind",
    "smash": "local arrays",
    "call": "function pointer",
    "overflow": "-Xss",
    "mapped": "truncates",
    "fatal": "why it gave up",
    "heap": "-Xmx",
}
CASES = [*((25, way) for way in WAYS), *wide(*((version, way) for version in (8, 17) for way in WAYS))]


@cache
def explained(version, way):
    return dbgplugin.explain(death(version, way).path)


def verdict(report):
    return report["crash"]["cause"], report["crash"]["blame"]


@pytest.mark.parametrize(("version", "way"), CASES)
def test_the_cause_and_the_blamed_line(version, way):
    kind, words, function, source = WAYS[way]
    report = explained(version, way)
    cause, frame = report.crash.cause, blamed(report)
    assert (cause.kind, words in cause.text, frame.name) == (kind, True, function), cause
    assert frame.line == line_of(frame.file, source)
    assert [other for other, words in NEXT_STEPS.items() if words in cause.next_step] == [way]
    assert not report.findings and not report.other_crashes
    assert ("noticed later" in " ".join(cause.notes)) == (way == "free")


@pytest.mark.parametrize(("version", "way"), [(25, "null"), *wide(*((17, way) for way in WAYS))])
def test_the_first_ten_lines_have_the_answer_and_only_one_stack_follows(version, way):
    kind, words, function, _ = WAYS[way]
    path = death(version, way).path
    text = jstack_walk("explain", path).stdout
    top, line = "\n".join(text.splitlines()[:10]), blamed(explained(version, way)).line
    assert re.match(
        f"Cause: .*{re.escape(words)}.* \\[{kind}]\n(.*\\[retained]\n)?Blame: .*{function}.*:{line}\\)", top
    )
    assert f"Deaths.handle (Deaths.java:{line_of('Deaths.java', 'void handle')})" in top and "\nNext: " in top
    # gcc's own record, as addr2line and gdb show it, ends size_of one instruction before the fault.
    assert bool(re.search(r"\nInlined: .*store::first_size \(deaths.cpp:24\)", top)) == (way == "null")
    assert re.findall(r'^Thread "(.*)"', text, re.MULTILINE) == ["main"]
    assert words in jstack_walk("core", path, "--thread", "Finalizer").stdout.splitlines()[1]


@pytest.mark.parametrize(
    ("version", "way"), [(25, "fatal"), *wide((25, "heap"), (25, "null"), (8, "fatal"), (8, "heap"), (8, "null"))]
)
def test_a_stripped_jvm_changes_nothing(folder, version, way):
    command = [stripped_jdk(version) / "bin/java", *java_command(DEATHS, version, FLAGS)[1:]]
    report = dbgplugin.explain(write_core(command, folder, way, thread_dump=False).path)
    assert (report.crash.cause, blamed(report).name) == (explained(version, way).crash.cause, WAYS[way][2])


def test_a_walk_that_shows_less_has_the_same_cause():
    path, whole = death(25, "throw").path, explained(25, "throw").crash
    java = dbgplugin.walk_core(death(25, "heap").path, mode="vm")
    assert blamed(java).name == "Deaths.exhaustHeap"
    for options in ({"max_depth": 2}, {"thread": "Finalizer"}):
        crash = dbgplugin.walk_core(path, **options).crash
        assert (crash.cause, crash.blame) == (whole.cause, None)


@pytest.mark.parametrize("way", ["throw", "mapped", *wide(*sorted(WAYS.keys() - {"throw", "mapped"}))])
def test_a_slim_core_explains_the_same_with_no_other_file(tmp_path, way):
    jstack_walk("slim", death(25, way).path, "-o", tmp_path / "slim")
    words = sys.executable, "-m", "tests.support.no_files", "explain", tmp_path / "slim", "--json"
    (tmp_path / "saved").write_text(run(*words, cwd=CHECKOUT).stdout)
    report = dbgplugin.read_report(tmp_path / "saved")
    whole = explained(25, way)
    crash = replace(whole.crash, reasons=(), holder=None) if way == "heap" else whole.crash  # those take the heap
    assert (report.crash, blamed(report)) == (crash, blamed(whole))


@pytest.mark.parametrize("way", ["assert", *wide(*sorted(WAYS.keys() - {"assert"}))])
def test_what_the_first_release_saved_explains_as_far_as_it_can(tmp_path, way):
    path = death(25, way).path
    (tmp_path / "report").write_text(released("core", path, "--json", commit=FIRST_RELEASE))
    released("slim", path, "-o", tmp_path / "slim", commit=FIRST_RELEASE)
    kind, _, function, _ = WAYS[way]
    for name in ("report", "slim"):
        report = dbgplugin.explain(tmp_path / name)
        assert report.crash.cause.kind == kind
        assert blamed(report).name == function
    (group,) = dbgplugin.triage([path, tmp_path / "slim", tmp_path / "report"]).groups
    assert (group.representative, group.crash.cause) == (str(path), explained(25, way).crash.cause)
    assert group.cores == (str(path),)


@pytest.mark.parametrize(("name", "way"), [("gdb", "throw"), *wide(("lldb", "throw"), ("gdb", "fatal"))])
def test_a_debugger_explains_a_core(name, way):
    sample = death(25, way)
    text, report = in_debugger(name, "WALK explain", "WALK explain --json", core=sample)
    assert WAYS[way][1] in text.splitlines()[0]
    assert verdict(report_in(report)) == verdict(core_report(sample.path))


@pytest.mark.parametrize(
    ("name", "way"),
    [("lldb", "assert"), *wide(*((name, way) for name in ("gdb", "lldb") for way in WAYS if way != "assert"))],
)
def test_a_debugger_explains_the_process_that_it_stopped(tmp_path, name, way):
    (tmp_path / "order").write_text(f"{way}\n")
    program = java_command(DEATHS, 25, FLAGS)
    start = "process launch -i order" if name == "lldb" else f"run {shlex.join(program[1:])} < order"
    *_, report = in_debugger(name, "WALK signals", start, "WALK explain --json", program=program, cwd=tmp_path)
    crash, (kind, words, function, _) = report_in(report)["crash"], WAYS[way]
    frame = report_in(report)["threads"][0]["frames"][crash["blame"]]
    assert (crash["cause"]["kind"], frame.get("symbol") or f"Deaths.{frame['method']}") == (kind, function)
    assert words.replace("A read", "An access") in crash["cause"]["text"]


@pytest.mark.parametrize("versions", [(25,), pytest.param((8, 25), marks=pytest.mark.wide), *wide(((17, 25),))])
def test_triage_gives_each_death_a_group(versions):
    folders = [death(version, way).folder for version in versions for way in WAYS]
    groups = json.loads(jstack_walk("triage", *folders, "--json", "--jobs", 1).stdout)["groups"]
    expected = {WAYS[way][0]: sorted(str(death(version, way).path) for version in versions) for way in WAYS}
    assert (len(groups), {group["crash"]["cause"]["kind"]: group["cores"] for group in groups}) == (10, expected)
