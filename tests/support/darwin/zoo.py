"""Zoo, run to a crash on the emulated Mac, and lldb to look at it."""

from pathlib import Path
from typing import NamedTuple

from tests.support.cache import cached, digest
from tests.support.darwin import build, snapshot
from tests.support.darwin.jvm import EmulatedJvm
from tests.support.darwin.machine import SIGABRT, SIGILL
from tests.support.debuggers import in_lldb, report_in
from tests.support.programs import SPECIMENS, ZOO
from tests.support.tools import program, run


class CrashedZoo(NamedTuple):
    folder: Path
    dump: str
    hs_err: str
    at_fault: snapshot.Snapshot  # before the JVM's handler has run
    at_abort: snapshot.Snapshot


def crashed_zoo(cpu, version, order="jni", flags=()):
    """Cached. libzoo keeps no frame pointers and is stripped, so only its dSYM names its local functions."""

    def make(folder):
        library = build.link(cpu, SPECIMENS / "zoo.c", folder / "libzoo.dylib", *ZOO.cflags)
        run(program("dsymutil"), library)
        run(program("llvm-strip"), "-x", library)
        jvm = EmulatedJvm(cpu, version, library, flags)
        jvm.wait_for("READY")
        (folder / "threads.txt").write_text(jvm.thread_dump())
        jvm.order(order)
        # Older JVMs for arm64 take SIGILL at the entry of a method that they have thrown away.
        jvm.run(lambda: False, stop_at_fault=lambda: jvm.machine.fault[0] != SIGILL)
        snapshot.save(jvm.machine, folder / "fault")
        jvm.run(lambda: False)
        assert jvm.machine.fault[0] == SIGABRT
        (folder / "hs_err.log").write_text(jvm.kernel.output.partition("# A fatal error")[2])
        snapshot.save(jvm.machine, folder / "abort")

    here = Path(__file__).parent
    sources = [
        path
        for path in (*here.glob("*.py"), *build.SOURCES.iterdir())
        if path.stem not in ("debugserver", "kernel_core", "stepping", "targets")
    ]
    folder = cached(f"darwin/zoo-{cpu}-{digest(version, order, flags, *ZOO.paths, *sorted(sources))}", make)
    texts = ((folder / name).read_text() for name in ("threads.txt", "hs_err.log"))
    return CrashedZoo(folder, *texts, snapshot.Snapshot(folder / "fault"), snapshot.Snapshot(folder / "abort"))


def report_of(*opening, options=""):
    """Of all threads, after lldb has run the commands that open a core or connect to a process."""
    return report_in(in_lldb(*opening, f"jwalk --all --json {options}")[-1])
