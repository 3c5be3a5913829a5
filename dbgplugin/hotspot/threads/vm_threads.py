"""Names for the JVM's threads that run no Java code. A core has none, and VMStructs does not list these threads.

Each one's start routine keeps its Thread* for as long as it runs, so the pointer lies in its outermost frames.
A candidate is believed when the stack that it describes is the one it was found on.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from dbgplugin.hotspot.heap.objects import Objects
from dbgplugin.hotspot.layout import vm
from dbgplugin.model.errors import ReadError, TargetError
from dbgplugin.model.frames import StackFrame

_OUTER_FRAMES = 6
_SEARCHED_WORDS = 256
_LARGEST_STACK = 1 << 30
# These keep no name in memory, so they go by the function that they run.
_BY_FUNCTION = {
    "WatcherThread::run": "VM Periodic Task Thread",
    "AsyncLogWriter::run": "AsyncLog Thread",
    "JfrThreadSampler::run": "JFR Thread Sampler",
    "JfrSamplerThread::run": "JFR Sampler Thread",
}


def vm_thread_name(objects: Objects, frames: Sequence[StackFrame]) -> str | None:
    outer = frames[: -_OUTER_FRAMES - 1 : -1]
    for frame in outer:
        if name := _BY_FUNCTION.get((frame.site.symbol or "").partition("(")[0]):
            return name
    try:
        for candidate in _candidates(objects, outer):
            # Other structures describe the stack too, so a match that has no name does not end the search.
            if _owns_stack(objects, candidate, outer[-1].registers.sp) and (name := _name(objects, candidate)):
                return name
    except TargetError as error:
        objects.structs.memory.lose("the names of the JVM's own threads", error)
    return None


def _candidates(objects: Objects, outer: Sequence[StackFrame]) -> Iterator[int]:
    memory = objects.structs.memory
    for frame in outer:
        yield from frame.registers.others.values()
    if outer:
        top, bottom = outer[0].registers.sp, outer[-1].registers.sp
        for address in range(top - memory.word_size, bottom - 1, -memory.word_size)[:_SEARCHED_WORDS]:
            yield memory.word(address)


def _owns_stack(objects: Objects, thread: int, sp: int) -> bool:
    structs = objects.structs
    if thread < 4096 or thread % structs.memory.word_size or objects.in_heap(thread):
        return False
    # VMStructs lists these fields of Thread under JavaThread.
    base_of, size_of = structs.field(vm.THREAD_STACK_BASE), structs.field(vm.THREAD_STACK_SIZE)
    try:
        base = base_of(thread)
        return base % 16 == 0 and 0 < base - sp <= size_of(thread) <= _LARGEST_STACK
    except ReadError:
        return False


def _name(objects: Objects, thread: int) -> str | None:
    structs = objects.structs
    try:
        text = structs.field(vm.VM_THREAD_NAME)(thread)
        name = "" if objects.in_heap(text) else structs.memory.c_string(text, 64)
    except ReadError:
        return None
    # Not every such thread is a NamedThread; in the others this field is something else.
    return name if len(name) > 2 and name[0].isupper() and name.isascii() and name.isprintable() else None
