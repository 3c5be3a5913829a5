"""What a compact unwind encoding says, on x86-64 and on AArch64."""

from __future__ import annotations

from collections.abc import Mapping

from dbgplugin.arch.aarch64 import FP, LR, SP
from dbgplugin.arch.x86_64 import R12, R13, R14, R15, RBP, RBX, RIP, RSP
from dbgplugin.model.descriptor import Arch
from dbgplugin.model.errors import CorruptError
from dbgplugin.model.memory import Memory
from dbgplugin.model.registers import Via
from dbgplugin.native.unwind.rules import How, Rule, Saved

LARGEST_DWARF_OFFSET = 0xFFFFFF
_DWARF_MODES = {"x86_64": 4, "aarch64": 3}
_X86_FRAME, _X86_FRAMELESS, _X86_FRAMELESS_LARGE = 1, 2, 3
_X86_SAVED = (RBX, R12, R13, R14, R15, RBP)
_ARM_FRAMELESS, _ARM_FRAME = 2, 4
_ARM_FIRST_SAVED, _ARM_PAIRS = 19, 5


def dwarf_offset(arch: Arch, encoding: int) -> int | None:
    """Where in __eh_frame the function's entry is, if the encoding only points there."""
    return encoding & LARGEST_DWARF_OFFSET if _mode(encoding) == _DWARF_MODES[arch.name] else None


def decode(memory: Memory, encoding: int, function: int) -> Rule | None:
    """Turns an encoding into a rule; None for a function that has no unwind information."""
    return _aarch64(encoding) if memory.arch.name == "aarch64" else _x86_64(memory, encoding, function)


def _aarch64(encoding: int) -> Rule | None:
    """Decodes AArch64's encoding. Pairs of registers lie downwards from the frame link, or else the frame's top."""
    firsts = [_ARM_FIRST_SAVED + 2 * pair for pair in range(_ARM_PAIRS) if encoding >> pair & 1]
    saved = [number for first in firsts for number in (first, first + 1)]
    if _mode(encoding) == _ARM_FRAME:
        return _rule(FP, 16, LR, _downwards([LR, FP, *saved]))
    if _mode(encoding) == _ARM_FRAMELESS:
        return _rule(SP, 16 * _bits(encoding, 12, 12), LR, _downwards(saved))
    return None


def _x86_64(memory: Memory, encoding: int, function: int) -> Rule | None:
    mode, amount = _mode(encoding), _bits(encoding, 16, 8)
    if mode == _X86_FRAME:
        offsets = _downwards([RIP, RBP])
        for slot in range(5):
            if 0 < (code := _bits(encoding, 3 * slot, 3)) < len(_X86_SAVED):
                offsets[_X86_SAVED[code - 1]] = -16 - 8 * (amount - slot)
        return _rule(RBP, 16, RIP, offsets)
    if mode == _X86_FRAMELESS:
        size = 8 * amount
    elif mode == _X86_FRAMELESS_LARGE:  # `amount` locates the operand of the prologue's subtraction
        size = memory.u32(function + amount) + 8 * _bits(encoding, 13, 3)
    else:
        return None
    pushed = _permutation(_bits(encoding, 10, 3), _bits(encoding, 0, 10))
    return _rule(RSP, size, RIP, _downwards([RIP, *reversed(pushed)]))


def _permutation(count: int, number: int) -> list[int]:
    """Decodes the order of the saved registers.

    Each digit of a mixed-radix number picks one of the registers that are left. The lowest in memory is first.
    """
    left, digits = list(_X86_SAVED), []
    if count > len(left):
        raise CorruptError("a compact unwind encoding saves more registers than there are")
    for radix in range(len(left) - count + 1, len(left) + 1):
        number, digit = divmod(number, radix)
        digits.append(digit)
    return [left.pop(digit) for digit in reversed(digits)]


def _downwards(numbers: list[int]) -> dict[int, int]:
    return {number: -8 * place for place, number in enumerate(numbers, 1)}


def _rule(base: int, size: int, return_column: int, offsets: Mapping[int, int]) -> Rule:
    saved = {number: Saved(How.AT, offset) for number, offset in offsets.items()}
    return Rule(base, size, return_column, saved, via=Via.COMPACT_UNWIND)


def _mode(encoding: int) -> int:
    return _bits(encoding, 24, 4)


def _bits(encoding: int, lowest: int, count: int) -> int:
    return encoding >> lowest & (1 << count) - 1
