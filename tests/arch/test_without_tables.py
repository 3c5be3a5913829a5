"""ARM and MIPS64, whose C library and JVM have unwind tables for few of their functions."""

from functools import partial

import pytest

from tests.support.cache import cached
from tests.support.cli import core_report, frame_names, jstack_walk
from tests.support.foreign_cores import Run, kernel_cores, user_core
from tests.support.foreign_jdks import ARM_17, MIPS64EL_17, unpack
from tests.support.oracles import hs_err_fault

pytestmark = pytest.mark.wide
CRASH = Run("jni")


def pcs(report):
    return {thread["tid"]: [frame["pc"] for frame in thread["frames"]] for thread in report["threads"]}


def share_of(via, report):
    found = [frame["via"] for thread in report["threads"] for frame in thread["frames"] if frame["kind"] == "native"]
    return found.count(via) / len(found)


@pytest.mark.parametrize("writer", ["qemu", "kernel"])
def test_zero_gives_whole_native_stacks_and_says_why_no_others(writer, tmp_path):
    core = user_core(MIPS64EL_17, CRASH) if writer == "qemu" else kernel_cores(MIPS64EL_17, {"jni": CRASH})["jni"]
    report = core_report(core.path, "--sysroot", MIPS64EL_17.sysroot)
    crash, crashed, fault = report["crash"], report["threads"][0], hs_err_fault(core.hs_err)
    assert "this JVM is Zero" in report["warnings"][0]
    assert all(thread["complete"] for thread in report["threads"])
    assert (crash["signal"], crash["address"], crash["cause"]["kind"]) == ("SIGSEGV", fault["address"], "null-pointer")
    names = frame_names(crashed)[crash["frame"] :]
    assert names[:3] == ["zoo_fault", "zoo_act", "Java_Zoo_inC"]
    assert {"ZeroInterpreter::native_entry", "JavaCalls::call_helper", "thread_native_entry"} <= set(names)
    jstack_walk("slim", core.path, "--sysroot", MIPS64EL_17.sysroot, "-o", tmp_path / "slim")
    assert pcs(core_report(tmp_path / "slim")) == pcs(report)


@pytest.mark.parametrize("foreign", [ARM_17, MIPS64EL_17], ids=str)
def test_instructions_lead_to_the_frames_that_the_debug_packages_tables_give(foreign):
    packages = "libc6-dbg", f"openjdk-{foreign.version}-dbg"
    debug = cached(f"foreign/{foreign.sysroot.name}-debug", partial(unpack, foreign.archive, packages))
    arguments = user_core(foreign, CRASH).path, "--sysroot", foreign.sysroot
    bare, tabled = core_report(*arguments), core_report(*arguments, "--lib-path", debug / "usr/lib/debug")
    assert share_of("code-analysis", bare) > 0.5 > 0.1 > share_of("code-analysis", tabled)
    assert pcs(bare) == pcs(tabled)
