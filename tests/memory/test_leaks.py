"""What the top of `memory` and of `explain` says of real leaks, in the heap and off it."""

import re
import subprocess
import sys
import time

import pytest

from dbgplugin import examine_memory, explain
from tests.support.cli import jstack_walk
from tests.support.cores import end_in_core, kernel_writes_cores_here
from tests.support.leaks import HOARDS, LEAKS, jcmd, leak, memory_of, out_of_memory, top_of, write_leak
from tests.support.live import live_jvm, started
from tests.support.matrix import wide
from tests.support.outages import REPORTED
from tests.support.programs import java_command

SESSIONS = r"\d+% of the heap \(.*?\).*?: 20,000 Leaks\$"
WAYS = {
    "map": (20_000, rf"the static field Leaks\.SESSIONS keeps {SESSIONS}Session"),
    "chain": (20_000, rf"the static field Leaks\.AUDIT keeps {SESSIONS}Session"),
    "threadlocal": (20_000, rf'the thread-local Leaks\.RECENT of thread "filler" keeps {SESSIONS}Session'),
    "queue": (20_001, rf"the static field Leaks\.MAILER keeps {SESSIONS}Job"),
    "local": (20_000, rf'the local batch in Leaks\.fill of thread "filler" keeps {SESSIONS}Session'),
    "global": (20_000, rf"JNI global references keep {SESSIONS}Session"),
    "direct": (500, r"the static field Leaks\.FRAMES keeps 100% of the direct buffers \(31\.2 MiB\)"),
    "malloc": (500, r"50\d blocks of 64 KiB"),
    "threads": (200, r'200 of \d+ threads are "poller-\*"'),
}
ALWAYS = "global", "malloc"
TRACKING = ["-XX:NativeMemoryTracking=summary", "-XX:+UseG1GC"]


@pytest.mark.parametrize(
    ("way", "version"),
    [
        *((way, 25) for way in ALWAYS),
        *wide(*((way, 25) for way in WAYS if way not in ALWAYS), *((way, old) for way in WAYS for old in (8, 17))),
    ],
)
def test_each_leak_is_named_at_the_top(way, version, tmp_path):
    count, words = WAYS[way]
    core = write_leak(tmp_path, LEAKS.with_arguments(way, count), version, asks=())
    top = top_of("memory", core.path)
    core.path.unlink()
    assert re.search(words, top), top
    for other in ("direct", "malloc", "threads"):  # and the look-alikes stay quiet
        label = {"direct": "Buffers:", "malloc": "Malloc:", "threads": "Threads:"}[other]
        assert (label in top) == (way == other or (way, other) == ("direct", "malloc")), top


@pytest.mark.parametrize(
    ("way", "version"), [("finalizer", 25), *wide(("zlib-leak", 25), ("zlib-leak", 8), ("finalizer", 8))]
)
def test_dead_objects_are_named(way, version, tmp_path):
    command = java_command(REPORTED.with_arguments(way), version, ["-Xmn100m"])
    with started(command, tmp_path, dumps_core=kernel_writes_cores_here()) as jvm:
        while way == "finalizer" and not re.search(
            r"\d\d +\d+ +Reported\$Conn", jcmd(version, jvm, "GC.class_histogram")
        ):
            time.sleep(0.3)
        end_in_core(jvm, "abort")
    top = top_of("memory", tmp_path / "core")
    (tmp_path / "core").unlink()
    if way == "finalizer":
        assert re.search(r"wait for the Finalizer thread .*: \d+ Reported\$Connection", top), top
    else:
        assert re.search(r"1,\d\d\d dead java.util.zip.Deflater own about [3-5]\d\d.*? MiB of native memory", top), top


