"""Groups cores by crash, on every CPU, and prints the line of our own code that is nearest to each fault.

python examples/triage_cores.py FOLDER...
"""

import sys
from concurrent.futures import ProcessPoolExecutor

import dbgplugin


def main() -> None:
    with ProcessPoolExecutor() as pool:
        result = dbgplugin.triage(sys.argv[1:], executor=pool)
    for group in result.groups:
        print(f"{len(group.cores)} x {group.signature!r} ({group.location})")
        java = (frame for frame in group.stack if frame.class_name and frame.line)
        if frame := next((frame for frame in java if not frame.name.startswith(("java.", "jdk.", "sun."))), None):
            print(f"    start at {frame.name!r}, line {frame.line}")
    for failure in result.failed:
        print(f"failed: {failure.error!r}")


if __name__ == "__main__":
    main()
