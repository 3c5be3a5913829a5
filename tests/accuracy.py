"""Measures how often the walk is right on live JVMs, and prints Markdown tables. It takes about half an hour.

python -m tests.accuracy [churn] [hazards] [busy] [--jdk N ...] [--steps N] [--stops N]
"""

import argparse
import sys

from tests.support.stepping import HAZARD_RUNS, MODES, step_through, step_through_hazard, stop_at_random


def churn(version, arguments):
    return {mode: step_through(version, flags, arguments.steps, native_steps=50) for mode, flags in MODES.items()}


def hazards(version, _):
    return {name: step_through_hazard(version, name, steps=run.enough_steps) for name, run in HAZARD_RUNS.items()}


def busy(version, arguments):
    return {"random stops": stop_at_random(version, stops=arguments.stops)}


def main():
    parts = {part.__name__: part for part in (churn, hazards, busy)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", default=list(parts))
    parser.add_argument("--jdk", type=int, nargs="+", default=[8, 17, 25])
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--stops", type=int, default=300)
    arguments = parser.parse_args()
    wrong = []
    for part in arguments.parts:
        for version in arguments.jdk:
            results = parts[part](version, arguments)
            if version == arguments.jdk[0]:
                print("\n| JDK |", " | ".join(results), "|\n" + "|---" * (len(results) + 1) + "|")
            cells = (f"{totals['right']} of {totals['steps']}" for totals in results.values())
            print(f"| {version} |", " | ".join(cells), "|", flush=True)
            wrong += (f"JDK {version}, {name}: {line}" for name, totals in results.items() for line in totals["wrong"])
    print("", *wrong, sep="\n")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
