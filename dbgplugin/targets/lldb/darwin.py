"""A macOS process or core as lldb shows it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property

import lldb

from dbgplugin.arch.darwin_signals import signal_for_exception, signal_name
from dbgplugin.formats.files import File
from dbgplugin.model.debug_info import InlinedCall, SourceLine, Symbol
from dbgplugin.model.errors import JstackWalkError, ReadError
from dbgplugin.model.options import FileSearch
from dbgplugin.model.target import MemoryRange, Signal
from dbgplugin.targets.core.macho_core import MachOCore
from dbgplugin.targets.live.proc import DEBUGGER_SIGNALS
from dbgplugin.targets.lldb.common import LldbTarget, core_path_of

_FAULT_ADDRESS_REGISTERS = {"aarch64": "far", "x86_64": "faultvaddr"}
_LONGEST_DESCRIPTION = 256


class DarwinTarget(LldbTarget):
    def __init__(self, process: lldb.SBProcess) -> None:
        super().__init__(process)
        self.pid = None if self.is_core else self.pid  # a core records none, and lldb says 0
        self.debug_info = _DebugInfo(self._target)
        self._segments_by_image: dict[tuple[int, str], list[MemoryRange]] = {}

    def read(self, address: int, size: int) -> bytes:
        data = self._held(address, size)
        if len(data) < size and self.is_core:
            data += self._left_out(address + len(data), size - len(data))
        if len(data) < size:  # a short read reports success
            omission = self._core and self._core.omission_in(range(address, address + size))
            raise omission or ReadError.at(address)
        return bytes(data)

    @cached_property
    def _core(self) -> MachOCore | None:
        """The core as we read it, which knows of regions that lldb does not list."""
        path = core_path_of(self._process)
        with suppress(OSError, JstackWalkError):
            return MachOCore(File(path), FileSearch()) if path else None
        return None

    def _left_out(self, address: int, size: int) -> bytes:
        """Reads constant bytes that a core leaves out from their file.

        lldb would also serve a library's variables from its file, as they were before the program ran.
        """
        place = self._target.ResolveLoadAddress(address)
        section = place.GetSection()
        if not section.IsValid():
            return b""
        if section.GetPermissions() & lldb.ePermissionsWritable:
            raise ReadError.at(address, "the core leaves it out", "save one with 'process save-core --style full'")
        return bytes(self._target.ReadMemory(place, size, lldb.SBError()) or b"")

    def signal_of(self, thread: lldb.SBThread) -> Signal | None:
        """The signal that stopped a thread of a live process.

        A core records no signal. What lldb shows there is a thread's last fault, which may have been handled.
        """
        if self.is_core:
            return None
        if thread.GetStopReason() == lldb.eStopReasonException:
            return signal_for_exception(thread.GetStopDescription(_LONGEST_DESCRIPTION) or "")
        if thread.GetStopReason() != lldb.eStopReasonSignal:
            return None
        name = signal_name(thread.GetStopReasonDataAtIndex(0))  # lldb on Linux would use Linux's numbers
        if name not in ("SIGSEGV", "SIGBUS"):
            return None if name in DEBUGGER_SIGNALS else Signal(name)
        error = lldb.SBError()
        register = thread.GetFrameAtIndex(0).FindRegister(_FAULT_ADDRESS_REGISTERS[self.arch.name])
        address = register.GetValueAsUnsigned(error)
        return Signal(name, None, address if error.Success() else None)

    def mappings(self) -> Sequence[MemoryRange]:
        """The images' segments. A JVM has hundreds of images, so each one's are asked for once."""
        known, current = self._segments_by_image, {}
        for module in self._target.module_iter():
            header = module.GetObjectFileHeaderAddress().GetLoadAddress(self._target)
            if header != lldb.LLDB_INVALID_ADDRESS:
                key = header, module.GetUUIDString()
                current[key] = known.get(key) or list(self._segments_of(module, header))
        self._segments_by_image = current
        return sorted((segment for segments in current.values() for segment in segments), key=lambda m: m.start)

    def _segments_of(self, module: lldb.SBModule, header: int) -> Iterator[MemoryRange]:
        path = module.GetPlatformFileSpec().fullpath or module.GetFileSpec().fullpath or f"image at {header:#x}"
        end = header
        for segment in module.section_iter():
            start, permissions = segment.GetLoadAddress(self._target), segment.GetPermissions()
            if start == lldb.LLDB_INVALID_ADDRESS or not permissions or not segment.GetByteSize():
                continue
            if segment.GetName() == "__LINKEDIT" and start != end:
                continue  # the images in the shared cache have one between them
            end = start + segment.GetByteSize()
            offset = 0 if start == header else max(segment.GetFileOffset(), 1)
            yield MemoryRange(start, end, path, offset, bool(permissions & lldb.ePermissionsExecutable))


class _DebugInfo:
    def __init__(self, target: lldb.SBTarget) -> None:
        self._target = target

    def symbol_at(self, address: int) -> Symbol | None:
        symbol = self._target.ResolveLoadAddress(address).GetSymbol()
        name = symbol.GetMangledName() or symbol.GetName()
        if not name or name.startswith(("___lldb_unnamed_symbol", "<redacted>")):
            return None
        if symbol.GetType() == lldb.eSymbolTypeTrampoline:
            name = f"symbol stub for: {name}"
        return Symbol(name, symbol.GetStartAddress().GetLoadAddress(self._target))

    def line_at(self, address: int) -> SourceLine | None:
        entry = self._target.ResolveLoadAddress(address).GetLineEntry()
        return _source_line(entry.GetFileSpec(), entry.GetLine())

    def inlines_at(self, address: int) -> tuple[InlinedCall, ...]:
        calls, block = [], self._target.ResolveLoadAddress(address).GetBlock().GetContainingInlinedBlock()
        while block.IsValid():
            place = _source_line(block.GetInlinedCallSiteFile(), block.GetInlinedCallSiteLine())
            calls.append(InlinedCall(block.GetInlinedName(), place))
            block = block.GetParent().GetContainingInlinedBlock()
        return tuple(calls)


def _source_line(file: lldb.SBFileSpec, line: int) -> SourceLine | None:
    return SourceLine(file.GetFilename(), line) if file.GetFilename() and line else None
