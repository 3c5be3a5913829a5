"""32-bit ARM's own unwind tables: .ARM.exidx, a sorted index of functions, and .ARM.extab for the longer entries."""

from __future__ import annotations

from collections.abc import Iterable

from dbgplugin.arch.linux_arm import LR, PC, SP
from dbgplugin.formats.dwarf.cursor import Cursor
from dbgplugin.formats.structures import Section
from dbgplugin.model.errors import CorruptError, UnwindError
from dbgplugin.model.memory import Memory
from dbgplugin.model.registers import Via
from dbgplugin.native.unwind.rules import How, Rule, Saved
from dbgplugin.process.module import Module

_CANNOT_UNWIND = 1
_COMPACT = 1 << 31
_FINISH = 0xB0


def arm_exidx(module: Module, memory: Memory) -> ExceptionIndex | None:
    section = module.unwind_section("ARM.exidx")
    return ExceptionIndex(section, memory) if section else None


class ExceptionIndex:
    """Finds rules in .ARM.exidx.

    An entry holds until the next one starts. The linker gives code without a table an entry that says so.
    """

    def __init__(self, section: Section, memory: Memory) -> None:
        self._section = section
        self._memory = memory

    def rule_at(self, address: int) -> Rule | None:
        low, high = 0, self._section.size // 8
        while low < high:
            middle = (low + high) // 2
            if self._pointer_at(self._section.address + 8 * middle) <= address:
                low = middle + 1
            else:
                high = middle
        entry = self._section.address + 8 * low - 4
        if not low or self._memory.u32(entry) == _CANNOT_UNWIND:
            return None
        return rule_of(self._instructions(entry if self._memory.u32(entry) & _COMPACT else self._pointer_at(entry)))

    def _pointer_at(self, address: int) -> int:
        """Follows a pointer that is stored as a signed distance of 31 bits."""
        return address + (self._memory.u32(address) + (1 << 30)) % (1 << 31) - (1 << 30)

    def _instructions(self, address: int) -> bytes:
        first = self._memory.u32(address)
        if not first & _COMPACT:  # a personality routine; GCC's and Clang's all keep the instructions after it
            address += 4
            more, skipped = self._memory.u32(address) >> 24, 1
        elif first >> 24 in (0x80, 0x81, 0x82):
            more, skipped = (0, 1) if first >> 24 == 0x80 else (first >> 16 & 0xFF, 2)
        else:
            raise CorruptError(f"the entry {first:#x} of an unwind table is of an unknown kind")
        return b"".join(word.to_bytes(4, "big") for word in self._memory.words(address, 1 + more))[skipped:]


def rule_of(instructions: bytes) -> Rule:
    frame, cursor = _Frame(), Cursor(instructions, "<", 4)
    while not cursor.done and (opcode := cursor.byte()) != _FINISH:
        frame.run(opcode, cursor)
    saved = {number: Saved(How.AT, offset - frame.offset) for number, offset in frame.slots.items()}
    return Rule(frame.base, frame.offset, PC if PC in saved else LR, saved, via=Via.ARM_EXIDX, only_at_calls=True)


class _Frame:
    """Runs an entry's instructions, which pop a virtual sp: `base` plus `offset`."""

    def __init__(self) -> None:
        self.base, self.offset = SP, 0
        self.slots: dict[int, int] = {}

    def run(self, opcode: int, cursor: Cursor) -> None:
        low = opcode & 7
        if opcode < 0x80:
            self.offset += (4 * (opcode & 0x3F) + 4) * (-1 if opcode & 0x40 else 1)
        elif opcode < 0x90:
            mask = (opcode & 15) << 12 | cursor.byte() << 4
            if not mask:
                raise UnwindError("the unwind table says that this function cannot be unwound")
            self._pop(number for number in range(16) if mask >> number & 1)
        elif opcode < 0xA0:
            if self.slots or opcode & 15 in (SP, PC):
                raise UnwindError("the unwind table moves to another stack in the middle of a frame")
            self.base, self.offset = opcode & 15, 0
        elif opcode < 0xB0:
            self._pop([*range(4, 5 + low), *([LR] if opcode & 8 else [])])
        elif opcode == 0xB1:
            mask = cursor.byte()
            self._pop(number for number in range(4) if mask >> number & 1)
        elif opcode == 0xB2:
            self.offset += 0x204 + 4 * cursor.uleb()
        elif opcode in (0xB3, 0xC8, 0xC9):  # floating-point registers; the old form has a word of padding
            self.offset += 8 * (cursor.byte() & 15) + (12 if opcode == 0xB3 else 8)
        elif opcode - low in (0xB8, 0xD0):
            self.offset += 8 * low + (12 if opcode < 0xC0 else 8)
        else:
            raise CorruptError(f"the instruction {opcode:#x} of an unwind table is not known")

    def _pop(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            self.slots[number] = self.offset
            self.offset += 4
