"""Folders, archives and pipes, and a cut core with its log."""

import gzip
import io
import json
import os
import re
import shutil
import signal
import struct
import subprocess
import tarfile
import tempfile
import zipfile
from dataclasses import replace

import pytest

import dbgplugin
from dbgplugin.commands.termination import Ended, ending_cleanly
from dbgplugin.inputs import archives
from dbgplugin.inputs.cores import open_core
from tests.support.cli import COMMAND, core_report, frame_names, jstack_walk
from tests.support.cores import core, core_of_command
from tests.support.crash_logs import COLLECTOR, MACOS, explained, names
from tests.support.matrix import wide
from tests.support.odd import plain_program
from tests.support.programs import ZOO, build
from tests.support.tools import run

MIXED = ["zoo_fault", "zoo_act", "Java_Zoo_inC", "Zoo.inC"]


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    """Whatever happens, nothing is left in it."""
    folder = tmp_path / "tmp"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    yield folder
    assert list(folder.iterdir()) == []


@pytest.fixture(scope="module")
def small():
    return core_of_command("plain", [plain_program("cc")], "fault", thread_dump=False).path


@pytest.fixture(scope="module")
def sent(tmp_path_factory):
    """A folder from another machine: a slim core, its log, the console's output, a library and a heap dump."""
    sample, folder = core(17), tmp_path_factory.mktemp("sent") / "crash"
    for name in ("cores", "logs", "app/native/linux"):
        (folder / name).mkdir(parents=True)
    jstack_walk("slim", sample.path, "-o", folder / "cores/dump.1")
    (folder / "logs/report.gz").write_bytes(gzip.compress(moved(sample.hs_err).encode()))
    (folder / "logs/console").write_text(sample.dump)
    (folder / "heap.hprof").write_bytes(b"JAVA PROFILE 1.0.2\0" + bytes(range(256)) * 99)
    shutil.copy(build(ZOO, 17) / "libzoo.so", folder / "app/native/linux")
    return folder


def moved(log):
    return log.replace(str(build(ZOO, 17)), "/opt/zoo").replace("jvm_args: ", "jvm_args: -Xcheck:jni ")


def pack(folder, kind, path):
    if kind == "zip-of-tgz":
        inner = pack(folder, "gztar", path.with_name("inner"))
        with zipfile.ZipFile(path, "w") as archive:
            archive.write(inner, "artifact.tgz")
    else:
        os.rename(shutil.make_archive(path, kind, folder.parent, folder.name), path)
    return path


def tar_of(path, *entries):
    with tarfile.open(path, "w") as archive:
        for name, content, fields in entries:
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            for field, value in fields.items():
                setattr(entry, field, value)
            archive.addfile(entry, io.BytesIO(content))
    return path


def cut_copy(source, path, size):
    with open(source, "rb") as whole, open(path, "wb") as cut:
        for offset in range(0, size, 1 << 20):
            piece = whole.read(min(1 << 20, size - offset))
            if piece.strip(b"\0"):
                os.pwrite(cut.fileno(), piece, offset)
        cut.truncate(size)
    return path


def offset_past(sample, address):
    with open_core(sample.path) as opened:
        (load,) = (s for s in opened.segments if s.file_size and s.address <= address < s.address + s.memory_size)
    return load.offset + load.file_size


@pytest.mark.parametrize("kind", ["folder", "tar", "gztar", "zip", "zip-of-tgz", *wide("xztar", "bztar")])
def test_the_core_and_the_log_are_found(kind, sent, tmp_path):
    report = dbgplugin.explain(sent if kind == "folder" else pack(sent, kind, tmp_path / "attachment"))
    alone = dbgplugin.explain(sent / "cores/dump.1")
    assert (report.source, report.crash, report.threads) == ("core", alone.crash, alone.threads)
    assert (report.warnings, "With -Xcheck:jni" in " ".join(report.notes)) == (alone.warnings, True)


