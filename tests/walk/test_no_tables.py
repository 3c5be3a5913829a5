"""C code without unwind tables, frame pointers or symbols is walked by its instructions."""

from dataclasses import replace

from tests.support.cli import core_report, thread_named
from tests.support.cores import core
from tests.support.oracles import wrong_threads
from tests.support.programs import ZOO


def offsets_in_zoo(thread):
    return [frame["module_offset"] for frame in thread["frames"] if frame.get("module") == "libzoo.so"]


def test_a_stripped_library_gives_the_frames_that_its_tables_would():
    flags = "-O1", "-fomit-frame-pointer", "-s"
    with_tables, without = (
        core(17, "jni", program=replace(ZOO, cflags=(*flags, *more)))
        for more in ((), ("-fno-asynchronous-unwind-tables",))
    )
    truth, report = core_report(with_tables.path), core_report(without.path)
    assert wrong_threads(report, without.dump) == []
    for name in ("zoo-crash", "zoo-callback"):
        thread = thread_named(report, name)
        assert thread["complete"]
        assert offsets_in_zoo(thread) == offsets_in_zoo(thread_named(truth, name)) != []
        assert "code-analysis" in [frame["via"] for frame in thread["frames"]]
