"""`jstack-walk triage` on real cores, saved reports and the other things that lie in a folder of them."""

import gzip
import json
import os
import random
import shutil
import sys

import pytest

import dbgplugin
from tests.support.cache import CHECKOUT
from tests.support.cli import COMMAND, core_report, jstack_walk
from tests.support.cores import core
from tests.support.odd import moved_core, odd_core
from tests.support.programs import FAULTS
from tests.support.reports import crash_report, java, native, save
from tests.support.terminal import on_terminal
from tests.support.tools import LTS_JDKS, run

JNI = "SIGSEGV in zoo_fault < zoo_act < Java_Zoo_inC"
UNSAFE = "SIGSEGV in Zoo.peek < Zoo.crashInCompiledCode < Zoo.lambda$start"


def triage(*arguments):
    return json.loads(jstack_walk("triage", "--json", *arguments).stdout)


def members(result):
    return {group["signature"]: group["cores"] for group in result["groups"]}


def test_the_cores_of_five_jdks_fall_into_two_groups():
    cores = {end: [core(version, end) for version in LTS_JDKS] for end in ("jni", "unsafe")}
    result = triage(*(sample.folder for samples in cores.values() for sample in samples), "--jobs", 2)
    paths = {end: sorted(str(sample.path) for sample in samples) for end, samples in cores.items()}
    assert (result["schema"], result["failed"]) == (1, [])
    assert members(result) == {JNI: paths["jni"], UNSAFE: paths["unsafe"]}
    unsafe, jni = result["groups"]
    assert (jni["location"], unsafe["location"]) == ("jni-library", "unsafe")
    assert "libzoo.so" in jni["evidence"]
    assert "sun.misc.Unsafe.getLong" in unsafe["evidence"]
    assert [jdk.removeprefix("1.").partition(".")[0] for jdk in jni["jdks"]] == list(map(str, LTS_JDKS))
    assert jni["stack"][0]["symbol"] == "zoo_fault"


@pytest.mark.parametrize("version", LTS_JDKS)
def test_unsafe_is_found_in_compiled_code(version):
    assert dbgplugin.walk_core(core(version, "unsafe").path, thread="zoo-crash").crash.unsafe_call.endswith(".getLong")


def test_the_tier_does_not_matter():
    interpreted = core(21, "unsafe", ["-Xint"]).path
    (group,) = triage(interpreted, core(21, "unsafe").path)["groups"]
    assert (group["signature"], len(group["cores"])) == (UNSAFE, 2)


def test_an_abort_is_blamed_on_its_caller():
    (group,) = dbgplugin.triage([odd_core("double-free").path]).groups
    assert group.signature == "heap-corruption in odd_double_free < Java_Odd_obey < Odd.obey"
    assert group.location == "jni-library"


def test_a_core_with_its_copies_and_reports_is_one_crash(tmp_path):
    path = core(17).path
    text = json.dumps(core_report(path))
    (tmp_path / "plain.json").write_text(text)
    (tmp_path / "from-powershell").write_text(text, encoding="utf-16")
    (tmp_path / "from-gdb.txt").write_text("[New LWP 7]\n" * 10_000 + f"{text}\n(gdb) quit\n")
    (tmp_path / "packed.json.gz").write_bytes(gzip.compress(text.encode(), 1))
    without = run(sys.executable, "-m", "tests.support.no_files", "core", path, "--json", cwd=CHECKOUT).stdout
    (tmp_path / "deleted.json").write_text(without.replace("libzoo.so", "zoo8817.tmp"))
    jstack_walk("slim", path, "-o", tmp_path / "slim")
    (tmp_path / "dump.gz").write_bytes(gzip.compress((tmp_path / "slim").read_bytes(), 1))
    (tmp_path / "a-link").symlink_to(path)
    os.link(tmp_path / "slim", tmp_path / "hard-link")
    other = core(17, "jni", ["-XX:+UseSerialGC"]).path
    (group,) = triage(tmp_path, path, other)["groups"]
    assert (group["signature"], group["cores"]) == (JNI, sorted([str(path), str(other)]))
    assert group["copies"] == sorted(map(str, tmp_path.iterdir()))


