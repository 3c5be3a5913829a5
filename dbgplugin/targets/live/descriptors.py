"""Reads in /proc what is behind a live process's descriptors.

None of them is ever opened: a second end of a pipe changes when its users see EOF or EPIPE. So how full a pipe is shows
only in who is blocked on it.
"""

from __future__ import annotations

import os
import stat
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property

from dbgplugin.model.names import endpoint
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.report import Channel, OtherProcess
from dbgplugin.model.waits import ChannelKind, Fill
from dbgplugin.targets.live import tasks

_SEARCH_SECONDS = 0.3  # for the other ends of pipes, among all processes
_MOST_NAMED = 8
_PAGES_OF_A_PIPE = 16
_MOST_THREADS = 500  # of a child, that are looked at


class _End(NamedTuple):
    target: str  # such as pipe:[4711]
    writes: bool


class Descriptors:
    """Lives for one reading, and reads each of the system's tables once."""

    def __init__(self, pid: int) -> None:
        self._pid = tasks.living_thread(pid) or pid
        self._leader = pid
        self._known_stalls: dict[int, list[tuple[int, _End]]] = {}

    def channel(self, descriptor: int, is_for_lock: bool) -> Channel | None:
        """Describes a descriptor on which a thread is blocked."""
        end = _end(self._pid, descriptor)
        if end is None:
            return None
        if end.target.startswith("socket:["):
            peer = self._peers.get(end.target[len("socket:[") : -1])
            return Channel(ChannelKind.SOCKET, descriptor, peer)
        if end.target.startswith("pipe:["):
            return self._pipe(descriptor, end)
        if is_for_lock:
            return Channel(ChannelKind.FILE_LOCK, descriptor, end.target, None, tuple(self._lockers(descriptor)))
        return Channel(ChannelKind.FILE, descriptor, end.target) if end.target.startswith("/") else None

    def _pipe(self, descriptor: int, end: _End) -> Channel:
        """Describes a pipe, and any other of the JVM's that holds up the process at its far end."""
        others = self._holders.get(end._replace(writes=not end.writes), [])[:_MOST_NAMED]
        # A shell may hold the pipe, while the one that blocks is a command whose output it has redirected.
        kin = self._with_descendants([pid for pid in others if pid != self._leader])
        stalls = ((pid, own) for pid in kin for own, one in self._stalls(pid) if one.writes)
        stalled, blocked_on = next((pair for pair in stalls if _end(*pair) != end._replace(writes=True)), (None, None))
        named = tuple(map(self._named, dict.fromkeys([stalled, *others] if stalled else others)))
        unread = _fits_a_pipe(kin) if stalled else None
        fill = Fill.FULL if end.writes else Fill.EMPTY
        return Channel(ChannelKind.PIPE, descriptor, None, fill, named, unread, blocked_on)

    def _stalls(self, pid: int) -> list[tuple[int, _End]]:
        """Lists the pipes to or from the JVM that a process is blocked on."""
        if pid not in self._known_stalls:
            self._known_stalls[pid] = [
                (descriptor, end)
                for descriptor, end in _blocked_on_pipes(pid)
                if self._leader in self._holders.get(end._replace(writes=not end.writes), ())
            ]
        return self._known_stalls[pid]

    def child(self, inner_pid: int) -> Channel | None:
        """Describes a child by the id that its parent has for it, and any pipe of the parent's that holds it up."""
        children = self._children.get(self._leader, ())
        family = self._with_descendants([one for one in children if (tasks.inner_id(one, one) or one) == inner_pid][:1])
        for member in family:
            for descriptor, end in self._stalls(member):
                named = tuple(map(self._named, dict.fromkeys((family[0], member))))
                fill, unread = (Fill.FULL, _fits_a_pipe(family)) if end.writes else (Fill.EMPTY, None)
                return Channel(ChannelKind.PROCESS, descriptor, None, fill, named, unread)
        return Channel(ChannelKind.PROCESS, processes=(self._named(family[0]),)) if family else None

    def _with_descendants(self, pids: list[int]) -> list[int]:
        """Leaves out the JVM and all below it, since its pipes may lead to its own parent."""
        family = list(pids)
        for member in family:
            below = self._children.get(member, ()) if len(family) < _MOST_THREADS else ()
            family += [pid for pid in below if pid != self._leader and pid not in pids]
        return family

    def _named(self, pid: int) -> OtherProcess:
        """Names a process by its program. Some write their arguments into that name, after a space."""
        return OtherProcess(pid, (tasks.name_of(pid, pid) or "").partition(" ")[0] or None, pid == self._leader)

    @cached_property
    def _children(self) -> dict[int, list[int]]:
        children: dict[int, list[int]] = {}
        for pid in tasks.process_ids():
            if fields := tasks.read_entry(pid, pid, "stat").rpartition(b")")[2].split():
                children.setdefault(int(fields[1]), []).append(pid)
        return children

    @cached_property
    def _holders(self) -> dict[_End, list[int]]:
        """The processes that hold each end of each pipe. There may be millions of descriptors, so kin come first."""
        holders: dict[_End, dict[int, None]] = {}
        deadline = time.monotonic() + _SEARCH_SECONDS
        kin = [*self._children.get(self._leader, ()), self._leader]
        for pid in dict.fromkeys([*kin, *sorted(tasks.process_ids(), key=lambda pid: abs(pid - self._leader))]):
            if pid not in kin and time.monotonic() > deadline:
                break
            with suppress(OSError):
                for name in os.listdir(f"/proc/{pid}/fd"):
                    if (end := _end(pid, int(name))) and end.target.startswith("pipe:["):
                        holders.setdefault(end, {})[pid] = None
        return {end: list(pids) for end, pids in holders.items()}

    @cached_property
    def _peers(self) -> dict[str, str]:
        """The other end of each connected socket, by its inode."""
        peers = {}
        for table in ("tcp", "tcp6", "udp", "udp6"):
            for fields in _rows(f"/proc/{self._pid}/net/{table}")[1:]:
                address, _, port = fields[2].partition(":")
                words = (int(address[at : at + 8], 16).to_bytes(4, sys.byteorder) for at in range(0, len(address), 8))
                if int(port, 16):
                    peers[fields[9]] = endpoint(b"".join(words), int(port, 16))
        return peers

    def _lockers(self, descriptor: int) -> Iterator[OtherProcess]:
        """Finds who holds the lock under which /proc/locks lists this process as waiting for this file."""
        with suppress(OSError):
            inode, holder = f":{os.stat(f'/proc/{self._pid}/fd/{descriptor}').st_ino}", "0"
            for fields in _rows("/proc/locks"):
                if fields[1] != "->":
                    holder = fields[4]
                elif fields[5] in (str(self._leader), "-1") and fields[6].endswith(inode) and int(holder) > 0:
                    yield self._named(int(holder))
                    return


