"""Running JVMs."""

import ctypes
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.support.programs import ZOO, java_command

PATIENCE_SECONDS = 180
PR_SET_PTRACER = 0x59616D61


def until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def wait_for(log, text, process, start=0):
    """All of the log from `start`, once the process has written `text` to it."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        ended = process.poll() is not None
        written = log.read_bytes()[start:].decode(errors="replace")
        if text in written:
            return written
        assert not ended and time.monotonic() < deadline, (
            f"{process.args[0]} never printed {text!r}:\n{written[-4000:]}"
        )
        time.sleep(0.05)


class LiveJvm:
    def __init__(self, process, folder):
        self.process = process
        self.pid = process.pid
        self.folder = folder
        self.log = folder / "threads.txt"

    def wait_for(self, text):
        return wait_for(self.log, text, self.process)

    def thread_dump(self):
        """The JVM's own dump, taken now. That it answers also shows that it is alive and running."""
        start = self.log.stat().st_size
        self.process.send_signal(signal.SIGQUIT)
        return wait_for(self.log, "\nHeap", self.process, start)

    def order(self, line):
        print(line, file=self.process.stdin, flush=True)

    def ask(self, line, ending):
        """What it prints in answer, once that holds `ending`."""
        start = self.log.stat().st_size
        self.order(line)
        return wait_for(self.log, ending, self.process, start)


@contextmanager
def started(command, folder, *, env=None, dumps_core=False):
    """Runs any command that prints READY, in `folder`, and kills it afterwards."""
    parent = os.getpid()
    libc = ctypes.CDLL(None)

    def prepare():
        hard = resource.getrlimit(resource.RLIMIT_CORE)[1]
        resource.setrlimit(resource.RLIMIT_CORE, (hard if dumps_core else 0, hard))
        if sys.platform == "linux":  # under Yama, lets the debuggers that this process starts attach
            libc.prctl(PR_SET_PTRACER, ctypes.c_ulong(parent), 0, 0, 0)

    # Each malloc arena reserves 64 MiB, which gcore writes out.
    environment = {**os.environ, "MALLOC_ARENA_MAX": "2", **(env or {})}
    with (folder / "threads.txt").open("w") as log:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            text=True,
            preexec_fn=prepare,
        )
    with process:
        try:
            jvm = LiveJvm(process, folder)
            jvm.wait_for("READY")
            yield jvm
        finally:
            process.kill()


@contextmanager
def live_jvm(version, program=ZOO, flags=(), *, env=None):
    with (
        tempfile.TemporaryDirectory() as folder,
        started(java_command(program, version, flags), Path(folder), env=env) as jvm,
    ):
        yield jvm
