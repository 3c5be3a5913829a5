"""Measures how long a live JVM stands still for us, and for the JDK's own thread dump."""

import json
import statistics
import time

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
    """The longest pause that a thread of a live JVM saw, in milliseconds"""
    for workers in (300, settings.workers):
        for load in ((), ("busy",), ("receiving",)):
            program = TICKER.with_arguments(workers, settings.depth, *load)
            with live_jvm(settings.jdks[0], program, _FLAGS) as jvm:
                pauses = _pauses(jvm, _commands(jvm, settings.jdks[0], with_debuggers=not load), settings.runs)
            for title, seen in pauses.items():
                yield {
                    "JVM": " ".join((f"{workers} threads", *load)),
                    "Command": title,
                    "Median": f"{statistics.median(seen):.1f}",
                    "Longest": f"{max(seen):.1f}",
                    "Of jcmd's": f"{statistics.median(seen) / statistics.median(pauses[JCMD]):.2f}",
                }


def _commands(jvm, home, with_debuggers):
    """Gives the commands to time. Each of ours must give the stacks that jcmd did."""
    slim, dumps = jvm.folder / "slim", []

    def check(report):
        assert wrong_threads(report, dumps[-1], ("worker-",)) == []

    def ours(*words):
        return lambda: check(json.loads(jstack_walk(*words, "--json").stdout))

    def slimmed():
        jstack_walk("slim", "--pid", jvm.pid, "-o", slim)
        check(core_report(slim))

    debuggers = ("gdb", "lldb") if with_debuggers else ()
    return {
        JCMD: lambda: dumps.append(run(home / "bin/jcmd", jvm.pid, "Thread.print").stdout),
        "nothing, for a second": lambda: time.sleep(1),
        "pid": ours("pid", jvm.pid),
        "explain --pid": ours("explain", "--pid", jvm.pid),
        "slim --pid": slimmed,
        **{f"pid --debugger {name}": ours("pid", jvm.pid, "--debugger", name) for name in debuggers},
    }


def _pauses(jvm, commands, runs):
    """Runs the commands in turns, so that all meet the same load."""
    pauses = {title: [] for title in commands}
    for _ in range(runs):
        for title, command in commands.items():
            jvm.ask("", "ms")
            command()
            pauses[title].append(float(jvm.ask("", "ms").split()[-2]))
    return pauses
