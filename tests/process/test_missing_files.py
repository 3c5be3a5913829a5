"""Cores whose files are gone, have moved, or have been replaced by another build."""

import gc
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from dbgplugin.inputs.cores import open_core
from dbgplugin.model import garbage
from dbgplugin.model.errors import attempt
from dbgplugin.model.options import FileSearch
from dbgplugin.process.process import Process
from tests.support.cli import core_report, frame_names, jstack_walk, thread_named
from tests.support.cores import core, kernel_writes_cores_here
from tests.support.debuggers import in_debugger, report_in
from tests.support.odd import ODD, assert_java_frames_right, assert_runs, build_id, moved_core
from tests.support.oracles import hs_err_frames
from tests.support.programs import SPECIMENS, ZOO, jni_includes
from tests.support.tools import jdk, program, run

WITHOUT_FILE_PAGES = ("-XX:+UnlockDiagnosticVMOptions", "-XX:-DumpPrivateMappingsInCore", "-XX:ArchiveRelocationMode=0")
CRASH = ("<signal>", "odd_fault", "Java_Odd_obey", "Odd.obey")


@pytest.fixture(scope="module")
def alone():
    """Its libjvm was stripped, and its JNI library was a temporary file, deleted while the JVM ran."""
    return moved_core(17, strip=True, delete_library=True)


def beside(moved, folder):
    """The core, in another folder."""
    (folder / "core").symlink_to(moved.core.path)
    return folder / "core"


def mapped_files(path):
    with open_core(path) as opened:
        return opened.notes.files


def missing_files(report):
    """The files that the warnings ask for. There may be no other warning."""
    needed = [re.search(r"([^/]+) \([^)]*build-id[^)]*\) is needed", warning) for warning in report["warnings"]]
    assert all(needed), report["warnings"]
    return {found[1] for found in needed}


def stacks(report):
    return {thread["tid"]: thread["frames"] for thread in report["threads"]}


def frames_in(report, module):
    return [frame for thread in report["threads"] for frame in thread["frames"] if frame.get("module") == module]


def test_the_core_alone_gives_every_frame(alone):
    report = core_report(alone.core.path, "--strict")
    assert_java_frames_right(report, alone.core.dump)
    crashed = report["threads"][0]
    assert_runs(crashed, "<signal>", "<native>", "Java_Odd_obey", "Odd.obey")
    fault, logged = crashed["frames"][report["crash"]["frame"]], hs_err_frames(alone.core.hs_err)[0]
    assert (fault["module"], fault["module_offset"]) == (logged["module"], logged["module_offset"])
    assert re.fullmatch(r"odd \d+\.tmp", fault["module"])
    assert missing_files(report) == {"libjvm.so", "libjli.so", "java", fault["module"]}
    assert any(f"{fault['module']} (build-id {build_id(alone.now / 'libodd.so')})" in w for w in report["warnings"])


def test_a_temporary_library_is_known_by_its_build_id_under_its_real_name(alone):
    report = core_report(alone.core.path, "--lib-path", alone.now)
    assert_runs(report["threads"][0], *CRASH)
    assert report["warnings"] == []


def test_a_stripped_libjvm_names_only_what_it_exports(alone):
    report = core_report(alone.core.path, "--sysroot", alone.sysroot)
    names = {frame.get("symbol") for frame in frames_in(report, "libjvm.so")}
    assert {"JVM_Sleep", "JVM_handle_linux_signal", None} <= names
    assert all(name.startswith(("JVM_", "JNI_")) for name in names - {None})


@pytest.mark.parametrize(("version", "flags"), [(8, ()), (17, WITHOUT_FILE_PAGES)], ids=["8", "17"])
@pytest.mark.parametrize("way", ["--sysroot", "--lib-path", "beside the core", "in a folder beside the core"])
def test_moved_files_are_found(version, flags, way, tmp_path):
    moved = moved_core(version, flags)
    options = {"--sysroot": [way, moved.sysroot], "--lib-path": [way, moved.now]}.get(way, [])
    if way == "beside the core":
        needed = {Path(mapping.path) for mapping in mapped_files(moved.core.path)}
        for path in (path for path in needed if path.is_relative_to(moved.recorded) and path.suffix != ".jar"):
            (tmp_path / path.name).symlink_to(moved.now / path.relative_to(moved.recorded))
    elif not options:
        (tmp_path / "some jdk").symlink_to(moved.now)
    report = core_report(beside(moved, tmp_path), "--strict", *options)
    assert_java_frames_right(report, moved.core.dump)
    assert_runs(report["threads"][0], *CRASH)
    assert report["warnings"] == []


@pytest.mark.parametrize(("debugger", "opens"), [("gdb", "core-file"), ("lldb", "target create --core")])
def test_debuggers_have_the_same_fallbacks(debugger, opens, alone):
    old = moved_core(8)
    for moved, options in ((alone, ()), (old, ("--sysroot", old.sysroot))):
        walk = shlex.join(["WALK", "--all", "--json", *map(str, options)])
        _, output = in_debugger(debugger, f"{opens} {moved.core.path}", walk)
        ours, theirs = core_report(moved.core.path, *options), report_in(output)
        assert_java_frames_right(theirs, moved.core.dump)
        assert stacks(theirs) == stacks(ours)


