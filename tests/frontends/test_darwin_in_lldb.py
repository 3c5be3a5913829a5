"""Real lldb over the real macOS JVM, held against that JVM's own thread dump and crash log."""

import json
import os
import re
from pathlib import Path

import pytest

from dbgplugin.frontends.dependencies import folders_in_use
from tests.support.cache import CHECKOUT
from tests.support.cli import frame_names, thread_named
from tests.support.darwin import debugserver as server
from tests.support.darwin.jdks import CPUS, TESTED, mac_jdk
from tests.support.darwin.zoo import crashed_zoo, report_of
from tests.support.darwin_checks import DSYM, assert_whole, from_fault
from tests.support.debuggers import in_lldb
from tests.support.oracles import hs_err_fault, hs_err_frames
from tests.support.tools import gdb_with_python39, program, run

EXC_BAD_ACCESS, EXC_BAD_INSTRUCTION, EXC_BREAKPOINT = 1, 2, 6
KERN_INVALID_ADDRESS, KERN_PROTECTION_FAILURE, EXC_I386_GPFLT = 1, 2, 13
DARWIN_SIGBUS, DARWIN_SIGSEGV = 10, 11


def zoo_on(cpu):
    return crashed_zoo(cpu, TESTED[cpu])


@pytest.fixture(params=CPUS)
def zoo(request):
    return zoo_on(request.param)


@pytest.fixture
def open_core(tmp_path):
    """Gives the lldb command that opens a core of a snapshot."""
    path = tmp_path / "core"
    yield lambda snapshot, **options: f"target create --core {snapshot.write_core(path, **options)}"
    path.unlink()


def show_files(zoo):
    """Away from a Mac, lldb finds an image by its UUID only among the files that it has already opened."""
    paths = [image["path"] for image in zoo.at_abort.images if not image["path"].startswith("/usr/lib/")]
    return [f"target create --no-dependents {path}" for path in paths]


def test_a_core_agrees_with_the_thread_dump_and_the_crash_log(zoo, open_core):
    report = report_of(open_core(zoo.at_abort), f"target symbols add {zoo.folder}/{DSYM}")
    assert_whole(report, zoo)
    assert report["warnings"] == []
    assert set(re.findall(r'^"(.+?)" ', zoo.dump, re.MULTILINE)) <= {thread["name"] for thread in report["threads"]}

    fault, crash, frames = hs_err_fault(zoo.hs_err), report["crash"], thread_named(report, "zoo-crash")["frames"]
    top = frames[crash["frame"]]
    assert (crash["signal"], crash["address"], top["pc"]) == (fault["signal"], fault["address"], fault["pc"])
    assert crash["tid"] == zoo.at_abort.stopped
    assert top["module_offset"] == hs_err_frames(zoo.hs_err)[0]["module_offset"]
    # Only lldb, from the dSYM, knows these.
    assert (top["symbol"], top["file"], top["line"]) == ("zoo_fault", "zoo.c", 10)

    callback = [
        name for name in frame_names(thread_named(report, "zoo-callback")) if re.match("zoo_|Java_|Zoo.[ift]", name)
    ]
    lap = ["Zoo.fromC", "zoo_call_java", "Java_Zoo_throughC", "Zoo.throughC"]
    assert callback == ["zoo_block", "zoo_act", "Java_Zoo_inC", "Zoo.inC", *lap, *lap, "Zoo.fromC"]


def test_a_stripped_function_borrows_no_name_and_threads_need_no_ids(open_core):
    zoo = zoo_on("x86_64")

    def away_from_its_dsym(path):
        return path.replace(str(zoo.folder), "/gone")

    report = report_of(open_core(zoo.at_abort, rename=away_from_its_dsym, thread_ids=False))
    assert_whole(report, zoo)
    assert from_fault(report)[:2] == ["<native>", "<native>"]
    assert sorted(thread["tid"] for thread in report["threads"]) == list(range(len(zoo.at_abort.threads)))


def test_code_that_a_core_leaves_out_comes_from_lldbs_files(open_core):
    zoo = zoo_on("arm64")

    def modified(part):
        return part["size"] if part["rights"] & 2 or part["image"].startswith("/usr/lib/") else 0

    assert_whole(report_of(*show_files(zoo), open_core(zoo.at_abort, kept=modified)), zoo)


def test_a_librarys_variables_never_come_from_its_file(open_core):
    zoo = zoo_on("arm64")
    opening = open_core(zoo.at_abort, kept=lambda part: 0 if "libjvm" in part["image"] else part["size"])
    report = report_of(*show_files(zoo), opening)
    assert report["jvm"] is None
    assert any("--style full" in warning for warning in report["warnings"]), report["warnings"]
    assert any("VMThread::run" in frame_names(thread) for thread in report["threads"])


