"""The JVM's own accounts, its thread dump and its crash log, to hold JSON reports against.

python -m tests.support.oracles REPORT.json threads.txt [THREAD-NAME-PREFIX ...]
"""

import json
import re
import sys
from itertools import zip_longest
from pathlib import Path

ZOO_THREADS = ("zoo-", "worker-")
HEADER = re.compile(r'"(.*)" (?:#\d+|daemon|prio)')
AT = re.compile(r"\tat (.+)\.([^.(]+)\(.*?(?::(\d+))?\)$")
HS_ERR_JAVA = re.compile(r"[jJ] +(?:\d+%? +)?(?:(?:[cC][12]|jvmci) +)?(\S+)\.([^.(]+)\(")
HS_ERR_NATIVE = re.compile(r"[CV] +\[(.+?)\+(0x[0-9a-f]+)\](?: +(.+)\+0x[0-9a-f]+)?")


def plain(class_name):
    """A hidden class's name without the address or hash that the JVM appends."""
    return re.split(r"/(?:0x)?[0-9a-f]+$|\+0x[0-9a-f]+$", class_name)[0]


def dumped_calls(dump):
    """(class, method, line) of each frame in a thread dump, by thread name."""
    stacks, calls = {}, []
    for line in re.split(r"\nJNI global ref", dump)[0].splitlines():
        if header := HEADER.match(line):
            calls = stacks[header[1]] = []
        elif at := AT.match(line):
            calls.append((plain(at[1]), at[2], int(at[3]) if at[3] else None))
    return stacks


def walked_calls(thread):
    """The same of one thread in a JSON report."""
    return [
        (plain(frame["class"]), frame["method"], frame.get("line")) for frame in thread["frames"] if frame.get("method")
    ]


def wrong_threads(report, dump, prefixes=ZOO_THREADS):
    """A line for each thread that is missing, incomplete, or differs from the dump in a class, method or line."""
    threads = {thread["name"]: thread for thread in report["threads"]}
    expected = {name: calls for name, calls in dumped_calls(dump).items() if calls and name.startswith(prefixes)}
    wrong = [] if expected else ["the dump holds no such thread"]
    for name, calls in expected.items():
        if name not in threads:
            wrong.append(f"{name}: missing")
        elif (walked := walked_calls(threads[name])) != calls:
            at, (ours, theirs) = next(
                item for item in enumerate(zip_longest(walked, calls)) if item[1][0] != item[1][1]
            )
            wrong.append(f"{name}: Java frame {at} is {ours}, the JVM says {theirs}")
        elif not threads[name]["complete"]:
            wrong.append(f"{name}: stopped with {threads[name]['stop']}")
    return wrong


def hs_err_frames(log, section="Native frames"):
    """The frames under "Native frames" or "Java frames", with a JSON report's keys and the JVM's letter as `type`.

    The JVM lists no inlined methods, and stops at 100 frames.
    """
    frames = []
    for line in log.partition(f"\n{section}:")[2].partition("\n\n")[0].splitlines()[1:]:
        if java := HS_ERR_JAVA.match(line):
            frames.append({"type": line[0], "class": plain(java[1]), "method": java[2]})
        elif native := HS_ERR_NATIVE.match(line):
            frames.append({"type": line[0], "module": native[1], "module_offset": native[2], "symbol": native[3]})
        elif re.match("[vCV] ", line):
            frames.append({"type": line[0], "symbol": line[1:].strip().lstrip("~").split(" 0x")[0]})
        elif line.startswith("Java frames:"):
            break
    return frames


def hs_err_fault(log):
    """The signal, pc, tid and fault address, spelled as in a JSON report. JDK 8 logs a pthread_t as its tid."""
    name, pc, tid = re.search(r"#  (SIG\w+) \(\w+\) at pc=(\w+).*?, pid=\d+, tid=(\w+)", log).groups()
    address = re.search(r"si_addr: (0x\w+)", log)
    return {"signal": name, "pc": hex(int(pc, 16)), "tid": int(tid, 0), "address": address and hex(int(address[1], 16))}


if __name__ == "__main__":
    report_text, dump_text = (Path(name).read_text(encoding="utf-8") for name in sys.argv[1:3])
    lines = wrong_threads(json.loads(report_text), dump_text, tuple(sys.argv[3:]) or ZOO_THREADS)
    print(*lines[:20], f"{len(lines)} threads wrong", sep="\n")
    sys.exit(bool(lines))
