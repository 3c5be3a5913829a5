"""Minidumps of a small program under Wine: as they are, as Microsoft's dbghelp would write them, and damaged."""

import gzip
import json
import os
import random
import re
import struct
from contextlib import suppress

import pytest

from dbgplugin.inputs.cores import open_core
from dbgplugin.inputs.reading import report_of
from dbgplugin.model.errors import InputError, ReadError
from dbgplugin.model.options import FileSearch
from dbgplugin.survey.session import core_session
from tests.support import minidumps as dumps
from tests.support.cli import core_report, frame_names, jstack_walk
from tests.support.debuggers import in_lldb, report_in
from tests.support.minidumps import STACKS, Edited, of_small_program, system_dlls

COMMITTED, RESERVED, FREE = 0x1000, 0x2000, 0x10000
NO_ACCESS, READ_ONLY, READ_WRITE, GUARD = 1, 2, 4, 0x100
ACCESS_VIOLATION, BREAKPOINT = 0xC0000005, 0x80000003
WRITES_DUMP, HAS_EXITED = 2, 4


@pytest.fixture(scope="module")
def whole():
    return core_report(of_small_program())


@pytest.fixture
def full(tmp_path):
    yield (edited := Edited(of_small_program(), tmp_path / "full.dmp"))
    edited.path.unlink()


@pytest.fixture
def stacks(tmp_path):
    return Edited(of_small_program(STACKS), tmp_path / "stacks.dmp")


def own_names(thread):
    frames = zip(frame_names(thread), thread["frames"])
    return [name for name, frame in frames if frame.get("module") == "self_dump.exe" or frame["kind"] == "signal"]


def running(report, function):
    return [thread for thread in report["threads"] if function in frame_names(thread)]


def explained(path, *options):
    return json.loads(jstack_walk("explain", path, "--json", *options).stdout)


def test_the_crashed_thread_leads_from_the_writer_through_the_dispatcher_to_the_fault(whole):
    crash, thread = whole["crash"], whole["threads"][0]
    assert frame_names(thread)[0] == "MiniDumpWriteDump"
    assert own_names(thread)[:2] == ["write_dump", "filter"]
    assert frame_names(thread)[crash["frame"] - 1 :][:3] == ["<signal>", "fault", "main"]
    assert (crash["signal"], crash["address"], crash["cause"]["kind"]) == (
        "EXCEPTION_ACCESS_VIOLATION",
        "0x0",
        "null-pointer",
    )
    assert all(thread["complete"] for thread in whole["threads"])
    assert whole["warnings"][0].startswith("only native frames are shown: no HotSpot JVM is loaded in this process")


def test_a_process_that_dumps_itself_with_no_exception_has_not_crashed(whole, full):
    full.set_stream(dumps.EXCEPTION, None)
    full.write(full.thread_rows()[whole["crash"]["tid"]] + 40, "<II", 0, 0)  # Wine then records no context
    report = core_report(full.path)
    (writer,) = running(report, "MiniDumpWriteDump")
    assert report["crash"] is None
    assert writer["complete"] and writer["frames"] == whole["threads"][0]["frames"]
    assert any(f"thread {writer['tid']} wrote this minidump" in warning for warning in report["warnings"])


def test_critical_sections_deadlock_and_a_slim_lock_has_no_owner(whole):
    first, second = running(whole, "lock_both")
    (slim,), (idle,) = running(whole, "lock_slim"), running(whole, "idle")
    assert (first["wait"]["owner_tid"], second["wait"]["owner_tid"]) == (second["tid"], first["tid"])
    assert {first["wait"]["on"], second["wait"]["on"]} == {"left", "right"}
    assert (slim["wait"]["kind"], slim["wait"]["no_owner"]) == ("rwlock", "unrecorded")
    assert idle.get("wait") is None
    assert [finding["kind"] for finding in whole["findings"]] == ["deadlock"]


def test_a_critical_section_is_known_by_the_count_that_windows_keeps(whole, full):
    """Windows has -1 for a free one, clears bit 0 while it is held, and takes 4 off for each waiter."""
    first, second = running(whole, "lock_both")
    with open_core(full.path) as core:
        for thread, count in (first, -6), (second, -2):
            lock = int(thread["wait"]["address"], 16)
            full.write(next(core.extents(lock + 8, lock + 12)).offset, "<i", count)
    waited_for, merely_held = (thread["wait"] for thread in running(core_report(full.path), "lock_both"))
    assert waited_for["owner_tid"] == second["tid"]
    assert merely_held.get("owner_tid") is None


