"""Times jstack-walk beside jhsdb and the debuggers, and prints Markdown tables. Run it on a quiet Linux machine."""

import argparse
import os
import platform
import re
from pathlib import Path

from tabulate import tabulate

from tests.benchmark import hangs, memory, parts, pauses
from tests.support.tools import jdk

PARTS = {name: getattr(parts, name) for name in ("peers", "explain", "heap", "frames", "virtual", "debuggers")}
PARTS["minidump"] = parts.minidump
PARTS["pause"] = pauses.pause
PARTS["hangs"] = hangs.hangs
PARTS["memory"] = memory.memory
PARTS["objects"] = memory.objects


def system_jdks():
    """Newest first. They are preferred because jhsdb throws on cores of conda-forge's JDKs."""
    homes = {jhsdb.resolve().parents[1] for jhsdb in Path("/usr/lib/jvm").glob("*/bin/jhsdb")}
    return sorted(homes, key=lambda home: -int(re.search(r'JAVA_VERSION="(\d+)', (home / "release").read_text())[1]))


def main():
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} (default: all)")
    parser.add_argument("--jdk", type=Path, action="append", help="a JAVA_HOME (default: each in /usr/lib/jvm)")
    parser.add_argument("--workers", type=int, default=2000, help="threads in the big core (default: %(default)s)")
    parser.add_argument("--depth", type=int, default=100, help="their depth of recursion (default: %(default)s)")
    parser.add_argument("--heap", type=int, default=100, metavar="GB", help="the sparse heap (default: %(default)s)")
    parser.add_argument("--runs", type=int, default=5, help="of which the median counts (default: %(default)s)")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    homes = [jdk(home) for home in arguments.jdk or system_jdks() or [25]]
    settings = parts.Settings(homes, arguments.workers, arguments.depth, arguments.heap, arguments.runs)
    print(
        f"{os.cpu_count()} {platform.machine()} CPUs, load {os.getloadavg()[0]:.1f}, Python {platform.python_version()}"
    )
    for name in arguments.parts or PARTS:
        print(f"\n{PARTS[name].__doc__}\n", flush=True)
        print(tabulate(list(PARTS[name](settings)), "keys", "github", disable_numparse=True), flush=True)


if __name__ == "__main__":
    main()
