"""Cores of JVMs that died of a mistake with native code."""

from pathlib import Path

from tests.support.cores import core_of_command, write_core
from tests.support.deaths import CFLAGS, FLAGS, LEAN
from tests.support.programs import Program, java_command

MISUSES = Program(("Misuses.java", "misuses.cpp"), cflags=CFLAGS)
PITFALLS = Program(("Pitfalls.java", "pitfalls.cpp"), cflags=CFLAGS)
DOWNCALLS = Program(("Downcalls.java",))
MISUSE_FLAGS = (*FLAGS, *LEAN, "-XX:MaxDirectMemorySize=64m")


def misuse(version, way, flags=(), folder=None, program=MISUSES):
    """Gives the core of one of a program's ways to die. It is cached, unless it is written to `folder`."""
    command = java_command(program, version, (*MISUSE_FLAGS, *flags))
    if folder:
        return write_core(command, folder, way, thread_dump=False)
    return core_of_command(f"{program.main_class}-{Path(str(version)).name}", command, way, thread_dump=False)
