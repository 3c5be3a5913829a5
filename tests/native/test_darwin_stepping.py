"""At any instruction of real macOS code, each caller's pc, sp and saved registers must be as they were at its call."""

import pytest

from tests.support.darwin.jdks import TESTED, mac_jdk, symbols
from tests.support.darwin.jvm import EmulatedJvm, boot
from tests.support.darwin.machine import SIGABRT
from tests.support.darwin.stepping import Stepper
from tests.support.matrix import wide


def assert_exact(stepper):
    """The dispatch of one switch within another looks like a tail call, and there the walker says that it guesses."""
    assert stepper.wrong == []
    assert len(stepper.stopped) <= 2 and all("prologue or an epilogue" in why for why in stepper.stopped)


@pytest.mark.parametrize("cpu", ["arm64", *wide("x86_64")])
def test_through_zlib(cpu):
    machine, _, start = boot(cpu, TESTED[cpu], "zipper")
    library = machine.loader.open(mac_jdk(cpu) / "lib/libzip.dylib")
    functions = ("_deflateInit2_", "_deflate", "_inflateInit2_", "_inflate")
    start([symbols(library.file)[name] + library.slide for name in functions])
    stepper = Stepper(machine, 10_000, every=29)
    machine.run(lambda: False)
    assert machine.fault[0] == SIGABRT
    assert_exact(stepper)
    assert stepper.ways["code-analysis"] > 100 and stepper.ways["compact-unwind"] > 100


@pytest.mark.parametrize(("cpu", "way"), [("x86_64", "compact-unwind"), *wide(("arm64", "frame-chain"))])
def test_through_the_start_of_the_jvm(cpu, way):
    machine = EmulatedJvm(cpu, TESTED[cpu], "no library").machine
    machine.run_to(machine.loader.exports["_JNI_CreateJavaVM"])
    stepper = Stepper(machine, 2000, every=7)
    machine.run(lambda: stepper.done)
    assert_exact(stepper)
    assert stepper.ways[way] > 300
