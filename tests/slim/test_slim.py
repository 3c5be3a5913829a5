"""A slim core gives the same report with no other file, opens in the debuggers, and leaves secrets out."""

import gzip
import io
import json
import re
import resource
import sys
from types import SimpleNamespace

import pytest

from dbgplugin.formats.elf import headers as elf
from dbgplugin.model.target import MemoryRange
from dbgplugin.slim.writer import write_core
from dbgplugin.targets.core.slim_note import FileFacts, SlimNote, UnwindTable
from tests.support.cache import CHECKOUT
from tests.support.cli import core_report, frame_names, jstack_walk, thread_named
from tests.support.cores import core
from tests.support.matrix import wide
from tests.support.oracles import wrong_threads
from tests.support.programs import MISHAPS, MODERN, ZOO, Program
from tests.support.tools import gdb, lldb, program, run

VAULT = Program(("Vault.java", "Zoo.java", "zoo.c"))
SECRET = "hunter2-7f3a9c"


def slim(source, folder, *options):
    jstack_walk("slim", source, "-o", folder / "slim", *options)
    return folder / "slim"


def walk_with_no_files(path, *options):
    return run(sys.executable, "-m", "tests.support.no_files", "core", path, *options, cwd=CHECKOUT).stdout


def assert_walks_the_same(source, small, *options):
    assert walk_with_no_files(small, *options) == jstack_walk("core", source, *options).stdout


@pytest.fixture(scope="module")
def zoo(tmp_path_factory):
    return slim(core(21).path, tmp_path_factory.mktemp("zoo"))


@pytest.mark.parametrize(
    ("version", "end"),
    [(8, "jni"), (17, "jni"), (25, "unsafe"), *wide((11, "jni"), (21, "jni"), (25, "jni"), (8, "gcore"))],
)
def test_it_gives_the_same_report_with_no_other_file(version, end, tmp_path):
    original = core(version, end)
    small = slim(original.path, tmp_path)
    report = json.loads(walk_with_no_files(small, "--json"))
    assert report == core_report(original.path)
    assert wrong_threads(report, original.dump) == []
    assert small.stat().st_size <= 10 << 20


def test_the_original_does_need_the_files_that_are_hidden():
    assert "zoo_fault" not in walk_with_no_files(core(21).path)


@pytest.mark.parametrize("options", ["--format=jstack", "--mode=vm", "--mode=dwarf", "--mode=fp", "--thread=zoo-gate"])
def test_other_options_give_the_same_too(zoo, options):
    assert_walks_the_same(core(21).path, zoo, options)


def test_virtual_threads_and_locals_come_along_when_asked(tmp_path):
    original = core(25, "abort", program=MODERN).path
    assert_walks_the_same(original, slim(original, tmp_path, "--virtual", "--locals"), "--virtual", "--locals")


def test_unwind_tables_that_are_only_in_a_file_come_along(tmp_path):
    only_debug_frame = Program(ZOO.sources, cflags=(*ZOO.cflags, "-fno-asynchronous-unwind-tables"))
    original = core(17, program=only_debug_frame).path
    report = json.loads(walk_with_no_files(slim(original, tmp_path), "--json"))
    assert report == core_report(original)
    assert report["threads"][0]["frames"][report["crash"]["frame"] + 1]["via"] == "cfi"


def test_the_name_of_a_stub_comes_along(tmp_path):
    original = core(25, "arraycopy", ("-XX:MaxJavaStackTraceDepth=10000",), MISHAPS).path
    assert "disjoint_arraycopy" in walk_with_no_files(slim(original, tmp_path), "--thread=crash")


def test_a_truncated_core_stays_as_good_as_it_was_and_says_so(tmp_path):
    with core(8).path.open("rb") as whole:
        (tmp_path / "cut").write_bytes(whole.read(1 << 20))
    before, after = core_report(tmp_path / "cut"), core_report(slim(tmp_path / "cut", tmp_path))
    assert list(map(frame_names, after["threads"])) == list(map(frame_names, before["threads"]))
    assert any("the core is truncated" in warning for warning in after["warnings"])


def test_what_was_left_out_costs_only_that_detail(zoo):
    report = json.loads(walk_with_no_files(zoo, "--json", "--locals", "--virtual"))
    assert wrong_threads(report, core(21).dump) == []
    assert any("the slim core leaves it out" in warning for warning in report["warnings"])


