"""Cores of real JVMs of other CPUs, read on this machine, against each JVM's thread dump and crash log."""

import json
import shutil
from functools import cache

import pytest
from elftools.elf.elffile import ELFFile

from dbgplugin.inputs.cores import open_core
from tests.support.cli import core_report, frame_names, jstack_walk, thread_named
from tests.support.debuggers import in_debugger, report_in
from tests.support.foreign_cores import Run, host_core, kernel_cores, user_core
from tests.support.foreign_jdks import (
    AARCH64_17,
    AARCH64_25,
    ARM_17,
    ARM_21,
    I386_17,
    I386_21,
    PPC64LE_17,
    S390X_17,
    S390X_25,
    USUAL,
)
from tests.support.holdings import dump_bodies, frames_of, our_dump
from tests.support.live import started
from tests.support.matrix import wide
from tests.support.oracles import hs_err_fault, hs_err_frames, wrong_threads
from tests.support.programs import MODERN, ZOO
from tests.support.tools import program

# The JDK, what wrote the core, and how the program ended.
CORES = {
    "aarch64-17-jni-qemu": (AARCH64_17, "qemu", "jni"),
    "aarch64-17-jni": (AARCH64_17, "kernel", "jni"),
    "aarch64-17-unsafe": (AARCH64_17, "kernel", "unsafe"),
    "aarch64-25-jni": (AARCH64_25, "kernel", "jni"),
    "aarch64-25-unsafe-qemu": (AARCH64_25, "qemu", "unsafe"),
    "ppc64le-17-jni": (PPC64LE_17, "kernel", "jni"),
    "ppc64le-17-jni-qemu": (PPC64LE_17, "qemu", "jni"),
    "ppc64le-17-unsafe-qemu": (PPC64LE_17, "qemu", "unsafe"),
    "s390x-17-jni-qemu": (S390X_17, "qemu", "jni"),
    "s390x-17-jni": (S390X_17, "kernel", "jni"),
    "s390x-17-unsafe": (S390X_17, "kernel", "unsafe"),
    "arm-17-jni-qemu": (ARM_17, "qemu", "jni"),
    "arm-17-jni": (ARM_17, "kernel", "jni"),
    "arm-17-unsafe": (ARM_17, "kernel", "unsafe"),
    "arm-21-jni-qemu": (ARM_21, "qemu", "jni"),
    "s390x-25-jni-qemu": (S390X_25, "qemu", "jni"),
    "i386-17-jni-qemu": (I386_17, "qemu", "jni"),
    "i386-17-jni": (I386_17, "host", "jni"),
    "i386-17-unsafe": (I386_17, "host", "unsafe"),
    "i386-21-jni": (I386_21, "host", "jni"),
}
KERNEL_CORES = [name for name, (_, writer, _) in CORES.items() if writer == "kernel"]
USUAL_CORES = [name for name, (foreign, *how) in CORES.items() if foreign in USUAL and how == ["qemu", "jni"]]


def for_cores(*names):
    return pytest.mark.parametrize("name", [name if name in USUAL_CORES else wide(name)[0] for name in names])


every_core = for_cores(*CORES)
jni_crashes = for_cores(*(name for name in CORES if "jni" in name))


def made(name):
    foreign, writer, end = CORES[name]
    if writer == "kernel":
        return booted(foreign)[end]
    return (user_core if writer == "qemu" else host_core)(foreign, Run(end))


def booted(foreign):
    return kernel_cores(foreign, {end: Run(end) for *maker, end in CORES.values() if maker == [foreign, "kernel"]})


def files_of(name):
    return "--sysroot", CORES[name][0].sysroot


@cache
def report_of(name):
    return core_report(made(name).path, *files_of(name), "--locals")


def places(report):
    return {thread["tid"]: [(frame["pc"], frame["kind"]) for frame in thread["frames"]] for thread in report["threads"]}


@every_core
def test_every_thread_is_whole_and_equals_the_thread_dump(name):
    report = report_of(name)
    assert wrong_threads(report, made(name).dump) == []
    assert [thread["name"] for thread in report["threads"] if not thread["complete"]] == []
    assert report["warnings"] == []
    assert report["jvm"]["arch"] == CORES[name][0].cpu.name


