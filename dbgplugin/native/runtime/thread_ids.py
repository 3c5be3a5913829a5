"""glibc's own list of threads, which has their ids as the process sees them. It describes the list for debuggers."""

from __future__ import annotations

from dbgplugin.model.errors import CorruptError
from dbgplugin.process.process import Process

MAX_LISTED_THREADS = 1_000_000
_LISTS = ("rtld_global__dl_stack_used", "rtld_global__dl_stack_user")


def thread_descriptors(process: Process) -> dict[int, int]:
    """The address of each thread's descriptor, which lies just above its stack, by id. Empty before glibc 2.34."""
    memory, libc = process.memory, process.modules.named("libc.so.6")
    pointer = libc.address_of("__nptl_rtld_global") if libc else None
    if libc is None or pointer is None:
        return {}

    def offset(field: str) -> int:
        assert libc
        description = libc.address_of(f"_thread_db_{field}")
        if description is None:
            raise CorruptError(f"{libc.name} does not describe {field}")
        return memory.u32(description + 8)  # after a size and a count

    link, tid = offset("pthread_list"), offset("pthread_tid")
    found: dict[int, int] = {}
    for head in (memory.word(pointer) + offset(name) for name in _LISTS):
        node = memory.word(head)
        seen = {head}
        while node not in seen and len(seen) <= MAX_LISTED_THREADS:
            seen.add(node)
            found[memory.u32(node - link + tid)] = node - link
            node = memory.word(node)
    return found
