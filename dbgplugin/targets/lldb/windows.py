"""A minidump as lldb shows it, for an lldb that does not say which file it has open."""

from __future__ import annotations

import re
from collections.abc import Sequence

import lldb

from dbgplugin.arch.windows_exceptions import signal_of
from dbgplugin.model.errors import ReadError
from dbgplugin.model.target import MemoryRange, Signal
from dbgplugin.targets.lldb.common import LldbTarget

_EXCEPTION = re.compile(r"Exception 0x([0-9a-f]{8}) encountered at address 0x0*[1-9a-f]")
_LONGEST_DESCRIPTION = 256


class WindowsTarget(LldbTarget):
    has_whole_map = False

    def read(self, address: int, size: int) -> bytes:
        """Reads only what the dump holds. lldb would serve a DLL's variables as they were before the program ran."""
        data = self._held(address, size)
        if len(data) < size:
            raise ReadError.at(address)
        return bytes(data)

    def signal_of(self, thread: lldb.SBThread) -> Signal | None:
        """The exception that stopped a thread. lldb does not pass its parameters on."""
        found = _EXCEPTION.match(thread.GetStopDescription(_LONGEST_DESCRIPTION) or "")
        return signal_of(int(found[1], 16)) if found else None

    def mappings(self) -> Sequence[MemoryRange]:
        images = []
        for module in self._target.module_iter():
            parts = [(one.GetLoadAddress(self._target), one.GetByteSize()) for one in module.section_iter()]
            if loaded := [(start, start + size) for start, size in parts if start != lldb.LLDB_INVALID_ADDRESS]:
                path = module.GetPlatformFileSpec().fullpath or module.GetFileSpec().fullpath
                images.append(MemoryRange(min(loaded)[0], max(loaded)[1], path))
        return sorted(images, key=lambda image: image.start)
