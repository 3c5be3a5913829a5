"""Stops a live JVM's thread at instruction after instruction in gdb, and judges the walk at each."""

import json
import os
import re
from pathlib import Path

from tests.support.cache import CHECKOUT
from tests.support.live import live_jvm
from tests.support.programs import CHURN, Program
from tests.support.tools import gdb, run

BUSY = Program(("Busy.java",))
HAZARDS = Program(("Hazards.java",))
NO_INLINING = ("-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,*::step*")
MODES = {
    "interpreted": ("-Xint",),
    "c1": ("-XX:TieredStopAtLevel=1",),
    "tiered": (),
    "mixed": ("-XX:CompileCommand=exclude,*::step3",),
}


def step_through(version, flags=(), steps=3000, program=CHURN, **settings):
    """The program's thread "churn" runs step0, step1 and so on, each called by the one before."""
    with live_jvm(version, program, (*NO_INLINING, *flags)) as jvm:
        return judge_in_gdb((gdb(), "-p", jvm.pid), steps=steps, **settings)


def stop_at_random(version, flags=(), stops=300, seed=1):
    with live_jvm(version, BUSY, ("-XX:+BackgroundCompilation", "-Xmx64m", *flags)) as jvm:
        return judge_in_gdb((gdb(), "-p", jvm.pid), stops=stops, seed=seed)


def judge_in_gdb(attach, **settings):
    """`attach` is a gdb command line that ends up attached to the JVM. stepping_in_gdb.py explains the settings."""
    scripts = ("-x", CHECKOUT / "gdb_init.py", "-x", Path(__file__).with_name("stepping_in_gdb.py"))
    environment = {**os.environ, "STEPPING": json.dumps(settings)}
    patience = 120 + settings.get("stops", 0) + settings.get("steps", 0) * settings.get("rounds", 1) // 10
    result = run(attach[0], "-nx", "-batch", *attach[1:], *scripts, env=environment, timeout=patience, check=False)
    totals = re.search(r"^TOTALS (.*)$", result.stdout, re.MULTILINE)
    assert totals, result.stdout[-2000:] + result.stderr[-2000:]
    return json.loads(totals[1])
