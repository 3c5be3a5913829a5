"""Reads a log's figures of what the process used, and of what it was allowed."""

from __future__ import annotations

import re

from dbgplugin.model.names import CUT
from dbgplugin.model.report import Jvm, Resources
from dbgplugin.readers.console import is_commit_refused, thread_error
from dbgplugin.readers.crashlog.log import CrashLog
from dbgplugin.readers.crashlog.machine import Machine

_NO_LIMIT = 1 << 60
_SHIFTS = {"k": 10, "K": 10, "M": 20}
_AMOUNT = re.compile(r"(\d{1,19})(?: ?([kKM]))?")


def resources_of(machine: Machine, jvm: Jvm) -> Resources:
    log, is_windows = machine.log, machine.log.os == "windows"
    memory, free = _total_and_free(log, "physical")
    swap, swap_free = _total_and_free(log, "swap")
    commit_limit, committed = _limit(log, "CommitLimit:"), _number(log, "Committed_AS:")
    if is_windows:  # what it calls swap, or the page file, is all that may be committed
        commit_limit = _limit(log, "TotalPageFile size") or swap
        left = _number(log, r"TotalPageFile size \d+M \(AvailPageFile size") if swap is None else swap_free
        committed = None if commit_limit is None or left is None else commit_limit - left
        swap = swap_free = None
    elif _limit(log, "MemTotal:"):  # the other line gives a container's figures in place of the machine's
        memory, swap, swap_free = (_number(log, f"{name}:") for name in ("MemTotal", "SwapTotal", "SwapFree"))
    mappings, has_threads = machine.mappings, log.has_all_of("Java Threads") and CUT not in log.section("Java Threads")
    mapped = sum(mapping.end - mapping.start for mapping in mappings) if machine.has_whole_map else None
    return Resources(
        memory=memory,
        free=free,
        available=free if is_windows else _available(log),
        swap=swap,
        swap_free=swap_free,
        commit_limit=commit_limit,
        committed=committed,
        container_limit=_limit(log, "memory_limit(?:_in_bytes)?:"),
        container_used=_limit(log, "memory_usage(?:_in_bytes)?:"),
        max_heap=_max_heap(log, jvm),
        heap_start=machine.java_heap.start or None,
        malloc_end=max((mapping.end for mapping in mappings if mapping.path == "[heap]"), default=None),
        address_limit=_limit(log, r"rlimit.*\bAS"),
        address_used=_limit(log, "Virtual Size:") or mapped,
        mapping_limit=_limit(log, r"/proc/sys/vm/max_map_count \([^)\n]*\):\s"),
        mappings=_limit(log, "Total number of mappings:") or len(mappings) or None,
        task_limit=_limit(log, "maximum number of tasks:"),
        tasks=_limit(log, "current number of tasks:"),
        user_thread_limit=_limit(log, r"rlimit.*\bNPROC"),
        system_thread_limit=None if CUT in log.text else _system_thread_limit(log),
        threads=len(log.other_threads) + 1 if has_threads and log.other_threads else None,
        thread_error=thread_error(log.before),
        process_committed=_limit(log, r'current process commit charge \("private bytes"\):'),
        commit_refused=is_commit_refused(log.before),
    )


def _number(log: CrashLog, label: str) -> int | None:
    """Reads the number after a label, and its unit if it has one."""
    found = _AMOUNT.match(log.line(label) or "")
    return int(found[1]) << _SHIFTS.get(found[2], 0) if found else None


def _limit(log: CrashLog, label: str) -> int | None:
    """Reads a number for which zero, or a huge one, stands for none."""
    number = _number(log, label)
    return number if number and number < _NO_LIMIT else None


def _total_and_free(log: CrashLog, what: str) -> tuple[int | None, int | None]:
    line = (log.line(r"Memory: \d+k page") or "")[:300]
    found = re.search(rf"{what} (\d{{1,19}})([kM]) ?\((\d{{1,19}})[kM] free", line)
    return (int(found[1]) << _SHIFTS[found[2]], int(found[3]) << _SHIFTS[found[2]]) if found else (None, None)


def _available(log: CrashLog) -> int | None:
    """Gives what is free or holds only caches. Linux has estimated that itself since 3.14."""
    if (available := _number(log, "MemAvailable:")) is not None:
        return available
    parts = [_number(log, f"{name}:") for name in ("MemFree", "Buffers", "Cached")]
    return None if None in parts else sum(filter(None, parts))


def _max_heap(log: CrashLog, jvm: Jvm) -> int | None:
    flag = next((flag.partition("=")[2] for flag in jvm.flags if flag.startswith("-XX:MaxHeapSize=")), "")
    return int(flag) if flag.isdecimal() else _limit(log, "size_t +MaxHeapSize +=")


def _system_thread_limit(log: CrashLog) -> int | None:
    limits = (_limit(log, rf"/proc/sys/kernel/{name} \([^)\n]*\):\s") for name in ("threads-max", "pid_max"))
    return min(filter(None, limits), default=None)
