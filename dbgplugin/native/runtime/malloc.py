"""Tells from what glibc's malloc writes in and around a block that the block is free."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

from dbgplugin.model.errors import attempt
from dbgplugin.model.memory import PAGE_SIZE, Memory

_ALIGNMENT = 16
_PREVIOUS_IN_USE, _MAPPED, _IN_THREAD_ARENA, _FLAGS = 1, 2, 4, 7
_LINK_SHIFT = 12  # a list's link is mixed with the page number of the block that holds it
_LARGEST_CACHED = 1040
_LARGEST_FAST, _MOST_FAST = 128, 32  # bytes, and blocks followed in one list
_FAST_BINS = 16  # their offset in an arena, from glibc 2.27
_THREAD_CACHE_SIZES = (0x250, 0x290)
_ARENA_SHIFT = 26
_NEIGHBOURS = 8
_LARGEST_OFFSET = 1024


def is_free(memory: Memory, block: int) -> bool:
    """Whether a pointer that malloc once returned is in a thread's cache or in a bin. Other allocators give False."""
    if block % _ALIGNMENT:
        return False
    return any(attempt(partial(test, memory, block)) for test in (_is_cached, _is_in_bin, _is_in_fast_bin))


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


def is_link_of(memory: Memory, pointer: int, block: int) -> bool:
    """Does the same with the heap at hand, which also shows a link into another arena: any thread may free a block."""
    if block_with_link(pointer, [block]):
        return True
    link = attempt(lambda: memory.word(block)) or 0
    following = link ^ block >> _LINK_SHIFT
    if block % _ALIGNMENT or following % _ALIGNMENT or not 0 <= pointer - link < _LARGEST_OFFSET:
        return False
    return bool(attempt(lambda: _size(memory, following) == _size(memory, block) != 0))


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


def _is_in_fast_bin(memory: Memory, block: int) -> bool:
    """Whether a small block is on its list in a thread's arena. Nothing in the block itself shows that."""
    word, size = memory.word_size, _size(memory, block)
    if word != 8 or not 4 * word <= size <= _LARGEST_FAST or not memory.word(block - word) & _IN_THREAD_ARENA:
        return False
    arena = memory.word(block >> _ARENA_SHIFT << _ARENA_SHIFT)
    following = memory.word(arena + _FAST_BINS + (size // _ALIGNMENT - 2) * word) + 2 * word
    for _ in range(_MOST_FAST):
        if following == block or _size(memory, following) != size:
            break
        link = memory.word(following)
        mixed = link ^ following >> _LINK_SHIFT
        following = (link if mixed % _ALIGNMENT else mixed) + 2 * word  # links are mixed from glibc 2.32
    return following == block


def _is_listed_around(memory: Memory, start: int, block: int) -> bool:
    """Whether a chunk covers a block, and the next one in its bin links back to it."""
    word = memory.word_size
    return (
        start <= block < start + _size(memory, start) and memory.word(memory.word(start) + 3 * word) == start - 2 * word
    )
