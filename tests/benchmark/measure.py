"""The wall time and peak memory of a whole process."""

import json
import statistics
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.support.tools import run

TIMEOUT_SECONDS = 600
ENOUGH_SECONDS = 60
# Linux counts a parent's peak memory as its child's, so a small process starts the command.
_STARTER = f"""
import json, resource, subprocess, sys, time
with open(sys.argv[1], "w") as output:
    start = time.perf_counter()
    status = subprocess.call(["timeout", "-k5", "{TIMEOUT_SECONDS}", *sys.argv[2:]], stdout=output, stderr=output)
    seconds, used = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    print(json.dumps([seconds, used.ru_maxrss, status, used.ru_utime + used.ru_stime]))
"""


class Measurement(NamedTuple):
    seconds: float
    mebibytes: float
    status: int
    output: str
    cpu_seconds: float


def measure(command, runs):
    return in_turns([command], runs)[0]


def in_turns(commands, runs):
    """Each one's median time and highest peak. They take turns, since the machine's speed drifts.

    All end once one has been slow for long enough. A command that fails is not run again.
    """
    results = [[] for _ in commands]
    for _ in range(runs):
        for command, done in zip(commands, results):
            if not done or not done[-1].status:
                done.append(_once(command))
        if any(sum(one.seconds for one in done) > ENOUGH_SECONDS for done in results):
            break
    return [
        done[-1]._replace(
            seconds=statistics.median(one.seconds for one in done),
            mebibytes=max(one.mebibytes for one in done),
            cpu_seconds=statistics.median(one.cpu_seconds for one in done),
        )
        for done in results
    ]


def _once(command):
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "output"
        done = run(sys.executable, "-S", "-c", _STARTER, output, *command, timeout=None, cwd=folder)
        seconds, peak, status, cpu_seconds = json.loads(done.stdout)
        return Measurement(seconds, peak / 1024, status, output.read_text(errors="replace"), cpu_seconds)
