"""Ties a crash to native memory that was freed, and that memory to the Java object that owned it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from itertools import chain

from dbgplugin.hotspot.heap.buffers import native_range
from dbgplugin.hotspot.heap.containers import Containers
from dbgplugin.hotspot.metadata.closing import ClosedField, closed_fields, is_closing_method
from dbgplugin.hotspot.metadata.fields import JavaField
from dbgplugin.hotspot.threads.java_threads import JavaThread
from dbgplugin.hotspot.values.locals import Oop
from dbgplugin.model.bad_pointers import NEVER_MAPPED
from dbgplugin.model.errors import attempt
from dbgplugin.model.frames import Kind
from dbgplugin.model.kinds import FreedKind, FreedSign, RegionKind
from dbgplugin.model.memory import PAGE_SIZE
from dbgplugin.model.owners import Owner, is_jdk_class, is_library, owner_of
from dbgplugin.model.records import replace
from dbgplugin.model.report import FreedMemory
from dbgplugin.model.waits import VmState
from dbgplugin.native.runtime import malloc
from dbgplugin.survey.fault_context import FaultContext
from dbgplugin.survey.native_calls import native_arguments

_WORDS_COMPARED = 32  # of a free block, with the bad pointer
_WORDS_OF_A_CHILD = 64
_LARGEST_BUFFER = 1 << 31
_MAPPED_BLOCK = 16  # how far into its pages lies a block that malloc has mapped by itself
_MAX_ELEMENTS = 16
_CLOSING_FRAMES = 64


def freed_memory(context: FaultContext) -> FreedMemory | None:
    """Looks first at what the crashed thread holds, and searches the heap only with a lead."""
    if stub := _upcall_stub(context):
        return stub
    is_jvms_own = context.first_java is None and not any(is_library(frame.site) for frame in context.frames)
    return None if is_jvms_own or context.evidence.jvm_use else _Search(context).find()


def _upcall_stub(context: FaultContext) -> FreedMemory | None:
    """Sees whether C code has called into a part of the code cache that is free, or that a method has taken since."""
    code, thread = context.jvm.code, context.thread
    for frame in context.frames[: context.first_java]:
        if frame.site.kind == Kind.NATIVE and code.contains(frame.site.pc) and not code.blob_at(frame.site.pc):
            return FreedMemory(FreedKind.UPCALL_STUB, (FreedSign.RELEASED,))
    top = context.frames[0].site
    is_in_method = top.kind in (Kind.COMPILED, Kind.INLINED, Kind.NATIVE) and code.contains(top.pc)
    return (
        FreedMemory(FreedKind.UPCALL_STUB) if is_in_method and thread and thread.vm_state == VmState.IN_NATIVE else None
    )


class _Search:
    def __init__(self, context: FaultContext) -> None:
        self._context = context
        self._objects = context.jvm.objects
        self._memory = context.jvm.memory
        self._pointer = context.pointer
        region = context.evidence.region
        self._is_null = self._pointer is not None and self._pointer < NEVER_MAPPED
        self._is_unmapped = region is not None and region.kind is RegionKind.UNMAPPED and not self._is_null

    def find(self) -> FreedMemory | None:
        at_hand = list(dict.fromkeys([*self._given_objects, *self._context.objects]))
        found = self._buffer(at_hand) or self._handle(at_hand) or self._zeroed() or self._closed_parent(at_hand)
        if found:
            return found
        search, pointer = self._context.search, self._pointer
        for block in dict.fromkeys([*self._given_longs, *self._context.registers]):
            signs = self._signs(block)
            if FreedSign.FREE_LIST_LINK in signs or (FreedSign.FREE_CHUNK in signs and self._is_tied(block, signs)):
                owned = self._handle(search.with_long(range(block, block + 1)))
                return replace(owned, searched=True) if owned else FreedMemory(FreedKind.MALLOC, signs)
        if self._is_unmapped and pointer and not self._overruns(at_hand):
            found = self._buffer(search.with_long(range(max(pointer - _LARGEST_BUFFER, NEVER_MAPPED), pointer + 1)))
        return replace(found, searched=True) if found and FreedSign.RELEASED in found.signs else None

    # Buffers and segments

    def _buffer(self, oops: Iterable[int]) -> FreedMemory | None:
        if self._pointer is None or self._is_null:
            return None
        best = None
        for oop in oops:
            held = attempt(partial(native_range, self._objects, oop))
            if held is None or self._pointer not in held.addresses:
                continue
            name = self._objects.class_name(oop)
            if held.is_released:
                return FreedMemory(held.kind, (FreedSign.RELEASED,), name, closing_thread=self._closer(held.owner))
            # A segment may have been given any address and size.
            if self._is_unmapped and held.kind is not FreedKind.SEGMENT:
                best = best or FreedMemory(held.kind, (FreedSign.UNMAPPED,), name)
        return best

    def _overruns(self, oops: Iterable[int]) -> bool:
        """Whether the fault is just outside a buffer that is in use, where a dead one may have been."""
        pointer, ranges = self._pointer or 0, (attempt(partial(native_range, self._objects, oop)) for oop in oops)
        # A segment that is a bare address, or that covers the pointer, may stand for memory that another one owned.
        live = (held.addresses for held in ranges if held and held.addresses and not held.is_released)
        live = (addresses for addresses in live if pointer not in addresses)
        return any(held.start - NEVER_MAPPED <= pointer < held.stop + NEVER_MAPPED for held in live)

    # Handles

    @cached_property
    def _arguments(self) -> list[int]:
        """The longs and the references that the native method was given."""
        arguments = attempt(lambda: native_arguments(self._context)) or []
        return [value for signature, value in arguments if value is not None and signature[0] in "JL["]

    @cached_property
    def _given_longs(self) -> list[int]:
        return [value for value in self._arguments if not isinstance(value, Oop)]

    @cached_property
    def _given_objects(self) -> list[int]:
        objects = self._objects
        given = [value for value in self._arguments if isinstance(value, Oop) and objects.is_object(value)]
        arrays = (oop for oop in given if objects.class_name(oop).startswith("[L"))
        inside = (Containers(objects).slots(oop, 0, min(objects.length(oop), _MAX_ELEMENTS)) for oop in arrays)
        return [*given, *filter(objects.is_object, chain.from_iterable(inside))]

    def _fields(self, oop: int) -> Iterator[JavaField]:
        """Yields the instance fields that classes other than the JDK's declare."""
        objects = self._objects
        for klass in objects.fields.lineage(objects.klass_of(oop)):
            if not is_jdk_class(objects.names.klass(klass)):
                fields = objects.fields.declared(klass).values()
                yield from (field for field in fields if not field.is_static and not field.is_flat)

    def _handles(self, oop: int) -> list[tuple[str, int]]:
        """Lists an object's longs that could be a C pointer, with their names."""
        longs = ((f.name, self._memory.u64(oop + f.offset)) for f in self._fields(oop) if f.signature == "J")
        return [(name, value) for name, value in longs if self._may_be_block(value)]

    def _may_be_block(self, value: int) -> bool:
        return NEVER_MAPPED <= value < 1 << 56 and value % self._memory.word_size == 0

    def _signs(self, block: int) -> tuple[FreedSign, ...]:
        pointer, signs = self._pointer, []
        if not self._may_be_block(block) or self._objects.in_heap(block):
            return ()
        may_be_glibc = self._memory.arch.may_have_glibcs_malloc
        if may_be_glibc and malloc.is_free(self._memory, block):
            signs.append(FreedSign.FREE_CHUNK)
        if pointer and not self._is_null:
            if may_be_glibc and malloc.is_link_of(self._memory, pointer, block):
                signs.append(FreedSign.FREE_LIST_LINK)
            elif signs and any(0 <= pointer - word < PAGE_SIZE for word in self._words_of(block)):
                signs.append(FreedSign.HELD_BAD_POINTER)
            if self._is_unmapped and 0 <= pointer - block < PAGE_SIZE and self._may_have_been_mapped(block):
                signs.append(FreedSign.UNMAPPED)
        return tuple(signs)

    def _may_have_been_mapped(self, block: int) -> bool:
        """Whether it starts a page where the system puts mappings. A made-up address is often a round one too."""
        if block % PAGE_SIZE not in (0, _MAPPED_BLOCK) or (self._memory.word_size == 8 and not block >> 32):
            return False
        mappings = self._context.process.target.mappings()
        return any(one.start - _LARGEST_BUFFER < block < one.end + _LARGEST_BUFFER for one in mappings)

    def _words_of(self, block: int) -> tuple[int, ...]:
        memory = self._memory
        count = memory.word(block - memory.word_size) // memory.word_size - 2
        return attempt(partial(memory.words, block, min(count, _WORDS_COMPARED))) or ()

    def _is_tied(self, block: int, signs: tuple[FreedSign, ...]) -> bool:
        """Whether the crashed code used a block. A register may have one that is left from an earlier call."""
        return block in self._given_longs or bool(set(signs) - {FreedSign.FREE_CHUNK})

    def _handle(self, oops: Iterable[int]) -> FreedMemory | None:
        for oop in oops:
            for name, block in attempt(partial(self._handles, oop)) or ():
                is_read_in_c = oop in self._given_objects and block in self._saved_registers
                is_read_in_c = is_read_in_c or block == self._receiver_of_bad_call
                signs = self._signs(block) if is_read_in_c or self._may_be_in_use(block) else ()
                if (is_read_in_c or self._is_tied(block, signs)) and (found := self._owned(oop, name, block, signs)):
                    return found
        return None

    @cached_property
    def _receiver_of_bad_call(self) -> int | None:
        """The first argument of a call that went astray, which for a virtual method is its object."""
        top, arch = self._context.frames[0], self._memory.arch
        return top.registers.value(arch, arch.arguments[0]) if arch.arguments and top.site.pc == self._pointer else None

    def _may_be_in_use(self, block: int) -> bool:
        is_near = self._pointer is not None and 0 <= self._pointer - block < PAGE_SIZE
        return is_near or block in self._given_longs or block in self._saved_registers

    @cached_property
    def _saved_registers(self) -> set[int]:
        """The values in the registers of every native frame."""
        arch, frames = self._memory.arch, self._context.frames[: self._context.first_java]
        saved = (frame.registers.value(arch, number) for frame in frames for number in arch.callee_saved)
        return {*self._context.registers, *filter(None, saved)}

    def _owned(self, oop: int, handle: str, block: int, signs: tuple[FreedSign, ...]) -> FreedMemory | None:
        """Describes a handle, if its memory or its owner shows that it was freed before the call that crashed."""
        is_closing, flag = self._is_closing(oop), self._flag(oop)
        # The call that closes it may have freed the block itself, unless malloc has refused to.
        if is_closing and self._pointer is not None and signs == (FreedSign.FREE_CHUNK,):
            return None
        # A flag that other methods set too may only mean that the object does not own its block.
        if is_closing or (flag and not flag.is_exclusive and not signs and self._has_vtable(block)):
            flag = None
        return self._described(oop, handle, signs, flag) if signs or flag else None

    def _has_vtable(self, block: int) -> bool:
        """Whether a block starts as a live C++ object does, with a pointer into a library other than malloc's."""
        module = self._context.process.modules.at(attempt(partial(self._memory.word, block)) or 0)
        return module is not None and owner_of(module.name) not in (Owner.LIBC, Owner.JVM)

    def _zeroed(self) -> FreedMemory | None:
        """Finds an object that was closed, where a native method that it calls or was given meets a null pointer."""
        context, callers = self._context, []
        if not self._is_null or not self._arguments:
            return None
        if 0 in self._given_longs and context.first_java is not None:
            above = range(context.first_java + 1, min(context.first_java + 2, len(context.frames)))
            callers = [one.value for at in above for one in context.arguments(at) if isinstance(one.value, Oop)]
        for oop in filter(self._objects.is_object, [*self._given_objects, *callers]):
            zeroed = next((field for field in self._closed_fields(oop) if field.is_handle and field.is_exclusive), None)
            if zeroed and not self._is_closing(oop):
                flag = self._flag(oop)
                return self._described(
                    oop, zeroed.name, (FreedSign.ZEROED,), flag if flag and flag.is_exclusive else None
                )
        return None

    def _closed_parent(self, oops: Iterable[int]) -> FreedMemory | None:
        """Finds a closed object that the one in use depends on, as an iterator does on its database."""
        objects = self._objects
        for oop in oops:
            used = [block for _, block in attempt(partial(self._handles, oop)) or () if block in self._given_longs]
            if not used:
                continue
            # It may well outlive others, such as its options, so the native side must point at the closed one too.
            held = attempt(partial(self._memory.words, used[0], _WORDS_OF_A_CHILD)) or ()
            parents = (objects.load(oop + field.offset) for field in self._fields(oop) if field.signature[0] == "L")
            for parent in filter(objects.is_object, parents):
                for name, block in self._handles(parent):
                    flag = self._flag(parent) if block in held or block in self._saved_registers else None
                    if flag and (flag.is_exclusive or not self._has_vtable(block)):
                        return replace(self._described(parent, name, (), flag), used_by=objects.class_name(oop))
        return None

    def _closed_fields(self, oop: int) -> list[ClosedField]:
        return attempt(lambda: list(closed_fields(self._context.jvm, oop))) or []

    def _flag(self, oop: int) -> ClosedField | None:
        flags = (field for field in self._closed_fields(oop) if not field.is_handle)
        return max(flags, key=lambda field: field.is_exclusive, default=None)

    def _described(self, oop: int, handle: str, signs: tuple[FreedSign, ...], flag: ClosedField | None) -> FreedMemory:
        found = FreedMemory(FreedKind.HANDLE, signs, self._objects.class_name(oop), handle)
        found = replace(found, flag=flag.name, flag_value=bool(flag.value)) if flag else found
        return replace(found, closing_thread=self._closer(oop))

    # Who closes it

    def _closer(self, oop: int) -> str | None:
        others = (thread for thread in self._context.search.threads_with(oop) if thread is not self._context.thread)
        found = next((thread for thread in others if attempt(partial(self._closes, thread, oop))), None)
        return None if found is None else found.mounted.name if found.mounted else found.name

    def _is_closing(self, oop: int) -> bool:
        """Whether the crashed thread is in a closing method of this object's class, whatever its receiver."""
        classes = set(map(self._objects.names.klass, self._objects.fields.lineage(self._objects.klass_of(oop))))
        sites = (frame.site for frame in self._context.frames)
        return any(site.class_name in classes and is_closing_method(site.method, site.signature) for site in sites)

    def _closes(self, thread: JavaThread, oop: int) -> bool:
        frames = self._context.frames_of(thread)
        sites = enumerate(frame.site for frame in frames[:_CLOSING_FRAMES])
        closing = (at for at, site in sites if is_closing_method(site.method, site.signature))
        variables = (self._context.variables(thread, frames, at).values() for at in closing)
        return any(isinstance(value, Oop) and value == oop for value in chain.from_iterable(variables))
