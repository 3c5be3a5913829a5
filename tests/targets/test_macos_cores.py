"""macOS cores with no debugger, held against the JVM's own dump and crash log, and against `jwalk` on the same core."""

import gzip
import json
import os
import random
import re
import shutil
import struct

import pytest

from dbgplugin import InputError, walk_core
from dbgplugin.inputs.cores import open_core
from dbgplugin.model.frames import Site, StackFrame
from dbgplugin.model.registers import Registers
from dbgplugin.model.report import Evidence
from dbgplugin.native.runtime.darwin import crash_message
from tests.support.cli import core_report, frame_names, jstack_walk, thread_named
from tests.support.darwin.build import link
from tests.support.darwin.jdks import TESTED, symbols
from tests.support.darwin.kernel_core import write_kernel_core
from tests.support.darwin.targets import SLIDE, loaded
from tests.support.darwin.zoo import crashed_zoo, report_of
from tests.support.darwin_checks import DSYM, assert_whole, from_fault
from tests.support.debuggers import in_lldb
from tests.support.matrix import wide
from tests.support.oracles import hs_err_fault, wrong_threads

WRITERS = {
    "lldb": lambda snapshot, path: snapshot.write_core(path),
    "kernel": write_kernel_core,
    "new kernel": lambda snapshot, path: write_kernel_core(snapshot, path, dyld_in_cache=True),
}


@pytest.fixture
def path(tmp_path):
    yield tmp_path / "core"
    shutil.rmtree(tmp_path)


@pytest.fixture
def zoo():
    return crashed_zoo("arm64", TESTED["arm64"])


def stacks(report):
    return [(thread["tid"], thread["name"], thread["state"], thread["frames"]) for thread in report["threads"]]


@pytest.mark.parametrize(
    ("cpu", "writer"),
    [
        ("arm64", "lldb"),
        ("x86_64", "kernel"),
        *wide(("x86_64", "lldb"), ("arm64", "kernel")),
    ],
)
def test_a_core_agrees_with_the_jvm_and_with_jwalk_and_so_does_its_slim_core(cpu, writer, path):
    zoo = crashed_zoo(cpu, TESTED[cpu])
    report = core_report(WRITERS[writer](zoo.at_abort, path))
    assert_whole(report, zoo)
    assert report["warnings"] == []
    fault, crash = hs_err_fault(zoo.hs_err), report["crash"]
    top = report["threads"][0]["frames"][crash["blame"]]
    assert (crash["signal"], crash["address"], top["pc"]) == (fault["signal"], fault["address"], fault["pc"])
    assert (crash["cause"]["kind"], top["symbol"], top["file"], top["line"]) == (
        "null-pointer",
        "zoo_fault",
        "zoo.c",
        10,
    )

    theirs = report_of(f"target create --core {path}", f"target symbols add {zoo.folder}/{DSYM}")
    assert stacks(report) == stacks(theirs)
    assert (report["deadlocks"], crash["cause"]) == (theirs["deadlocks"], theirs["crash"]["cause"])

    slim = path.with_name("slim")
    for source in (path, path.with_name("again")):
        jstack_walk("slim", source, "-o", slim)
        assert core_report(slim) == report
        shutil.copy(slim, path.with_name("again"))
    assert slim.stat().st_size < 10 << 20


def test_explain_triage_and_slim_need_no_other_file(zoo, path):
    """The slim core names libraries where they are not, so only the first walk can have found them."""
    zoo.at_abort.write_core(path, rename=lambda name: name.replace(str(zoo.folder), "/gone"))
    assert "zoo.c" not in jstack_walk("explain", path).stdout
    jstack_walk("slim", path, "--lib-path", zoo.folder, "-o", path.with_name("slim"))
    path.with_name("slim.gz").write_bytes(gzip.compress(path.with_name("slim").read_bytes(), 1))
    cause, blame, caller = jstack_walk("explain", path.with_name("slim.gz")).stdout.splitlines()[:3]
    assert "[null-pointer]" in cause and "zoo_fault" in blame and "(zoo.c:10)" in blame and "Zoo.inC" in caller
    assert "is not a slim core" in jstack_walk("slim", path.with_name("slim"), "-o", path, status=2).stderr

    write_kernel_core(zoo.at_abort, path, dyld_in_cache=True)
    (group,) = json.loads(jstack_walk("triage", path.parent, "--json").stdout)["groups"]
    assert len(group["cores"]) + len(group["copies"]) == 3 and "zoo_fault" in group["signature"]


