"""Zoo under flags that change how frames are made."""

import pytest

from tests.support.cli import core_report, frame_names, thread_named
from tests.support.cores import core
from tests.support.oracles import wrong_threads

RECORDS_EVERYWHERE = ("-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints")


@pytest.mark.parametrize(
    ("version", "flags", "kind", "tier"),
    [
        (8, ("-Xint",), "interpreted", 0),
        (17, ("-XX:TieredStopAtLevel=1", "-XX:+PreserveFramePointer"), "inlined", 1),
        (25, ("-XX:-TieredCompilation", *RECORDS_EVERYWHERE), "inlined", 4),
    ],
)
def test_zoo_equals_the_dump(version, flags, kind, tier):
    made = core(version, "jni", flags)
    report = core_report(made.path)
    assert wrong_threads(report, made.dump) == []
    assert all(thread["complete"] for thread in report["threads"])
    crashed = thread_named(report, "zoo-crash")
    inner = crashed["frames"][frame_names(crashed).index("Zoo.inner")]
    assert (inner["kind"], inner["tier"], inner["signature"], inner["bci"]) == (kind, tier, "(I)I", 1)