def test_the_stale_context_that_microsoft_records_of_the_writer_is_not_used(whole, full):
    (idle,), crashed = running(whole, "idle"), whole["threads"][0]
    (sp,) = struct.unpack("<Q", full.read(full.exception_context + dumps.RSP, 8))
    full.set_context(crashed["tid"], full.context_of(idle["tid"]), sp=sp - 0x6000)
    assert core_report(full.path)["threads"][0] == crashed


def test_the_exceptions_context_stands_in_for_one_that_leads_nowhere(stacks):
    before = core_report(stacks.path, *system_dlls())
    crashed, (idle,) = before["threads"][0], running(before, "idle")
    assert own_names(crashed)[:2] == ["fault", "main"]
    stacks.set_context(crashed["tid"], stacks.context_of(idle["tid"]))
    assert core_report(stacks.path, *system_dlls()) == before


def test_a_thread_dumped_from_outside_is_walked_from_its_own_context(whole, full):
    """Windows Error Reporting leaves it asleep in a handler. Here it stands in `filter`, and dbghelp.dll is gone."""
    crashed = whole["threads"][0]
    at = frame_names(crashed).index("filter")
    with open_core(full.path) as core:
        registers = core_session(core).stack(crashed["tid"]).frames[at].registers
    full.set_context(crashed["tid"], full.exception_context, registers.pc, registers.sp)
    name = "dbghelp".encode("utf-16-le")
    for found in re.finditer(re.escape(name), full.read(0, 1 << 20), re.IGNORECASE):
        full.write(found.start(), "<c", b"x")
    report = core_report(full.path)
    assert frame_names(report["threads"][0]) == frame_names(crashed)[at:]
    assert report["crash"]["frame"] == whole["crash"]["frame"] - at


def test_names_and_times_of_threads_are_read_and_an_exited_thread_is_left_out(stacks):
    first, second, gone, *_ = list(stacks.thread_rows())[1:]
    stacks.set_thread_names({first: "Wärter ☕", second: ""})
    stacks.set_thread_infos({first: (0, 0.25, 1.5), gone: (HAS_EXITED, 0, 0)})
    threads = {thread["tid"]: thread for thread in core_report(stacks.path)["threads"]}
    assert (threads[first]["name"], threads[first]["cpu_seconds"]) == ("Wärter ☕", 1.75)
    assert threads[second]["name"] == f"thread {second}"
    assert gone not in threads


@pytest.mark.parametrize(
    ("state", "protection", "permissions"),
    [
        (COMMITTED, READ_ONLY, "r--"),
        (COMMITTED, READ_WRITE | GUARD, "---"),
        (RESERVED, 0, "---"),
        (FREE, NO_ACCESS, None),
    ],
)
def test_the_map_of_memory_says_what_an_address_lay_in(stacks, state, protection, permissions):
    stacks.set_exception(ACCESS_VIOLATION, 1, 1, 0x5000_0000_0010)
    stacks.set_regions([(0x5000_0000_0000, 0x2000, state, protection)])
    region = core_report(stacks.path)["crash"]["evidence"]["region"]
    assert (region["kind"], region.get("permissions")) == ("anonymous" if permissions else "unmapped", permissions)


def test_without_a_map_a_dump_of_stacks_does_not_call_an_address_unmapped(stacks):
    stacks.set_exception(ACCESS_VIOLATION, 1, 1, 0x5000_0000_0010)
    assert core_report(stacks.path)["crash"]["evidence"].get("region") is None


@pytest.mark.parametrize(("start", "reasons"), [(0x5000_0000_0000, ["gone.dll"]), (0x5000_0010_0000, [])])
def test_a_call_into_an_unloaded_dll_names_it(stacks, start, reasons):
    pc = 0x5000_0000_1234
    stacks.set_exception(ACCESS_VIOLATION, pc, 8, pc)
    stacks.write(stacks.exception_context + dumps.RIP, "<Q", pc)
    stacks.set_unloaded(start, 0x8000, r"C:\plugins\gone.dll")
    found = explained(stacks.path)["crash"].get("reasons") or ()
    assert [reason["text"].split()[0] for reason in found if reason["kind"] == "library-changed"] == reasons