def test_a_moved_jvm_is_found_in_a_fat_file_and_another_build_is_refused(open_core, tmp_path):
    zoo = zoo_on("arm64")
    opening = open_core(
        zoo.at_abort,
        kept=lambda part: 0 if "libjvm" in part["image"] and part["segment"] == "__LINKEDIT" else part["size"],
        rename=lambda path: "/Library/Java/libjvm.dylib" if "libjvm" in path else path,
    )
    right, wrong = tmp_path / "right", tmp_path / "wrong"
    for folder, name in ((right, "server/libjvm.dylib"), (wrong, "libjava.dylib")):
        folder.mkdir()
        thin = [mac_jdk(cpu) / "lib" / name for cpu in reversed(CPUS)]
        run(program("llvm-lipo"), "-create", *thin, "-output", folder / "libjvm.dylib")
    assert_whole(report_of(opening, options=f"--lib-path {wrong} --lib-path {right}"), zoo)
    refused = report_of(opening, options=f"--lib-path {wrong}")
    assert any("this build of /Library/Java/libjvm.dylib is needed" in warning for warning in refused["warnings"])
    (right / "libjvm.dylib").unlink()


def test_a_process_stopped_by_a_mach_exception(zoo):
    with server.debugserver(zoo.at_fault, server.exception(EXC_BAD_ACCESS, KERN_INVALID_ADDRESS, 0)) as (connect, sent):
        report = report_of(connect)
    assert_whole(report, zoo)
    expected = {"tid": zoo.at_fault.stopped, "signal": "SIGSEGV", "address": "0x0", "frame": 0, "code": 1, "blame": 0}
    assert {key: report["crash"][key] for key in expected} == expected
    assert report["crash"]["cause"]["kind"] == "null-pointer"
    assert [packet for packet in sent if re.match("[PGXMcsCS]|vCont;|_M", packet)] == []


@pytest.mark.parametrize(
    ("cpu", "stop", "expected"),
    [
        ("arm64", server.exception(EXC_BAD_ACCESS, KERN_PROTECTION_FAILURE, 0x4000), ("SIGBUS", "0x4000")),
        ("x86_64", server.exception(EXC_BAD_ACCESS, EXC_I386_GPFLT, 0), ("SIGSEGV", None)),
        ("arm64", server.exception(EXC_BAD_INSTRUCTION, 1, 0xD4BBD5C1), ("SIGILL", None)),
        ("arm64", server.signal(DARWIN_SIGBUS), ("SIGBUS", "0x18")),
        ("x86_64", server.signal(DARWIN_SIGSEGV), ("SIGSEGV", "0x18")),
        ("arm64", server.exception(EXC_BREAKPOINT, 1, 0), None),  # a single step
        ("arm64", server.exception(EXC_BREAKPOINT, 1, 0x104A03F24), ("SIGTRAP", None)),
    ],
)
def test_each_kind_of_stop_names_its_signal(cpu, stop, expected):
    with server.debugserver(zoo_on(cpu).at_fault, stop, fault_address=0x18) as (connect, _):
        _, text = in_lldb(connect, "jwalk")
    crash = re.search(r"^Crash: (\w+)(?: at address (\w+))?", text, re.MULTILINE)
    assert "Zoo.warmThen" in text
    assert (crash and crash.groups()) == expected


def test_signals_lets_mach_exceptions_by_and_never_loops_on_one_that_lldb_holds():
    handled_by_the_jvm = server.exception(EXC_BAD_ACCESS, KERN_PROTECTION_FAILURE, 0x4000)
    with server.debugserver(zoo_on("arm64").at_fault, handled_by_the_jvm, handled_by_the_jvm) as (connect, _):
        *_, said, setting = in_lldb(connect, "jwalk signals", "continue", "settings show platform.plugin.darwin")
    assert "detach, give 'jwalk signals', and attach again" in said
    assert "EXC_BAD_ACCESS|" in setting


def test_the_walk_runs_on_xcodes_version_of_python(zoo):
    python = gdb_with_python39().with_name("python3.9")
    path = os.pathsep.join([str(CHECKOUT), *folders_in_use()])
    done = run(python, "-m", "tests.support.darwin.targets", zoo.folder / "abort", env={"PYTHONPATH": path})
    assert_whole(json.loads(done.stdout), zoo)


def test_signed_return_addresses_are_stripped(open_core):
    """The system's libraries sign them, and the emulated ones don't, so here every frame link in the core is signed."""
    zoo = zoo_on("arm64")
    snapshot, opening = zoo.at_abort, open_core(zoo.at_abort)
    signed = 0
    with Path(opening.split()[-1]).open("r+b") as core:
        for registers in snapshot.threads.values():
            stack = next(part for part in snapshot.ranges if 0 <= registers["sp"] - part["address"] < part["size"])
            link = registers["fp"]
            while 0 <= link - stack["address"] < stack["size"] - 16:
                core.seek(stack["offset"] + link - stack["address"] + 8 + 5)
                core.write(b"\x80\x5d\x7b")
                link, signed = int.from_bytes(snapshot.read(link, 8), "little"), signed + 1
    assert signed > 200
    assert_whole(report_of(opening), zoo)
