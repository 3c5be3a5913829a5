"""Thread dumps of one JVM in every form that it can write, and a core of the same moment."""

from tests.support.cache import cached, digest
from tests.support.cli import jstack_walk
from tests.support.cores import GDB_BATCH, SMALL_RESERVATIONS
from tests.support.live import started
from tests.support.new_jdks import home_of
from tests.support.outages import settled
from tests.support.programs import Program, java_command
from tests.support.tools import gdb, jdk, run

DUMPED = Program(("Dumped.java",))
FIRST_WITH_VIRTUAL = 21
# With a carrier to spare, so that they are not all pinned.
FLAGS = (*SMALL_RESERVATIONS, "-Djdk.virtualThreadScheduler.parallelism=8")


def jcmd(version, jvm, *words):
    return run(jdk(home_of(version)) / "bin/jcmd", "-J-XX:TieredStopAtLevel=1", jvm.pid, *words).stdout


def dumps_of(version):
    """A cached folder with `core`, and the dumps quit, locks, bean and ours; since JDK 21, file and json too."""
    command = java_command(DUMPED, home_of(version), FLAGS)
    has_virtual = version >= FIRST_WITH_VIRTUAL

    def is_ready(report):
        waiting = sum(thread["state"] == "TIMED_WAITING" and "timed" in thread["name"] for thread in report["threads"])
        is_pinned = any(frame.get("class") == "Dumped$Pinning" for one in report["threads"] for frame in one["frames"])
        return (len(report["deadlocks"]), waiting, is_pinned) == (5 if has_virtual else 4, 2, has_virtual)

    def make(folder):
        with started(command, folder) as jvm:
            if has_virtual:
                jvm.ask("virtual", "DONE")
            settled(jvm, is_ready)
            (folder / "bean").write_text(jvm.ask("bean", "DONE"))
            (folder / "locks").write_text(jcmd(version, jvm, "Thread.print", "-l", *(["-e"] if version > 8 else [])))
            if has_virtual:
                jcmd(version, jvm, "Thread.dump_to_file", folder / "file")
                jcmd(version, jvm, "Thread.dump_to_file", "-format=json", folder / "json")
            (folder / "quit").write_text(jvm.thread_dump())
            run(gdb(), *GDB_BATCH, "-p", jvm.pid, "-ex", "gcore whole", cwd=folder)
        jstack_walk("slim", folder / "whole", "--virtual", "-o", folder / "core")
        (folder / "whole").unlink()
        (folder / "ours").write_text(jstack_walk("core", folder / "core", "--virtual", "--format", "jstack").stdout)

    return cached(f"logs/dumps-{version}-{digest(command)}", make)


def excerpts():
    """The start of a real dump of each form, and its deadlocked threads: small enough to mutate."""
    for form in ("quit", "locks", "bean", "ours", "file", "json"):
        text = (dumps_of(25) / form).read_text()
        telling = text.rindex("\n", 0, text.index('"monitor '))
        yield text[:1200] + text[telling : telling + 4000] + text[-500:]
