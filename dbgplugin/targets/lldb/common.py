"""A process as lldb shows it, on any system."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import lldb

from dbgplugin import arch as arches
from dbgplugin.arch.signals import SIGINFO_SIZE, parse_siginfo
from dbgplugin.model.errors import ReadError, TargetError
from dbgplugin.model.memory import PAGE_SIZE
from dbgplugin.model.target import MemoryRange, OsThread, Signal, Target
from dbgplugin.targets.live.proc import DEBUGGER_SIGNALS, local_mappings


def core_path_of(process: lldb.SBProcess) -> str | None:
    """Gives the core that lldb has open. Before version 19 it does not say."""
    path: str | None = process.GetCoreFile().fullpath if hasattr(process, "GetCoreFile") else None
    return path


class LldbTarget(Target):
    """lldb's process as a Target. Nothing here changes lldb's selection."""

    def __init__(self, process: lldb.SBProcess) -> None:
        self._process = process
        self._target = process.GetTarget()
        cpu, _, system = (self._target.GetTriple() or "unknown").partition("-")
        os = "darwin" if "apple" in system else "windows" if "windows" in system else "linux"
        self.arch = arches.by_name(cpu, os)
        self.pid = process.GetProcessID()
        self.is_core = "core" in process.GetPluginName() or process.GetPluginName() == "minidump"

    def read(self, address: int, size: int) -> bytes:
        # A short read reports success, and only the target serves the file pages that a core leaves out.
        data = self._held(address, size)
        if len(data) < size and self.is_core:
            data = self._target.ReadMemory(self._target.ResolveLoadAddress(address), size, lldb.SBError()) or b""
        if len(data) < size:
            raise ReadError.at(address)
        return bytes(data)

    def _held(self, address: int, size: int) -> bytes:
        """Reads memory through lldb's target.

        A live process's own ReadMemory, called as lldb prints a stop, deadlocks with a command that resumes it.
        """
        if self.is_core:
            return self._process.ReadMemory(address, size, lldb.SBError()) or b""
        return self._target.ReadMemory(lldb.SBAddress(address, self._target), size, lldb.SBError()) or b""

    def threads(self) -> Sequence[OsThread]:
        return [OsThread(thread.GetThreadID(), thread.GetName(), self.signal_of(thread)) for thread in self._process]

    def signal_of(self, thread: lldb.SBThread) -> Signal | None:
        """The signal that stopped a thread, unless that was lldb's doing."""
        if thread.GetStopReason() != lldb.eStopReasonSignal:
            return None
        name = self._process.GetUnixSignals().GetSignalAsCString(thread.GetStopReasonDataAtIndex(0))
        if not name or name in DEBUGGER_SIGNALS:
            return None
        if self.arch.os != "linux":
            return Signal(name)
        info = thread.GetSiginfo().GetData()
        raw = info.ReadRawData(lldb.SBError(), 0, info.GetByteSize()) if info.GetByteSize() else None
        return parse_siginfo(self.arch, (raw or b"").ljust(SIGINFO_SIZE, b"\0")) or Signal(name)

    def registers(self, tid: int) -> Mapping[int, int]:
        frame = self._process.GetThreadByID(tid).GetFrameAtIndex(0)
        values = {}
        for number, name in self.arch.register_names.items():
            error = lldb.SBError()
            value = frame.FindRegister(name).GetValueAsUnsigned(error)
            if error.Success():
                values[number] = value
        if self.arch.pc not in values or self.arch.sp not in values:
            raise TargetError("lldb cannot read the thread's registers")
        return values

    def mappings(self) -> Sequence[MemoryRange]:
        local = not self.is_core and self._target.GetPlatform().GetName() == "host"
        return (local and local_mappings(self._process.GetProcessID())) or sorted(
            self._segments(), key=lambda mapping: mapping.start
        )

    def _segments(self) -> Iterator[MemoryRange]:
        """Yields a module's segments, which are its top-level sections."""
        for module in self._target.module_iter():
            path = module.GetPlatformFileSpec().fullpath or module.GetFileSpec().fullpath
            header = module.GetObjectFileHeaderAddress().GetLoadAddress(self._target)
            for segment in module.section_iter():
                start, permissions = segment.GetLoadAddress(self._target), segment.GetPermissions()
                if start == lldb.LLDB_INVALID_ADDRESS or not permissions or not segment.GetByteSize():
                    continue
                end, slack = start + segment.GetByteSize(), start % PAGE_SIZE
                offset = 0 if start == header else max(segment.GetFileOffset() - slack, 0)
                yield MemoryRange(start - slack, end, path, offset, bool(permissions & lldb.ePermissionsExecutable))
