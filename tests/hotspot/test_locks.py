"""Locks, owners and deadlocks, against the JVM's thread dump, for each locking mode, object layout and collector."""

import re

import pytest

from tests.support.cli import core_report, thread_named
from tests.support.cores import core
from tests.support.debuggers import in_debugger
from tests.support.holdings import (
    EXPERIMENTAL,
    HOLDINGS,
    ZGC,
    dump_bodies,
    full_report,
    holdings,
    our_dump,
    renumbered,
    waits,
)
from tests.support.live import live_jvm
from tests.support.matrix import wide
from tests.support.tools import LTS_JDKS

LAYOUTS = {
    **{f"{version}": (version, ()) for version in LTS_JDKS},
    "8-biased-wide": (8, ("-XX:BiasedLockingStartupDelay=0", "-XX:-UseCompressedOops", "-XX:+UseConcMarkSweepGC")),
    "17-c1-heap-base": (17, ("-XX:TieredStopAtLevel=1", "-XX:HeapBaseMinAddress=64g", "-XX:+UseSerialGC")),
    "21-lightweight-wide-classes": (21, (EXPERIMENTAL, "-XX:LockingMode=2", "-XX:-UseCompressedClassPointers")),
    "25-stack-locks": (25, ("-XX:LockingMode=1", "-XX:+UseParallelGC", "-XX:ObjectAlignmentInBytes=32")),
    "25-zgc-yet-to-collect": (25, (*ZGC, "-XX:+UnlockDiagnosticVMOptions", "-XX:+ZCollectionIntervalOnly")),
    "25-compact-headers": (25, ("-XX:+UseCompactObjectHeaders",)),
}
# These leave stale references in the heap and on stacks after they have moved objects.
MOVERS = {
    "11-zgc": (11, ZGC),
    "17-zgc": (17, ZGC),
    "21-zgc": (21, ZGC),
    "21-generational-zgc": (21, (*ZGC, "-XX:+ZGenerational")),
    "25-zgc": (25, ZGC),
    "25-shenandoah": (25, ("-XX:+UseShenandoahGC",)),
}
CORES = {
    **{name: (*layout, "crash") for name, layout in LAYOUTS.items()},
    **{name: (*mover, "move") for name, mover in MOVERS.items()},
}
USUAL = (
    *map(str, LTS_JDKS),
    "8-biased-wide",
    "25-compact-headers",
    "17-zgc",
    "25-zgc",
    "25-shenandoah",
    "25-stack-locks",
)
CASES = [*USUAL, *wide(*(name for name in CORES if name not in USUAL))]
WAITS = {
    "held-compiled-blocked": ("waiting-to-lock", "Holdings$Left", "held-compiled-nested"),
    "held-blocked-method": ("waiting-to-lock", "Holdings", "held-static-native"),
    "held-blocked-in-jni": ("waiting-to-lock", "[I", "held-nested"),
    "held-timed-wait": ("waiting-on", "Holdings$Mailbox", None),
    "held-relock": ("waiting-to-relock", "Holdings$Mailbox", "held-notifier"),
    "held-cycle-a": ("parking", "java.util.concurrent.locks.ReentrantLock$NonfairSync", "held-cycle-b"),
    "held-cycle-b": ("waiting-to-lock", "Holdings$Right", "held-cycle-c"),
    "held-cycle-c": ("waiting-to-lock", "Holdings$Left", "held-cycle-a"),
    "held-init-first": ("waiting-to-initialize", "Holdings$Second", "held-init-second"),
    "held-init-second": ("waiting-to-initialize", "Holdings$First", "held-init-first"),
}


@pytest.mark.parametrize("name", CASES)
def test_frame_and_lock_lines_equal_the_jvms(name):
    made = holdings(*CORES[name])
    ours, theirs = (dump_bodies(dump, "held-") for dump in (our_dump(made), made.dump))
    if name in MOVERS:
        ours, theirs = renumbered(ours), renumbered(theirs)
    assert len(theirs) == 21
    assert ours == theirs


@pytest.mark.parametrize("name", CASES)
def test_each_wait_names_its_owner_and_cycles_are_found(name):
    report = full_report(holdings(*CORES[name]))
    assert {thread: wait for thread, wait in waits(report).items() if thread.startswith("held-")} == WAITS
    assert report["deadlocks"] == [
        ["held-cycle-a", "held-cycle-b", "held-cycle-c"],
        ["held-init-first", "held-init-second"],
    ]


@pytest.mark.parametrize("debugger", ["gdb", "lldb"])
def test_a_live_jvm_in_a_debugger(debugger):
    with live_jvm(21, HOLDINGS) as jvm:
        (ours,) = in_debugger(debugger, "WALK --all --format jstack", pid=jvm.pid)
        theirs = jvm.thread_dump()
    assert len(dump_bodies(theirs, "held-")) == 21
    assert dump_bodies(ours, "held-") == dump_bodies(theirs, "held-")


def test_the_specimen_holds_locks_in_every_kind_of_frame():
    threads = full_report(holdings(25))["threads"]
    frames = [frame for thread in threads for frame in thread["frames"] if frame.get("locks")]
    assert {frame["kind"] for frame in frames} == {"interpreted", "compiled", "inlined", "jni"}
    assert any(lock["relation"] == "eliminated" and "address" not in lock for f in frames for lock in f["locks"])


def test_one_thread_alone_still_leads_to_its_deadlock():
    report = core_report(holdings(25).path, "--thread", "held-cycle-b")
    assert len(report["threads"]) == 1
    assert report["deadlocks"] == [["held-cycle-a", "held-cycle-b", "held-cycle-c"]]


@pytest.mark.parametrize("version", LTS_JDKS)
def test_zoo_in_jstack_format(version):
    made = core(version)
    ours, theirs = (dump_bodies(dump, ("zoo-", "Finalizer")) for dump in (our_dump(made), made.dump))
    del ours["zoo-crash"]
    assert ours == theirs
    report = full_report(made)
    assert report["deadlocks"] == [["zoo-deadlock-a", "zoo-deadlock-b"]]
    assert waits(report)["zoo-gate"][2] == "main"
    assert thread_named(report, "zoo-deadlock-a")["state"] == "BLOCKED"


@pytest.mark.parametrize("version", [8, 17, 25])
def test_headings_and_deadlock_section_equal_the_jvms(version):
    def headings(dump):
        lines = re.findall(r'^"(?:zoo-(?!crash)|Finalizer).*" #.*', dump, re.MULTILINE)
        # A core has no clocks or priorities, and the JVM's last Java sp is that of a stub where there is one.
        return sorted(" ".join(re.sub(r"(os_prio|cpu|elapsed)=\S+|\[0x\w+\]$", "", line).split()) for line in lines)

    def section(dump):
        return sorted(
            filter(None, re.search("Found one Java-level.*Found 1 deadlock.", dump, re.DOTALL)[0].split("\n"))
        )

    made = core(version)
    ours = our_dump(made)
    assert headings(ours) == headings(made.dump)
    assert section(ours) == section(made.dump)
