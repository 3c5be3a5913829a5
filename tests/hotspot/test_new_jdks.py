"""JDKs 26 to 28 and GraalVM, against their own thread dumps. Only the newest release's usual flags are in every run."""

from contextlib import contextmanager

import pytest

from dbgplugin.hotspot.code.stubs import plain_stub_name
from tests.hotspot.test_locals import VARIABLES, without_addresses
from tests.hotspot.test_locks import WAITS
from tests.support.cli import core_report, jstack_walk, thread_named
from tests.support.cores import SMALL_RESERVATIONS, core, write_core
from tests.support.holdings import (
    HOLDINGS,
    dump_bodies,
    fibers,
    frames_of,
    full_report,
    holdings,
    our_dump,
    renumbered,
    waits,
)
from tests.support.matrix import wide
from tests.support.new_jdks import NEWEST, OTHERS, graalvm, home_of, new_jdk
from tests.support.oracles import wrong_threads
from tests.support.programs import Program, java_command
from tests.support.stepping import HAZARD_RUNS, MODES, step_through, step_through_hazard, step_through_yields

RELEASES = [NEWEST, *wide(*OTHERS)]
TOP_TIER = ("-XX:-TieredCompilation",)
PREVIEW = ("--enable-preview", "-XX:CompileCommand=dontinline,Values::*")
NOVELTIES = Program(("Novelties.java",))
NOVELTY_FLAGS = ("-XX:CompileCommand=exclude,Novelties::spin", "-XX:CompileCommand=dontinline,Novelties::pause")
VALUES = Program(("Values.java",), javac_options=("--enable-preview", "--release", "28"))
SETUPS = [
    (version, collector, headers)
    for version in (NEWEST, *OTHERS)
    for collector in ("Serial", "Parallel", "G1", "Z", "Shenandoah")
    for headers in ("-", "+")
]


@contextmanager
def passing_core(folder, home, program, flags, end):
    """One that no other test needs, and so is not kept."""
    made = write_core(java_command(program, home, (*SMALL_RESERVATIONS[1:], *flags)), folder, end)
    try:
        yield made
    finally:
        made.path.unlink()


def assert_locks_and_locals(made, has_moved=False):
    report = core_report(made.path, "--locals")
    ours, theirs = (dump_bodies(dump, "held-") for dump in (our_dump(made), made.dump))
    assert len(theirs) == 21
    assert renumbered(ours) == renumbered(theirs) if has_moved else ours == theirs
    assert {thread: wait for thread, wait in waits(report).items() if thread.startswith("held-")} == WAITS
    assert report["deadlocks"] == [
        ["held-cycle-a", "held-cycle-b", "held-cycle-c"],
        ["held-init-first", "held-init-second"],
    ]
    for name, dead in (("held-values", -140_000), ("held-compiled-values", "<optimised out>")):
        (frame,) = frames_of(thread_named(report, name), "values")
        assert without_addresses(frame) == {**VARIABLES, "dead": dead}
    (trap,) = frames_of(thread_named(report, "held-deoptimized"), "trap")
    assert (trap["locals"]["dropped"], trap["locals"]["kept"]) == ("<0 or optimised out>", 9)
    assert report["warnings"] == []


@pytest.mark.parametrize("name", [*RELEASES, *wide("graalvm")])
def test_zoo(name):
    made = core(home_of(name))
    report = full_report(made)
    assert wrong_threads(report, made.dump) == []
    assert all(thread["complete"] for thread in report["threads"])
    ours, theirs = (dump_bodies(dump, "zoo-") for dump in (our_dump(made), made.dump))
    assert ours | {"zoo-crash": None} == theirs | {"zoo-crash": None}
    assert (report["deadlocks"], report["warnings"]) == ([["zoo-deadlock-a", "zoo-deadlock-b"]], [])
    frames = frames_of(thread_named(report, "zoo-interpreted"), "recurse")
    assert [frame["locals"] for frame in frames] == [{"depth": depth} for depth in range(21)]
    assert report["threads"][0]["frames"][report["crash"]["blame"]]["symbol"] == "zoo_fault"


@pytest.mark.wide
@pytest.mark.parametrize(("version", "collector", "headers"), SETUPS)
def test_locks_and_locals_under_each_collector_and_header(tmp_path, version, collector, headers):
    flags = f"-XX:+Use{collector}GC", f"-XX:{headers}UseCompactObjectHeaders"
    with passing_core(tmp_path, new_jdk(version), HOLDINGS, flags, "move") as made:
        assert_locks_and_locals(made, has_moved=True)


@pytest.mark.wide
def test_locks_and_locals_with_value_objects_enabled():
    assert_locks_and_locals(holdings(new_jdk(28), ("--enable-preview",)))