def test_without_a_build_id_a_rebuilt_library_is_still_told_apart(alone, tmp_path):
    """One changed instruction leaves every header as it was."""
    moved = alone
    libjli = moved.now / "lib/jvm/lib/libjli.so"
    assert "Build ID" not in run(program("readelf"), "-n", libjli).stdout
    with open_core(moved.core.path, FileSearch(sysroot=str(moved.sysroot))) as opened:
        sound = Process(opened, opened.search).modules.named("libjli.so").file
    assert sound.path == str(libjli)
    data = bytearray(libjli.read_bytes())
    data[sound.sections[".text"].offset + 100] ^= 1
    (tmp_path / libjli.name).write_bytes(data)
    warnings = core_report(moved.core.path, "--lib-path", tmp_path)["warnings"]
    assert any(f"{tmp_path / libjli.name} is a different build" in warning for warning in warnings)


def test_a_needed_file_is_named_with_its_build_id():
    moved = moved_core(8)
    libjvm = next(moved.now.rglob("server/libjvm.so"))
    text = jstack_walk("core", moved.core.path)
    said = " ".join((text.stdout + text.stderr).split())
    assert f"{moved.recorded / libjvm.relative_to(moved.now)} (build-id {build_id(libjvm)}) is needed" in said
    assert "put a copy beside the core, or say where it is with --lib-path or --sysroot" in said
    jstack_walk("core", moved.core.path, "--strict", status=1)


@pytest.mark.parametrize(("version", "flags", "other"), [(8, (), 11), (17, WITHOUT_FILE_PAGES, 21)], ids=["8", "17"])
def test_another_jdk_is_never_used(version, flags, other):
    report = core_report(moved_core(version, flags).core.path, "--lib-path", jdk(other) / "lib/server")
    names = {frame.get("symbol") for frame in frames_in(report, "libjvm.so")}
    if version == 8 and not kernel_writes_cores_here():  # gcore keeps the code of that libjvm, and so its exports
        assert_java_frames_found(report)
        assert names == {None, "JVM_MonitorWait", "JVM_Sleep", "JVM_handle_linux_signal"}
    else:
        assert (report["jvm"], names) == (None, {None})
    assert any(f"{jdk(other)}/lib/server/libjvm.so is a different build" in warning for warning in report["warnings"])


def test_a_rebuilt_library_is_passed_over_for_the_right_one(tmp_path):
    moved = moved_core(8)
    rebuilt = tmp_path / "libodd.so"
    flags = (*ODD.cflags, "-Dodd_fault=bad_fault")
    run("c++", "-shared", "-fPIC", *jni_includes(jdk(8)), SPECIMENS / "odd.cpp", *flags, "-o", rebuilt)
    wrong_only = core_report(moved.core.path, "--lib-path", tmp_path, "--lib-path", jdk(8) / "jre")
    names = {frame.get("symbol") for frame in frames_in(wrong_only, "libodd.so")}
    assert names - {"JNIEnv_::CallStaticVoidMethod"} == {None}  # that export's name lies in a page that the core has
    assert any(f"{rebuilt} is a different build" in warning for warning in wrong_only["warnings"])
    assert_java_frames_found(wrong_only)
    both = core_report(moved.core.path, "--lib-path", tmp_path, "--sysroot", moved.sysroot)
    assert_runs(both["threads"][0], *CRASH)


def test_a_small_library_that_nothing_vouches_for_is_called_unverified():
    made = core(8, "jni", program=replace(ZOO, cflags=(*ZOO.cflags, "-Wl,--build-id=none")))
    report = core_report(made.path)
    (warning,) = report["warnings"]
    assert "libzoo.so is used unverified" in warning
    assert frame_names(report["threads"][0])[report["crash"]["frame"]] == "zoo_fault"


def assert_java_frames_found(report):
    """Across the gap that the missing library leaves."""
    parked = thread_named(report, "odd-parked")
    assert not parked["complete"]
    assert_runs(parked, "Odd.obey", "Odd.lambda$start$0")


def test_the_class_data_archive_must_come_from_the_same_jdk(tmp_path):
    moved = moved_core(17, WITHOUT_FILE_PAGES)
    right, wrong = tmp_path / "right", jdk(21) / "lib/server"
    right.mkdir()
    shutil.copy(next(moved.now.rglob("server/libjvm.so")), right)
    for options, cause in (([], "it was not found"), (["--lib-path", wrong], "belongs to a different build")):
        report = core_report(moved.core.path, "--lib-path", right, *options)
        assert any(re.search(f"classes.jsa is needed, but .*{cause}", warning) for warning in report["warnings"])
        assert report["jvm"]["version"].startswith("17")


def test_a_read_that_fails_leaves_no_garbage():
    """Commands run with the collector off, and a cycle would keep every caller's variables."""
    with open_core(str(core(21).path), FileSearch(), False) as opened, garbage.collection(on=False):
        memory = Process(opened).memory
        attempt(lambda: memory.word(8))
        gc.collect()
        assert [attempt(lambda: memory.word(16)), gc.collect()] == [None, 0]
