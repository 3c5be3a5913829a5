"""JNI references. One is the address of a slot, and is believed only if the JVM's own books have that slot in use."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.metadata.methods import ACC_STATIC
from dbgplugin.hotspot.metadata.variables import arguments_of
from dbgplugin.hotspot.threads.java_threads import JavaThread
from dbgplugin.hotspot.values.frame_values import FrameValues
from dbgplugin.hotspot.values.saved_registers import argument_handles
from dbgplugin.model.errors import CorruptError, attempt
from dbgplugin.model.frames import Kind, StackFrame
from dbgplugin.model.kinds import JniProblem
from dbgplugin.model.objects import MeaningKind
from dbgplugin.model.owners import is_upcall
from dbgplugin.model.records import NamedTuple

MAX_BLOCKS = 2_000_000  # of 32 references each

_TAGS, _WEAK_TAG = 3, 1
_STRONG_STORAGES = 3  # at the least; they come first
_FIXED_FRAME_WORDS = 16  # around an interpreted frame's fp
_UPCALL_FRAME_WORDS = 256

FramesOf = Callable[[JavaThread], Sequence[StackFrame]]


class Reference(NamedTuple):
    kind: MeaningKind  # local, global or weak
    oop: int = 0
    problem: JniProblem | None = None  # deleted, cleared or stale
    thread: JavaThread | None = None


class _Slots(NamedTuple):
    """One block of the slots that references point at."""

    room: range
    used: range


class References:
    def __init__(self, jvm: Jvm, frames_of: FramesOf) -> None:
        self._jvm = jvm
        self._structs = jvm.structs
        self._memory = jvm.memory
        self._word = jvm.memory.word_size
        self._frames_of = frames_of

    def find(self, value: int, likeliest: JavaThread | None) -> Reference | None:
        """Finds the reference at an address; None if it has never been one, as far as the JVM still knows."""
        slot = value & ~_TAGS
        if slot % self._word or attempt(lambda: self._memory.word(slot)) is None:
            return None
        if likeliest and value == slot and (found := self._local(likeliest, slot)):
            return found
        kind = MeaningKind.WEAK if value & _TAGS == _WEAK_TAG else MeaningKind.GLOBAL
        storage = self._structs.static(vm.WEAK_HANDLES if kind == MeaningKind.WEAK else vm.GLOBAL_HANDLES)
        in_storage = self._in_storage if self._structs.has(vm.HANDLE_STORAGE) else self._in_blocks
        if (found := in_storage(kind, storage, slot)) or value != slot:
            return found
        if owner := self._jvm.threads.holding(slot):
            return self._local(owner, slot)
        threads = self._jvm.threads.all()
        # Those of a call that has called Java again take a walk to find, so they are looked for last.
        found = next(filter(None, (self._in_chains(thread, slot, self._current(thread)) for thread in threads)), None)
        if found or not self._may_be_in_block(slot):
            return found
        return next(filter(None, (self._local(thread, slot) for thread in threads)), None)

    def objects_of(self, thread: JavaThread) -> Iterator[int]:
        """The objects that a thread's innermost native method was given, and has made local references to."""
        frames = self._frames_of(thread)
        native = next((frame for frame in frames if frame.site.kind == Kind.JNI), None)
        is_innermost = native is next((frame for frame in frames if frame.is_java), None)
        given = self._arguments(thread, frames, native) if native else ()
        yield from filter(None, (self._local_object(thread, slot, is_innermost) for slot in given))
        made = (slot for block in self._current(thread) for slot in block.used)
        yield from filter(None, (self._local_object(thread, slot, on_top=True) for slot in made))

    # Global references

    def global_slots(self) -> Iterator[range]:
        """Yields the blocks of slots for global references. A free slot holds no object."""
        storage = self._structs.static(vm.GLOBAL_HANDLES)
        if self._structs.has(vm.HANDLE_STORAGE):
            yield from self._slots_in(storage)
        else:
            yield from (block.used for block in self._chain(storage))

    def vm_slots(self) -> Iterator[range]:
        """Yields the same for the JVM's own references, if libjvm has the symbol that leads to them."""
        memory, table = self._memory, self._jvm.library.local_address_of("_ZN13OopStorageSet9_storagesE")
        for storage in filter(None, memory.words(table, _STRONG_STORAGES) if table else ()):
            if memory.c_string(memory.word(storage), 16) == "VM Global":
                yield from self._slots_in(storage)

    def _slots_in(self, storage: int) -> Iterator[range]:
        memory, word = self._memory, self._word
        # Not exported: the storage's second word leads to its size, count, count of users, and blocks.
        blocks, size = memory.word(storage + word), 8 * word * word
        for block in memory.words(blocks + 3 * word, min(memory.word(blocks + word), MAX_BLOCKS)):
            if memory.word(block + size + word) != storage:
                raise CorruptError(f"the JNI references at {block:#x} are not laid out as expected")
            yield range(block, block + size, word)

    def _in_storage(self, kind: MeaningKind, storage: int, slot: int) -> Reference | None:
        """Looks for a slot in an OopStorage. A block is a slot per bit of a word, that word, and the storage."""
        word, section = self._word, 8 * self._word
        size = 8 * word * word
        for block in range(slot & -section, slot - size, -section):
            books = attempt(lambda: self._memory.words(block + size, 3))  # noqa: B023 - it is called at once
            if books and books[1] == storage and 0 <= block - books[2] < section:
                if not books[0] >> (slot - block) // word & 1:
                    return Reference(kind, problem=JniProblem.DELETED)
                return self._global(kind, slot)
        return None

    def _in_blocks(self, kind: MeaningKind, first: int, slot: int) -> Reference | None:
        for block in self._chain(first):
            if slot in block.room:
                is_deleted = slot not in block.used or self._is_deleted(self._memory.word(slot))
                return Reference(kind, problem=JniProblem.DELETED) if is_deleted else self._global(kind, slot)
        return None

    def _global(self, kind: MeaningKind, slot: int) -> Reference:
        oop = self._jvm.objects.handle(slot)
        return Reference(
            kind, oop, None if oop else JniProblem.CLEARED if kind == MeaningKind.WEAK else JniProblem.DELETED
        )

    def _is_deleted(self, held: int) -> bool:
        """Whether a slot is free: it holds null, an object kept for the purpose, or the next free slot's address."""
        if self._structs.has(vm.DELETED_HANDLE) and held == self._structs.static(vm.DELETED_HANDLE):
            return True
        return bool(held) and (bool(held & 1) or not self._jvm.objects.in_heap(held))

    # Local references

    def _local(self, thread: JavaThread, slot: int) -> Reference | None:
        if thread.stack_low <= slot < thread.stack_high:
            frames = self._frames_of(thread)
            natives = (frame for frame in frames if frame.site.kind == Kind.JNI)
            if any(slot in self._arguments(thread, frames, frame) for frame in natives):
                return self._held(thread, slot)
            return Reference(MeaningKind.LOCAL, problem=JniProblem.STALE, thread=thread)
        return self._in_chains(thread, slot, self._current(thread)) or self._in_chains(
            thread, slot, self._outer(thread)
        )

    def _in_chains(self, thread: JavaThread, slot: int, blocks: Iterable[_Slots]) -> Reference | None:
        for block in blocks:
            if slot in block.room:
                return (
                    self._held(thread, slot)
                    if slot in block.used
                    else Reference(MeaningKind.LOCAL, 0, JniProblem.STALE, thread)
                )
        return None

    def _held(self, thread: JavaThread, slot: int) -> Reference:
        oop = self._local_object(thread, slot)
        return Reference(MeaningKind.LOCAL, oop, None if oop else JniProblem.DELETED, thread)

    def _local_object(self, thread: JavaThread, slot: int, on_top: bool = False) -> int:
        held = self._memory.word(slot)
        if not held or self._is_deleted(held):
            return 0
        return self._jvm.objects.from_frame(held, thread.address, on_top=on_top)

    def _arguments(self, thread: JavaThread, frames: Sequence[StackFrame], frame: StackFrame) -> list[int]:
        """The slots of the references that a native method is called with."""
        jvm, origin, fp = self._jvm, frame.site.origin, frame.registers.fp
        if origin and origin.nmethod and (wrapper := jvm.code.blob_at(frame.site.pc)):
            return [frame.registers.sp + place for place in argument_handles(jvm, wrapper)]
        if origin is None or fp is None:
            return []
        method, values = jvm.methods.at(origin.method), FrameValues(jvm, frames, thread.address, 0)
        slots = [values.local_address(frame, one.slot) for one in arguments_of(method) if len(one.signature) > 1]
        if method.access_flags & ACC_STATIC:  # where its class goes depends on the CPU
            mirror, reach = jvm.objects.mirror(method.holder), _FIXED_FRAME_WORDS * self._word
            near = range(max(fp - reach, frame.registers.sp), fp + 3 * self._word, self._word)
            slots += (slot for slot in near if attempt(lambda: self._local_object(thread, slot)) == mirror)  # noqa: B023
        return slots

    def _current(self, thread: JavaThread) -> Iterator[_Slots]:
        """Yields the blocks of a thread's innermost call, then those kept for reuse, whose address comes next."""
        active, free = self._memory.words(thread.address + self._structs.offset(vm.THREAD_HANDLES), 2)
        yield from self._local_frames(active)
        yield from (_Slots(block.room, range(0)) for block in self._chain(free))

    def _outer(self, thread: JavaThread) -> Iterator[_Slots]:
        """Yields the blocks that calls from C into Java set aside, which are noted just after the thread's address."""
        word = self._word
        for frame in self._frames_of(thread):
            if frame.site.pc == self._jvm.call_stub_return:
                wrapper, _ = self._jvm.frames.call_stub_caller(frame.registers)
                words = self._memory.words(wrapper, self._structs.offset(vm.CALL_WRAPPER_ANCHOR) // word)
            elif is_upcall(frame.site):
                blob = self._jvm.code.blob_at(frame.site.pc)
                words = self._memory.words(
                    frame.registers.sp, min(blob.frame_size // word if blob else 0, _UPCALL_FRAME_WORDS)
                )
            else:
                continue
            if thread.address in words[:-1]:
                yield from self._local_frames(words[words.index(thread.address) + 1])

    def _local_frames(self, first: int) -> Iterator[_Slots]:
        """Yields PushLocalFrame's chains. Each one's first block names the one before, two words after its `next`."""
        for start in self._linked(first, self._structs.offset(vm.HANDLES_NEXT) + 2 * self._word):
            yield from self._chain(start)

    def _chain(self, first: int) -> Iterator[_Slots]:
        """Yields a chain's blocks. Those that follow one that is not full are left over from an earlier call."""
        word, capacity = self._word, self._structs.constant(vm.HANDLES_IN_BLOCK)
        top_of, top = self._structs.field(vm.HANDLES_TOP), capacity
        for block in self._linked(first, self._structs.offset(vm.HANDLES_NEXT)):
            top = min(top_of(block), capacity) if top == capacity else 0
            yield _Slots(range(block, block + capacity * word, word), range(block, block + top * word, word))

    def _linked(self, block: int, link: int) -> Iterator[int]:
        seen: set[int] = set()
        while block:
            if block in seen or len(seen) == MAX_BLOCKS:
                raise CorruptError(f"the JNI references at {block:#x} have no end")
            seen.add(block)
            yield block
            block = self._memory.word(block + link)

    def _may_be_in_block(self, slot: int) -> bool:
        """Whether an address could be a slot, which spares a walk of every thread for most wild pointers."""
        objects, held = self._jvm.objects, self._memory.word(slot)
        return not objects.in_heap(slot) and objects.in_heap(held)
