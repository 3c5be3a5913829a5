"""Java frames on 32-bit ARM with the hard-float ABI. The JVM generates no Thumb code."""

from __future__ import annotations

from types import MappingProxyType

from dbgplugin.hotspot.frames.rules import FrameRules, InterpreterSlots


class Rules(FrameRules):
    thread_register = 10
    bcp_register = 7
    sender_sp_register = 4
    exception_pc_register = 5
    call_stub_saves = MappingProxyType({number: number - 1 for number in range(4, 11)})
    call_stub_link_slot = 26  # after those, and eight floating-point registers

    def interpreter_slots(self) -> InterpreterSlots:
        return InterpreterSlots(sender_sp=-1, method=-3, locals=-7, bcp=-8, monitor_top=-9)

    def call_wrapper_slot(self) -> int:
        return 0
