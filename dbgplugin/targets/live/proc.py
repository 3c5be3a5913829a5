"""What the debuggers' Targets share."""

from __future__ import annotations

import os
from functools import lru_cache

from dbgplugin.model.target import MemoryRange

# How a debugger itself stops a process.
DEBUGGER_SIGNALS = frozenset({"SIG0", "SIGINT", "SIGSTOP", "SIGTRAP"})


def local_mappings(pid: int) -> list[MemoryRange]:
    """Those of a Linux process on this machine; none if the kernel won't tell."""
    try:
        with open(f"/proc/{pid}/maps", "rb") as maps:
            return _parse_maps(maps.read())
    except OSError:
        return []


@lru_cache(maxsize=1)  # from one stop to the next they seldom change
def _parse_maps(text: bytes) -> list[MemoryRange]:
    ranges = []
    for line in os.fsdecode(text).split("\n")[:-1]:
        span, permissions, offset, _, _, *path = line.split(maxsplit=5)
        start, end = span.split("-")
        name = path[0] if path else None
        modes = permissions[:3]
        ranges.append(MemoryRange(int(start, 16), int(end, 16), name, int(offset, 16), "x" in modes, modes))
    return ranges
