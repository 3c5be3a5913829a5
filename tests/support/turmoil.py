"""A JVM in which much goes on, and our command on a live one."""

import json
import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

from dbgplugin.targets.live import tasks
from dbgplugin.targets.live.ptrace import Pause
from dbgplugin.targets.live.stop_policy import Verdict
from tests.support.cli import jstack_walk
from tests.support.live import live_jvm
from tests.support.programs import Program
from tests.support.tools import run

TURMOIL = Program(("Turmoil.java", "turmoil.c"))
STILL = ("still-",)
NO_DEBUGGER = {**os.environ, "PATH": os.devnull}
_FLAGS = ("-Xmx32m", "-XX:+BackgroundCompilation", "-XX:CompileCommand=exclude,Turmoil::fault")


def turmoil(*activities, version=25, flags=()):
    return live_jvm(version, TURMOIL.with_arguments(*activities), (*_FLAGS, *flags))


def counts(jvm, activity=""):
    """Such as {"faults": 7, ...}. An answer also shows that the JVM runs."""
    return {name: int(count) for name, count in re.findall(r"(\w+) (\d+)", jvm.ask(activity, "COUNTED"))}


def live_report(*words, **options):
    return json.loads(jstack_walk(*words, "--json", env=NO_DEBUGGER, **options).stdout)


def thread_states(pid):
    """The kernel's letters: `t` for a thread that a tracer holds, `T` for one that a signal stopped."""
    states = set()
    for stat in Path(f"/proc/{pid}/task").glob("*/stat"):
        with suppress(OSError, IndexError):  # it has ended
            states.add(stat.read_text().rpartition(")")[2].split()[0])
    return states


def pause_of_all(pid):
    """Stops every thread, as a debugger would, whatever call it is in."""
    return Pause(pid, tasks.thread_ids(pid), (), SimpleNamespace(judge=lambda *_: Verdict.STOP, left_alone={}))


def meddling(*ways):
    """The start of a command line; meddling.py lists the ways."""
    return [sys.executable, "-I", str(Path(__file__).with_name("meddling.py")), *ways, "--"]


def meddled(ways, *words):
    done = run(*meddling(*ways), *words, check=False)
    assert "Traceback" not in done.stderr, done.stderr
    return done
