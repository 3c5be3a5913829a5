"""Java frames on s390x."""

from __future__ import annotations

from dbgplugin.hotspot.frames.back_chain import BackChainRules
from dbgplugin.hotspot.frames.rules import InterpreterSlots
from dbgplugin.model.registers import Registers, Via

_KEPT_REGISTERS = range(6, 14)  # the call stub saves them, and then its return address, in its caller's frame
_SAVE_AREA = 16
_ENTRY_LOCALS = 32


class Rules(BackChainRules):
    thread_register = 8
    bcp_register = 13
    sender_sp_register = 10
    exception_pc_register = 3

    def interpreter_slots(self) -> InterpreterSlots:
        return InterpreterSlots(sender_sp=-5, method=-13, locals=-11, bcp=-8, monitor_top=-10)

    def call_stub_caller(self, registers: Registers) -> tuple[int, Registers]:
        memory = self.memory
        fp = registers.fp or memory.word(registers.sp)
        *saved, pc = memory.words(fp + _SAVE_AREA, len(_KEPT_REGISTERS) + 1)
        caller = Registers(pc, fp, None, Via.ENTRY_FRAME, dict(zip(_KEPT_REGISTERS, saved)))
        return memory.word(fp - _ENTRY_LOCALS), caller
