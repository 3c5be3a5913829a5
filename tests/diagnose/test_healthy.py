"""A JVM that is handling faults and exceptions of its own all the time has not crashed."""

import json

import pytest

import dbgplugin
from tests.support.cli import jstack_walk
from tests.support.cores import write_core
from tests.support.deaths import ENDINGS, FLAGS
from tests.support.live import live_jvm
from tests.support.matrix import wide
from tests.support.programs import java_command

HEALTHY = ENDINGS.with_arguments("healthy")
# The interpreter leaves every check to a signal, where the JIT soon learns to test.
BUSY = (*FLAGS, "-Xint")


@pytest.mark.parametrize(("version", "samples"), [(25, 2), *wide((8, 6), (17, 6), (25, 6))])
def test_a_live_jvm_has_no_cause(version, samples):
    with live_jvm(version, HEALTHY, BUSY) as jvm:
        for _ in range(samples):
            report = json.loads(jstack_walk("pid", jvm.pid, "--json", status=None).stdout)
            assert (report["crash"], "nulls" in {thread["name"] for thread in report["threads"]}) == (None, True)


@pytest.mark.wide
@pytest.mark.parametrize("version", [8, 17, 25])
@pytest.mark.parametrize("end", ["gcore", "abort"])
def test_its_core_shows_at_most_that_it_was_killed(folder, version, end):
    report = dbgplugin.explain(write_core(java_command(HEALTHY, version, BUSY), folder, end, thread_dump=False).path)
    assert (report.crash and report.crash.cause.kind, report.other_crashes) == (
        None if end == "gcore" else "killed",
        (),
    )
