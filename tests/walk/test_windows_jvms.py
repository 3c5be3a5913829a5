"""Minidumps of real Windows JVMs under Wine, held against the JVM's own thread dump and log, and against lldb."""

import json
import os
import re
import time

import pytest

import dbgplugin
from tests.diagnose.test_mistakes import WAYS, assert_has_its_reason
from tests.hotspot.test_locals import VARIABLES, without_addresses
from tests.hotspot.test_virtual_thread_state import listed_by_jvm, virtual_names
from tests.slim.test_secrets import ENVIRONMENT, MARKERS, leaks
from tests.support import windows
from tests.support.cli import core_report, frame_names, jstack_walk, thread_named
from tests.support.debuggers import in_lldb, report_in
from tests.support.holdings import FIBER_FLAGS, FIBERS, HOLDINGS, dump_bodies, frames_of, our_dump
from tests.support.minidumps import EXCEPTION, STUCK, Edited, death, running, system_dlls
from tests.support.misuses import MISUSE_FLAGS
from tests.support.oracles import hs_err_frames, walked_calls, wrong_threads
from tests.support.programs import CHURN, FAULTS, SPECIMENS, Program

SECRETS = Program(("Secrets.java", "Deaths.java", "Endings.java", "secrets.cpp"))
ON_EACH_JDK = pytest.mark.parametrize("version", windows.JDKS)
SERIAL = ("-XX:+UseSerialGC",)


@pytest.fixture(autouse=True)
def _no_dump_is_kept(tmp_path):
    yield
    (tmp_path / "crash.mdmp").unlink(missing_ok=True)


def explained(path, *options):
    return json.loads(jstack_walk("explain", path, "--json", *options).stdout)


def alone(crash, folder):
    """The dump with no log beside it."""
    (folder / "dump").symlink_to(crash.path)
    return folder / "dump"


def logged_calls(crash):
    return [
        (frame["class"], frame["method"]) for frame in hs_err_frames(crash.hs_err, "Java frames") if "class" in frame
    ]


def physical_calls(thread):
    frames = (frame for frame in thread["frames"] if frame.get("method") and frame["kind"] != "inlined")
    return [call[:2] for call in walked_calls({"frames": frames})]


def test_stacks_alone_take_the_java_frames_from_the_log_beside_them(tmp_path):
    crash = windows.crash(minidump="stacks")
    report = core_report(crash.path, *system_dlls())
    thread = thread_named(report, "zoo-crash")
    assert frame_names(thread)[:4] == ["zoo_fault", "zoo_act", "Java_Zoo_inC", "Zoo.inC"]
    assert physical_calls(thread)[-6:] == logged_calls(crash)[-6:]
    assert frame_names(thread_named(report, "zoo-callback"))[2:] == ["zoo_block", "zoo_act", "Java_Zoo_inC"]
    assert "#0 to #2 are from the minidump, and the rest from the log" in report["warnings"][0]
    without = explained(alone(crash, tmp_path))
    assert frame_names(without["threads"][0]) == ["zoo_fault", "zoo_act", "Java_Zoo_inC"]
    assert without["crash"]["cause"]["kind"] == "null-pointer"
    assert "the minidump has little more than the threads' stacks" in without["warnings"][0]
    assert "little more than the threads' stacks" in jstack_walk("memory", crash.path, status=2).stderr


def test_lldb_takes_the_log_too():
    crash = windows.crash(minidump="stacks")
    _, walked = in_lldb(f"target create --core {crash.path}", "jwalk --json")
    assert report_in(walked)["threads"] == core_report(crash.path)["threads"][:1]


@pytest.mark.wide
@ON_EACH_JDK
def test_every_thread_is_as_the_jvm_has_it(version):
    crash = windows.crash(version, minidump="full")
    report = core_report(crash.path)
    thread, at = report["threads"][0], report["crash"]["frame"]
    assert wrong_threads(report, crash.dump) == []
    assert [one["name"] for one in report["threads"] if not one["complete"]] == []
    assert frame_names(thread)[at - 1 : at + 4] == ["<signal>", "zoo_fault", "zoo_act", "Java_Zoo_inC", "Zoo.inC"]
    assert thread["frames"][1]["module"] == "jvm.dll"
    assert physical_calls(thread)[-6:] == logged_calls(crash)[-6:]
    pc, tid = re.search(r"at pc=(\w+), pid=\d+, tid=(\d+)", crash.hs_err).groups()
    assert (int(thread["frames"][at]["pc"], 16), thread["tid"]) == (int(pc, 16), int(tid))
    (deadlock,) = (finding for finding in report["findings"] if finding["kind"] == "deadlock")
    assert set(deadlock["tids"]) == {thread_named(report, f"zoo-deadlock-{letter}")["tid"] for letter in "ab"}


