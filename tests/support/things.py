"""The specimen that holds every kind of JNI handle and Java object."""

from tests.support.cores import core
from tests.support.programs import SPECIMENS, Program

THINGS = Program(("Things.java", "Exhibits.java", "things.cpp"), cflags=("-O0", "-g"))
# Then dispatch is compiled by the time of the crash, with ship inlined, and so is the wrapper of inspect.
INLINING = ("-XX:-TieredCompilation", "-XX:CompileThreshold=500")


def things_core(version, *flags):
    return core(version, "crash", flags, THINGS)


def line_of(file, text):
    """The number of the one line of a specimen that ends with this."""
    lines = (SPECIMENS / file).read_text(encoding="utf-8").splitlines()
    (number,) = (number for number, line in enumerate(lines, 1) if line.endswith(text))
    return number
