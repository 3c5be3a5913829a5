"""The objects and their holders, against the JVM's histogram and VisualVM's reading of our heap dump."""

import os
import shutil
import stat
from contextlib import nullcontext

import pytest

from dbgplugin import examine_memory
from dbgplugin.inputs.cores import open_core
from dbgplugin.memory.study import study
from dbgplugin.survey.session import core_session
from tests.support.cli import jstack_walk
from tests.support.leaks import HOARDS, LEAKS, by_name, histogram, leak, memory_of, write_leak
from tests.support.matrix import wide
from tests.support.new_jdks import NEWEST, OTHERS, home_of
from tests.support.programs import SPECIMENS, Program
from tests.support.visualvm import read_dump

WIDE_REFERENCES, COMPACT = "-XX:-UseCompressedOops", "-XX:+UseCompactObjectHeaders"
EXPERIMENTAL = "-XX:+UnlockExperimentalVMOptions"
SERIAL, PARALLEL, G1, SHENANDOAH, Z = (f"-XX:+Use{name}GC" for name in ("Serial", "Parallel", "G1", "Shenandoah", "Z"))
MATRIX = [
    (25, [Z]),
    *wide(
        (8, [PARALLEL, WIDE_REFERENCES]),
        *((version, [gc]) for version in (8, 11, 17, 21, NEWEST) for gc in (SERIAL, PARALLEL, G1)),
        *((version, [EXPERIMENTAL, gc]) for version in (17, 21, NEWEST) for gc in (SHENANDOAH, Z)),
        (11, [EXPERIMENTAL, Z]),
        *((25, [gc, flag]) for gc in (SERIAL, PARALLEL, G1, SHENANDOAH, Z) for flag in (WIDE_REFERENCES, COMPACT)),
        *((version, [G1]) for version in OTHERS),
        (21, [Z, "-XX:+ZGenerational"]),
        (17, [G1, "-XX:-UseCompressedClassPointers", "-XX:ObjectAlignmentInBytes=32"]),
        (21, [G1, "-Xcomp", "-XX:CompileOnly=Hoards::*"]),
    ),
]


@pytest.fixture(scope="module")
def hoards():
    return leak(HOARDS, flags=[G1])


@pytest.fixture(scope="module")
def report(hoards):
    return examine_memory(hoards.path)


def check_against_histogram(core, report):
    def own(rows):
        # Under ZGC, older JDKs take the histogram without clearing weak references.
        return {name: row for name, row in rows if name.startswith(("Hoards", "Leaks")) and name != "Hoards$Weak"}

    counts = by_name((row.name, row.count, row.bytes) for row in report.heap.classes)
    assert own(counts.items()) == own(histogram(core).items()) != {}
    assert "Hoards$Weak" not in counts and report.warnings == ()


def test_classes_equal_the_jvms_histogram(hoards, report):
    check_against_histogram(hoards, report)
    assert report.heap.bytes == pytest.approx(sum(size for _, size in histogram(hoards).values()), rel=0.02)


@pytest.mark.parametrize(("version", "flags"), MATRIX, ids=str)
def test_every_collector_and_layout(version, flags, tmp_path):
    core = write_leak(tmp_path, HOARDS, home_of(version), flags)
    report = examine_memory(core.path)
    core.path.unlink()
    check_against_histogram(core, report)
    assert {"Hoards.ORDERED", "Hoards.SORTED", "Hoards.LINKED"} <= {holder.root.name for holder in report.heap.holders}


def test_each_kind_of_root_is_named(hoards, monkeypatch):
    monkeypatch.setattr("dbgplugin.memory.holders.MOST_HOLDERS", 30)
    heap = examine_memory(hoards.path).heap
    holders = {one.mostly.removeprefix("Hoards$"): one for one in heap.holders if one.count == 3000}
    assert {
        name: (one.root.kind, one.root.variable or one.root.name) for name, one in holders.items() if name != "Virtual"
    } == {
        "Own": ("static", "Hoards.OWN"),  # a weak reference leads to these too
        "Linked": ("static", "Hoards.LINKED"),
        "Ordered": ("static", "Hoards.ORDERED"),
        "Sorted": ("static", "Hoards.SORTED"),
        "Shared": ("shared", "Hoards.FIRST and Hoards.SECOND"),
        "Local": ("local", "batch"),
        "Forgotten": ("local", "forgotten"),
        "PerThread": ("thread-local", "Hoards.CACHE"),
    }
    assert (holders["Local"].root.thread, holders["Local"].root.frame) == ("keeper", "Hoards.keepLocal")
    assert (holders["PerThread"].alike, holders["Own"].path) == (4, ("java.util.ArrayList.elementData",))
    assert holders["Virtual"].root.name.startswith("a frame of virtual thread")
    assert heap.soft_bytes == pytest.approx(holders["Own"].bytes, rel=0.2)


