"""JVMs that have stopped serving, or only look so, and the top of what `explain` says of them."""

import os
import time
from contextlib import contextmanager

from tests.support.cli import jstack_walk
from tests.support.hangs import explained
from tests.support.live import PATIENCE_SECONDS, live_jvm
from tests.support.programs import Program

OUTAGES = Program(("Outages.java",))
REPORTED = Program(("Reported.java",))
STRAINS = Program(("Strains.java",))


@contextmanager
def outage(specimen, way, version=25, flags=()):
    """A running JVM. It prints READY just before it gets stuck, so read it with `settled`."""
    with live_jvm(version, specimen.with_arguments(way), flags) as jvm:
        yield jvm


def settled(jvm, is_there):
    """The first JSON report of `explain --pid` of which `is_there` holds."""
    deadline = time.monotonic() + PATIENCE_SECONDS / 4
    while not is_there(report := explained("--pid", jvm.pid)):
        assert time.monotonic() < deadline, report["findings"]
    return report


def top(*arguments):
    """The first twelve lines of `explain` at 80 columns, as one line."""
    lines = jstack_walk("explain", *arguments, env={**os.environ, "COLUMNS": "80"}).stdout.splitlines()
    return " ".join(" ".join(lines[:12]).split())