@pytest.mark.wide
@ON_EACH_JDK
def test_native_frames_are_lldbs_down_to_the_first_java_one(version):
    crash = windows.crash(version, minidump="full")
    folders = system_dlls()[1], crash.jdk / "bin", crash.jdk / "bin/server", crash.build
    script = "{t.id: [f.pc for f in t] for t in lldb.debugger.GetSelectedTarget().process}"
    *_, printed = in_lldb(
        f"settings set target.exec-search-paths {' '.join(map(str, folders))}",
        f"target create --core {crash.path}",
        f"script import json; print(json.dumps({script}))",
    )
    theirs, report, compared = json.loads(printed.splitlines()[-1]), core_report(crash.path), 0
    for thread in report["threads"]:
        frames = thread["frames"][report["crash"]["frame"] if thread["tid"] == report["crash"]["tid"] else 0 :]
        # Wine loads its own ucrtbase.dll in place of the JDK's, and lldb cannot tell them apart.
        end = next(at for at, frame in enumerate(frames) if frame.get("module") in (None, "ucrtbase.dll", "java.exe"))
        rest = iter(theirs[str(thread["tid"])])
        assert all(int(frame["pc"], 16) in rest for frame in frames[: end + 1]), thread["name"]
        compared += end + 1
    assert compared > 150


@pytest.mark.wide
def test_lldb_shows_what_the_shell_does_and_names_java_frames_in_its_backtrace():
    crash = windows.crash(minidump="full")
    _, _, walked, backtrace = in_lldb(
        f"settings set target.exec-search-paths {crash.build}",
        f"target create --core {crash.path}",
        "jwalk --all --json",
        "bt",
    )
    assert report_in(walked)["threads"] == core_report(crash.path)["threads"]
    assert "Zoo.inC [jni]" in backtrace and "Zoo.outer [inlined] at Zoo.java:26" in backtrace
    compared = jstack_walk("core", crash.path, "--thread", "zoo-crash", "--compare").stdout
    assert re.search(r"zoo_act .* zoo_act", compared)


@pytest.mark.wide
def test_print_memory_and_triage_read_it(tmp_path):
    crash = windows.crash(minidump="full")
    wait = thread_named(core_report(crash.path), "main")["wait"]
    assert '"zoo-crash"' in jstack_walk("print", wait["address"], crash.path).stdout
    memory = json.loads(jstack_walk("memory", crash.path, "--json").stdout)
    counts = {row["name"]: row["count"] for row in memory["heap"]["classes"]}
    assert counts["java.lang.Thread"] >= crash.dump.count('\n"zoo-')
    assert next(part for part in memory["parts"] if part["kind"] == "java-heap")["committed"] <= 32 << 20
    (group,) = json.loads(jstack_walk("triage", crash.path, crash.log, "--json").stdout)["groups"]
    assert (group["cores"], group["logs"]) == ([str(crash.path)], [str(crash.log)])


@pytest.mark.wide
@ON_EACH_JDK
def test_an_error_of_the_jvms_own_has_the_message_of_its_log(version, tmp_path):
    crash = death(tmp_path, FAULTS, "exhaust", version, ["-XX:+CrashOnOutOfMemoryError"])
    path = crash.path
    report = explained(path)
    evidence = report["crash"]["evidence"]
    assert f"#  {evidence['message']}\n" in crash.hs_err
    assert f"debug.cpp:{evidence['line']})" in crash.hs_err
    assert (report["crash"]["cause"]["kind"], report["crash"]["reasons"][0]["kind"]) == ("out-of-memory", "retained")
    jstack_walk("slim", path, "-o", tmp_path / "slim")
    assert explained(tmp_path / "slim")["crash"]["evidence"] == evidence


