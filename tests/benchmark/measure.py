"""The wall time and peak memory of a whole process."""

import json
import statistics
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.support.tools import run

TIMEOUT_SECONDS = 600
ENOUGH_SECONDS = 20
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
    """The median time and the highest peak. A command that fails or is slow is not run again."""
    results = []
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "output"
        for _ in range(runs):
            done = run(sys.executable, "-S", "-c", _STARTER, output, *command, timeout=None, cwd=folder)
            results.append(json.loads(done.stdout))
            times, peaks, statuses, cpu = zip(*results)
            if statuses[-1] or sum(times) > ENOUGH_SECONDS:
                break
        return Measurement(
            statistics.median(times),
            max(peaks) / 1024,
            statuses[-1],
            output.read_text(errors="replace"),
            statistics.median(cpu),
        )
