"""Java frames on 32-bit x86."""

from __future__ import annotations

from types import MappingProxyType

from dbgplugin.arch.linux_i386 import EBX, EDI, EDX, ESI
from dbgplugin.hotspot.frames import x86_64

_AFTER_THREAD_CALL = b"\x59\x5a"  # pop %ecx; pop %edx


class Rules(x86_64.Rules):
    thread_register = None
    bcp_register = ESI
    sender_sp_register = ESI
    exception_pc_register = EDX
    call_stub_saves = MappingProxyType({EDI: -1, ESI: -2, EBX: -3})

    def call_wrapper_slot(self) -> int:
        return 2

    def returns_thread(self, return_address: int) -> bool:
        return self.memory.read(return_address, len(_AFTER_THREAD_CALL)) == _AFTER_THREAD_CALL
