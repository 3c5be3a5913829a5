"""However a command is ended, it leaves no process and no file behind."""

import fcntl
import gzip
import os
import signal
import stat
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.support.cli import COMMAND, jstack_walk
from tests.support.cores import core
from tests.support.live import PATIENCE_SECONDS, started, until
from tests.support.programs import ZOO, java_command

ENDINGS = [signal.SIGTERM, signal.SIGHUP]


def in_group(group):
    """The command lines of the living processes of this group."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            state, _, its_group = (process / "stat").read_text().rpartition(")")[2].split()[:3]
            if int(its_group) == group and state != "Z":
                found.append((process / "cmdline").read_bytes())
    return found


@contextmanager
def running(folder, *words, **options):
    def undo_nohup():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)

    environment = {**os.environ, "TMPDIR": str(folder)}
    options |= {"env": environment, "start_new_session": True, "preexec_fn": undo_nohup, "stderr": subprocess.PIPE}
    with subprocess.Popen([COMMAND, *map(str, words)], **options) as command:
        try:
            yield command
        finally:
            with suppress(ProcessLookupError):
                os.killpg(command.pid, signal.SIGKILL)


@pytest.fixture(scope="module")
def slow_cores(tmp_path_factory):
    """They take seconds to expand."""
    folder = tmp_path_factory.mktemp("slow")
    with core(8).path.open("rb") as whole:
        content = gzip.compress(whole.read(4096)) + gzip.compress(bytes(16 << 20)) * 100
    for number in range(40):
        (folder / f"core.{number}.gz").write_bytes(content)
    return folder


@pytest.mark.parametrize("number", [*ENDINGS, signal.SIGKILL])
def test_triages_workers_end_with_it(slow_cores, tmp_path, number):
    page = () if number == signal.SIGKILL else ("--html", tmp_path / "page.html")
    with running(tmp_path, "triage", slow_cores, "--jobs", 2, *page) as command:
        until(lambda: sum(b"spawn_main" in line for line in in_group(command.pid)) == 2)
        command.send_signal(number)
        assert command.wait(PATIENCE_SECONDS) == (-number if number == signal.SIGKILL else 128 + number)
        until(lambda: not in_group(command.pid))
        assert number == signal.SIGKILL or command.stderr.read() == b""
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("number", ENDINGS)
def test_slim_leaves_no_hidden_file(tmp_path, number):
    with running(tmp_path, "slim", core(21).path, "-o", tmp_path / "slim") as command:
        until(lambda: any(tmp_path.iterdir()))
        command.send_signal(number)
        assert command.wait(PATIENCE_SECONDS) == 128 + number
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("number", ENDINGS)
def test_pid_leaves_no_report(tmp_path, number):
    (temporary := tmp_path / "temporary").mkdir()
    reading, writing = os.pipe()
    fcntl.fcntl(writing, 1031, 4096)  # F_SETPIPE_SZ, so that the command is still printing
    with (
        started(java_command(ZOO, 21, ()), tmp_path) as jvm,
        running(temporary, "pid", jvm.pid, "--debugger", "gdb", "--json", stdout=writing) as command,
    ):
        os.close(writing)
        assert os.read(reading, 1) == b"{"
        command.send_signal(number)
        assert command.wait(PATIENCE_SECONDS) == 128 + number
    os.close(reading)
    assert list(temporary.iterdir()) == []


def test_writing_over_a_private_file_leaves_it_private(tmp_path):
    small, source, page = tmp_path / "slim", tmp_path / "source", tmp_path / "page.html"
    jstack_walk("slim", core(21).path, "-o", source)
    source.chmod(0o644)
    for output in (small, page):
        output.touch(0o600)
    jstack_walk("slim", source, "-o", small)
    jstack_walk("triage", source, "--html", page)
    for output in (small, page):
        assert stat.S_IMODE(output.stat().st_mode) == 0o600 and output.stat().st_size
