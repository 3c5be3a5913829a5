"""Reads how near a live process is to its limits on descriptors and threads."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath

from dbgplugin.model.report import Gauge
from dbgplugin.targets.live import tasks

_CGROUPS = "/sys/fs/cgroup"
_MAY_EXCEED = 1 << 21 | 1 << 24  # CAP_SYS_ADMIN and CAP_SYS_RESOURCE


def descriptors(pid: int) -> Gauge | None:
    try:
        used = len(os.listdir(f"/proc/{tasks.living_thread(pid)}/fd"))
    except OSError:
        return None
    return Gauge(used, _soft_limit(pid, "open files"), "ulimit -n")


def threads(pid: int) -> Gauge:
    """Gives its count, and the nearest limit less what other processes have taken of that."""
    count = tasks.thread_count(pid)
    left, name = min((*_left_in_cgroups(pid), *_left_to_user(pid)), default=(0, None))
    return Gauge(count, count + max(left, 0) if name else None, name)


def _soft_limit(pid: int, name: str) -> int | None:
    found = re.search(rb"^Max %b +(\d+)" % name.encode(), tasks.read_entry(pid, pid, "limits"), re.MULTILINE)
    return int(found[1]) if found else None


def _left_in_cgroups(pid: int) -> Iterator[tuple[int, str]]:
    for line in os.fsdecode(tasks.read_entry(pid, pid, "cgroup")).splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers in ("", "pids"):
            group = PurePosixPath(path)
            folders = [f"{_CGROUPS}/{controllers}{one}" for one in (group, *group.parents) if ".." not in one.parts]
            # From another container its group is out of sight, except where it has mounted that itself.
            for folder in (*folders, f"/proc/{pid}/root{_CGROUPS}/{controllers}"):
                with suppress(OSError, ValueError):  # no limit is "max"
                    yield _number(f"{folder}/pids.max") - _number(f"{folder}/pids.current"), "pids.max"


def _number(path: str) -> int:
    with open(path, "rb") as file:
        return int(file.read())


def _left_to_user(pid: int) -> Iterator[tuple[int, str]]:
    status, limit = tasks.status_of(pid, pid), _soft_limit(pid, "processes")
    user = status.get("Uid", ["0"])[0]
    if limit is not None and user != "0" and not int(status.get("CapEff", ["0"])[0], 16) & _MAY_EXCEED:
        others = (tasks.status_of(one, one) for one in tasks.process_ids())
        yield limit - sum(int(one["Threads"][0]) for one in others if one.get("Uid", [""])[0] == user), "ulimit -u"