@pytest.mark.parametrize("record", [(BREAKPOINT, 0), (0xCFFFFFFF, 0x1234), (0, 0)], ids=["procdump", "wer", "empty"])
def test_the_exception_that_a_tool_makes_up_is_no_crash(stacks, record):
    stacks.set_exception(*record)
    assert core_report(stacks.path)["crash"] is None


def test_stacks_alone_give_the_frames_of_the_full_dump_once_the_dlls_are_at_hand(whole):
    path = of_small_program(STACKS)
    report, without = core_report(path, *system_dlls()), core_report(path)
    assert [own_names(thread) for thread in report["threads"][1:]] == [own_names(one) for one in whole["threads"][1:]]
    assert all(thread["complete"] for thread in report["threads"])
    assert own_names(without["threads"][0])[:2] == ["fault", "main"]
    assert all(len(thread["frames"]) == 1 and "ntdll.dll" in thread["stop_detail"] for thread in without["threads"][1:])
    assert not any("user32" in warning.lower() or "dbghelp" in warning.lower() for warning in without["warnings"])


def test_stacks_alone_rule_no_hang_out(stacks):
    stacks.set_stream(dumps.EXCEPTION, None)
    text = jstack_walk("explain", stacks.path).stdout
    assert "lacks too much" in text and "No hang" not in text and "the JVM's own\n" not in text


def test_a_compressed_and_renamed_dump_gives_the_same_report(tmp_path):
    path = of_small_program(STACKS)
    (tmp_path / "attachment").write_bytes(gzip.compress(path.read_bytes()))
    assert core_report(tmp_path / "attachment") == core_report(path)


@pytest.mark.parametrize(
    ("offset", "value", "words"),
    [(0, 0, "32-bit x86, and only x86-64"), (0, 12, "ARM64, and only x86-64"), (20, 0x8201, "from Linux, and not")],
)
def test_another_cpu_or_system_is_refused_by_name(stacks, offset, value, words):
    stacks.write(stacks.start_of(dumps.SYSTEM) + offset, "<H", value)
    assert words in jstack_walk("explain", stacks.path, status=2).stderr


def test_a_32_bit_process_that_a_64_bit_tool_has_dumped_is_refused(stacks):
    stacks.write(stacks.start_of(dumps.MODULES) + 4 + 108 + 20, "<I", stacks.text(r"C:\Windows\System32\wow64.dll"))
    assert "32-bit x86" in jstack_walk("explain", stacks.path, status=2).stderr


def test_overlapping_ranges_read_as_one_and_a_hole_is_never_zeros(stacks):
    data = bytes(range(200))
    start = stacks.append(data)
    ranges = [(0x9000_0010, 8, start + 0x10), (0x9000_0000, 100, start), (0x9000_0050, 120, start + 0x50)]
    stacks.set_stream(dumps.MEMORY, struct.pack("<I", 3) + b"".join(struct.pack("<QII", *one) for one in ranges))
    with open_core(stacks.path) as core:
        assert core.read(0x9000_0000, 200) == data
        with pytest.raises(ReadError, match="little more than the threads' stacks"):
            core.read(0x9000_0000, 201)


def test_a_cut_dump_says_so_and_keeps_the_frames_that_it_has(whole, full):
    with open_core(full.path) as core:
        module = next(mapping for mapping in core.mappings() if (mapping.path or "").endswith("ntdll.dll"))
        cut = next(core.extents(module.start, module.end)).offset
    with full.path.open("r+b") as file:
        file.truncate(cut)
    report, without = core_report(full.path, *system_dlls()), core_report(full.path)
    assert any(warning.startswith("the core is truncated: ") for warning in report["warnings"])
    assert [own_names(thread) for thread in report["threads"]] == [own_names(thread) for thread in whole["threads"]]
    assert own_names(without["threads"][0])[:2] == ["fault", "main"]


