"""Short forms of `python -m tests.accuracy`: live JVMs, stopped wherever they happen to be."""

import pytest

from tests.support.matrix import wide
from tests.support.stepping import (
    HAZARD_RUNS,
    MODES,
    step_through,
    step_through_hazard,
    step_through_upcalls,
    step_through_yields,
    stop_at_random,
)


def assert_all_right(totals):
    assert totals["steps"] > 0
    assert totals["wrong"] == []


EVERY = [(version, mode) for version in (17, 25) for mode in MODES]
USUAL = [(25, "mixed"), (25, "tiered")]  # between them, interpreted and compiled frames


@pytest.mark.parametrize(("version", "mode"), [*USUAL, *wide(*(case for case in EVERY if case not in USUAL))])
def test_churn_is_right_at_every_step(version, mode):
    totals = step_through(version, MODES[mode], steps=300, native_steps=3)
    assert_all_right(totals)
    assert len(totals["levels"]) > 1


@pytest.mark.parametrize(
    ("version", "hazard", "stub"),
    [
        (25, "handles", "intrinsic of java.lang.invoke.MethodHandle.invokeBasic"),
        (8, "faults", None),
        (25, "deoptimization", "DeoptimizationBlob"),
        (17, "uncommon-trap", "UncommonTrapBlob"),
        *wide((11, "polls", "SafepointBlob")),
        (17, "polls", "SafepointBlob"),
        (21, "overflow", None),
        (17, "callback", "call_stub"),
    ],
)
def test_unusual_code_is_right_at_every_step(version, hazard, stub):
    totals = step_through_hazard(version, hazard, steps=HAZARD_RUNS[hazard].enough_steps)
    assert_all_right(totals)
    assert stub is None or stub in totals["stubs"]


def test_a_method_stays_on_the_stack_while_its_loop_moves_to_compiled_code():
    totals = step_through_hazard(21, "osr", steps=HAZARD_RUNS["osr"].enough_steps)
    assert_all_right(totals)
    assert min(totals["levels"]) == 2


@pytest.mark.parametrize("version", [*wide(21), 25])
def test_a_virtual_thread_is_whole_or_says_that_it_is_moving(version):
    totals = step_through_yields(version, steps=250)
    assert_all_right(totals)
    assert 0 < totals["in_motion"] < totals["steps"] / 3
    assert totals["via"]["continuation"]


def test_foreign_calls_are_right_at_every_step():
    totals = step_through_upcalls(25, steps=350)
    assert_all_right(totals)
    assert totals["levels"] == [0, 1, 2]
    assert {"upcall_stub", "nep_invoker_blob"} <= set(totals["stubs"])


def test_a_busy_program_is_walked_to_its_main_method():
    assert_all_right(stop_at_random(21, stops=25, seed=3))
