"""Cores of JVMs that use up their memory, each with the JVM's own histogram and heap dump of the same moment."""

import json
import os
import re

from tests.support.cache import cached, digest
from tests.support.cli import jstack_walk
from tests.support.cores import SMALL_RESERVATIONS, Core, end_in_core, kernel_writes_cores_here, write_core
from tests.support.live import started
from tests.support.programs import Program, java_command
from tests.support.tools import jdk, run

LEAKS = Program(("Leaks.java", "leaks.cpp"))
HOARDS = Program(("Hoards.java",))


def jcmd(version, jvm, *command):
    return run(jdk(version) / "bin/jcmd", "-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC", jvm.pid, *command).stdout


def write_leak(folder, program, version=25, flags=(), asks=("GC.class_histogram",)):
    """Leaves a core in `folder`, and what jcmd answered to each of `asks` just before, in a file of that name."""
    command = java_command(program, version, flags if kernel_writes_cores_here() else (*SMALL_RESERVATIONS, *flags))
    with started(command, folder, dumps_core=kernel_writes_cores_here()) as jvm:
        for ask in asks:
            (folder / ask.split()[0]).write_text(jcmd(version, jvm, *ask.split()))
        end_in_core(jvm, "abort")
    return Core(folder, jdk(version) / "bin/java")


def leak(program, version=25, flags=(), asks=("GC.class_histogram",)):
    """The same, cached."""
    key = digest(java_command(program, version, flags), asks, kernel_writes_cores_here())
    folder = cached(f"cores/{program.main_class}-{key}", lambda new: write_leak(new, program, version, flags, asks))
    return Core(folder, jdk(version) / "bin/java")


def histogram(core):
    """The count and bytes of each class, as jcmd gave them."""
    rows = re.findall(r"^ *\d+: +(\d+) +(\d+) +(\S+)", (core.folder / "GC.class_histogram").read_text(), re.MULTILINE)
    return by_name((name, int(count), int(size)) for count, size, name in rows)


def by_name(rows):
    """Adds up the classes of one name, which several loaders may have defined."""
    sums = {}
    for name, count, size in rows:
        sums[name] = tuple(map(sum, zip(sums.get(name, (0, 0)), (count, size))))
    return sums


def out_of_memory(folder, program, *flags, version=25):
    """The core of a program that runs out of memory, by itself or after a line of input."""
    command = java_command(program, version, (*SMALL_RESERVATIONS, "-XX:+CrashOnOutOfMemoryError", *flags))
    return write_core(command, folder, "go", thread_dump=False)


def memory_of(*arguments, **options):
    return json.loads(jstack_walk("memory", *arguments, "--json", **options).stdout)


def top_of(*arguments):
    """The first twelve lines at 80 columns, as one line."""
    lines = jstack_walk(*arguments, env={**os.environ, "COLUMNS": "80"}).stdout.splitlines()
    return " ".join(" ".join(lines[:12]).split())