def test_buffers_and_loaders_are_counted():
    report = examine_memory(leak(HOARDS, flags=["-XX:+UseG1GC"]).path)
    parts = {part.kind: part for part in report.parts}
    assert (parts["direct-buffers"].bytes, parts["direct-buffers"].count) == (2 << 20, 32)  # slices own nothing
    assert (parts["mapped-buffers"].bytes, report.mapping_holders[0].root.name) == (3 << 20, "Hoards.mapping")
    assert [(one.root.name, one.bytes) for one in report.buffer_holders] == [("Hoards.BUFFERS", 2 << 20)]
    assert ("Hoards$PluginLoader", 20, 20) in [(one.name, one.count, one.classes) for one in report.loaders]
    assert report.dead == ()
    for kind in ("java-heap", "code", "thread-stacks", "malloc", "other"):
        assert 0 < parts[kind].present <= parts[kind].committed <= parts[kind].reserved
    assert parts["java-heap"].limit == parts["java-heap"].reserved


@pytest.mark.parametrize("version", [25, *wide(8, 11, 17, 21)])
def test_a_live_jvms_totals_agree_with_its_own_tracking(version):
    with live_jvm(version, LEAKS.with_arguments("direct", 100), TRACKING) as jvm:
        theirs = jcmd(version, jvm, "VM.native_memory")
        report = memory_of("--pid", jvm.pid)
        top = top_of("memory", "--pid", jvm.pid)
        assert "gcore" in jstack_walk("memory", "--pid", jvm.pid, "--hprof", "x", status=2).stderr
    ours = {row["name"]: row for row in report["tracked"]}
    for name in ("Java Heap", "Class", "Code", "GC", "Symbol"):
        reserved, committed = re.search(rf"- +{name} \(reserved=(\d+)KB, committed=(\d+)KB", theirs).groups()
        assert ours[name]["reserved"] >> 10 == pytest.approx(int(reserved), rel=0.1)
        assert ours[name]["committed"] >> 10 == pytest.approx(int(committed), rel=0.1)
    parts = {part["kind"]: part for part in report["parts"]}
    assert (parts["direct-buffers"]["bytes"], parts["direct-buffers"]["limit"]) == (100 << 16, 128 << 20)
    assert parts["java-heap"]["committed"] == ours["Java Heap"]["committed"]
    if used := re.findall(r"used=(\d+)KB", theirs):
        assert parts["metaspace"]["bytes"] >> 10 == pytest.approx(sum(map(int, used)), rel=0.1)
    assert report["heap"] is None and f"gcore {jvm.pid}" in top


def test_explain_names_the_holder_and_not_the_last_to_ask(tmp_path):
    core = out_of_memory(tmp_path, HOARDS.with_arguments("bystander"))
    report = explain(core.path)
    assert (report.crashed_thread.name, report.crash.blame, report.crash.caller) == ("innocent", None, None)
    assert (report.crash.reasons[0].kind, report.crash.holder.root.name) == ("retained", "Hoards.PLUGINS")
    assert re.search(r"Because: The static field Hoards\.PLUGINS keeps .* Hoards\$Own", top_of("explain", core.path))

    # On a large heap the rest comes first.
    script = "from dbgplugin.inputs import holders; from dbgplugin.frontends import shell\n"
    script += "holders.LARGE_HEAP = 1; shell.main()"
    text = subprocess.run([sys.executable, "-c", script, "explain", core.path], capture_output=True, text=True).stdout
    assert text.index("threads are not shown") < text.index("Because:") and text.count("Cause:") == 1


def test_explain_still_blames_one_request_that_is_too_large(tmp_path):
    report = explain(out_of_memory(tmp_path, HOARDS.with_arguments("giant")).path)
    assert report.crashed_thread.frames[report.crash.blame].name == "Hoards.main"
    assert report.crash.holder is None and "too large" in report.notes[-1]


@pytest.mark.parametrize("version", wide(8, 17, 25))
def test_explain_names_the_loaders_that_fill_metaspace(version, tmp_path):
    core = out_of_memory(tmp_path, HOARDS.with_arguments("loaders"), "-XX:MaxMetaspaceSize=12m", version=version)
    top = top_of("explain", core.path)
    assert re.search(r"Hoards\$PluginLoader have .* the static field Hoards\.PLUGINS keeps", top), top


def test_only_the_heap_needs_numpy():
    core = leak(HOARDS, flags=["-XX:+UseG1GC"])
    script = "import sys, dbgplugin; dbgplugin.explain(sys.argv[1]); print('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script, core.path], capture_output=True, text=True).stdout == "False\n"
