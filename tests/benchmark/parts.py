"""Each part yields the rows of one table, and checks that what it timed gave the right answer."""

import json
import os
import re
import statistics
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.benchmark.measure import in_turns, measure
from tests.support import windows
from tests.support.cli import COMMAND, core_report
from tests.support.cores import core, kernel_writes_cores_here
from tests.support.oracles import ZOO_THREADS, dumped_calls, wrong_threads
from tests.support.programs import ZOO, Program
from tests.support.tools import gdb, lldb, run

MEASURED_ZOO = Program(("MeasuredZoo.java", *ZOO.sources))
ZOO_FRAME = re.compile(r"\bZoo\.(?!java)[\w$]+")


class Settings(NamedTuple):
    jdks: list  # the first serves the parts that have no jhsdb
    workers: int
    depth: int
    heap_gigabytes: int
    runs: int

    def programs(self, program=ZOO):
        return {"Zoo": program, f"{self.workers} workers": program.with_arguments(self.workers, self.depth)}


def peers(settings):
    """Whole processes, on the same core"""
    for home in settings.jdks:
        for name, program in settings.programs().items():
            sample = core(home, "abort", program=program)
            jhsdb = home / "bin/jhsdb", "jstack", "--exe", sample.executable, "--core", sample.path
            others = {
                "jhsdb jstack": jhsdb,
                "jhsdb jstack --mixed": (*jhsdb, "--mixed"),
                "gdb thread apply all bt": (
                    gdb(),
                    "-nx",
                    "-batch",
                    "-ex",
                    "thread apply all -c bt",
                    sample.executable,
                    sample.path,
                ),
            }
            ours, *measured = _walk_beside(others.values(), sample, settings.runs)
            row = {"JDK": _version(home), "Core": name}
            yield {
                **row,
                "Command": "jstack-walk core",
                **_figures(ours),
                "We are faster by": "",
                "Check": "equals the JVM's dump",
            }
            for title, theirs in zip(others, measured):
                succeeded, check = _judge(title, theirs, sample)
                ratio = f"{theirs.seconds / ours.seconds:.1f}x" if succeeded else ""
                yield {**row, "Command": title, **_figures(theirs), "We are faster by": ratio, "Check": check}


def explain(settings):
    """`jstack-walk explain` on the big core, of a JVM that was killed and of one that crashed"""
    for home in settings.jdks:
        for end, answer in (("abort", "zoo-deadlock-a"), ("jni", "zoo_fault")):
            sample = core(home, end, program=ZOO.with_arguments(settings.workers, settings.depth))
            measure((COMMAND, "explain", sample.path), 1)  # brings the core into the page cache
            jhsdb = home / "bin/jhsdb", "jstack", "--exe", sample.executable, "--core", sample.path
            ours, theirs = in_turns([(COMMAND, "explain", sample.path), jhsdb], settings.runs)
            assert answer in "".join(ours.output.splitlines()[:10]), ours.output[:2000]
            succeeded, check = _judge("jhsdb jstack", theirs, sample)
            yield {
                "JDK": _version(home),
                "End": end,
                **_figures(ours),
                "jhsdb jstack": f"{theirs.seconds:.1f} s",
                "We are faster by": f"{theirs.seconds / ours.seconds:.1f}x" if succeeded else check,
            }


def minidump(settings):
    """`jstack-walk explain` on Zoo's crash: a Linux core, and a minidump with full memory from a JDK under Wine"""
    samples = {"Linux core": core(windows.USUAL_JDK), "Minidump": windows.crash(minidump="full")}
    for sample in samples.values():
        measure((COMMAND, "explain", sample.path), 1)  # brings the file into the page cache
    first = None
    for name, sample in samples.items():
        ours = measure((COMMAND, "explain", sample.path), settings.runs)
        assert "zoo_fault" in "".join(ours.output.splitlines()[:10]), ours.output[:2000]
        first = first or ours
        yield {
            "Input": name,
            "Size": f"{sample.path.stat().st_size >> 20} MiB",
            **_figures(ours),
            "CPU seconds": f"{ours.cpu_seconds:.2f}",
            "Times the core's CPU": f"{ours.cpu_seconds / first.cpu_seconds:.2f}",
        }


def heap(settings):
    """The same threads, with a small heap and with a huge sparse one"""
    assert kernel_writes_cores_here(), "gcore would write the whole heap out: this part needs the core pattern 'core'"
    size = settings.heap_gigabytes
    huge = (
        f"-Xmx{size}g",
        "-XX:+UseG1GC",
        "-XX:MinHeapFreeRatio=99",
        "-XX:MaxHeapFreeRatio=100",
        f"-Dheap.gigabytes={size}",
    )
    for name, flags, program in (("128 MiB", (), ZOO), (f"{size} GB", huge, MEASURED_ZOO)):
        sample = core(settings.jdks[0], "abort", flags, program)
        size_of_core = f"{sample.path.stat().st_size / 1e9:.1f} GB"
        yield {"Heap": name, "Core": size_of_core, **_figures(_walk(sample, settings.runs))}


