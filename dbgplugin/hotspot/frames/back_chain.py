"""Java frames on CPUs whose frames start with their caller's sp.

A frame's fp is that back chain: the caller's sp, where that frame's own chain and its pc are kept. An interpreted
frame's state lies just below its fp.
"""

from __future__ import annotations

from collections.abc import Callable

from dbgplugin.hotspot.frames.rules import FrameRules, FrozenInterpreted
from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.layout.vmstructs import VmStructs
from dbgplugin.model.registers import Registers, Via


class BackChainRules(FrameRules):
    def __init__(self, structs: VmStructs) -> None:
        super().__init__(structs)
        slots = self.slots
        self._link = self.memory.layout(f"P{(self.return_slot - 1) * self.word_size}xP")
        self._interpreted = self._picking(slots.method, slots.bcp, slots.sender_sp, 0, self.return_slot)
        self._interpreted_start = slots.method * self.word_size

    @property
    def monitor_bottom_slot(self) -> int:
        return self.slots.method

    def with_fp(self, registers: Registers) -> Registers:
        fp = self.memory.word(registers.sp)
        return Registers(registers.pc, registers.sp, fp, registers.via, registers.others, registers.interrupted)

    def is_pop(self, old_fp: int | None, new_fp: int | None) -> bool:
        return old_fp is not None and (new_fp is None or new_fp > old_fp)

    def interpreted(self, registers: Registers) -> tuple[int, int, Registers]:
        fp = registers.fp or self.memory.word(registers.sp)
        method, bcp, sender_sp, link, pc = self.memory.unpack(self._interpreted, fp + self._interpreted_start)
        # A call cuts an interpreted caller's frame down, so the sp that it gets back may lie below its callee's fp.
        return method, bcp, Registers(pc, max(sender_sp, fp), link, Via.JAVA_FRAME)

    def fixed_frame_caller(self, registers: Registers, frame_size: int) -> Registers:
        sp = registers.sp + frame_size
        link, pc = self.memory.unpack(self._link, sp)
        return Registers(pc, sp, link, Via.JAVA_FRAME)

    def anchored(self, anchor: int) -> Registers | None:
        sp = self.structs.field(vm.ANCHOR_SP)(anchor)
        if not sp:
            return None
        fp, saved_pc = self.memory.unpack(self._link, sp)
        return Registers(self.structs.field(vm.ANCHOR_PC)(anchor) or saved_pc, sp, fp, Via.ANCHOR)

    def frozen(self, link_end: int, sp: int | None, is_interpreted: Callable[[int], bool]) -> Registers:
        distance, pc = self.memory.unpack(self._link, link_end)
        fp = link_end + distance * self.word_size if is_interpreted(pc) else None
        return Registers(pc, link_end if sp is None else sp, fp, Via.CONTINUATION)

    def frozen_interpreted(self, fp: int) -> FrozenInterpreted:
        return super().frozen_interpreted(fp)._replace(link_end=fp)

    def frame_object(self, address: int) -> Registers:
        """Reads one of HotSpot's C++ `frame` values. JVMs differ on the order of its last two words."""
        frame = super().frame_object(address)
        sp, fp = sorted((frame.sp, frame.fp or 0))
        return Registers(frame.pc, sp, fp, frame.via)
