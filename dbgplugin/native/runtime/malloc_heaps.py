"""Finds the memory of glibc's malloc among a process's mappings, and counts its blocks. It needs no symbols."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from dbgplugin.model.errors import TargetError, attempt
from dbgplugin.model.memory import PAGE_SIZE, Memory

_PREVIOUS_IN_USE, _MAPPED, _FLAGS = 1, 2, 7
_LONGEST_ARENA_HEADER = 4096
_LONGEST_SEARCH = 16 << 20
_WINDOW = 1 << 16


class MallocHeaps:
    def __init__(self, memory: Memory, counts_blocks: bool) -> None:
        """Takes whether to walk the blocks, which only a process that stands still allows."""
        self._memory = memory
        self._word = memory.word_size
        self._counts_blocks = counts_blocks
        self._arena_size = 64 << 20 if self._word == 8 else 1 << 20
        self.spans: list[tuple[int, int]] = []
        self.reserved: list[tuple[int, int]] = []
        self.blocks: Counter[int] = Counter()  # those in use, by their size with their header
        self.unwalked = 0  # bytes of arenas whose blocks could not be followed

    def search(self, spans: Iterable[tuple[int, int]], program_break: tuple[int, int] | None) -> None:
        """Searches writable, anonymous memory. `program_break` is the main heap, where the system names it."""
        if program_break:
            self.spans.append(program_break)
            if self._counts_blocks and not self._main_heap(*program_break):
                self.unwalked += program_break[1] - program_break[0]
        for start, end in spans:
            last = start
            while start < end:
                size = attempt(lambda: self._take(start, end))  # noqa: B023 - it is called at once
                if size:
                    self.spans.append((start, start + size))
                    start = last = start + size
                # The system joins neighbouring mappings into one, so the next may begin on any page.
                elif size == 0 and self._counts_blocks and start - last < _LONGEST_SEARCH:
                    start += PAGE_SIZE
                else:
                    start = (start | self._arena_size - 1) + 1

    def _take(self, start: int, end: int) -> int:
        """Counts what malloc has at an address, and gives its size; 0 if it has nothing there."""
        first, second, size, _ = self._memory.words(start, 4)
        if first == 0 and second & _FLAGS == _MAPPED and 0 < second - _MAPPED <= end - start:
            if (second - _MAPPED) % PAGE_SIZE:
                return 0
            self.blocks[second - _MAPPED] += 1
            return second - _MAPPED
        is_arena = start % self._arena_size == 0 and 0 < first % self._arena_size < _LONGEST_ARENA_HEADER
        if is_arena and 0 < size <= min(self._arena_size, end - start) and size % PAGE_SIZE == 0:
            self.reserved.append((start, start + self._arena_size))
            starts = range(start + 4 * self._word, start + _LONGEST_ARENA_HEADER, 2 * self._word)
            if self._counts_blocks and not any(self._walk(at, start + size) for at in starts):
                self.unwalked += size
            return size
        is_first = first == 0 and second & _FLAGS == _PREVIOUS_IN_USE and second < PAGE_SIZE << 8
        return end - start if is_first and self._counts_blocks and self._main_heap(start, end) else 0

    def _main_heap(self, start: int, end: int) -> bool:
        return self._walk(start, end) or (self._word == 4 and self._walk(start + 8, end))

    def _walk(self, at: int, end: int) -> bool:
        """Counts a heap's blocks, if they lead from here exactly to its end."""
        memory, word, sizes = self._memory, self._word, Counter[int]()
        unpack, least = memory.layout("P").unpack_from, 4 * word
        data, window, size = b"", at, 0
        try:
            while at < end - least:
                if at + 2 * word > window + len(data):
                    window, data = at, memory.read(at, min(_WINDOW if 0 < size < PAGE_SIZE else 2 * word, end - at))
                (header,) = unpack(data, at - window + word)
                if header & _PREVIOUS_IN_USE and size:
                    sizes[size] += 1
                size = header & ~_FLAGS
                if size < least or size % (2 * word) or header & _MAPPED or at + size > end:
                    return False
                at += size
        except TargetError:
            return False
        self.blocks += sizes
        return bool(sizes)
