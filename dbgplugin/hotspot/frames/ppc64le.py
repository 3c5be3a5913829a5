"""Java frames on ppc64le."""

from __future__ import annotations

from functools import cached_property

from dbgplugin.hotspot.frames.back_chain import BackChainRules
from dbgplugin.hotspot.frames.rules import InterpreterSlots
from dbgplugin.hotspot.layout import vm
from dbgplugin.model.registers import Registers, Via

_KEPT_REGISTERS = range(14, 32)
_SAVE_AREA = 288  # those registers, then as many floating-point ones
_ENTRY_LOCALS = 32


class Rules(BackChainRules):
    thread_register = 16
    bcp_register = 14
    sender_sp_register = 21
    exception_pc_register = 4
    return_slot = 2
    barrier_instructions = 3
    shared_words = 4

    def interpreter_slots(self) -> InterpreterSlots:
        method = -13 if self.structs.has(vm.MIRROR_IN_FRAMES) else -12
        return InterpreterSlots(sender_sp=-4, method=method, locals=-11, bcp=-8, monitor_top=-10)

    @cached_property
    def _entry_locals(self) -> int:
        is_stated = self.structs.has(vm.ENTRY_FRAME_LOCALS)
        return self.structs.constant(vm.ENTRY_FRAME_LOCALS) if is_stated else _ENTRY_LOCALS + _SAVE_AREA

    def call_stub_caller(self, registers: Registers) -> tuple[int, Registers]:
        memory = self.memory
        fp = registers.fp or memory.word(registers.sp)
        # Newer JVMs save the registers elsewhere. The back chain does without them.
        has_save_area = self._entry_locals == _ENTRY_LOCALS + _SAVE_AREA
        saved = dict(zip(_KEPT_REGISTERS, memory.words(fp - _SAVE_AREA, len(_KEPT_REGISTERS)))) if has_save_area else {}
        caller = Registers(memory.unpack(self._link, fp)[1], fp, None, Via.ENTRY_FRAME, saved)
        return memory.word(fp - self._entry_locals), caller
