"""`memory` beside jhsdb, and how it grows."""

import json
import os
import re
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.benchmark.measure import measure
from tests.support.cli import COMMAND
from tests.support.leaks import LEAKS, write_leak

SESSIONS = 1_000_000


@contextmanager
def _leaked(home, way, count):
    with tempfile.TemporaryDirectory() as folder:
        flags = f"-Xmx{400 * max(count // SESSIONS, 1)}m", "-XX:+UseG1GC"
        yield write_leak(Path(folder), LEAKS.with_arguments(way, count), home, flags, asks=())


def _ours(core, runs, *options):
    done = measure([COMMAND, "memory", core.path, "--json", *options], runs)
    assert json.loads(done.output)["heap"]["holders"][0]["count"] == SESSIONS
    return done


def memory(settings):
    """CPU time of the whole answer against jhsdb's histogram alone, and of the two heap dumps, on Leaks map 1000000"""
    home = settings.jdks[0]
    with _leaked(home, "map", SESSIONS) as core:
        jmap = home / "bin/jhsdb", "jmap", "--exe", core.executable, "--core", core.path
        dumps = ("--hprof", core.folder / "ours"), ("--binaryheap", "--dumpfile", core.folder / "theirs")
        for job, options, theirs in (("Answer", (), ["--histo"]), ("Heap dump", *dumps)):
            ours, peer = _ours(core, settings.runs, *options), measure([*jmap, *theirs], 1)
            is_whole = "Leaks$Session" in peer.output or "heap written" in peer.output
            yield {
                "Job": job,
                "jstack-walk memory": f"{ours.cpu_seconds:.1f} s, {ours.mebibytes:.0f} MiB",
                "jhsdb jmap": f"{peer.cpu_seconds:.1f} s, {peer.mebibytes:,.0f} MiB" if is_whole else "failed",
                "Ratio": f"{peer.cpu_seconds / ours.cpu_seconds:.1f}x" if is_whole else "",
            }


def _watched(core):
    """The report, the CPU time, and the most memory that was seen beyond mapped files, looking every 10 ms."""
    output, peak = core.folder / "report", 0
    with output.open("w") as sink, subprocess.Popen([COMMAND, "memory", core.path, "--json"], stdout=sink) as process:
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            if found := re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
                peak = max(peak, int(found[1]) << 10)
            time.sleep(0.01)
    return json.loads(output.read_text()), ended[2].ru_utime + ended[2].ru_stime, peak


def objects(settings):
    """CPU time of `memory`, and its peak beyond the mapped core, at ten times the objects and for one linked list"""
    for count in (SESSIONS, 10 * SESSIONS):
        for way in ("map", "chain"):
            with _leaked(settings.jdks[0], way, count) as core:
                report, seconds, peak = _watched(core)
            total = report["heap"]["objects"]
            assert report["heap"]["holders"][0]["count"] == count
            yield {
                "Leaks": f"{way} {count:,}",
                "Objects": f"{total:,}",
                "CPU": f"{seconds:.1f} s",
                "Peak MiB": f"{peak >> 20:,}",
                "For an object": f"{seconds / total * 1e9:,.0f} ns, {peak / total:.0f} bytes",
            }
