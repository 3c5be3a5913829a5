"""Awkward stacks and crashes, against the JVM's thread dump and crash log."""

from functools import cache
from itertools import groupby

import pytest

from tests.support.cli import core_report, frame_names, jstack_walk, thread_named
from tests.support.cores import core
from tests.support.debuggers import in_debugger, report_in
from tests.support.oracles import hs_err_fault, hs_err_frames, wrong_threads
from tests.support.programs import MISHAPS, Program, java_command

FLAGS = (
    "-XX:MaxJavaStackTraceDepth=10000",
    "-XX:-TieredCompilation",
    "-XX:CompileCommand=quiet",
    "-XX:CompileCommand=dontinline,*::waitIf",
)
DEEP = "mishap-tiefe-\U0001d4b9-深"
CRASHES = [(8, "arraycopy"), (25, "arraycopy"), (17, "null-call"), (21, "overflow")]


@cache
def crashed(version, end):
    made = core(version, end, FLAGS, MISHAPS)
    return made, core_report(made.path)


def dump_text(made):
    """The JVM writes a supplementary character in a method's name as two encoded surrogates."""
    text = (made.folder / "threads.txt").read_bytes().decode("utf-8", "surrogatepass")
    return text.encode("utf-16", "surrogatepass").decode("utf-16")


def from_fault(report):
    thread = report["threads"][0]
    assert (thread["name"], thread["complete"]) == ("crash", True)
    return {**thread, "frames": thread["frames"][report["crash"]["frame"] :]}


@pytest.mark.parametrize(("version", "end"), CRASHES)
def test_deep_and_redefined_stacks_equal_the_dump(version, end):
    made, report = crashed(version, end)
    assert wrong_threads(report, dump_text(made), (DEEP, "mishap-new", "mishap-signals", "mishap-deopt")) == []
    assert frame_names(thread_named(report, DEEP)).count("Mishaps$Größe.\U0001d4b9ive") == 2501


@pytest.mark.parametrize(("version", "end"), CRASHES)
def test_each_version_of_a_redefined_method_has_its_own_lines(version, end):
    """The JVM's own dump has the old line only in JDK 8; later ones say "Unknown Source"."""
    _, report = crashed(version, end)
    old, new = (
        next(frame for frame in thread_named(report, name)["frames"] if frame.get("method") == "stay")
        for name in ("mishap-old-version", "mishap-new-version")
    )
    assert (old["line"], old["redefined"]) == (23, True)
    assert (new["line"], "redefined" in new) == (29, False)


@pytest.mark.parametrize(("version", "end"), CRASHES)
def test_a_deoptimized_frame_keeps_its_inlined_methods(version, end):
    frames = thread_named(crashed(version, end)[1], "mishap-deoptimized")["frames"]
    (dependent,) = (frame for frame in frames if frame.get("method") == "dependent")
    assert (dependent["kind"], dependent["deoptimized"]) == ("inlined", True)


def test_nested_signals_on_an_alternate_stack():
    thread = thread_named(crashed(17, "null-call")[1], "mishap-signals")
    ours = [name for name in frame_names(thread) if "ishap" in name or name == "<signal>"]
    assert thread["complete"]
    assert ours[:6] == [
        *("mishap_inner_handler", "<signal>", "mishap_outer_handler", "<signal>"),
        *("Java_Mishaps_nestSignals", "Mishaps.nestSignals"),
    ]


@pytest.mark.parametrize("version", [8, 25])
def test_crash_in_an_arraycopy_stub(version):
    made, report = crashed(version, "arraycopy")
    thread = from_fault(report)
    stub = thread["frames"][0]
    assert (report["crash"]["signal"], report["crash"]["address"]) == ("SIGSEGV", "0x40")
    assert stub["kind"] == "stub"
    assert report["crash"]["unsafe_call"].endswith("Unsafe.copyMemory")
    assert stub["symbol"].startswith("jlong_disjoint_arraycopy")
    if version > 8:  # which reports this fault as an internal error, without the stub
        assert f"StubRoutines::{stub['symbol']}" == hs_err_frames(made.hs_err)[0]["symbol"]
        assert stub["pc"] == hs_err_fault(made.hs_err)["pc"]
    assert [name for name in frame_names(thread) if name.startswith("Mishaps.")][:2] == [
        "Mishaps.copy",
        "Mishaps.crashInArraycopy",
    ]


def test_a_call_with_no_debug_record_has_the_callers_that_the_interpreter_shows():
    def callers(*flags):
        report = core_report(core(25, "crash", flags, Program(("Segments.java",))).path)
        return [(frame["method"], frame["line"]) for frame in report["threads"][0]["frames"] if "method" in frame][::-1]

    interpreted, compiled = callers("-Xint"), callers()
    shared = [method for method, _ in interpreted].index("copyMemoryInternal")
    assert compiled[:shared] == interpreted[:shared]


def test_a_thread_that_has_only_just_been_cloned_has_no_caller(tmp_path):
    commands = "catch syscall clone clone3", "run", "continue", "WALK --json", "set $rax = 0", "WALK --json"
    *_, parent, _, child = in_debugger("gdb", *commands, program=java_command(MISHAPS, 17), cwd=tmp_path)
    (parent,), (child,) = report_in(parent)["threads"], report_in(child)["threads"]
    assert parent["complete"] and "main" in frame_names(parent)
    assert child["complete"] and len(child["frames"]) == 1


def test_call_through_a_null_pointer():
    made, report = crashed(17, "null-call")
    thread = from_fault(report)
    assert thread["frames"][0]["pc"] == hs_err_fault(made.hs_err)["pc"] == "0x0"
    assert frame_names(thread)[1:4] == ["mishap_call_null", "Java_Mishaps_callNull", "Mishaps.callNull"]
    assert (thread["frames"][1]["via"], thread["frames"][1]["guess"]) == ("bad-call", True)


def test_stack_overflow_in_c():
    made, report = crashed(21, "overflow")
    names = frame_names(from_fault(report))
    assert names.count("mishap_recurse") > 5000
    assert [name for name, _ in groupby(names)][:3] == [
        "mishap_recurse",
        "Java_Mishaps_overflowInC",
        "Mishaps.overflowInC",
    ]
    assert len(jstack_walk("core", made.path, "--thread", "crash").stdout.splitlines()) < 60
