"""Measures how often the walk is right on live JVMs, and prints Markdown tables. It takes about ten minutes.

python -m tests.accuracy [churn] [hazards] [modern] [busy] [--jdk N|graalvm ...] [--steps N] [--stops N]
"""

import argparse
import sys

from tests.support.new_jdks import home_of
from tests.support.stepping import (
    HAZARD_RUNS,
    MODES,
    step_through,
    step_through_hazard,
    step_through_upcalls,
    step_through_yields,
    stop_at_random,
)


def churn(version, arguments):
    settings = {"native_steps": 50, "try_gdb": True}
    return {mode: step_through(home_of(version), flags, arguments.steps, **settings) for mode, flags in MODES.items()}


def hazards(version, _):
    home = home_of(version)
    return {name: step_through_hazard(home, name, steps=run.enough_steps) for name, run in HAZARD_RUNS.items()}


def modern(version, arguments):
    if version == "graalvm" or version < 22:
        return {}
    return {
        "foreign calls": step_through_upcalls(home_of(version), steps=arguments.steps),
        "virtual thread": step_through_yields(home_of(version), steps=arguments.steps),
    }


def busy(version, arguments):
    return {"random stops": stop_at_random(home_of(version), stops=arguments.stops)}


def cell(totals):
    moving = f", {totals['in_motion']} of them marked as moving" if totals["in_motion"] else ""
    unaided = f" (gdb: {totals['gdb_right']})" if "gdb_right" in totals else ""
    return f"{totals['right']} of {totals['steps']}{moving}{unaided}"


def main():
    parts = {part.__name__: part for part in (churn, hazards, modern, busy)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", default=list(parts))
    parser.add_argument(
        "--jdk", type=lambda name: name if name == "graalvm" else int(name), nargs="+", default=[8, 17, 25]
    )
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--stops", type=int, default=300)
    arguments = parser.parse_args()
    wrong = []
    for part in arguments.parts:
        rows = ((version, results) for version in arguments.jdk if (results := parts[part](version, arguments)))
        for number, (version, results) in enumerate(rows):
            if number == 0:
                print("\n| JDK |", " | ".join(results), "|\n" + "|---" * (len(results) + 1) + "|")
            print(f"| {version} |", " | ".join(map(cell, results.values())), "|", flush=True)
            wrong += (f"JDK {version}, {name}: {line}" for name, totals in results.items() for line in totals["wrong"])
    print("", *wrong, sep="\n")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
