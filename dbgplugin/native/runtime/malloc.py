"""Tells from what glibc's malloc writes in and around a block that the block is free."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

from dbgplugin.model.errors import attempt
from dbgplugin.model.memory import PAGE_SIZE, Memory

_ALIGNMENT = 16
_PREVIOUS_IN_USE, _MAPPED, _FLAGS = 1, 2, 7
_LINK_SHIFT = 12  # a list's link is mixed with the page number of the block that holds it
_LARGEST_CACHED = 1040
_THREAD_CACHE_SIZES = (0x250, 0x290)
_ARENA_SHIFT = 26
_NEIGHBOURS = 8
_LARGEST_OFFSET = 1024


def is_free(memory: Memory, block: int) -> bool:
    """Whether a pointer that malloc once returned is in a thread's cache or in a bin. Other allocators give False."""
    if block % _ALIGNMENT:
        return False
    return bool(attempt(lambda: _is_cached(memory, block)) or attempt(lambda: _is_in_bin(memory, block)))


def block_with_link(pointer: int, blocks: Iterable[int]) -> int | None:
    """Finds the block whose first word, plus a small offset, would be this bad pointer if the block were free."""
    for block in blocks:
        page = block >> _LINK_SHIFT
        following = pointer ^ page
        is_last = 0 <= pointer - page < _LARGEST_OFFSET
        is_near = following >> _ARENA_SHIFT == block >> _ARENA_SHIFT
        # The mix leaves the link's top bits alone unless the block's address is a large one.
        if block % _ALIGNMENT == 0 and page >> _ARENA_SHIFT and following % 8 == 0 and (is_last or is_near):
            return block
    return None


def _size(memory: Memory, block: int) -> int:
    """Gives the size of a block's chunk, or 0 if its header is none."""
    header = memory.word(block - memory.word_size)
    size = header & ~_FLAGS
    return 0 if header & _MAPPED or size % _ALIGNMENT or size >> 32 else size


def _is_cached(memory: Memory, block: int) -> bool:
    """Whether a block lies free in a thread's cache.

    A cached block has a link and then a key, which malloc clears. Until glibc 2.34 that is the cache's address.
    """
    size = _size(memory, block)
    if not 0 < size <= _LARGEST_CACHED:
        return False
    link, key = memory.words(block, 2)

    def is_next(following: int) -> bool:
        return not following or (following % _ALIGNMENT == 0 and attempt(lambda: _size(memory, following)) == size)

    is_cache = key % _ALIGNMENT == 0 and attempt(lambda: _size(memory, key)) in _THREAD_CACHE_SIZES
    is_random = key >> 8 * memory.word_size - 16 != 0
    if is_next(link ^ block >> _LINK_SHIFT):
        return is_random or is_cache
    return (
        is_cache and is_next(link) and block >> _ARENA_SHIFT == key >> _ARENA_SHIFT and _cache_has(memory, key, block)
    )


def _cache_has(memory: Memory, cache: int, block: int) -> bool:
    """Whether a block heads one of a thread cache's lists."""
    return block in memory.words(cache, _size(memory, cache) // memory.word_size - 2)


def _is_in_bin(memory: Memory, block: int) -> bool:
    """Whether a block lies free in a bin.

    The chunk after a free one says how large that is. A block may have been merged with its neighbours.
    """
    word, following = memory.word_size, block
    for _ in range(_NEIGHBOURS):
        size = _size(memory, following)
        if not 0 < size < 1 << _ARENA_SHIFT or (following + size) % PAGE_SIZE == 2 * word:  # the arena's end
            return False
        following += size
        free_size, header = memory.words(following - 2 * word, 2)
        if not header & _PREVIOUS_IN_USE and attempt(partial(_is_listed_around, memory, following - free_size, block)):
            return True
    return False


def _is_listed_around(memory: Memory, start: int, block: int) -> bool:
    """Whether a chunk covers a block, and the next one in its bin links back to it."""
    word = memory.word_size
    return (
        start <= block < start + _size(memory, start) and memory.word(memory.word(start) + 3 * word) == start - 2 * word
    )
