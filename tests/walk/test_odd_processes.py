"""JVMs in unusual hosts, libraries with unusual tables, and crashes that the JVM never sees."""

import json
import os
import sys
from dataclasses import replace

import pytest

from tests.support.cache import cached, digest
from tests.support.cli import core_report, frame_names, jstack_walk, thread_named
from tests.support.cores import core_of_command, kernel_writes_cores_here
from tests.support.live import started
from tests.support.odd import ODD, assert_java_frames_right, assert_runs, odd_core, plain_program
from tests.support.programs import SPECIMENS, build, jni_includes
from tests.support.tools import jdk, program, run

PARKED = ("odd_block", "odd_park", "Java_Odd_obey", "Odd.obey")
CALLER = ("Java_Odd_obey", "Odd.obey", "Odd.lambda$start$0")


@pytest.mark.parametrize(
    ("order", "signal", "address", "frames"),
    [
        ("double-free", "SIGABRT", None, ("odd_double_free", *CALLER)),
        ("pure-virtual", "SIGABRT", None, ("__cxa_pure_virtual", "Shape::draw_any", "Shape::~Shape", *CALLER)),
        ("own-handler", "SIGSEGV", "0x1234", ("abort", "odd_handler", "<signal>", "odd_fault", *CALLER)),
        ("resend", "SIGSEGV", "0x1234", ("odd_resend", "<signal>", "odd_fault", *CALLER)),
        ("no-handler", "SIGSEGV", "0x1234", ("odd_fault", *CALLER)),
        ("strike VM Thread", "SIGSEGV", "0x1234", ("VMThread::run",)),
        ("strike G1 Main", "SIGSEGV", "0x1234", ("ConcurrentGCThread::run",)),
        ("strike C2 Compiler", "SIGSEGV", "0x1234", ("CompileBroker::compiler_thread_loop",)),
    ],
)
def test_a_crash_that_leaves_no_log(order, signal, address, frames):
    made = odd_core(order)
    assert not (made.folder / "hs_err.log").exists()
    report = core_report(made.path, "--strict")
    crash, thread = report["crash"], report["threads"][0]
    assert (crash["tid"], crash["signal"], crash["address"]) == (thread["tid"], signal, address)
    assert address is None or frame_names(thread)[crash["frame"]] == "odd_fault"
    assert_runs(thread, *frames)
    assert_java_frames_right(report, made.dump)


def test_a_trap_instruction_is_a_crash_unless_a_debugger_wrote_the_core():
    report = core_report(odd_core("trap").path)
    assert (report["crash"] or {}).get("signal") == ("SIGTRAP" if kernel_writes_cores_here() else None)
    assert_runs(thread_named(report, "odd-crash"), "odd_trap", *CALLER)


def test_an_attached_thread_runs_on_into_the_code_that_attached_it():
    report = core_report(odd_core("no-handler").path)
    assert_runs(thread_named(report, "odd-attached"), "JNIEnv_::CallStaticVoidMethod", "odd_thread")


def test_a_library_split_by_mprotect_is_one_module():
    made = odd_core("no-handler")
    parked = thread_named(core_report(made.path), "odd-parked")
    assert_runs(parked, *PARKED)
    listed = run(program("nm"), build(ODD, 17) / "libodd.so").stdout.splitlines()
    for frame in parked["frames"]:
        if frame.get("symbol") in PARKED:
            (start,) = (int(line.split()[0], 16) for line in listed if frame["symbol"] in line)
            assert 0 < int(frame["module_offset"], 16) - start < 1000


NO_TABLES = ("-fno-exceptions", "-fno-asynchronous-unwind-tables")


@pytest.mark.parametrize(
    ("cflags", "ways"),
    [
        (("-O2", "-g", *NO_TABLES), {"cfi"}),
        (("-O2", *NO_TABLES), {"code-analysis"}),
        (("-O0", *NO_TABLES), {"code-analysis"}),
    ],
    ids=["only debug_frame", "no table and no frame pointer", "no table"],
)
def test_a_library_without_eh_frame(cflags, ways):
    made = odd_core("fault", specimen=replace(ODD, cflags=cflags))
    report = core_report(made.path)
    assert_java_frames_right(report, made.dump)
    assert_runs(report["threads"][0], "<signal>", "odd_fault", *CALLER)
    parked = thread_named(report, "odd-parked")
    assert_runs(parked, *PARKED)
    assert {frame["via"] for frame in parked["frames"] if frame.get("symbol") in PARKED[1:]} == ways


@pytest.fixture(scope="module")
def launchers():
    def make(folder):
        common = ["cc", "-O2", "-g", *jni_includes(jdk(21)), SPECIMENS / "launcher.c", "-ldl"]
        run(*common, "-no-pie", "-o", folder / "launcher")
        run(*common, "-shared", "-fPIC", "-o", folder / "liblauncher.so")

    return cached(f"builds/launcher-{digest(SPECIMENS / 'launcher.c')}", make)


@pytest.mark.parametrize("host", ["C", "CPython"])
def test_a_jvm_embedded_in_another_program(host, launchers):
    script = "import ctypes, os, sys; ctypes.CDLL(sys.argv[1]).launch(*map(os.fsencode, sys.argv[2:]))"
    command = [launchers / "launcher"] if host == "C" else [sys.executable, "-c", script, launchers / "liblauncher.so"]
    classes = build(ODD, 21)
    made = core_of_command(host, [*command, jdk(21) / "lib/server/libjvm.so", classes, classes / "libodd.so"], "fault")
    report = core_report(made.path, "--strict")
    assert_java_frames_right(report, made.dump)
    names = frame_names(thread_named(report, "main"))
    below = ["Odd.main", "launch", "main" if host == "C" else "Py_BytesMain", "_start"]
    assert [name for name in names if name in below] == below


@pytest.mark.parametrize("link", ["-static", "-pie"])
def test_musl_which_has_no_unwind_tables(link):
    made = core_of_command("musl", [plain_program("musl-gcc", link)], "fault", thread_dump=False)
    report = core_report(made.path, "--strict")
    crashed, first = report["threads"]
    assert (report["crash"]["signal"], report["crash"]["address"]) == ("SIGSEGV", "0x1234")
    assert_runs(crashed, "abort", "plain_handler", "<signal>", "plain_leaf", "plain_middle", "plain_thread")
    assert "main" in frame_names(first)


def test_a_live_jvm_in_other_pid_and_mount_namespaces(tmp_path):
    """Its library is at a path that holds another file outside."""
    classes, inside = build(ODD, 17), tmp_path / "private"
    inside.mkdir()
    (inside / "libodd.so").symlink_to(build(replace(ODD, cflags=("-O0", *NO_TABLES)), 17) / "libodd.so")
    script = 'mount --bind "$1" "$2" && exec "$3" -Xmx32m -XX:-UsePerfData -cp "$2" Odd "$2/libodd.so"'
    unshare = [program("unshare"), *(["--map-root-user"] if os.getuid() else []), "--mount", "--pid", "--kill-child"]
    command = [*unshare, "--mount-proc", "sh", "-c", script, "sh", classes, inside, jdk(17) / "bin/java"]
    with started([str(word) for word in command], tmp_path) as outer:
        with open(f"/proc/{outer.pid}/task/{outer.pid}/children") as children:
            pid = int(children.read())
        report = json.loads(jstack_walk("pid", pid, "--json", "--strict").stdout)
        parked = thread_named(report, "odd-parked")
        assert str(parked["tid"]) in os.listdir(f"/proc/{pid}/task")
    assert_runs(parked, *PARKED)
    assert report["warnings"] == []
