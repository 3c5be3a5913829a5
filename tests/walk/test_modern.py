"""Foreign-function calls and virtual threads."""

from functools import cache

import pytest

from tests.support.cli import core_report, frame_names, jstack_walk, thread_named
from tests.support.cores import core, core_of_command
from tests.support.oracles import dumped_calls, walked_calls, wrong_threads
from tests.support.programs import MODERN, SPECIMENS, Program
from tests.support.tools import jdk

COMPILED = ("-XX:-TieredCompilation", "-XX:CompileThreshold=500")
RUNS = [(21, ()), (25, ()), (25, ("-XX:+UseZGC", *COMPILED))]


@cache
def modern(version, flags):
    if version == 21:  # where the foreign-function API is a preview
        options = "-Xmx128m", "-Xbatch", "--enable-preview", "--source", "21", *flags
        made = core_of_command("Modern-21", [jdk(21) / "bin/java", *options, SPECIMENS / "Modern.java"], "abort")
    else:
        made = core(version, "abort", flags, MODERN)
    return made, core_report(made.path, "--virtual")


@pytest.mark.parametrize(("version", "flags"), RUNS)
def test_upcall_has_qsort_between_its_java_frames(version, flags):
    made, report = modern(version, flags)
    assert wrong_threads(report, made.dump, ("modern-upcall",)) == []
    names = frame_names(thread_named(report, "modern-upcall"))
    between = names[names.index("Modern.compare") : names.index("Modern.sort")]
    assert any("qsort" in name for name in between)


@pytest.mark.parametrize(("version", "flags"), RUNS)
def test_both_virtual_threads_show_every_frame(version, flags):
    made, report = modern(version, flags)
    (carrier,) = (thread for thread in report["threads"] if thread.get("mounted") == "modern-mounted")
    unmounted = thread_named(report, "modern-unmounted")
    for thread in (carrier, unmounted):
        assert thread["complete"]
        assert frame_names(thread).count("Modern.descend") == 40
    assert unmounted["tid"] is None
    assert frame_names(unmounted)[-1] == "jdk.internal.vm.Continuation.enter"
    calls = walked_calls(carrier)
    own = calls[[call[1] for call in calls].index("enterSpecial") + 1 :]
    assert own == dumped_calls(made.dump)[carrier["name"]][: len(own)]


def test_many_virtual_threads_keep_their_own_stacks_and_are_grouped():
    made = core(25, "abort", program=Program(("Crowd.java",)).with_arguments(3000))
    threads = [thread for thread in core_report(made.path, "--virtual")["threads"] if thread["tid"] is None]
    assert len(threads) == 3000
    for thread in threads:
        number, names = int(thread["name"].removeprefix("crowd-")), frame_names(thread)
        assert thread["complete"]
        assert names.count("Crowd.descend") == 1 + number % 10
        assert ("Crowd.left" in names, "Crowd.right" in names) == (number % 3 == 0, number % 3 != 0)
    assert jstack_walk("core", made.path, "--virtual").stdout.count("Crowd.left") == 10
