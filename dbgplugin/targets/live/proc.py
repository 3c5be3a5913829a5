"""The mappings of a process on this machine, and what else the Targets for one share."""

from __future__ import annotations

import os
from functools import lru_cache

from dbgplugin.model.target import MemoryRange

# How a debugger itself stops a process.
DEBUGGER_SIGNALS = frozenset({"SIG0", "SIGINT", "SIGSTOP", "SIGTRAP"})


def local_mappings(pid: int) -> list[MemoryRange]:
    """Lists the mappings of a Linux process on this machine; none if the kernel won't tell."""
    return parse_maps(read_maps(pid))


def read_maps(pid: int) -> bytes:
    try:
        with open(f"/proc/{pid}/maps", "rb", buffering=0) as maps:
            return maps.readall()
    except OSError:
        return b""


@lru_cache(maxsize=1)  # from one stop to the next they seldom change
def parse_maps(text: bytes) -> list[MemoryRange]:
    return list(map(_parse_line, text.split(b"\n")[:-1]))


@lru_cache(maxsize=1 << 16)  # and then only a few do, of the two that each thread has
def _parse_line(line: bytes) -> MemoryRange:
    span, permissions, offset, _, _, *path = os.fsdecode(line).split(maxsplit=5)
    start, end = span.split("-")
    modes = permissions[:3]
    return MemoryRange(int(start, 16), int(end, 16), path[0] if path else None, int(offset, 16), "x" in modes, modes)