@every_core
def test_the_crash_is_the_original_fault_in_the_crash_log(name):
    report, log = report_of(name), made(name).hs_err
    crash, frames = report["crash"], report["threads"][0]["frames"][report["crash"]["frame"] :]
    fault = hs_err_fault(log)
    assert (crash["signal"], crash["address"], frames[0]["pc"]) == (fault["signal"], fault["address"], fault["pc"])
    assert crash["cause"]["kind"] == "null-pointer"
    assert crash["cause"]["text"].startswith(("An access", "A write" if "jni" in name else "A read"))
    logged = hs_err_frames(log, "Java frames" if "jni" in name else "Native frames")
    walked = [frame["method"] for frame in frames if frame.get("method") and frame["kind"] != "inlined"]
    assert walked == [frame["method"] for frame in logged if "method" in frame]


@jni_crashes
def test_c_and_java_frames_are_interleaved(name):
    report = report_of(name)
    fault = report["crash"]["frame"]
    in_c = ["<signal>", "zoo_fault", "zoo_act", "Java_Zoo_inC"]
    in_java = ["Zoo.inC", "Zoo.inner", "Zoo.middle", "Zoo.outer", "Zoo.warmThen"]
    assert frame_names(thread_named(report, "zoo-crash"))[fault - 1 : fault + 8] == in_c + in_java
    crossing = ["zoo_call_java", "Java_Zoo_throughC", "Zoo.throughC", "Zoo.fromC"]
    expected = ["zoo_block", "zoo_act", "Java_Zoo_inC", "Zoo.inC", "Zoo.fromC", *crossing, *crossing]
    assert [frame for frame in frame_names(thread_named(report, "zoo-callback")) if frame in expected] == expected


@jni_crashes
def test_locks_and_locals(name):
    report, core = report_of(name), made(name)
    ours, theirs = (dump_bodies(dump, "zoo-") for dump in (our_dump(core, *files_of(name)), core.dump))
    assert {thread: lines for thread, lines in ours.items() if thread != "zoo-crash"} == theirs
    assert report["deadlocks"] == [["zoo-deadlock-a", "zoo-deadlock-b"]]
    recursion = frames_of(thread_named(report, "zoo-interpreted"), "recurse")
    assert [frame["locals"] for frame in recursion] == [{"depth": depth} for depth in range(21)]


@pytest.mark.parametrize("mode", ["vm", "dwarf", "fp"])
@for_cores("aarch64-25-jni", "ppc64le-17-jni", "s390x-17-jni", "arm-17-jni", "i386-17-jni")
def test_the_other_modes_give_the_same_java_frames(name, mode):
    report = core_report(made(name).path, *files_of(name), "--mode", mode)
    lacking = "unverified-guess", "no-unwind-rule"  # between native frames that this mode has no means to walk
    assert [line for line in wrong_threads(report, made(name).dump) if not line.endswith(lacking)] == []


@for_cores(*KERNEL_CORES)
def test_a_kernel_core_needs_no_files(name):
    assert places(core_report(made(name).path)) == places(report_of(name))


@for_cores(*USUAL_CORES, "aarch64-25-jni", "ppc64le-17-jni", "s390x-17-jni", "arm-17-jni", "i386-17-jni")
def test_a_slim_core_walks_the_same(name, tmp_path):
    jstack_walk("slim", made(name).path, *files_of(name), "-o", tmp_path / "slim")
    slim, whole = core_report(tmp_path / "slim"), report_of(name)
    assert places(slim) == places(whole)
    assert (slim["deadlocks"], slim["crash"]["cause"]) == (whole["deadlocks"], whole["crash"]["cause"])


@pytest.mark.parametrize("debugger", ["gdb", "lldb"])
@for_cores("aarch64-17-unsafe", "aarch64-25-jni", "ppc64le-17-jni", "s390x-17-jni", "arm-17-jni", "i386-17-jni")
def test_debuggers_give_the_frames_that_the_shell_does(name, debugger):
    options = {"gdb": program("gdb-multiarch")} if debugger == "gdb" else {}
    command = f"WALK --all --json --sysroot {CORES[name][0].sysroot}"
    report = report_in(in_debugger(debugger, command, core=made(name), **options)[0])
    assert places(report) == places(report_of(name))
    spelled_alike = {"instruction": report_of(name)["crash"]["instruction"]}  # a debugger brings its own disassembler
    assert report["crash"]["instruction"]
    assert report["crash"] | spelled_alike == report_of(name)["crash"]


