"""Truncated, scribbled and failing cores. `python -m tests.support.damage` runs more trials of the same."""

import json
import os
import struct
import sys

import pytest

from dbgplugin.formats.files import File
from dbgplugin.model.errors import CutOffError
from dbgplugin.model.options import FileSearch
from dbgplugin.process.process import Process
from dbgplugin.survey.session import Session
from dbgplugin.targets.core.elf_core import ElfCore
from tests.support.cache import CHECKOUT
from tests.support.cli import core_report, frame_names, jstack_walk, thread_named
from tests.support.cores import core, kernel_writes_cores_here
from tests.support.damage import DamagedFile, file_offset, stacks, walk
from tests.support.images import system_library
from tests.support.tools import run


@pytest.mark.parametrize(("version", "end"), [(8, "jni"), (25, "unsafe")])
@pytest.mark.parametrize("kind", ["truncate", "scribble", "headers", "fail"])
def test_seeded_damage_ends_in_a_report_or_a_refusal(kind, version, end):
    outcomes = json.loads(
        run(sys.executable, "-m", "tests.support.damage", core(version, end).path, kind, 15, cwd=CHECKOUT).stdout
    )
    assert sum(outcomes.values()) == 15
    assert outcomes.get("unharmed", 0) < 15  # or the damage missed
    if kind in ("scribble", "fail"):  # these leave the headers whole, so a refusal is rare
        assert outcomes.get("partial", 0) + outcomes.get("unharmed", 0) >= 10


class Zoo:
    def __init__(self):
        self.path = core(17).path
        self.core = ElfCore(File(str(self.path)), FileSearch())
        self.session = Session(self.core)
        self.report = walk(self.core.file)

    def thread(self, name):
        return self.session.stack(thread_named(self.report, name)["tid"])

    def with_bytes(self, *changes):
        return walk(DamagedFile(self.path, patches=[(file_offset(self.core, at), data) for at, data in changes]))

    def assert_only_harmed(self, report, tid):
        assert stacks(report) == {other: frames for other, frames in stacks(self.report).items() if other != tid}
        return next(thread for thread in report["threads"] if thread["tid"] == tid)


@pytest.fixture(scope="module")
def zoo():
    return Zoo()


def interpreted(stack):
    return [frame for frame in stack.frames if frame.site.kind == "interpreted"]


@pytest.mark.parametrize("filling", [b"\0", b"A"])
def test_a_smashed_native_frame_costs_only_the_frames_up_to_the_anchor(zoo, filling):
    stack = zoo.thread("zoo-callback")
    smashed = next(frame for frame in stack.frames if frame.site.symbol == "zoo_call_java")
    harmed = zoo.assert_only_harmed(zoo.with_bytes((smashed.registers.sp, filling * 64)), stack.tid)
    assert "zoo_call_java" in frame_names(harmed)
    assert [frame["method"] for frame in harmed["frames"] if "method" in frame] == [
        frame.site.method for frame in stack.frames if frame.is_java
    ]


def test_a_cycle_of_frames_ends(zoo):
    stack = zoo.thread("zoo-interpreted")
    inner, _, outer = (frame.registers.fp for frame in interpreted(stack)[3:6])
    harmed = zoo.assert_only_harmed(zoo.with_bytes((outer, struct.pack("<Q", inner))), stack.tid)
    assert 6 <= len(harmed["frames"]) <= len(stack.frames)


def test_a_corrupt_method_costs_only_the_thread_that_runs_it(zoo):
    stack = zoo.thread("zoo-interpreted")
    method = next(frame.site.origin.method for frame in stack.frames if frame.site.method == "recurse")
    harmed = zoo.assert_only_harmed(zoo.with_bytes((method, b"\xff" * 64)), stack.tid)
    assert "Zoo.recurse" not in frame_names(harmed)


def test_control_characters_in_a_modules_name_are_escaped(tmp_path):
    path = tmp_path / "core"
    run("cp", "--sparse=always", core(25).path, path)
    notes = next(segment for segment in ElfCore(File(str(path)), FileSearch()).segments if segment.type == 4)
    with path.open("r+b") as file:
        held = os.pread(file.fileno(), notes.file_size, notes.offset)
        os.pwrite(file.fileno(), held.replace(b"libzoo.so", b"\x1b[2J\n\xff.so"), notes.offset)
    for form in ("text", "jstack", "json"):
        done = jstack_walk("core", path, "--format", form)
        assert "\x1b" not in done.stdout + done.stderr
    assert "[2J" in done.stdout


def test_a_truncated_core_says_how_much_is_missing_and_gives_what_remains(tmp_path):
    whole, path = core(8), tmp_path / "core"
    run("cp", "--sparse=always", whole.path, path)
    opened = ElfCore(File(str(path)), FileSearch())
    size = max(segment.offset + segment.file_size for segment in opened.segments)
    if not kernel_writes_cores_here():  # gcore's notes come last
        os.truncate(path, size // 2)
        assert "every thread's registers among them" in jstack_walk("core", path, status=2).stderr
        return
    cut = file_offset(opened, opened.registers(opened.pid)[opened.arch.sp])  # the first thread's stack comes last
    os.truncate(path, cut)
    report = core_report(path)
    assert f"the core is truncated: {size - cut:,} of its {size:,} bytes" in " ".join(report["warnings"])
    assert [thread["tid"] for thread in report["threads"] if not thread["complete"]] == [opened.pid]
    os.truncate(path, size // 2)
    report = core_report(path)
    assert len(report["threads"]) == len(opened.threads())
    assert all(thread["stop"] and thread["frames"][0]["module"] for thread in report["threads"])
    assert "libc.so.6 is used unverified" in " ".join(report["warnings"])
    (tmp_path / "other").mkdir()
    (tmp_path / "other/libc.so.6").symlink_to(system_library("libm.so.6"))
    assert core_report(path, "--lib-path", tmp_path / "other") == report


def test_a_gcore_cut_short_has_lost_its_registers(tmp_path):
    with core(17, "gcore").path.open("rb") as whole:
        (tmp_path / "core").write_bytes(whole.read(1 << 20))
    assert "is truncated" in jstack_walk("core", tmp_path / "core", status=2).stderr


def test_a_file_never_stands_in_for_variables_that_were_cut_off(zoo):
    libjvm = zoo.session.process.modules.named("libjvm.so")
    variable, code = libjvm.address_of("gHotSpotVMStructs"), libjvm.address_of("JVM_Sleep")
    lost = {file_offset(zoo.core, at) for address in (variable, code) for at in (address, address & -4096)}
    memory = Process(ElfCore(DamagedFile(zoo.path, fails=lost.__contains__), FileSearch())).memory
    assert memory.read(code, 16) == zoo.core.read(code, 16)
    with pytest.raises(CutOffError):
        memory.word(variable)
