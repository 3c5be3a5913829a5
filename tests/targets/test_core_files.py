"""What may be given as a core: compressed ones, cut ones, those of other CPUs, and files that are no core at all."""

import gzip
import os
import re
import resource
import struct
import subprocess
import sys

import pytest

from dbgplugin.inputs.cores import open_core
from dbgplugin.model.errors import InputError
from dbgplugin.process.process import Process
from tests.support.cache import cached, digest
from tests.support.cli import COMMAND, core_report, frame_names, jstack_walk
from tests.support.cores import core, core_of_command
from tests.support.odd import assert_runs, plain_program
from tests.support.terminal import on_terminal
from tests.support.tools import program, run


@pytest.fixture(scope="module")
def small():
    return core_of_command("plain", [plain_program("cc")], "fault", thread_dump=False).path


@pytest.fixture(scope="module")
def small_report(small):
    return core_report(small)


def pack(command, source, destination):
    with open(source, "rb") as plain, open(destination, "wb") as packed:
        tool, *options = command.split()
        subprocess.run([program(tool), *options], stdin=plain, stdout=packed, check=True)
    return destination


def refusal(path, **options):
    done = jstack_walk("core", path, status=2, **options)
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    assert "; " in done.stderr  # the next step
    return done.stderr


def with_bytes(data, offset, layout, *values):
    patched = bytearray(data)
    struct.pack_into(layout, patched, offset, *values)
    return bytes(patched)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"hello\n", "is not a core"),
        (b"\x7fELF", "is truncated"),
        (b"JAVA PROFILE 1.0.2\0", "is a Java heap dump"),
        (struct.pack("<8I", 0xFEEDFACF, 0x100000C, 0, 4, 0, 0, 0, 0), "its load commands describe no thread"),
        (gzip.compress(b"hello\n" * 100), "is not a core"),
        (gzip.compress(gzip.compress(b"hello\n")), "is compressed twice"),
        (b"\x1f\x8b nonsense", "is a damaged gzip file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_core(content, cause, tmp_path):
    (tmp_path / "core").write_bytes(content)
    with pytest.raises(InputError, match=cause), open_core(tmp_path / "core"):
        pass


def test_the_things_that_lie_near_a_core(tmp_path):
    zoo = core(17)
    os.mkfifo(tmp_path / "pipe")
    run("tar", "-czf", tmp_path / "logs.tgz", "-C", zoo.folder, "hs_err.log")
    assert "does not exist" in refusal(tmp_path / "core")
    assert "holds no core" in refusal(zoo.executable.parent)
    assert "is a program or a library" in refusal(zoo.executable)
    assert "hs_err crash log" in refusal(zoo.folder / "hs_err.log")
    assert "is a thread dump" in refusal(zoo.folder / "threads.txt")
    assert "is a pipe" in refusal(tmp_path / "pipe")
    assert "holds no core; `jstack-walk explain` also reads" in refusal(tmp_path / "logs.tgz")


def test_an_unsupported_cpu_is_named(small, tmp_path):
    (tmp_path / "core").write_bytes(with_bytes(small.read_bytes(), 18, "<H", 243))
    assert "the CPU riscv (64-bit, little-endian) is not supported" in refusal(tmp_path / "core")


def test_more_segments_than_the_elf_header_can_count(small, small_report, tmp_path):
    data = small.read_bytes()
    (count,) = struct.unpack_from("<H", data, 56)
    data = with_bytes(with_bytes(data, 56, "<H", 0xFFFF), 40, "<Q", len(data)) + struct.pack("<44xI16x", count)
    (tmp_path / "core").write_bytes(data)
    assert core_report(tmp_path / "core") == small_report


def test_the_first_thread_has_its_name_and_the_vdso_is_a_module(small, small_report):
    assert small_report["threads"][1]["name"] == "plain"
    with open_core(small) as opened:
        assert Process(opened).modules.named("[vdso]").address_of("__vdso_clock_gettime")


def test_threads_lost_with_a_damaged_note_are_owned_up_to(small, tmp_path):
    with open_core(small) as opened:
        second = list(opened.notes.statuses.values())[1]
    data = small.read_bytes()
    (tmp_path / "core").write_bytes(with_bytes(data, data.index(second) - 16, "<I", 1 << 30))
    report = core_report(tmp_path / "core")
    assert len(report["threads"]) == 1
    assert "notes are damaged" in " ".join(report["warnings"])


@pytest.mark.parametrize("command", ["zstd", "zstd --long=30", "pzstd -c", "lz4", "xz -0", "gzip -1", "bzip2 -1"])
def test_a_compressed_core_gives_the_same_report_whatever_its_name(command, small, small_report, tmp_path):
    (tmp_path / "tmp").mkdir()
    packed = pack(command, small, tmp_path / "crash.bin")
    assert core_report(packed, env={**os.environ, "TMPDIR": tmp_path / "tmp"}) == small_report
    assert list((tmp_path / "tmp").iterdir()) == []


@pytest.fixture(scope="module")
def packed_zoo():
    plain = core(8).path
    key = digest(str(plain), plain.stat().st_mtime_ns)
    return plain, cached(f"cores/packed-{key}", lambda folder: pack("zstd -1", plain, folder / "core.zst")) / "core.zst"


def test_a_jvms_core_expands_sparsely_into_a_file_with_no_name(packed_zoo):
    plain, packed = packed_zoo
    with open_core(packed) as expanded:
        status = os.stat(expanded.path)
    assert (status.st_size, status.st_nlink) == (plain.stat().st_size, 0)
    assert status.st_blocks * 512 < status.st_size / 3
    assert not os.path.exists(expanded.path)
    assert core_report(packed) == core_report(plain)


def test_progress_shows_only_on_a_terminal(packed_zoo):
    assert re.search(r"expanding: +\d+%", on_terminal(COMMAND, "core", packed_zoo[1]))
    assert jstack_walk("core", packed_zoo[1], "--json").stderr == ""


def test_too_little_temporary_space(packed_zoo):
    def one_megabyte():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    assert "set TMPDIR" in refusal(packed_zoo[1], preexec_fn=one_megabyte)


def test_a_core_that_would_expand_past_the_limit_is_refused_at_once(small, tmp_path):
    second_segments_size = 64 + 56 + 32
    (tmp_path / "core").write_bytes(
        gzip.compress(with_bytes(small.read_bytes(), second_segments_size, "<Q", 2 << 40), 1)
    )
    assert "expands to more than 1 TiB" in refusal(tmp_path / "core")


@pytest.mark.parametrize("command", ["zstd", "lz4", "xz -0", "gzip -1"])
@pytest.mark.parametrize("harm", ["truncated", "damaged"])
def test_a_harmed_compressed_core_is_called_so(command, harm, small, tmp_path):
    packed = pack(command, small, tmp_path / "core")
    data = packed.read_bytes()
    packed.write_bytes(data[:-200] if harm == "truncated" else data[:-200] + bytes(100) + data[-100:])
    try:
        with open_core(packed) as opened:
            said = " ".join(opened.warnings)
    except InputError as error:
        said = str(error)
    assert re.search(f"is a ({harm}|truncated) {command.split()[0]} file", said)


@pytest.mark.parametrize(
    ("compiler", "emulator", "flags"),
    [
        ("aarch64-linux-gnu-gcc", "qemu-aarch64-static", ("-mbranch-protection=pac-ret",)),
        pytest.param("powerpc64le-linux-gnu-gcc", "qemu-ppc64le-static", (), marks=pytest.mark.wide),
    ],
    ids=["aarch64", "ppc64le"],
)
def test_a_core_without_a_list_of_files_is_read_from_the_link_map(compiler, emulator, flags, tmp_path):
    plain = plain_program(compiler, *flags)
    sysroot = f"/usr/{compiler.removesuffix('-gcc')}"
    run(
        "sh",
        "-c",
        'ulimit -c unlimited; exec "$@"',
        "sh",
        program(emulator),
        "-L",
        sysroot,
        plain,
        cwd=tmp_path,
        check=False,
    )
    (path,) = tmp_path.glob("qemu_*.core")
    moved = tmp_path / "renamed"
    moved.write_bytes(plain.read_bytes())
    report = core_report(path, "--exe", moved, "--sysroot", sysroot)
    assert (report["crash"]["signal"], report["crash"]["address"]) == ("SIGSEGV", "0x1234")
    crashed, first = report["threads"]
    assert_runs(crashed, "abort", "plain_handler", "<signal>", "plain_leaf", "plain_middle", "plain_thread")
    assert "main" in frame_names(first)
    assert any("libc.so.6" in warning and "--sysroot" in warning for warning in core_report(path)["warnings"])
    assert any("is not its program" in text for text in core_report(path, "--exe", sys.executable)["warnings"])