@pytest.mark.wide
def test_stacks_alone_take_an_error_of_the_jvms_own_from_the_log(tmp_path):
    crash = windows.crash(21, "exhaust", ["-XX:+CrashOnOutOfMemoryError"], FAULTS, minidump="stacks", thread_dump=False)
    assert explained(crash.path)["crash"]["cause"]["kind"] == "out-of-memory"
    assert any("only the hs_err log can name" in text for text in explained(alone(crash, tmp_path))["warnings"])


@pytest.mark.wide
def test_a_dump_taken_from_outside_is_a_hang(tmp_path):
    with running(tmp_path, STUCK, flags=SERIAL) as (jvm, take):
        jvm.thread_dump()
        dump = take()
    report = explained(dump.path)
    names = {thread["tid"]: thread["name"].removeprefix("stuck-") for thread in report["threads"]}
    assert report["crash"] is None
    assert wrong_threads(report, dump.dump, ("stuck-",)) == []
    assert sorted((finding["kind"], *sorted(map(names.get, finding["tids"]))) for finding in report["findings"]) == [
        ("deadlock", "first", "second"),
        ("deadlock", "left", "right"),
        ("deadlock", "monitor", "section"),
    ]
    assert thread_named(report, "stuck-sleeper").get("wait") is None


@pytest.mark.wide
def test_a_thread_that_keeps_the_jvm_from_a_safepoint_is_found(tmp_path):
    with running(tmp_path, STUCK, flags=SERIAL) as (jvm, take):
        jvm.order("safepoint")
        jvm.wait_for("STALLING")
        time.sleep(3)  # a stall counts only once it has lasted
        report = explained(take().path)
    (stall,) = (finding for finding in report["findings"] if finding["kind"] == "safepoint-stall")
    assert stall["culprit"] == thread_named(report, "stuck-loop")["tid"]


@pytest.mark.wide
def test_a_slim_copy_explains_the_same_and_holds_no_secret(tmp_path):
    program, flags = SECRETS.with_arguments(MARKERS["argument"] * 40), [f"-Dpassword={MARKERS['property'] * 40}"]
    crash = death(tmp_path, program, "Secrets die", flags=flags, env=ENVIRONMENT)
    whole = crash.path.read_bytes()
    assert all(marker.encode() in whole for marker in MARKERS.values())
    jstack_walk("slim", crash.path, "-o", tmp_path / "slim")
    assert leaks((tmp_path / "slim").read_bytes()) == set()
    assert explained(tmp_path / "slim") == explained(crash.path)
    assert core_report(tmp_path / "slim") == core_report(crash.path)


@pytest.mark.wide
@pytest.mark.parametrize("share", [0.01, 0.3, 0.9])
def test_a_cut_dump_keeps_the_crash_and_takes_the_rest_from_the_log(share, tmp_path):
    crash = windows.crash(minidump="full")
    with crash.path.open("rb") as whole, (tmp_path / "cut.mdmp").open("wb") as cut:
        os.sendfile(cut.fileno(), whole.fileno(), 0, int(share * crash.path.stat().st_size))
    (tmp_path / "hs_err.log").write_bytes(crash.log.read_bytes())
    report = explained(tmp_path / "cut.mdmp")
    (tmp_path / "cut.mdmp").unlink()
    assert any("truncated" in warning for warning in report["warnings"])
    assert report["crash"]["cause"]["kind"] == "null-pointer"
    assert frame_names(report["threads"][0])[report["crash"]["frame"] :][:4:3] == ["zoo_fault", "Zoo.inC"]


# Not those that need glibc's malloc, nor those in a thread of C's own, for which the JVM writes no dump.
MISTAKES = "closed freed-buffer unmapped-buffer overrun-static stale-local deleted-global no-method not-a-handle race"


@pytest.mark.wide
@pytest.mark.parametrize("way", [*MISTAKES.split(), "hot-closed", "narrow", "field", "tail-call", "wild"])
def test_a_mistake_has_the_reason_that_it_has_on_linux(way, tmp_path):
    assert_has_its_reason(death(tmp_path, WAYS[way][0], way, flags=MISUSE_FLAGS), way)


