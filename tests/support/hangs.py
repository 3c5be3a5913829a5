"""Processes that hang, and their cores."""

from tests.support.cores import core_of_command
from tests.support.programs import Program, java_command

HANGS = Program(("Hangs.java", "hangs.cpp"))
WAITS = Program(("Waits.java", *HANGS.sources, "waits.cpp", "plugin.c"))
VIRTUAL_WAITS = Program(("VirtualWaits.java", *HANGS.sources))
# The other collectors poll in counted loops, or pin the array in place of waiting.
SERIAL = ("-XX:+UseSerialGC",)


def hung_core(version, program, flags=(), end="abort"):
    command = java_command(program, version, (*SERIAL, *flags))
    return core_of_command(f"{program.main_class}-{version}", command, end, thread_dump=False)
