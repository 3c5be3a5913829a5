"""Faults in inlined calls of Unsafe. The program decides which access faults, and its source marks the line."""

import pytest

import dbgplugin
from tests.support.cli import jstack_walk
from tests.support.cores import core, write_core
from tests.support.matrix import wide
from tests.support.programs import Program, java_command

SITES = Program(("Sites.java",))
LINES = SITES.paths[0].read_text().splitlines()
APART = [f"-XX:CompileCommand=dontinline,Sites::{method}" for method in ("decode", "disguised", "indirect")]
COMPILERS = {"c1": [*APART, "-XX:TieredStopAtLevel=1"], "c2": APART}


def marked(order):
    return next(number for number, text in enumerate(LINES, 1) if text.endswith(f"// {order}"))


def is_alone(report, order):
    """Fails if the true site is missing, or if anything else is stated."""
    crash, line = report.crash, marked(order)
    assert line in [site.line for site in crash.unsafe_sites], order
    assert not report.warnings
    if crash.unsafe_call:
        assert f"U.{crash.unsafe_call.removeprefix('sun.misc.Unsafe.')}(" in LINES[line - 1], order
    if {site.line for site in crash.unsafe_sites} != {line}:
        return False
    top = next(frame for frame in report.crashed_thread.frames[crash.frame :] if frame.method)
    assert (top.line, top.approximate) == (line, True)
    return True


@pytest.mark.parametrize(("version", "compiler", "order"), [(25, "c2", "decode 7"), (17, "c1", "decode 4")])
def test_the_site_is_found_and_blamed(version, compiler, order):
    made = core(version, order, COMPILERS[compiler], SITES)
    report = dbgplugin.explain(made.path)
    assert is_alone(report, order)
    assert report.crash.cause.kind == "bad-address"  # although C1 adds the address to a null object
    (site,) = report.crash.unsafe_sites
    assert [caller.name for caller in site.callers] == ["Sites.decode"]
    assert f"{site.method}(at[{order[-1]}])" in LINES[site.callers[0].line - 1]
    assert report.crashed_thread.frames[report.crash.blame].line == site.line
    assert (
        f"Unsafe.{site.call} in Sites.{site.method} (Sites.java:{site.line})"
        in jstack_walk("explain", made.path).stdout
    )


def test_a_slim_core_keeps_what_narrows_the_sites(tmp_path):
    made = core(25, "decode 7", COMPILERS["c2"], SITES)
    jstack_walk("slim", made.path, "-o", tmp_path / "slim")
    assert dbgplugin.explain(tmp_path / "slim").crash == dbgplugin.explain(made.path).crash


@pytest.mark.parametrize("version", wide(8, 17, 25))
@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize(("method", "least_alone"), [("decode", 8), ("disguised", 2), ("indirect", 3)])
def test_every_site(version, compiler, method, least_alone, tmp_path):
    alone = 0
    for order in (f"{method} {number}" for number in range(8)):
        made = write_core(java_command(SITES, version, COMPILERS[compiler]), tmp_path, order, thread_dump=False)
        report = dbgplugin.explain(made.path)
        frames = report.crashed_thread.frames[report.crash.frame :]
        # What the JIT has not inlined is on the stack for all to see.
        is_called = any("Unsafe" in (frame.class_name or "") and not frame.approximate for frame in frames)
        alone += is_called or is_alone(report, order)
        made.path.unlink()
    assert alone >= least_alone