@pytest.mark.parametrize("version", [8, 25])
def test_secrets_stay_out(version, tmp_path):
    original = core(version, flags=(f"-Dkey={SECRET}",), program=VAULT, env={"SECRET": SECRET})
    assert SECRET in jstack_walk("core", original.path, "--locals").stdout
    small = slim(original.path, tmp_path)
    assert "Vault.guard" in frame_names(thread_named(core_report(small), "zoo-vault-100"))
    content = small.read_bytes()
    for encoding in ("utf-8", "utf-16-le"):
        assert SECRET[:7].encode(encoding) not in content
        assert SECRET[-7:].encode(encoding) not in content


def test_gdb_shows_the_same_native_frames_and_the_plugin_walks_it(zoo):
    def backtrace(path):
        text = run(gdb(), "-nx", "-batch", "-ex", "bt 13", core(21).executable, path).stdout
        return re.findall(r"^#\d+ .*", text, re.MULTILINE)

    assert backtrace(zoo) == backtrace(core(21).path)
    assert any("zoo_fault" in line for line in backtrace(zoo))
    text = jstack_walk("gdb", "-nx", "-batch", "-ex", "jstack-walk --all --json", core(21).executable, zoo).stdout
    assert wrong_threads(json.loads(text[text.index('{"schema"') :]), core(21).dump) == []


def test_lldb_opens_it(zoo):
    text = run(lldb(), "--no-lldbinit", "--batch", "-c", zoo, core(21).executable, "-o", "bt 14").stdout
    assert re.search("zoo_fault.*\n.*zoo_act.*\n.*Java_Zoo_inC", text), text


def test_slimming_again_loses_nothing_and_a_compressed_one_reads_the_same(zoo, tmp_path):
    packed = tmp_path / "slim.gz"
    packed.write_bytes(gzip.compress(zoo.read_bytes(), 1))
    assert_walks_the_same(core(21).path, slim(packed, tmp_path), "--json")


def test_a_failed_write_leaves_the_folder_as_it_was(zoo, tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))

    (tmp_path / "slim").write_text("earlier")
    done = jstack_walk("slim", zoo, "-o", tmp_path / "slim", "--force", status=2, preexec_fn=limit_files)
    assert "was not written" in done.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"slim": "earlier"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [(b'{"format":1,', b'{"format":2,', "upgrade jstack-walk"), (b'"held":[[', b'"held":[{', "note is damaged")],
)
def test_a_later_format_or_a_damaged_note_is_named(zoo, tmp_path, old, new, message):
    (tmp_path / "changed").write_bytes(zoo.read_bytes().replace(old, new))
    assert message in jstack_walk("core", tmp_path / "changed", status=2).stderr


def test_format_1_is_still_read():
    """Users keep slim cores, so this text must never change. A later release may have added keys to it."""
    note = SlimNote.decode(
        b'{"format":1,"held":[[16,24]],"mappings":[[0,4096,"/a.so",0,true]],"warnings":["w"],"later":0,"modules":['
        b'{"start":0,"symbols":[[17,"f",16]],"lines":[[17,"a.c",3]],"addresses":[["v",20]],'
        b'"tables":[["debug_frame",0,2,[[0,"aGk="]]]]}]}',
        "slim",
    )
    facts = FileFacts({17: ("f", 16)}, {17: ("a.c", 3)}, {"v": 20}, {"debug_frame": UnwindTable(0, 2, {0: b"hi"})})
    assert note == SlimNote([(16, 24)], [MemoryRange(0, 4096, "/a.so", 0, True)], {0: facts}, ["w"])


def test_more_segments_than_an_elf_header_can_count(tmp_path):
    process = SimpleNamespace(
        mapping_at=lambda address: None, memory=SimpleNamespace(read=lambda at, size: b"x" * size)
    )
    header = elf.Header(8, "<", elf.ET_CORE, 62, 0, 0, 0, 0, 0, 0)
    file = io.BytesIO()
    write_core(file, header, [], [(at, at + 8) for at in range(0, 66_000 << 10, 1 << 10)], process)
    (tmp_path / "core").write_bytes(file.getvalue())
    assert run(program("readelf"), "-lW", tmp_path / "core").stdout.count(" LOAD ") == 66_000
