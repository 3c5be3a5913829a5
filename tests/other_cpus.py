"""The full checks of one JDK on another CPU, under qemu-user. It exits with 1 if anything is wrong.

python -m tests.other_cpus aarch64 25
"""

import argparse
import sys

from tests.support.cli import core_report
from tests.support.foreign_cores import Run, user_core
from tests.support.foreign_jdks import CPUS, SUITES, ForeignJdk
from tests.support.foreign_stepping import step_through, step_through_hazard
from tests.support.oracles import wrong_threads
from tests.support.stepping import HAZARD_RUNS, MODES

ENDS = ("jni", "unsafe")


def check_core(foreign, end):
    core = user_core(foreign, Run(end))
    report = core_report(core.path, "--sysroot", foreign.sysroot)
    broken = [f"{thread['name']}: {thread['stop']}" for thread in report["threads"] if not thread["complete"]]
    crash = [] if report["crash"]["signal"] == "SIGSEGV" else [f"the crash is given as {report['crash']}"]
    return f"{len(report['threads'])} threads", [*wrong_threads(report, core.dump), *broken, *crash]


def check_steps(foreign, name, steps):
    if name in MODES:
        totals = step_through(foreign, MODES[name], steps, native_steps=40)
    else:
        totals = step_through_hazard(foreign, name, steps=2 * HAZARD_RUNS[name].enough_steps)
    return f"{totals['right']} of {totals['steps']} steps right", totals["wrong"]


def main():
    checks = [*ENDS, *MODES, *HAZARD_RUNS]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cpu", choices=CPUS)
    parser.add_argument("jdk", type=int, choices=SUITES)
    parser.add_argument("--only", nargs="+", choices=checks, default=checks, help="cores, modes and unusual code")
    parser.add_argument("--steps", type=int, default=3000, help="in each mode")
    options = parser.parse_args()
    foreign, failed = ForeignJdk(CPUS[options.cpu], options.jdk), False
    for name in options.only:
        summary, wrong = check_core(foreign, name) if name in ENDS else check_steps(foreign, name, options.steps)
        print(f"{foreign} {name}: {summary}", *wrong, sep="\n  WRONG ", flush=True)
        failed = failed or bool(wrong)
    return failed


if __name__ == "__main__":
    sys.exit(main())
