"""Cores of the specimens, each with the JVM's own account of the same moment. They are shared: never change one."""

import os
import resource
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.support.cache import cached, digest
from tests.support.live import PATIENCE_SECONDS, started, wait_for
from tests.support.programs import ZOO, java_command
from tests.support.tools import gdb, run

# gcore writes reserved space out, where the kernel leaves it out.
SMALL_RESERVATIONS = ("-Xmx32m", "-XX:ReservedCodeCacheSize=24m", "-XX:CompressedClassSpaceSize=16m")
GDB_BATCH = ("-nx", "-batch", "--readnever", "-iex", "set auto-solib-add off")


@dataclass(frozen=True)
class Core:
    folder: Path
    executable: Path

    @property
    def path(self):
        return self.folder / "core"

    @property
    def dump(self):
        """The thread dump taken just before the end, with whatever else the program printed."""
        return (self.folder / "threads.txt").read_text(encoding="utf-8", errors="replace")

    @property
    def hs_err(self):
        return (self.folder / "hs_err.log").read_text(encoding="utf-8", errors="replace")


def kernel_writes_cores_here():
    """Whether a crash leaves core or core.PID in its folder. JSTACK_WALK_GCORE=1 tries the other way anywhere."""
    pattern = Path("/proc/sys/kernel/core_pattern").read_text().strip()
    unlimited = resource.getrlimit(resource.RLIMIT_CORE)[1] == resource.RLIM_INFINITY
    return pattern in ("core", "core.%p") and unlimited and not os.environ.get("JSTACK_WALK_GCORE")


def core(version, end="jni", flags=(), program=ZOO, *, env=None):
    """`end` is "gcore" (of the running JVM), "abort" (SIGABRT is sent), or a line that makes the program crash."""
    if end == "gcore" or not kernel_writes_cores_here():
        flags = (*SMALL_RESERVATIONS, *flags)
    name = f"{program.main_class}-{Path(str(version)).name}"
    return core_of_command(name, java_command(program, version, flags), end, env=env)


def core_of_command(name, command, end, *, env=None, thread_dump=True):
    """The same for any command that prints READY. Its words are the key, so build it in a folder named by `digest`."""
    command = [str(word) for word in command]

    def make(folder):
        write_core(command, folder, end, env=env, thread_dump=thread_dump)

    key = digest(command, end, env, thread_dump, kernel_writes_cores_here())
    return Core(cached(f"cores/{name}-{end.split()[0]}-{key}", make), Path(command[0]))


def write_core(command, folder, end, *, env=None, thread_dump=True):
    """Leaves core, threads.txt and, after a crash, hs_err.log in `folder`. Nothing is cached."""
    by_kernel = end != "gcore" and kernel_writes_cores_here()
    with started(command, folder, env=env, dumps_core=by_kernel) as jvm:
        if thread_dump:
            jvm.thread_dump()
        end_in_core(jvm, end)
    return Core(folder, Path(command[0]))


def end_in_core(jvm, end):
    """Leaves the file `core` in the folder of a JVM that was started to dump one."""
    folder = jvm.folder
    if end == "gcore":
        run(gdb(), *GDB_BATCH, "-p", jvm.pid, "-ex", "gcore core", cwd=folder)
    elif kernel_writes_cores_here():
        _crash(jvm, end)
        jvm.process.wait(PATIENCE_SECONDS)
    else:
        _crash_under_gdb(jvm, end)
    for numbered in folder.glob("core.[0-9]*"):
        numbered.rename(folder / "core")
    assert (folder / "core").exists(), f"no core was written:\n{jvm.log.read_text(errors='replace')[-4000:]}"


def _crash(jvm, end):
    if end == "abort":
        jvm.process.send_signal(signal.SIGABRT)
    else:
        jvm.order(end)


def _crash_under_gdb(jvm, end):
    """gdb writes the core at the signal that would have made the kernel write one."""
    log = jvm.folder / "gdb.txt"
    script = Path(__file__).with_name("gcore_at_death.py")
    with log.open("w") as sink:
        command = [gdb(), *GDB_BATCH, "-p", str(jvm.pid), "-x", script]
        debugger = subprocess.Popen(command, cwd=jvm.folder, stdin=subprocess.DEVNULL, stdout=sink, stderr=sink)
    with debugger:
        try:
            wait_for(log, "ATTACHED", debugger)
            _crash(jvm, end)
            debugger.wait(PATIENCE_SECONDS)
        finally:
            debugger.kill()
