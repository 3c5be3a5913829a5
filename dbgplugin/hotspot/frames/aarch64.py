"""Java frames on AArch64."""

from __future__ import annotations

from functools import cached_property
from types import MappingProxyType

from dbgplugin.hotspot.frames.rules import FrameRules, InterpreterSlots
from dbgplugin.hotspot.layout import vm

_MOVE_FROM_SP = 0x910003E0  # mov x0, sp


class Rules(FrameRules):
    thread_register = 28
    bcp_register = 22
    exception_pc_register = 3
    call_stub_saves = MappingProxyType({number: 10 - number for number in range(19, 29)})

    @cached_property
    def sender_sp_register(self) -> int:
        """The register with the caller's sp: x13, or later x19.

        No table tells, but the call stub sets it just before it calls the interpreter.
        """
        move = self.memory.u32(self.structs.static(vm.CALL_STUB_RETURN) - 8)
        return move & 31 if move & ~31 == _MOVE_FROM_SP else 19

    def interpreter_slots(self) -> InterpreterSlots:
        # With the slot for the class mirror came one to keep sp aligned.
        added = 2 if self.structs.has(vm.MIRROR_IN_FRAMES) else 0
        return InterpreterSlots(sender_sp=-1, method=-3, locals=-6 - added, bcp=-7 - added, monitor_top=-8 - added)

    def call_wrapper_slot(self) -> int:
        return -8
