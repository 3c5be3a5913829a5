"""Cores of Holdings.java and Fibers.java, and ways to hold our jstack format against the JVM's own."""

import re
from functools import cache

from tests.support.cli import core_report, jstack_walk
from tests.support.cores import core
from tests.support.programs import Program

HOLDINGS = Program(("Holdings.java", "holdings.c"))
FIBERS = Program(("Fibers.java",), ("300",))
EXPERIMENTAL = "-XX:+UnlockExperimentalVMOptions"
ZGC = (EXPERIMENTAL, "-XX:+UseZGC")
FIBER_FLAGS = (
    "--add-opens=java.base/jdk.internal.misc=ALL-UNNAMED",
    "-Djdk.virtualThreadScheduler.parallelism=8",
    # Inlined, its first real park would deoptimise the frames that are meant to be compiled.
    "-XX:CompileCommand=dontinline,java.util.concurrent.locks.LockSupport::parkNanos",
)


def holdings(version, flags=(), end="crash"):
    return core(version, end, flags, HOLDINGS)


def fibers(version, flags=()):
    return core(version, "abort", (*FIBER_FLAGS, *flags), FIBERS)


@cache
def full_report(made):
    """Shared between tests: never change it."""
    return core_report(made.path, "--locals", "--virtual")


def our_dump(made, *options):
    return jstack_walk("core", made.path, "--format", "jstack", *options).stdout


def dump_bodies(dump, prefixes):
    """The lines under each thread's heading. The JVM writes supplementary characters badly, so names end before one."""
    threads = re.split(r"\nJNI global ref|\nFound one Java-level deadlock", dump)[0]
    # Older JVMs forget to end the line of a scalar-replaced lock.
    threads = re.sub(r"(scalar replaced> \(a \S+\))\t", r"\1\n\t", threads)
    found = re.findall(r'^"([ -~]*).*" #.*\n((?:[ \t].*\n)*)', threads, re.MULTILINE)
    return {name: body.splitlines() for name, body in sorted(found) if name.startswith(prefixes)}


def renumbered(bodies):
    """Objects by order of appearance in place of address, for a dump that was taken before they moved."""
    numbers = {}

    def number(address):
        return f"<object {numbers.setdefault(address[0], len(numbers))}>"

    return {name: [re.sub(r"<0x\w+>", number, line) for line in lines] for name, lines in bodies.items()}


def frames_of(thread, method):
    return [frame for frame in thread["frames"] if frame.get("method") == method]


def waits(report):
    """(relation, class, owner) of the lock that each thread waits for, by thread name."""
    return {
        thread["name"]: (lock["relation"], lock.get("mirror_of") or lock["class"], lock.get("owner"))
        for thread in report["threads"]
        for frame in thread["frames"]
        for lock in frame.get("locks", ())
        if lock["relation"] not in ("locked", "eliminated")
    }