def _rows(path: str) -> list[list[str]]:
    try:
        with open(path, encoding="ascii", errors="replace") as table:
            return [line.split() for line in table]
    except OSError:
        return []


def _end(pid: int, descriptor: int) -> _End | None:
    link = f"/proc/{pid}/fd/{descriptor}"
    try:
        return _End(os.readlink(link), bool(os.lstat(link).st_mode & stat.S_IWUSR))
    except OSError:
        return None


def _fits_a_pipe(pids: Iterable[int]) -> bool | None:
    """Whether all that these processes and their ended children have written would still lie in one pipe."""
    counts = [next((row[1] for row in _rows(f"/proc/{pid}/io") if row[0] == "wchar:"), None) for pid in pids]
    if not all(counts):
        return None
    pages = sum(int(count) for count in counts if count) // os.sysconf("SC_PAGE_SIZE")
    return pages <= _PAGES_OF_A_PIPE  # rounded down, since Java's launcher writes a few bytes of its own


def _blocked_on_pipes(pid: int) -> Iterator[tuple[int, _End]]:
    """Gives each pipe that a thread of a process is blocked on. The kernel's function tells that from other waits."""
    for tid in tasks.thread_ids(pid)[:_MOST_THREADS]:
        call, function = tasks.blocked_call(pid, tid), tasks.read_entry(pid, tid, "wchan")
        if call and call.arguments and (b"pipe_" in function or function in (b"", b"0")):
            end = _end(pid, call.arguments[0]) if call.arguments[1] else None  # a read or a write has a buffer
            if end and end.target.startswith("pipe:["):
                yield call.arguments[0], end
