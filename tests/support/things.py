"""The specimen that holds every kind of JNI handle and Java object."""

from tests.support.cores import core
from tests.support.programs import Program

THINGS = Program(("Things.java", "Exhibits.java", "things.cpp"), cflags=("-O0", "-g"))


def things_core(version, *flags):
    return core(version, "crash", flags, THINGS)
