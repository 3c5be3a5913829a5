"""Java frames on x86-64."""

from __future__ import annotations

from types import MappingProxyType
from typing import ClassVar

from dbgplugin.arch.x86_64 import R12, R13, R14, R15, RBX, RDI, RDX, RSI
from dbgplugin.hotspot.frames.rules import FrameRules, InterpreterSlots
from dbgplugin.hotspot.layout import vm


class Rules(FrameRules):
    thread_register: ClassVar[int | None] = R15
    bcp_register = R13
    sender_sp_register = R13
    exception_pc_register = RDX
    call_stub_saves = MappingProxyType({RBX: -7, R12: -8, R13: -9, R14: -10, R15: -11})

    def interpreter_slots(self) -> InterpreterSlots:
        mirror = 1 if self.structs.has(vm.MIRROR_IN_FRAMES) else 0
        return InterpreterSlots(sender_sp=-1, method=-3, locals=-6 - mirror, bcp=-7 - mirror, monitor_top=-8 - mirror)


class WindowsRules(Rules):
    call_stub_saves = MappingProxyType({RBX: -1, RSI: -2, RDI: -3, R12: -4, R13: -5, R14: -6, R15: -7})
