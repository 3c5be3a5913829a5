"""`memory` beside jhsdb, and how it grows."""

import json
import tempfile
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


def _ours(core, count, runs, *options):
    done = measure([COMMAND, "memory", core.path, "--json", *options], runs)
    report = json.loads(done.output)
    assert report["heap"]["holders"][0]["count"] == count
    return done, report


def memory(settings):
    """CPU time of the whole answer against jhsdb's histogram alone, and of the two heap dumps, on Leaks map 1000000"""
    home = settings.jdks[0]
    with _leaked(home, "map", SESSIONS) as core:
        jmap = home / "bin/jhsdb", "jmap", "--exe", core.executable, "--core", core.path
        dumps = ("--hprof", core.folder / "ours"), ("--binaryheap", "--dumpfile", core.folder / "theirs")
        for job, options, theirs in (("Answer", (), ["--histo"]), ("Heap dump", *dumps)):
            ours, peer = _ours(core, SESSIONS, settings.runs, *options)[0], measure([*jmap, *theirs], 1)
            is_whole = "Leaks$Session" in peer.output or "heap written" in peer.output
            yield {
                "Job": job,
                "jstack-walk memory": f"{ours.cpu_seconds:.1f} s, {ours.mebibytes:.0f} MiB",
                "jhsdb jmap": f"{peer.cpu_seconds:.1f} s, {peer.mebibytes:,.0f} MiB" if is_whole else "failed",
                "Ratio": f"{peer.cpu_seconds / ours.cpu_seconds:.1f}x" if is_whole else "",
            }


def objects(settings):
    """CPU time and peak memory of `memory`, at ten times the objects and for one long linked list"""
    for way, count in (("map", SESSIONS), ("map", 10 * SESSIONS), ("chain", SESSIONS), ("chain", 10 * SESSIONS)):
        with _leaked(settings.jdks[0], way, count) as core:
            done, report = _ours(core, count, settings.runs)
        heap = report["heap"]
        yield {
            "Leaks": f"{way} {count:,}",
            "Objects": f"{heap['objects']:,}",
            "CPU": f"{done.cpu_seconds:.1f} s",
            "For an object": f"{done.cpu_seconds / heap['objects'] * 1e9:.0f} ns",
            "Peak MiB": f"{done.mebibytes:,.0f}",
            # The heap's pages of the mapped core count in the peak, and at least the live ones are read.
            "Beyond the heap, each": f"{(done.mebibytes * (1 << 20) - heap['bytes']) / heap['objects']:.0f} bytes",
        }
