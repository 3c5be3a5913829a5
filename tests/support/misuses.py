"""Cores of JVMs that died of a mistake with native code."""

from tests.support.cores import core_of_command, write_core
from tests.support.deaths import CFLAGS, FLAGS, LEAN
from tests.support.programs import Program, java_command

MISUSES = Program(("Misuses.java", "misuses.cpp"), cflags=CFLAGS)
MISUSE_FLAGS = (*FLAGS, *LEAN, "-XX:MaxDirectMemorySize=64m")


def misuse(version, way, flags=(), folder=None):
    """Gives the core of one of the ten ways in Misuses.java. It is cached, unless it is written to `folder`."""
    command = java_command(MISUSES, version, (*MISUSE_FLAGS, *flags))
    if folder:
        return write_core(command, folder, way, thread_dump=False)
    return core_of_command(f"Misuses-{version}", command, way, thread_dump=False)