def test_copies_of_a_log_are_one_crash_but_another_run_at_the_same_addresses_is_not(tmp_path):
    log = core(17).hs_err
    texts = {"a.log": log, "b.log": log.replace("\n", "\r\n"), "later.log": log.replace("\nTime: ", "\nTime: Next ")}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    (group,) = dbgplugin.triage([tmp_path]).groups
    assert (group.cores, group.logs) == ((f"{tmp_path}/b.log", f"{tmp_path}/later.log"), (f"{tmp_path}/a.log",))


def test_containers_with_the_same_ids_are_different_crashes(tmp_path):
    for pc in ("7f0000001000", "7f1000001000"):
        (tmp_path / f"{pc}.log").write_text(f"#  SIGSEGV (0xb) at pc=0x{pc}, pid=1, tid=7\n#\n")
    assert [len(group.cores) for group in dbgplugin.triage([tmp_path]).groups] == [2]


def test_a_report_of_a_running_process_counts_again_only_if_a_thread_has_run(tmp_path):
    first = {**crash_report(java("App.main")), "crash": None, "pid": 7}
    later = {**first, "threads": [{**first["threads"][0], "cpu_seconds": 2.5}]}
    save(tmp_path, first, first, later)
    (group,) = dbgplugin.triage([tmp_path]).groups
    assert (len(group.cores), len(group.copies)) == (2, 1)


def test_a_core_with_neither_the_library_nor_its_pages_joins_its_group(tmp_path):
    moved = moved_core(8)
    for name, folder in (("with", moved.now), ("without", moved.now / "jre")):
        (tmp_path / f"{name}.json").write_text(json.dumps(core_report(moved.core.path, "--lib-path", folder)))
    without = json.loads((tmp_path / "without.json").read_text())
    assert "odd_fault" not in str(without)
    (tmp_path / "without.json").write_text(json.dumps({**without, "pid": without["pid"] + 1}))  # another crash
    assert members(triage(tmp_path)) == {
        "SIGSEGV in odd_fault < Java_Odd_obey < Odd.obey": sorted(map(str, tmp_path.iterdir()))
    }


def test_running_out_of_memory_is_one_crash_and_no_fault_of_the_jvm():
    flags = "-Xmx32m", "-XX:+CrashOnOutOfMemoryError"
    (group,) = triage(*(core(version, "exhaust", flags, FAULTS).path for version in (8, 25)))["groups"]
    assert (group["signature"], group["location"], len(group["cores"])) == ("OutOfMemoryError", None, 2)


def test_a_bad_core_is_listed_and_stops_nothing(tmp_path):
    with core(17).path.open("rb") as whole:
        (tmp_path / "core.cut").write_bytes(whole.read(300))
    (tmp_path / "core.empty").touch()
    (tmp_path / "noise").write_bytes(random.Random(1).randbytes(5000))
    (tmp_path / "half.json").write_text('{"schema": 1, "threads": [')
    (tmp_path / "several.jsonl").write_text(f"{json.dumps(crash_report())}\n" * 2)
    (tmp_path / "cut.json.gz").write_bytes(gzip.compress(json.dumps(crash_report()).encode())[:-12])
    os.mkfifo(tmp_path / "pipe")
    bad = [*tmp_path.iterdir(), tmp_path / "absent"]
    (tmp_path / "deeper").mkdir()
    (tmp_path / "deeper/loop").symlink_to(tmp_path)
    (tmp_path / "deeper/core").symlink_to(core(17).path)
    log, *others = (shutil.copy(path, tmp_path) for path in (core(17).folder / "hs_err.log", core(17).executable))
    others.append(shutil.copy(tmp_path / "noise", tmp_path / "deeper"))
    result = triage(tmp_path, tmp_path / "absent")
    assert members(result) == {JNI: [str(tmp_path / "deeper/core")]}
    assert [failure["path"] for failure in result["failed"]] == sorted(map(str, bad))
    assert not any("please report" in failure["error"] for failure in result["failed"])
    assert (result["groups"][0]["logs"], result["skipped"]) == ([log], sorted(others))


