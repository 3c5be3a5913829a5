"""Short forms of `python -m tests.other_cpus`: live JVMs of other CPUs, stopped at each instruction."""

import pytest

from tests.support.foreign_jdks import AARCH64_17, AARCH64_25, ARM_17, I386_17, PPC64LE_17, S390X_17
from tests.support.foreign_stepping import step_through
from tests.support.stepping import MODES

pytestmark = pytest.mark.wide


@pytest.mark.parametrize(
    ("foreign", "mode"),
    [(AARCH64_17, "tiered"), *((foreign, "mixed") for foreign in (AARCH64_25, PPC64LE_17, S390X_17, ARM_17, I386_17))],
    ids=str,
)
def test_churn_is_right_at_every_step(foreign, mode):
    totals = step_through(foreign, MODES[mode], steps=300, native_steps=3)
    assert (totals["steps"], totals["wrong"]) == (300, [])
    assert len(totals["levels"]) > 1


def test_memory_is_also_read_through_the_stub():
    totals = step_through(AARCH64_17, MODES["interpreted"], steps=10, direct_reads=False)
    assert (totals["steps"], totals["wrong"]) == (10, [])