@pytest.mark.wide
@pytest.mark.parametrize(("order", "reasons"), [("cold", 1), ("hot", 1), ("wild", 0)])
def test_a_pointer_that_was_kept_in_a_c_long_is_known(order, reasons, tmp_path):
    crash = dbgplugin.explain(death(tmp_path, Program(("Narrow.java", "narrow.c")), order).path).crash
    assert crash.cause.kind == "bad-address"
    assert ["a long has only 32 in C" in reason.text for reason in crash.reasons] == [True] * reasons


@pytest.mark.wide
@ON_EACH_JDK
def test_locks_are_those_of_the_thread_dump_and_locals_those_that_were_passed(version, tmp_path):
    with running(tmp_path, HOLDINGS, version) as (jvm, take):
        theirs, dump = jvm.thread_dump(), take()
    assert dump_bodies(our_dump(dump), ("held-",)) == dump_bodies(theirs, ("held-",)) != {}
    (compiled,) = frames_of(thread_named(core_report(dump.path, "--locals"), "held-compiled-values"), "values")
    assert without_addresses(compiled) == {**VARIABLES, "dead": "<optimised out>"}


@pytest.mark.wide
@pytest.mark.parametrize("version", windows.JDKS[1:])
def test_virtual_threads_are_those_that_the_jvm_lists(version, tmp_path):
    with running(tmp_path, FIBERS, version, FIBER_FLAGS) as (_, take):
        dump = take()
    report = core_report(dump.path, "--virtual")
    assert virtual_names(report) == sorted(thread["name"] or f"#{thread['tid']}" for thread in listed_by_jvm(dump))
    assert all(thread["complete"] for thread in report["threads"])


@pytest.mark.wide
def test_an_upcall_has_qsort_between_its_java_frames(tmp_path):
    source = (SPECIMENS / "Modern.java").read_text().replace("PAUSE.invokeExact()", "PAUSE.invokeExact(1 << 30)")
    source = source.replace('"pause"', '"_sleep"').replace(".of(JAVA_INT))", ".of(JAVA_INT, JAVA_INT))")
    (tmp_path / "Modern.java").write_text(source)
    program = Program((tmp_path / "Modern.java",), javac_options=("--enable-preview", "--release", "21"))
    with running(tmp_path, program, 21, ["--enable-preview"]) as (jvm, take):
        theirs, report = jvm.thread_dump(), core_report(take().path, "--virtual")
    names = frame_names(thread_named(report, "modern-upcall"))
    assert wrong_threads(report, theirs, ("modern-upcall",)) == []
    assert any("qsort" in name for name in names[names.index("Modern.compare") : names.index("Modern.sort")])
    assert all(thread["complete"] for thread in report["threads"])


@pytest.mark.wide
@pytest.mark.parametrize("mode", ["-Xint", "-XX:TieredStopAtLevel=1", "-XX:-Inline"])
def test_a_busy_thread_is_whole_wherever_it_is_caught(mode, tmp_path):
    with running(tmp_path, CHURN, flags=[mode]) as (_, take):
        for _ in range(4):
            thread = thread_named(core_report(take().path), "churn")
            steps = [name for name in frame_names(thread) if name.startswith("Churn.step")]
            assert thread["complete"] and steps == [f"Churn.step{n}" for n in reversed(range(len(steps)))] != []


@pytest.mark.wide
def test_a_fault_in_the_jvms_filter_is_a_crash_though_the_dump_names_no_exception(tmp_path):
    crash = windows.crash(minidump="full")
    before, edited = core_report(crash.path)["crash"], Edited(crash.path, tmp_path / "crash.mdmp")
    edited.set_stream(EXCEPTION, None)
    edited.write(edited.thread_rows()[before["tid"]] + 40, "<II", 0, 0)
    assert core_report(edited.path)["crash"] == before


@pytest.mark.wide
def test_threads_that_keep_failing_null_checks_are_no_crash(tmp_path):
    with running(tmp_path, Program(("NullChecks.java",)), flags=["-Xint"]) as (_, take):
        reports = [core_report(take().path) for _ in range(4)]
    threads = [thread_named(report, f"failing-{number}") for report in reports for number in range(2)]
    assert [report["crash"] for report in reports] == [None] * 4
    assert all("NullChecks.fail" in frame_names(thread) for thread in threads), threads