@pytest.mark.portable
def test_the_table_shows_each_group_and_keeps_names_as_text(tmp_path):
    common, odd = crash_report(native("decode"), java("App.main")), crash_report(java("App.\x1b[2J", "compiled"))
    save(tmp_path, odd, common, common, {"schema": 2})
    text = jstack_walk("triage", tmp_path, "--jobs", 1).stdout
    lines = [" ".join(line.split()) for line in text.splitlines()]
    assert lines[0] == "3 reports in 2 groups; 1 failed"
    assert lines[4:6] == [
        "1 2 null-pointer JNI library 21.0.1 SIGSEGV in decode < App.main",
        r"2 1 null-pointer JIT code 21.0.1 SIGSEGV in App.\x1b[2J",
    ]
    assert lines[8:10] == ["An access went through a null pointer", "> native decode in libapp.so"]
    assert "upgrade jstack-walk" in lines[-1]
    assert "\x1b" not in text


@pytest.mark.portable
def test_a_terminal_gets_a_progress_bar_and_a_pipe_gets_none(tmp_path):
    save(tmp_path, crash_report(java("App.main")))
    assert "0/1" in on_terminal(COMMAND, "triage", tmp_path)
    assert jstack_walk("triage", tmp_path).stderr == ""


@pytest.mark.portable
def test_bad_usage_is_refused(tmp_path):
    assert "no core, crash log or saved report" in jstack_walk("triage", tmp_path, status=2).stderr
    first, second = save(tmp_path, crash_report(), crash_report())
    assert "is not a triage page" in jstack_walk("triage", "--html", first, second, status=2).stderr
    assert "cannot be written" in jstack_walk("triage", first, "--html", tmp_path / "no/page.html", status=2).stderr


@pytest.mark.portable
def test_reading_nothing_is_a_failure_that_still_lists_the_causes(tmp_path):
    (tmp_path / "core").touch()
    done = jstack_walk("triage", tmp_path, "--json", status=2)
    assert "is empty" in json.loads(done.stdout)["failed"][0]["error"]
    assert "could be read" in done.stderr
    save(tmp_path, crash_report())
    assert len(triage(tmp_path)["failed"]) == 1


@pytest.mark.portable
@pytest.mark.parametrize(
    ("versions", "cell"),
    [
        (["1.8.0_472", "11.0.30", "17.0.18", "21.0.10", "25.0.2"], "1.8.0_472, 11.0.30, 17.0.18, 21.0.10, 25.0.2"),
        ([f"21.0.{update}" for update in range(1, 13)], "12 versions, 21.0.1 to 21.0.12"),
        (["21" + "x" * 200], "21" + "x" * 43 + "..."),
    ],
    ids=["five fit", "many", "one long one"],
)
def test_the_column_of_jdks_stays_narrow(tmp_path, versions, cell):
    save(tmp_path, *(crash_report(java("App.main"), version=version) for version in versions))
    row = next(line for line in jstack_walk("triage", tmp_path).stdout.splitlines() if line.startswith("1  "))
    assert row.endswith(f"  {cell}  SIGSEGV in App.main")
    assert triage(tmp_path)["groups"][0]["jdks"] == versions


def test_the_example_script():
    text = run(sys.executable, CHECKOUT / "examples/triage_cores.py", core(17).folder, core(25).folder).stdout
    assert text.splitlines() == [f"2 x '{JNI}' (jni-library)", "    start at 'Zoo.inner', line 24"]