def test_the_libraries_are_found_for_a_log(sent, tmp_path):
    shutil.copytree(sent, tmp_path / "crash", ignore=shutil.ignore_patterns("dump.1"))
    archive = pack(tmp_path / "crash", "gztar", tmp_path / "attachment")
    for path in (tmp_path / "crash", archive):
        report = dbgplugin.explain(path)
        assert (report.source, names(report)[:4]) == ("crash-log", MIXED)
    assert [group.cores for group in dbgplugin.triage([archive]).groups] == [(str(archive),)]


def test_pipes(small, sent, tmp_path):
    def through_pipe(path, *words):
        with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as writer:
            return subprocess.run([COMMAND, *words], stdin=writer.stdout, capture_output=True, check=True).stdout

    (tmp_path / "core.gz").write_bytes(gzip.compress(small.read_bytes(), 1))
    expected = core_report(small)
    assert json.loads(through_pipe(small, "explain", "-", "--json")) == expected
    assert json.loads(through_pipe(tmp_path / "core.gz", "core", "/dev/stdin", "--json")) == expected
    assert b"[null-pointer]" in through_pipe(pack(sent, "zip", tmp_path / "attachment"), "explain", "-")
    through_pipe(small, "slim", "-", "-o", tmp_path / "slim")
    assert (tmp_path / "slim").stat().st_mode & 0o077 == 0


@pytest.mark.wide
def test_a_whole_core_in_a_sparse_tar(tmp_path):
    sample = core(21)
    run("tar", "--sparse", "--zstd", "-cf", tmp_path / "crash", "-C", sample.folder, ".")
    assert core_report(tmp_path / "crash")["threads"] == core_report(sample.path)["threads"]


@pytest.mark.parametrize("version", [17, *wide(8, 11, 21, 25)])
def test_a_cut_core_gets_its_crash_and_java_frames_from_the_log(version, tmp_path):
    sample = core(version)
    whole = dbgplugin.walk_core(sample.path, thread="zoo-crash")
    path = cut_copy(sample.path, tmp_path / "core", offset_past(sample, whole.crash.registers["rsp"]))
    assert not any(frame.method for frame in dbgplugin.explain(path).threads[0].frames)
    (tmp_path / "any-name").write_text(sample.hs_err)

    report = explained(path)
    crash, thread = report["crash"], report["threads"][0]
    assert (report, explained(tmp_path)["crash"]) == (core_report(path), crash)
    assert (crash["signal"], crash["cause"]["kind"], thread["name"]) == ("SIGSEGV", "null-pointer", "zoo-crash")
    assert frame_names(thread)[crash["blame"] :][:4] == MIXED
    assert frame_names(thread)[: crash["frame"]] == names(whole)[: crash["frame"]]
    last = int(re.search(r"from any-name; .* #0 to #(\d+) are from the core", report["warnings"][0])[1])
    assert [frame["via"] == "crash-log" for frame in thread["frames"][last : last + 2]] == [False, True]
    assert "zoo-sleeping" in {thread["name"] for thread in report["threads"]}

    os.truncate(path, 4 << 20)
    report = dbgplugin.explain(path)
    assert (names(report)[:4], report.crash.address) == (MIXED, 0)
    assert "so are all of the crashed thread's frames" in report.warnings[0]

    os.truncate(path, 200)
    report = dbgplugin.explain(tmp_path)
    assert (report.source, "only the log is used" in report.warnings[0]) == ("crash-log", True)


def test_a_cut_core_alone_says_that_its_abort_may_hide_a_fault(tmp_path):
    cause = dbgplugin.explain(cut_copy(core(17).path, tmp_path / "core", 4 << 20)).crash.cause
    assert (cause.kind, "another fault" in cause.notes[0], "hs_err" in cause.next_step) == ("abort", True, True)


