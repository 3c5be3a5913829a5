"""Copies pages of another process's memory."""

from __future__ import annotations

import ctypes
import os
from bisect import bisect_right
from collections.abc import Set

from dbgplugin.model.memory import PAGE_SIZE

_RUNS_PER_CALL = 1024  # the kernel's limit

_read_vectors = ctypes.CDLL(None).process_vm_readv
_read_vectors.argtypes = ctypes.c_int, *(ctypes.c_void_p, ctypes.c_ulong) * 2, ctypes.c_ulong
_read_vectors.restype = ctypes.c_ssize_t


def read_range(memory: int, address: int, size: int) -> bytes:
    """Reads as much of a range as can be read. `memory` is the descriptor of /proc/PID/mem."""
    try:
        return os.pread(memory, size, address)
    except (OSError, OverflowError):
        return b""


def read_page(memory: int, page: int) -> bytes:
    return read_range(memory, page, PAGE_SIZE)


def pages_between(start: int, end: int) -> range:
    return range(start & -PAGE_SIZE, end, PAGE_SIZE)


class Pages:
    """A set of pages, with all made ready beforehand so that copying them takes a few system calls."""

    def __init__(self, stacks: Set[int], others: Set[int] = frozenset()) -> None:
        self._pages = [*sorted(stacks), *sorted(others - stacks)]
        self._offsets = {page: index * PAGE_SIZE for index, page in enumerate(self._pages)}
        self._buffer = bytearray(PAGE_SIZE) * len(self._offsets)  # written to, so that the memory is really there
        self._address = ctypes.addressof((ctypes.c_char * len(self._buffer)).from_buffer(self._buffer))
        self._view = memoryview(self._buffer)
        runs: list[int] = []  # start and size, as in an array of struct iovec
        for index, page in enumerate(self._pages):
            if runs and runs[-2] + runs[-1] == page and index != len(stacks):
                runs[-1] += PAGE_SIZE
            else:
                runs += page, PAGE_SIZE
        self._runs = (ctypes.c_size_t * len(runs))(*runs)
        self._run_offsets = [*(self._offsets[start] for start in runs[::2]), len(self._buffer)]
        self._first_other_run = self._run_offsets.index(len(stacks) * PAGE_SIZE)

    def copy(self, tid: int, with_stacks: bool = True) -> list[int]:
        """Copies the pages. Gives those that failed, and drops them: a bad one spoils the rest of its run."""
        failed: list[int] = []
        index = 0 if with_stacks else self._first_other_run
        count, pair = len(self._run_offsets) - 1, 2 * ctypes.sizeof(ctypes.c_size_t)
        while index < count:
            following = min(index + _RUNS_PER_CALL, count)
            start, end = self._run_offsets[index], self._run_offsets[following]
            local = (ctypes.c_size_t * 2)(self._address + start, end - start)
            remote = ctypes.addressof(self._runs) + index * pair
            reached = start + (max(_read_vectors(tid, local, 1, remote, following - index, 0), 0) & -PAGE_SIZE)
            if reached < end:
                following = bisect_right(self._run_offsets, reached)
                failed += self._pages[reached // PAGE_SIZE : self._run_offsets[following] // PAGE_SIZE]
            index = following
        for page in failed:
            self._offsets.pop(page, None)
        return failed

    def get(self, page: int) -> bytes | None:
        offset = self._offsets.get(page)
        return None if offset is None else bytes(self._view[offset : offset + PAGE_SIZE])

    def overwrite(self, address: int, data: bytes) -> None:
        """Replaces bytes within one page that it has."""
        start = self._offsets[address & -PAGE_SIZE] + address % PAGE_SIZE
        self._view[start : start + len(data)] = data

    def has(self, page: int) -> bool:
        return page in self._offsets

    def shows(self, address: int, data: bytes) -> bool:
        offset = self._offsets.get(address & -PAGE_SIZE)
        return offset is not None and self._buffer.startswith(data, offset + address % PAGE_SIZE)
