"""The code that starts a thread. Older C libraries and musl give it no unwind table, and it never returns."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from dbgplugin.model.errors import ReadError
from dbgplugin.model.registers import Registers, Via
from dbgplugin.process.process import Process

_LONGEST_ENTRY_CODE = 96
_LARGEST_STARTER_FRAME = 16  # words


def is_first_frame(process: Process, return_address: int) -> bool:
    module = process.modules.at(return_address)
    if module is None:
        return False
    if module.entry and 0 < return_address - module.entry <= _LONGEST_ENTRY_CODE:
        return True
    with suppress(ReadError):
        return any(process.memory.read(return_address, len(code)) == code for code in process.arch.thread_exits)
    return False


def is_just_cloned(process: Process, registers: Registers) -> bool:
    """Whether a new thread is just past clone's system call, where glibc has no rule since the child has no caller."""
    clone = process.arch.clone
    if not registers.interrupted or clone is None or registers.others.get(clone.result) != 0:
        return False
    with suppress(ReadError):
        nearby = process.memory.read(registers.pc - 16, 24)
        return any(call in nearby for call in clone.calls)
    return False


def step(process: Process, registers: Registers, follows_call: Callable[[int], bool]) -> Registers | None:
    """The thread's first frame, if its return address is the very next one on the stack: then none lies between."""
    size = process.arch.word_size
    with suppress(ReadError):
        for slot in range(registers.sp, registers.sp + _LARGEST_STARTER_FRAME * size, size):
            caller = Registers.of_caller(process.arch, process.memory.word(slot), slot + size, None, Via.CODE_ANALYSIS)
            mapping = process.mapping_at(caller.pc)
            if mapping and mapping.executable is not False and follows_call(caller.code_pointer):
                return caller if is_first_frame(process, caller.pc) else None
    return None