def test_a_log_of_another_process_is_never_merged_or_counted_with_the_core(tmp_path):
    sample, other = core(17), core(17, "jni", ["-XX:+UseSerialGC"]).hs_err
    path = cut_copy(sample.path, tmp_path / "core", 4 << 20)
    alone = dbgplugin.explain(path)
    # In containers, the ids may be the same.
    pid, tid = re.search(r"pid=(\d+), tid=(\d+)", other).groups()
    twin = other.replace(f"pid={pid}", f"pid={alone.pid}").replace(f"id={tid}", f"id={alone.crash.tid}")
    for text in (other, twin, sample.hs_err.replace(f"pid={alone.pid}", "pid=99999999")):
        (tmp_path / "hs_err.log").write_text(text)
        for given in (path, tmp_path):
            report = dbgplugin.explain(given)
            assert replace(report, warnings=report.warnings[:-1]) == alone
            assert report.warnings[-1] == "not used, being of another process as far as the core shows: hs_err.log"
    (tmp_path / "hs_err.log").write_text(twin)
    (group,) = dbgplugin.triage([sample.path, tmp_path / "hs_err.log"]).groups
    assert (len(group.cores), group.logs) == (2, ())


def test_an_input_with_no_crash_or_several_is_refused(small, tmp_path):
    folder = tmp_path / "crash"
    folder.mkdir()
    additions = [
        ({"notes.txt": "hello"}, "is not a core|holds no core, crash log or saved report"),
        ({"a.log": MACOS, "b.log": COLLECTOR}, r"holds 2 crashes \(a.log, b.log\); name one of them, or use"),
        ({"core.1": small.read_bytes(), "core.2": small.read_bytes()}, r"holds 2 cores \(core.1, core.2\)"),
    ]
    for files, cause in additions:
        for name, content in files.items():
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        for path in (folder, pack(folder, "tar", tmp_path / "attachment")):
            with pytest.raises(dbgplugin.InputError, match=cause) as refusal:
                dbgplugin.explain(path)
            assert str(refusal.value).startswith(str(path))


