"""Runs Zoo on the emulated Mac with another JDK, ending or flags than the tests use, and checks the walk in lldb.

python -m tests.any_mac_jdk arm64|x86_64 17|21|25 jni|unsafe [JVM-FLAG ...]
"""

import sys
import tempfile
from pathlib import Path

from tests.support.cli import frame_names, thread_named
from tests.support.darwin.zoo import crashed_zoo, report_of
from tests.support.oracles import wrong_threads

if __name__ == "__main__":
    cpu, version, order, *flags = sys.argv[1:]
    zoo = crashed_zoo(cpu, int(version), order, tuple(flags))
    with tempfile.TemporaryDirectory() as folder:
        report = report_of(f"target create --core {zoo.at_abort.write_core(Path(folder, 'core'))}")
    wrong = wrong_threads(report, zoo.dump) + [f"{t['name']}: {t['stop']}" for t in report["threads"] if t["stop"]]
    print("Crash in", *frame_names(thread_named(report, "zoo-crash"))[report["crash"]["frame"] :][:6])
    print(*wrong, *report["warnings"], f"{len(wrong)} of {len(report['threads'])} threads wrong", sep="\n")
    sys.exit(bool(wrong))