@pytest.mark.parametrize("version", RELEASES)
def test_the_monitor_table_scalar_objects_and_an_unmounted_wait_for_a_class(version):
    report = full_report(core(new_jdk(version), "abort", NOVELTY_FLAGS, NOVELTIES))
    assert report["warnings"] == []
    assert thread_named(report, "new-waiter")["tid"] is None
    assert waits(report)["new-waiter"] == ("waiting-to-initialize", "Novelties$Slow", "new-initializer")
    assert report["deadlocks"] == [["new-initializer", "new-waiter"]]
    (spin,) = frames_of(thread_named(report, "new-spinner"), "spin")
    assert [(lock["relation"], lock["class"]) for lock in spin["locks"]] == [("locked", "Novelties$Inflated")]
    (scalar,) = frames_of(thread_named(report, "new-scalar"), "scalar")
    assert scalar["locks"] == [{"relation": "eliminated", "class": "Novelties$Pair"}]
    assert scalar["locals"] == {"before": 7, "after": "kept", "one": "<optimised out>", "other": "<optimised out>"}


@pytest.mark.wide
@pytest.mark.parametrize("version", [NEWEST, *OTHERS])
def test_virtual_threads(version):
    report = full_report(fibers(new_jdk(version)))
    assert sum(thread["tid"] is None and thread["complete"] for thread in report["threads"]) == 311
    assert (report["deadlocks"], report["warnings"]) == ([["fiber-cycle-a", "fiber-cycle-b", "fiber-cycle-c"]], [])


@pytest.mark.wide
@pytest.mark.parametrize("flags", [MODES["c1"], TOP_TIER, (*TOP_TIER, *MODES["mixed"])])
def test_frames_that_value_objects_enlarge(tmp_path, flags):
    with passing_core(tmp_path, new_jdk(28), VALUES, (*PREVIEW, *flags), "abort") as made:
        report = core_report(made.path, "--locals", "--virtual")
    assert (wrong_threads(report, made.dump, ("values-",)), report["warnings"]) == ([], [])
    for name in ("values-platform", "values-virtual"):
        thread = thread_named(report, name)
        steps = [(f["method"], f["locals"]["n"]) for f in thread["frames"] if f.get("method", "").startswith("step")]
        assert thread["complete"] and steps == [(f"step{level}", -1) for level in (4, 3, 2, 1, 0)]
    totals = step_through(new_jdk(28), (*PREVIEW, *flags), 900, VALUES.with_arguments("churn"), native_steps=3)
    assert (totals["wrong"], totals["levels"]) == ([], [0, 1, 2, 3, 4])


def test_a_frame_that_graal_compiled_is_deoptimised():
    flags = *TOP_TIER, "-XX:CompileCommand=dontinline,Deopt::pause"
    made = core(graalvm(), "abort", flags, Program(("Deopt.java",)))
    assert wrong_threads(core_report(made.path), made.dump, ("deopt-",)) == []
    assert "Deopt.measure (Deopt.java:15) [Graal, deoptimised]" in jstack_walk("core", made.path).stdout


@pytest.mark.wide
@pytest.mark.parametrize(("flag", "name", "other"), [("+", "Graal", "C2"), ("-", "C2", "Graal")])
def test_a_crash_is_put_down_to_the_compiler_that_made_the_code(flag, name, other):
    made = core(graalvm(), "unsafe", (*TOP_TIER, f"-XX:{flag}UseJVMCICompiler"))
    assert f" {'jvmci' if name == 'Graal' else 'c2'} Zoo." in made.hs_err.partition("Problematic frame")[2][:100]
    for command in ("explain", "core"):
        output = jstack_walk(command, made.path).stdout.replace("C2 CompilerThread", "").replace("GraalVM", "")
        assert name in output and other not in output


@pytest.mark.wide
@pytest.mark.parametrize("flags", [TOP_TIER, (*TOP_TIER, *MODES["mixed"]), MODES["c1"], MODES["interpreted"]])
@pytest.mark.parametrize("name", [28, "graalvm"])
def test_right_at_every_step(name, flags):
    totals = step_through(home_of(name), flags, steps=400, native_steps=3)
    assert totals["wrong"] == [] and len(totals["levels"]) > 1


@pytest.mark.wide
@pytest.mark.parametrize("hazard", ["polls", "deoptimization", "faults", "osr", "handles"])
@pytest.mark.parametrize("name", [28, "graalvm"])
def test_unusual_code_is_right_at_every_step(name, hazard):
    totals = step_through_hazard(home_of(name), hazard, steps=HAZARD_RUNS[hazard].enough_steps)
    assert totals["wrong"] == [] and totals["steps"]


@pytest.mark.wide
def test_a_leaf_of_graals_that_switches_under_an_interpreted_caller():
    flags = *TOP_TIER, "-XX:CompileCommand=exclude,*::step0", "-XX:CompileCommand=exclude,*::step1"
    # One turn of its loop takes about 500 instructions, and the stepping starts anywhere in it.
    totals = step_through(graalvm(), flags, 1000, Program(("Leaf.java",)), native_steps=3)
    assert (totals["wrong"], totals["levels"]) == ([], [0, 1, 2])


@pytest.mark.wide
def test_a_virtual_thread_is_right_at_every_step():
    totals = step_through_yields(new_jdk(28), steps=250)
    assert totals["wrong"] == [] and totals["via"]["continuation"]


@pytest.mark.portable
@pytest.mark.parametrize("name", ["jbyte_fill", "Stub Generator jbyte_fill_stub", "jbyte_fill_stub (stub gen)"])
def test_a_stub_has_one_name_on_every_jdk(name):
    assert plain_stub_name(name) == "jbyte_fill"
