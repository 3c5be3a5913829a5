"""Finds a crashed thread's native frames by name, and reads the values in them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial

from dbgplugin.model.errors import attempt
from dbgplugin.model.frames import StackFrame
from dbgplugin.model.registers import Registers, Via
from dbgplugin.model.target import Signal
from dbgplugin.native.unwind import signal_frames
from dbgplugin.process.peeking import peek
from dbgplugin.process.process import Process

DEAD_STACK = 32 << 10  # how far below sp a finished call may have left something
_LARGEST_FRAME = 1 << 12


def index_of(frames: Sequence[StackFrame], pattern: str) -> int | None:
    """Finds the innermost frame with such a name, leaving aside glibc's prefixes and a clone's suffix."""
    wanted = re.compile(rf"(__GI_)?({pattern})(\.\w+)*")
    return next((at for at, frame in enumerate(frames) if wanted.fullmatch(frame.site.symbol or "")), None)


def saved_values(process: Process, frames: Sequence[StackFrame], index: int, own: bool = False) -> set[int]:
    """Gives what a frame keeps in registers across its call. `own` omits what may be only its caller's."""
    arch, registers = process.arch, frames[index].registers
    caller = frames[index + 1].registers if own and index + 1 < len(frames) else None
    values = ((number, registers.value(arch, number)) for number in arch.callee_saved)
    return {value for number, value in values if value and not (caller and caller.value(arch, number) == value)}


def slots(process: Process, frames: Sequence[StackFrame], index: int) -> tuple[int, ...]:
    """Reads the words of a frame. Some may be left from earlier calls."""
    start = frames[index].registers.sp
    size = frames[index + 1].registers.sp - start if index + 1 < len(frames) else 0
    return process.memory.words(start, max(min(size, _LARGEST_FRAME), 0) // process.arch.word_size)


def finished_signal(process: Process, registers: Registers) -> Signal | None:
    """Finds the signal whose handler has just returned to these registers. Its frame still lies below sp."""
    memory, layout = process.memory, process.arch.signal_frame
    if layout is None or process.arch.pc not in layout.registers.numbers:
        return None
    offset = layout.registers.offset + layout.registers.numbers.index(process.arch.pc) * memory.word_size
    wanted = re.escape(memory.layout("P").pack(registers.pc))
    for start, data in peek(process, registers.sp - DEAD_STACK, registers.sp):
        for found in reversed(list(re.finditer(wanted, data))):
            frame = Registers(0, start + found.start() - offset, None, Via.SIGNAL, {})
            saved = attempt(partial(signal_frames.step, memory, layout, frame))
            if saved and saved.sp == registers.sp:
                return signal_frames.signal_at(memory, layout, frame.sp)
    return None
