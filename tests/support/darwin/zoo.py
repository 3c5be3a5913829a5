"""Zoo, run to a crash on the emulated Mac, and lldb to look at it."""

import json
from pathlib import Path
from typing import NamedTuple

from tests.support.cache import cached, digest
from tests.support.cli import jstack_walk
from tests.support.darwin import build, snapshot
from tests.support.darwin.jvm import EmulatedJvm
from tests.support.darwin.machine import SIGABRT, SIGILL
from tests.support.programs import SPECIMENS, ZOO
from tests.support.tools import program, run


class CrashedZoo(NamedTuple):
    folder: Path
    dump: str
    hs_err: str
    at_fault: snapshot.Snapshot  # before the JVM's handler has run
    at_abort: snapshot.Snapshot


def crashed_zoo(cpu, version=25, order="jni", flags=()):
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
        path for path in (*here.glob("*.py"), *build.SOURCES.iterdir()) if path.stem not in ("debugserver", "stepping")
    ]
    folder = cached(f"darwin/zoo-{cpu}-{digest(version, order, flags, *ZOO.paths, *sorted(sources))}", make)
    texts = ((folder / name).read_text() for name in ("threads.txt", "hs_err.log"))
    return CrashedZoo(folder, *texts, snapshot.Snapshot(folder / "fault"), snapshot.Snapshot(folder / "abort"))


def in_lldb(*commands):
    """What each command printed, and all that lldb wrote to standard error."""
    marked = [word for command in commands for word in ("-o", f"script lldb.debugger.HandleCommand({command!r})")]
    done = jstack_walk("lldb", "-x", "-b", *marked)
    parts = done.stdout.split("(lldb) script lldb.debugger.HandleCommand")[1:]
    return [part.partition("\n")[2] for part in parts], done.stderr


def report_of(*opening, options=""):
    (*_, text), errors = in_lldb(*opening, f"jwalk --all --format json {options}")
    assert text.startswith("{"), errors
    return json.loads(text)