@for_cores("aarch64-25-jni", "ppc64le-17-jni", "s390x-17-jni", "arm-17-jni", "i386-17-jni")
def test_gdbs_own_backtrace_crosses_java_frames(name):
    commands = f"set sysroot {CORES[name][0].sysroot}", "bt"
    backtrace = in_debugger("gdb", *commands, core=made(name), gdb=program("gdb-multiarch"))[1]
    wanted = ["zoo_fault", "Java_Zoo_inC", "Zoo.inner", "Zoo.warmThen", "Thread.run", "thread_native_entry"]
    assert sorted(wanted, key=backtrace.index) == wanted


@pytest.mark.parametrize("foreign", wide(AARCH64_17, AARCH64_25, PPC64LE_17, S390X_17, ARM_17), ids=str)
def test_a_crash_in_the_vdso_is_walked_through_functions_without_tables(foreign):
    (thread,) = core_report(booted(foreign)["vdso"].path, "--sysroot", foreign.sysroot)["threads"]
    assert thread["frames"][0]["module"] == ("libc.so.6" if foreign is ARM_17 else "[vdso]")  # ARM's only gets a copy
    own = [frame.get("symbol") for frame in thread["frames"] if frame["module"] == "clock_fault"]
    assert own[:3] == ["ask", "with_room", "main"]
    assert thread["complete"]


@pytest.mark.wide
def test_a_live_32_bit_jvm_is_walked_from_a_64_bit_python(tmp_path):
    with started([*I386_17.unemulated, *I386_17.arguments(ZOO)], tmp_path) as jvm:
        report = json.loads(jstack_walk("pid", jvm.pid, "--json").stdout)
        assert wrong_threads(report, jvm.thread_dump()) == []
    assert (report["jvm"]["arch"], report["warnings"]) == ("i386", [])


@pytest.mark.wide
def test_the_ppc64le_kernel_has_64_kib_pages():
    with made("ppc64le-17-jni").path.open("rb") as file:
        notes = next(ELFFile(file).iter_segments("PT_NOTE")).iter_notes()
        assert next(note for note in notes if note["n_type"] == "NT_FILE")["n_desc"]["page_size"] == 65536


@pytest.mark.wide
def test_return_addresses_into_java_code_really_are_signed():
    """A signature has few bits, so any one of them may be zero."""
    thread = thread_named(report_of("aarch64-25-jni"), "zoo-interpreted")
    pcs = {int(frame["pc"], 16).to_bytes(6, "little") for frame in thread["frames"] if frame.get("method")}
    with open_core(str(made("aarch64-25-jni").path)) as core:
        stack = core.read(core.registers(thread["tid"])[core.arch.sp], 4096)
    assert any(stack[at : at + 6] in pcs and stack[at + 6] for at in range(0, len(stack), 8))


@pytest.mark.parametrize("bits", [48, 47, 39])
@pytest.mark.wide
def test_the_core_says_where_signatures_start(bits, tmp_path):
    def masks(bits):
        return ((1 << 55) - (1 << bits)).to_bytes(8, "little") * 2

    with made("aarch64-17-jni").path.open("rb") as file:
        head = file.read(1 << 20)
    assert masks(48) in head
    (tmp_path / "core").write_bytes(head.replace(masks(48), masks(bits)))
    with open_core(tmp_path / "core") as core:
        assert core.arch.code_pointer_mask == (1 << bits) - 1


def test_a_core_without_a_list_of_files_is_read_with_a_moved_program(tmp_path):
    name = "aarch64-17-jni-qemu"
    shutil.copy(made(name).executable, tmp_path / "launcher")
    report = core_report(made(name).path, *files_of(name), "--exe", tmp_path / "launcher")
    assert places(report) == places(report_of(name))


@pytest.mark.parametrize("kind", ["interpreted", "compiled"])
@pytest.mark.wide
def test_virtual_threads_and_upcalls_with_signed_return_addresses(kind):
    flags = ("-XX:TieredStopAtLevel=1",) if kind == "compiled" else ("-Xint",)
    core = user_core(AARCH64_25, Run("abort", flags, MODERN))
    report = core_report(core.path, "--sysroot", AARCH64_25.sysroot, "--virtual")
    assert wrong_threads(report, core.dump, ("modern-upcall",)) == []
    names = frame_names(thread_named(report, "modern-upcall"))
    assert any("qsort" in name for name in names[names.index("Modern.compare") : names.index("Modern.sort")])
    (carrier,) = (thread for thread in report["threads"] if thread.get("mounted") == "modern-mounted")
    for thread in (carrier, thread_named(report, "modern-unmounted")):
        descents = frames_of(thread, "descend")
        assert thread["complete"]
        assert len(descents) == 40
        assert kind in {frame["kind"] for frame in descents if frame["via"] == "continuation"}
