"""The step of last resort, along the links between frames."""

from __future__ import annotations

from dbgplugin.model.descriptor import BackChain
from dbgplugin.model.errors import UnwindError
from dbgplugin.model.registers import Registers, Via
from dbgplugin.process.process import Process

MAX_FRAME_SIZE = 64 << 20


def step(process: Process, registers: Registers) -> Registers:
    """Follows a frame link, which is a guess unless the ABI guarantees it. No callee-saved register survives it."""
    arch, memory, link = process.arch, process.memory, process.arch.frame_link
    if link is None:
        raise UnwindError(f"frames on {arch.name} are not linked")
    if isinstance(link, BackChain):
        sp = memory.word(registers.sp)
        _check("the back chain", sp, registers, arch.stack_alignment)
        # The innermost function may not have made its frame yet.
        via = Via.FRAME_POINTER if registers.interrupted or not link.is_required else Via.FRAME_CHAIN
        return Registers(memory.word(sp + link.return_address), sp, None, via)
    fp, name = registers.fp, arch.register_names[arch.fp]
    if fp is None:
        raise UnwindError(f"{name} is not known at {registers.pc:#x}")
    _check(name, fp, registers, arch.word_size)
    pc = memory.word(fp + link.return_address)
    caller_fp, sp = memory.word(fp + link.saved_fp), fp + (link.caller_sp or link.return_address + arch.word_size)
    if link.caller_sp is None and 0 <= caller_fp - sp <= MAX_FRAME_SIZE:
        sp = caller_fp
    return Registers.of_caller(arch, pc, sp, caller_fp, Via.FRAME_POINTER)


def _check(name: str, link: int, registers: Registers, alignment: int) -> None:
    if link % alignment or not 0 <= link - registers.sp <= MAX_FRAME_SIZE:
        raise UnwindError(f"{name} is {link:#x} at {registers.pc:#x}, which points at no frame")
