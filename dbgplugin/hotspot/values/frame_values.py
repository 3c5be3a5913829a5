"""Reads what a Java frame holds, whether the frame is on a thread's stack or frozen in a heap chunk."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from dbgplugin.hotspot.heap.objects import Objects
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.threads import continuations
from dbgplugin.hotspot.values import saved_registers
from dbgplugin.hotspot.values.debug_values import Bits, ConstantObject, Location, Merge, Value
from dbgplugin.model.errors import CorruptError
from dbgplugin.model.frames import Kind, StackFrame
from dbgplugin.model.registers import Registers, Via

MAX_FRAME_MONITORS = 65_536

CHUNK_HAS_BITMAP = 1 << 4
_LARGEST_RELATIVE_SLOT = 1 << 18
_FRAME_POINTER_NAMES = ("rbp", "ebp", "rfp", "fp", "r29")
_NARROW = ("normal", "int_in_long")


def has_narrow_frames(objects: Objects, chunk: int) -> bool:
    """Whether a collector that has seen a chunk has compressed the references in its frames."""
    compressed = objects.reference_size < objects.structs.memory.word_size
    return compressed and bool(objects.get(chunk, "flags") & CHUNK_HAS_BITMAP)


class FrameValues:
    """Reads the frames of one thread. `thread` is its JavaThread*, or 0; `continuation` is its Continuation, or 0."""

    def __init__(self, jvm: Jvm, frames: Sequence[StackFrame], thread: int, continuation: int) -> None:
        self._frames = frames
        self._jvm = jvm
        self._memory = jvm.memory
        self._objects = jvm.objects
        self._thread = thread
        self._continuation = continuation

    def reference_at(self, frame: StackFrame, address: int) -> int:
        if self._is_compressed(frame):
            return self._objects.widen(self._memory.u32(address))
        return self._reference(frame, self._memory.word(address))

    def _reference(self, frame: StackFrame, value: int, in_code: bool = False) -> int:
        return self._objects.from_frame(value, 0 if frame.via == Via.CONTINUATION else self._thread, in_code)

    def _is_compressed(self, frame: StackFrame) -> bool:
        if frame.via != Via.CONTINUATION or self._objects.reference_size == self._memory.word_size:
            return False
        for chunk, narrow in self._chunks:
            if chunk.oop < frame.registers.sp <= chunk.end:
                return narrow
        raise CorruptError(f"the frame at {frame.registers.sp:#x} is in none of its thread's chunks")

    @cached_property
    def _chunks(self) -> list[tuple[continuations.Chunk, bool]]:
        """The chunks of the continuation and of the ones that it is nested in."""
        found: list[tuple[continuations.Chunk, bool]] = []
        continuation = self._continuation
        for _ in range(continuations.MAX_NESTING):
            if not continuation:
                break
            found += (
                (chunk, has_narrow_frames(self._objects, chunk.oop))
                for chunk in continuations.chunks(self._jvm, continuation)
            )
            continuation = self._objects.get(continuation, "parent")
        return found

    # Interpreted frames

    def is_whole(self, frame: StackFrame) -> bool:
        """Whether a frame can be read, unlike an interpreted one that is still being built or taken down."""
        fp, origin = frame.registers.fp, frame.site.origin
        if fp is None or origin is None:
            return False
        slots, word_size = self._jvm.frames.slots, self._memory.word_size
        if frame.registers.interrupted and frame.registers.sp > fp + slots.monitor_top * word_size:
            return False
        return self._memory.word(fp + slots.method * word_size) == origin.method

    def local_address(self, frame: StackFrame, slot: int) -> int:
        return self._pointer_in(frame, self._jvm.frames.slots.locals) - slot * self._memory.word_size

    def operands_end(self, frame: StackFrame) -> int:
        """The address above a frame's expression stack."""
        return self._pointer_in(frame, self._jvm.frames.slots.monitor_top)

    def operands_at_call(self, frame: StackFrame) -> int:
        """The address of the last argument that a frame has pushed. An adapter may have moved sp further."""
        saved = self._pointer_in(frame, self._jvm.frames.slots.sender_sp - 1)  # not every CPU has it there
        return saved if frame.registers.sp <= saved <= self.operands_end(frame) else frame.registers.sp

    def locked_objects(self, frame: StackFrame) -> list[int]:
        """The objects that a frame has locked, the last one first."""
        structs, rules = self._jvm.structs, self._jvm.frames
        top = self._pointer_in(frame, rules.slots.monitor_top)
        bottom = (frame.registers.fp or 0) + rules.monitor_bottom_slot * self._memory.word_size
        if top == bottom:
            return []
        size = structs.size_of(vm.FRAME_LOCK)
        if not 0 < bottom - top <= MAX_FRAME_MONITORS * size or (bottom - top) % size:
            raise CorruptError(f"the monitors of the interpreted frame at {frame.registers.sp:#x} are damaged")
        places = range(top + structs.offset(vm.FRAME_LOCK_OBJECT), bottom, size)
        return [oop for place in places if (oop := self.reference_at(frame, place))]

    def _pointer_in(self, frame: StackFrame, slot: int) -> int:
        """Reads a slot's pointer. Frozen frames, and in newer JVMs all, hold a count of words from fp instead."""
        fp, word_size = frame.registers.fp or 0, self._memory.word_size
        value = self._memory.word(fp + slot * word_size)
        signed = value - (value >> 8 * word_size - 1 << 8 * word_size)
        return fp + signed * word_size if abs(signed) < _LARGEST_RELATIVE_SLOT else value

    # Compiled frames

    def select(self, frame: StackFrame, value: Value) -> Value:
        """Picks which of the things that a value may be it is in this frame."""
        if not isinstance(value, Merge):
            return value
        selector = self.bits(frame, value.selector, 4)
        if selector == 0xFFFFFFFF:
            return value.pointer
        return value.candidates[selector] if selector is not None and selector < len(value.candidates) else None

    def bits(self, frame: StackFrame, value: Value, size: int) -> int | None:
        """Reads a primitive of `size` bytes; None if the value is not one, or is in a register that is not known."""
        if isinstance(value, Bits):
            return value.value if value.size == size else None
        if not isinstance(value, Location) or value.holds not in (("lng", "dbl") if size == 8 else _NARROW):
            return None
        return self._raw(frame, value, size)

    def reference(self, frame: StackFrame, value: Value) -> int | None:
        """Reads an oop; None if the value is not one, or is in a register that is not known."""
        if isinstance(value, ConstantObject):
            return value.slot and self._reference(frame, self._memory.word(value.slot), in_code=True)
        if not isinstance(value, Location) or value.holds not in ("oop", "narrowoop"):
            return None
        narrow = value.holds == "narrowoop" or self._is_compressed(frame)
        raw = self._raw(frame, value, 4 if narrow else self._memory.word_size)
        if raw is None:
            return None
        return self._objects.widen(raw) if narrow else self._reference(frame, raw)

    def _raw(self, frame: StackFrame, location: Location, size: int) -> int | None:
        memory = self._memory
        if not location.in_register:
            return (memory.u64 if size == 8 else memory.u32)(frame.registers.sp + location.place)
        address = self._saved_by_stubs.get(frame.registers, {}).get(location.place)
        if address is not None:
            return memory.u32(address) if location.holds == "normal" else memory.word(address) & (1 << 8 * size) - 1
        # Across any other call, compiled code keeps a value in no register but the frame pointer.
        if frame.registers.fp is None or frame.via == Via.ANCHOR or not self._is_frame_pointer(location.place):
            return None
        return frame.registers.fp & (1 << 8 * size) - 1

    def _is_frame_pointer(self, number: int) -> bool:
        memory, structs = self._memory, self._jvm.structs
        if number >= saved_registers.register_count(structs):
            return False
        name = memory.word(structs.offset(vm.REGISTER_NAMES) + number * memory.word_size)
        return memory.c_string(name, 16).lower() in _FRAME_POINTER_NAMES

    @cached_property
    def _saved_by_stubs(self) -> dict[Registers, dict[int, int]]:
        """Maps each frame that has called a stub to the addresses at which the stub keeps its registers."""
        return {
            caller.registers: {
                number: stub.registers.sp + offset
                for number, offset in saved_registers.saved_registers(self._jvm, stub.site.pc).items()
            }
            for stub, caller in zip(self._frames, self._frames[1:])
            if stub.site.kind == Kind.STUB and not stub.registers.interrupted and caller.is_java
        }
