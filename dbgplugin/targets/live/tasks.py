"""Reads what Linux's /proc says of a process's threads. Any of them may end at any moment, and then has no answer."""

from __future__ import annotations

import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from dbgplugin.model.records import NamedTuple

_PF_EXITING, _PF_IO_WORKER, _PF_SIGNALED, _PF_KTHREAD = 0x4, 0x10, 0x400, 0x200000


class TaskState(NamedTuple):
    letter: str  # R running, S sleeping, D waiting in the kernel, T stopped, and so on
    is_ending: bool
    is_kernels: bool
    is_io_worker: bool  # one of io_uring's threads, which belong to the process and never leave the kernel
    user_ticks: int
    system_ticks: int


class BlockedCall(NamedTuple):
    """Where a thread is blocked."""

    number: int  # -1 outside a system call
    arguments: tuple[int, ...]
    sp: int
    pc: int


IN_KERNEL_ONLY = BlockedCall(-2, (), 0, 0)  # as an io_uring thread always is


def read_entry(pid: int, tid: int, name: str) -> bytes:
    """Reads a small file of a thread's. There may be tens of thousands, and `open` takes three times as long."""
    try:
        descriptor = os.open(f"/proc/{pid}/task/{tid}/{name}", os.O_RDONLY)
        try:
            return os.read(descriptor, 1 << 16)
        finally:
            os.close(descriptor)
    except OSError:
        return b""


def thread_ids(pid: int) -> list[int]:
    try:
        return [int(name) for name in os.listdir(f"/proc/{pid}/task")]
    except OSError:
        return []


def process_ids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def thread_count(pid: int) -> int:
    """Counts the threads without listing them: each is a folder, and so a link to the folder above it."""
    try:
        return os.stat(f"/proc/{pid}/task").st_nlink - 2
    except OSError:
        return 0


def state_of(pid: int, tid: int) -> TaskState | None:
    fields = read_entry(pid, tid, "stat").rpartition(b")")[2].split()
    if len(fields) < 29:
        return None
    letter, flags, pending = fields[0].decode(), int(fields[6]), int(fields[28])
    is_ending = letter in "ZX" or flags & (_PF_EXITING | _PF_SIGNALED) or pending >> (signal.SIGKILL - 1) & 1
    is_kernels = bool(flags & _PF_KTHREAD)
    # Before Linux 5.12 the flag meant something else, and such threads belonged to no process.
    is_io_worker = bool(flags & _PF_IO_WORKER) and (name_of(pid, tid) or "").startswith("iou-")
    return TaskState(letter, bool(is_ending), is_kernels, is_io_worker, int(fields[11]), int(fields[12]))


def is_alive(pid: int, tid: int) -> bool:
    state = state_of(pid, tid)
    return state is not None and not state.is_ending


def living_thread(pid: int) -> int | None:
    """Finds a thread that lives. The first may end before the others, and takes /proc/PID/maps with it."""
    return pid if is_alive(pid, pid) else next((tid for tid in thread_ids(pid) if is_alive(pid, tid)), None)


def is_stopped(pid: int) -> bool:
    """Whether SIGSTOP or Ctrl-Z has stopped the process."""
    state = state_of(pid, living_thread(pid) or pid)
    return state is not None and state.letter == "T"


def status_of(pid: int, tid: int) -> dict[str, list[str]]:
    lines = read_entry(pid, tid, "status").decode(errors="replace").split("\n")
    return {key: value.split() for key, _, value in (line.partition(":") for line in lines) if key}


def name_of(pid: int, tid: int) -> str | None:
    return read_entry(pid, tid, "comm")[:-1].decode(errors="replace") or None


def inner_id(pid: int, tid: int) -> int | None:
    """Finds a thread's id in its own PID namespace, if that is not ours."""
    ids = status_of(pid, tid).get("NSpid", ())
    return int(ids[-1]) if len(ids) > 1 else None


def shares_our_clock(pid: int) -> bool:
    """Whether its monotonic clock is ours, as it is unless a time namespace moves one."""
    try:
        return os.path.samefile(f"/proc/{pid}/ns/time", "/proc/self/ns/time")
    except OSError:
        return not os.path.exists("/proc/self/ns/time")


def cpu_seconds(pid: int, tid: int) -> float | None:
    """Gives a thread's CPU time, to the nanosecond where the kernel keeps that and else to the clock tick."""
    if nanoseconds := int(read_entry(pid, tid, "schedstat").partition(b" ")[0] or 0):
        return nanoseconds / 1e9
    state = state_of(pid, tid)
    return (state.user_ticks + state.system_ticks) / os.sysconf("SC_CLK_TCK") if state else None


def blocked_call(pid: int, tid: int) -> BlockedCall | None:
    """Asks the kernel where a thread is blocked, which does not wake it. None if it runs, or has ended."""
    fields = read_entry(pid, tid, "syscall").split()
    if len(fields) < 3:
        return None
    sp, pc = int(fields[-2], 16), int(fields[-1], 16)
    if not sp and not pc:
        return IN_KERNEL_ONLY if is_alive(pid, tid) else None
    return BlockedCall(int(fields[0]), tuple([int(field, 16) for field in fields[1:5]][: len(fields) - 3]), sp, pc)


@contextmanager
def opened_entries(pid: int, tids: Sequence[int], name: str) -> Iterator[dict[int, int]]:
    """Opens a file of each thread's beforehand, which is most of the cost of reading it, as far as our limit allows."""
    descriptors: dict[int, int] = {}
    try:
        for tid in tids[: max(os.sysconf("SC_OPEN_MAX") // 2, 0)]:
            with suppress(OSError):
                descriptors[tid] = os.open(f"/proc/{pid}/task/{tid}/{name}", os.O_RDONLY)
        yield descriptors
    finally:
        for descriptor in descriptors.values():
            os.close(descriptor)


def turns_begun(pid: int, tid: int) -> bytes:
    """Counts the times that a thread was given a CPU, and for how long. Empty on a kernel that keeps no count."""
    counts = read_entry(pid, tid, "schedstat")
    return b"" if counts.endswith(b" 0\n") else counts


def turns_ended(pid: int, tid: int) -> bytes:
    """Counts the times that a thread has left a CPU. Every kernel keeps this, but is slower to give it."""
    return b" ".join(line for line in read_entry(pid, tid, "status").splitlines() if b"ctxt_switches" in line)
