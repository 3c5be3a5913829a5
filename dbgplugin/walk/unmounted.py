"""The stacks of virtual threads that no carrier is running. There may be millions, and most are alike."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from dbgplugin.hotspot.frames.rules import FrameRules
from dbgplugin.hotspot.threads.continuations import Chunk, chunks
from dbgplugin.hotspot.threads.virtual_threads import VirtualThread
from dbgplugin.model.errors import TargetError
from dbgplugin.model.frames import StackFrame
from dbgplugin.model.memory import Memory
from dbgplugin.model.options import WalkOptions
from dbgplugin.model.walk import Stack
from dbgplugin.walk.code_points import CodePoints
from dbgplugin.walk.frozen import LINK_WORDS, frames_in
from dbgplugin.walk.state import WalkState

_SHAPES_PER_SIZE = 16
_LARGEST_SHARED_CHUNK = 1 << 20


class _Shape(NamedTuple):
    """Chunks whose frames lie in the same places. Those that also agree in the words that a walk reads are alike."""

    pick: Callable[[memoryview], object]
    frames: dict[object, list[StackFrame]]


class _NotingMemory(Memory):
    def __init__(self, memory: Memory) -> None:
        super().__init__(memory.arch, memory.read)
        self.noted: set[int] = set()

    def read(self, address: int, size: int) -> bytes:
        self.noted.update(range(address, address + size, self.word_size))
        return self._fetch(address, size)


class UnmountedWalker:
    """Walks unmounted threads for one report. Like chunks share frames, unless locks or locals may differ."""

    def __init__(self, points: CodePoints, options: WalkOptions) -> None:
        self._points = points
        self._jvm = points.jvm
        self._options = options
        self._noting = _NotingMemory(self._jvm.memory)
        self._rules: FrameRules = self._jvm.frames.reading(self._noting)
        self._shapes: dict[int, dict[tuple[int, ...], _Shape]] = {}  # by size, then by the words read

    def stack(self, thread: VirtualThread) -> Stack:
        stack = Stack(None, thread.name, state=thread.state, details=thread.details)
        state = WalkState(stack, None, self._options)
        try:
            for chunk in chunks(self._jvm, thread.continuation):
                if alike := self._alike(chunk):
                    stack.frames += alike
                    state.check_depth()
                else:
                    state.extend(self._walk(chunk))
        except TargetError as error:
            state.stopped(error.as_stop())
        if stack.frames:  # what a thread waits for goes on its top frame
            stack.frames[0] = StackFrame(stack.frames[0].site, stack.frames[0].registers)
        return stack

    def _start(self, chunk: Chunk) -> int:
        return chunk.sp - LINK_WORDS * self._rules.word_size

    def _words(self, chunk: Chunk) -> memoryview:
        data = self._jvm.memory.read(self._start(chunk), chunk.end - self._start(chunk))
        return memoryview(data).cast("Q" if self._rules.word_size == 8 else "I")

    def _alike(self, chunk: Chunk) -> list[StackFrame] | None:
        shapes = self._shapes.get(chunk.end - chunk.sp)
        if shapes:
            words = self._words(chunk)
            for pick, known in shapes.values():
                if frames := known.get(pick(words)):
                    return frames
        return None

    def _walk(self, chunk: Chunk) -> Iterator[StackFrame]:
        self._noting.noted.clear()
        frames = []
        for frame in frames_in(self._points, self._rules, chunk):
            frames.append(frame)
            yield frame
        if not self._options.locals and chunk.end - chunk.sp <= _LARGEST_SHARED_CHUNK and self._can_share(frames):
            self._remember(chunk, frames)

    def _can_share(self, frames: Sequence[StackFrame]) -> bool:
        jvm, rules = self._jvm, self._rules
        for frame in frames:
            origin = frame.site.origin
            if origin is None or frame.site.deoptimized:
                return False
            if not origin.nmethod:
                if rules.frozen_has_monitors(frame.registers.fp or 0):
                    return False
                continue
            blob = jvm.code.blob_at(origin.nmethod)
            if blob and origin.scope and jvm.nmethod(blob).scope(origin.scope).monitors:
                return False
        return bool(frames)

    def _unused_links(self, frames: Sequence[StackFrame]) -> Iterator[int]:
        """Yields the saved frame pointers between compiled frames, which hold any value and are never followed."""
        callee_is_compiled = True
        for registers, _ in groupby(frame.registers for frame in frames):
            is_compiled = not self._jvm.interpreter.contains(registers.pc)
            if is_compiled and callee_is_compiled:
                yield registers.sp - LINK_WORDS * self._rules.word_size
            callee_is_compiled = is_compiled

    def _remember(self, chunk: Chunk, frames: list[StackFrame]) -> None:
        start, word_size = self._start(chunk), self._rules.word_size
        telling = self._noting.noted.difference(self._unused_links(frames))
        read = tuple(sorted((address - start) // word_size for address in telling))
        shapes = self._shapes.setdefault(chunk.end - chunk.sp, {})
        words = self._words(chunk)
        if read[0] >= 0 and read[-1] < len(words) and (read in shapes or len(shapes) < _SHAPES_PER_SIZE):
            shape = shapes.setdefault(read, _Shape(itemgetter(*read), {}))
            shape.frames[shape.pick(words)] = frames