def test_headers_and_code_that_lldb_left_out_come_from_files_of_the_same_build(zoo, path):
    def written(part):
        return part["size"] if part["rights"] & 2 or part["image"].startswith("/usr/lib/") else 0

    def move(name):
        return "/Library/Java/libjvm.dylib" if "libjvm" in name else name

    zoo.at_abort.write_core(path, kept=written, rename=move)
    libjvm = next(image["path"] for image in zoo.at_abort.images if "libjvm" in image["path"])
    assert_whole(core_report(path, "--lib-path", os.path.dirname(libjvm)), zoo)
    shutil.copy(zoo.folder / "libzoo.dylib", path.with_name("libjvm.dylib"))
    assert "leaves out /Library/Java/libjvm.dylib, and this build was not found" in str(core_report(path)["warnings"])


@pytest.mark.parametrize("lack", ["system libraries", "dyld's list"])
def test_java_frames_survive_without_the_systems_libraries(lack, zoo, path):
    if lack == "dyld's list":
        write_kernel_core(zoo.at_abort, path, has_list=False)
    else:
        zoo.at_abort.write_core(path, kept=lambda part: part["size"] if part["rights"] & 2 else 0)
    report = core_report(path)
    assert lack.removeprefix("system ") in report["warnings"][0]
    assert [problem for problem in wrong_threads(report, zoo.dump) if "stopped with" not in problem] == []
    if lack == "system libraries":
        assert (report["crash"]["cause"]["kind"], from_fault(report)[0]) == ("null-pointer", "zoo_fault")
        assert not report["threads"][0]["complete"]


def test_a_death_outside_the_jvms_handler(zoo, path):
    """The crashing function's caller is made to have called abort, with the two frames of the JVM's own call."""
    report = core_report(zoo.at_fault.write_core(path))
    assert report["crash"] is None
    assert "a macOS core records no signal" in report["warnings"][0]
    text = jstack_walk("explain", path).stdout
    assert "a macOS core records no signal" in text and "no thread had a fatal signal" not in text

    snapshot = zoo.at_fault
    registers, aborting = snapshot.threads[snapshot.stopped], zoo.at_abort.threads[snapshot.stopped]
    outer, in_abort = struct.unpack("<QQ", zoo.at_abort.read(aborting["fp"], 16))
    shift = registers["sp"] - 16 - outer
    sp, frames = aborting["sp"] + shift, bytearray(zoo.at_abort.read(aborting["sp"], outer - aborting["sp"]))
    struct.pack_into("<QQ", frames, aborting["fp"] - aborting["sp"], outer + shift, in_abort)
    frames += struct.pack("<QQ", registers["fp"], registers["lr"])
    registers.update(pc=aborting["pc"], lr=aborting["lr"], sp=sp, fp=aborting["fp"] + shift)
    with snapshot.write_core(path).open("r+b") as core:
        core.seek(next(r["offset"] + sp - r["address"] for r in snapshot.ranges if 0 <= sp - r["address"] < r["size"]))
        core.write(frames)
    report = core_report(path)
    assert (report["crash"]["signal"], report["crash"]["cause"]["kind"]) == ("SIGABRT", "abort")
    assert frame_names(thread_named(report, "zoo-crash"))[report["crash"]["blame"]] == "zoo_act"


@pytest.mark.parametrize(
    ("library", "text", "expected"),
    [
        ("libsystem_c", "Assertion failed: (n), function f.\n", Evidence("libc", "Assertion failed: (n), function f.")),
        ("libsystem_c", "abort() called", None),
        ("libzoo", "its own note, from long before", None),
        (
            "libc++abi",
            "terminating due to uncaught exception of type std::out_of_range: row 7: gone",
            Evidence("c++", "row 7: gone", exception="std::out_of_range"),
        ),
    ],
)
def test_the_message_for_the_crash_reporter(library, text, expected, tmp_path):
    record = '__attribute__((section("__DATA,__crash_info"))) long record[8] = {5, 0x123456789};'
    (tmp_path / "a.c").write_text(f"{record} const char text[] = {json.dumps(text)};")
    file = link("arm64", tmp_path / "a.c", tmp_path / f"{library}.dylib")
    address = struct.pack("<Q", SLIDE + symbols(file)["_text"])
    process, module = loaded("arm64", file, file.read_bytes().replace(struct.pack("<Q", 0x123456789), address))
    frame = StackFrame(Site("native", SLIDE + 1, module=module.name), Registers(SLIDE + 1, 0, None, "cfi"))
    assert crash_message(process, [frame]) == expected


