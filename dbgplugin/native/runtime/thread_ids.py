"""Reads glibc's own list of threads, which has their ids as the process sees them."""

from __future__ import annotations

from bisect import bisect_left

from dbgplugin.model.errors import CorruptError
from dbgplugin.process.process import Process

MAX_LISTED_THREADS = 1_000_000
_LISTS = ("rtld_global__dl_stack_used", "rtld_global__dl_stack_user")


class Descriptors:
    """Holds the address of each thread's descriptor, which lies just above its stack."""

    def __init__(self, by_id: dict[int, int], size: int = 0) -> None:
        self.by_id = by_id  # their addresses
        self._size = size
        self._in_order = sorted((address, tid) for tid, address in by_id.items())

    def holding(self, address: int) -> int | None:
        """Gives the id of the thread in whose descriptor an address lies."""
        at = bisect_left(self._in_order, (address + 1, 0)) - 1
        return self._in_order[at][1] if at >= 0 and address < self._in_order[at][0] + self._size else None


def thread_descriptors(process: Process) -> Descriptors:
    """Lists the threads' descriptors. It finds none before glibc 2.34."""
    memory, libc = process.memory, process.modules.named("libc.so.6")
    pointer = libc.address_of("__nptl_rtld_global") if libc else None
    if libc is None or pointer is None:
        return Descriptors({})

    def described(field: str) -> int:
        assert libc
        description = libc.address_of(f"_thread_db_{field}")
        if description is None:
            raise CorruptError(f"{libc.name} does not describe {field}")
        return description

    def offset(field: str) -> int:
        return memory.u32(described(field) + 8)  # after a size and a count

    link, tid = offset("pthread_list"), offset("pthread_tid")
    found: dict[int, int] = {}
    for head in (memory.word(pointer) + offset(name) for name in _LISTS):
        node = memory.word(head)
        seen = {head}
        while node not in seen and len(seen) <= MAX_LISTED_THREADS:
            seen.add(node)
            found[memory.u32(node - link + tid)] = node - link
            node = memory.word(node)
    return Descriptors(found, memory.u32(described("sizeof_pthread")))
