"""Runs as many `wide` tests as fit in some seconds, in an order that a commit's hash decides.

Their costs differ a thousandfold and depend on what the cache lacks, so no table of them is kept. Each test runs in a
process of its own, downloads included, and is cut off at its limit. One that is cut off neither passes nor fails.
"""

import argparse
import hashlib
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from tests.support.tools import INSTALLS_TOOLS, run

PYTEST = sys.executable, "-m", "pytest", "-q", "--all", "-p", "no:cacheprovider"
SECONDS = 120
WORKERS = 2


def in_order(tests, commit):
    """Shuffles tests so that adding or removing one leaves the order of the others."""
    return sorted(tests, key=lambda test: hashlib.sha256(f"{commit} {test}".encode()).digest())


def outcome_of(test, seconds):
    """Runs one test, and gives "passed", "failed" or "cut off" with what it printed."""
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+", errors="replace") as log:
        command = *PYTEST, "--tb=short", "--basetemp", f"{scratch}/tmp", test
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
        try:
            outcome = "failed" if child.wait(seconds) else "passed"
        except subprocess.TimeoutExpired:
            outcome = "cut off"
        for ending in (signal.SIGINT, signal.SIGKILL):  # the first lets it clean up
            with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
                os.killpg(child.pid, ending)
                child.wait(3)
        log.seek(0)
        return outcome, log.read()


def run_slice(tests, seconds):
    """Runs tests in this order until the time is up, and counts their outcomes."""
    deadline = time.monotonic() + seconds

    def attempt(test):
        start = time.monotonic()
        if start >= deadline:
            return "not reached"
        # The first may take all the time, so that some hash reaches any test that fits. No other may crowd the rest.
        outcome, output = outcome_of(test, min(deadline - start, seconds if test == tests[0] else seconds / 3))
        print(f"{outcome:8}{time.monotonic() - start:4.0f} s  {test}", flush=True)
        if outcome == "failed":
            print(f"{output}\nTo run it again: scripts/test --all {shlex.quote(test)}", flush=True)
        return outcome

    with ThreadPoolExecutor(WORKERS) as pool:
        return Counter(pool.map(attempt, tests))


def main():
    parser = argparse.ArgumentParser(prog="scripts/test --slice", description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("seconds", nargs="?", type=int, default=SECONDS)
    options = parser.parse_args()
    print(f"To run this slice again: scripts/test --slice {options.commit} {options.seconds}", flush=True)
    tests = [line for line in run(*PYTEST, "--collect-only", "-m", "wide").stdout.splitlines() if "::" in line]
    os.environ[INSTALLS_TOOLS] = "1"
    outcomes = run_slice(in_order(tests, options.commit), options.seconds)
    print(", ".join(f"{count} {outcome}" for outcome, count in outcomes.items()))
    return 1 if outcomes["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
