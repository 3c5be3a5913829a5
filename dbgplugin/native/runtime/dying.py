"""What the readers of last words share: the frames of a dying thread, and the values in them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import partial

from dbgplugin.model.errors import attempt
from dbgplugin.model.frames import StackFrame
from dbgplugin.model.memory import PAGE_SIZE
from dbgplugin.model.patterns import lazy_pattern
from dbgplugin.model.registers import Registers, Via
from dbgplugin.model.target import Signal
from dbgplugin.native.unwind import signal_frames
from dbgplugin.process.process import Process

MAX_TEXT = 2000
DEAD_STACK = 32 << 10  # how far below sp a finished call may have left something
_LARGEST_FRAME = 1 << 12
_CONTROLS = lazy_pattern("[\0-\x08\x0e-\x1a\x1c-\x1f\x7f\ufffd]")


def index_of(frames: Sequence[StackFrame], pattern: str) -> int | None:
    """The innermost frame with such a name, leaving aside glibc's prefixes and a clone's suffix."""
    wanted = re.compile(rf"(__GI_)?({pattern})(\.\w+)*")
    return next((at for at, frame in enumerate(frames) if wanted.fullmatch(frame.site.symbol or "")), None)


def saved_values(process: Process, frames: Sequence[StackFrame], index: int, own: bool = False) -> set[int]:
    """What a frame keeps in registers across its call. `own` leaves out what may be only its caller's."""
    arch, registers = process.arch, frames[index].registers
    caller = frames[index + 1].registers if own and index + 1 < len(frames) else None
    values = ((number, registers.value(arch, number)) for number in arch.callee_saved)
    return {value for number, value in values if value and not (caller and caller.value(arch, number) == value)}


def slots(process: Process, frames: Sequence[StackFrame], index: int) -> tuple[int, ...]:
    """The words of a frame. Some may be left from earlier calls."""
    start = frames[index].registers.sp
    size = frames[index + 1].registers.sp - start if index + 1 < len(frames) else 0
    return process.memory.words(start, max(min(size, _LARGEST_FRAME), 0) // process.arch.word_size)


def glance(process: Process, start: int, end: int) -> Iterator[tuple[int, bytearray]]:
    """The parts of a range that are held, for a search. A slim core keeps only what is then read through `memory`."""
    target = process.target
    pages = ((page, page + PAGE_SIZE) for page in range(start - start % PAGE_SIZE, end, PAGE_SIZE))
    at, joined = start, bytearray()
    for low, high in (target.kept_facts and target.kept_facts.held) or pages:
        low, high = max(low, start, 0), min(high, end)
        if low < high and (data := attempt(partial(target.read, low, high - low))):
            if low != at + len(joined):
                yield at, joined
                at, joined = low, bytearray()
            joined += data
    yield at, joined


def finished_signal(process: Process, registers: Registers) -> Signal | None:
    """The signal whose handler has just returned to these registers. Its frame still lies below sp."""
    memory, layout = process.memory, process.arch.signal_frame
    if layout is None or process.arch.pc not in layout.registers.numbers:
        return None
    offset = layout.registers.offset + layout.registers.numbers.index(process.arch.pc) * memory.word_size
    wanted = re.escape(memory.layout("P").pack(registers.pc))
    for start, data in glance(process, registers.sp - DEAD_STACK, registers.sp):
        for found in reversed(list(re.finditer(wanted, data))):
            frame = Registers(0, start + found.start() - offset, None, Via.SIGNAL, {})
            saved = attempt(partial(signal_frames.step, memory, layout, frame))
            if saved and saved.sp == registers.sp:
                return signal_frames.signal_at(memory, layout, frame.sp)
    return None


def is_text(text: str) -> bool:
    """Whether what a pointer of unknown type leads to could be a message."""
    return bool(text) and not _CONTROLS.search(text)