def test_visualvm_opens_the_dump_and_agrees(hoards, report, tmp_path):
    dump = tmp_path / "heap.hprof"
    text = jstack_walk("memory", hoards.path, "--hprof", dump, "--html", tmp_path / "page.html").stdout
    seen = read_dump(dump, "Hoards")
    ours = {one.root.name.removeprefix("Hoards."): one.bytes for one in report.heap.holders}
    for name in ("OWN", "LINKED", "ORDERED", "SORTED", "VALUES"):
        assert ours[name] == int(seen["retained"][name])
    assert int(seen["retained"]["FIRST"]) < ours["OWN"] / 10 and "FIRST" not in ours
    assert seen["count"]["Hoards$Virtual"] == seen["count"]["Hoards$Local"] == "3000"
    assert " ".join(seen["value"].values()) == "true -2 c -300 70000 -5000000000 1.5 -2.25 3:300 300000:7"
    line = (SPECIMENS / "Hoards.java").read_text().splitlines()[int(seen["frame"]["keepLocal"]) - 1]
    assert "LockSupport.park()" in line
    # Only the dump has values, and only its owner may read it.
    assert b"correct-horse" in dump.read_bytes() and stat.S_IMODE(dump.stat().st_mode) == 0o600
    assert "correct-horse" not in text + (tmp_path / "page.html").read_text() + repr(report)


def test_a_long_list_is_read_without_a_level_for_each_link(tmp_path):
    core = write_leak(tmp_path, LEAKS.with_arguments("chain", 50_000))
    with open_core(core.path) as opened, pytest.MonkeyPatch.context() as patch:
        levels = []
        patch.setattr("dbgplugin.memory.study._progress", lambda *_: nullcontext(levels.append))
        report, _ = study(core_session(opened))
    check_against_histogram(core, report)
    holder = report.heap.holders[0]
    assert (holder.root.name, holder.mostly, holder.count) == ("Leaks.AUDIT", "Leaks$Session", 50_000)
    assert len(levels) < 2000


@pytest.mark.wide
def test_a_shared_tree_is_told_by_its_path_and_its_contents(tmp_path):
    core = write_leak(tmp_path, Program(("Trie.java",)), asks=())
    holder = examine_memory(core.path).heap.holders[0]
    core.path.unlink()
    assert (holder.root.kind, {root.name for root in holder.also}) == ("shared", {"Trie.ONE", "Trie.OTHER"})
    assert (holder.path[0], holder.mostly, holder.count) == ("Trie$Registry.top", "Trie$Order", 1 << 15)


@pytest.mark.wide
def test_a_frames_cursor_takes_nothing_from_a_holder_and_its_whole_copy_does(tmp_path):
    core = write_leak(tmp_path, Program(("Cursors.java",)), asks=())
    tree, shared = examine_memory(core.path).heap.holders[:2]
    core.path.unlink()
    assert (tree.root.name, tree.mostly, tree.count) == ("Cursors.TREE", "Cursors$Row", 10_000)
    assert [root.frame for root in tree.also] == ["Cursors.main"]
    assert (shared.root.kind, shared.mostly, shared.count) == ("shared", "Cursors$Shared", 5000)


def test_a_damaged_heap_gives_the_rest_and_says_how_much(hoards, report, tmp_path):
    with open_core(hoards.path) as opened:
        _, graph = study(core_session(opened))
        ordered = graph.positions[graph.of_classes(graph.classes.where(lambda one: one.name == "Hoards$Ordered"))]
        offsets = [next(opened.extents(at, at + 8)).offset for at in graph.image.addresses(ordered[:1000]).tolist()]
    damaged = tmp_path / "core"
    shutil.copyfile(hoards.path, damaged)
    with damaged.open("r+b") as file:
        for index, offset in enumerate(offsets):
            # Half lose their class, and half get a wild reference.
            os.pwrite(file.fileno(), b"\x5a" * 4, offset + (8 if index % 2 else 12))
    found = memory_of(damaged)
    damaged.unlink()
    counts = {row["name"]: row["count"] for row in found["heap"]["classes"]}
    assert (counts["Hoards$Ordered"], counts["Hoards$Sorted"]) == (2500, 3000)
    assert found["heap"]["broken_references"] == 1000 and found["heap"]["bytes"] < report.heap.bytes
    assert "in use could be read" in found["warnings"][0]


def test_a_slim_core_says_that_it_has_no_heap(hoards, tmp_path):
    jstack_walk("slim", hoards.path, "-o", tmp_path / "slim")
    assert "a slim core has no heap" in jstack_walk("memory", tmp_path / "slim", status=2).stderr


def test_a_heap_dump_replaces_no_other_file(hoards, tmp_path):
    theirs = tmp_path / "java_pid1.hprof"
    theirs.write_bytes(b"JAVA PROFILE 1.0.2\0" + bytes(100))
    assert "--force" in jstack_walk("memory", hoards.path, "--hprof", theirs, status=2).stderr
    assert "is an input" in jstack_walk("memory", hoards.path, "--hprof", hoards.path, "--force", status=2).stderr
    assert [path.stat().st_size for path in tmp_path.iterdir()] == [119]
