"""Cores of JVMs that died in each of the ways that `explain` knows."""

from dataclasses import replace

from tests.support import rust
from tests.support.cores import SMALL_RESERVATIONS, core_of_command, write_core
from tests.support.programs import SPECIMENS, Program, java_command

CFLAGS = ("-O2", "-g", "-fomit-frame-pointer", "-fstack-protector-strong")
DEATHS = Program(("Deaths.java", "deaths.cpp"), cflags=CFLAGS)
ENDINGS = Program(("Endings.java", "endings.cpp"), cflags=CFLAGS)
FLAGS = (*SMALL_RESERVATIONS, "-XX:+UseSerialGC", "-XX:-UsePerfData", "-XX:+CrashOnOutOfMemoryError")
# Without the JDK's own mapped files, a core is a third of the size.
LEAN = ("-XX:+IgnoreUnrecognizedVMOptions", "-XX:+UnlockDiagnosticVMOptions", "-XX:-DumpSharedMappingsInCore")
# With room to spare in each of malloc's arenas, it is always the Java heap whose growth is refused.
ROOMY_MALLOC = {"MALLOC_TOP_PAD_": str(16 << 20)}


def death(version, way):
    """One of the ten in Deaths.java. It is cached."""
    return core_of_command(f"Deaths-{version}", java_command(DEATHS, version, FLAGS), way, thread_dump=False)


def ending(folder, way, version=25, flags=(), cflags=(), library=None, env=None):
    """One of those in Endings.java, perhaps with another build of its library."""
    command = java_command(replace(ENDINGS, cflags=(*CFLAGS, *cflags)), version, (*FLAGS, *LEAN, *flags))
    return write_core([*command[:-1], library or command[-1]], folder, way, env=env, thread_dump=False)


def panic(folder, way, *rust_flags):
    """Deaths.java with a Rust library."""
    command = [*java_command(DEATHS, 25, (*FLAGS, *LEAN))[:-1], rust.built(SPECIMENS / "panics.rs", *rust_flags)]
    return write_core(command, folder, way, env={"PANIC": way, "RUST_BACKTRACE": "0"}, thread_dump=False)


def blamed(report):
    index = report.crash.blame
    return None if index is None else report.crashed_thread.frames[index]


def line_of(specimen, text):
    (number,) = (n for n, line in enumerate((SPECIMENS / specimen).read_text().splitlines(), 1) if text in line)
    return number
