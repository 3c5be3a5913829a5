"""Java frames on x86-64."""

from __future__ import annotations

from types import MappingProxyType
from typing import ClassVar

from dbgplugin.hotspot.frames.rules import FrameRules, InterpreterSlots
from dbgplugin.hotspot.layout import vm

_RDX, _RBX, _R12, _R13, _R14, _R15 = 1, 3, 12, 13, 14, 15


class Rules(FrameRules):
    thread_register: ClassVar[int | None] = _R15
    bcp_register = _R13
    sender_sp_register = _R13
    exception_pc_register = _RDX
    call_stub_saves = MappingProxyType({_RBX: -7, _R12: -8, _R13: -9, _R14: -10, _R15: -11})

    def interpreter_slots(self) -> InterpreterSlots:
        mirror = 1 if self.structs.has(vm.MIRROR_IN_FRAMES) else 0
        return InterpreterSlots(sender_sp=-1, method=-3, locals=-6 - mirror, bcp=-7 - mirror, monitor_top=-8 - mirror)