def test_a_heap_that_the_arm64_kernel_skipped_says_why_and_what_helps(zoo, path):
    heap = int(re.search(r"eden space .*?\[(0x\w+)", zoo.dump)[1], 16)
    region = next(part["address"] for part in zoo.at_abort.ranges if 0 <= heap - part["address"] < part["size"])
    write_kernel_core(zoo.at_abort, path, is_skipped=lambda address: address == region)
    text = jstack_walk("explain", path).stdout
    assert "[null-pointer]" in text and "first page was never touched" in text and "AlwaysPreTouch" in text
    done = jstack_walk("memory", path, status=None)
    assert "AlwaysPreTouch" in done.stdout + done.stderr
    assert "AlwaysPreTouch" in str(report_of(f"target create --core {path}")["warnings"])


def test_in_lldb_a_kernel_core_is_read_through_lldb_and_keeps_its_warning(zoo, path):
    """lldb gives such a core the pid 0, which is also a thread's id. Only lldb is told where the dSYM is."""
    snapshot = zoo.at_fault
    next(image for image in snapshot.images if "libzoo" in image["path"])["path"] = "/gone/libzoo.dylib"
    write_kernel_core(snapshot, path)
    assert "zoo_fault" not in str(core_report(path)["threads"])
    report = report_of(f"target create --core {path}", f"target symbols add {zoo.folder}/{DSYM}")
    assert "zoo_fault" in frame_names(thread_named(report, "zoo-crash"))
    assert "a macOS core records no signal" in str(report["warnings"])


def test_a_thread_that_is_listed_without_an_id_gets_the_one_that_lldb_gives_it(zoo, path):
    first, *others = zoo.at_abort.threads
    with zoo.at_abort.write_core(path).open("r+b") as core:
        entry = b'"thread_id": %d' % first
        core.seek(core.read(1 << 18).index(entry))
        core.write(b" " * len(entry))
    listed = in_lldb(f"target create --core {path}", "script print([thread.id for thread in lldb.process])")[-1]
    with open_core(path) as core:
        assert [thread.tid for thread in core.threads()] == json.loads(listed) == [max(others) + 1, *others]


def test_a_cut_core_says_so_and_keeps_what_it_has(zoo, path):
    size = write_kernel_core(zoo.at_abort, path).stat().st_size
    os.truncate(path, size - 8)  # within the kernel's one note
    report = core_report(path)
    assert "truncated: 8 of its" in report["warnings"][0]
    assert_whole(report, zoo)
    for size, words in ((2000, "every thread's registers among them"), (20, "truncated within its headers")):
        os.truncate(path, size)
        assert words in jstack_walk("core", path, status=2).stderr


@pytest.mark.parametrize("seed", [1, *wide(*range(2, 40))])
def test_damaged_load_commands_and_notes_give_a_report_or_a_reason(seed, zoo, path):
    chance, writer = random.Random(seed), list(WRITERS.values())[seed % len(WRITERS)]
    with writer(zoo.at_abort, path).open("r+b") as core:
        commands = range(4, 32 + struct.unpack("<20xI", core.read(24))[0])
        for _ in range(chance.randrange(1, 60)):
            core.seek(chance.choice(chance.choice([commands, range(1 << 17, (1 << 17) + 2000)])))
            core.write(chance.choice([b"\0", b"\x80", b"\xff" * 8]))
    try:
        assert walk_core(path).threads
    except InputError as error:
        assert str(path) in str(error) or "is not supported" in str(error)


@pytest.mark.wide
@pytest.mark.parametrize("cpu", TESTED)
def test_a_core_that_lldb_itself_has_saved(cpu, path):
    zoo, saved = crashed_zoo(cpu, TESTED[cpu]), path.with_name("saved")
    program = zoo.at_abort.images[0]["path"]  # from which lldb learns that the system is macOS
    save = f'script print(lldb.process.SaveCore("{saved}", "mach-o", lldb.eSaveCoreFull))'
    assert "success" in in_lldb(f"target create --core {zoo.at_abort.write_core(path)} {program}", save)[1]
    report = core_report(saved)
    assert_whole(report, zoo)
    assert stacks(report) == stacks(core_report(path))
    assert from_fault(report)[0] == "zoo_fault"


@pytest.mark.wide
@pytest.mark.parametrize("is_compressed", [False, True])
def test_compare_asks_lldb(is_compressed, zoo, path):
    zoo.at_abort.write_core(path)
    if is_compressed:
        path.write_bytes(gzip.compress(path.read_bytes(), 1))
    report = core_report(path, "--thread", "zoo-crash", "--compare")
    comparison = report["threads"][0]["comparison"]
    assert comparison["debugger"] == "lldb" and comparison["agreed"] > 3
