"""Measures how long a live JVM stands still for us, and for the JDK's own thread dump."""

import json
import statistics
import time
from collections import defaultdict

from tests.support.cli import core_report, jstack_walk
from tests.support.live import live_jvm
from tests.support.oracles import wrong_threads
from tests.support.programs import Program
from tests.support.tools import run

TICKER = Program(("Ticker.java",))
JCMD = "jcmd Thread.print"
# The defaults of a JVM that was started with no options, in place of the tests' own.
_FLAGS = ("-XX:+BackgroundCompilation", "-Xmx1g")


def pause(settings):
    """The longest pause that a thread of a live JVM saw, in milliseconds, and the whole command's seconds"""
    for workers in (300, settings.workers):
        for load in ((), ("busy",), ("receiving",)):
            program = TICKER.with_arguments(workers, settings.depth, *load)
            with live_jvm(settings.jdks[0], program, _FLAGS) as jvm:
                pauses, times = _measure(jvm, _commands(jvm, settings.jdks[0], with_debuggers=not load), settings.runs)
            for title, seen in pauses.items():
                yield {
                    "JVM": " ".join((f"{workers} threads", *load)),
                    "Command": title,
                    "Median": f"{statistics.median(seen):.1f}",
                    "Longest": f"{max(seen):.1f}",
                    "Of jcmd's": f"{statistics.median(seen) / statistics.median(pauses[JCMD]):.2f}",
                    "Seconds": f"{statistics.median(times[title]):.1f}",
                }


def _commands(jvm, home, with_debuggers):
    """Gives each command with a check of its output, which is not timed. Ours must give the stacks that jcmd did."""
    slim, dumps = jvm.folder / "slim", []

    def check(report):
        assert wrong_threads(report, dumps[-1], ("worker-",)) == []

    def check_slim(_):
        check(core_report(slim))
        slim.unlink()

    def ours(*words):
        return lambda: jstack_walk(*words, "--json"), lambda done: check(json.loads(done.stdout))

    debuggers = ("gdb", "lldb") if with_debuggers else ()
    return {
        JCMD: (lambda: run(home / "bin/jcmd", jvm.pid, "Thread.print").stdout, dumps.append),
        "nothing, for a second": (lambda: time.sleep(1), lambda _: None),
        "pid": ours("pid", jvm.pid),
        "explain --pid": ours("explain", "--pid", jvm.pid),
        "slim --pid": (lambda: jstack_walk("slim", "--pid", jvm.pid, "-o", slim), check_slim),
        **{f"pid --debugger {name}": ours("pid", jvm.pid, "--debugger", name) for name in debuggers},
    }


def _measure(jvm, commands, runs):
    """Gives the pauses and the wall times. The commands take turns, so that all meet the same load."""
    pauses, times = defaultdict(list), defaultdict(list)
    for _ in range(runs):
        for title, (command, check) in commands.items():
            jvm.ask("", "ms")
            start = time.perf_counter()
            output = command()
            times[title].append(time.perf_counter() - start)
            pauses[title].append(float(jvm.ask("", "ms").split()[-2]))
            check(output)
    return pauses, times