@pytest.mark.parametrize(("size", "words"), [(20, "truncated within its headers"), (260, "every thread's registers")])
def test_a_dump_cut_before_its_threads_is_refused_with_the_cause(stacks, size, words):
    stacks.path.write_bytes(stacks.read(0, size))
    assert words in jstack_walk("explain", stacks.path, status=2).stderr


def test_a_dump_whose_writer_was_killed_says_that_it_was_not_finished(full):
    full.set_stream(dumps.MEMORY64, None)
    report = core_report(full.path)
    assert any("never finished" in warning for warning in report["warnings"])
    assert frame_names(report["threads"][0])[0] == "fault"


@pytest.mark.parametrize("stream", [dumps.THREADS, dumps.MODULES, dumps.MEMORY])
def test_a_wild_count_is_named_and_costs_no_frame(stacks, stream):
    before = core_report(stacks.path, *system_dlls())
    stacks.write(stacks.start_of(stream), "<I", 0xFFFF_FFFF)
    after = core_report(stacks.path, *system_dlls())
    assert after["threads"] == before["threads"]
    assert any(re.fullmatch("the minidump's list of .* is cut short or damaged", text) for text in after["warnings"])


def test_random_damage_gives_a_report_or_a_cause(stacks):
    tids = list(stacks.thread_rows())
    stacks.set_thread_names(dict.fromkeys(tids, "worker"))
    stacks.set_thread_infos(dict.fromkeys(tids, (WRITES_DUMP, 1, 1)))
    stacks.set_regions([(0x10000 * at, 0x10000, COMMITTED, READ_WRITE) for at in range(1, 9)])
    stacks.set_unloaded(0x1000, 0x1000, "gone.dll")
    original, reports = stacks.path.read_bytes(), 0
    places = [(32, 0), (12 * len(stacks.streams), len(original) - 12 * len(stacks.streams)), *stacks.streams.values()]
    places.append((0x100, stacks.exception_context))
    for seed in range(60):
        generator, data = random.Random(seed), bytearray(original)
        for size, start in generator.choices(places, k=4):
            at = start + generator.randrange(min(size, 400)) & -4
            data[at : at + 4] = generator.choice([b"\xff" * 4, bytes(4), generator.randbytes(4), b"\1\0\0\0"])
        stacks.path.write_bytes(data)
        with suppress(InputError):
            reports += bool(report_of([str(stacks.path)], FileSearch()).threads)
    assert reports > 40


def test_a_slim_copy_gives_the_same_report_and_holds_no_secret(full, tmp_path):
    tids = list(full.thread_rows())
    full.set_thread_names({tids[1]: "named"})
    full.set_thread_infos({tids[1]: (0, 0.5, 0.25)})
    full.set_stream(10, dumps.SECRET.encode())  # a comment
    jstack_walk("slim", full.path, "-o", tmp_path / "slim")
    content = (tmp_path / "slim").read_bytes()
    assert dumps.SECRET.encode() in full.path.read_bytes()
    assert not any((dumps.SECRET * 2)[at : at + 4].encode() in content for at in range(8))
    assert explained(tmp_path / "slim") == explained(full.path)
    assert len(content) < 1 << 20


def test_lldb_opens_a_slim_copy_and_jwalk_shows_what_the_shell_does(whole, tmp_path):
    jstack_walk("slim", of_small_program(), "-o", tmp_path / "slim")
    _, threads, walked = in_lldb(f"target create --core {tmp_path / 'slim'}", "thread list", "jwalk --all --json")
    assert {int(tid, 16) for tid in re.findall(r"tid = (\w+)", threads)} == {one["tid"] for one in whole["threads"]}
    assert "Exception 0xc0000005" in threads
    assert report_in(walked)["threads"] == whole["threads"]


def test_lldb_does_the_reading_of_a_dump_that_has_been_deleted(whole, full):
    link = full.path.with_name("link.dmp")
    os.link(full.path, link)
    *_, walked = in_lldb(f"target create --core {link}", f"script import os; os.unlink('{link}')", "jwalk --all --json")
    report = report_in(walked)
    assert report["crash"]["signal"] == "EXCEPTION_ACCESS_VIOLATION"
    assert frame_names(report["threads"][0]) == frame_names(whole["threads"][0])[whole["crash"]["frame"] :]
    assert report["threads"][1:] == whole["threads"][1:]
