"""Gives a stack the frames of another whose memory is like its own, as most stacks in a pool are.

Two walks that find the same frames at the same offsets agree in every word that decides those frames: each such word
is equal in both, or is the same distance from the stack's start. So a stack that agrees with them in all such words
has their frames too. What else the two happened to share only makes a match rarer, until another walk rules it out.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from itertools import compress
from operator import eq, or_, sub

from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.metadata.methods import ACC_SYNCHRONIZED
from dbgplugin.model.errors import TargetError
from dbgplugin.model.frames import Kind, StackFrame
from dbgplugin.model.memory import Memory
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.registers import Via

_PATTERNS_PER_KEY = 16
_LARGEST_STACK = 1 << 20
_MOST_BYTES = 4 << 20  # in all patterns


class Match(NamedTuple):
    frames: Sequence[StackFrame]
    moved: int  # how far this stack lies from the one that has them
    locking: int  # so many of the innermost must be walked all the same, since some of them may hold locks


class _Pattern:
    """What all the stacks with one list of frames have had in common so far, as masks over one large integer."""

    def __init__(self, frames: Sequence[StackFrame], base: int, data: bytes, locking: int) -> None:
        self.frames = frames
        self.locking = locking
        self.base = base
        self.size = len(data)
        self._first = data
        self._mask = -1  # the words that count
        self._ones = 0  # 1 in each of them that is an address within the stack
        self._expected: int | None = None  # with a base of 0

    def matches(self, number: int, base: int) -> bool:
        return (number & self._mask) - base * self._ones == self._expected

    def learn(self, memory: Memory, base: int, data: bytes) -> None:
        """Stops counting the words in which one more stack with these frames differs."""
        layout, moved = memory.layout(f"{self.size // memory.word_size}P"), base - self.base
        first, words = layout.unpack(self._first), layout.unpack(data)
        ones = list(map(moved.__eq__, map(sub, words, first)))
        counted = list(map(or_, ones, map(eq, first, words)))
        # A signed return address differs from stack to stack, and must not pass for one that does not matter.
        if not {frame.registers.pc for frame in self.frames[1:]}.issubset(compress(words, counted)):
            return
        full = (1 << 8 * memory.word_size) - 1
        mask, relative = _number(layout.pack(*counted), memory) * full, _number(layout.pack(*ones), memory)
        if self._expected is not None:
            mask &= self._mask & ~((relative ^ self._ones) * full)
        self._mask, self._ones = mask, relative & mask
        self._expected = (_number(data, memory) & mask) - base * self._ones


class SimilarStacks:
    """Lives for one report. A key holds all that a walk depends on apart from the stack's own words."""

    def __init__(self, jvm: Jvm) -> None:
        self._jvm = jvm
        self._memory = jvm.memory
        self._patterns: dict[Hashable, dict[Hashable, _Pattern]] = {}
        self._bytes_left = _MOST_BYTES

    def find(self, key: Hashable, base: int) -> Match | None:
        """Gives the frames of a stack like the one that starts at `base`."""
        size = number = 0
        for pattern in self._patterns.get(key, {}).values():
            if pattern.size != size:
                size, data = pattern.size, self._read(base, pattern.size)
                if data is None:
                    return None
                number = _number(data, self._memory)
            if pattern.matches(number, base):
                return Match(pattern.frames, base - pattern.base, pattern.locking)
        return None

    def add(self, key: Hashable, base: int, end: int, frames: Sequence[StackFrame], with_locks: bool = False) -> None:
        """Learns from a stack that was walked whole, and that lies between these addresses."""
        patterns = self._patterns.setdefault(key, {})
        data = self._read(base, end - base) if 0 < end - base <= _LARGEST_STACK else None
        if data is None or len(data) % self._memory.word_size:
            return
        places = len(data), *[(frame.site, frame.registers.via, _place(frame) - base) for frame in frames]
        if places in patterns:
            patterns[places].learn(self._memory, base, data)
        elif len(patterns) < _PATTERNS_PER_KEY and len(data) <= self._bytes_left:
            locking = self._count_locking(frames)
            if locking == 0 or (with_locks and locking < len(frames)):
                self._bytes_left -= len(data)
                patterns[places] = _Pattern(list(frames), base, data, locking)

    def _read(self, base: int, size: int) -> bytes | None:
        try:
            return self._memory.skim(base, size)
        except TargetError:
            return None

    def _count_locking(self, frames: Sequence[StackFrame]) -> int:
        """Counts the frames down to the last that may hold a lock; all of them if none can be shared."""
        if any(frame.is_guess or frame.site.kind == Kind.SIGNAL for frame in frames):
            return len(frames)
        try:
            return next((count for count in range(len(frames), 0, -1) if self._may_lock(frames[count - 1])), 0)
        except TargetError:
            return len(frames)

    def _may_lock(self, frame: StackFrame) -> bool:
        jvm, origin = self._jvm, frame.site.origin
        if origin is None or frame.site.deoptimized:
            return frame.is_java
        if not origin.nmethod:
            return jvm.frames.has_monitors(frame.registers.fp or 0)
        if not origin.scope:
            return bool(jvm.methods.at(origin.method).access_flags & ACC_SYNCHRONIZED)
        blob = jvm.code.blob_at(origin.nmethod)
        return blob is None or bool(jvm.nmethod(blob).scope(origin.scope).monitors)


def _place(frame: StackFrame) -> int:
    origin, registers = frame.site.origin, frame.registers
    is_interpreted = origin is not None and not origin.nmethod and registers.via != Via.DEOPTIMIZATION
    return (registers.fp or 0) if is_interpreted else registers.sp


def _number(data: bytes, memory: Memory) -> int:
    return int.from_bytes(data, "little" if memory.arch.byte_order == "<" else "big")
