"""Finds a thread's exceptions in the heap, by the unwinder's header that C++ and Rust both give them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from dbgplugin.model.errors import attempt
from dbgplugin.model.frames import StackFrame
from dbgplugin.native.runtime.frames import DEAD_STACK
from dbgplugin.process.peeking import peek
from dbgplugin.process.process import Process

_ARENA, _ARENAS_SEARCHED = 64 << 20, 4


def exceptions(process: Process, frames: Sequence[StackFrame], classes: bytes) -> Iterator[tuple[int, int | None]]:
    """Yields each header whose class matches, with the frame that the unwinder found to handle it."""
    memory, indexes = process.memory, {frame.registers.sp: at for at, frame in enumerate(frames)}
    for heap in _heaps(process, frames):
        for start, data in peek(process, heap.start, heap.stop):
            for header in (start + found.start() for found in re.finditer(classes, data)):
                _, _, stop, sp = attempt(partial(memory.unpack, memory.layout("QPPP"), header)) or (0, 0, 1, 0)
                if not stop and (not sp or sp in indexes):
                    yield header, indexes.get(sp)


def _heaps(process: Process, frames: Sequence[StackFrame]) -> Iterator[range]:
    """Picks the heaps that the stack points into most, since nothing need point at an exception any more."""
    sp, word = frames[0].registers.sp, process.memory.layout("P")
    votes: Counter[range] = Counter()
    holders = {}
    for start, data in peek(process, sp - DEAD_STACK, min(frames[-1].registers.sp, sp + DEAD_STACK)):
        for at in range(-start % word.size, len(data) - word.size + 1, word.size):
            (value,) = word.unpack_from(data, at)
            mapping = process.mapping_at(value)
            if mapping and mapping.path in (None, "[heap]") and not mapping.start <= sp < mapping.end:
                low = value - value % _ARENA
                heap = range(max(mapping.start, low), min(mapping.end, low + _ARENA))
                votes[heap] += not mapping.executable
                holders[heap] = start + at
    for heap, _ in votes.most_common(_ARENAS_SEARCHED):
        process.memory.word(holders[heap])  # so that a slim core keeps the way to it
        yield heap
