"""What a report of Zoo on the emulated Mac must show."""

from tests.support.cli import frame_names, thread_named
from tests.support.oracles import wrong_threads

DSYM = "libzoo.dylib.dSYM/Contents/Resources/DWARF/libzoo.dylib"
INLINED = ["Java_Zoo_inC", "Zoo.inC", "Zoo.inner", "Zoo.middle", "Zoo.outer", "Zoo.warmThen"]


def from_fault(report):
    return frame_names(thread_named(report, "zoo-crash"))[report["crash"]["frame"] :]


def assert_whole(report, zoo):
    assert wrong_threads(report, zoo.dump) == []
    for thread in report["threads"]:
        assert thread["complete"], thread
        assert frame_names(thread)[-1] in ("thread_start", "start")
    assert from_fault(report)[2:8] == INLINED
