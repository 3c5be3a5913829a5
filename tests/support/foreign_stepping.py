"""Single-steps a JVM of another CPU through qemu-user's gdb stub."""

import ctypes
import os
import signal
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from tests.support.foreign_jdks import ARM, I386
from tests.support.live import PATIENCE_SECONDS, started, wait_for
from tests.support.programs import CHURN
from tests.support.stepping import HAZARD_RUNS, HAZARDS, NO_INLINING, judge_in_gdb
from tests.support.tools import gdb, program

DIRECT_READS = Path(__file__).with_name("direct_reads_in_gdb.py")
WARM_UP_SECONDS = 0.7
# A step from a trap would only meet it again.
NO_TRAPS = ("-XX:+IgnoreUnrecognizedVMOptions", "-XX:-UseSIGTRAP")


def step_through(foreign, flags=(), steps=3000, specimen=CHURN, direct_reads=True, **settings):
    """As `stepping.step_through` does on this machine's CPU."""
    arguments = foreign.arguments(specimen, (*NO_INLINING, *NO_TRAPS, *flags))
    if foreign.cpu is I386:
        with tempfile.TemporaryDirectory() as folder, started([*foreign.unemulated, *arguments], Path(folder)) as jvm:
            return judge_in_gdb((gdb(), "-p", jvm.pid), steps=steps, **settings)
    with (
        tempfile.TemporaryDirectory() as folder,
        ThreadPoolExecutor(1) as pool,
        under_stub(foreign, arguments, Path(folder)) as (jvm, socket, log),
    ):
        pool.submit(_interrupt_when_ready, jvm, log)
        commands = [*connecting(foreign, specimen, socket)]
        if direct_reads:
            commands += f"python emulator, guest_base = {jvm.pid}, {_guest_base(foreign)}", f"source {DIRECT_READS}"
        options = (word for command in commands for word in ("-ex", command))
        return judge_in_gdb((program("gdb-multiarch"), foreign.executable, *options), steps=steps, **settings)


@contextmanager
def under_stub(foreign, arguments, folder):
    """An emulated JVM that waits for a debugger: its process, the stub's socket, and its output."""
    socket, log, base = folder / "stub", folder / "threads.txt", _guest_base(foreign)
    command = *foreign.emulator, *(("-B", str(base)) if base else ()), "-g", socket, foreign.executable, *arguments
    with log.open("w") as sink:
        jvm = subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=sink, stderr=sink, text=True)
    with jvm:
        try:
            _wait_for_socket(socket, jvm)
            yield jvm, socket, log
        finally:
            jvm.kill()


def _guest_base(foreign):
    """Where qemu is to keep the guest's memory. A 32-bit guest's cannot lie at its own addresses."""
    return 1 << 40 if foreign.cpu is ARM else 0


def step_through_hazard(foreign, hazard, flags=(), **settings):
    way, _, until, own_flags = HAZARD_RUNS[hazard]
    specimen = HAZARDS.with_arguments(way)
    return step_through(foreign, (*own_flags, *flags), specimen=specimen, until=until, native_steps=3, **settings)


def connecting(foreign, specimen, socket):
    """gdb's commands that start it."""
    libraries = sorted({str(path.parent) for path in foreign.executable.parents[1].rglob("lib*.so")})
    return (
        f"set sysroot {foreign.sysroot}",
        f"set solib-search-path {foreign.build(specimen)}:{':'.join(libraries)}",
        f"target remote {socket}",
        "handle SIGSEGV SIGILL SIGFPE SIGUSR2 nostop noprint pass",
        "continue",
    )


def _wait_for_socket(socket, jvm):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not socket.exists():
        assert jvm.poll() is None and time.monotonic() < deadline, "qemu opened no socket for gdb"
        time.sleep(0.02)


def _cpu_seconds(task):
    return int((task / "stat").read_text().split()[13]) / os.sysconf("SC_CLK_TCK")


def _interrupt_when_ready(jvm, log):
    """The stub stops only a thread that gets a signal."""
    try:
        wait_for(log, "READY", jvm)
        tasks = Path(f"/proc/{jvm.pid}/task").iterdir()
        (churn,) = (task for task in tasks if (task / "comm").read_text() == "churn\n")
        while _cpu_seconds(churn) < WARM_UP_SECONDS:  # at first it mostly waits for the compilers
            time.sleep(0.1)
    except BaseException:
        jvm.kill()  # or gdb would wait for ever
        raise
    ctypes.CDLL(None).tgkill(jvm.pid, int(churn.name), signal.SIGINT)
