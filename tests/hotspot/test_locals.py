"""--locals, against the values that the specimens pass."""

import math
import re
import struct
from types import SimpleNamespace

import pytest

from dbgplugin.hotspot.heap.objects import Objects
from dbgplugin.hotspot.values.locals import Oop, primitive
from tests.hotspot.test_locks import CASES, CORES
from tests.support.cache import cached, digest
from tests.support.cli import core_report, thread_named
from tests.support.cores import core, core_of_command
from tests.support.holdings import HOLDINGS, frames_of, full_report, holdings
from tests.support.matrix import wide
from tests.support.programs import build
from tests.support.tools import LTS_JDKS, jdk, run

ARGUMENTS = {
    "forever": True,
    "b": -8,
    "c": "\u20ac",
    "s": -300,
    "i": -70_000,
    "l": -5_000_000_000,
    "f": 0.1,
    "d": 1e300,
    "text": "x" * 200 + "...",
    "grid": "int[3][]",
    "nothing": None,
    "type": "java.lang.Class<Holdings$Mailbox>",
}
VARIABLES = {**ARGUMENTS, "wide": 0x1234_5678_9ABC_DEF0, "tenth": -0.1, "constant": "\xe9\U0001f600\n"}


def without_addresses(frame):
    return {
        name: re.sub(r"@0x\w+$", "", value) if isinstance(value, str) else value
        for name, value in frame["locals"].items()
    }


@pytest.mark.parametrize("name", CASES)
def test_every_type_in_interpreted_and_compiled_frames(name):
    report = full_report(holdings(*CORES[name]))
    (interpreted,) = frames_of(thread_named(report, "held-values"), "values")
    (compiled,) = frames_of(thread_named(report, "held-compiled-values"), "values")
    assert interpreted["kind"] == "interpreted" != compiled["kind"]
    assert without_addresses(interpreted) == {**VARIABLES, "dead": -140_000}
    assert without_addresses(compiled) == {**VARIABLES, "dead": "<optimised out>"}


@pytest.mark.parametrize("version", LTS_JDKS)
def test_a_value_that_deoptimisation_dropped_is_not_shown_as_zero(version):
    thread = thread_named(full_report(holdings(version)), "held-deoptimized")
    (frame,), (middle,) = frames_of(thread, "trap"), frames_of(thread, "middle")
    assert middle["locals"]["dropped"] in ("<0 or optimised out>", "<optimised out>", 5)
    assert frame["kind"] == "interpreted"
    assert (frame["locals"]["dropped"], frame["locals"]["kept"]) == ("<0 or optimised out>", 9)


@pytest.mark.parametrize("version", [8, 25, *wide(17)])
def test_values_in_registers_at_a_safepoint(version):
    (frame,) = frames_of(thread_named(full_report(holdings(version, (), "dump")), "held-spinning"), "spin")
    assert frame["tier"] == 4
    values = without_addresses(frame)
    del values["monitor"]
    assert values == {"step": 3, "wide": 1 << 40, "half": 2.5, "quarter": 0.25, "text": "busy"}
    assert [(lock["relation"], lock["class"]) for lock in frame["locks"]] == [("locked", "Holdings$Left")]


def test_an_object_is_the_one_that_the_jvm_says_is_locked():
    made = holdings(21)
    (frame,) = frames_of(thread_named(full_report(made), "held-nested"), "nested")
    address = int(frame["locals"]["this"].removeprefix("Holdings@"), 16)
    assert f"- locked <0x{address:016x}> (a Holdings)" in made.dump


@pytest.mark.parametrize("version", LTS_JDKS)
def test_each_recursion_has_its_own_depth(version):
    frames = frames_of(thread_named(full_report(core(version)), "zoo-interpreted"), "recurse")
    assert [frame["locals"] for frame in frames] == [{"depth": depth} for depth in range(21)]


def test_without_debug_information_arguments_are_numbered():
    home, library = jdk(17), build(HOLDINGS, 17) / "libholdings.so"
    source = HOLDINGS.paths[0]
    classes = cached(f"builds/bare-{digest(str(home), source)}", lambda to: run(home / "bin/javac", "-d", to, source))
    made = core_of_command(
        "bare", [home / "bin/java", "-Xmx64m", "-Xint", "-cp", classes, "Holdings", library], "crash"
    )
    report = full_report(made)
    (values,) = frames_of(thread_named(report, "held-values"), "values")
    assert without_addresses(values) == {f"arg{at}": value for at, value in enumerate(ARGUMENTS.values())}
    (nested,) = frames_of(thread_named(report, "held-nested"), "nested")
    assert list(nested["locals"]) == ["this", "arg0", "arg1", "arg2"]


def test_locals_are_off_by_default():
    threads = core_report(holdings(25).path)["threads"]
    assert not any("locals" in frame for thread in threads for frame in thread["frames"])


@pytest.mark.portable
@pytest.mark.parametrize("number", [0.0, -0.0, 1e-45, 3.4028235e38, 16777216.0, math.inf])
def test_a_float_is_as_short_as_java_prints_it(number):
    assert repr(primitive("F", int.from_bytes(struct.pack("<f", number), "little"))) == repr(number)


def test_a_reference_is_found_in_a_vast_heap_without_counting_up_to_it():
    objects = SimpleNamespace(layout=SimpleNamespace(heap=range(1 << 32, 1 << 60)))
    assert Objects.in_heap(objects, Oop(1 << 59)) and not Objects.in_heap(objects, Oop(8))
