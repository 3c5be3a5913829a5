"""Stops a live JVM's thread at instruction after instruction in gdb, and judges the walk at each."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import NamedTuple

from tests.support.cache import CHECKOUT
from tests.support.live import live_jvm
from tests.support.programs import CHURN, Program
from tests.support.tools import gdb, run

BUSY = Program(("Busy.java",))
HAZARDS = Program(("Hazards.java",))
NO_INLINING = ("-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,*::step*")
NATIVE_REFLECTION = ("-Dsun.reflect.inflationThreshold=2147483647", "-Djdk.reflect.useNativeAccessorOnly=true")
MODES = {
    "interpreted": ("-Xint",),
    "c1": ("-XX:TieredStopAtLevel=1",),
    "tiered": (),
    "mixed": ("-XX:CompileCommand=exclude,*::step3",),
}


class HazardRun(NamedTuple):
    way: str  # Hazards.java's argument
    enough_steps: int
    until: str | None = None  # a place in the JVM that runs just before the code of interest
    flags: tuple = ()


HAZARD_RUNS = {
    "handles": HazardRun("handles", 250),
    "allocation": HazardRun("allocation", 300),
    "intrinsics": HazardRun("intrinsics", 300),
    "faults": HazardRun("faults", 300),
    "deoptimization": HazardRun("deoptimization", 300, "Deoptimization::fetch_unroll_info"),
    "uncommon-trap": HazardRun("casts", 120, "Deoptimization::uncommon_trap", ("-XX:-OmitStackTraceInFastThrow",)),
    "osr": HazardRun("osr", 80, "SharedRuntime::OSR_migration_begin"),
    "polls": HazardRun("polls", 200, "SafepointSynchronize::handle_polling_page_exception"),
    "callback": HazardRun("callback", 150, "*(*(long *) &'StubRoutines::_call_stub_entry')", NATIVE_REFLECTION),
    "overflow": HazardRun("overflow", 120, "SharedRuntime::continuation_for_implicit_exception"),
}


def step_through(version, flags=(), steps=3000, program=CHURN, **settings):
    """The program's thread "churn" runs step0, step1 and so on, each called by the one before."""
    with live_jvm(version, program, (*NO_INLINING, *flags)) as jvm:
        return judge_in_gdb((gdb(), "-p", jvm.pid), steps=steps, **settings)


def step_through_hazard(version, hazard, flags=(), **settings):
    way, _, until, own_flags = HAZARD_RUNS[hazard]
    program = HAZARDS.with_arguments(way)
    return step_through(version, (*own_flags, *flags), program=program, until=until, native_steps=3, **settings)


def step_through_yields(version, flags=(), steps=400):
    one_carrier = "-Djdk.virtualThreadScheduler.parallelism=1"
    settings = {"until": "Continuation::prepare_thaw", "native_steps": 3, "virtual": True}
    return step_through(version, (one_carrier, *flags), steps, Program(("Yielding.java",)), **settings)


def step_through_upcalls(version, flags=(), steps=400):
    return step_through(version, flags, steps, Program(("Upcalls.java",)), until="bsearch", native_steps=40)


def stop_at_random(version, flags=(), stops=300, seed=1):
    with live_jvm(version, BUSY, ("-XX:+BackgroundCompilation", "-Xmx64m", *flags)) as jvm:
        return judge_in_gdb((gdb(), "-p", jvm.pid), stops=stops, seed=seed)


def judge_in_gdb(attach, **settings):
    """`attach` is a gdb command line that ends up attached to the JVM. stepping_in_gdb.py explains the settings."""
    scripts = ("-x", CHECKOUT / "gdb_init.py", "-x", Path(__file__).with_name("stepping_in_gdb.py"))
    environment = {**os.environ, "STEPPING": json.dumps(settings)}
    patience = 60 + settings.get("stops", 0) + settings.get("steps", 0) * settings.get("rounds", 1) // 10
    result = run(attach[0], "-nx", "-batch", *attach[1:], *scripts, env=environment, timeout=patience, check=False)
    totals = re.search(r"^TOTALS (.*)$", result.stdout, re.MULTILINE)
    assert totals, result.stdout[-2000:] + result.stderr[-2000:]
    return json.loads(totals[1])
