"""Hangs of a real AArch64 JVM, whose C library has no debug symbols."""

import pytest

from tests.support.foreign_cores import Run, kernel_cores, user_core
from tests.support.foreign_jdks import AARCH64_17, AARCH64_25
from tests.support.hangs import CYCLES, HANGS, WAITS, assert_explains, cycles, explained, summaries

pytestmark = pytest.mark.wide
RUNS = {
    **{
        way: Run("hung", specimen=HANGS.with_arguments(way))
        for way in ("mixed", "mutexes", "pool", "critical", "safepoint")
    },
    "waits": Run("hung", specimen=WAITS),
}


@pytest.mark.parametrize("way", RUNS)
@pytest.mark.parametrize(("foreign", "writer"), [(AARCH64_17, "qemu"), (AARCH64_25, "kernel")], ids=str)
def test_aarch64(foreign, writer, way):
    core = user_core(foreign, RUNS[way]) if writer == "qemu" else kernel_cores(foreign, RUNS)[way]
    report = explained(core.path, "--sysroot", foreign.sysroot)
    assert report["jvm"]["arch"] == "aarch64"
    if way == "waits":
        assert cycles(report) == CYCLES
        others = [(kind, culprit) for kind, culprit, _ in summaries(report)[len(CYCLES) :]]
        assert others == [("abandoned-lock", None), ("contention", "chain-end"), ("contention", None)]
    else:
        assert_explains(report, way)