def frames(settings):
    """Ten times the frames"""
    for depth in (settings.depth, 10 * settings.depth):
        sample = core(settings.jdks[0], "abort", program=ZOO.with_arguments(settings.workers, depth))
        ours, count = _walk(sample, settings.runs), sum(map(len, dumped_calls(sample.dump).values()))
        yield {"Java frames": f"{count:,}", **_figures(ours), "µs per frame": f"{1e6 * ours.seconds / count:.1f}"}


def virtual(settings):
    """Unmounted virtual threads, with `--virtual`"""
    for count in (10_000, 100_000):
        sample = core(settings.jdks[0], "abort", ("-Xmx1g",), Program(("Crowd.java",)).with_arguments(count))
        ours = measure((COMMAND, "core", sample.path, "--virtual"), settings.runs)
        groups = re.findall(r"^([\d,]+) virtual threads with", ours.output, re.MULTILINE)
        assert 0.99 * count < sum(int(size.replace(",", "")) for size in groups) <= count, ours.output[-2000:]
        yield {"Virtual threads": f"{count:,}", **_figures(ours), "Groups": len(groups)}


def debuggers(settings):
    """Commands inside a debugger that has the core open, in milliseconds"""
    for name, program in settings.programs().items():
        sample = core(settings.jdks[0], "jni", program=program)
        for debugger, ours, theirs in (("gdb", "jstack-walk", "thread apply all -c bt"), ("lldb", "jwalk", "bt all")):
            first, *repeats = _in_debugger(debugger, sample, [ours] * 11, with_plugin=True)
            all_first, all_again = _in_debugger(debugger, sample, [f"{ours} --all"] * 2, with_plugin=True)
            yield {
                "Core": name,
                "Debugger": debugger,
                "First walk": round(first),
                "Repeated walk": round(statistics.median(repeats), 1),
                "--all": round(all_first),
                "--all again": round(all_again),
                "Its own, of all threads": round(*_in_debugger(debugger, sample, [theirs], with_plugin=False)),
            }


def _in_debugger(debugger, sample, commands, with_plugin):
    script = Path(__file__).with_name("in_debugger.py")
    options = {
        "gdb": ("-nx", "-batch", "-x", script, sample.executable, sample.path),
        "lldb": ("-x", "-b", "-c", sample.path, sample.executable, "-o", f"command script import '{script}'"),
    }[debugger]
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder) / "results"
        env = {**os.environ, "BENCHMARK_COMMANDS": json.dumps(commands), "BENCHMARK_RESULTS": str(results)}
        done = run(
            *((COMMAND, debugger) if with_plugin else (gdb() if debugger == "gdb" else lldb(),)),
            *options,
            env=env,
            timeout=None,
        )
        assert results.exists(), done.stdout[-2000:] + done.stderr[-2000:]
        seconds, lines = zip(*json.loads(results.read_text()))
    assert min(lines) > 10, f"{commands[0]} printed no stack"
    return [1000 * taken for taken in seconds]


def _walk(sample, runs):
    return _walk_beside((), sample, runs)[0]


def _walk_beside(peers, sample, runs):
    """Checking the answer first also brings the core into the page cache."""
    assert wrong_threads(core_report(sample.path), sample.dump) == []
    ours, *theirs = in_turns([(COMMAND, "core", sample.path), *peers], runs)
    assert ours.status == 0, ours.output[-2000:]
    return ours, *theirs


def _judge(title, theirs, sample):
    """A peer succeeded if it went through all of Zoo's threads. Plain jstack must also find all of Zoo's frames."""
    stacks = [calls for name, calls in dumped_calls(sample.dump).items() if name.startswith(ZOO_THREADS)]
    expected, found = sum(call[0] == "Zoo" for calls in stacks for call in calls), len(ZOO_FRAME.findall(theirs.output))
    threads = len(re.findall(r'^(?:Thread \d+ \(|-+ \d+ -+$|".*" #\d+)', theirs.output, re.MULTILINE))
    if theirs.status or threads < len(stacks) or (title == "jhsdb jstack" and found < expected):
        error = re.search(r"\w*(Exception|Error)\b.{0,50}", theirs.output)
        return False, f"FAILED with status {theirs.status}, {threads} threads: {error[0] if error else 'no message'}"
    return True, f"names {min(found, expected):,} of {expected:,} frames of Zoo"


def _figures(measurement):
    return {"Seconds": f"{measurement.seconds:.2f}", "Peak MiB": round(measurement.mebibytes)}


def _version(home):
    return re.search('JAVA_VERSION="(.*)"', (home / "release").read_text())[1]
