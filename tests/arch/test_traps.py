"""On ppc64le the JVM's checks raise SIGTRAP, as a debugger's breakpoints and steps do."""

import pytest

from tests.support.cli import frame_names
from tests.support.debuggers import in_gdb, report_in
from tests.support.foreign_jdks import PPC64LE_17
from tests.support.foreign_stepping import connecting, under_stub
from tests.support.programs import FAULTS
from tests.support.tools import program

pytestmark = pytest.mark.wide


def test_gdb_passes_the_jvms_traps_and_keeps_its_own(tmp_path):
    with under_stub(PPC64LE_17, PPC64LE_17.arguments(FAULTS), tmp_path) as (jvm, socket, log):
        print("jni", file=jvm.stdin, flush=True)
        *_, at_trap, _, _, _, at_breakpoint, _, _, _, crashed = in_gdb(
            f"file {PPC64LE_17.executable}",
            "set breakpoint pending on",
            *connecting(PPC64LE_17, FAULTS, socket),
            *("jstack-walk --json", "jstack-walk signals", "tbreak Java_Zoo_inC", "continue", "jstack-walk --json"),
            *("stepi", "next", "continue", "jstack-walk --json"),
            gdb=program("gdb-multiarch"),
        )
    assert "SIGTRAP is harmless" in report_in(at_trap)["warnings"][0]
    assert frame_names(report_in(at_breakpoint)["threads"][0])[:2] == ["Java_Zoo_inC", "Zoo.inC"]
    assert "SURVIVED" in log.read_text()
    assert "zoo_fault" in frame_names(report_in(crashed)["threads"][0])