def zip_of(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def test_an_inner_archive_is_opened_whatever_lies_beside_it(sent, tmp_path):
    inner = pack(sent, "gztar", tmp_path / "inner").read_bytes()
    for beside in ({"README": "see the archive"}, {"hs_err.log": moved(core(17).hs_err)}):
        (tmp_path / "case").write_bytes(zip_of({**beside, "crash.tgz": inner}))
        report = dbgplugin.explain(tmp_path / "case")
        assert (report.source, bool(report.notes), "not used" in str(report.warnings)) == ("core", True, False)


def test_what_is_passed_over_is_named(small, tmp_path):
    deep = zip_of({"log": COLLECTOR})
    for _ in range(3):
        deep = zip_of({"more.zip": deep})
    quiet = {"README": "hello", "app.jar": zip_of({"log": COLLECTOR}), "heap.hprof": b"JAVA PROFILE 1.0.2\0"}
    odd = {"a.7z": b"7z\xbc\xaf\0", "b.dmp": b"PAGEDU64\0", "part.txt": "jvm_args: -Xmx1g\n", "deep.zip": deep}
    (tmp_path / "case").write_bytes(zip_of({"log": MACOS, **quiet, **odd}))
    said = [text.split()[2] for text in dbgplugin.explain(tmp_path / "case").warnings if text.startswith("not used")]
    expected = ["a.7z", "b.dmp", "deep.zip/more.zip/more.zip/more.zip", "part.txt"]
    assert said == [f"{tmp_path}/case/{name}" for name in expected]

    (tmp_path / "case").write_bytes(zip_of({"core": small.read_bytes(), "old.zip": zip_of({"c": small.read_bytes()})}))
    assert f"not used: {tmp_path}/case/old.zip/c is another core" in dbgplugin.explain(tmp_path / "case").warnings


def test_two_members_of_one_name_both_count_unless_they_are_equal(small, tmp_path):
    path = tar_of(tmp_path / "case", ("log", MACOS.encode(), {}), ("log", COLLECTOR.encode(), {}))
    with pytest.raises(dbgplugin.InputError, match=r"holds 2 crashes \(log, log \(entry 2\)\)"):
        dbgplugin.explain(path)
    assert dbgplugin.explain(tar_of(path, *[("core", small.read_bytes(), {})] * 2)).source == "core"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signals_during_the_clean_up_leave_nothing(number, tmp_path, monkeypatch, temporary):
    path = tar_of(tmp_path / "case", *((f"log{copy}", MACOS.encode(), {}) for copy in range(5)))
    unlink = os.unlink

    def interrupted(*arguments, **options):
        signal.raise_signal(number)
        unlink(*arguments, **options)

    earlier = signal.signal(number, signal.default_int_handler)  # a background job starts with Ctrl-C ignored
    with monkeypatch.context() as patch, pytest.raises(Ended), ending_cleanly():
        patch.setattr(os, "unlink", interrupted)
        dbgplugin.explain(path)
    signal.signal(number, earlier)
    assert list(temporary.iterdir()) == []


def test_nothing_in_an_archive_leads_out_of_our_folder(tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    log, link = MACOS.encode(), {"type": tarfile.SYMTYPE, "linkname": str(outside)}
    (tmp_path / "secret.log").write_text(COLLECTOR)
    hostile = [
        f"{outside}/absolute",
        "../../../outside/up",
        "..\\..\\outside\\up",
        "link/through",
        "a",
        "a/b",
        "x" * 999,
    ]
    entries = [
        ("link", b"", link),
        ("stolen.log", b"", {**link, "linkname": str(tmp_path / "secret.log")}),
        ("hard.log", b"", {"type": tarfile.LNKTYPE, "linkname": str(tmp_path / "secret.log")}),
        ("fifo", b"", {"type": tarfile.FIFOTYPE}),
        *((name, log, {"mode": 0o4000}) for name in (*hostile, "..")),
    ]
    with zipfile.ZipFile(tmp_path / "crash.zip", "w") as archive:
        for name in hostile:
            archive.writestr(name, log)
    for path in (tar_of(tmp_path / "crash.tar", *entries), tmp_path / "crash.zip"):
        assert dbgplugin.explain(path).crash.signal == "SIGFPE"
    assert list(outside.iterdir()) == []


def test_an_archive_past_the_limits_is_refused_at_once(tmp_path, monkeypatch):
    def claiming(size, kind=tarfile.REGTYPE):
        entry = tarfile.TarInfo("big")
        entry.size, entry.type = size, kind
        return entry.tobuf(tarfile.GNU_FORMAT) + b"x" * 300_000

    end_of_zip = b"PK\x03\x04" + bytes(99) + struct.pack("<4s8xII2x", b"PK\x05\x06", 1 << 30, 0)
    causes = {
        claiming(2 << 40): "more than 1 TiB",
        claiming(33 << 30): "more than 32 GiB beside its cores",
        claiming(1 << 32, tarfile.GNUTYPE_LONGNAME): "a header has a size of",
        end_of_zip: "more than 100,000 entries",
    }
    for content, cause in causes.items():
        (tmp_path / "attachment").write_bytes(content)
        with pytest.raises(dbgplugin.InputError, match=cause):
            dbgplugin.explain(tmp_path / "attachment")
    monkeypatch.setattr(archives, "MAX_ENTRIES", 5)
    entries = [("long name " * 20 + str(number), MACOS.encode(), {}) for number in range(5)]
    assert dbgplugin.explain(tar_of(tmp_path / "many", *entries)).crash.signal == "SIGFPE"
    for first in (b"", bytes(1 << 20)):
        with pytest.raises(dbgplugin.InputError, match="more than 5 entries"):
            dbgplugin.explain(tar_of(tmp_path / "many", ("first", first, {}), *entries))


def test_a_cut_archive_gives_what_came_before_the_cut(tmp_path):
    whole = tar_of(tmp_path / "whole", ("hs_err.log", core(17).hs_err.encode(), {})).read_bytes()
    for content, cause in ((whole[:20_000], "cut or damaged tar"), (gzip.compress(whole)[:-2000], "truncated gzip")):
        (tmp_path / "attachment").write_bytes(content)
        report = dbgplugin.explain(tmp_path / "attachment")
        assert (names(report)[:4], report.warnings[0].startswith(f"{tmp_path}/attachment is a {cause}")) == (
            MIXED,
            True,
        )
