"""The code that starts a thread. Older C libraries and musl give it no unwind table, and it never returns."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress

from dbgplugin.binaries.process import Process
from dbgplugin.model.errors import ReadError
from dbgplugin.model.registers import Registers, Via

_LONGEST_ENTRY_CODE = 64
_LARGEST_STARTER_FRAME = 16  # words
_RAX = 0
_AFTER_CLONE = re.compile(rb"\xb8(\x38\0|\xb3\x01)\0\0\x0f\x05")  # mov $56 or $435, %eax; syscall


def is_first_frame(process: Process, return_address: int) -> bool:
    module = process.modules.at(return_address)
    if module is None:
        return False
    if module.entry and 0 < return_address - module.entry <= _LONGEST_ENTRY_CODE:
        return True
    with suppress(ReadError):
        return any(process.memory.read(return_address, len(code)) == code for code in process.arch.thread_exits)
    return False


def is_newborn(process: Process, registers: Registers) -> bool:
    """glibc leaves the instructions after clone's system call without a rule: the child has no caller there."""
    if not registers.interrupted or process.arch.name != "x86_64" or registers.others.get(_RAX) != 0:
        return False
    with suppress(ReadError):
        return _AFTER_CLONE.search(process.memory.read(registers.pc - 16, 24)) is not None
    return False


def step(process: Process, registers: Registers, follows_call: Callable[[int], bool]) -> Registers | None:
    """The thread's first frame, if its return address is the very next one on the stack: then none lies between."""
    size = process.arch.word_size
    with suppress(ReadError):
        for slot in range(registers.sp, registers.sp + _LARGEST_STARTER_FRAME * size, size):
            pc = process.memory.word(slot) & process.arch.code_pointer_mask
            mapping = process.mapping_at(pc)
            if mapping and mapping.executable is not False and follows_call(pc):
                return Registers(pc, slot + size, None, Via.CODE_ANALYSIS) if is_first_frame(process, pc) else None
    return None
