"""A Linux process on this machine, read through /proc, which works both before and after a debugger stops it."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import BinaryIO

from dbgplugin import arch as arches
from dbgplugin.model.errors import ReadError, TargetError
from dbgplugin.model.target import MemoryRange, OsThread, Target
from dbgplugin.targets.live.proc import local_mappings


class LocalProcess(Target):
    def __init__(self, pid: int, memory: BinaryIO) -> None:
        """Takes a process and its /proc/PID/mem, open for reading."""
        self.arch = arches.by_name(os.uname().machine)
        self.pid: int = pid
        self.stopped: Target | None = None  # the debugger's view, once it holds the threads
        self._memory = memory.fileno()

    def read(self, address: int, size: int) -> bytes:
        try:
            data = os.pread(self._memory, size, address)
        except (OSError, OverflowError):
            data = b""
        if len(data) < size:
            raise ReadError.at(address)
        return data

    def threads(self) -> Sequence[OsThread]:
        if self.stopped:
            return self.stopped.threads()
        return [OsThread(int(tid)) for tid in os.listdir(f"/proc/{self.pid}/task")]

    def registers(self, tid: int) -> Mapping[int, int]:
        """Reads sp and pc of a blocked thread. No more is known while the process runs."""
        if self.stopped:
            return self.stopped.registers(tid)
        try:
            with open(f"/proc/{self.pid}/task/{tid}/syscall") as call:
                *_, sp, pc = call.read().split()
        except (OSError, ValueError):
            raise TargetError("the thread is running") from None
        return {self.arch.sp: int(sp, 16), self.arch.pc: int(pc, 16)}

    def mappings(self) -> Sequence[MemoryRange]:
        return local_mappings(self.pid)
