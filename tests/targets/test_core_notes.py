"""CPU times in a core's notes, and the segment count that the notes' place gives away."""

import os
import re
import struct

import pytest

from dbgplugin.inputs.cores import open_core
from tests.support.cli import core_report, jstack_walk
from tests.support.cores import core, kernel_writes_cores_here
from tests.support.foreign_cores import Run, user_core
from tests.support.foreign_jdks import S390X_17
from tests.support.oracles import wrong_threads

SEGMENT = struct.Struct("<IIQQQQQQ")
PT_LOAD, MANY = 1, 70_000


def cpu_seconds(path):
    with open_core(path) as opened:
        return opened.pid, {thread.tid: thread.cpu_seconds for thread in opened.threads()}


def test_cpu_times_are_those_of_the_thread_dump():
    """The kernel counts ticks, where the JVM reads a clock, so only a long time can be compared."""
    made = core(17)
    pid, times = cpu_seconds(made.path)
    dumped = {int(tid, 16): float(ms) / 1000 for ms, tid in re.findall(r"cpu=([\d.]+)ms .* nid=(\w+)", made.dump)}
    assert times.pop(pid) is None  # the kernel gives it the whole process's
    if kernel_writes_cores_here():
        assert sum(times.get(tid, 0) for tid in dumped) == pytest.approx(sum(dumped.values()), rel=0.6, abs=0.05)
        assert min(times.values()) < 0.02 < sum(times.values())
    else:
        assert set(times.values()) == {None}


def test_a_core_that_records_no_times_gives_none():
    for made in (core(17, "gcore"), user_core(S390X_17, Run("jni"))):
        assert set(cpu_seconds(made.path)[1].values()) == {None}


def with_many_segments(source, destination):
    """As the kernel lays such a core out: the notes follow the segments' table, and their number comes last."""
    with source.open("rb") as old, destination.open("wb") as new:
        header = bytearray(old.read(64))
        (count,) = struct.unpack_from("<H", header, 56)
        segments = list(SEGMENT.iter_unpack(old.read(count * SEGMENT.size)))
        shift = (MANY - count) * SEGMENT.size
        struct.pack_into("<Q", header, 40, source.stat().st_size + shift)
        struct.pack_into("<3H", header, 56, 0xFFFF, 64, 1)
        new.write(header)
        new.writelines(SEGMENT.pack(kind, flags, offset + shift, *rest) for kind, flags, offset, *rest in segments)
        new.writelines(SEGMENT.pack(PT_LOAD, 0, 0, (1 << 60) + (n << 12), 0, 0, 4096, 1) for n in range(count, MANY))
        new.write(old.read() + struct.pack("<44xI16x", MANY))


def test_a_core_with_over_65534_segments_is_read_without_its_last_page(tmp_path):
    """A slim core has the kernel's order of parts, in a hundredth of the size."""
    made, path = core(17), tmp_path / "core"
    jstack_walk("slim", made.path, "-o", tmp_path / "slim")
    with (tmp_path / "slim").open("ab") as slim:
        slim.write(bytes(4096))
    with_many_segments(tmp_path / "slim", path)
    for missing in (0, 4096):
        os.truncate(path, path.stat().st_size - missing)
        assert wrong_threads(core_report(path), made.dump) == []
