"""Where a virtual thread's frames are: the entry on its carrier's stack, and the chunks in the heap."""

from __future__ import annotations

from collections.abc import Iterator

from dbgplugin.hotspot.code.codecache import Blob
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.metadata.methods import Method
from dbgplugin.model.errors import CorruptError
from dbgplugin.model.records import NamedTuple
from dbgplugin.native.analysis import instruction as instructions
from dbgplugin.native.analysis.decoders import decoder_for

MAX_CHUNKS = 1_000_000
MAX_NESTING = 1000
CONTINUATION = "jdk.internal.vm.Continuation"
_ENTRY = "enterSpecial"
_STUB_BYTES_SEARCHED = 4096


class Chunk(NamedTuple):
    """The part of a StackChunk that holds frames."""

    sp: int
    end: int
    oop: int


def is_entry(method: Method) -> bool:
    """Whether this is the frame on a carrier's stack above which a continuation runs."""
    return method.name == _ENTRY and method.class_name == CONTINUATION


def entry_blob(jvm: Jvm, continuation: int) -> Blob:
    for klass in jvm.objects.fields.lineage(jvm.objects.klass_of(continuation)):
        if jvm.names.klass(klass) == CONTINUATION and (method := jvm.methods.named(klass, _ENTRY)):
            blob = jvm.code.blob_at(jvm.structs.field(vm.METHOD_CODE)(method.address))
            if blob:
                return blob
    raise CorruptError(f"{CONTINUATION}.{_ENTRY} has no code")


def entry_field_of_barrier(jvm: Jvm, blob: Blob, pc: int) -> int | None:
    """Finds the offset at which a JavaThread points to its continuation's entry, if `pc` is the return barrier.

    VMStructs has neither, but the barrier gives both away: it starts by loading sp from that field.
    """
    arch = jvm.memory.arch
    may_be_barrier = blob.name.startswith("StubRoutines") and jvm.structs.has(vm.VIRTUAL_THREADS)
    decoder = decoder_for(arch.name) if may_be_barrier else None
    if decoder is None:
        return None
    offsets: dict[int, int] = {}
    for _ in range(jvm.frames.barrier_instructions):
        instruction = decoder.decode(jvm.memory, pc)
        for op, register, operand in instruction.effects:
            if op is instructions.Op.LOAD and operand.base == jvm.frames.thread_register:
                offsets[register] = operand.displacement
            elif op is instructions.Op.SET and operand.base in offsets:
                offsets[register] = offsets[operand.base]
        if arch.sp in offsets or instruction.flow is not instructions.Flow.NEXT:
            break
        pc += instruction.size
    return offsets.get(arch.sp)


def entry_field_in(jvm: Jvm, blob: Blob) -> int | None:
    """The same offset, if this is the small blob of continuation stubs, among which the barrier is."""
    decoder = decoder_for(jvm.memory.arch.name)
    pc = blob.code_start
    while decoder and "continuation" in blob.name and pc < min(blob.end, blob.code_start + _STUB_BYTES_SEARCHED):
        if offset := entry_field_of_barrier(jvm, blob, pc):
            return offset
        pc += decoder.decode(jvm.memory, pc).size
    return None


def mounted_continuation(jvm: Jvm, carrier: int, depth: int) -> int:
    """The Continuation that a java.lang.Thread runs, or the one that encloses it at this depth; else 0."""
    continuation = jvm.objects.get(carrier, "cont")
    for _ in range(min(depth, MAX_NESTING)):
        continuation = continuation and jvm.objects.get(continuation, "parent")
    return continuation


def chunks(jvm: Jvm, continuation: int) -> Iterator[Chunk]:
    """Yields a continuation's chunks that hold frames, innermost first."""
    objects, word_size = jvm.objects, jvm.memory.word_size
    chunk = objects.get(continuation, "tail")
    seen: set[int] = set()
    while chunk:
        if chunk in seen or len(seen) == MAX_CHUNKS:
            raise CorruptError(f"the stack chunks of the continuation at {continuation:#x} never end")
        seen.add(chunk)
        sp, size, bottom = objects.get(chunk, "sp"), objects.get(chunk, "size"), objects.get_optional(chunk, "bottom")
        if bottom is None:
            bottom = size - objects.get(chunk, "argsize") - jvm.frames.shared_words
        if not (0 <= sp <= size and 0 <= bottom <= size):
            raise CorruptError(f"the stack chunk at {chunk:#x} is damaged")
        if sp < bottom:
            # The stack follows the object's own fields, whose size the layout helper gives.
            stack = chunk + (jvm.structs.field(vm.KLASS_LAYOUT)(objects.klass_of(chunk)) & -word_size)
            yield Chunk(stack + sp * word_size, stack + bottom * word_size, chunk)
        chunk = objects.get(chunk, "parent")
